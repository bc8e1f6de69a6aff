"""Training games as NumPy arrays, with one element for each position."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tabiya import _native
from tabiya._messages import log, printable
from tabiya._types import StrPath

__all__ = ["RECORD", "read_games"]


def _fields(names: str, kind: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


#: lc0's V7 record. A V6 record has zeros from `d_st` on.
RECORD = np.dtype(
    [
        *_fields("version input_format", "<u4"),
        ("probabilities", "<f4", 1858),
        ("planes", "<u8", 104),
        *_fields("castling_us_ooo castling_us_oo castling_them_ooo castling_them_oo", "u1"),
        *_fields("side_to_move_or_enpassant rule50_count invariance_info dummy", "u1"),
        *_fields("root_q best_q root_d best_d root_m best_m plies_left result_q result_d", "<f4"),
        *_fields("played_q played_d played_m orig_q orig_d orig_m", "<f4"),
        ("visits", "<u4"),
        *_fields("played_idx best_idx", "<u2"),
        *_fields("policy_kld q_st d_st", "<f4"),
        *_fields("opp_played_idx next_played_idx", "<u2"),
        ("reserved", "<f4", 8),
    ]
)


def read_games(path: StrPath, *, skip_bad: bool = False) -> Iterator[npt.NDArray[np.void]]:
    """The games of a .gz, a .tar, or a folder of those (the oldest first), as arrays of RECORD.

    V3 to V5 become V6. A bad game is a RuntimeError or, with `skip_bad`, a warning in the log.
    """

    def fail(place: object, cause: object) -> None:
        if not skip_bad:
            raise RuntimeError(printable(f"{place}: {cause}")) from None
        log(f"{place}: {cause}")

    if not Path(path).exists():
        raise RuntimeError(printable(f"{path}: there is no such file or folder"))
    for file in _native.list_folder(path) if Path(path).is_dir() else [Path(path)]:
        is_tar = file.suffix.lower() == ".tar"
        members, problem = _native.list_tar(file) if is_tar else ([("", None)], "")
        for name, extent in members:
            try:
                game = _native.read_game(file, extent)
            except RuntimeError as error:
                fail(f"{file}: {name}" if name else file, error)
            else:
                yield game.view(RECORD).ravel()
        if problem:
            fail(file, problem)
