"""Times the evaluation of nets in tabiya, OpenVINO and ONNX Runtime in turn, on one core."""

import argparse
import os
import statistics
import sys
from pathlib import Path
from typing import Any

from harness.paths import DEMO_GAMES, PEER_SCRIPTS, ROOT, WORK
from harness.process import RunFailed, run, run_json
from harness.programs import AVX512_HIDER, ISA_CAPS

BINARIES = ROOT / "build/release/bin"
FOLDER = WORK / "inference"
MAIA = Path(os.environ.get("TABIYA_SHARED", ROOT.parent / "shared")) / "data/nets/maia-1900.pb.gz"
PRESET_STEPS = {"tiny": 1000, "medium": 100}
"""tabiya's choice of 8 or 16 bits depends on the weights, so a preset is trained first."""
PEERS = {"openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"}

Report = dict[str, Any]


def tabiya(*words: str | Path) -> str:
    finished = run([BINARIES / "tabiya", *words], {}, WORK)
    if finished.failure:
        raise RunFailed(finished.failure, finished.log)
    return finished.output


def net_file(name: str) -> Path:
    if name not in PRESET_STEPS:
        return Path(name).absolute()
    out, steps = FOLDER / name, PRESET_STEPS[name]
    net = out / f"nets/{name}-{steps:08}.pb.gz"
    if not net.exists():
        print(f"training {name} for {steps} steps", file=sys.stderr)
        tabiya(
            "train",
            f"--preset={name}",
            f"--steps={steps}",
            "--data",
            DEMO_GAMES.parent,
            "--out",
            out,
        )
    return net


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.python = options.peer_python.absolute()
        self.peer_environment = dict(ISA_CAPS[options.isa])
        if options.isa != "native":
            self.peer_environment["LD_PRELOAD"] = str(BINARIES / AVX512_HIDER)

    def export(self, net: Path, batch: int) -> Path:
        """Writes a net of the same architecture for the peers, whose speed ignores the weights."""
        config, onnx = FOLDER / "model.textproto", FOLDER / "model.onnx"
        config.write_text(tabiya("describe", "--net", net, "--print-model-config"))
        words = [f"--config={config}", f"--batch={batch}", f"--output={onnx}"]
        run_json([self.python, PEER_SCRIPTS / "onnx_export.py", *words], {}, WORK)
        return onnx

    def one_round(self, net: Path, onnx: Path, batch: int) -> list[Report]:
        """Returns tabiya's report, and then each peer's."""
        seconds = f"--seconds={self.options.seconds}"
        ours = ["bench", f"--net={net}", f"--batch-size={batch}", "--threads=1", "--device=cpu"]
        theirs = [f"--net={onnx}", f"--batch={batch}", seconds]
        script = PEER_SCRIPTS / "onnx_infer.py"
        return [
            run_json(
                [BINARIES / "tabiya", *ours, seconds, "--json"], ISA_CAPS[self.options.isa], WORK
            ),
            *(
                run_json([self.python, script, peer, *theirs], self.peer_environment, WORK)
                for peer in PEERS
            ),
        ]

    def row(self, name: str, net: Path, batch: int) -> str:
        onnx = self.export(net, batch)
        rounds = [self.one_round(net, onnx, batch) for _ in range(self.options.rounds)]
        programs = list(zip(*rounds, strict=True))
        speeds = [statistics.median(r["positions_per_s"] for r in runs) for runs in programs]
        cells = [
            f"{speed:,.0f} ({runs[0]['dtype']})"
            for speed, runs in zip(speeds, programs, strict=True)
        ]
        ratio = speeds[0] / max(speeds[1:])
        share = statistics.median(report["share_of_peak"] for report in programs[0])
        return f"| `{name}` | {batch} | {' | '.join(cells)} | **{ratio:.1f}** | {share:.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--nets",
        nargs="+",
        default=[*([str(MAIA)] if MAIA.exists() else []), *PRESET_STEPS],
        help="net files, or the presets tiny and medium",
    )
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 16, 64])
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 100), metavar="N")
    parser.add_argument(
        "--seconds", type=float, default=1, help="timed for each program in a round"
    )
    parser.add_argument("--isa", choices=ISA_CAPS, default="native")
    parser.add_argument("--peer-python", type=Path, default=ROOT / "build/venv/peers/bin/python")
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    try:
        nets = {Path(name).name.partition(".")[0]: net_file(name) for name in options.nets}
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(f"| Net | Batch | tabiya | {' | '.join(PEERS.values())} | Ratio | Share of peak |")
        print("|---" + "|---:" * (len(PEERS) + 4) + "|")
        bench = Bench(options)
        for name, net in nets.items():
            for batch in options.batches:
                print(bench.row(name, net, batch), flush=True)
    except RunFailed as failure:
        sys.exit(f"{failure.log}error: a run failed: {failure}")
    except OSError as error:
        sys.exit(f"error: {error}\n  fix: run make bench-inference")


if __name__ == "__main__":
    main()
