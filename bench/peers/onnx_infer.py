"""Times an ONNX net in OpenVINO or ONNX Runtime, on one thread and at their default precision.

    onnx_infer.py openvino|onnxruntime --net medium.onnx --batch 16 [--seconds S]

Prints one JSON object.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from common.model import synthetic_batch
from common.timing import time_steps

Runtime = tuple[Callable[[], float], str]
"""A call that evaluates the batch, and the type that it computes in."""


def with_openvino(net: Path, planes: np.ndarray) -> Runtime:
    # OpenVINO reports its use over the network if it can import this package.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "PERFORMANCE_HINT": "LATENCY"}
    core = openvino.Core()
    try:
        compiled = core.compile_model(net, "CPU", settings)
    except RuntimeError:
        # Its generator of fused loops fails on some graphs with Mish.
        compiled = core.compile_model(net, "CPU", {**settings, "SNIPPETS_MODE": "DISABLE"})
    request = compiled.create_infer_request()

    def evaluate() -> float:
        return float(request.infer([planes], share_inputs=True, share_outputs=True)[0][0, 0])

    return evaluate, compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()


def with_onnxruntime(net: Path, planes: np.ndarray) -> Runtime:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(net, settings, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: planes}
    return lambda: float(session.run(None, inputs)[0][0, 0]), "f32"


RUNTIMES = {"openvino": with_openvino, "onnxruntime": with_onnxruntime}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("--net", type=Path, required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    evaluate, dtype = RUNTIMES[options.runtime](options.net, synthetic_batch(options.batch)[0])
    print(json.dumps({**time_steps(evaluate, options.batch, options.seconds), "dtype": dtype}))


if __name__ == "__main__":
    main()
