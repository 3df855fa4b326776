"""The edge network's layers and its forward pass. `python -m lineament_tools.training` makes its weights.

Light, shadows and side walls make all edges that face one way look alike. The network therefore has two kinds of
stage. A dilated convolution joins each sample point with its neighbours along the outline. A pooling stage averages
the whole part by edge direction, and from that gives each point a gain and a bias for each channel.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lineament.edge_network.sample_points import DIRECTION_BINS
from lineament.runtime.arrays import Floats, Ints
from lineament.runtime.dense import dense_layer

WEIGHTS = Path(__file__).with_name("weights")  # This folder holds one file for each architecture.
POOLING_STAGE = -1  # This marks a pooling stage in an architecture.
# A pooling stage joins each direction bin with the bins in its row of this table.
DIRECTION_BIN_NEIGHBOURS = (np.arange(DIRECTION_BINS)[:, None] + [0, -1, 1, -3, 3, 6]) % DIRECTION_BINS

DirectionContext = tuple[Any, Any]  # A pooling stage yields these gains and biases, with a row for each direction bin.


class Architecture(NamedTuple):
    """The size and the stages of one network."""

    name: str
    width: int  # This is the number of channels. It is a multiple of VECTOR_WIDTH.
    stages: tuple[int, ...]  # Each entry marks a pooling stage, or is n for a convolution with a dilation of 2**n.
    spot_points: int  # A spot gets this many query points. Their profiles cross it, so an odd number sees more.


QUICK_NETWORK = Architecture("quick", 48, (POOLING_STAGE, 0, 1, POOLING_STAGE, 2), 3)
THOROUGH_NETWORK = Architecture(
    "thorough", 96, (POOLING_STAGE, 0, 1, 2, POOLING_STAGE, 0, 3, 1, POOLING_STAGE, 2, 0, POOLING_STAGE, 1, 0), 5
)


class NetworkInputs(NamedTuple):
    """The network's inputs: NumPy arrays for one part, or PyTorch tensors for a batch in training."""

    features: Any
    neighbourhoods: Any  # For each dilation, these are the indices of the points that a convolution joins.
    direction_weights: Any  # This is how much each sample point belongs to each direction bin.
    pooling_weights: Any  # This is each sample point's share in the mean of each direction bin.


class NetworkBackend(NamedTuple):
    """The operations of the forward pass, which inference and training each implement."""

    layer: Callable[[int, Any, Any, bool], Any]  # It takes a layer number, rows, neighbours or None, and a ReLU flag.
    matmul: Callable[[Any, Any], Any]


def forward(
    architecture: Architecture, backend: NetworkBackend, inputs: NetworkInputs, contexts: list[DirectionContext]
) -> Any:
    """Run the network, and return a row of logits for each sample point.

    An empty `contexts` is filled with the results of the pooling stages. A filled one is used in their place, so that
    query points share the context of their part's outline.
    """
    layer, matmul = backend
    values = layer(0, inputs.features, None, True)
    layer_number = 1
    pooling_number = 0
    for stage in architecture.stages:
        if stage != POOLING_STAGE:
            values = layer(layer_number, values, inputs.neighbourhoods[stage], True)
            layer_number += 1
            continue
        if pooling_number == len(contexts):
            means = layer(layer_number, matmul(inputs.pooling_weights, values), DIRECTION_BIN_NEIGHBOURS, True)
            gains = 1 + layer(layer_number + 1, means, None, False)
            biases = layer(layer_number + 2, means, None, False)
            contexts.append((gains, biases))
        gains, biases = contexts[pooling_number]
        values = values * matmul(inputs.direction_weights, gains) + matmul(inputs.direction_weights, biases)
        layer_number += 3
        pooling_number += 1
    return layer(layer_number, values, None, False)


@cache
def trained_backend(architecture: Architecture) -> NetworkBackend:
    """Load the trained weights, and return the operations that apply them. A layer's last row holds its biases."""
    with np.load(WEIGHTS / f"{architecture.name}.npz") as file:
        layers: Sequence[Floats] = [layer.astype(np.float32) for layer in file.values()]

    def layer(number: int, values: Floats, neighbours: Ints | None, relu: bool) -> Floats:
        return _dense(values, neighbours, layers[number], 0.0 if relu else -np.inf)

    return NetworkBackend(layer, lambda left, right: _dense(left, None, right, -np.inf))


def _dense(values: Floats, neighbours: Ints | None, weights: Floats, floor: float) -> Floats:
    """Multiply each row, or the joined rows of its neighbours, by the weights, and clip the results at `floor`."""
    count, depth = values.shape
    rows = np.arange(count)[:, None] if neighbours is None else neighbours
    return dense_layer(values.reshape(-1), (rows * depth).astype(np.int32), depth, weights, floor)
