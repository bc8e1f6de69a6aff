"""Searches positions, plays matches and solves puzzles, as the commands of those names do."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tabiya import _native
from tabiya._messages import log
from tabiya._types import StrPath
from tabiya.evaluation import _START

__all__ = [
    "Engine",
    "MatchResult",
    "Options",
    "PuzzleResult",
    "SearchResult",
    "SearchedMove",
    "match",
    "puzzles",
]

#: UCI options by name, as in {"Threads": 1, "Temperature": 0.5}.
Options = Mapping[str, StrPath | float]

_MAX_NODES = 1_000_000_000


def _settings(options: Options | None) -> list[tuple[str, str]]:
    return [
        (name, str(value).lower() if isinstance(value, bool) else str(value))
        for name, value in (options or {}).items()
    ]


def _check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise ValueError(f"{name} is {value}, and must be from {low} to {high}")


@dataclass(frozen=True)
class SearchedMove:
    """A legal move. Its values are for the side that plays it."""

    #: In UCI notation.
    move: str
    visits: int
    prior: float
    #: The chance of a win, less that of a loss.
    q: float
    #: The chance of a draw.
    d: float
    #: The moves to a proven mate, negative if the mover is mated.
    mate: int | None
    #: The expected moves, starting with this one.
    line: list[str]


@dataclass(frozen=True)
class SearchResult:
    """What a search has found."""

    #: The move to play. It is None after checkmate or stalemate.
    move: str | None
    nodes: int
    depth: int
    seconds: float
    #: The best comes first.
    moves: list[SearchedMove]


class Engine:
    """A net with a search, on the CPU or on the GPU of that index. It keeps its tree."""

    def __init__(
        self, path: StrPath, options: Options | None = None, *, gpu: int | None = None
    ) -> None:
        self._engine = _native.Engine(os.fspath(path), _settings(options), gpu, log)

    def search(
        self,
        fen: str = _START,
        moves: Sequence[str] = (),
        *,
        nodes: int | None = None,
        seconds: float | None = None,
    ) -> SearchResult:
        """Searches the position after `moves`, in UCI, until the first limit is reached."""
        if nodes is None and seconds is None:
            raise ValueError("a search needs a limit: nodes or seconds")
        _check_range("nodes", nodes, 1, _MAX_NODES)
        _check_range("seconds", seconds, 0, 1e9)
        line = (fen, moves.split() if isinstance(moves, str) else moves)
        played, visits, depth, spent, rows = self._engine.search(line, nodes, seconds)
        found = [SearchedMove(*row) for row in rows]
        return SearchResult(found[played].move if found else None, visits, depth, spent, found)

    def new_game(self) -> None:
        """Forgets the tree and the cached evaluations."""
        self._engine.new_game()


@dataclass(frozen=True)
class MatchResult:
    """The result of the first player."""

    wins: int
    draws: int
    losses: int
    #: The share of the points.
    score: float
    elo: float
    #: The ends of the 95% confidence interval.
    elo_low: float
    elo_high: float
    #: None if there was no SPRT, or it is undecided.
    sprt_passed: bool | None
    #: All the games.
    pgn: str = field(repr=False)


def match(
    a: StrPath,
    b: StrPath,
    *,
    games: int = 1000,
    nodes: int | None = None,
    time_control: str | None = None,
    a_options: Options | None = None,
    b_options: Options | None = None,
    book: StrPath | None = None,
    opening_plies: int | None = None,
    sprt: tuple[float, float] | None = None,
    seed: int = 42,
    gpu: int | None = None,
) -> MatchResult:
    """Plays as `tabiya match` does. A player is a net's path, or "uci:COMMAND"."""
    _check_range("games", games, 2, 1_000_000)
    _check_range("nodes", nodes, 1, _MAX_NODES)
    _check_range("opening_plies", opening_plies, 0, 100)
    if games % 2:
        raise ValueError("games must be even, since each opening is played with both colours")
    result = _native.match(
        [(os.fspath(a), _settings(a_options)), (os.fspath(b), _settings(b_options))],
        games,
        nodes or 0,
        time_control,
        None if book is None else os.fspath(book),
        opening_plies,
        None if sprt is None else ",".join(map(str, sprt)),
        seed,
        gpu,
        log,
    )
    return MatchResult(*result)


@dataclass(frozen=True)
class PuzzleResult:
    """The rating and its 95% confidence interval are None if the puzzles have no ratings."""

    puzzles: int
    solved: int
    rating: float | None = None
    rating_low: float | None = None
    rating_high: float | None = None
    themes: dict[str, "PuzzleResult"] = field(default_factory=dict, repr=False)


def puzzles(
    solver: StrPath,
    *files: StrPath,
    nodes: int | None = None,
    max_puzzles: int | None = None,
    options: Options | None = None,
    gpu: int | None = None,
) -> PuzzleResult:
    """Solves the puzzles of files in Lichess's CSV or EPD, as `tabiya puzzles` does."""
    if not files:
        raise ValueError("name at least one file of puzzles")
    _check_range("nodes", nodes, 1, _MAX_NODES)
    _check_range("max_puzzles", max_puzzles, 1, 10_000_000)
    player = (os.fspath(solver), _settings(options))
    paths = [os.fspath(file) for file in files]
    score, themes = _native.puzzles(player, paths, nodes or 0, max_puzzles, gpu, log)
    return replace(
        PuzzleResult(*score), themes={name: PuzzleResult(*each) for name, each in themes.items()}
    )
