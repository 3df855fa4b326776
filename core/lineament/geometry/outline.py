"""A part's outline and holes as rings of points, at which its edges are measured."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.runtime.arrays import ComplexArray, Flags, Floats, Ints

MAX_STEP_PX = 2.0  # A longer step from one point to the next is a break in the outline.


def resample_ring(vertices: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
    """Return points about a pixel apart along a closed polygon, and the unit tangent at each.

    The polygon must end on its first vertex.
    """
    sides = np.diff(vertices)
    lengths = np.maximum(np.abs(sides), 1e-12)
    arc_lengths = np.r_[0, np.cumsum(lengths)]
    along = np.linspace(0, arc_lengths[-1], max(4, round(arc_lengths[-1])), endpoint=False)
    side = np.searchsorted(arc_lengths, along, "right") - 1
    tangents = (sides / lengths)[side]
    return vertices[side] + tangents * (along - arc_lengths[side]), tangents


class Ring(NamedTuple):
    """A ring is the outline of a part or of one hole."""

    positions: ComplexArray
    normals: ComplexArray  # These have unit length and point away from the material.
    hole: bool
    centre: complex
    area: float
    length: float

    @classmethod
    def of(cls, positions: ComplexArray, normals: ComplexArray, measured: Flags) -> Ring:
        """Build a ring from all of its points, and keep only the `measured` ones.

        On screen, the points must run clockwise around material.
        """
        following = np.roll(positions, -1)
        triangle_areas = (positions.conj() * following).imag / 2
        area = float(triangle_areas.sum()) or 1e-9
        centre = complex(triangle_areas @ (positions + following)) / (3 * area)
        return cls(positions[measured], normals[measured], area < 0, centre, abs(area), float(len(positions)))

    @property
    def diameter(self) -> float:
        """The diameter of a circle of the same area."""
        return 2 * math.sqrt(self.area / math.pi)

    @property
    def width(self) -> float:
        """The approximate narrower side. It is exact for a circle or a square, and up to double for a long slot."""
        return 4 * self.area / self.length


class Outline(NamedTuple):
    """An outline holds the points of all of a part's rings in one array, with the neighbours of each."""

    positions: ComplexArray
    normals: ComplexArray
    previous: Ints  # This is the index of each point's predecessor on its ring, or its own index if it has none.
    next: Ints  # This is the index of each point's successor, or its own index if it has none.
    rings: tuple[Ring, ...]
    ring_indices: tuple[Ints, ...]  # These are the indices of each ring's points.

    @classmethod
    def of(cls, rings: list[Ring], max_gap_px: float) -> Outline:
        """Join rings into an outline. Points that are more than `max_gap_px` apart are not neighbours."""
        rings = [ring for ring in rings if len(ring.positions)]
        positions = np.concatenate([np.empty(0, complex), *(ring.positions for ring in rings)])
        normals = np.concatenate([np.empty(0, complex), *(ring.normals for ring in rings)])
        indices = np.split(
            np.arange(len(positions)), np.cumsum([len(ring.positions) for ring in rings], dtype=int)[:-1]
        )
        return cls.linked(positions, normals, indices[: len(rings)], max_gap_px)._replace(rings=tuple(rings))

    @classmethod
    def linked(
        cls, positions: ComplexArray, normals: ComplexArray, indices: Sequence[Ints], max_gap_px: float
    ) -> Outline:
        """Build an outline without `Ring` records. Each array of `indices` lists one ring's points in order."""
        own = np.arange(len(positions))
        before, after = own.copy(), own.copy()
        for each in indices:
            before[each], after[each] = np.roll(each, 1), np.roll(each, -1)
        before, after = (
            np.where(np.abs(positions[each] - positions) <= max_gap_px, each, own) for each in (before, after)
        )
        return cls(positions, normals, before, after, (), tuple(indices))

    def subsample_mask(self, stride: int) -> Flags:
        """Mark about every `stride`-th point, and both ends of each unbroken run, so that corners are sampled."""
        kept = np.zeros(len(self.positions), bool)
        for indices in self.ring_indices:
            breaks = np.abs(np.diff(self.positions[indices], append=self.positions[indices[0]])) > MAX_STEP_PX
            for run in np.split(indices, np.flatnonzero(breaks[:-1]) + 1):
                is_open = bool(breaks[run[-1] - indices[0]])
                count = max(round((len(run) - is_open) / stride), 1) + (is_open and 2 * len(run) > stride)
                kept[run[np.linspace(0, len(run) - is_open, count, is_open).round().astype(int)]] = True
        return kept

    def subset(self, kept: Flags, max_gap_px: float) -> Outline:
        """Return an outline of only the kept points."""
        pairs = zip(self.rings, (kept[each] for each in self.ring_indices), strict=True)
        return Outline.of(
            [ring._replace(positions=ring.positions[own], normals=ring.normals[own]) for ring, own in pairs], max_gap_px
        )

    def median_filtered(self, values: Floats) -> Floats:
        """Return the median of each point's value and those of its two neighbours."""
        before, after = values[self.previous], values[self.next]
        return np.minimum(np.maximum(values, np.minimum(before, after)), np.maximum(before, after))

    def dilated(self, chosen: Flags) -> Flags:
        """Return the chosen points and those up to two steps from them along the outline."""
        for _ in range(2):
            chosen = chosen | chosen[self.previous] | chosen[self.next]
        return chosen

    def closed_gaps(self, chosen: Flags) -> Flags:
        """Return the chosen points, with gaps of up to four points between them filled."""
        return ~self.dilated(~self.dilated(chosen))

    def runs(self, chosen: Flags) -> list[Ints]:
        """Return the indices of each unbroken run of chosen points, in its ring's order."""
        found: list[Ints] = []
        for indices in self.ring_indices:
            flags = chosen[indices]
            if flags.any():
                start = flags.argmin()  # A run may cross the ring's first point.
                steps = np.flatnonzero(np.concatenate([flags[start:], flags[:start]]))
                points = indices[(steps + start) % len(indices)]
                found += np.split(points, np.flatnonzero(self.next[points[:-1]] != points[1:]) + 1)
        return found
