"""Views of a net's message, through which its fields are read and written."""

import operator
from collections.abc import Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
import numpy.typing as npt
from google.protobuf.message import Message

import tabiya.proto.net_pb2 as net_pb2
from tabiya import _native
from tabiya._messages import log
from tabiya._types import Array

#: Field names and list indices, from the top of the file.
FieldPath = tuple[str | int, ...]

_LAYER = net_pb2.Weights.Layer


def _name_of(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


class Contents:
    """A net's message, and the arrays that have been handed out, which may change at any time."""

    def __init__(self, name: str, message: bytes) -> None:
        self.name = name
        self._message = net_pb2.Net.FromString(message)
        self._arrays: dict[FieldPath, Array] = {}

    def at(self, path: FieldPath) -> Any:
        found = self._message
        for step in path:
            found = found[step] if isinstance(step, int) else getattr(found, step)
        return found

    def array_at(self, path: FieldPath) -> Array:
        if path not in self._arrays:
            self._arrays[path] = self._decode(path)
        return self._arrays[path]

    def set_array(self, path: FieldPath, values: npt.ArrayLike) -> None:
        old = self.array_at(path)
        if values is old or np.ndim(values) == 0:
            old[...] = values
            return
        array = np.array(values, np.float32)
        if old.size not in (0, array.size):
            log(f"{self.name}: {_name_of(path)} had {old.size} values, and now has {array.size}")
        self._store(path, array)
        self._arrays[path] = array

    def settled(self, path: FieldPath = ()) -> Any:
        """The message at that path, with all changes to its arrays."""
        for place in self._places_under(path):
            if not np.array_equal(self._arrays[place], self._decode(place)):
                self._store(place, self._arrays[place])
        return self.at(path)

    def forget(self, path: FieldPath) -> None:
        for place in self._places_under(path):
            del self._arrays[place]

    def _places_under(self, path: FieldPath) -> list[FieldPath]:
        return [place for place in self._arrays if place[: len(path)] == path]

    def _decode(self, path: FieldPath) -> Array:
        layer = self.at(path)
        carrier = net_pb2.Net(weights=net_pb2.Weights(ip_pol_w=layer)).SerializeToString()
        values = _native.StoredNet(f"{self.name}: {_name_of(path)}", carrier).values("ip_pol_w")
        return values.reshape(tuple(layer.dims) or -1)

    def _store(self, path: FieldPath, array: Array) -> None:
        layer = _LAYER(params=array.tobytes(), encoding=_LAYER.FLOAT32, dims=array.shape)
        self.at(path).CopyFrom(layer)


class View:
    """A place in a net. It always shows what is there now."""

    _contents: Contents
    _path: FieldPath

    def __init__(self, contents: Contents, path: FieldPath) -> None:
        vars(self).update(_contents=contents, _path=path)

    def __repr__(self) -> str:
        return f"<{_name_of(self._path) or 'net'} of {self._contents.name}>"

    def _read(self, step: str | int) -> Any:
        path = (*self._path, step)
        found = self._contents.at(path)
        if isinstance(found, Message):
            return (Layer if isinstance(found, _LAYER) else Part)(self._contents, path)
        return Parts(self._contents, path) if hasattr(found, "add") else found

    def _graft(self, step: str | int, source: object) -> None:
        path = (*self._path, step)
        target = self._contents.at(path)
        given = _messages_of(source)
        if isinstance(given, list) and not isinstance(target, Message):
            # A parent of their own checks the items' type, and copies them.
            parent = type(self._contents.at(self._path))(**{str(step): given})
            del target[:]
            target.extend(getattr(parent, str(step)))
        elif type(given) is type(target):
            target.ParseFromString(given.SerializeToString())
        else:
            raise TypeError(
                f"{_name_of(path)} cannot be set to {source!r}, which is of another kind"
            )
        self._contents.forget(path)


def _messages_of(source: object) -> Any:
    if isinstance(source, Parts | list | tuple):
        return [_messages_of(item) for item in source]
    return source._contents.settled(source._path) if isinstance(source, View) else source


class Part(View):
    """A group of fields, named as in the net file.

    Arithmetic on its layers is in f32, and takes all else from the left operand.
    """

    # So that a NumPy number on the left leaves the product to us.
    __array_ufunc__ = None

    def _stored(self, path: FieldPath = ()) -> _native.StoredNet:
        """A net that has only this part, at that path, whose indices are 0."""
        part = self._contents.settled(self._path)
        if path:
            net = place = net_pb2.Net()
            for step in path:
                place = place.add() if isinstance(step, int) else getattr(place, step)
            place.CopyFrom(part)
        return _native.StoredNet(self._contents.name, (net if path else part).SerializeToString())

    def _mix(self, own: float, other: "Part | None" = None, factor: float = 0) -> Self:
        kind = type(self._contents.at(self._path))
        if other is not None and type(other._contents.at(other._path)) is not kind:
            raise TypeError(f"{self!r} and {other!r} are of different kinds")
        path = tuple(0 if isinstance(step, int) else step for step in self._path)
        result = self._stored(path)
        result.mix(own, result if other is None else other._stored(path), factor)
        return type(self)(Contents(self._contents.name, result.message()), path)

    def __add__(self, other: "Part") -> Self:
        return self._mix(1, other, 1) if isinstance(other, Part) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """For sum(), which starts from 0."""
        return self._mix(1) if other == 0 else NotImplemented

    def __sub__(self, other: "Part") -> Self:
        return self._mix(1, other, -1) if isinstance(other, Part) else NotImplemented

    def __mul__(self, factor: float) -> Self:
        if not isinstance(factor, Real):
            return NotImplemented
        return self._mix(float(factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        return self * (1 / divisor)

    def __neg__(self) -> Self:
        return self._mix(-1)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._contents.at(self._path).DESCRIPTOR.fields_by_name]

    def _field(self, name: str) -> Any:
        fields = self._contents.at(self._path).DESCRIPTOR.fields_by_name
        if name not in fields:
            raise AttributeError(f"{self!r} has no field {name}; it has {', '.join(fields)}")
        return fields[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._field(name)
        return self._read(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._field(name).message_type is not None:
            self._graft(name, value)
        else:
            setattr(self._contents.at(self._path), name, value)

    def HasField(self, name: str) -> bool:
        """Whether the net has that field."""
        return bool(self._contents.at(self._path).HasField(name))


class Layer(Part):
    """An array of weights. `value` is flat unless the layer has `dims`, and may be changed."""

    @property
    def value(self) -> Array:
        return self._contents.array_at(self._path)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "value":
            self._contents.set_array(self._path, value)
            return
        if name == "encoding":
            raise AttributeError("a layer's encoding is chosen when the net is saved")
        self._contents.settled(self._path)
        super().__setattr__(name, value)
        self._contents.forget(self._path)


class Parts(View):
    """A list, such as the encoder's blocks."""

    def __len__(self) -> int:
        return len(self._contents.at(self._path))

    def _index(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f"{self!r} has {len(self)} items, so there is no [{index}]")
        return int(index) % len(self)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return self._read(self._index(index))

    def __setitem__(self, index: int, value: object) -> None:
        self._graft(self._index(operator.index(index)), value)

    def __iter__(self) -> Iterator[Any]:
        return (self._read(index) for index in range(len(self)))
