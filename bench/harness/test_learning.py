import math
import unittest
from xml.etree import ElementTree

from harness.learning import Comparison, EqualTime, Outcome, learning_svg, learning_table, race

TARGET = Outcome(steps=4000, seconds=200, policy=2, value=0.8)


def raced(steps_needed: int) -> Comparison:
    """The recipe takes 10 steps a second, and has the target's loss at that step."""

    def train(steps: int) -> Outcome:
        return Outcome(
            steps, steps / 10, policy=2 - 0.1 * math.log(steps / steps_needed), value=0.7
        )

    return Comparison("a & b", 0.003, TARGET, race(TARGET, train))


class LearningTest(unittest.TestCase):
    def test_runs_are_halved_or_doubled_until_they_bracket_the_target(self) -> None:
        for needed, lengths in ((200, [125, 250, 500]), (1500, [500, 1000, 2000])):
            comparison = raced(needed)
            self.assertEqual([run.steps for run in comparison.runs], lengths)
            reached = comparison.reached()
            assert reached is not None
            self.assertAlmostEqual(reached.seconds, needed / 10)

    def test_the_table_gives_no_ratio_that_was_not_bracketed(self) -> None:
        rows = learning_table([raced(400), raced(9000)]).splitlines()[2:]
        self.assertIn("| 400 | 40 | 5.0x | 0.800, 0.700 |", rows[0])
        self.assertIn("not bracketed", rows[1])

    def test_the_run_of_equal_time_takes_as_long_as_the_target(self) -> None:
        comparison = raced(400)
        self.assertEqual(comparison.steps_in_equal_time(), 2000)
        comparison.equal_time = EqualTime(Outcome(2000, 198, policy=1.9, value=0.6), score=0.75)
        self.assertTrue(learning_table([comparison]).endswith("| 198, 1.900, 0.600, 75% |"))

    def test_the_plot_has_a_point_for_each_run(self) -> None:
        plot = ElementTree.fromstring(learning_svg([raced(400), raced(1500), raced(9000)]))
        self.assertEqual(len(plot.findall("{*}circle")), 3 + 4 + 5)
