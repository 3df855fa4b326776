"""The points at which edges are read, and which of them the reader takes together."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import dot, unit
from lineament.runtime.arrays import Flags, Floats, Ints, Places
from lineament.runtime.jit import kernel

PITCH = 3  # cells from one reading to the next
DEEPEST = 64  # cells: how far a stray edge is followed
DOUBLINGS = 4  # a reading is joined with those 1, 2, 4 and 8 before and after it
BEARINGS = 12  # the directions by which edges are pooled
_BEARINGS = np.exp(2j * np.pi * np.arange(BEARINGS) / BEARINGS)


class Trail(NamedTuple):
    """Readings in a row, in the pixels of a model."""

    places: Places
    strides: Places  # normals, away from the material, that are one cell long
    before: Ints  # each one's neighbours; itself where it has none
    after: Ints
    rooms: Floats  # cells of material behind it, and of gap before it
    zooms: Floats  # 0 on the model's outline. Elsewhere it is a guest, whose cells are so many of the outline's.

    @classmethod
    def of_guests(cls, places: Places, strides: Places, rooms: Floats | tuple[float, float]) -> Trail:
        """Along one edge that is not the model's. Readings that lie far apart are no neighbours."""
        own, near = np.arange(len(places)), 3 * PITCH * abs(strides[0])
        before, after = (
            np.where(np.abs(places[each] - places) < near, each, own) for each in (own - 1, (own + 1) % len(own))
        )
        return cls(places, strides, before % len(own), after, np.full((len(own), 2), rooms, float), np.ones(len(own)))

    @classmethod
    def of_circles(cls, centres: Places, radius: float, count: int, cells: Floats, zooms: Floats) -> Trail:
        """Guests, `count` around each of some holes. The radius is in each one's own cells."""
        return cls(*_circles(centres, float(radius), count, cells, zooms))


@kernel
def _circles(
    centres: Places, radius: float, count: int, cells: Floats, zooms: Floats
) -> tuple[Places, Places, Ints, Ints, Floats, Floats]:
    size = len(centres) * count
    points, around = np.empty((2, size), np.complex128), np.empty((2, size), np.int64)
    rooms, own_zooms = np.empty((size, 2)), np.empty(size)
    for index in range(size):
        circle, ray = divmod(index, count)
        stride = -cmath.rect(cells[circle], -2 * np.pi * ray / count)
        points[0, index], points[1, index] = centres[circle] - stride * radius, stride
        around[0, index], around[1, index] = index - ray + (ray - 1) % count, index - ray + (ray + 1) % count
        rooms[index, 0], rooms[index, 1], own_zooms[index] = DEEPEST, 2 * radius, zooms[circle]
    return points[0], points[1], around[0], around[1], rooms, own_zooms


@kernel
def companies(before: Ints, after: Ints) -> Ints:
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
def bearings(strides: Places, pooled: Flags) -> tuple[Floats, Floats]:
    """How much each reading belongs to each of the BEARINGS, and its share in each one's mean of those `pooled`."""
    belonging, shares = np.empty((len(strides), BEARINGS), np.float32), np.empty((BEARINGS, len(strides)), np.float32)
    sums = np.full(BEARINGS, 1e-3)
    for index in range(len(strides)):
        normal, whole = unit(strides[index]), 0.0
        for k in range(BEARINGS):
            belonging[index, k] = (0.5 + 0.5 * dot(normal, _BEARINGS[k])) ** 16 + 1e-6
            whole += belonging[index, k]
        for k in range(BEARINGS):
            belonging[index, k] /= whole
            sums[k] += belonging[index, k] * pooled[index]
    for k in range(BEARINGS):
        for index in range(len(strides)):
            shares[k, index] = belonging[index, k] * pooled[index] / sums[k]
    return belonging, shares
