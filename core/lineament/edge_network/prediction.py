"""What the network says of each reading, as odds.

Rims, side walls, shadows and sharpening all make steps of grey beside the face's edge, and often stronger ones. Which
step is the edge may stay in doubt while a notch is plain, for it carries them all along. Hence two answers.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import Architecture, Inputs, Pool, forward, trained_layers
from lineament.edge_network.sample_points import SamplePoints, direction_weights, neighbourhoods
from lineament.edge_network.strip import strip_features
from lineament.runtime.arrays import Flags, Floats
from lineament.runtime.jit import kernel

REACH = 8  # cells to each side of a reading
OFFSETS = np.arange(-REACH - 1, REACH + 2)  # the first stands for no material within reach, the last for no end to it
LARGEST_SCORE, MIN_WEIGHT = 40.0, np.float32(1e-18)


class EdgeProbabilities(NamedTuple):
    """The chances of some alternatives, in a row for each reading."""

    offsets: Floats  # of the face's edge from the reading, by OFFSETS
    deviations: Floats  # of that edge from a good part's in the same pose and at the same scale, likewise
    occluded: Floats  # no, yes: something lies on it
    is_hole: Floats  # no, yes: the circle of guests that it belongs to lies around a hole


ALTERNATIVES = len(OFFSETS), len(OFFSETS), 2, 2
ANSWERS = [slice(end - count, end) for count, end in zip(ALTERNATIVES, np.cumsum(ALTERNATIVES).tolist(), strict=True)]
# The network was shown far more defects than a station sees. A good edge, an uncovered one and a plain spot are so many
# times likelier than it thinks.
GOOD_ODDS, UNCOVERED_ODDS, PLAIN_ODDS = 4.0, 4.0, 8.0
_PRIOR = np.r_[
    np.ones(len(OFFSETS)), GOOD_ODDS ** (1 - np.abs(OFFSETS) / 2).clip(0), UNCOVERED_ODDS, 1, PLAIN_ODDS, 1
].astype(np.float32)


@lru_cache(maxsize=64)
def certain_probabilities(count: int) -> EdgeProbabilities:
    """For so many readings that need no network: each edge is where it should be, and nothing lies on it."""
    in_place, no = (
        np.tile(OFFSETS == 0, (count, 1)).astype(np.float32),
        np.tile(np.array([1, 0], np.float32), (count, 1)),
    )
    return EdgeProbabilities(in_place, in_place, no, no)


def network_inputs(strip: Floats, samples: SamplePoints, background: float, face: float, pooled: Flags) -> Inputs:
    """`pooled` chooses the readings that tell what this part's edges look like."""
    features = strip_features(strip, samples, background, face)
    return Inputs(features, neighbourhoods(samples.previous, samples.next), *direction_weights(samples.steps, pooled))


def predict(architecture: Architecture, inputs: Inputs, pools: list[Pool]) -> EdgeProbabilities:
    weights = forward(architecture, trained_layers(architecture), inputs, pools)
    np.exp(np.minimum(weights, LARGEST_SCORE, out=weights), out=weights)
    return EdgeProbabilities(*_shared_out(weights, _PRIOR))


@kernel
def _shared_out(weights: Floats, prior: Floats) -> list[Floats]:
    answers, first = [], 0
    for count in ALTERNATIVES:
        probabilities = np.empty((len(weights), count), np.float32)
        for row in range(len(weights)):
            whole = np.float32(0)
            for k in range(count):
                probabilities[row, k] = weights[row, first + k] * prior[first + k] + MIN_WEIGHT
                whole += probabilities[row, k]
            for k in range(count):
                probabilities[row, k] /= whole
        answers.append(probabilities)
        first += count
    return answers
