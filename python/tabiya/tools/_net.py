import os
from numbers import Real
from typing import Self

from tabiya import _native
from tabiya._messages import printable
from tabiya._types import StrPath
from tabiya.tools._parts import Contents, Part

ENCODINGS = ("LINEAR16", "FLOAT16", "BFLOAT16", "FLOAT32")


class Net(Part):
    """A net file's fields. Arithmetic is in f32, and takes all else from the left operand."""

    # So that a NumPy number on the left leaves the product to us.
    __array_ufunc__ = None

    def _stored(self) -> _native.StoredNet:
        return _native.StoredNet(self._contents.name, self._contents.settled().SerializeToString())

    def _mix(self, own: float, other: "Net | None" = None, factor: float = 0) -> Self:
        result = self._stored()
        result.mix(own, result if other is None else other._stored(), factor)
        return type(self)(Contents(self._contents.name, result.message()), ())

    def __add__(self, other: "Net") -> Self:
        return self._mix(1, other, 1) if isinstance(other, Net) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """For sum(), which starts from 0."""
        return self._mix(1) if other == 0 else NotImplemented

    def __sub__(self, other: "Net") -> Self:
        return self._mix(1, other, -1) if isinstance(other, Net) else NotImplemented

    def __mul__(self, factor: float) -> Self:
        if not isinstance(factor, Real):
            return NotImplemented
        return self._mix(float(factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        return self * (1 / divisor)

    def __neg__(self) -> Self:
        return self._mix(-1)

    def save(self, path: StrPath, encoding: str | None = None) -> None:
        """As save_weights."""
        if encoding not in (None, *ENCODINGS):
            raise ValueError(f"unknown encoding {encoding!r}; use one of {', '.join(ENCODINGS)}")
        self._stored().save(path, encoding or "FLOAT16", encoding is None)


def load_weights(path: StrPath) -> Net:
    """Reads a net, gzipped or not."""
    return Net(Contents(printable(os.fspath(path)), _native.StoredNet.load(path).message()), ())


def save_weights(net: Net, path: StrPath, encoding: str | None = None) -> None:
    """Writes a net, gzipped if the name ends in .gz.

    All layers get `encoding`. Without one, those that have changed or have 32 bits become FLOAT16,
    and the others stay as they are. Any encoding but LINEAR16 needs lc0 0.33.
    """
    net.save(path, encoding)
