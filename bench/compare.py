"""Times training in tabiya, PyTorch and JAX, in turn, and prints a Markdown table."""

import argparse
import ctypes.util
import os
import platform
import re
import shutil
import sys
from functools import partial
from pathlib import Path

from harness.chart import svg
from harness.configs import config_path
from harness.options import MLP, parse_options
from harness.paths import WORK
from harness.process import RunFailed
from harness.programs import AVX512_HIDER, MLP_PEERS, Measure, Programs
from harness.results import JAX_TF32, US, WITH_LOADER, Case, Results, Series
from harness.table import markdown, speed_text

MLP_BATCHES = [1, 256]
PEAK_TRIES = 3
LOG_LINES = 10


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def log_failure(subject: str, failure: RunFailed) -> None:
    log("\n    ".join([f"{subject}: failed ({failure})", *failure.log.splitlines()[-LOG_LINES:]]))


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def find_programs(options: argparse.Namespace) -> Programs:
    python, tcmalloc = (
        shutil.which(options.peer_python),
        ctypes.util.find_library("tcmalloc_minimal"),
    )
    binaries = ["tabiya", *(["mlp_bench"] if MLP in options.configs else [])]
    # Without it the dynamic linker would only warn, and JAX would be timed with no cap.
    if options.isa != "native" and "jax" in options.peers:
        binaries.append(AVX512_HIDER)
    for binary in binaries:
        if not (options.binaries / binary).is_file():
            raise SystemExit(f"{options.binaries / binary} is not built\n  fix: run make bench")
    if options.peers and not python:
        raise SystemExit(
            f"{options.peer_python}: no such program\n  fix: run make bench, or correct PEER_PYTHON"
        )
    if options.peers and options.device == "cpu" and not tcmalloc:
        raise SystemExit(
            "the peers run with tcmalloc, which was not found\n"
            "  fix: install gperftools (Debian's libtcmalloc-minimal4)"
        )
    return Programs(
        binaries=options.binaries.absolute(),
        peer_python=Path(python or "").absolute(),
        tcmalloc=tcmalloc or "",
        threads=options.threads,
        seconds=options.seconds,
        isa=options.isa,
        device=options.device,
    )


def measure_peaks(dtypes: list[str], programs: Programs, results: Results) -> None:
    for dtype in dtypes:
        reports = [programs.probe(config_path("tiny"), dtype) for _ in range(PEAK_TRIES)]
        if reports[0]["dtype"] != dtype:
            results.notes.append(f"{dtype} is skipped: this instruction set does not have it.")
            continue
        # Other work on the machine can only lower a reading.
        readings = [report["peak_gflops"] for report in reports]
        results.peak_gflops[dtype] = max(results.peak_gflops.get(dtype, 0), *readings)
        log(f"peak in {dtype}: {results.peak_gflops[dtype]:.0f} GFLOP/s")


def plan(
    options: argparse.Namespace, programs: Programs, dtypes: list[str]
) -> list[tuple[Case, Measure]]:
    def series(peers: list[str]) -> dict[str, Series]:
        return {name: Series() for name in [US, *peers]}

    # Where tabiya takes integers for bf16, the peers would emulate it, and are faster in f32.
    peer_dtypes = {
        dtype: "f32" if programs.probe(config_path("tiny"), dtype).get("integer_matmuls") else dtype
        for dtype in dtypes
    }
    cases: list[tuple[Case, Measure]] = []
    for name in options.configs:
        if name == MLP:
            peers = [peer for peer in options.peers if peer in MLP_PEERS]
            for batch in MLP_BATCHES:
                case = Case(f"MLP, batch {batch}", "f32", None, series(peers))
                cases.append((case, partial(programs.mlp, batch)))
            continue
        config = config_path(name)
        flops = programs.probe(config, "f32")["matmul_flops_per_position"]
        for dtype in dtypes:
            case = Case(config.stem, dtype, flops, series(options.peers))
            cases.append((case, partial(programs.training, config, dtype, peer_dtypes[dtype])))
    return cases


def run_once(case: Case, measure: Measure, program: str, results: Results) -> None:
    subject = f"  {case.name}, {case.dtype}, {program}"
    try:
        report = measure(program)
    except RunFailed as failure:
        case.series[program].failure = str(failure)
        log_failure(subject, failure)
        return
    results.add(case, program, report)
    speed, memory = report["positions_per_s"], report["peak_rss_mb"]
    log(f"{subject}: {speed_text(speed)} positions/s, {memory:.0f} MiB")


def compare_on_gpu(options: argparse.Namespace, programs: Programs, results: Results) -> None:
    results.gpu = "not known"
    names = [US, WITH_LOADER, *options.peers, *([JAX_TF32] if "jax" in options.peers else [])]
    cases: list[tuple[Case, Measure]] = []
    for config in map(config_path, options.configs):
        for dtype in options.dtypes:
            series = {name: Series() for name in names if (name, dtype) != (JAX_TF32, "f32")}
            case = Case(programs.gpu_case_name(config), dtype, None, series)
            cases.append((case, partial(programs.on_gpu, config, dtype)))
    results.cases = [case for case, _ in cases]
    for number in range(1, options.rounds + 1):
        log(f"round {number} of {options.rounds}")
        for program in names:
            for case, measure in cases:
                if program in case.series and not case.series[program].failure:
                    run_once(case, measure, program, results)
                    results.save(options.json)


def compare(options: argparse.Namespace, results: Results) -> None:
    programs = find_programs(options)
    WORK.mkdir(parents=True, exist_ok=True)
    # Every program inherits the cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    if options.device == "cuda":
        compare_on_gpu(options, programs, results)
        return
    measure_peaks(options.dtypes, programs, results)
    cases = plan(options, programs, list(results.peak_gflops))
    results.cases = [case for case, _ in cases]
    for number in range(1, options.rounds + 1):
        log(f"round {number} of {options.rounds}")
        if number > 1:
            measure_peaks(list(results.peak_gflops), programs, results)
        for case, measure in cases:
            if number == 2 and options.drop_losers:
                case.drop_losers()
            for program, series in case.series.items():
                if not series.failure and not series.dropped:
                    run_once(case, measure, program, results)
                    results.save(options.json)


def main() -> int:
    options = parse_options(__doc__)
    status = 0
    if options.load:
        results = Results.load(options.load)
    else:
        results = Results(cpu_name(), options.threads, options.isa, options.seconds)
        try:
            compare(options, results)
        except RunFailed as failure:
            log_failure("tabiya bench", failure)
            return 1
        except KeyboardInterrupt:
            log("interrupted; the table has the runs that finished")
            status = 130
        if any(case.series[US].failure for case in results.cases):
            status = 1
    print(markdown(results))
    if options.chart:
        options.chart.write_text(svg(results))
    return status


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except OSError as error:
        raise SystemExit(str(error)) from error
