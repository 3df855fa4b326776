"""The points at which edges are measured, and which of them the network joins or pools.

Sample points that are not on the model's outline are *query points*. Inspection uses them to measure defects.
"""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import dot, unit
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Ints
from lineament.runtime.jit import kernel

SAMPLE_PITCH_CELLS = 3  # Sample points lie this many cells apart.
MAX_NEIGHBOUR_CELLS = 3 * SAMPLE_PITCH_CELLS  # Query points that lie this far apart, or farther, are not neighbours.
MAX_DEPTH_CELLS = 64  # Clearances and displaced edges are followed this far along a normal.
DILATIONS = 4  # The convolutions have this many dilations: 1, 2, 4 and 8 sample points.
DIRECTION_BINS = 12  # Edges are pooled in this many directions.
DIRECTION_SHARPNESS = 16  # A point's weight in a direction bin is a raised cosine to this power.
_BIN_DIRECTIONS = np.exp(2j * np.pi * np.arange(DIRECTION_BINS) / DIRECTION_BINS)


class SamplePoints(NamedTuple):
    """A sequence of sample points, in the pixels of a model."""

    positions: ComplexArray
    steps: ComplexArray  # These normals point away from the material, and are one cell long.
    previous: Ints  # This is the index of the neighbour before, or the point's own index where it has none.
    next: Ints
    clearances: Floats  # The two columns are the cells of material behind the point, and of background in front.
    # This is a query point's cell size divided by the outline's. It is 0 for the outline's own points.
    cell_ratios: Floats

    @classmethod
    def along_edge(
        cls, positions: ComplexArray, steps: ComplexArray, clearances: Floats | tuple[float, float]
    ) -> SamplePoints:
        """Return query points along one edge, each linked to the adjacent ones that lie near."""
        count = len(positions)
        indices = np.arange(count)
        max_distance = MAX_NEIGHBOUR_CELLS * abs(steps[0])
        before, after = (
            np.where(np.abs(positions[adjacent] - positions) < max_distance, adjacent, indices)
            for adjacent in (indices - 1, (indices + 1) % count)
        )
        return cls(positions, steps, before % count, after, np.full((count, 2), clearances, float), np.ones(count))

    @classmethod
    def on_circles(
        cls, centres: ComplexArray, radius: float, count: int, cells: Floats, cell_ratios: Floats
    ) -> SamplePoints:
        """Return `count` evenly spaced query points on the edge of a round hole at each centre.

        Each hole has its own cell size in pixels, in `cells`. The radius is in those cells.
        """
        return cls(*_circle_points(centres, float(radius), count, cells, cell_ratios))


@kernel
def _circle_points(
    centres: ComplexArray, radius: float, count: int, cells: Floats, cell_ratios: Floats
) -> tuple[ComplexArray, ComplexArray, Ints, Ints, Floats, Floats]:
    """Return the fields of the points that `SamplePoints.on_circles` describes."""
    size = len(centres) * count
    positions, steps = np.empty(size, np.complex128), np.empty(size, np.complex128)
    before, after = np.empty(size, np.int64), np.empty(size, np.int64)
    clearances = np.empty((size, 2))
    point_ratios = np.empty(size)
    for index in range(size):
        circle, ray = divmod(index, count)
        steps[index] = -cmath.rect(cells[circle], -2 * np.pi * ray / count)
        positions[index] = centres[circle] - steps[index] * radius
        before[index] = index - ray + (ray - 1) % count
        after[index] = index - ray + (ray + 1) % count
        clearances[index, 0] = MAX_DEPTH_CELLS
        clearances[index, 1] = 2 * radius
        point_ratios[index] = cell_ratios[circle]
    return positions, steps, before, after, clearances, point_ratios


@kernel
def neighbourhoods(before: Ints, after: Ints) -> Ints:
    """Return three indices for each dilation and point: the point that far before it, itself, and the one after it."""
    taps = np.empty((DILATIONS, len(before), 3), np.int64)
    for level in range(DILATIONS):
        for index in range(len(before)):
            taps[level, index, 1] = index
            for side, neighbours in ((0, before), (2, after)):
                halfway = taps[level - 1, :, side]
                taps[level, index, side] = halfway[halfway[index]] if level else neighbours[index]
    return taps


@kernel
def direction_weights(steps: ComplexArray, pooled: Flags) -> tuple[Floats, Floats]:
    """Return how much each point belongs to each direction bin, and its share in each bin's mean of `pooled` points."""
    memberships = np.empty((len(steps), DIRECTION_BINS), np.float32)
    pooling_weights = np.empty((DIRECTION_BINS, len(steps)), np.float32)
    bin_totals = np.full(DIRECTION_BINS, 1e-3)
    for index in range(len(steps)):
        normal = unit(steps[index])
        total = 0.0
        for k in range(DIRECTION_BINS):
            memberships[index, k] = (0.5 + 0.5 * dot(normal, _BIN_DIRECTIONS[k])) ** DIRECTION_SHARPNESS + 1e-6
            total += memberships[index, k]
        for k in range(DIRECTION_BINS):
            memberships[index, k] /= total
            bin_totals[k] += memberships[index, k] * pooled[index]
    for k in range(DIRECTION_BINS):
        for index in range(len(steps)):
            pooling_weights[k, index] = memberships[index, k] * pooled[index] / bin_totals[k]
    return memberships, pooling_weights
