"""The points at which edges are read, and which of them the reader takes together."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import dot, unit
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Ints
from lineament.runtime.jit import kernel

SAMPLE_PITCH = 3  # cells from one reading to the next
MAX_DEPTH_CELLS = 64  # cells: how far a stray edge is followed
DOUBLINGS = 4  # a reading is joined with those 1, 2, 4 and 8 before and after it
DIRECTION_BINS = 12  # the directions by which edges are pooled
_BEARINGS = np.exp(2j * np.pi * np.arange(DIRECTION_BINS) / DIRECTION_BINS)


class SamplePoints(NamedTuple):
    """Readings in a row, in the pixels of a model."""

    positions: ComplexArray
    steps: ComplexArray  # normals, away from the material, that are one cell long
    previous: Ints  # each one's neighbours; itself where it has none
    next: Ints
    clearances: Floats  # cells of material behind it, and of gap before it
    zooms: Floats  # 0 on the model's outline. Elsewhere it is a guest, whose cells are so many of the outline's.

    @classmethod
    def along_edge(
        cls, positions: ComplexArray, strides: ComplexArray, rooms: Floats | tuple[float, float]
    ) -> SamplePoints:
        """Along one edge that is not the model's. Readings that lie far apart are no neighbours."""
        own, near = np.arange(len(positions)), 3 * SAMPLE_PITCH * abs(strides[0])
        before, after = (
            np.where(np.abs(positions[each] - positions) < near, each, own) for each in (own - 1, (own + 1) % len(own))
        )
        return cls(
            positions, strides, before % len(own), after, np.full((len(own), 2), rooms, float), np.ones(len(own))
        )

    @classmethod
    def on_circles(cls, centres: ComplexArray, radius: float, count: int, cells: Floats, zooms: Floats) -> SamplePoints:
        """Guests, `count` around each of some holes. The radius is in each one's own cells."""
        return cls(*_circles(centres, float(radius), count, cells, zooms))


@kernel
def _circles(
    centres: ComplexArray, radius: float, count: int, cells: Floats, zooms: Floats
) -> tuple[ComplexArray, ComplexArray, Ints, Ints, Floats, Floats]:
    size = len(centres) * count
    points, around = np.empty((2, size), np.complex128), np.empty((2, size), np.int64)
    rooms, own_zooms = np.empty((size, 2)), np.empty(size)
    for index in range(size):
        circle, ray = divmod(index, count)
        stride = -cmath.rect(cells[circle], -2 * np.pi * ray / count)
        points[0, index], points[1, index] = centres[circle] - stride * radius, stride
        around[0, index], around[1, index] = index - ray + (ray - 1) % count, index - ray + (ray + 1) % count
        rooms[index, 0], rooms[index, 1], own_zooms[index] = MAX_DEPTH_CELLS, 2 * radius, zooms[circle]
    return points[0], points[1], around[0], around[1], rooms, own_zooms


@kernel
def neighbourhoods(before: Ints, after: Ints) -> Ints:
    """For each doubling of the distance and each reading: the one so far before it, itself, and the one after."""
    found = np.empty((DOUBLINGS, len(before), 3), np.int64)
    for doubling in range(DOUBLINGS):
        for index in range(len(before)):
            found[doubling, index, 1] = index
            for side, neighbours in ((0, before), (2, after)):
                half = found[doubling - 1, :, side]
                found[doubling, index, side] = half[half[index]] if doubling else neighbours[index]
    return found


@kernel
def direction_weights(strides: ComplexArray, pooled: Flags) -> tuple[Floats, Floats]:
    """How much each reading belongs to each of the BEARINGS, and its share in each one's mean of those `pooled`."""
    belonging, shares = (
        np.empty((len(strides), DIRECTION_BINS), np.float32),
        np.empty((DIRECTION_BINS, len(strides)), np.float32),
    )
    sums = np.full(DIRECTION_BINS, 1e-3)
    for index in range(len(strides)):
        normal, whole = unit(strides[index]), 0.0
        for k in range(DIRECTION_BINS):
            belonging[index, k] = (0.5 + 0.5 * dot(normal, _BEARINGS[k])) ** 16 + 1e-6
            whole += belonging[index, k]
        for k in range(DIRECTION_BINS):
            belonging[index, k] /= whole
            sums[k] += belonging[index, k] * pooled[index]
    for k in range(DIRECTION_BINS):
        for index in range(len(strides)):
            shares[k, index] = belonging[index, k] * pooled[index] / sums[k]
    return belonging, shares
