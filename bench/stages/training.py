"""The part that trains a preset on games, and checks the net and a resumed run."""

import filecmp
import json
import math
import re
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.configs import config_path
from harness.paths import DEMO_GAMES
from harness.table import speed_text
from stages.session import Item, Json, Session, require, require_no_fallbacks

PRESET = "medium"
TEST_GAMES = 20
RUN_LIMIT = 70
EVAL_LIMIT = 30
MIN_POLICY_GAIN = 0.01
# Outputs may differ by this share of the largest one, or of 1 if that is more.
F32_TOLERANCE = 1e-3
HALF_LOSS_TOLERANCE = 1e-2


@dataclass
class Size:
    games: int
    steps: int
    batch: int
    compared_positions: int
    max_policy_loss: float


# The preset takes Muon from batches of 128. A uniform guess has a loss of 3.15 on the test games.
FULL = Size(games=180, steps=600, batch=128, compared_positions=256, max_policy_loss=2.8)
EMULATED = Size(games=6, steps=24, batch=8, compared_positions=8, max_policy_loss=math.inf)


def numbers(nested: Any) -> Iterator[float]:
    for value in nested:
        yield from numbers(value) if isinstance(value, list) else [value]


def worst_difference(want: Json, got: Json) -> float:
    """Compares the heads of two batches from `eval --dump-json`. NaN is infinitely wrong."""
    heads = [name for name in want if "_pred/" in name]
    require(heads, "the dump has no outputs")
    worst = 0.0
    for name in heads:
        pairs = list(zip(numbers(want[name]), numbers(got[name]), strict=True))
        if any(x is None or not math.isfinite(x) for pair in pairs for x in pair):
            return math.inf
        scale = max(1, *(abs(a) for a, _ in pairs))
        worst = max(worst, max(abs(a - b) for a, b in pairs) / scale)
    return worst


def differing_files(first: Path, second: Path) -> list[str]:
    """Compares two checkpoints. Their manifests hold the paths of their runs, and are left out."""
    names = {file.name for folder in (first, second) for file in folder.iterdir()}
    _, differing, missing = filecmp.cmpfiles(
        first, second, names - {"manifest.json"}, shallow=False
    )
    return sorted(differing + missing)


class Training:
    def __init__(self, session: Session) -> None:
        self.session, self.size = session, EMULATED if session.emulated else FULL
        self.games, self.test_games = session.work / "games", session.work / "test-games"
        self.whole: Json = {}
        """The JSON of the run that is left alone."""

    def unpack_games(self) -> None:
        with tarfile.open(DEMO_GAMES) as tar:
            games = sorted((member for member in tar if member.isfile()), key=lambda m: m.name)
            shares = {self.games: games[: self.size.games], self.test_games: games[-TEST_GAMES:]}
            for folder, members in shares.items():
                folder.mkdir()
                for member in members:
                    content = tar.extractfile(member)
                    assert content
                    (folder / Path(member.name).name).write_bytes(content.read())

    def train(
        self, item: Item, out: Path, *flags: str, stop_when: Callable[[], bool] | None = None
    ) -> Json:
        words = ["train", f"--preset={PRESET}", f"--data={self.games}", f"--out={out}"]
        words += ["--device=cuda", f"--steps={self.size.steps}", f"--batch-size={self.size.batch}"]
        if self.session.emulated:
            text = config_path(PRESET, small=True).read_text().replace("F32", "BF16")
            model = re.findall(r"^model (\{.*?^\})", text, re.MULTILINE | re.DOTALL)[0]
            # At the preset's own rate, so short a run of so small a model learns next to nothing.
            words += [f"--set=model={' '.join(model.split())}", "--lr=0.003"]
        return item.tabiya([*words, *flags], stop_when=stop_when)

    def first_run(self) -> Json:
        require(self.whole, "the first run did not finish")
        return self.whole

    def train_whole(self, item: Item) -> None:
        self.unpack_games()
        self.whole = report = self.train(item, self.session.work / "whole")
        self.session.report.attach("training/config.textproto", Path(report["config"]).read_bytes())
        require(report["step"] == self.size.steps, f"it ended at step {report['step']}")
        require(report["device"].startswith("cuda"), f"it ran on {report['device']}")
        require(not report["skipped_steps"] or report["dtype"] == "f16", "it skipped steps")
        require_no_fallbacks(report)
        speed = speed_text(report["positions_per_s"])
        item.row.detail = f"{report['step']} steps in {report['dtype']}, {speed} positions/s"

    def check_learning(self, item: Item) -> None:
        """The CPU measures the net and an untrained one, on games that the run has not seen."""
        run, data = self.first_run(), [f"--data={self.test_games}", "--device=cpu"]
        fresh = [f"--config={run['config']}", "--set=model.defaults.compute_dtype=F32"]
        # The untrained net is another run, which may not share the outputs of the trained one.
        folder = self.session.work / "untrained"
        fresh.append(f"--set=training.checkpoint.path={folder / 'checkpoints'}")
        fresh += [f"--set=metrics.tensorboard_path={folder / 'metrics'}", "--set=export={}"]
        item.tabiya(["init", *fresh, "--device=cpu"])
        before, after = (
            item.tabiya(["eval", *net, *data])["unweighted_losses"]["policy/vanilla"]
            for net in (fresh, [f"--net={run['net']}"])
        )
        wanted = min(before - MIN_POLICY_GAIN, self.size.max_policy_loss)
        item.row.detail = f"the policy loss on unseen games went from {before:.3f} to {after:.3f}"
        require(after <= wanted, f"{item.row.detail}, and not to {wanted:.3f}")

    def check_resuming(self, item: Item) -> None:
        run, out = self.first_run(), self.session.work / "resumed"
        period = self.size.steps // 4

        def is_saving() -> bool:
            # The save's temporary folder counts too, so that a slow disk does not delay the signal.
            return any(path.is_dir() for path in out.glob("checkpoints/*"))

        stopped = self.train(item, out, f"--save-every-steps={period}", stop_when=is_saving)
        require(stopped["stopped"] and stopped["step"] > 0, "SIGTERM did not stop it part way")
        resumed = self.train(item, out)
        require(resumed["resumed"] and resumed["step"] == run["step"], "it did not resume")
        differing = differing_files(Path(run["checkpoint"]), Path(resumed["checkpoint"]))
        if not filecmp.cmp(run["net"], resumed["net"], shallow=False):
            differing.append("the net")
        require(not differing, f"these differ from the run left alone: {', '.join(differing)}")
        require_no_fallbacks(stopped)
        require_no_fallbacks(resumed)
        item.row.detail = f"stopped at step {stopped['step']}; same checkpoint and net"

    def check_agreement(self, item: Item) -> None:
        run = self.first_run()
        batch = [f"--data={self.test_games}", "--num-samples=1"]
        batch.append(f"--batch-size={self.size.compared_positions}")

        def outputs(device: str) -> Json:
            dump = self.session.work / f"outputs-{device}.json"
            flags = [f"--device={device}", "--strict-f32", f"--dump-json={dump}"]
            item.tabiya(["eval", f"--net={run['net']}", *batch, *flags])
            return dict(next(iter(json.loads(dump.read_bytes()).values())))

        def loss(*flags: str) -> float:
            return float(item.tabiya(["eval", f"--config={run['config']}", *batch, *flags])["loss"])

        f32 = worst_difference(outputs("cpu"), outputs("cuda"))
        exact = loss("--device=cpu", "--set=model.defaults.compute_dtype=F32")
        half = abs(loss("--device=cuda") / exact - 1)
        item.row.detail = (
            f"outputs differ by {f32:.1e} in f32, the loss by {half:.1e} in {run['dtype']}"
        )
        require(f32 <= F32_TOLERANCE and half <= HALF_LOSS_TOLERANCE, item.row.detail)


def train_preset(session: Session) -> None:
    training = Training(session)
    for name, limit, check in [
        (f"--preset {PRESET} trains", RUN_LIMIT, training.train_whole),
        ("it learns", EVAL_LIMIT, training.check_learning),
        ("the CPU agrees", EVAL_LIMIT, training.check_agreement),
        ("a resumed run has the same bytes", RUN_LIMIT, training.check_resuming),
    ]:
        with session.item(name, limit) as item:
            check(item)
