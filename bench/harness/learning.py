"""The search for the time at which a recipe reaches a loss, with its table and its plot."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

from harness.chart import OURS, PEER, WIDTH, document, text

MIN_STEPS = 10
PANEL_WIDTH, PANEL_HEIGHT = WIDTH // 2, 190


@dataclass
class Outcome:
    steps: int
    seconds: float
    policy: float
    value: float


def race(target: Outcome, train: Callable[[int], Outcome]) -> list[Outcome]:
    """Halves or doubles a run until two bracket the target's loss. The shortest comes first."""
    runs = [train(target.steps // 8)]
    while runs[0].policy < target.policy and runs[0].steps >= 2 * MIN_STEPS:
        runs.insert(0, train(runs[0].steps // 2))
    while runs[-1].policy > target.policy and 2 * runs[-1].steps <= target.steps:
        runs.append(train(2 * runs[-1].steps))
    return runs


@dataclass
class EqualTime:
    """The recipe's run of NAdamW's duration, and its share of the points in their match."""

    outcome: Outcome
    score: float


@dataclass
class Comparison:
    name: str
    rate: float
    target: Outcome
    runs: list[Outcome]
    equal_time: EqualTime | None = None

    def steps_in_equal_time(self) -> int:
        """A short run's seconds include its start, so this errs against the recipe."""
        return int(self.runs[-1].steps * self.target.seconds / self.runs[-1].seconds)

    def reached(self) -> Outcome | None:
        """The run that would just reach the target, if losses are linear in log time."""
        for short, long in itertools.pairwise(self.runs):
            if short.policy >= self.target.policy >= long.policy and short.policy > long.policy:
                share = (short.policy - self.target.policy) / (short.policy - long.policy)
                return Outcome(
                    steps=round(short.steps * (long.steps / short.steps) ** share),
                    seconds=short.seconds * (long.seconds / short.seconds) ** share,
                    policy=self.target.policy,
                    value=short.value + share * (long.value - short.value),
                )
        return None


def learning_table(comparisons: list[Comparison]) -> str:
    lines = [
        "| NAdamW's run | Rate | Policy loss | Seconds | Recipe's steps | Seconds | Sooner "
        "| Value loss, NAdamW's and the recipe's "
        "| In equal time: seconds, policy loss, value loss, match score |",
        "|---|" + "---:|" * 8,
    ]
    for one in comparisons:
        target, reached = one.target, one.reached()
        cells = [one.name, str(one.rate), f"{target.policy:.3f}", f"{target.seconds:.0f}"]
        if reached is None:
            cells += ["-", "-", "not bracketed", f"{target.value:.3f}, -"]
        else:
            cells += [
                f"{reached.steps:,}",
                f"{reached.seconds:.0f}",
                f"{target.seconds / reached.seconds:.1f}x",
                f"{target.value:.3f}, {reached.value:.3f}",
            ]
        if one.equal_time is None:
            cells.append("-")
        else:
            run, score = one.equal_time.outcome, one.equal_time.score
            cells.append(f"{run.seconds:.0f}, {run.policy:.3f}, {run.value:.3f}, {score:.0%}")
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def panel(comparison: Comparison, left: int, top: int) -> list[str]:
    """Each finished run is a point: its loss over its seconds, which are on a logarithmic axis."""
    points = [*comparison.runs, comparison.target]
    times = [math.log(point.seconds) for point in points]
    losses = [point.policy for point in points]

    def share(value: float, values: list[float]) -> float:
        return (value - min(values)) / (max(values) - min(values) or 1)

    places = [
        (left + 50 + 250 * share(time, times), top + 160 - 105 * share(loss, losses))
        for time, loss in zip(times, losses, strict=True)
    ]
    line = " ".join(f"{x:.0f},{y:.0f}" for x, y in places[:-1])
    level = f"{places[-1][1]:.0f}"
    parts = [
        text(left + 10, top + 20, comparison.name, 'font-weight="bold"'),
        f'<path d="M{left + 10},{level}h330" stroke="{PEER}" stroke-dasharray="4"/>',
        f'<polyline points="{line}" fill="none" stroke="{OURS}" stroke-width="2"/>',
    ]
    for point, (x, y) in zip(points, places, strict=True):
        colour = PEER if point is comparison.target else OURS
        label = f"{point.policy:.3f}, {point.seconds:.0f} s"
        parts += [
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="4" fill="{colour}"/>',
            text(x, y - 9, label, 'text-anchor="middle" font-size="12"'),
        ]
    return parts


def learning_svg(comparisons: list[Comparison]) -> str:
    title = "Held-out policy loss over training time: the recipe in blue, NAdamW in grey"
    parts = [f"<title>{title}</title>", text(10, 16, title)]
    for i, comparison in enumerate(comparisons):
        parts += panel(comparison, i % 2 * PANEL_WIDTH, 24 + i // 2 * PANEL_HEIGHT)
    return document(parts, 24 + (len(comparisons) + 1) // 2 * PANEL_HEIGHT)
