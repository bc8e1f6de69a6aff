"""An SE-ResNet in PyTorch, with channels last."""

import torch
import torch.nn.functional as F
from torch import Tensor

from common.config import Config, get
from torch_model import ACTIVATIONS, Tensors


def statistics_for(params: Tensors) -> Tensors:
    """Each batch norm's moving mean and variance."""
    return {
        path.removesuffix("beta") + name: torch.full_like(beta, value, requires_grad=False)
        for path, beta in params.items()
        if path.endswith("/beta")
        for name, value in (("mean", 0), ("variance", 1))
    }


def forward(model: Config, p: Tensors, planes: Tensor, moves: Tensor) -> Tensors:
    """`p` holds the statistics too, and they move."""
    act = ACTIVATIONS[get(model, "defaults.activation")]

    def convolve(path: str, x: Tensor) -> Tensor:
        kernel = p[f"{path}/kernel"]
        return F.conv2d(x, kernel, p.get(f"{path}/bias"), padding=kernel.shape[-1] // 2)

    def block(path: str, x: Tensor) -> Tensor:
        mean, variance, beta = (p[f"{path}/{name}"] for name in ("mean", "variance", "beta"))
        gamma = p.get(f"{path}/gamma", torch.ones_like(beta))
        return F.batch_norm(convolve(path, x), mean, variance, gamma, beta, True, 0.01)

    def dense(path: str, x: Tensor) -> Tensor:
        return F.linear(x, p[f"{path}/kernel"], p[f"{path}/bias"])

    def flat(x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)

    def summary(path: str, x: Tensor) -> Tensor:
        return dense(f"{path}/dense2", act(dense(f"{path}/dense1", flat(act(block(path, x))))))

    x = act(block("input", planes))
    for i in range(get(model, "residual_tower.num_blocks")):
        y = block(f"{i}/2", act(block(f"{i}/1", x)))
        both = dense(f"{i}/se2", act(dense(f"{i}/se1", y.mean((2, 3)))))
        scale, shift = both[..., None, None].chunk(2, 1)
        x = act(torch.addcmul(x, y, scale.sigmoid()) + shift)
    out = {
        "policy/vanilla": flat(convolve("policy", act(block("policy1", x)))).index_select(1, moves),
        "value/winner/wdl": summary("value", x),
    }
    if "movesleft_head" in model:
        out["movesleft/main"] = F.relu(summary("movesleft", x))
    return out
