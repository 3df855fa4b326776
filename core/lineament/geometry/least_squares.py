"""TODO"""

from __future__ import annotations

import numpy as np

from lineament.runtime.arrays import ComplexArray, Floats
from lineament.runtime.jit import kernel

FIT_STEPS, SETTLED_PX = 20, 0.003


@kernel
def fit_robustly(rows: Floats, offsets: Floats, weights: Floats, widest: float, narrowest: float) -> Floats:
    """The amounts of some motions that explain most of the offsets. A row holds what one of each adds to its offset.

    The weights (Geman-McClure) narrow until strays count for nothing.
    """
    size = rows.shape[1]
    motion, sums = np.zeros(size), np.empty((size, size + 1))
    for step in range(FIT_STEPS):
        width = max(narrowest, widest * 0.6**step)
        for i in range(size):
            for j in range(size + 1):
                sums[i, j] = 1e-3 if i == j else 0.0  # holds still what the outline leaves free: a disc's turn
        for index in range(len(rows)):
            rest = offsets[index]
            for i in range(size):
                rest -= motion[i] * rows[index, i]
            weight = weights[index] / (1 + (rest / width) ** 2) ** 2
            for i in range(size):
                for j in range(size):
                    sums[i, j] += weight * rows[index, i] * rows[index, j]
                sums[i, size] += weight * rows[index, i] * rest
        for i in range(size):  # Gauss-Jordan: np.linalg would add seconds of compiling
            for k in range(size):
                factor = sums[k, i] / sums[i, i] if k != i else 0.0
                for j in range(size + 1):
                    sums[k, j] -= factor * sums[i, j]
        moved = 0.0
        for i in range(size):
            motion[i] += sums[i, size] / sums[i, i]
            moved = max(moved, abs(sums[i, size] / sums[i, i]))
        if width == narrowest and moved < SETTLED_PX:
            break
    return motion


def motion_jacobian(arms: ComplexArray, normals: ComplexArray) -> Floats:
    """Rows for `fit`: a shift right and down, a turn in radians about the arms' zero, and an even growth."""
    rows = np.ones((len(arms), 4))
    rows[:, 0], rows[:, 1], rows[:, 2] = normals.real, normals.imag, (arms.conj() * normals).imag
    return rows
