import contextlib
import io
import sys
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any
from unittest import mock
from xml.etree import ElementTree

from compare import compare_on_gpu
from harness.chart import svg
from harness.configs import config_path, config_problem, gpu_batch
from harness.options import parse_options
from harness.paths import ROOT, WORK
from harness.process import RunFailed, run, run_json
from harness.programs import DEMO_COPIES, Programs, games_folder
from harness.results import US, Case, Results, Series
from harness.table import markdown

FIXTURE = Path(__file__).parent / "testdata/results_v1.json"


def run_python(code: str) -> dict[str, Any]:
    return run_json([sys.executable, "-c", code], {}, Path(tempfile.gettempdir()))


class ResultsTest(unittest.TestCase):
    def test_table_compares_medians_with_the_fastest_and_the_leanest_peer(self) -> None:
        table = markdown(Results.load(FIXTURE))
        self.assertIn(
            "| 1,000 | 200 | failed | 400 | **2.50x** | 50% / 20% | 50 / 200 | **0.25** |", table
        )
        self.assertIn("torch-compiled failed in round 1 (out of memory)", table)

    def test_chart_has_the_name_as_text_and_the_ratio(self) -> None:
        words = list(ElementTree.fromstring(svg(Results.load(FIXTURE))).itertext())
        self.assertIn("a<b, f32", words)
        self.assertIn("2.50x (1,000)", words)

    def test_saved_results_load_again(self) -> None:
        results = Results.load(FIXTURE)
        with tempfile.TemporaryDirectory() as folder:
            results.save(Path(folder, "results.json"))
            self.assertEqual(Results.load(Path(folder, "results.json")), results)

    def test_only_a_peer_that_clearly_loses_on_both_counts_is_dropped(self) -> None:
        figures = {
            US: (1, 900),
            "fast": (100, 500),
            "lean": (10, 100),
            "close": (90, 900),
            "loser": (50, 300),
        }
        case = Case("tiny", "f32", 1, {name: Series([s], [m]) for name, (s, m) in figures.items()})
        case.drop_losers()
        self.assertEqual([name for name, s in case.series.items() if s.dropped], ["loser"])


class GamesTest(unittest.TestCase):
    def test_a_copy_that_was_cut_short_is_written_again(self) -> None:
        next(games_folder().iterdir()).write_bytes(b"cut short")
        sizes = [copy.stat().st_size for copy in games_folder().iterdir()]
        self.assertEqual(sizes, [(ROOT / "data/demo.tar").stat().st_size] * DEMO_COPIES)


class ProcessTest(unittest.TestCase):
    def test_peak_memory_is_that_of_each_run(self) -> None:
        self.assertGreater(run_python("b'x' * (100 << 20); print('{}')")["peak_rss_mb"], 100)
        self.assertLess(run_python("print('{}')")["peak_rss_mb"], 100)

    def test_failures_name_their_cause(self) -> None:
        for code, cause in [
            ("raise MemoryError", "^out of memory"),
            ("raise SystemExit('RESOURCE_EXHAUSTED: Failed to allocate')", "^out of memory"),
            ("import signal; signal.raise_signal(signal.SIGKILL)", "^killed"),
            ("raise SystemExit(3)", "exit status 3"),
            ("print('hello')", "not JSON"),
        ]:
            with self.subTest(code), self.assertRaisesRegex(RunFailed, cause):
                run_python(code)

    def test_a_time_out_ends_the_program_and_keeps_its_output(self) -> None:
        finished = run(["sh", "-c", "echo so far; sleep 60"], {}, Path(tempfile.gettempdir()), 0.5)
        self.assertEqual(finished.output, "so far\n")
        self.assertRegex(finished.failure, "^timed out")

    def test_a_program_is_asked_to_stop_once_the_condition_holds(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            ready = Path(folder, "ready")
            script = 'trap "echo saved; exit" TERM; touch "$0"; while :; do sleep 0.05; done'
            finished = run(["sh", "-c", script, ready], {}, Path(folder), 60, ready.exists)
        self.assertEqual(finished.output, "saved\n")
        self.assertFalse(finished.timed_out)


# Stands for tabiya and for the peers' Python. Its speed says how it was called.
FAKE_PROGRAM = """#!/bin/sh
steps=5
case "$JAX_PLATFORMS $*" in
  *" bench "*--device=cuda*--batch-size=1024*) speed=9000 ;;
  *" train "*--device=cuda*--batch-size=1024*) speed=8000 ;;
  *" train "*tiny*) speed=100 steps=4 ;;
  cuda*jax_step.py*--batch=1024*--dtype=bf16*) speed=6000 ;;
  cuda*jax_step.py*--batch=1024*--dtype=f32*) speed=3000 ;;
  *) echo "out of memory" >&2; exit 1 ;;
esac
printf '{"positions_per_s": %s, "steps": %s, ' $speed $steps
printf '"device": "a GPU", "matmul_flops_per_position": 46e9}'
"""


class TrainingTest(unittest.TestCase):
    def test_a_run_of_one_cold_step_is_repeated_with_more_time(self) -> None:
        reports = [{"steps": 1, "positions_per_s": 1.6}, {"steps": 3, "positions_per_s": 6.0}]
        programs = Programs(Path(), Path(), "", 1, 4, "native")
        with mock.patch("harness.programs.run_json", side_effect=reports) as started:
            report = programs.training(ROOT / "configs/bt4.textproto", "f32", "f32", US)
        self.assertEqual(report["positions_per_s"], 6.0)
        self.assertIn("--time=8s", started.call_args.args[0])


class GpuTest(unittest.TestCase):
    def table(self, deadline: float | None, config: str = "bt4") -> str:
        WORK.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            fake = Path(folder, "tabiya")
            fake.write_text(FAKE_PROGRAM)
            fake.chmod(0o755)
            words = [
                "--device=cuda",
                f"--configs={config}",
                "--rounds=1",
                f"--json={folder}/r.json",
            ]
            options, results = parse_options("", words), Results("a CPU", 1, "native", 1)
            programs = Programs(Path(folder), fake, "", 1, 1, "native", "cuda", deadline)
            with contextlib.redirect_stderr(io.StringIO()):
                compare_on_gpu(options, programs, results)
            return markdown(Results.load(options.json))

    def test_table_goes_on_past_a_failure_and_compares_with_bf16_peers_only(self) -> None:
        table = self.table(None)
        self.assertIn(
            "| 9,000 | 8,000 | 6,000 | failed | 3,000 | **1.50x** | **3.00x** | 42% |", table
        )
        self.assertIn("GPU: a GPU.", table)

    def test_a_loader_run_of_a_few_cold_steps_gives_no_rate(self) -> None:
        self.assertIn("tabiya-loader failed in round 1 (it took 4 of", self.table(None, "tiny"))

    def test_only_jax_in_tf32_gets_half_the_batch_if_memory_runs_out(self) -> None:
        table = self.table(None, "medium")
        self.assertIn("| failed | failed | 3,000 |", table)
        self.assertIn("jax-tf32 ran out of memory, and was timed with batches of 1024.", table)

    def test_nothing_starts_after_the_deadline(self) -> None:
        self.assertEqual(self.table(time.monotonic()).count("no time was left"), 5)

    def test_a_resnet_has_every_peer(self) -> None:
        self.assertIn("| 9,000 | 8,000 | 6,000 | failed |", self.table(None, "resnet-10x128"))


class ConfigsTest(unittest.TestCase):
    def test_muon_is_added_to_the_optimizer_and_keeps_the_batch(self) -> None:
        config = config_path("medium+muon")
        self.assertRegex(config.read_text(), r"optimizer \{ muon \{ lr_factor: 1.5 selector")
        self.assertEqual(gpu_batch(config), gpu_batch(config_path("medium")))

    def test_muon_is_refused_where_it_cannot_be_added(self) -> None:
        self.assertIsNone(config_problem("tiny+muon"))
        for name in ("resnet-6x64+muon", f"{config_path('tiny+muon')}+muon", "absent+muon"):
            with self.subTest(name):
                self.assertIsNotNone(config_problem(name))
