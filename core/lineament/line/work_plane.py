"""Locates parts on the work plane, where lengths are true and a part's height does not shift it.

Points are x + iy, in pixels of the rectified plane. Without a calibration, those are the frame's pixels.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lineament.calibration import reporting
from lineament.calibration.optics import Optics
from lineament.layout import Placement
from lineament.recogniser import Recogniser
from lineament.records import Detection, WorldPose
from lineament.runtime.arrays import ComplexArray

MODELS_KEPT = 4096  # The sizes of this many models are cached.


class LocatedPart(NamedTuple):
    """A detection with its place on the work plane. Unlike its origin, a symmetric part's centre never jumps."""

    detection: Detection
    origin: complex
    centre: complex
    heading: complex  # This unit vector is the direction of the model's x axis.
    radius: float


class RigidMotion(NamedTuple):
    """A rotation, as a unit vector, followed by a shift."""

    rotation: complex = 1 + 0j
    shift: complex = 0j

    def apply(self, point: complex) -> complex:
        return self.rotation * point + self.shift

    def undo(self, point: complex) -> complex:
        return (point - self.shift) / self.rotation


class _ModelSize(NamedTuple):
    to_centre: complex  # This is the offset from the origin to the centre.
    radius: float
    magnification: float  # The top face looks this many times larger than it would on the work plane.
    symmetry: int


def rotation_between(taught: LocatedPart, found: LocatedPart) -> float:
    """Return the smallest rotation, in radians, that turns a taught part into a found one, given its symmetry."""
    symmetry = found.detection.symmetry
    return math.remainder(cmath.phase(found.heading / taught.heading), math.tau / symmetry) if symmetry else 0.0


def shows_taught_face(taught: LocatedPart, found: LocatedPart) -> bool:
    """Return whether a found part shows the same side as the taught one."""
    before, now = taught.detection, found.detection
    return before.flipped == now.flipped and (before.view or 0) == (now.view or 0)


def is_face_up(part: Detection) -> bool:
    """Return whether a part shows the side that was taught first."""
    return not (part.flipped or part.view)


class WorkPlane:
    """Converts between one camera's frames and its work plane."""

    def __init__(self, recogniser: Recogniser, optics: Optics, height_mm: Callable[[str], float]) -> None:
        self.optics = optics
        self._rectifier = optics.rectifier
        self._foot = optics.rectifier.foot if optics.rectifier else 0j

        def size_of(model: str, view: int | None = None) -> _ModelSize:
            header = recogniser.bank.models[recogniser.number_of(model, view)]
            magnification = optics.magnification(height_mm(model))
            return _ModelSize(
                -complex(header["origin"]), float(header["radius"]), magnification, int(header["symmetry"])
            )

        self._size_of = lru_cache(MODELS_KEPT)(size_of)

    def magnification(self, model: str) -> float:
        return self._size_of(model).magnification

    def locate_matched(self, part: Detection) -> LocatedPart:
        """Locate a detection as the recogniser gives it, with its top face in the rectified plane."""
        size = self._size_of(part.model, part.view)
        origin = self._foot + (complex(part.x, part.y) - self._foot) / size.magnification
        return _located(part, origin, reporting.angle_to_direction(part.angle), size)

    def locate_reported(self, part: Detection) -> LocatedPart:
        """Locate a detection as the station reports it."""
        if not (self._rectifier and part.world):
            return self.locate_matched(part)
        origin = self._rectifier.from_world(complex(part.world.x, part.world.y))
        step = self._rectifier.plane_step(cmath.rect(1, math.radians(part.world.angle)))
        return _located(part, origin, step / abs(step), self._size_of(part.model, part.view))

    def locate_taught(self, taught: Placement) -> LocatedPart:
        """Locate a taught pose, which is in the raw frame."""
        symmetry = self._size_of(taught.model, taught.view).symmetry
        part = Detection(taught.model, taught.x, taught.y, taught.angle, 1.0, taught.flipped, 1.0, symmetry, 1.0)
        pose = reporting.plane_pose(self._rectifier, part) if self._rectifier else part.pose
        in_plane = Detection(
            part.model, pose.x, pose.y, pose.angle, 1.0, part.flipped, 1.0, symmetry, 1.0, view=taught.view
        )
        return self.locate_matched(in_plane)

    def from_frame(self, points: list[complex]) -> list[complex]:
        """Map points of the raw frame to the work plane."""
        if not (points and self._rectifier and self.optics.distorts):
            return points
        mapped: list[complex] = self._rectifier.from_frame(np.array(points, complex)).tolist()
        return mapped

    def to_frame(self, points: ComplexArray) -> ComplexArray:
        """Map points of the work plane to the raw frame."""
        return self._rectifier.to_frame(points) if self._rectifier and self.optics.distorts else points

    def pose_in_frame(self, position: complex, heading: complex, model: str) -> tuple[complex, complex]:
        """Return where the camera sees a point and a direction that lie at the height of a model's top face."""
        top = self._foot + (position - self._foot) * self._size_of(model).magnification
        if self._rectifier and self.optics.distorts:
            return reporting.map_to_frame(self._rectifier.plane, top, heading)
        return top, heading

    def world_pose(self, position: complex, heading: complex) -> WorldPose | None:
        """Return a pose in millimetres, or None without a calibration."""
        return reporting.world_pose_of(self._rectifier, position, heading, 1.0) if self._rectifier else None


def _located(part: Detection, origin: complex, heading: complex, size: _ModelSize) -> LocatedPart:
    scale = part.scale / size.magnification
    offset = -size.to_centre.conjugate() if part.flipped else size.to_centre
    return LocatedPart(part, origin, origin + offset * heading * scale, heading, size.radius * scale)
