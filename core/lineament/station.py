"""The station, which runs all that happens to a frame: search, layout, inspection, picks, millimetres, verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from lineament.calibration import reporting
from lineament.calibration.optics import AS_TAUGHT, Optics
from lineament.errors import LineamentError
from lineament.extract.colour import as_one_channel
from lineament.geometry.side_walls import SideWalls
from lineament.inspection.verdict import verdict_of
from lineament.line.arrangement import Arrangement
from lineament.line.empty_scene import EmptyScene
from lineament.line.field_of_view import FieldOfView
from lineament.line.work_plane import WorkPlane
from lineament.model.traits import Traits
from lineament.options import Job, SearchOptions
from lineament.picking.order import in_pick_order
from lineament.recogniser import Recogniser
from lineament.records import Box, Detection, Inspection, Method, Result, Unknown, Verdict
from lineament.runtime.arrays import Floats, Grey
from lineament.warm_up import load_kernels

if TYPE_CHECKING:
    from lineament.picking.grips import PartGeometry
    from lineament.track.tracker import Tracker

MIN_WALL_PX = 1.0  # Inspection ignores side walls that look no wider than this.
MAX_PREPARED = 64  # A station keeps this many layouts and fields of view.

Prepared = TypeVar("Prepared")

_NO_LIMITS = SearchOptions()
_NO_JOB = Job()
_ALL_UNSEEN = Inspection(passed=False, deviation=0.0, unseen=1.0)


class OutdatedError(LineamentError):
    """A found model's geometry could not be read, usually because the library changed after the station was made."""


class GeometrySource(Protocol):
    """Supplies the geometry that inspection and picking need, one view of a model at a time."""

    def __call__(self, name: str, view: int) -> PartGeometry:
        """Return the geometry of one view of the named model."""

    def prepare(self) -> None:
        """Make sure that no later call needs the library's file."""


def _geometry_of(geometries: GeometrySource, name: str, view: int) -> PartGeometry:
    """Return a view's geometry, or raise `OutdatedError`."""
    try:
        return geometries(name, view)
    except LineamentError as error:
        raise OutdatedError(str(error)) from error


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
        empty_scene: EmptyScene | None = None,
    ) -> Result:
        """Return every part in a grey or BGR picture. A camera's own `tracker` adds track ids and velocities.

        Whatever looks as it does in `empty_scene` is not reported.
        """
        if not self.traits and not self.optics.rectifier and job.plain and not empty_scene:
            return self._search(image, options, tracker, time_ns)
        self.optics.check_size(*image.shape[1::-1])
        # A part that is not to be reported can still occlude others, block a gripper, and fail the verdict.
        searched = options.unlimited()
        if job.anchor and searched.models is not None:
            searched = replace(searched, models=searched.models | job.anchor_models)
        result = self._search(image, searched, tracker, time_ns)
        if job.has_layout or empty_scene:
            measure = partial(self._add_measurements, image, job)
            result = self._arrangement(job, empty_scene).apply(image, result, measure)
        elif result.detections:
            parts = tuple(self._add_measurements(image, job, result.detections, result.unknown))
            result = Result(parts, result.unknown, result.complete, result.method, None, result.stages)
        if job.expect is not None or job.slots:
            result = replace(result, verdict=self._verdict(result, job))
        ordered = in_pick_order(result.detections) if job.order == "pick" else result.detections
        reported = options.limit(ordered)
        return result if reported == result.detections else replace(result, detections=reported)

    def _search(self, image: Grey, options: SearchOptions, tracker: Tracker | None, time_ns: int | None) -> Result:
        """Run the recogniser, through the tracker if there is one."""
        if tracker is None:
            return self.recogniser.find(image, options)
        return tracker.find(self.recogniser, image, options, time_ns)

    def _add_measurements(
        self, image: Grey, job: Job, parts: tuple[Detection, ...], unknown: tuple[Unknown, ...]
    ) -> Sequence[Detection]:
        """Add inspections, pick points and world poses to detections.

        Everything is measured in the plane, and only then mapped into the raw frame.
        """
        rectifier, plane = self.optics.rectifier, self.recogniser.plane
        if rectifier and not rectifier.is_identity and any(part.symmetry != 1 for part in parts):
            parts = tuple(
                part if part.symmetry == 1 else reporting.canonical_pose(plane, part, self._centre(part))
                for part in parts
            )
        parts = self._inspect_and_pick(image, parts, unknown, job)
        if rectifier is None:
            return parts
        if not any(part.model in self.traits for part in parts):
            return [reporting.detection_in_frame(rectifier, part, 1.0) for part in parts]
        zooms = (self.optics.magnification(self._traits(part.model).height_mm) for part in parts)
        return [reporting.detection_in_frame(rectifier, part, zoom) for part, zoom in zip(parts, zooms, strict=True)]

    def _inspect_and_pick(
        self, image: Grey, parts: tuple[Detection, ...], unknown: Sequence[Unknown], job: Job
    ) -> tuple[Detection, ...]:
        """Add inspections and pick points to parts whose poses are in the plane."""
        plane = self.recogniser.plane
        traits = [self._traits(part.model) for part in parts if part.model in self.traits]
        if any(each.inspected for each in traits):
            from lineament.inspection.inspector import inspect_all

            parts = inspect_all(
                as_one_channel(image), parts, lambda part: self._geometry(part).reference, plane, self._side_walls
            )
            # Only the first view can be inspected.
            parts = tuple(
                replace(part, inspection=_ALL_UNSEEN) if part.view and self._traits(part.model).inspected else part
                for part in parts
            )
        if parts and (job.order == "pick" or job.pick or any(each.all_picks for each in traits)):
            from lineament.picking.picker import Picker

            picker = Picker(as_one_channel(image), plane, self.optics, unknown, job)
            parts = picker.with_picks(parts, self._geometry, self._centre)
        return parts

    def _verdict(self, result: Result, job: Job) -> Verdict:
        """Return a frame's verdict."""
        expected = Counter(slot.model for slot in job.slots) if job.expect is None else job.expect
        if job.anchor:  # The anchor needs no count, and parts may cover it.
            marks = [part for part in result.detections if part.withheld == "anchor"]
            counted = [mark for mark in marks if mark.inspection or mark.model in (job.expect or ())]
            parts = tuple(part for part in result.detections if part.withheld != "anchor" or part in counted)
            unnamed = Counter(mark.model for mark in counted if mark.model not in (job.expect or ()))
            result, expected = replace(result, detections=parts), unnamed + Counter(expected)
        reasons = (
            *([f"anchor: {result.anchor.fault}"] if result.anchor and not result.anchor.found else ()),
            *(
                f"slot: {slot.name}, {slot.fault}"
                for slot in result.slots or ()
                if slot.fault not in (None, "no_anchor")
            ),
            *verdict_of(result, expected).reasons,
        )
        return Verdict(not reasons, reasons)

    @cached_property
    def work_plane(self) -> WorkPlane:
        traits = self.traits  # A reference to the station would keep a replaced library in memory.
        return WorkPlane(self.recogniser, self.optics, lambda name: Traits.from_json(traits.get(name, "{}")).height_mm)

    def field_of_view(self, size: tuple[int, int], region: Box | None, job: Job) -> FieldOfView:
        """Return what a queue of parts must know of frames with this width and height."""
        key = size, region, job.zones, job.anchor, job.clearance, job.conveyor
        return self._prepared(key, lambda: FieldOfView(self.work_plane, size, region, job))

    def _arrangement(self, job: Job, empty_scene: EmptyScene | None) -> Arrangement:
        def arrange() -> Arrangement:
            in_scene = self.recogniser.find(empty_scene.picture).detections if empty_scene and job.anchor else ()
            return Arrangement(job, self.work_plane, partial(_geometry_of, self.geometries), empty_scene, in_scene)

        return self._prepared((job.zones, job.slots, job.anchor, job.face, job.clearance, empty_scene), arrange)

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}

    def _prepared(self, key: Hashable, prepare: Callable[[], Prepared]) -> Prepared:
        """Return what was prepared for this key, and prepare it first if need be."""
        value: Prepared | None = self._cache.get(key)
        if value is None:
            if len(self._cache) >= MAX_PREPARED:
                self._cache.clear()
            value = self._cache[key] = prepare()
        return value

    def _traits(self, name: str) -> Traits:
        """Return a model's traits, or the defaults if it has none."""
        return Traits.from_json(self.traits.get(name, "{}"))

    def _geometry(self, part: Detection) -> PartGeometry:
        return _geometry_of(self.geometries, part.model, part.view or 0)

    def _side_walls(self, part: Detection) -> SideWalls | None:
        """Return a part's side walls, or None if they are too narrow to show."""
        if not (rectifier := self.optics.rectifier) or not self._traits(part.model).height_mm:
            return None
        reference, _, magnification, *_ = self._geometry(part)
        walls = SideWalls(rectifier.foot, magnification)
        widest = walls.max_width(reference.centre_at(part.pose), reference.radius * part.scale)
        return walls if widest > MIN_WALL_PX else None

    def _centre(self, part: Detection) -> complex:
        """Return the centre about which a symmetric part rotates, in the plane."""
        origin = complex(self.recogniser.bank.models["origin"][self.recogniser.number_of(part.model, part.view)])
        return complex(*part.pose.place((-origin.real, -origin.imag)))

    def outline(self, part: Detection) -> Floats:
        """Return a detection's edge points as rows of x and y in the raw frame."""
        rectifier = self.optics.rectifier
        matrix = np.array((reporting.plane_pose(rectifier, part) if rectifier else part.pose).matrix)
        points: Floats = self.recogniser.outline(part.model, part.view)[:, :2] @ matrix[:, :2].T + matrix[:, 2]
        return rectifier.to_frame(points @ (1, 1j)).view(float).reshape(-1, 2) if rectifier else points

    def check(self, job: Job, empty_scene: EmptyScene | None = None) -> None:
        """Refuse a job that names a model or a pick point which is not here, or that needs a missing scale."""
        for name in job.expect or ():
            self.recogniser.number_of(name)
        if job.pick and job.pick not in (pick.name for name in self.traits for pick in self._traits(name).all_picks):
            raise LineamentError(f"no model has a pick point named {job.pick!r}")
        if empty_scene:
            self.optics.check_size(*empty_scene.picture.shape[1::-1])
        if job.has_layout or empty_scene:
            self._arrangement(job, empty_scene)
        if job.conveyor:
            self.field_of_view(self.optics.rectifier.calibration.size if self.optics.rectifier else (1, 1), None, job)

    def prepare(self, job: Job = _NO_JOB) -> None:
        """Make sure that no frame needs the library's file."""
        if job.needs_geometry or self.traits:
            self.geometries.prepare()

    def warm_up(self, job: Job = _NO_JOB, method: Method = "auto") -> None:
        """Compile or load the kernels that these models, that job and that method need."""
        inspection = job.needs_geometry or bool(self.traits)
        load_kernels([method], inspection=inspection, appearance=self.recogniser.matcher is not None)
