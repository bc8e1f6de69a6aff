"""The parts that run the test programs: plainly, at full size, and under compute-sanitizer."""

from functools import partial
from itertools import groupby

from harness.paths import ROOT
from stages.gtest import judge, list_tests, run_tests
from stages.session import Item, Session, Skipped, require

PROCESSES = 8
TESTS_PER_PROCESS = 30
SECONDS_PER_PROCESS = 45
SECONDS_AT_FULL_SIZE = 60
LISTING_SECONDS = 15

FULL_SIZE = "Cuda/FullSize.*"
ORDINARY = f"Cuda/*-{FULL_SIZE}"
# The slower tools get each kernel once, on aligned operands.
EACH_KERNEL = "Cuda/*Conformance.*/1:Cuda/Gpu.Fused*:Cuda/Gpu.AnUpdate*"
SANITIZED = [
    ("memcheck", "engine_tests", "Cuda/*"),
    ("racecheck", "engine_tests", EACH_KERNEL),
    ("synccheck", "engine_tests", EACH_KERNEL),
    ("memcheck", "leela_tests", "Cuda/*Precision*:Cuda/*Epoch*-" + FULL_SIZE),
]


def chosen_tests(session: Session, item: Item, program: str, pattern: str) -> list[str]:
    """The tests that match both the pattern and --tests."""
    command = [session.binaries / program]
    names = list_tests(item, command, pattern)
    require(names, f"{program} has no test that matches {pattern}")
    if session.tests == "*":
        return names
    narrowed = set(list_tests(item, command, session.tests))
    return [name for name in names if name in narrowed]


def run_and_judge(
    session: Session, item: Item, command: list[str], names: list[str], limit: float
) -> None:
    has_goldens = (ROOT / "shared").is_dir()
    # With CI=true, missing reference data is a failure and not a skip.
    environment = {"CI": "true" if has_goldens else ""}
    tally = run_tests(item, command, names, environment, limit * session.patience)
    lacks_data = not has_goldens and all("Golden" in name for name in names)
    judge(item, tally, "this bundle has no reference data" if lacks_data else "")


def run_group(session: Session, title: str, program: str, names: list[str], limit: float) -> None:
    with session.item(title) as item:
        run_and_judge(session, item, [str(session.binaries / program)], names, limit)


def run_suites(session: Session) -> None:
    """Runs each suite in processes of its own, and a long one in several pieces."""
    jobs = []
    with session.item("list of tests", LISTING_SECONDS) as item:
        # The model's tests are the longest, so they start first.
        for program in ("leela_tests", "engine_tests"):
            names = chosen_tests(session, item, program, ORDINARY)
            for suite, group in groupby(names, lambda name: name.partition(".")[0]):
                tests = list(group)
                pieces = range(0, len(tests), TESTS_PER_PROCESS)
                for number, first in enumerate(pieces, 1):
                    title = suite.removeprefix("Cuda/")
                    title += f" {number} of {len(pieces)}" if len(pieces) > 1 else ""
                    piece = tests[first : first + TESTS_PER_PROCESS]
                    jobs.append(
                        partial(run_group, session, title, program, piece, SECONDS_PER_PROCESS)
                    )
        # The filter may be meant for the full-size tests alone, but must not match nothing.
        matched = jobs or chosen_tests(session, item, "leela_tests", "Cuda/*")
        require(matched, f"no GPU test matches --tests {session.tests}")
        item.row.detail = f"{len(jobs)} groups"
    session.side_by_side(jobs, PROCESSES)


def run_full_size(session: Session) -> None:
    """Runs one test at a time, since each may need most of the GPU's memory."""
    names: list[str] = []
    with session.item("list of tests", LISTING_SECONDS) as item:
        names = chosen_tests(session, item, "leela_tests", FULL_SIZE)
        item.row.detail = f"{len(names)} tests"
    for name in names:
        run_group(session, name.partition(".")[2], "leela_tests", [name], SECONDS_AT_FULL_SIZE)


def sanitizer_command(item: Item, sanitizer: str, tool: str) -> list[str]:
    # Failed calls are left to the tests, some of which ask for too much memory on purpose.
    flags = ["--target-processes=all", "--error-exitcode=9", "--report-api-errors=no"]
    flags.append("--launch-timeout=120")
    # Only memcheck watches cuBLASLt's kernels too, where it finds a wrong size that we pass.
    if tool != "memcheck":
        usage = item.output_of([sanitizer, "--help"], log_output=False)
        # The option was renamed in the course of CUDA 12.
        is_old = "--kernel-regex " in usage and "--kernel-name " not in usage
        flags.append(f"--kernel-{'regex' if is_old else 'name'}=kns=tabiya")
    return [sanitizer, f"--tool={tool}", *flags]


def run_sanitizer(session: Session) -> None:
    def run(tool: str, program: str, pattern: str) -> None:
        with session.item(f"{tool} of {program}") as item:
            names = chosen_tests(session, item, program, pattern)
            sanitizer = session.toolkit_program("compute-sanitizer")
            if not names:
                raise Skipped("--tests leaves it no test")
            command = [*sanitizer_command(item, sanitizer, tool), str(session.binaries / program)]
            run_and_judge(session, item, command, names, item.seconds_left())

    session.side_by_side((partial(run, *job) for job in SANITIZED), len(SANITIZED))
