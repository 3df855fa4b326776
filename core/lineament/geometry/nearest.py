"""Nearest neighbours by brute force, for small sets of points."""

from __future__ import annotations

import numpy as np

from lineament.geometry.vectors import dot
from lineament.runtime.arrays import ComplexArray, Floats, Ints
from lineament.runtime.jit import kernel


@kernel
def nearest_points(points: ComplexArray, others: ComplexArray) -> tuple[Ints, Floats]:
    """Return the index of the nearest of `others` for each point, and its distance, which is infinite without any."""
    indices, squared_distances = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    for index in range(len(points)):
        for other in range(len(others)):
            offset = others[other] - points[index]
            if dot(offset, offset) < squared_distances[index]:
                indices[index], squared_distances[index] = other, dot(offset, offset)
    return indices, np.sqrt(squared_distances)
