"""Where on the work plane a camera reports parts, and how far the robots reach beyond that."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lineament.errors import LineamentError
from lineament.layout import Conveyor, length_px
from lineament.line.work_plane import RigidMotion, WorkPlane
from lineament.line.zones import ZoneMap
from lineament.options import Job
from lineament.records import Box, Unknown, box_contains

ZONE_MARGIN_PX = 3.0  # A part whose centre is nearer to a zone's border may be reported or not.
_AROUND = tuple(ZONE_MARGIN_PX * direction for direction in (1, -1, 1j, -1j))


class FieldOfView:
    """One camera's view under one job, in pixels of the work plane."""

    def __init__(self, plane: WorkPlane, size: tuple[int, int], region: Box | None, job: Job) -> None:
        self.plane = plane
        self.needs_clearance = job.clearance is not None
        self._zones = ZoneMap(job.zones, plane) if job.zones else None
        self._follows_anchor = job.anchor is not None
        width, height = size
        self.centre = plane.from_frame([complex(width - 1, height - 1) / 2])[0]
        self._frame = _inner_rectangle(plane, (0, 0, width, height))
        self._region = _inner_rectangle(plane, region) if region else self._frame
        self.radius = abs(self._frame[1] - self._frame[0]) / 2

        conveyor, optics = job.conveyor or Conveyor(), plane.optics
        self.encoder_modulus = conveyor.encoder_modulus
        self.robot_reaches_px = {
            robot: length_px(reach, optics.px_per_mm, f"the reach of robot {robot!r}")
            for robot, reach in conveyor.robots.items()
        }
        reaches = list(self.robot_reaches_px.values())
        if conveyor.reach is not None:
            reaches.append(length_px(conveyor.reach, optics.px_per_mm, "the conveyor's reach"))
        self.default_reach_px = reaches[-1] if conveyor.reach is not None else max(reaches, default=math.inf)
        self.reach_px = max(reaches, default=math.inf)  # No robot reaches a part beyond this.
        self.px_per_count: complex | None = None
        if conveyor.mm_per_count:
            if not optics.rectifier:
                raise LineamentError("the conveyor's mm_per_count needs the camera's calibration")
            self.px_per_count = optics.rectifier.plane_step(complex(*conveyor.mm_per_count))

    def holds_whole(self, centre: complex, radius: float) -> bool:
        """Return whether a circle lies wholly in the frame."""
        return _holds(self._frame, centre, radius)

    def should_report(self, centre: complex, radius: float) -> bool:
        """Return whether a part at this place would be in the result."""
        if not (_holds(self._frame, centre, radius) and _holds(self._region, centre, ZONE_MARGIN_PX)):
            return False
        if self._zones is None or self._follows_anchor:
            return True
        return all(self._zones.admitting(centre + step, RigidMotion()) is not None for step in _AROUND)

    def is_hidden(self, centre: complex, unknown: Sequence[Unknown]) -> bool:
        """Return whether an unknown object, such as the robot's arm, lies over a point."""
        raw = complex(self.plane.to_frame(np.array([centre]))[0]) if unknown else centre
        return any(box_contains(each.box, raw) for each in unknown)


def _inner_rectangle(plane: WorkPlane, box: Box) -> tuple[complex, complex]:
    """Return two corners of a rectangle on the work plane that lies within a box of the raw frame."""
    x, y, width, height = box
    nodes = [complex(x + width * across / 2, y + height * down / 2) for down in range(3) for across in range(3)]
    grid = np.reshape(plane.from_frame(nodes), (3, 3))
    return complex(grid[:, 0].real.max(), grid[0].imag.max()), complex(grid[:, 2].real.min(), grid[2].imag.min())


def _holds(rectangle: tuple[complex, complex], point: complex, margin: float) -> bool:
    """Return whether a point lies inside a rectangle by at least this margin."""
    from_low, to_high = point - rectangle[0], rectangle[1] - point
    return min(from_low.real, from_low.imag, to_high.real, to_high.imag) >= margin
