"""Reads the checkpoint of `tabiya init --orbax`."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# The run that is being moved may still hold the GPU.
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import numpy as np
import numpy.typing as npt
import orbax.checkpoint as ocp

from tabiya._helpers import Tensors


def _step_folder(folder: Path) -> Path:
    if (folder / "default").is_dir():
        return folder
    steps = [each.parent for each in folder.glob("*/default") if each.parent.name.isdigit()]
    if not steps:
        raise ValueError(
            "holds no Orbax checkpoint\n"
            "  fix: name the old training.checkpoint.path, or the folder of one step in it"
        )
    return max(steps, key=lambda step: int(step.name))


def _array_of(leaf: Any) -> npt.NDArray[Any]:
    if isinstance(leaf, str):
        return np.frombuffer(leaf.encode(errors="surrogateescape"), np.uint8)
    array = np.asarray(leaf)
    return array.astype(np.float32) if array.dtype == jax.numpy.bfloat16 else array


def _restore(item: Path) -> Any:
    logging.getLogger("absl").setLevel(logging.ERROR)  # It misses a file that only a step has.
    checkpointer = ocp.PyTreeCheckpointer()
    described = checkpointer.metadata(item).item_metadata.tree

    def on_the_host(leaf: Any) -> Any:
        # Otherwise an array would be restored to the GPUs that it was saved from.
        is_array = isinstance(leaf, ocp.metadata.ArrayMetadata)
        return ocp.RestoreArgs(restore_type=np.ndarray if is_array else None)

    return checkpointer.restore(item, restore_args=jax.tree.map(on_the_host, described))


def answers(folder: str, requests: Iterator[Tensors]) -> Iterator[Tensors]:
    """The leaves of the folder's latest step, by their dotted names."""
    step = _step_folder(Path(folder).resolve())
    try:
        tree = _restore(step / "default")
    except Exception as error:
        raise ValueError(
            f"step {step.name} is damaged or incomplete; Orbax says: {error}\n"
            "  fix: name the folder of an earlier step"
        ) from error
    yield {
        jax.tree_util.keystr(path, simple=True, separator="."): _array_of(leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
