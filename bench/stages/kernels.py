"""The parts that time kernels: the probe, profiles of whole steps, variants, and Nsight Compute."""

import json
import math
import os
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from harness.options import GPU_CONFIGS
from harness.table import speed_text
from stages.report import table
from stages.session import (
    EMULATED_SECONDS,
    Item,
    Json,
    Session,
    Skipped,
    require,
    require_no_fallbacks,
)

BENCH_LIMIT = 30
BENCH_SECONDS = 1
PROBE_ROWS = 60
# The probe needs this long after its --seconds to end its last row and print its table.
PROBE_MARGIN = 10
PROBE_PASSED, PROBE_NOT_RUN = "ok", "not run"
# A step of bt4 takes about 25 s with this switch, so it would use up the time of all the others.
TOO_SLOW_FOR_A_STEP = "matmul=plain"
# This switch makes other calls, which all have this kind, so they need a dry run of their own.
EPILOGUES, EPILOGUE_KIND = "epilogues=cutlass", "matmul with mish"
EPILOGUE_LIMIT = 20
PROFILE_ROWS = 25
NCU_KERNELS = 5
NCU_LAUNCHES = 4
NCU_LIMIT = 25


def environment_with(variant: str) -> dict[str, str]:
    # A later entry wins over those that the caller has set.
    variants = ",".join(filter(None, [os.environ.get("TABIYA_CUDA_VARIANTS"), variant]))
    return {"TABIYA_CUDA_VARIANTS": variants} if variant else {}


def bench(session: Session, item: Item, config: Path, flags: list[str], variant: str = "") -> Json:
    seconds = EMULATED_SECONDS if session.emulated else BENCH_SECONDS
    report = item.tabiya(
        [*session.bench_words(config), f"--seconds={seconds}", *flags], environment_with(variant)
    )
    item.row.detail = f"{speed_text(report['positions_per_s'])} positions/s"
    return report


def calls_file(session: Session, step: str) -> Path:
    """The probe names each step by the stem of this file."""
    return session.work / f"{step}.calls"


def count_calls(session: Session, config: Path) -> None:
    calls = calls_file(session, config.stem)
    with session.item(f"calls of {config.stem}", BENCH_LIMIT) as item:
        counts = item.tabiya(
            [*session.bench_words(config), "--dry-run", f"--calls={calls}", "--overwrite"]
        )
        item.row.detail = (
            f"{counts['launches']} launches, {counts['gigabytes']:.3g} GB, "
            f"{counts['peak_gpu_mb']:.0f} MiB"
        )
        session.report.attach(f"probe/{calls.name}", calls.read_bytes())


def probe_epilogues(session: Session, configs: list[Path]) -> None:
    with session.item(f"replay with {EPILOGUES}", EPILOGUE_LIMIT) as item:
        offered = [f"{one['name']}={name}" for one in session.variants for name in one["choices"]]
        if EPILOGUES not in offered:
            raise Skipped("it needs a build with CUTLASS, and an sm_90 GPU")
        files = []
        for config in configs:
            calls = calls_file(session, f"{config.stem}-epilogues")
            words = [*session.bench_words(config), "--dry-run", f"--calls={calls}", "--overwrite"]
            plain = item.tabiya(words, environment_with("epilogues=plain"))
            fused = item.tabiya(words, environment_with(EPILOGUES))
            files += [calls] if fused["gigabytes"] < plain["gigabytes"] else []
        if not files:
            raise Skipped("no config has a layer that it changes")
        flags = [f"--kind={EPILOGUE_KIND}", f"--seconds={max(item.seconds_left() - 2, 1):.0f}"]
        finished = item.run([session.binaries / "gpu_probe", *flags, *files])
        session.report.set_section(f"Probe with {EPILOGUES}", finished.output)
        require(not finished.failure, finished.failure)


def run_probe(session: Session) -> None:
    configs = session.config_files(GPU_CONFIGS)
    session.side_by_side(
        (partial(count_calls, session, config) for config in configs), len(configs)
    )
    files = [calls for config in configs if (calls := calls_file(session, config.stem)).exists()]
    probe_epilogues(session, configs)
    with session.item("replay") as item:
        require(files, "no config gave its calls")
        results = session.work / "probe.json"
        seconds = max(item.seconds_left() - PROBE_MARGIN, 1)
        flags = [f"--seconds={seconds:.0f}", f"--json={results}", f"--rows={PROBE_ROWS}"]
        finished = item.run([session.binaries / "gpu_probe", *flags, *files])
        session.report.set_section("Probe", finished.output)
        # It is rewritten after each row, so a probe that failed has left what it had.
        if results.exists():
            session.report.attach("probe/probe.json", results.read_bytes())
            session.probe_rows = json.loads(results.read_bytes())["rows"]
        statuses = Counter(row["status"] for row in session.probe_rows)
        item.row.detail = ", ".join(f"{count} rows {status}" for status, count in statuses.items())
        require(not finished.failure, f"{finished.failure}; {item.row.detail or 'no rows'}")
        require(session.probe_rows, "it replayed no call")


def run_profiles(session: Session) -> None:
    for config in session.config_files(GPU_CONFIGS):
        with session.item(config.stem, BENCH_LIMIT) as item:
            trace = session.work / "trace.json"
            report = bench(session, item, config, ["--profile", f"--trace={trace}", "--overwrite"])
            session.report.attach(f"profile/{config.stem}-trace.json", trace.read_bytes())
            totals = dict(report["profile"])
            ops = totals.pop("ops")
            require(ops, "the profile has no ops")
            columns = list(ops[0])
            rows = ([op.get(column, "") for column in columns] for op in ops[:PROFILE_ROWS])
            text = f"{table(list(totals), [list(totals.values())])}\n\n{table(columns, rows)}"
            session.report.set_section(f"Profile of {config.stem}", text)
            require_no_fallbacks(report)


def relative_time(rows: list[Json], probe_rows: list[Json]) -> float:
    """Compares the rows with their calls' default routes, as far as the probe had time for them."""
    usual = {row["id"]: row["us"] for row in probe_rows if row["is_default"]}
    timed = [row for row in rows if row["us"] and usual.get(row["id"])]
    before = sum(row["calls_per_step"] * usual[row["id"]] for row in timed)
    after = sum(row["calls_per_step"] * row["us"] for row in timed)
    return after / before if timed else math.inf


def switches_to_time(variants: list[Json], probe_rows: list[Json], step: str) -> list[str]:
    """A stage has no time for every choice, so the probe picks each variant's best challenger."""
    switches = []
    for variant in variants:
        name, default = variant["name"], variant["default"]
        others = [f"{name}={choice}" for choice in variant["choices"] if choice != default]
        others = [switch for switch in others if switch != TOO_SLOW_FOR_A_STEP]
        probed = [row for row in probe_rows if row["variant"].startswith(f"{name}=")]
        if not probed:
            switches += others
            continue
        ranked = []
        for switch in others:
            rows = [row for row in probed if (row["step"], row["variant"]) == (step, switch)]
            # A choice with no timed replay ranks last, and one that was wrong is left out.
            if rows and all(row["status"] in (PROBE_PASSED, PROBE_NOT_RUN) for row in rows):
                ranked.append((relative_time(rows, probe_rows), switch))
        switches += [min(ranked)[-1]] if ranked else []
    return switches


def compare_variants(session: Session) -> None:
    """Times whole steps with the defaults, and with one switch changed at a time."""
    configs = session.config_files(GPU_CONFIGS)
    cells: dict[str, dict[Path, str]] = defaultdict(lambda: dict.fromkeys(configs, "-"))
    for config in configs:
        baseline = 0
        for switch in ["", *switches_to_time(session.variants, session.probe_rows, config.stem)]:
            with session.item(f"{config.stem}, {switch or 'defaults'}", BENCH_LIMIT) as item:
                report = bench(session, item, config, [], switch)
                speed = report["positions_per_s"]
                cells[switch][config] = speed_text(speed)
                if not switch:
                    baseline = speed
                elif baseline:
                    ratio = f" ({speed / baseline:.3f}x)"
                    cells[switch][config] += ratio
                    item.row.detail += ratio
                rows = ([name or "defaults", *row.values()] for name, row in cells.items())
                header = ["Positions/s", *(config.stem for config in configs)]
                session.report.set_section("Variants", table(header, rows))
                require_no_fallbacks(report)


def costliest_rows(rows: list[Json]) -> list[Json]:
    """The default variant's row that loses most time, for each of a few kinds of kernel."""
    by_kernel: dict[str, Json] = {}
    for row in rows:
        if row["is_default"] and row["us"]:
            # A call is described by its kind, and then its sizes in brackets.
            by_kernel.setdefault(row["call"].partition(" [")[0], row)
    return list(by_kernel.values())[:NCU_KERNELS]


def run_ncu(session: Session) -> None:
    rows = costliest_rows(session.probe_rows)
    if not rows:
        session.skip("counters", "the probe timed no call")
    for number, row in enumerate(rows, 1):
        # Reading counters needs rights that many machines withhold, which is no fault of ours.
        with session.item(
            f"{number} {row['id']}, {row['call']}", NCU_LIMIT, required=False
        ) as item:
            ncu = session.toolkit_program("ncu")
            saved = session.work / f"{number}.ncu-rep"
            flags = ["--clock-control=none", "--target-processes=all", "--set=full"]
            # The probe marks one run of the call as the range to profile.
            flags += ["--profile-from-start=off", f"--launch-count={NCU_LAUNCHES}"]
            probe = [str(session.binaries / "gpu_probe"), f"--only={row['id']}"]
            calls = calls_file(session, row["step"])
            finished = item.run([ncu, *flags, f"--export={saved}", *probe, calls])
            require(saved.exists(), finished.failure or "it profiled no kernel")
            item.output_of([ncu, f"--import={saved}", "--page=details"])
            session.report.attach(f"ncu/{saved.name}", saved.read_bytes())
            item.row.detail = f"loses {row['lost_us']:.0f} us a step; the log has its counters"
