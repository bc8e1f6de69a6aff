"""Shuffled batches from a folder of games, for PyTorch, JAX or NumPy.

with DataLoader.from_file("run.textproto") as loader:
    for inputs, probabilities, values in loader:
        ...
"""

import atexit
import operator
import os
import secrets
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Protocol, Self

from google.protobuf import message, text_format

from tabiya import _native
from tabiya._messages import log
from tabiya._types import Batch, StrPath
from tabiya.proto.data_loader_config_pb2 import DataLoaderConfig
from tabiya.proto.root_config_pb2 import RootConfig
from tabiya.proto.stage_control_pb2 import (
    ShufflingChunkPoolControlResponse,
    StageControlRequest,
    StageControlResponse,
)
from tabiya.proto.training_metrics_pb2 import DataLoaderMetricsProto

__all__ = ["Batch", "DataLoader", "make_dataloader"]

_MOST_THREADS = 1024
_MOST_BATCH_SIZE = 1 << 20


class _Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


_Message = bytes | bytearray | memoryview | _Serializable


def _wire_bytes(given: _Message, name: str) -> bytes:
    if isinstance(given, bytes | bytearray | memoryview):
        return bytes(given)
    if isinstance(given, message.Message) and given.DESCRIPTOR.name != name:
        raise ValueError(
            f"expected a {name}, and got a {given.DESCRIPTOR.name}"
            + ("; pass its data_loader" if hasattr(given, "data_loader") else "")
        )
    if hasattr(given, "SerializeToString"):
        return given.SerializeToString()
    hint = "; for a file use DataLoader.from_file, and for text DataLoader.from_text"
    raise ValueError(
        f"expected a {name} or its wire bytes, and got {type(given).__name__}"
        + (hint if name == "DataLoaderConfig" else "")
    )


def _parse_into(parsed: message.Message, given: _Message) -> None:
    name = parsed.DESCRIPTOR.name
    try:
        parsed.ParseFromString(_wire_bytes(given, name))
    except message.DecodeError:
        raise ValueError(f"the bytes are not a {name} in protobuf's wire format") from None


def _require_within(name: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not least <= operator.index(value) <= most:
        raise ValueError(f"{name} is {value}, and must be from {least} to {most}")


def _overrides(set: Sequence[str], data: StrPath | None, size: int | None) -> _native.Overrides:
    _require_within("batch_size", size, 1, _MOST_BATCH_SIZE)
    return _native.Overrides([set] if isinstance(set, str) else list(set), data, size)


class DataLoader:
    """A graph of stages that runs on threads of its own. Any thread may call it.

    A batch is three float32 arrays: inputs [n, 112, 8, 8], probabilities [n, 1858] with -1 for
    illegal moves, and values [n, 6, 3]. They belong to the caller, and outlive the loader.
    """

    def __init__(
        self,
        config: _Message,
        *,
        seed: int | None = None,
        threads: int | None = None,
        wait_for_games: bool = False,
    ) -> None:
        """Builds the graph of a DataLoaderConfig and scans its folders, but does not start it.

        The batches depend on `seed`, which is random if it is absent, and not on `threads`, which
        defaults to all cores. With `wait_for_games`, an empty folder is waited for.
        """
        self._stages = DataLoaderConfig()
        _parse_into(self._stages, config)
        checked = _native.Config.from_message(self._stages.SerializeToString(), 1)
        self._open(checked, seed, threads, wait_for_games)

    @classmethod
    def from_file(
        cls,
        path: StrPath,
        *,
        data: StrPath | None = None,
        batch_size: int | None = None,
        set: Sequence[str] = (),
        seed: int | None = None,
        threads: int | None = None,
        wait_for_games: bool = False,
    ) -> Self:
        """The loader of a whole config, textproto or YAML. The keywords are the program's flags."""
        config = _native.Config.from_file(path, _overrides(set, data, batch_size))
        return cls._from_config(config, seed, threads, wait_for_games)

    @classmethod
    def from_text(
        cls,
        text: str,
        *,
        data: StrPath | None = None,
        batch_size: int | None = None,
        set: Sequence[str] = (),
        seed: int | None = None,
        threads: int | None = None,
        wait_for_games: bool = False,
    ) -> Self:
        """As from_file, for a config's text."""
        config = _native.Config.from_text(text, _overrides(set, data, batch_size))
        return cls._from_config(config, seed, threads, wait_for_games)

    @classmethod
    def _from_config(
        cls, config: _native.Config, seed: int | None, threads: int | None, wait_for_games: bool
    ) -> Self:
        loader = cls.__new__(cls)
        loader._stages = text_format.Parse(config.text, RootConfig()).data_loader
        if not loader._stages.stage:
            raise RuntimeError("the config has no data_loader\n  fix: add one")
        loader._open(config, seed, threads, wait_for_games)
        return loader

    def _open(
        self, config: _native.Config, seed: int | None, threads: int | None, wait_for_games: bool
    ) -> None:
        _require_within("seed", seed, 0, 2**63 - 1)
        _require_within("threads", threads, 1, _MOST_THREADS)
        self._options = (secrets.randbits(63) if seed is None else seed, threads, wait_for_games)
        self._starting = threading.RLock()
        self._input_format = config.input_format
        self._process = os.getpid()
        self._has_begun = False
        self._early_requests: list[tuple[bool, str | None]] = []
        self._running = self._build(config)
        _LOADERS.add(self)

    def _build(self, config: _native.Config) -> _native.Loader:
        for warning in config.warnings:
            log(warning)
        loader = _native.Loader(config, *self._options)
        try:
            loader.await_scan()
        except BaseException:
            loader.stop()
            raise
        return loader

    @property
    def _loader(self) -> _native.Loader:
        if os.getpid() != self._process:
            raise RuntimeError(
                "the loader's threads stayed in the process that made it\n"
                "  fix: use it there, as with PyTorch's num_workers=0, or make one in each process"
            )
        for is_warning, text in self._running.take_messages():
            log(text, is_warning=is_warning)
        return self._running

    def add_stages(self, config: _Message) -> None:
        """Appends the stages of a DataLoaderConfig, but not its outputs. Only before the start."""
        more = DataLoaderConfig()
        _parse_into(more, config)
        more.ClearField("output")
        with self._starting:
            if self._has_begun:
                raise RuntimeError("stages can be added only before the start")
            self._rebuild_with(more)

    def _rebuild_with(self, more: DataLoaderConfig) -> None:
        joined = self._stages.SerializeToString() + more.SerializeToString()
        loader = self._build(_native.Config.from_message(joined, self._input_format))
        for request in self._early_requests:
            loader.control(*request)
        self._loader.stop()
        self._stages.MergeFrom(more)
        self._running = loader

    def start(self) -> None:
        """Starts reading games. A second start is an error."""
        with self._starting:
            self._loader.start()
            self._has_begun = True

    def stop(self) -> None:
        """Ends the threads. It may be repeated, and also happens when the loader is dropped."""
        self._loader.stop()
        self._has_begun = True

    def __enter__(self) -> Self:
        """Starts the loader, unless it has been started. Leaving the block stops it."""
        with self._starting:
            if not self._has_begun:
                self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _take(self, alias: str, waits: bool) -> tuple[Batch | None, bool]:
        try:
            return self._loader.take(alias, waits)
        except RuntimeError:
            if _IS_EXITING.is_set():
                raise SystemExit from None  # It ends a daemon thread without a traceback.
            raise

    def get_next(self, alias: str = "") -> Batch:
        """Waits for an output's next batch, and for new files if an extractor has run out."""
        has_warned = False
        while True:
            batch, has_run_out = self._take(alias, True)
            if batch is not None:
                return batch
            if has_run_out and not has_warned:
                log(f'the output "{alias}" has given all its games, and waits for new files')
                has_warned = True

    def maybe_get_next(self, alias: str = "") -> Batch | None:
        """The next batch if it is ready, and otherwise None."""
        return self._take(alias, False)[0]

    def batches(self, alias: str = "") -> Iterator[Batch]:
        """An output's batches, starting the loader if need be.

        Behind a pool they never end. Behind an extractor they end when its games run out, unless
        the loader has `wait_for_games`.
        """
        self.__enter__()
        has_run_out, has_given = False, False
        while not has_run_out:
            batch, has_run_out = self._take(alias, True)
            if batch is not None:
                has_given = True
                yield batch
        if not has_given:
            log(f'the output "{alias}" has no batch left; for another pass, make a new loader')

    def __iter__(self) -> Iterator[Batch]:
        return self.batches()

    def send_control_message(self, request: _Message) -> list[tuple[str, StageControlResponse]]:
        """Sends a StageControlRequest, and gives each pool's name and response."""
        parsed = StageControlRequest()
        _parse_into(parsed, request)
        if not parsed.HasField("chunk_pool_request"):
            return []
        asked = parsed.chunk_pool_request
        anchor = asked.set_chunk_anchor if asked.HasField("set_chunk_anchor") else None
        replies = self._loader.control(asked.reset_chunk_anchor, anchor)
        if not self._has_begun:
            self._early_requests.append((asked.reset_chunk_anchor, anchor))
        return [(stage, _pool_response(key, games)) for stage, key, games in replies]

    def get_bucket_metrics(self, time_period: int, include_pending: bool) -> tuple[bytes, float]:
        """A DataLoaderMetricsProto of the last complete bucket, and the seconds since its end.

        Buckets last 2**time_period seconds, from -2 to 20. It is empty if there is none yet.
        """
        if not -2 <= time_period <= 20:
            raise RuntimeError(f"time_period is {time_period}, and must be from -2 to 20")
        stages, age = self._loader.metrics().bucket(2.0**time_period, bool(include_pending))
        return DataLoaderMetricsProto(stage_metrics=stages).SerializeToString(), age

    def get_aggregate_ending_now(
        self, duration_seconds: float, include_pending: bool
    ) -> tuple[bytes, float]:
        """A DataLoaderMetricsProto of at least that span, and the seconds that it covers.

        `inf` gives all. The flag adds the samples since the last whole quarter second.
        """
        stages, span = self._loader.metrics().ending_now(duration_seconds, bool(include_pending))
        return DataLoaderMetricsProto(stage_metrics=stages).SerializeToString(), span


_LOADERS = weakref.WeakSet[DataLoader]()
_IS_EXITING = threading.Event()


@atexit.register
def _stop_all() -> None:
    """Their threads must not run while the process takes its libraries down."""
    _IS_EXITING.set()
    for loader in list(_LOADERS):
        if loader._process == os.getpid():
            loader.stop()


def _leak_all() -> None:
    """In a forked child, where freeing one would wait for threads that are not there."""
    for loader in _LOADERS:
        loader._running.leak()


os.register_at_fork(after_in_child=_leak_all)


def _pool_response(anchor: str, games: int) -> StageControlResponse:
    return StageControlResponse(
        chunk_pool_response=ShufflingChunkPoolControlResponse(
            chunk_anchor=anchor, chunks_since_anchor=min(games, 2**31 - 1)
        )
    )


def make_dataloader(
    config: _Message,
    *,
    seed: int | None = None,
    threads: int | None = None,
    wait_for_games: bool = False,
) -> DataLoader:
    """Builds the loader of a DataLoaderConfig, and starts it."""
    loader = DataLoader(config, seed=seed, threads=threads, wait_for_games=wait_for_games)
    loader.start()
    return loader
