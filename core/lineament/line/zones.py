"""Decides which parts a job's zones admit, and measures how full each zone is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lineament.layout import Zone, polygon_area
from lineament.line.work_plane import RigidMotion, WorkPlane
from lineament.records import ZoneResult


class Occupant(NamedTuple):
    """A part or an unknown object, as a zone counts it."""

    zones: list[int]  # These are the indices of the zones that hold its centre.
    area: float
    face_up: bool | None  # This is None for an unknown object.


class ZoneMap:
    """A job's zones on the work plane."""

    def __init__(self, zones: Sequence[Zone], plane: WorkPlane) -> None:
        self._zones = zones
        self._plane = plane
        corners = [plane.from_frame([complex(*corner) for corner in zone.corners]) for zone in zones]
        self._corners = [np.array(each, complex) for each in corners]
        self._contours = [each.astype(np.complex64).view(np.float32).reshape(-1, 2) for each in self._corners]
        self._areas = [polygon_area(each) for each in corners]
        self._searches_everywhere = all(zone.ignore for zone in zones)
        self.follows_anchor = any(zone.follows_anchor for zone in zones)

    def admitting(self, point: complex, motion: RigidMotion) -> list[int] | None:
        """Return the indices of the search zones that hold a point, or None if a part there is not reported."""
        at_taught_pose = motion.undo(point)
        holding = []
        for index, zone in enumerate(self._zones):
            tested = at_taught_pose if zone.follows_anchor else point
            if cv2.pointPolygonTest(self._contours[index], (tested.real, tested.imag), False) >= 0:
                if zone.ignore:
                    return None
                holding.append(index)
        return holding if holding or self._searches_everywhere else None

    def name(self, indices: list[int]) -> str | None:
        """Return the name of the first of these zones, if there is one."""
        return self._zones[indices[0]].name if indices else None

    def results(self, occupants: Sequence[Occupant], motion: RigidMotion | None) -> tuple[ZoneResult, ...]:
        """Return each zone's place in this frame, its counts, and the share of its area that is covered."""
        results = []
        for index, zone in enumerate(self._zones):
            areas: dict[bool | None, list[float]] = {True: [], False: [], None: []}
            for occupant in occupants:
                if index in occupant.zones:
                    areas[occupant.face_up].append(occupant.area)
            up, down, unknown = map(len, areas.values())
            shares = [sum(each) / self._areas[index] for each in areas.values()]
            fills = (min(share, 1.0) for share in (sum(shares), *shares[:2]))
            polygon = self._polygon(index, motion)
            results.append(ZoneResult(zone.name, polygon, zone.ignore, up + down, up, down, unknown, *fills))
        return tuple(results)

    def _polygon(self, index: int, motion: RigidMotion | None) -> tuple[tuple[float, float], ...]:
        """Return a zone's corners in the raw frame. A zone whose anchor is lost has none."""
        zone = self._zones[index]
        if motion == RigidMotion() or not zone.follows_anchor:
            return zone.corners
        if motion is None:
            return ()
        moved = self._plane.to_frame(motion.rotation * self._corners[index] + motion.shift)
        return tuple((corner.real, corner.imag) for corner in moved.tolist())
