"""How much sooner the presets' recipe reaches the held-out policy loss of a tuned NAdamW.

Both run as `train --preset tiny`, with the same games, batches, losses and precision. NAdamW starts
from plain random weights, and its rate is tuned on the first seed. The recipe's runs are halved or
doubled in length until two of them bracket NAdamW's loss, and its time is interpolated. Then the
recipe gets NAdamW's whole time, and the first seed's two nets play a match by policy alone. Every
run decays its rate to 0. Prints a Markdown table, and writes a plot.
"""

import argparse
import hashlib
import itertools
import json
import os
import resource
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from harness.configs import selector_rules
from harness.learning import Comparison, EqualTime, Outcome, learning_svg, learning_table, race
from harness.paths import DEMO_GAMES, ROOT, WORK
from harness.process import RunFailed, run_json

SHARED = Path(os.environ.get("TABIYA_SHARED", ROOT.parent / "shared")).absolute() / "data"
FOLDER = WORK / "learning"
BATCH_SIZE = 64
ONE_PASS = "pass"

NADAMW = (
    "nadamw { beta_1: 0.9 beta_2: 0.98 epsilon: 1e-7 weight_decay: 0.01 "
    f"decay_selector {{ {selector_rules(['**/kernel'])} }} }}"
)
CONVOLUTIONS = ["residual_*/*/conv2d/kernel", "policy1/conv2d/kernel"]
BASELINE = [f"training.optimizer={{ {NADAMW} }}", "training.board_aware_init=false"]


def model_of(config: str) -> str:
    """The fields of that shipped config's model, without its precision."""
    text = (ROOT / f"configs/{config}.textproto").read_text()
    return text.partition("\nmodel {")[2].partition("\n}")[0].replace("compute_dtype: F32", "")


# What turns the preset `tiny` into each model. The presets give Muon only a transformer's matrices.
MODELS = {
    "tiny": [],
    "4x128": [
        "model.embedding={ dense_size: 16 embedding_size: 128 dff: 256 }",
        "model.encoder={ num_blocks: 4 dff: 256 d_model: 128 heads: 4 smolgen { hidden_channels: 8 "
        "hidden_size: 64 gen_size: 64 activation: ACTIVATION_SWISH } }",
        'model.policy_head[0]={ name: "vanilla" embedding_size: 128 d_model: 128 }',
    ],
    "resnet-6x64": [
        f"model={{ {' '.join(model_of('resnet-6x64').split())} }}",
        f"training.optimizer={{ {NADAMW} muon {{ lr_factor: 1.5 "
        f"selector {{ {selector_rules(CONVOLUTIONS)} }} }} }}",
    ],
}


class Runner:
    """Trains and measures. Each result is appended to a file, from which --resume reads it."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.file = FOLDER / "runs.jsonl"
        if not options.resume:
            self.file.unlink(missing_ok=True)
        lines = self.file.read_text().splitlines() if self.file.exists() else []
        self.known = {key: Outcome(**outcome) for key, outcome in map(json.loads, lines)}

    def tabiya(self, *words: object) -> dict[str, Any]:
        flags = ["--json", f"--threads={self.options.threads}"]
        return run_json([self.options.program, *map(str, words), *flags], {}, WORK)

    def clock(self) -> float:
        if self.options.cpu_time:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        return time.perf_counter()

    def key(self, flags: list[str], held_out: Path, steps: int, seed: int) -> str:
        options = self.options
        return json.dumps([flags, str(held_out), steps, seed, options.threads, options.cpu_time])

    def net(self, flags: list[str], held_out: Path, steps: int, seed: int) -> Path:
        """Where outcome() keeps that run's net."""
        name = hashlib.sha256(self.key(flags, held_out, steps, seed).encode()).hexdigest()[:16]
        return FOLDER / f"{name}.pb.gz"

    def outcome(self, flags: list[str], held_out: Path, steps: int, seed: int) -> Outcome:
        key, net = self.key(flags, held_out, steps, seed), self.net(flags, held_out, steps, seed)
        flags = [*flags, f"--steps={steps}", f"--seed={seed}", f"--batch-size={BATCH_SIZE}"]
        if key not in self.known:
            with tempfile.TemporaryDirectory(dir=FOLDER) as out:
                start = self.clock()
                run = self.tabiya("train", "--preset=tiny", f"--out={out}", *flags)
                seconds = self.clock() - start
                shutil.copyfile(run["net"], net)
            losses = self.tabiya("eval", f"--net={net}", f"--data={held_out}")
            policy, value = (
                losses["unweighted_losses"][k] for k in ("policy/vanilla", "value/winner")
            )
            self.known[key] = Outcome(steps, seconds, policy, value)
            with self.file.open("a") as file:
                print(json.dumps([key, asdict(self.known[key])]), file=file)
            print(f"seed {seed}: {self.known[key]}", file=sys.stderr)
        return self.known[key]

    def mean(self, flags: list[str], held_out: Path, steps: int) -> Outcome:
        runs = [self.outcome(flags, held_out, steps, seed) for seed in self.options.seeds]
        return Outcome(
            steps,
            seconds=statistics.mean(run.seconds for run in runs),
            policy=statistics.mean(run.policy for run in runs),
            value=statistics.mean(run.value for run in runs),
        )

    def converted(self, pgn: Path, name: str) -> Path:
        self.tabiya("data", "from-pgn", pgn, f"--output={FOLDER / name}", "--overwrite")
        return FOLDER / name


def compare(runner: Runner, model: str, kind: str, budget: str) -> Comparison:
    options = runner.options
    if kind == "people":
        games = runner.converted(options.people, "people")
        held_out = runner.converted(options.people_held_out, "people-held-out")
    else:
        games, held_out = options.search, options.search_held_out
    if budget == ONE_PASS:
        # A preset keeps up to 5% of the games for validation.
        steps = int(0.95 * runner.tabiya("data", "check", games)["positions"]) // BATCH_SIZE
    else:
        steps = int(budget)

    changes = [*MODELS[model], f"model.defaults.compute_dtype={options.dtype}"]
    recipe = [f"--data={games}", *(f"--set={change}" for change in changes)]

    def baseline(rate: float) -> list[str]:
        return [*recipe, *(f"--set={change}" for change in BASELINE), f"--lr={rate}"]

    seed = options.seeds[0]
    rate = min(
        options.rates, key=lambda rate: runner.outcome(baseline(rate), held_out, steps, seed).policy
    )
    target = runner.mean(baseline(rate), held_out, steps)
    runs = race(target, lambda steps: runner.mean(recipe, held_out, steps))
    comparison = Comparison(f"{model}, {kind}, {steps:,} steps", rate, target, runs)
    if options.match_games:
        equal_steps = comparison.steps_in_equal_time()
        outcome = runner.outcome(recipe, held_out, equal_steps, seed)
        ours = runner.net(recipe, held_out, equal_steps, seed)
        theirs = runner.net(baseline(rate), held_out, steps, seed)
        match = runner.tabiya("match", ours, theirs, f"--games={options.match_games}")
        comparison.equal_time = EqualTime(outcome, match["score"])
    return comparison


def parse_options() -> argparse.Namespace:
    def absolute(text: str) -> Path:
        return Path(text).absolute()

    def budget(text: str) -> str:
        if text != ONE_PASS and int(text) < 100:
            raise argparse.ArgumentTypeError(f"{text} is fewer than 100 steps")
        return text

    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    add("--data", nargs="+", choices=["people", "search"], default=["people", "search"])
    add("--budgets", nargs="+", type=budget, default=["4000", ONE_PASS], help="NAdamW's steps")
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--rates", nargs="+", type=float, default=[0.0015, 0.003, 0.006], help="NAdamW's")
    add("--match-games", type=int, default=400, help="0 skips the run of equal time")
    add("--people", type=absolute, default=SHARED / "people", help="PGN")
    add("--people-held-out", type=absolute, default=SHARED / "pgn/lichess-2025-05.pgn")
    add("--search", type=absolute, default=SHARED / "games/corpus", help="self-play games")
    add("--search-held-out", type=absolute, default=DEMO_GAMES.parent)
    add("--dtype", choices=["F32", "BF16"], default="BF16")
    add("--threads", type=int, default=1)
    add("--cpu-time", action="store_true", help="in place of wall time, for a busy machine")
    add("--resume", action="store_true", help="reuse the finished runs of earlier calls")
    add("--program", type=absolute, default=ROOT / "build/release/bin/tabiya")
    options = parser.parse_args()
    for kind in options.data:
        for name in (kind, f"{kind}_held_out"):
            if not getattr(options, name).exists():
                flag = "--" + name.replace("_", "-")
                parser.error(f"{getattr(options, name)} does not exist; name games with {flag}")
    return options


def main() -> None:
    options = parse_options()
    FOLDER.mkdir(parents=True, exist_ok=True)
    runner = Runner(options)
    comparisons = []
    try:
        for cell in itertools.product(options.models, options.data, options.budgets):
            print("measuring", *cell, file=sys.stderr)
            comparisons.append(compare(runner, *cell))
    except RunFailed as failure:
        sys.exit(f"{failure.log}error: a run failed: {failure}")
    except OSError as error:
        sys.exit(f"error: {error}\n  fix: run make build")
    plot = FOLDER / "learning.svg"
    plot.write_text(learning_svg(comparisons))
    print(f"{learning_table(comparisons)}\n\nPlot: {plot}")


if __name__ == "__main__":
    main()
