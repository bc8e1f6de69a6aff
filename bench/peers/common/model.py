"""The transformer's parameters, and the shapes of its inputs and outputs."""

import math

import numpy as np

from common.config import Config, get, selects

Named = dict[str, np.ndarray]
VALUE_ROWS = ["RESULT", "BEST", "PLAYED", "ORIG", "ROOT", "ST"]
BLOCK = "encoders/encoders/layers"
GEN = f"{BLOCK}/0/mha/smolgen/weight_gen_dense"


def penalised(model: Config, selector: Config, paths: list[str]) -> list[str]:
    """The parameters of an L2 term; a shared one appears once for each selected use."""
    uses = [(path, path) for path in paths]
    if f"{GEN}/kernel" in paths:
        for i in range(1, get(model, "encoder.num_blocks")):
            uses.append((f"{BLOCK}/{i}/mha/smolgen/weight_gen_dense/kernel", f"{GEN}/kernel"))
    if "shared_policy_embedding_size" in model:
        for head in model.get("policy_head", []):
            for leaf in ("kernel", "bias"):
                uses.append(
                    (
                        f"policy_heads/{get(head, 'name')}/tokens/{leaf}",
                        f"policy_embedding_shared/{leaf}",
                    )
                )
    return [path for use, path in uses if selects(selector, use)]


def policy_map() -> np.ndarray:
    """For each of the 1858 moves, its place among the 4096 + 192 attention logits."""
    places = []
    for a in range(64):
        for b in range(64):
            ranks, files = abs(a // 8 - b // 8), abs(a % 8 - b % 8)
            if a != b and (ranks * files in (0, 2) or ranks == files):
                places.append(64 * a + b)
    for a in range(8):
        for b in range(max(a - 1, 0), min(a + 2, 8)):
            places += [4096 + 24 * a + 3 * b + piece for piece in range(3)]
    return np.array(places)


def initial_params(model: Config) -> tuple[Named, int]:
    """Random parameters, and the matmul FLOPs of one forward pass over one position."""
    rng, params, flops = np.random.default_rng(0), {}, 0
    width, blocks = get(model, "embedding.embedding_size"), get(model, "encoder.num_blocks")
    inner, heads = get(model, "encoder.d_model"), get(model, "encoder.heads")

    def dense(
        path: str, n: int, m: int, rows: int = 64, bias: bool = True, deep: bool = False
    ) -> None:
        nonlocal flops
        flops += 2 * rows * n * m
        variance = (8 * blocks) ** -0.25 * 2 / (n + m) if deep else 1 / n
        params[f"{path}/kernel"] = rng.standard_normal((n, m), np.float32) * math.sqrt(variance)
        if bias:
            params[f"{path}/bias"] = np.zeros(m, np.float32)

    def norm(path: str, n: int) -> None:
        params[f"{path}/scale"], params[f"{path}/bias"] = (
            np.ones(n, np.float32),
            np.zeros(n, np.float32),
        )

    def ffn(path: str, hidden: int) -> None:
        dense(f"{path}/linear1", width, hidden, deep=True)
        dense(f"{path}/linear2", hidden, width, deep=True)

    dense("embedding/preprocess", 768, 64 * get(model, "embedding.dense_size"), rows=1)
    dense("embedding/embedding", 112 + get(model, "embedding.dense_size"), width)
    params["embedding/ma_gating/mult_gate/gate"] = np.ones((64, width), np.float32)
    params["embedding/ma_gating/add_gate/gate"] = np.zeros((64, width), np.float32)
    ffn("embedding/ffn", get(model, "embedding.dff"))
    norm("embedding/norm", width)
    norm("embedding/out_norm", width)
    for at in (f"{BLOCK}/{i}" for i in range(blocks)):
        for name in "qkv":
            dense(f"{at}/mha/{name}", width, inner, deep=name == "v")
        dense(f"{at}/mha/output_dense", inner, width, deep=True)
        flops += 2 * 2 * 64 * 64 * inner
        ffn(f"{at}/ffn", get(model, "encoder.dff"))
        norm(f"{at}/ln1", width)
        norm(f"{at}/ln2", width)
        if smolgen := get(model, "encoder.smolgen"):
            channels, hidden, gen = (
                get(smolgen, k) for k in ("hidden_channels", "hidden_size", "gen_size")
            )
            dense(f"{at}/mha/smolgen/compress", width, channels, bias=False)
            dense(f"{at}/mha/smolgen/dense1", 64 * channels, hidden, rows=1)
            dense(f"{at}/mha/smolgen/dense2", hidden, gen * heads, rows=1)
            dense(GEN, gen, 4096, rows=heads, bias=False)
            norm(f"{at}/mha/smolgen/ln1", hidden)
            norm(f"{at}/mha/smolgen/ln2", gen * heads)
    if shared := get(model, "shared_policy_embedding_size"):
        dense("policy_embedding_shared", width, shared)
    for head in model.get("policy_head", []):
        at, size = f"policy_heads/{get(head, 'name')}", get(head, "d_model")
        if not shared:
            dense(f"{at}/tokens", width, get(head, "embedding_size"))
        for name in "qk":
            dense(f"{at}/{name}", shared or get(head, "embedding_size"), size)
        dense(f"{at}/promotion_dense", size, 4, rows=8, bias=False)
        flops += 2 * 64 * 64 * size
    for kind in ("value", "movesleft"):
        for head in model.get(f"{kind}_head", []):
            at = f"{kind}_heads/{get(head, 'name')}"
            dense(f"{at}/embed", width, get(head, "num_channels"))
            dense(f"{at}/dense1", 64 * get(head, "num_channels"), 128, rows=1)
            outputs = {"wdl": 3} if kind == "value" else {"out": 1}
            outputs["error"] = int(get(head, "has_error_output"))
            outputs["categorical"] = get(head, "num_categorical_buckets")
            for name, size in outputs.items():
                if size:
                    dense(f"{at}/{name}", 128, size, rows=1)
    return params, flops


def synthetic_batch(size: int) -> list[np.ndarray]:
    rng = np.random.default_rng(1)
    planes = rng.random((size, 112, 8, 8)) < 0.05
    visits = rng.random((size, 1858)) * (rng.random((size, 1858)) < 0.017)
    policy = np.where(visits > 0, visits / visits.sum(1, keepdims=True), -1)
    values = rng.random((size, 6, 3)) * [1, 0.5, 100] - [0.5, 0, 0]
    return [a.astype(np.float32) for a in (planes, policy, values)]
