"""Fixed-radius near neighbours on a uniform grid, whose cost grows only with the points and the pairs found."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from lineament.geometry.vectors import clamp, dot
from lineament.runtime.arrays import ComplexArray, Floats, Ints
from lineament.runtime.jit import inline, kernel


def pairs_within(centres: ComplexArray, radii: Floats | float, points: ComplexArray) -> Ints:
    """Return two rows: the indices of a circle and of a point inside it, for all such pairs, ordered by circle."""
    each_radius = np.empty(len(centres))
    each_radius[:] = radii
    return _find_pairs(np.array(centres, complex), each_radius, np.array(points, complex)).T


def neighbour_lists(
    centres: Sequence[complex], radii: Sequence[float] | float, points: Sequence[complex] | ComplexArray
) -> list[list[int]]:
    """Return for each circle the indices of the points inside it, in rising order."""
    circles, inside = pairs_within(np.array(centres, complex), np.array(radii), np.array(points, complex))
    indices, bounds = inside.tolist(), np.searchsorted(circles, np.arange(len(centres) + 1)).tolist()
    return [sorted(indices[first:last]) for first, last in itertools.pairwise(bounds)]


@inline
def _cell_index(offset: float, cell_px: float, cells: int) -> int:
    """Return the cell along one axis in which an offset from the grid's corner lies, or else the nearest cell."""
    return int(clamp(offset / cell_px, 0.0, cells - 1.0))


@kernel
def _find_pairs(centres: ComplexArray, radii: Floats, points: ComplexArray) -> Ints:
    """Return a row of circle and point for each pair. The grid has about one cell for each point."""
    left = top = math.inf
    right = bottom = -math.inf
    for point in points:
        left, right = min(left, point.real), max(right, point.real)
        top, bottom = min(top, point.imag), max(bottom, point.imag)
    side = int(math.sqrt(len(points))) + 1
    cell_px = max(right - left, bottom - top, 1.0) / side
    first_in_cell, next_in_cell = np.full((side, side), -1), np.empty(len(points), np.int64)
    for index in range(len(points)):
        row = _cell_index(points[index].imag - top, cell_px, side)
        column = _cell_index(points[index].real - left, cell_px, side)
        next_in_cell[index], first_in_cell[row, column] = first_in_cell[row, column], index

    pairs = np.empty((0, 2), np.int64)
    for fill in range(2):  # The first round only counts the pairs.
        count = 0
        for circle in range(len(centres)):
            x, y, radius = centres[circle].real - left, centres[circle].imag - top, radii[circle]
            first_column, last_column = _cell_index(x - radius, cell_px, side), _cell_index(x + radius, cell_px, side)
            for row in range(_cell_index(y - radius, cell_px, side), _cell_index(y + radius, cell_px, side) + 1):
                for column in range(first_column, last_column + 1):
                    index = first_in_cell[row, column]
                    while index >= 0:
                        offset = points[index] - centres[circle]
                        if dot(offset, offset) < radius * radius:
                            if fill:
                                pairs[count, 0], pairs[count, 1] = circle, index
                            count += 1
                        index = next_in_cell[index]
        if not fill:
            pairs = np.empty((count, 2), np.int64)
    return pairs
