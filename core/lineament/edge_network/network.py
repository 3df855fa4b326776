"""The neural network that reads edges. `python -m lineament_tools.training` makes its weights.

Light, shadow and side walls make all edges that face one way look alike. So beside layers that join a reading with
its neighbours, there are some that pool the whole part by bearing, and tell each reading what its like look like.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lineament.edge_network.sample_points import DIRECTION_BINS
from lineament.runtime.arrays import Floats, Ints
from lineament.runtime.jit import kernel
from lineament.runtime.simd import VECTOR_WIDTH, broadcast
from lineament.runtime.simd_memory import load, store

WEIGHTS = Path(__file__).with_name("weights")
POOL = -1
COMPASS = (
    np.arange(DIRECTION_BINS)[:, None] + [0, -1, 1, -3, 3, 6]
) % DIRECTION_BINS  # the bearings that each is joined with
Pool = tuple[Any, Any]  # for each bearing, the gains and the shifts of its readings


class Architecture(NamedTuple):
    name: str
    width: int  # a multiple of LANES
    plan: tuple[int, ...]  # POOL, or which of a trail's companies is joined
    rays: int  # readings around a spot. Each reaches across it, so an odd number sees more.


QUICK = Architecture("quick", 48, (POOL, 0, 1, POOL, 2), 3)
THOROUGH = Architecture("thorough", 96, (POOL, 0, 1, 2, POOL, 0, 3, 1, POOL, 2, 0, POOL, 1, 0), 5)


class Inputs(NamedTuple):
    """NumPy's arrays for one part, or in training PyTorch's for many."""

    features: Any
    neighbourhoods: Any
    direction_weights: Any
    shares: Any  # of each reading in each bearing's mean


class Layers(NamedTuple):
    layer: Callable[[int, Any, Any, bool], Any]  # (its number, rows, the company of each or None, whether to rectify)
    product: Callable[[Any, Any], Any]


def forward(architecture: Architecture, arithmetic: Layers, inputs: Inputs, pools: list[Pool]) -> Any:
    """The last layer's row for each reading. An empty `pools` is filled in, and serves the same part's guests."""
    layer, product = arithmetic
    values, number, pooled = layer(0, inputs.features, None, True), 1, 0
    for step in architecture.plan:
        if step != POOL:
            values, number = layer(number, values, inputs.neighbourhoods[step], True), number + 1
            continue
        if pooled == len(pools):
            means = layer(number, product(inputs.shares, values), COMPASS, True)
            pools.append((1 + layer(number + 1, means, None, False), layer(number + 2, means, None, False)))
        gains, shifts = pools[pooled]
        values = values * product(inputs.direction_weights, gains) + product(inputs.direction_weights, shifts)
        number, pooled = number + 3, pooled + 1
    return layer(number, values, None, False)


@cache
def trained_layers(architecture: Architecture) -> Layers:
    """With the weights that were trained. A layer's last row holds its biases."""
    with np.load(WEIGHTS / f"{architecture.name}.npz") as file:
        layers: Sequence[Floats] = [layer.astype(np.float32) for layer in file.values()]

    def layer(number: int, values: Floats, company: Ints | None, rectified: bool) -> Floats:
        return _dense(values, _ALONE if company is None else company, layers[number], 0.0 if rectified else -np.inf)

    return Layers(layer, lambda left, right: _dense(left, _ALONE, right, -np.inf))


_ALONE = np.empty((0, 1), np.int64)


@kernel
def _dense(values: Floats, company: Ints, weights: Floats, least: float) -> Floats:
    """Each row's company, end to end, times the weights. BLAS would copy them, and may start threads."""
    count, depth = values.shape
    sums, rows = np.empty((count, weights.shape[1]), np.float32), np.empty((company.shape[1], 8), np.int64)
    for block in range(0, count, 8):
        for k in range(8):
            row = min(block + k, count - 1)
            for tap in range(len(rows)):
                rows[tap, k] = company[row, tap] if len(company) else row
        for first in range(0, weights.shape[1], VECTOR_WIDTH):
            s0 = load(weights[-1], first) if len(weights) > len(rows) * depth else broadcast(0.0)
            s1 = s2 = s3 = s4 = s5 = s6 = s7 = s0
            for tap in range(len(rows)):
                position = rows[tap]
                v0, v1, v2, v3 = values[position[0]], values[position[1]], values[position[2]], values[position[3]]
                v4, v5, v6, v7 = values[position[4]], values[position[5]], values[position[6]], values[position[7]]
                for k in range(depth):
                    w = load(weights, (tap * depth + k) * weights.shape[1] + first)
                    s0, s1, s2, s3 = s0 + v0[k] * w, s1 + v1[k] * w, s2 + v2[k] * w, s3 + v3[k] * w
                    s4, s5, s6, s7 = s4 + v4[k] * w, s5 + v5[k] * w, s6 + v6[k] * w, s7 + v7[k] * w
            for k, each in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(sums, min(block + k, count - 1) * weights.shape[1] + first, max(each, least))
    return sums
