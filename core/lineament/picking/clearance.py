"""Testing whether a part lies on top, and whether a gripper has clearance. Points are x + iy, in the plane."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lineament.inspection.reference import MARGIN_LEVEL
from lineament.inspection.verdict import MIN_VISIBLE_SHARE
from lineament.picking.outline_visibility import OutlineVisibility
from lineament.picking.placed_part import MIN_OVERLAP_POINTS, PlacedPart
from lineament.runtime.arrays import ComplexArray


class PlacedParts:
    """The parts of one frame."""

    def __init__(self, parts: Sequence[PlacedPart]) -> None:
        self._parts = sorted(parts, key=lambda part: part.centre.imag)  # A query then reads only a band of rows.
        self._centres = np.array([part.centre for part in self._parts], complex)
        self._ys = self._centres.imag.tolist()
        self._radii = np.array([part.radius_with_walls for part in self._parts])
        self._max_radius = float(self._radii.max(initial=0))

    def near(self, centre: complex, radius: float, excluded: PlacedPart) -> list[PlacedPart]:
        """Return the parts, other than `excluded`, whose bounding circles overlap a circle."""
        first, last = (bisect(self._ys, centre.imag + side * (radius + self._max_radius)) for side in (-1, 1))
        overlaps = np.abs(self._centres[first:last] - centre) < self._radii[first:last] + radius
        return [
            part for index in overlaps.nonzero()[0].tolist() if (part := self._parts[first + index]) is not excluded
        ]


class Clearance:
    """The free space on and around one part, among the others of its frame."""

    def __init__(self, placed: PlacedPart, all_parts: PlacedParts) -> None:
        self.placed = placed
        self._all_parts = all_parts
        neighbours = all_parts.near(placed.centre, placed.radius, placed)
        self._occluders = [other for other in neighbours if placed.lies_under(other)]
        matches_as_taught = placed.detection.visible >= MIN_VISIBLE_SHARE
        self.on_top = not self._occluders and (matches_as_taught or self._visibility.is_on_top)

    @cached_property
    def _visibility(self) -> OutlineVisibility:
        return OutlineVisibility.of(self.placed)

    def is_on_uncovered_face(self, footprint: ComplexArray) -> bool:
        """Return whether a footprint lies wholly on the part, and no object reaches over the part's outline."""
        return self.on_top and bool(self.placed.is_material(footprint).all()) and self._visibility.is_unbroken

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
