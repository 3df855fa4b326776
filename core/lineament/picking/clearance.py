"""Testing whether a part lies on top, and whether a gripper has clearance. Points are x + iy, in the plane."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lineament.inspection.reference import MARGIN_LEVEL
from lineament.inspection.verdict import MIN_VISIBLE_SHARE
from lineament.picking.placed_part import MIN_OVERLAP_POINTS, PlacedPart
from lineament.runtime.arrays import ComplexArray


class PlacedParts:
    """The parts of one frame."""

    def __init__(self, parts: Sequence[PlacedPart]) -> None:
        self._parts = parts
        self._centres = np.array([part.centre for part in parts])
        self._radii = np.array([part.radius_with_walls for part in parts])

    def near(self, centre: complex, radius: float, excluded: PlacedPart) -> list[PlacedPart]:
        """Return the parts, other than `excluded`, whose bounding circles overlap a circle."""
        indices = (np.abs(self._centres - centre) < self._radii + radius).nonzero()[0].tolist()
        return [self._parts[index] for index in indices if self._parts[index] is not excluded]


class Clearance:
    """The free space on and around one part, among the others of its frame."""

    def __init__(self, placed: PlacedPart, all_parts: PlacedParts) -> None:
        self.placed = placed
        self._all_parts = all_parts
        neighbours = all_parts.near(placed.centre, placed.radius, placed)
        self._occluders = [other for other in neighbours if placed.lies_under(other)]
        self.on_top = not self._occluders and placed.detection.visible >= MIN_VISIBLE_SHARE

    def is_free(self, footprint: ComplexArray) -> bool:
        """Return whether a footprint is in the frame, unoccluded on the part, and on empty background beside it."""
        placed = self.placed
        if np.isnan(placed.image.intensities(footprint)).any():
            return False
        beside = footprint[~(placed.mask_levels(footprint) > MARGIN_LEVEL)]
        centre = complex(footprint.sum()) / len(footprint)
        radius = float(np.abs(footprint - centre).max())
        for other in self._all_parts.near(centre, radius + placed.walls.max_width(centre, radius), placed):
            positions = footprint if other in self._occluders else beside
            if len(positions):
                at_other_height = placed.walls.zoomed(positions, other.walls.magnification / placed.walls.magnification)
                if (other.mask_levels(at_other_height) > MARGIN_LEVEL).any():
                    return False
        on_work_plane = beside + placed.walls.offsets(beside)
        if not len(on_work_plane):
            return True
        background, max_difference = placed.background
        intensities = placed.image.intensities(on_work_plane[~placed.occludes(on_work_plane)])
        is_background = np.abs(intensities - background) <= max_difference
        return bool(np.count_nonzero(~is_background) < MIN_OVERLAP_POINTS)
