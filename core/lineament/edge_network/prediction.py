"""What the network says of each reading, as odds.

Rims, side walls, shadows and sharpening all make steps of grey beside the face's edge, and often stronger ones. Which
step is the edge may stay in doubt while a notch is plain, for it carries them all along. Hence two answers.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lineament.edge_network.network import Design, Inputs, Pool, scores, stored
from lineament.edge_network.sample_points import Trail, bearings, companies
from lineament.edge_network.strip import describe
from lineament.runtime.arrays import Flags, Floats
from lineament.runtime.jit import kernel

REACH = 8  # cells to each side of a reading
OFFSETS = np.arange(-REACH - 1, REACH + 2)  # the first stands for no material within reach, the last for no end to it
LARGEST_SCORE, LEAST_WEIGHT = 40.0, np.float32(1e-18)


class Odds(NamedTuple):
    """The chances of some alternatives, in a row for each reading."""

    offsets: Floats  # of the face's edge from the reading, by OFFSETS
    strays: Floats  # of that edge from a good part's in the same pose and at the same scale, likewise
    covered: Floats  # no, yes: something lies on it
    opened: Floats  # no, yes: the circle of guests that it belongs to lies around a hole


ALTERNATIVES = len(OFFSETS), len(OFFSETS), 2, 2
ANSWERS = [slice(end - count, end) for count, end in zip(ALTERNATIVES, np.cumsum(ALTERNATIVES).tolist(), strict=True)]
# The network was shown far more defects than a station sees. A good edge, an uncovered one and a plain spot are so many
# times likelier than it thinks.
GOOD_ODDS, UNCOVERED_ODDS, PLAIN_ODDS = 4.0, 4.0, 8.0
_PRIOR = np.r_[
    np.ones(len(OFFSETS)), GOOD_ODDS ** (1 - np.abs(OFFSETS) / 2).clip(0), UNCOVERED_ODDS, 1, PLAIN_ODDS, 1
].astype(np.float32)


@lru_cache(maxsize=64)
def foregone(count: int) -> Odds:
    """For so many readings that need no network: each edge is where it should be, and nothing lies on it."""
    in_place, no = (
        np.tile(OFFSETS == 0, (count, 1)).astype(np.float32),
        np.tile(np.array([1, 0], np.float32), (count, 1)),
    )
    return Odds(in_place, in_place, no, no)


def inputs_of(strip: Floats, trail: Trail, ground: float, face: float, pooled: Flags) -> Inputs:
    """`pooled` chooses the readings that tell what this part's edges look like."""
    features = describe(strip, trail, ground, face)
    return Inputs(features, companies(trail.before, trail.after), *bearings(trail.strides, pooled))


def read(design: Design, inputs: Inputs, pools: list[Pool]) -> Odds:
    weights = scores(design, stored(design), inputs, pools)
    np.exp(np.minimum(weights, LARGEST_SCORE, out=weights), out=weights)
    return Odds(*_shared_out(weights, _PRIOR))


@kernel
def _shared_out(weights: Floats, prior: Floats) -> list[Floats]:
    answers, first = [], 0
    for count in ALTERNATIVES:
        chances = np.empty((len(weights), count), np.float32)
        for row in range(len(weights)):
            whole = np.float32(0)
            for k in range(count):
                chances[row, k] = weights[row, first + k] * prior[first + k] + LEAST_WEIGHT
                whole += chances[row, k]
            for k in range(count):
                chances[row, k] /= whole
        answers.append(chances)
        first += count
    return answers
