"""The small neural networks of inspection. `python -m lineament_tools.training` makes their weights."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np

from lineament.arrays import Floats, Ints
from lineament.jit import kernel

WEIGHTS = Path(__file__).with_name("weights")
JOINING_LAYER = 2  # it may take in what the layers before it made of several rows
BLOCK = 16  # rows in one product: BLAS would start threads for more


@cache
def _layers(name: str) -> list[tuple[Floats, Floats]]:
    with np.load(WEIGHTS / f"{name}.npz") as stored:
        return [(layer[:-1].astype(np.float32), layer[-1].astype(np.float32)) for layer in stored.values()]


def blank(count: int, features: int) -> Floats:
    """Rows for a network's input, up to a whole block."""
    return np.zeros((-(-count // BLOCK) * BLOCK, features), np.float32)


def chances(name: str, values: Floats, joined: Ints | None = None) -> Floats:
    """Of each of a network's classes, for each row. `joined` holds for each row those that it is joined with."""
    layers, count = _layers(name), len(values)
    for number, (weights, biases) in enumerate(layers):
        if number == JOINING_LAYER and joined is not None:
            values = values.take(joined, axis=0)
        values = (values.reshape(count // BLOCK, BLOCK, -1) @ weights).reshape(count, -1)
        _add(values, biases, -np.inf if number == len(layers) - 1 else 0.0)
    np.exp(values.clip(-40, 40, out=values), out=values)
    return np.asarray(values / (values @ np.ones((len(biases), 1), np.float32)))


@kernel
def _add(values: Floats, biases: Floats, least: float) -> None:
    for row in range(len(values)):
        for k in range(len(biases)):
            values[row, k] = max(values[row, k] + biases[k], np.float32(least))
