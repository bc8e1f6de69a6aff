import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from harness.chart import svg
from harness.process import RunFailed, run_json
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


class ProcessTest(unittest.TestCase):
    def test_peak_memory_is_that_of_each_run(self) -> None:
        self.assertGreater(run_python("b'x' * (100 << 20); print('{}')")["peak_rss_mb"], 100)
        self.assertLess(run_python("print('{}')")["peak_rss_mb"], 100)

    def test_failures_name_their_cause(self) -> None:
        for code, cause in [
            ("raise MemoryError", "^out of memory"),
            ("import signal; signal.raise_signal(signal.SIGKILL)", "^killed"),
            ("raise SystemExit(3)", "exit status 3"),
            ("print('hello')", "not JSON"),
        ]:
            with self.subTest(code), self.assertRaisesRegex(RunFailed, cause):
                run_python(code)
