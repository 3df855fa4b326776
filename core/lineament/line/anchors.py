"""Finds a job's anchor among a frame's parts, and the motion that takes its taught pose there."""

from __future__ import annotations

import cmath
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from lineament.calibration.reporting import direction_to_angle
from lineament.layout import Anchor, length_px
from lineament.line.work_plane import LocatedPart, RigidMotion, WorkPlane, rotation_between, shows_taught_face
from lineament.records import AnchorResult

MIN_RUNNER_UP_FACTOR = 2.0  # The second candidate must lie this many times as far from the taught place.
MAX_MARK_CANDIDATES = 16  # Only this many parts, the nearest to a mark's taught place, may be that mark.


class FoundAnchor(NamedTuple):
    """The outcome of looking for an anchor."""

    result: AnchorResult | None  # This is None for a job without an anchor.
    motion: RigidMotion | None  # This is None when the anchor was not found.
    marks: tuple[LocatedPart, ...] = ()


NO_ANCHOR_NEEDED = FoundAnchor(None, RigidMotion())


class AnchorFinder:
    """Finds one anchor in the frames of one camera."""

    def __init__(self, anchor: Anchor, plane: WorkPlane) -> None:
        self._plane = plane
        self._taught = [plane.locate_taught(mark) for mark in anchor.marks]
        self._tolerance_px = length_px(anchor.tolerance, plane.optics.px_per_mm, "the anchor's tolerance")

    def find(self, parts: Sequence[LocatedPart]) -> FoundAnchor:
        """Return the anchor. If several parts or pairs fit, the one near the taught place must be clearly nearest."""
        choices = sorted(product(*(self._candidates(mark, parts) for mark in self._taught)), key=self._displacement)
        choices = [marks for marks in choices if len(marks) == 1 or marks[0] is not marks[1]]
        if not choices:
            return FoundAnchor(AnchorResult(False, "missing"), None)
        if len(self._taught) == 2:
            taught_px = _distance(self._taught)
            fitting = [marks for marks in choices if abs(_distance(marks) - taught_px) <= self._tolerance_px]
            if not fitting:
                return FoundAnchor(self._wrong_distance(choices[0]), None, choices[0])
            choices = fitting
        best, *others = choices
        if others and self._displacement(others[0]) < MIN_RUNNER_UP_FACTOR * self._displacement(best):
            return FoundAnchor(AnchorResult(False, "ambiguous"), None, best)
        return self._from_part(*best) if len(best) == 1 else self._from_marks(*best)

    def _candidates(self, mark: LocatedPart, parts: Sequence[LocatedPart]) -> list[LocatedPart]:
        alike = [
            part
            for part in parts
            if part.detection.model == mark.detection.model
            and not part.detection.ambiguous
            and shows_taught_face(mark, part)
        ]
        return sorted(alike, key=lambda part: abs(part.centre - mark.centre))[:MAX_MARK_CANDIDATES]

    def _displacement(self, marks: Sequence[LocatedPart]) -> float:
        return sum(abs(found.centre - taught.centre) for found, taught in zip(marks, self._taught, strict=True))

    def _in_mm(self, distance_px: float | None) -> float | None:
        px_per_mm = self._plane.optics.px_per_mm
        return distance_px / px_per_mm if distance_px and px_per_mm else None

    def _wrong_distance(self, marks: Sequence[LocatedPart]) -> AnchorResult:
        return AnchorResult(False, "distance", distance=_distance(marks), distance_mm=self._in_mm(_distance(marks)))

    def _from_part(self, found: LocatedPart) -> FoundAnchor:
        """Return the anchor of one part. Its pose is that of the part's origin, nearest to the taught angle."""
        (taught,) = self._taught
        rotation = cmath.rect(1, rotation_between(taught, found))
        motion = RigidMotion(rotation, found.centre - rotation * taught.centre)
        return FoundAnchor(self._result(motion.apply(taught.origin), rotation * taught.heading), motion, (found,))

    def _from_marks(self, first: LocatedPart, second: LocatedPart) -> FoundAnchor:
        """Return the anchor of two marks. Its pose is their midpoint, directed from the first to the second."""
        start, end = (mark.centre for mark in self._taught)
        midpoint, direction = (first.centre + second.centre) / 2, second.centre - first.centre
        rotation = cmath.rect(1, cmath.phase(direction / (end - start)))
        motion = RigidMotion(rotation, midpoint - rotation * (start + end) / 2)
        return FoundAnchor(self._result(midpoint, direction / abs(direction), abs(direction)), motion, (first, second))

    def _result(self, position: complex, heading: complex, distance: float | None = None) -> AnchorResult:
        raw, raw_heading = self._plane.pose_in_frame(position, heading, self._taught[0].detection.model)
        world = self._plane.world_pose(position, heading)
        angle = direction_to_angle(raw_heading)
        return AnchorResult(True, None, raw.real, raw.imag, angle, world, distance, self._in_mm(distance))


def _distance(marks: Sequence[LocatedPart]) -> float:
    return abs(marks[0].centre - marks[1].centre)
