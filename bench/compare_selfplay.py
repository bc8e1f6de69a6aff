"""Compares the positions that self-play writes in a second with lc0's, on the same net and cores.

Each program plays the same number of games with the same visits for each move. A rate is the
positions in its files, over the wall time of its whole command.
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

#: lc0's flags. A back end that the given build lacks is left out of the table.
LC0_SETUPS = (
    "--backend=blas --parallelism={cores} --minibatch-size=8 --max-prefetch=0",
    "--backend=multiplexing --backend-opts=backend=onednn --parallelism=16 --max-prefetch=0",
    "--backend=onnx-cpu --parallelism={cores} --minibatch-size=8 --max-prefetch=0",
)


def positions_per_second(program: str, command: list[str]) -> float | None:
    """Runs a command that writes games under its working folder. Returns None if it writes none."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"XDG_CACHE_HOME": folder}
        start = time.monotonic()
        subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False)
        seconds = time.monotonic() - start
        if not any(Path(folder).rglob("*.gz")):
            return None
        checked = subprocess.check_output([program, "data", "check", folder, "--json"])
        return float(json.loads(checked)["positions"] / seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("net", type=os.path.abspath)
    parser.add_argument("--lc0", type=os.path.abspath, help="without one, tabiya runs alone")
    parser.add_argument("--lc0-setup", action="append", help="lc0's flags; repeatable")
    parser.add_argument("--program", type=os.path.abspath, default="build/release/bin/tabiya")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--games", type=int, default=32)
    parser.add_argument("--nodes", type=int, default=32)
    given = parser.parse_args()

    games = f"--games={given.games}"
    ours = [given.program, "selfplay", f"--net={given.net}", games, "--output=games"]
    ours += [f"--nodes={given.nodes}", f"--threads={given.cores}"]
    commands = {f"tabiya, {kind}": [*ours, f"--search={kind}"] for kind in ("gumbel", "puct")}
    theirs = [given.lc0, "selfplay", f"--weights={given.net}", games, "--training"]
    for setup in (given.lc0_setup or LC0_SETUPS) if given.lc0 else ():
        flags = setup.format(cores=given.cores)
        commands[f"lc0 {flags}"] = [*theirs, f"--visits={given.nodes}", *shlex.split(flags)]
    print("| Set-up | Positions/s |\n|---|---|")
    for name, command in commands.items():
        if speed := positions_per_second(given.program, command):
            print(f"| {name} | {speed:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
