"""What a net thinks of positions, with no search. It is fed as lc0 feeds it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from tabiya import _native
from tabiya._messages import log
from tabiya._types import StrPath

__all__ = ["Evaluation", "Evaluator"]

_START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"
_BATCH_SIZE = 256


@dataclass(frozen=True)
class Evaluation:
    """For the side to move. What the net has no head for is None or empty."""

    #: The chance of a win, less that of a loss.
    q: float | None
    #: The chance of a draw.
    d: float | None
    #: In plies.
    moves_left: float | None
    #: The probability of each legal move, by its UCI text, the likeliest first.
    policy: dict[str, float]


class Evaluator:
    """A net, on the CPU or on the GPU of that index."""

    def __init__(
        self, path: StrPath, *, gpu: int | None = None, precision: Literal["f32", "auto"] = "f32"
    ) -> None:
        """`precision="auto"` takes the fastest arithmetic that keeps the net's choices."""
        if precision not in ("f32", "auto"):
            raise ValueError(f'precision is {precision!r}, and must be "f32" or "auto"')
        self._predictor, warnings = _native.Predictor.load(path, gpu, precision == "f32")
        for warning in warnings:
            log(warning)

    def evaluate(self, fen: str = _START, moves: Sequence[str] = ()) -> Evaluation:
        """The position after `moves`, in UCI. A bad FEN or an illegal move is a ValueError."""
        if not isinstance(fen, str):
            raise TypeError("the first argument is a FEN; pass moves as moves=[...]")
        return self.evaluate_many([(fen, moves)])[0]

    def evaluate_many(
        self, positions: Iterable[str | tuple[str, Sequence[str]]]
    ) -> list[Evaluation]:
        """Evaluates in batches, which is much faster. Each is a FEN, or a FEN and moves."""
        if isinstance(positions, str):
            raise TypeError("evaluate_many takes a list of positions; for one, use evaluate")
        pairs = [(each, ()) if isinstance(each, str) else each for each in positions]
        lines = [(fen, moves.split() if isinstance(moves, str) else moves) for fen, moves in pairs]
        return [
            Evaluation(q, d, plies, dict(sorted(policy.items(), key=lambda move: -move[1])))
            for first in range(0, len(lines), _BATCH_SIZE)
            for q, d, plies, policy in self._predictor.evaluate(lines[first : first + _BATCH_SIZE])
        ]
