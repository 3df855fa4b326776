"""Whether a part lies on top, and whether a gripper has room beside it. Points are x + iy, in the plane."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lineament.inspection.reference import SURROUND
from lineament.inspection.verdict import WHOLLY_VISIBLE
from lineament.picking.placed_part import MIN_POINTS, PlacedPart
from lineament.runtime.arrays import ComplexArray


class PlacedParts:
    """The parts of one frame."""

    def __init__(self, parts: Sequence[PlacedPart]) -> None:
        self._parts = parts
        self._centres, self._extents = np.array([[part.centre for part in parts], [part.extent for part in parts]])

    def near(self, centre: complex, radius: float, but: PlacedPart) -> list[PlacedPart]:
        close = (np.abs(self._centres - centre) < self._extents.real + radius).nonzero()[0].tolist()
        return [self._parts[k] for k in close if self._parts[k] is not but]


class Clearance:
    """One part among the others of its frame."""

    def __init__(self, own: PlacedPart, crowd: PlacedParts) -> None:
        self.own, self._crowd = own, crowd
        self.above = [other for other in crowd.near(own.centre, own.radius, own) if own.lies_under(other)]
        self.on_top = not self.above and own.part.visible >= WHOLLY_VISIBLE

    def is_free(self, footprint: ComplexArray) -> bool:
        """Over the part, nothing may lie on it. Beside the part, the picture must show bare ground."""
        own = self.own
        if np.isnan(own.image.intensities(footprint)).any():
            return False
        beside = footprint[~(own.body(footprint) > SURROUND)]
        middle = complex(footprint.sum()) / len(footprint)
        reach = float(np.abs(footprint - middle).max())
        for other in self._crowd.near(middle, reach + own.walls.max_width(middle, reach), own):
            positions = footprint if other in self.above else beside
            if len(positions):
                met = other.body(own.walls.zoomed(positions, other.walls.magnification / own.walls.magnification))
                if (met > SURROUND).any():
                    return False
        floor = beside + own.walls.offsets(beside)
        if not len(floor):
            return True
        background, slack = own.background
        bare = np.abs(own.image.intensities(floor[~own.covers(floor)]) - background) <= slack
        return bool(np.count_nonzero(~bare) < MIN_POINTS)
