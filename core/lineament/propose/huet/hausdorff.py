"""Level 2: patterns compared node by node, with no correspondence kept (chapter 4)."""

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

ANGLE_SIGMA_RAD, POSITION_SIGMA = 0.2, 0.08
QUANTILE = 0.5
FAR = 150.0  # squared sigmas: the gap to an edge that is not there
GAPS_AT_ONCE = 200_000  # stay in the processor's cache


def _sigmoid(squares: Floats) -> Floats:
    turned = np.pi * np.sqrt(squares) + 1e-6
    return np.asarray(np.tanh(turned) / turned)


# Section 4.3.2. Each takes (ρ/σ)², and is scaled to give 1 at 0.
WEIGHTINGS: Mapping[str, Weighting] = {
    "Gaussian": lambda squares: np.exp(-0.5 * squares),
    "sigmoid": _sigmoid,
    "Huber": lambda squares: 1 / np.sqrt(np.maximum(squares, 1)),
    "narrow Huber": lambda squares: 1 / (1 + np.sqrt(squares)),
}
GAUSSIAN = WEIGHTINGS["Gaussian"]


@kernel
def _gaps(angles: Floats, positions: Floats, their_angles: Floats, their_positions: Floats) -> Floats:
    """For each edge j of each node i, and each of their nodes I, the least squared gap to an edge of I: [j, i, I]."""
    residuals = np.empty((angles.shape[0], angles.shape[1], their_angles.shape[1]), np.float32)
    rotation, across, along = np.float32(2 * math.pi), np.float32(ANGLE_SIGMA_RAD**-2), np.float32(POSITION_SIGMA**-2)
    for edge in range(angles.shape[0]):
        for node in range(angles.shape[1]):
            least, angle, position = residuals[edge, node], angles[edge, node], positions[edge, node]
            for other in range(len(least)):
                least[other] = FAR
            for theirs in range(len(their_angles) if position <= 1 else 0):
                some_angles, some_positions = their_angles[theirs], their_positions[theirs]
                for other in range(len(least)):
                    swing, slide = abs(some_angles[other] - angle), some_positions[other] - position
                    swing = min(swing, rotation - swing)
                    least[other] = min(least[other], across * swing * swing + along * slide * slide)
    return residuals


def node_distances(query: Graphs, models: Graphs, form: Form = "fuzzy", weighting: Weighting = GAUSSIAN) -> Floats:
    """How unlike each node of the query is to each node of the models: the inner half of the measure."""
    degrees, nodes = np.maximum(query.degrees, 1), models.angles.shape[1]
    distances = np.empty((len(degrees), nodes), np.float32)
    count = max(GAPS_AT_ONCE // max(len(query.angles) * nodes, 1), 1)
    for first in range(0, len(degrees), count):
        some = slice(first, first + count)
        residuals = _gaps(
            query.angles[:, some].copy(), query.positions[:, some].copy(), models.angles, models.positions
        )
        if form == "fuzzy":
            shares = ((query.neighbours[:, some] >= 0) / degrees[some]).astype(np.float32)
            distances[some] = 1 - np.einsum("jiI,ji->iI", weighting(residuals), shares)
        else:
            ranks = np.ceil(degrees[some] * (QUANTILE if form == "quantile" else 1)).astype(int) - 1
            distances[some] = np.sqrt(np.sort(residuals, 0)[ranks, np.arange(len(ranks))])
    return distances


def hausdorff(query: Graphs, models: Graphs, form: Form = "fuzzy", weighting: Weighting = GAUSSIAN) -> Floats:
    """The relational Hausdorff distance from one pattern to each of several, none of them empty.

    The fuzzy form is equation 4.5 with means for its sums, and the others are those of section 4.4.1. Each is taken
    over the query's nodes and over the model's, and the two are averaged: alone, either favours one size of pattern.
    """
    distances, starts = node_distances(query, models, form, weighting), models.lines.starts
    mine, theirs = np.minimum.reduceat(distances, starts[:-1], 1), distances.min(0)
    if form == "fuzzy":
        return np.asarray(mine.mean(0) + np.add.reduceat(theirs, starts[:-1]) / np.diff(starts), np.float64) / 2
    share = QUANTILE if form == "quantile" else 1

    def ranked(values: Floats) -> Floats:
        return np.asarray(np.sort(values, 0)[math.ceil(share * len(values)) - 1])

    return np.asarray(ranked(mine) + [ranked(part) for part in np.split(theirs, starts[1:-1])], np.float64) / 2
