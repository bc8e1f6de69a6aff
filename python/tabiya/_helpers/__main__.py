"""Usage: python -m tabiya._helpers EXTRA ARGUMENT, with a socket as stdin.

The extra's module has `answers(argument, requests)`, which yields what is sent back.
"""

import importlib
import signal
import socket
import sys
from collections.abc import Iterator
from io import BufferedRWPair

import numpy as np
from safetensors.numpy import load, save

from tabiya._helpers import Tensors


def _requests(channel: BufferedRWPair) -> Iterator[Tensors]:
    while size := channel.read(8):
        yield load(channel.read(int.from_bytes(size, sys.byteorder)))


def _send(channel: BufferedRWPair, tensors: Tensors) -> None:
    data = save({name: np.asarray(array, order="C") for name, array in tensors.items()})
    channel.write(len(data).to_bytes(8, sys.byteorder))
    channel.write(data)
    channel.flush()


def _serve(extra: str, argument: str, channel: BufferedRWPair) -> None:
    try:
        helper = importlib.import_module(f"tabiya._helpers.{extra}")
        for answer in helper.answers(argument, _requests(channel)):
            _send(channel, answer)
        return
    except ModuleNotFoundError as error:
        text = f"{error}\n  fix: install tabiya's Python package with the extra [{extra}]"
    except Exception as error:
        text = f"{argument}: {error}"
    _send(channel, {"error": np.frombuffer(text.encode(errors="surrogateescape"), np.uint8)})


# If the program has ended, so does this, quietly.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
_serve(sys.argv[1], sys.argv[2], socket.socket(fileno=0).makefile("rwb"))
