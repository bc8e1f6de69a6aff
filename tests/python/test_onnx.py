import json
import sys

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

from support import InFolder


def write_model(path):
    """Its moves left are the 50-move plane's first square, and its value is that times 1, 2, 3."""
    constants = {
        "rows": np.array([-1, 112 * 64]),
        "square": np.array([109 * 64]),
        "factors": np.array([[1, 2, 3]], np.float32),
    }
    nodes = [
        helper.make_node("Reshape", ["planes", "rows"], ["flat"]),
        helper.make_node("Gather", ["flat", "square"], ["mlh"], axis=1),
        helper.make_node("Mul", ["mlh", "factors"], ["wdl"]),
    ]
    shapes = {"planes": [None, 112, 8, 8], "mlh": [None, 1], "wdl": [None, 3]}
    planes, *outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "counter", [planes], outputs, weights)
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


class Onnx(InFolder):
    def test_outputs_are_matched_by_shape_dumped_and_compared(self):
        self.make_net("net.pb.gz")
        write_model(self.folder / "model.onnx")
        words = ("eval", "--net", "net.pb.gz", "--data", "data", "--batch-size", "20")
        words += ("--max-positions", "40", "--onnx-model")
        heads = self.tabiya(*words, "model.onnx", "--dump-json", "dump.json")["onnx"]
        self.assertEqual(sorted(heads), ["movesleft_pred/main", "value_pred/winner"])

        batches = json.loads((self.folder / "dump.json").read_text()).values()

        def joined(name):
            return np.concatenate([batch[name] for batch in batches])

        counts = joined("inputs")[:, 109, 0, :1] * 99
        self.assertGreater(counts.max(), 0)
        np.testing.assert_allclose(joined("onnx_movesleft_pred"), counts, rtol=1e-6)
        differences = abs(joined("onnx_value_pred") - joined("value_pred/winner"))
        value = heads["value_pred/winner"]
        self.assertEqual(sum(value["absolute"].values()), 120)
        self.assertAlmostEqual(value["worst"]["difference"], differences.max(), places=5)
        self.assertEqual(value["worst"]["position"], differences.argmax() // 3)

        failed = self.run_program("tabiya", *words, "net.pb.gz", status=1)
        self.assertIn("error: --onnx-model: net.pb.gz", failed.stderr)

    def test_telemetry_is_off_before_the_runtime_is_imported(self):
        stand_in = 'import os\nprint(os.environ.get("ORT_DISABLE_TELEMETRY"))\n'
        (self.folder / "onnxruntime.py").write_text(stand_in)
        imported = self.run_program(sys.executable, "-c", "import tabiya._helpers.onnx")
        self.assertEqual(imported.stdout, "1\n")
