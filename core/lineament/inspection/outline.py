"""The points at which a part's edges are measured."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.arrays import Flags, Floats, Ints, Places


def resampled(vertices: Places) -> tuple[Places, Places]:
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

    places: Places
    normals: Places  # of unit length, away from the material
    hole: bool
    centre: complex
    area: float
    length: float

    @classmethod
    def of(cls, places: Places, normals: Places, measured: Flags) -> Ring:
        """From the points of a whole ring, which runs clockwise on screen around material."""
        following = np.roll(places, -1)
        wedges = (places.conj() * following).imag / 2
        area = float(wedges.sum()) or 1e-9
        centre = complex(wedges @ (places + following)) / (3 * area)
        return cls(places[measured], normals[measured], area < 0, centre, abs(area), float(len(places)))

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

    places: Places
    normals: Places
    before: Ints  # each point's neighbours on its ring; itself where it has none
    after: Ints
    rings: tuple[Ring, ...]
    members: tuple[Ints, ...]  # each ring's points

    @classmethod
    def of(cls, rings: list[Ring], gap: float) -> Outline:
        """Points more than `gap` px apart are no neighbours."""
        rings = [ring for ring in rings if len(ring.places)]
        places = np.concatenate([np.empty(0, complex), *(ring.places for ring in rings)])
        normals = np.concatenate([np.empty(0, complex), *(ring.normals for ring in rings)])
        members = np.split(np.arange(len(places)), np.cumsum([len(ring.places) for ring in rings], dtype=int)[:-1])
        before, after = (np.concatenate([np.roll(each, step) for each in members]) for step in (1, -1))
        own = np.arange(len(places))
        before, after = (np.where(np.abs(places[each] - places) <= gap, each, own) for each in (before, after))
        return cls(places, normals, before, after, tuple(rings), tuple(members[: len(rings)]))

    def thinned(self, stride: int, gap: float) -> Outline:
        """With every so-manyth point of each ring."""
        rings = [ring._replace(places=ring.places[::stride], normals=ring.normals[::stride]) for ring in self.rings]
        return Outline.of(rings, gap + stride)

    def smoothed(self, values: Floats) -> Floats:
        """The median of each value and its two neighbours."""
        before, after = values[self.before], values[self.after]
        return np.minimum(np.maximum(values, np.minimum(before, after)), np.maximum(before, after))

    def widened(self, chosen: Flags) -> Flags:
        """By two points to each side."""
        for _ in range(2):
            chosen = chosen | chosen[self.before] | chosen[self.after]
        return chosen

    def bridged(self, chosen: Flags) -> Flags:
        """With gaps of up to four points closed."""
        return ~self.widened(~self.widened(chosen))

    def runs(self, chosen: Flags) -> list[Ints]:
        """The unbroken stretches of chosen points, each in its ring's order."""
        found: list[Ints] = []
        for members in self.members:
            flags = chosen[members]
            if flags.any():
                start = flags.argmin()  # a stretch may run over the ring's first point
                steps = np.flatnonzero(np.concatenate([flags[start:], flags[:start]]))
                points = members[(steps + start) % len(members)]
                found += np.split(points, np.flatnonzero(self.after[points[:-1]] != points[1:]) + 1)
        return found
