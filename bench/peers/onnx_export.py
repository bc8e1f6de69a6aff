"""Writes a config's model, with random weights, as an ONNX file for the inference peers.

    onnx_export.py --config configs/medium.textproto --batch 16 --output medium.onnx

The batch size is fixed in the file, which lets a runtime prepare the most. Prints one JSON object.
"""

import argparse
import json
from pathlib import Path

import torch
from torch import Tensor

import torch_model
import torch_tower
from common.config import Config, get, read_config
from common.model import policy_map
from common.tower import is_tower, model_params, plane_map
from torch_optimizer import in_torch_layout


class Net(torch.nn.Module):  # type: ignore[misc]
    """Planes in; the logits of all moves, the value and the moves left out."""

    def __init__(self, model: Config) -> None:
        super().__init__()
        params, self.flops = model_params(model)
        self.model = model
        # The exporter would merge the many equal vectors of a new net, and drop biases of 0.
        self.params = {
            path: in_torch_layout(torch.tensor(value) + 0.01 * torch.rand(value.shape)).contiguous()
            for path, value in params.items()
        }
        self.moves = torch.tensor(plane_map() if is_tower(model) else policy_map())

    def forward(self, planes: Tensor) -> list[Tensor]:
        if is_tower(self.model):
            out = torch_tower.forward(self.model, self.params, planes, self.moves, training=False)
        else:
            out = torch_model.forward(self.model, self.params, planes, self.moves)
        return [value for name, value in out.items() if not name.startswith("body/")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()
    net = Net(get(read_config(options.config), "model")).eval()
    planes = torch.zeros(options.batch, 112, 8, 8)
    with torch.no_grad():
        torch.onnx.export(net, (planes,), options.output, opset_version=17, dynamo=False)
    print(json.dumps({"flops_per_position": net.flops}))


if __name__ == "__main__":
    main()
