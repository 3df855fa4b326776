"""Statistics of the edge network's offset distributions.

Each row of `probabilities` belongs to one sample point, and holds the probability of each of the offset classes. A
class's probability is taken as uniform over the cell around its offset.
"""

from __future__ import annotations

import math

import numpy as np

from lineament.edge_network.prediction import MAX_OFFSET_CELLS, OFFSET_CLASSES
from lineament.geometry.vectors import clamp
from lineament.runtime.arrays import ComplexArray, Floats
from lineament.runtime.jit import inline, kernel

OUT_OF_RANGE_CELLS = MAX_OFFSET_CELLS + 0.5  # A larger offset says only that the edge lies outside the network's range.
TAIL_PROBABILITY = 0.15  # The spread is the width of the interval that leaves this much on each side.
HALF_WEIGHT_PROBABILITY = 0.1  # An edge with only this probability near its expected place has half the weight.
VARIANCE_FLOOR_CELLS2 = 0.1  # This is added to an offset's variance, so that no weight is infinite.
SHIFT_PENALTY = 1e-3  # A shift loses this score per squared cell, so that the smaller of two equal ones wins.
_LOWER_BOUND_CELLS = OFFSET_CLASSES[0] - 0.5  # The first offset class begins here.


@kernel
def medians_and_spreads(probabilities: Floats) -> Floats:
    """Return two rows: each sample point's median offset, and the spread of its likely offsets."""
    result = np.empty((2, len(probabilities)))
    quantiles = np.empty(3)
    for index in range(len(probabilities)):
        k = 0
        below = 0.0
        for slot, level in enumerate((TAIL_PROBABILITY, 0.5, 1 - TAIL_PROBABILITY)):
            while k < probabilities.shape[1] - 1 and below + probabilities[index, k] < level:
                below += probabilities[index, k]
                k += 1
            quantiles[slot] = _LOWER_BOUND_CELLS + k + (level - below) / probabilities[index, k]
        result[0, index] = quantiles[1]
        result[1, index] = quantiles[2] - quantiles[0]
    return result


@inline
def probability_beyond(probabilities: Floats, limit: float, side: int) -> float:
    """Return the probability that one sample point's edge lies outside a limit (`side` 1) or inside it (`side` -1).

    An edge that is out of range on that side counts as beyond any limit.
    """
    position = clamp(limit, -OUT_OF_RANGE_CELLS, OUT_OF_RANGE_CELLS) - _LOWER_BOUND_CELLS
    below = probabilities[int(position)] * (position - int(position))
    for k in range(int(position)):
        below += probabilities[k]
    return float(1 - below if side > 0 else below)


@kernel
def probabilities_within(probabilities: Floats, expected: Floats, distance: float) -> Floats:
    """Return the probability that each edge lies within `distance` of its expected offset."""
    result = np.empty(len(probabilities))
    for index in range(len(probabilities)):
        outside = probability_beyond(probabilities[index], expected[index] + distance, 1)
        inside = probability_beyond(probabilities[index], expected[index] - distance, -1)
        result[index] = 1 - outside - inside
    return result


@kernel
def offsets_near(probabilities: Floats, expected: Floats, sigma: float) -> Floats:
    """Return two rows: each edge's mean residual from its expected offset, and a weight for fitting it.

    Each distribution is first multiplied by a Gaussian window of width `sigma` around the expected offset.
    """
    result = np.empty((2, len(probabilities)))
    for index in range(len(probabilities)):
        mass, total, squares = 1e-9, 0.0, 0.0
        for k in range(1, probabilities.shape[1] - 1):
            residual = OFFSET_CLASSES[k] - expected[index]
            weight = probabilities[index, k] * math.exp(-0.5 * (residual / sigma) ** 2)
            mass += weight
            total += weight * residual
            squares += weight * residual**2
        mean = total / mass
        variance = VARIANCE_FLOOR_CELLS2 + squares / mass - mean**2
        result[0, index] = mean
        result[1, index] = mass / (mass + HALF_WEIGHT_PROBABILITY) / variance
    return result


@kernel
def best_shift(scores: Floats, normals: ComplexArray) -> complex:
    """Return the shift of the outline, in whole cells, that maximises the sum of the sample points' offset scores."""
    best = 0j
    best_total = -np.inf
    for down in range(1 - MAX_OFFSET_CELLS, MAX_OFFSET_CELLS):
        for right in range(1 - MAX_OFFSET_CELLS, MAX_OFFSET_CELLS):
            if right**2 + down**2 < MAX_OFFSET_CELLS**2:
                total = -SHIFT_PENALTY * (right**2 + down**2)
                for index in range(len(normals)):
                    offset = right * normals[index].real + down * normals[index].imag
                    total += scores[index, int(offset - _LOWER_BOUND_CELLS)]
                if total > best_total:
                    best = complex(right, down)
                    best_total = total
    return best
