"""Level 2: compares patterns node by node with the relational Hausdorff distance (chapter 4)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np

from lineament.propose.huet.graph import Graphs
from lineament.runtime.arrays import Floats
from lineament.runtime.jit import kernel

Form = Literal["fuzzy", "plain", "quantile"]
Weighting = Callable[[Floats], Floats]

ANGLE_SIGMA_RAD = 0.2  # Differences of relative angle are measured in this unit.
POSITION_SIGMA = 0.08  # Differences of relative position are measured in this unit.
QUANTILE = 0.5  # The quantile form takes this quantile where the plain form takes the maximum.
MAX_SQUARED_DISTANCE = 150.0  # This is the distance to an edge that is not there, in squared sigmas.
DISTANCES_PER_BATCH = 200_000  # This many edge distances fit in the processor's cache.


def _sigmoid(squares: Floats) -> Floats:
    """Return the sigmoid kernel tanh(πρ/σ) / (πρ/σ), given the squares of ρ/σ."""
    argument = np.pi * np.sqrt(squares) + 1e-6
    return np.asarray(np.tanh(argument) / argument)


# These are the weighting kernels of section 4.3.2. Each takes (ρ/σ)², and is scaled to give 1 at 0.
WEIGHTINGS: Mapping[str, Weighting] = {
    "Gaussian": lambda squares: np.exp(-0.5 * squares),
    "sigmoid": _sigmoid,
    "Huber": lambda squares: 1 / np.sqrt(np.maximum(squares, 1)),
    "narrow Huber": lambda squares: 1 / (1 + np.sqrt(squares)),
}
GAUSSIAN = WEIGHTINGS["Gaussian"]


@kernel
def _edge_distances(angles: Floats, positions: Floats, model_angles: Floats, model_positions: Floats) -> Floats:
    """Return at [j, i, I] the squared distance from edge j of query node i to the nearest edge of model node I."""
    squares = np.empty((angles.shape[0], angles.shape[1], model_angles.shape[1]), np.float32)
    full_turn = np.float32(2 * math.pi)
    angle_weight, position_weight = np.float32(ANGLE_SIGMA_RAD**-2), np.float32(POSITION_SIGMA**-2)
    for edge in range(angles.shape[0]):
        for node in range(angles.shape[1]):
            minima = squares[edge, node]
            angle, position = angles[edge, node], positions[edge, node]
            for other in range(len(minima)):
                minima[other] = MAX_SQUARED_DISTANCE
            if not position <= 1:  # The node lacks this edge.
                continue
            for model_edge in range(len(model_angles)):
                edge_angles, edge_positions = model_angles[model_edge], model_positions[model_edge]
                for other in range(len(minima)):
                    d_angle = abs(edge_angles[other] - angle)
                    d_angle = min(d_angle, full_turn - d_angle)
                    d_position = edge_positions[other] - position
                    square = angle_weight * d_angle * d_angle + position_weight * d_position * d_position
                    minima[other] = min(minima[other], square)
    return squares


def node_distances(query: Graphs, models: Graphs, form: Form = "fuzzy", weighting: Weighting = GAUSSIAN) -> Floats:
    """Return the distance from each node of the query to each node of the models: the inner half of the measure."""
    degrees, nodes = np.maximum(query.degrees, 1), models.angles.shape[1]
    distances = np.empty((len(degrees), nodes), np.float32)
    batch_size = max(DISTANCES_PER_BATCH // max(len(query.angles) * nodes, 1), 1)
    for first in range(0, len(degrees), batch_size):
        batch = slice(first, first + batch_size)
        squares = _edge_distances(
            query.angles[:, batch].copy(), query.positions[:, batch].copy(), models.angles, models.positions
        )
        if form == "fuzzy":
            shares = ((query.neighbours[:, batch] >= 0) / degrees[batch]).astype(np.float32)
            distances[batch] = 1 - np.einsum("jiI,ji->iI", weighting(squares), shares)
        else:
            ranks = np.ceil(degrees[batch] * (QUANTILE if form == "quantile" else 1)).astype(int) - 1
            distances[batch] = np.sqrt(np.sort(squares, 0)[ranks, np.arange(len(ranks))])
    return distances


def hausdorff(query: Graphs, models: Graphs, form: Form = "fuzzy", weighting: Weighting = GAUSSIAN) -> Floats:
    """Return the relational Hausdorff distance from one pattern to each of several. None of them may be empty.

    The fuzzy form is equation 4.5 with means for its sums, and the others are those of section 4.4.1. Each is taken
    over the query's nodes and over the model's, and the two are averaged: alone, either favours one size of pattern.
    """
    distances, starts = node_distances(query, models, form, weighting), models.lines.starts
    query_minima, model_minima = np.minimum.reduceat(distances, starts[:-1], 1), distances.min(0)
    if form == "fuzzy":
        model_means = np.add.reduceat(model_minima, starts[:-1]) / np.diff(starts)
        return np.asarray(query_minima.mean(0) + model_means, np.float64) / 2
    share = QUANTILE if form == "quantile" else 1

    def quantile_of(values: Floats) -> Floats:
        return np.asarray(np.sort(values, 0)[math.ceil(share * len(values)) - 1])

    model_quantiles = [quantile_of(part) for part in np.split(model_minima, starts[1:-1])]
    return np.asarray(quantile_of(query_minima) + model_quantiles, np.float64) / 2
