"""An SE-ResNet in PyTorch, with channels last. Its filters are [out, in, k, k]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from common.config import Config, get
from common.tower import NORM_EPSILON, STATISTICS_RATE, residual_blocks
from torch_model import ACTIVATIONS, Tensors


def forward(
    model: Config, p: Tensors, planes: Tensor, moves: Tensor, *, training: bool = True
) -> Tensors:
    """In training, it updates the moving statistics in `p` in place."""
    act = ACTIVATIONS[get(model, "defaults.activation")]

    def convolve(path: str, x: Tensor) -> Tensor:
        kernel = p[f"{path}/kernel"]
        return F.conv2d(x, kernel, p.get(f"{path}/bias"), padding=kernel.shape[-1] // 2)

    def block(path: str, x: Tensor) -> Tensor:
        mean, variance, beta = (
            p[f"{path}/bn/{name}"] for name in ("moving_mean", "moving_variance", "beta")
        )
        gamma = p.get(f"{path}/bn/gamma", torch.ones_like(beta))
        y = convolve(f"{path}/conv2d", x)
        return F.batch_norm(y, mean, variance, gamma, beta, training, STATISTICS_RATE, NORM_EPSILON)

    def dense(path: str, x: Tensor) -> Tensor:
        return F.linear(x, p[f"{path}/kernel"].T, p[f"{path}/bias"])

    def summary(path: str, x: Tensor) -> Tensor:
        flat = act(block(path, x)).flatten(1)
        return dense(f"{path}/dense2", act(dense(f"{path}/dense1", flat)))

    x = act(block("input", planes))
    for at in residual_blocks(model):
        y = block(f"{at}/2", act(block(f"{at}/1", x)))
        both = dense(f"{at}/se/se/dense2", act(dense(f"{at}/se/se/dense1", y.mean((2, 3)))))
        scale, shift = both[..., None, None].chunk(2, 1)
        x = act(torch.addcmul(x, y, scale.sigmoid()) + shift)
    logits = convolve("policy", act(block("policy1", x))).permute(0, 2, 3, 1).flatten(1)
    out = {"policy/vanilla": logits.index_select(1, moves), "value/winner/wdl": summary("value", x)}
    if "movesleft_head" in model:
        out["movesleft/main"] = F.relu(summary("moves_left", x))
    return out
