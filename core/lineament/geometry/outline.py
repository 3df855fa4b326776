"""The points at which a part's edges are measured."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.runtime.arrays import ComplexArray, Flags, Floats, Ints

UNBROKEN_PX = 2.0  # from one point to the next


def resample_ring(vertices: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
    """Points about a pixel apart along a ring that ends on its first vertex, and the direction of travel at each."""
    sides = np.diff(vertices)
    lengths = np.maximum(np.abs(sides), 1e-12)
    reached = np.r_[0, np.cumsum(lengths)]
    along = np.linspace(0, reached[-1], max(4, round(reached[-1])), endpoint=False)
    side = np.searchsorted(reached, along, "right") - 1
    tangents = (sides / lengths)[side]
    return vertices[side] + tangents * (along - reached[side]), tangents


class Ring(NamedTuple):
    """The outline of a part or of one hole."""

    positions: ComplexArray
    normals: ComplexArray  # of unit length, away from the material
    hole: bool
    centre: complex
    area: float
    length: float

    @classmethod
    def of(cls, positions: ComplexArray, normals: ComplexArray, measured: Flags) -> Ring:
        """From the points of a whole ring, which runs clockwise on screen around material."""
        following = np.roll(positions, -1)
        wedges = (positions.conj() * following).imag / 2
        area = float(wedges.sum()) or 1e-9
        centre = complex(wedges @ (positions + following)) / (3 * area)
        return cls(positions[measured], normals[measured], area < 0, centre, abs(area), float(len(positions)))

    @property
    def diameter(self) -> float:
        """Of a circle of the same area."""
        return 2 * math.sqrt(self.area / math.pi)

    @property
    def width(self) -> float:
        """About the narrower side: exact for a circle or a square, and up to twice that for a long slot."""
        return 4 * self.area / self.length


class Outline(NamedTuple):
    """The points of all rings in a row."""

    positions: ComplexArray
    normals: ComplexArray
    previous: Ints  # each point's neighbours on its ring; itself where it has none
    next: Ints
    rings: tuple[Ring, ...]
    ring_indices: tuple[Ints, ...]  # each ring's points

    @classmethod
    def of(cls, rings: list[Ring], gap: float) -> Outline:
        """Points more than `gap` px apart are no neighbours."""
        rings = [ring for ring in rings if len(ring.positions)]
        positions = np.concatenate([np.empty(0, complex), *(ring.positions for ring in rings)])
        normals = np.concatenate([np.empty(0, complex), *(ring.normals for ring in rings)])
        members = np.split(
            np.arange(len(positions)), np.cumsum([len(ring.positions) for ring in rings], dtype=int)[:-1]
        )
        return cls.linked(positions, normals, members[: len(rings)], gap)._replace(rings=tuple(rings))

    @classmethod
    def linked(cls, positions: ComplexArray, normals: ComplexArray, members: Sequence[Ints], gap: float) -> Outline:
        """Without rings. Each of `members` runs as a ring does."""
        own = np.arange(len(positions))
        before, after = own.copy(), own.copy()
        for each in members:
            before[each], after[each] = np.roll(each, 1), np.roll(each, -1)
        before, after = (np.where(np.abs(positions[each] - positions) <= gap, each, own) for each in (before, after))
        return cls(positions, normals, before, after, (), tuple(members))

    def subsample_mask(self, stride: int) -> Flags:
        """About every so-manyth point, and the ends of each unbroken stretch, so that a corner is read closely."""
        kept = np.zeros(len(self.positions), bool)
        for members in self.ring_indices:
            breaks = np.abs(np.diff(self.positions[members], append=self.positions[members[0]])) > UNBROKEN_PX
            for run in np.split(members, np.flatnonzero(breaks[:-1]) + 1):
                ends = bool(breaks[run[-1] - members[0]])
                count = max(round((len(run) - ends) / stride), 1) + (ends and 2 * len(run) > stride)
                kept[run[np.linspace(0, len(run) - ends, count, ends).round().astype(int)]] = True
        return kept

    def subset(self, kept: Flags, gap: float) -> Outline:
        pairs = zip(self.rings, (kept[each] for each in self.ring_indices), strict=True)
        return Outline.of(
            [ring._replace(positions=ring.positions[own], normals=ring.normals[own]) for ring, own in pairs], gap
        )

    def median_filtered(self, values: Floats) -> Floats:
        """The median of each value and its two neighbours."""
        before, after = values[self.previous], values[self.next]
        return np.minimum(np.maximum(values, np.minimum(before, after)), np.maximum(before, after))

    def dilated(self, chosen: Flags) -> Flags:
        """By two points to each side."""
        for _ in range(2):
            chosen = chosen | chosen[self.previous] | chosen[self.next]
        return chosen

    def closed_gaps(self, chosen: Flags) -> Flags:
        """With gaps of up to four points closed."""
        return ~self.dilated(~self.dilated(chosen))

    def runs(self, chosen: Flags) -> list[Ints]:
        """The unbroken stretches of chosen points, each in its ring's order."""
        found: list[Ints] = []
        for members in self.ring_indices:
            flags = chosen[members]
            if flags.any():
                start = flags.argmin()  # a stretch may run over the ring's first point
                steps = np.flatnonzero(np.concatenate([flags[start:], flags[:start]]))
                points = members[(steps + start) % len(members)]
                found += np.split(points, np.flatnonzero(self.next[points[:-1]] != points[1:]) + 1)
        return found
