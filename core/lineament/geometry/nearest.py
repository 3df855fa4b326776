"""TODO"""

from __future__ import annotations

import numpy as np

from lineament.geometry.vectors import dot
from lineament.runtime.arrays import ComplexArray, Floats, Ints
from lineament.runtime.jit import kernel


@kernel
def nearest_points(points: ComplexArray, others: ComplexArray) -> tuple[Ints, Floats]:
    """Which of the others lies nearest to each point, and how far; infinitely far when there are none."""
    found, squares = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    for index in range(len(points)):
        for other in range(len(others)):
            gap = others[other] - points[index]
            if dot(gap, gap) < squares[index]:
                found[index], squares[index] = other, dot(gap, gap)
    return found, np.sqrt(squares)
