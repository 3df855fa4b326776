"""Whether a part lies on top, and whether a gripper has room beside it. Points are x + iy, in the plane."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lineament.inspection.reference import SURROUND
from lineament.inspection.verdict import WHOLLY_VISIBLE
from lineament.picking.placed_part import LEAST_POINTS, Lying
from lineament.runtime.arrays import Places


class Crowd:
    """The parts of one frame."""

    def __init__(self, parts: Sequence[Lying]) -> None:
        self._parts = parts
        self._centres, self._extents = np.array([[part.centre for part in parts], [part.extent for part in parts]])

    def near(self, centre: complex, radius: float, but: Lying) -> list[Lying]:
        close = (np.abs(self._centres - centre) < self._extents.real + radius).nonzero()[0].tolist()
        return [self._parts[k] for k in close if self._parts[k] is not but]


class Room:
    """One part among the others of its frame."""

    def __init__(self, own: Lying, crowd: Crowd) -> None:
        self.own, self._crowd = own, crowd
        self.above = [other for other in crowd.near(own.centre, own.radius, own) if own.lies_under(other)]
        self.on_top = not self.above and own.part.visible >= WHOLLY_VISIBLE

    def is_free(self, footprint: Places) -> bool:
        """Over the part, nothing may lie on it. Beside the part, the picture must show bare ground."""
        own = self.own
        if np.isnan(own.view.tones(footprint)).any():
            return False
        beside = footprint[~(own.body(footprint) > SURROUND)]
        middle = complex(footprint.sum()) / len(footprint)
        reach = float(np.abs(footprint - middle).max())
        for other in self._crowd.near(middle, reach + abs(middle - own.foot) * (own.magnification - 1), own):
            places = footprint if other in self.above else beside
            if len(places):
                met = other.body(own.zoomed(places, other.magnification / own.magnification))
                if (met > SURROUND).any():
                    return False
        floor = own.zoomed(beside, 1 / own.magnification)
        if not len(floor):
            return True
        ground, slack = own.ground
        bare = np.abs(own.view.tones(floor[~own.covers(floor)]) - ground) <= slack
        return bool(np.count_nonzero(~bare) < LEAST_POINTS)
