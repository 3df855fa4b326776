"""The small neural networks of inspection. `python -m lineament_tools.training` makes their weights."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lineament.arrays import Floats, Ints
from lineament.jit import lean_kernel
from lineament.lanes import LANES
from lineament.memory import load, store

WEIGHTS = Path(__file__).with_name("weights")
JOINING_LAYER = 2  # it may take in what the layers before it made of several rows
LARGEST_LOGIT = 40.0
BLOCK = 4  # rows that are worked on together


class _Layer(NamedTuple):
    weights: Floats  # with columns of zeros up to a multiple of twice LANES
    biases: Floats
    outputs: int


@cache
def _layers(name: str) -> list[_Layer]:
    with np.load(WEIGHTS / f"{name}.npz") as stored:
        padded = [
            (np.pad(layer, ((0, 0), (0, -layer.shape[1] % (2 * LANES)))), layer.shape[1]) for layer in stored.values()
        ]
    return [_Layer(layer[:-1].astype(np.float32), layer[-1].astype(np.float32), outputs) for layer, outputs in padded]


def blank(count: int, features: int) -> Floats:
    """Rows for a network's input, up to a whole block."""
    return np.zeros((-(-count // BLOCK) * BLOCK, features), np.float32)


def chances(name: str, values: Floats, joined: Ints | None = None) -> Floats:
    """Of each of a network's classes, for each row. `joined` holds for each row those that it is joined with."""
    layers = _layers(name)
    for number, (weights, biases, outputs) in enumerate(layers):
        if number == JOINING_LAYER and joined is not None:
            values = values.take(joined, axis=0).reshape(len(values), -1)
        sums = np.empty((len(values), len(biases)), np.float32)
        _dense(values, weights, biases, -LARGEST_LOGIT if number == len(layers) - 1 else 0.0, sums)
        values = np.ascontiguousarray(sums[:, :outputs])
    np.exp(np.minimum(values, LARGEST_LOGIT, out=values), out=values)
    return np.asarray(values / (values @ np.ones((values.shape[1], 1), np.float32)))


@lean_kernel
def _dense(values: Floats, weights: Floats, biases: Floats, least: float, sums: Floats) -> None:
    """BLAS takes twice as long over products this small, and may start threads for them."""
    for row in range(0, len(values), BLOCK):
        a, b, c, d = values[row], values[row + 1], values[row + 2], values[row + 3]
        for first in range(0, len(biases), 2 * LANES):
            a0 = b0 = c0 = d0 = load(biases, first)
            a1 = b1 = c1 = d1 = load(biases, first + LANES)
            for k in range(len(weights)):
                left, right = load(weights[k], first), load(weights[k], first + LANES)
                a0, b0, c0, d0 = a0 + a[k] * left, b0 + b[k] * left, c0 + c[k] * left, d0 + d[k] * left
                a1, b1, c1, d1 = a1 + a[k] * right, b1 + b[k] * right, c1 + c[k] * right, d1 + d[k] * right
            for offset, (low, high) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                store(sums[row + offset], first, max(low, least))
                store(sums[row + offset], first + LANES, max(high, least))
