"""Runs the ONNX model of `tabiya eval --onnx-model`."""

import os
from collections.abc import Iterator

# ONNX Runtime reports its use to Microsoft, unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from tabiya._helpers import Tensors

_KINDS_BY_WIDTH = {1858: "policy", 3: "value", 1: "movesleft"}


def answers(path: str, requests: Iterator[Tensors]) -> Iterator[Tensors]:
    """Nothing, once the model is open; then its outputs for each batch, by kind of head."""
    options = onnxruntime.SessionOptions()
    # Its threads would spin while ours compute.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    planes = session.get_inputs()[0]
    dtype = np.float16 if planes.type == "tensor(float16)" else np.float32
    yield {}
    for request in requests:
        inputs = request["inputs"].astype(dtype)
        heads = {}
        arrays = session.run(None, {planes.name: inputs})
        for output, array in zip(session.get_outputs(), arrays, strict=True):
            rows = array.reshape(len(inputs), -1).astype(np.float32)
            # The oldest nets' value is one number, as the moves left are.
            kind = "value" if output.name.endswith("/value") else _KINDS_BY_WIDTH.get(rows.shape[1])
            if kind is not None:
                heads[kind] = rows
        yield heads
