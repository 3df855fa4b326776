"""The station, which runs all that happens to a frame: search, inspection, pick points, millimetres and verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from lineament.calibration import reporting
from lineament.calibration.optics import AS_TAUGHT, Optics
from lineament.errors import LineamentError
from lineament.extract.colour import as_one_channel
from lineament.geometry.side_walls import SideWalls
from lineament.inspection.verdict import verdict_of
from lineament.model.traits import Traits
from lineament.options import Job, SearchOptions
from lineament.picking.order import in_pick_order
from lineament.recogniser import Recogniser
from lineament.records import Detection, Method, Result, Unknown, Verdict
from lineament.runtime.arrays import Floats, Grey
from lineament.warm_up import load_kernels

if TYPE_CHECKING:
    from lineament.picking.grips import PartGeometry
    from lineament.track.tracker import Tracker

MIN_WALL_PX = 1.0  # Inspection ignores side walls that look no wider than this.

_NO_LIMITS = SearchOptions()
_NO_JOB = Job()


class OutdatedError(LineamentError):
    """A found model's geometry could not be read, usually because the library changed after the station was made."""


class GeometrySource(Protocol):
    """Supplies the geometry that inspection and picking need, one model at a time."""

    def __call__(self, name: str) -> PartGeometry:
        """Return the geometry of the named model."""

    def prepare(self) -> None:
        """Make sure that no later call needs the library's file."""


@dataclass(frozen=True, eq=False)
class Station:
    """A station holds a library's models as one camera sees them. It never changes, so threads may share it."""

    recogniser: Recogniser
    traits: Mapping[str, str]  # This holds the traits as JSON, for each model that has any.
    geometries: GeometrySource
    optics: Optics = AS_TAUGHT
    unusable: Mapping[str, str] = field(default_factory=dict)  # Each of these models is left out for this cause.

    def find(
        self,
        image: Grey,
        options: SearchOptions = _NO_LIMITS,
        job: Job = _NO_JOB,
        tracker: Tracker | None = None,
        time_ns: int | None = None,
    ) -> Result:
        """Return every part in a grey or BGR picture. A camera's own `tracker` adds track ids and velocities."""
        if not self.traits and not self.optics.rectifier and job.plain:
            return self._search(image, options, tracker, time_ns)
        self.optics.check_size(*image.shape[1::-1])
        # A part that is not to be reported can still occlude others, block a gripper, and fail the verdict.
        result = self._search(image, options.unlimited(), tracker, time_ns)
        if result.detections:
            parts = tuple(self._complete_detections(image, result, job))
            result = Result(parts, result.unknown, result.complete, result.method, None, result.stages)
        if job.expect is not None:
            result = replace(result, verdict=self._verdict(result, job.expect))
        ordered = in_pick_order(result.detections) if job.order == "pick" else result.detections
        reported = options.limit(ordered)
        return result if reported == result.detections else replace(result, detections=reported)

    def _search(self, image: Grey, options: SearchOptions, tracker: Tracker | None, time_ns: int | None) -> Result:
        """Run the recogniser, through the tracker if there is one."""
        if tracker is None:
            return self.recogniser.find(image, options)
        return tracker.find(self.recogniser, image, options, time_ns)

    def _complete_detections(self, image: Grey, result: Result, job: Job) -> Sequence[Detection]:
        """Add inspections, pick points and world poses to a result's detections.

        Everything is measured in the plane, and only then mapped into the raw frame.
        """
        parts = result.detections
        rectifier, plane = self.optics.rectifier, self.recogniser.plane
        if rectifier and not rectifier.is_identity and any(part.symmetry != 1 for part in parts):
            parts = tuple(
                part if part.symmetry == 1 else reporting.canonical_pose(plane, part, self._centre(part))
                for part in parts
            )
        obstacles = (*result.unknown, *(self._as_obstacle(part) for part in parts if part.view))
        first_views = iter(
            self._inspect_and_pick(image, tuple(part for part in parts if not part.view), obstacles, job)
        )
        parts = tuple(self._without_picks(part) if part.view else next(first_views) for part in parts)
        if rectifier is None:
            return parts
        if not any(part.model in self.traits for part in parts):
            return [reporting.detection_in_frame(rectifier, part, 1.0) for part in parts]
        zooms = (self.optics.magnification(self._traits(part.model).height_mm) for part in parts)
        return [reporting.detection_in_frame(rectifier, part, zoom) for part, zoom in zip(parts, zooms, strict=True)]

    def _inspect_and_pick(
        self, image: Grey, parts: tuple[Detection, ...], obstacles: Sequence[Unknown], job: Job
    ) -> tuple[Detection, ...]:
        """Add inspections and pick points to parts that show their first view, for which alone they were given."""
        plane = self.recogniser.plane
        traits = [self._traits(part.model) for part in parts if part.model in self.traits]
        if any(each.inspected for each in traits):
            from lineament.inspection.inspector import inspect_all

            parts = inspect_all(
                as_one_channel(image), parts, lambda name: self._geometry(name).reference, plane, self._side_walls
            )
        if parts and (job.order == "pick" or any(each.picks for each in traits)):
            from lineament.picking.picker import Picker

            picker = Picker(as_one_channel(image), plane, self.optics, obstacles, job)
            parts = picker.with_picks(parts, self._geometry, self._centre)
        return parts

    def _without_picks(self, part: Detection) -> Detection:
        """Give a further view an empty list of picks if its model has picks or is inspected, so no robot takes it."""
        traits = self._traits(part.model)
        return replace(part, picks=()) if traits.picks or traits.inspected else part

    def _as_obstacle(self, part: Detection) -> Unknown:
        """Return the bounding box of a part whose pose is in the plane, which no gripper may enter."""
        rectifier = self.optics.rectifier
        points = self.outline(reporting.detection_in_frame(rectifier, part, 1.0) if rectifier else part)
        low, high = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
        return Unknown((int(low[0]), int(low[1]), int(high[0] - low[0]), int(high[1] - low[1])))

    def _verdict(self, result: Result, expected: Mapping[str, int]) -> Verdict:
        """Return a frame's verdict. A part that must be inspected fails it by showing another side."""
        reasons = verdict_of(result, expected).reasons + tuple(
            f"unseen: the inspected side of {part.model} at {part.x:.0f},{part.y:.0f}"
            for part in result.detections
            if part.view and self._traits(part.model).inspected
        )
        return Verdict(not reasons, reasons)

    def _traits(self, name: str) -> Traits:
        """Return a model's traits, or the defaults if it has none."""
        return Traits.from_json(self.traits.get(name, "{}"))

    def _geometry(self, name: str) -> PartGeometry:
        """Return a model's geometry, or raise `OutdatedError`."""
        try:
            return self.geometries(name)
        except LineamentError as error:
            raise OutdatedError(str(error)) from error

    def _side_walls(self, part: Detection) -> SideWalls | None:
        """Return a part's side walls, or None if they are too narrow to show."""
        if not (rectifier := self.optics.rectifier) or not self._traits(part.model).height_mm:
            return None
        reference, _, magnification = self._geometry(part.model)
        walls = SideWalls(rectifier.foot, magnification)
        widest = walls.max_width(reference.centre_at(part.pose), reference.radius * part.scale)
        return walls if widest > MIN_WALL_PX else None

    def _centre(self, part: Detection) -> complex:
        """Return the centre about which a symmetric part rotates, in the plane."""
        origin = complex(self.recogniser.bank.models["origin"][self.recogniser.number_of(part.model)])
        return complex(*part.pose.place((-origin.real, -origin.imag)))

    def outline(self, part: Detection) -> Floats:
        """Return a detection's edge points as rows of x and y in the raw frame."""
        rectifier = self.optics.rectifier
        matrix = np.array((reporting.plane_pose(rectifier, part) if rectifier else part.pose).matrix)
        points: Floats = self.recogniser.outline(part.model)[:, :2] @ matrix[:, :2].T + matrix[:, 2]
        return rectifier.to_frame(points @ (1, 1j)).view(float).reshape(-1, 2) if rectifier else points

    def check(self, job: Job) -> None:
        """Refuse a job that expects a model which is not here."""
        for name in job.expect or ():
            self.recogniser.number_of(name)

    def prepare(self, job: Job = _NO_JOB) -> None:
        """Make sure that no frame needs the library's file."""
        if job.order == "pick" or self.traits:
            self.geometries.prepare()

    def warm_up(self, job: Job = _NO_JOB, method: Method = "auto") -> None:
        """Compile or load the kernels that these models, that job and that method need."""
        load_kernels([method], inspection=job.order == "pick" or bool(self.traits))
