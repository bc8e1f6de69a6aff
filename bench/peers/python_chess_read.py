"""Reads every game of a PGN file with python-chess. Prints one JSON object."""

import json
import sys
import time
from pathlib import Path

import chess.pgn


def main() -> None:
    start = time.perf_counter()
    plies = 0
    with Path(sys.argv[1]).open(encoding="latin-1") as text:
        while (game := chess.pgn.read_game(text)) is not None:
            plies += sum(1 for _ in game.mainline_moves())
    print(json.dumps({"plies_per_s": plies / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main()
