"""The transformer and its losses in PyTorch."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from common.config import Config, get
from common.model import BLOCK, GEN, VALUE_ROWS

Tensors = dict[str, Tensor]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "ACTIVATION_MISH": F.mish,
    "ACTIVATION_RELU": F.relu,
    "ACTIVATION_NONE": lambda x: x,
    "ACTIVATION_TANH": torch.tanh,
    "ACTIVATION_SIGMOID": torch.sigmoid,
    "ACTIVATION_SELU": F.selu,
    "ACTIVATION_SWISH": F.silu,
    "ACTIVATION_RELU_2": lambda x: F.relu(x).square(),
    "ACTIVATION_SOFTMAX": lambda x: x.softmax(-1),
}


def forward(model: Config, p: Tensors, planes: Tensor, moves: Tensor) -> Tensors:
    default = get(model, "defaults.activation")
    act = ACTIVATIONS[default]
    ffn_act = ACTIVATIONS.get(get(model, "defaults.ffn_activation"), act)
    smolgen_act = ACTIVATIONS.get(get(model, "encoder.smolgen.activation"), act)
    blocks, heads = get(model, "encoder.num_blocks"), get(model, "encoder.heads")
    alpha, n = (2 * blocks) ** -0.25, planes.shape[0]

    def dense(path: str, x: Tensor) -> Tensor:
        return F.linear(x, p[f"{path}/kernel"].T, p.get(f"{path}/bias"))

    def norm(path: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], p[f"{path}/scale"], p[f"{path}/bias"], 1e-3)

    def add_ffn(path: str, x: Tensor) -> Tensor:
        return x.add(dense(f"{path}/linear2", ffn_act(dense(f"{path}/linear1", x))), alpha=alpha)

    x = planes.reshape(n, 112, 64).transpose(1, 2)
    position = dense("embedding/preprocess", x[..., :12].reshape(n, 768)).reshape(n, 64, -1)
    x = norm("embedding/norm", act(dense("embedding/embedding", torch.cat([x, position], -1))))
    x = x * F.relu(p["embedding/ma_gating/mult_gate/gate"]) + p["embedding/ma_gating/add_gate/gate"]
    x = norm("embedding/out_norm", add_ffn("embedding/ffn", x))
    out = {"body/embedding": x}
    for i in range(blocks):
        at, bias = f"{BLOCK}/{i}", None
        if f"{GEN}/kernel" in p:
            s = dense(f"{at}/mha/smolgen/compress", x).reshape(n, -1)
            for j in (1, 2):
                s = norm(
                    f"{at}/mha/smolgen/ln{j}", smolgen_act(dense(f"{at}/mha/smolgen/dense{j}", s))
                )
            bias = dense(GEN, s.reshape(n, heads, -1)).reshape(n, heads, 64, 64)
        q, k, v = (
            dense(f"{at}/mha/{c}", x).reshape(n, 64, heads, -1).transpose(1, 2) for c in "qkv"
        )
        mixed = F.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).reshape(n, 64, -1)
        x = norm(f"{at}/ln1", x.add(dense(f"{at}/mha/output_dense", mixed), alpha=alpha))
        x = out[f"body/block{i}"] = norm(f"{at}/ln2", add_ffn(f"{at}/ffn", x))

    shared = (
        act(dense("policy_embedding_shared", x))
        if "shared_policy_embedding_size" in model
        else None
    )
    for head in model.get("policy_head", []):
        at = f"policy_heads/{get(head, 'name')}"
        tokens = act(dense(f"{at}/tokens", x)) if shared is None else shared
        q, k = dense(f"{at}/q", tokens), dense(f"{at}/k", tokens)
        pairs = q @ k.transpose(1, 2) / math.sqrt(q.shape[-1])
        offsets = dense(f"{at}/promotion_dense", k[:, 56:])
        promotions = pairs[:, 48:56, 56:, None] + (offsets[..., :3] + offsets[..., 3:])[:, None]
        logits = torch.cat([pairs.flatten(1), promotions.flatten(1)], 1)
        out[f"policy/{get(head, 'name')}"] = logits.index_select(1, moves)
    for kind in ("value", "movesleft"):
        for head in model.get(f"{kind}_head", []):
            name = get(head, "name")
            at = f"{kind}_heads/{name}"
            h = act(dense(f"{at}/dense1", act(dense(f"{at}/embed", x).flatten(1))))
            if kind == "movesleft":
                out[f"movesleft/{name}"] = F.relu(dense(f"{at}/out", h))
                continue
            out[f"value/{name}/wdl"] = dense(f"{at}/wdl", h)
            if get(head, "has_error_output"):
                out[f"value/{name}/error"] = dense(f"{at}/error", h).sigmoid()
            if get(head, "num_categorical_buckets"):
                out[f"value/{name}/categorical"] = dense(f"{at}/categorical", h)
    return out


def target(term: Config, values: Tensor) -> Tensor:
    return values[:, VALUE_ROWS.index(get(term, "value_type", "RESULT"))]


def expected_score(wdl_logits: Tensor) -> Tensor:
    wdl = wdl_logits.softmax(-1)
    return wdl[:, 0] - wdl[:, 2]


def policy_loss(term: Config, out: Tensors, policy: Tensor, values: Tensor) -> Tensor:
    logits, want = out[f"policy/{get(term, 'head_name')}"], policy.clamp(min=0)
    if get(term, "illegal_moves") == "MASK":
        logits = logits.masked_fill(policy < 0, -1e30)
    if (temperature := get(term, "temperature")) > 0 and temperature != 1:
        want = want ** (1 / temperature)
        want = want / want.sum(-1, keepdim=True).clamp(min=1e-37)
    loss = -(want * logits.log_softmax(-1)).sum(-1)
    if get(term, "type") == "KL":
        loss = loss + torch.xlogy(want, want).sum(-1)
    if hope := get(term, "optimistic"):
        at = f"value/{get(hope, 'value_head_name')}"
        surprise = target(hope, values)[:, 0] - expected_score(out[f"{at}/wdl"])
        z = surprise / (out[f"{at}/error"][:, 0].sqrt() + get(hope, "eps"))
        weight = torch.sigmoid((z - get(hope, "strength")) * get(hope, "alpha"))
        loss = loss * (weight if get(hope, "propagate_value_gradients") else weight.detach())
    return loss


def head_loss(kind: str, term: Config, out: Tensors, values: Tensor) -> Tensor:
    name, (q, d, m) = get(term, "head_name"), target(term, values).unbind(-1)
    if kind == "movesleft":
        return F.huber_loss(
            out[f"movesleft/{name}"][:, 0] / 20, m / 20, reduction="none", delta=0.5
        )
    if kind == "value":
        want = torch.stack([(1 + q - d) / 2, d, (1 - q - d) / 2], -1)
        return -(want * out[f"value/{name}/wdl"].log_softmax(-1)).sum(-1)
    if kind == "value_error":
        miss = (expected_score(out[f"value/{name}/wdl"]) - q).square()
        miss = miss if get(term, "propagate_value_gradients") else miss.detach()
        return (out[f"value/{name}/error"][:, 0] - miss).square()
    logits = out[f"value/{name}/categorical"]
    bucket = ((q.float() + 1) / 2 * logits.shape[1]).floor().long().clamp(0, logits.shape[1] - 1)
    return F.cross_entropy(logits, bucket, reduction="none")
