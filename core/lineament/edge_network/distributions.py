"""What the reader's odds say. A row holds the chance of each offset, taken as even over the cell around it."""

from __future__ import annotations

import math

import numpy as np

from lineament.edge_network.prediction import OFFSETS, REACH
from lineament.geometry.vectors import clamp
from lineament.runtime.arrays import ComplexArray, Floats
from lineament.runtime.jit import inline, kernel

OUT_OF_RANGE_CELLS = REACH + 0.5  # cells: from here on an offset says only that the edge is out of reach
TAIL = 0.15  # of the chance lies to each side of a spread
_LOWEST = OFFSETS[0] - 0.5


@kernel
def medians_and_spreads(probabilities: Floats) -> Floats:
    """Two rows: the median offset of each reading, and how far its likely offsets spread."""
    found, marks = np.empty((2, len(probabilities))), np.empty(3)
    for index in range(len(probabilities)):
        k, below = 0, 0.0
        for each, share in enumerate((TAIL, 0.5, 1 - TAIL)):
            while k < probabilities.shape[1] - 1 and below + probabilities[index, k] < share:
                k, below = k + 1, below + probabilities[index, k]
            marks[each] = _LOWEST + k + (share - below) / probabilities[index, k]
        found[0, index], found[1, index] = marks[1], marks[2] - marks[0]
    return found


@inline
def probability_beyond(probabilities: Floats, limit: float, side: int) -> float:
    """That one reading's edge lies on that side of a limit: 1 is outwards. What is out of reach is beyond any."""
    position = clamp(limit, -OUT_OF_RANGE_CELLS, OUT_OF_RANGE_CELLS) - _LOWEST
    below = probabilities[int(position)] * (position - int(position))
    for k in range(int(position)):
        below += probabilities[k]
    return float(1 - below if side > 0 else below)


@kernel
def probabilities_within(probabilities: Floats, expected: Floats, reach: float) -> Floats:
    found = np.empty(len(probabilities))
    for index in range(len(probabilities)):
        own, middle = probabilities[index], expected[index]
        found[index] = 1 - probability_beyond(own, middle + reach, 1) - probability_beyond(own, middle - reach, -1)
    return found


@kernel
def offsets_near(probabilities: Floats, expected: Floats, width: float) -> Floats:
    """Two rows: each edge's offset from where it is expected, if it lies about `width` from there, and its weight."""
    found = np.empty((2, len(probabilities)))
    for index in range(len(probabilities)):
        mass, total, squares = 1e-9, 0.0, 0.0
        for k in range(1, probabilities.shape[1] - 1):
            offset = OFFSETS[k] - expected[index]
            weight = probabilities[index, k] * math.exp(-0.5 * (offset / width) ** 2)
            mass, total, squares = mass + weight, total + weight * offset, squares + weight * offset**2
        found[0, index] = total / mass
        found[1, index] = mass / (mass + 0.1) / (0.1 + squares / mass - (total / mass) ** 2)
    return found


@kernel
def best_shift(scores: Floats, normals: ComplexArray) -> complex:
    """The shift, in whole cells, at which the readings' scores for their offsets add up to most."""
    best, most = 0j, -np.inf
    for down in range(1 - REACH, REACH):
        for right in range(1 - REACH, REACH):
            if right**2 + down**2 < REACH**2:
                total = -1e-3 * (right**2 + down**2)  # of two equals the nearer wins
                for index in range(len(normals)):
                    total += scores[index, int(right * normals[index].real + down * normals[index].imag - _LOWEST)]
                if total > most:
                    best, most = complex(right, down), total
    return best
