"""Compares the search's nodes per second with lc0's, on the same net and cores.

Each set-up searches the same positions for the same time, from an empty tree and cache. The
set-ups take turns in each round, and the table gives the median of the rounds.
"""

import argparse
import json
import shlex
import statistics
import subprocess
from pathlib import Path

LINES = (
    "e2e4 c7c5 g1f3 e7e6 d2d4 c5d4 f3d4 b8c6 b1c3 a7a6",
    "d2d4 g8f6 c2c4 e7e6 b1c3 f8b4 e2e3 e8g8 f1d3 d7d5 g1f3 c7c5 e1g1 b8c6 a2a3 b4c3 b2c3 d5c4",
    "e2e4 e7e5 g1f3 b8c6 f1b5 g8f6 e1g1 f6e4 d2d4 e4d6 b5c6 d7c6 d4e5 d6f5 d1d8 e8d8",
)
#: lc0's flags. A back end that the given build lacks is left out of the table.
LC0_SETUPS = (
    "--backend=blas --threads={cores} --minibatch-size=32",
    "--backend=onednn --threads=1 --minibatch-size=64",
    "--backend=onnx-cpu --threads={cores} --minibatch-size=16",
)


def nodes_per_second(command: list[str], seconds: float) -> float | None:
    """Returns None if the engine gives no move."""
    nodes = milliseconds = 0
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as engine:
        assert engine.stdin and engine.stdout
        try:
            print("setoption name SmartPruningFactor value 0", file=engine.stdin)
            print("setoption name MoveOverheadMs value 0", file=engine.stdin)
            # The first search only warms the engine up.
            for index, line in enumerate((LINES[-1], *LINES)):
                limit = f"movetime {round(1000 * seconds) if index else 300}"
                request = f"ucinewgame\nisready\nposition startpos moves {line}\ngo {limit}"
                print(request, file=engine.stdin, flush=True)
                last: list[str] = []
                while not (answer := engine.stdout.readline()).startswith("bestmove"):
                    if not answer or answer.startswith("error"):
                        return None
                    last = answer.split() if " nodes " in answer else last
                if not last:
                    return None
                if index:
                    nodes += int(last[last.index("nodes") + 1])
                    milliseconds += int(last[last.index("time") + 1])
        except BrokenPipeError:
            return None
    return 1000 * nodes / milliseconds


def microseconds_outside_the_net(program: str, net: Path, nodes: int) -> float:
    command = [program, "position", "--net", net, "--moves", LINES[0], "--nodes", str(nodes)]
    command += ["--threads", "1", "--precision", "auto", "--json"]
    search = json.loads(subprocess.check_output([str(word) for word in command]))["search"]
    return float(1e6 * (search["seconds"] - search["net_seconds"]) / search["nodes"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("net", type=Path)
    parser.add_argument("--lc0", help="an lc0 program; without one, tabiya runs alone")
    parser.add_argument("--lc0-setup", action="append", help="lc0's flags; repeatable")
    parser.add_argument("--program", default="build/release/bin/tabiya")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1, help="for each position")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--nodes", type=int, default=200_000, help="for the cost outside the net")
    given = parser.parse_args()

    ours = [given.program, "uci", f"--net={given.net}", f"--threads={given.cores}"]
    commands = {f"tabiya, {kind}": [*ours, f"--precision={kind}"] for kind in ("auto", "f32")}
    for setup in (given.lc0_setup or LC0_SETUPS) if given.lc0 else ():
        flags = setup.format(cores=given.cores)
        commands[f"lc0 {flags}"] = [given.lc0, f"--weights={given.net}", *shlex.split(flags)]
    speeds: dict[str, list[float]] = {}
    for _ in range(given.rounds):
        for name, command in commands.items():
            if speed := nodes_per_second(command, given.seconds):
                speeds.setdefault(name, []).append(speed)

    print("| Set-up | Nodes/s |\n|---|---|")
    for name, rounds in speeds.items():
        print(f"| {name} | {statistics.median(rounds):,.0f} |")
    cost = microseconds_outside_the_net(given.program, given.net, given.nodes)
    print(f"\nOutside the net, a node of a {given.nodes:,}-node search takes {cost:.1f} µs.")


if __name__ == "__main__":
    main()
