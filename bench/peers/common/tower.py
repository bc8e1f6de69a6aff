"""The parameters of an SE-ResNet with the convolution policy."""

import math

import numpy as np

from common.config import Config, get
from common.model import Named, policy_map

MOVE_PLANES = 80
LINES = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]
JUMPS = [(1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2)]


def is_tower(model: Config) -> bool:
    return "residual_tower" in model


def plane_map() -> np.ndarray:
    """For each of the 1858 moves, its place among logits of the shape [64, 80]."""

    def place(candidate: int) -> int:
        if candidate >= 4096:
            file, rest = divmod(candidate - 4096, 24)
            return MOVE_PLANES * (48 + file) + 64 + 3 * (rest // 3 - file + 1) + (rest + 2) % 3
        a, b = divmod(candidate, 64)
        step = (b % 8 - a % 8, b // 8 - a // 8)
        if step in JUMPS:
            return MOVE_PLANES * a + 56 + JUMPS.index(step)
        length = max(map(abs, step))
        line = LINES.index((step[0] // length, step[1] // length))
        return MOVE_PLANES * a + 7 * line + length - 1

    return np.array([place(int(candidate)) for candidate in policy_map()])


def tower_params(model: Config) -> tuple[Named, int]:
    """Random parameters, and the FLOPs of one forward pass. Filters are [out, in, k, k]."""
    if get(model, "policy_head.kind") != "CONVOLUTION" or not get(
        model, "residual_tower.se_channels"
    ):
        raise SystemExit("the peer's ResNet has squeeze-excitation and the CONVOLUTION policy")
    rng, params, flops = np.random.default_rng(0), {}, 0
    width, squeezed = get(model, "residual_tower.filters"), get(model, "residual_tower.se_channels")

    def layer(path: str, shape: tuple[int, ...], vectors: dict[str, float]) -> None:
        nonlocal flops
        flops += 2 * math.prod(shape) * (64 if len(shape) == 4 else 1)
        deviation = math.prod(shape[1:]) ** -0.5
        params[f"{path}/kernel"] = rng.standard_normal(shape, np.float32) * deviation
        for name, value in vectors.items():
            params[f"{path}/{name}"] = np.full(shape[0], value, np.float32)

    plain, scaled, biased = {"beta": 0.0}, {"beta": 0.0, "gamma": 1.0}, {"bias": 0.0}
    layer("input", (width, 112, 3, 3), scaled)
    for i in range(get(model, "residual_tower.num_blocks")):
        layer(f"{i}/1", (width, width, 3, 3), plain)
        layer(f"{i}/2", (width, width, 3, 3), scaled)
        layer(f"{i}/se1", (squeezed, width), biased)
        layer(f"{i}/se2", (2 * width, squeezed), biased)
    layer("policy1", (width, width, 3, 3), plain)
    layer("policy", (MOVE_PLANES, width, 3, 3), biased)
    for kind, outputs in (("value", 3), ("movesleft", 1)):
        if channels := get(model, f"{kind}_head.num_channels"):
            layer(kind, (channels, width, 1, 1), plain)
            layer(f"{kind}/dense1", (128, 64 * channels), biased)
            layer(f"{kind}/dense2", (outputs, 128), biased)
    return params, flops
