"""Applies a job's anchor, empty scene, zones, face, clearance and slots to the parts of one frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from lineament.calibration.reporting import angle_to_direction
from lineament.errors import LineamentError
from lineament.layout import length_px
from lineament.line.anchors import NO_ANCHOR_NEEDED, AnchorFinder, FoundAnchor
from lineament.line.empty_scene import PART_MARGIN_PX, EmptyScene, SceneComparison
from lineament.line.neighbours import MIN_GAP_PX, PlacedSilhouette, crowded_parts
from lineament.line.silhouettes import Silhouette
from lineament.line.slots import SlotChecker
from lineament.line.work_plane import LocatedPart, RigidMotion, WorkPlane, is_face_up
from lineament.line.zones import Occupant, ZoneMap
from lineament.options import Job
from lineament.records import AnchorResult, Box, Detection, Result, Unknown, Withheld
from lineament.runtime.arrays import Grey

if TYPE_CHECKING:
    from lineament.picking.grips import PartGeometry

SILHOUETTES_KEPT = 256  # Each takes up to 0.4 MB.
MAX_CLEARANCE_PX = 1000.0
USUAL_SCALE = 0.9  # One silhouette serves the parts of a model from this scale up.
MIN_SCALE = 0.2  # Another serves the smaller ones.

# This adds inspections, picks and world poses to parts, among these obstacles, and maps them into the raw frame.
Completion = Callable[[tuple[Detection, ...], tuple[Unknown, ...]], Sequence[Detection]]


class Arrangement:
    """One job's layout on one camera's work plane. It never changes, so threads may share it."""

    def __init__(
        self,
        job: Job,
        plane: WorkPlane,
        geometry_of: Callable[[str, int], PartGeometry],
        empty_scene: EmptyScene | None,
        parts_in_empty_scene: Sequence[Detection],
    ) -> None:
        self._plane = plane
        self._face = job.face
        self._anchor = job.anchor and AnchorFinder(job.anchor, plane)
        self._zones = ZoneMap(job.zones, plane) if job.zones else None
        self._slots = SlotChecker(job.slots, plane) if job.slots else None
        self._clearance_px = None
        if job.clearance is not None:
            self._clearance_px = length_px(job.clearance, plane.optics.px_per_mm, "the clearance")
            if self._clearance_px > MAX_CLEARANCE_PX:
                raise LineamentError(f"the clearance may be {MAX_CLEARANCE_PX:g} px at most")
        self._empty_scene = empty_scene
        self._empty_scene_anchor = self.find_anchor([*map(plane.locate_matched, parts_in_empty_scene)]).result
        margin_px = max(self._clearance_px or 0.0, PART_MARGIN_PX) + MIN_GAP_PX

        def silhouette_of(model: str, view: int, scale: float) -> Silhouette:
            reference = geometry_of(model, view).reference
            return Silhouette.of(reference.is_material, reference.centre, reference.radius, margin_px / scale)

        self._silhouettes = lru_cache(SILHOUETTES_KEPT)(silhouette_of)

    def find_anchor(self, parts: Sequence[LocatedPart]) -> FoundAnchor:
        return self._anchor.find(parts) if self._anchor else NO_ANCHOR_NEEDED

    def apply(self, image: Grey, found: Result, complete: Completion) -> Result:
        """Turn the recogniser's result into the job's, without a verdict."""
        located = [self._plane.locate_matched(part) for part in found.detections]
        anchor = self.find_anchor(located)
        parts = [part for part in located if not any(part is mark for mark in anchor.marks)]
        unknown = found.unknown
        if self._empty_scene:
            comparison = SceneComparison(self._empty_scene, image, _motion(self._empty_scene_anchor, anchor.result))
            parts, unknown = self._new_things(comparison, parts, unknown)

        # The anchor is often the tray under the parts, and so is nobody's neighbour.
        marks = complete(tuple(mark.detection for mark in anchor.marks), unknown) if anchor.marks else ()
        completed = complete(tuple(part.detection for part in parts), unknown) if parts else ()
        corners = self._plane.from_frame([corner for each in unknown for corner in _corners(each.box)])
        boxes = list(zip(corners[::2], corners[1::2], strict=True))
        crowded: set[int] = set()
        if self._clearance_px is not None:
            crowded = crowded_parts(parts, self._on_work_plane, boxes, self._clearance_px)

        part_zones = {index: self._zones_at(part.centre, anchor) for index, part in enumerate(parts)}
        admitted = {index: zones for index, zones in part_zones.items() if zones is not None}
        objects = [
            (each, (low + high) / 2, Occupant(zones, abs((high - low).real * (high - low).imag), None))
            for each, (low, high) in zip(unknown, boxes, strict=True)
            if (zones := self._zones_at((low + high) / 2, anchor)) is not None
        ]
        slots, slot_names = None, dict[int, str]()
        if self._slots:
            in_kit = [LocatedPart(completed[index], *parts[index][1:]) for index in admitted]
            slots, slot_names = self._slots.check(in_kit, [centre for _, centre, _ in objects], anchor.motion)
        detections = [
            self._labelled(completed[index], zones, slot_names.get(number), anchor, crowded=index in crowded)
            for number, (index, zones) in enumerate(admitted.items())
        ]
        detections += [replace(mark, withheld="anchor") for mark in marks]
        zone_results = None
        if self._zones:
            occupants = [
                Occupant(zones, self._area(parts[index]), is_face_up(completed[index]))
                for index, zones in admitted.items()
                if zones
            ]
            zone_results = self._zones.results(occupants + [occupant for *_, occupant in objects], anchor.motion)
        unknown = tuple(each for each, *_ in objects)
        return replace(
            found, detections=tuple(detections), unknown=unknown, zones=zone_results, slots=slots, anchor=anchor.result
        )

    def _new_things(
        self, comparison: SceneComparison, parts: list[LocatedPart], unknown: tuple[Unknown, ...]
    ) -> tuple[list[LocatedPart], tuple[Unknown, ...]]:
        """Return the parts and the unknown objects that the empty scene does not show."""
        real = []
        for part in parts:
            model = part.detection.model
            centre, step = self._plane.pose_in_frame(part.centre, part.heading, model)
            if comparison.shows_part(centre, radius := part.radius * abs(step) * self._plane.magnification(model)):
                real.append((part, centre, radius + PART_MARGIN_PX))

        def is_new(each: Unknown) -> bool:
            x, y, width, height = each.box
            near = (
                self._in_frame(part)
                for part, centre, reach in real
                if -reach < centre.real - x < width + reach and -reach < centre.imag - y < height + reach
            )
            return comparison.shows_object(each.box, near)

        return [part for part, _, _ in real], tuple(filter(is_new, unknown))

    def _zones_at(self, centre: complex, anchor: FoundAnchor) -> list[int] | None:
        """Return the search zones that hold a point, or None if nothing there is reported."""
        if self._zones is None or (anchor.motion is None and self._zones.follows_anchor):
            return []
        return self._zones.admitting(centre, anchor.motion or RigidMotion())

    def _labelled(
        self, part: Detection, zones: list[int], slot: str | None, anchor: FoundAnchor, *, crowded: bool
    ) -> Detection:
        """Return a part with its zone, its slot, and the reason why the job keeps it from being picked."""
        withheld: Withheld | None = "clearance" if crowded else None
        if anchor.motion is None:
            withheld = "no_anchor"
        elif self._face != "any" and is_face_up(part) != (self._face == "up"):
            withheld = "face"
        zone = self._zones.name(zones) if self._zones else None
        return replace(part, zone=zone, slot=slot, withheld=withheld) if zone or slot or withheld else part

    def _silhouette(self, part: Detection) -> tuple[Silhouette, float]:
        """Return a part's silhouette, and the part's scale on the work plane."""
        scale = part.scale / self._plane.magnification(part.model)
        # A part that is smaller than taught needs a wider map.
        return self._silhouettes(part.model, part.view or 0, USUAL_SCALE if scale >= USUAL_SCALE else MIN_SCALE), scale

    def _area(self, part: LocatedPart) -> float:
        silhouette, scale = self._silhouette(part.detection)
        return silhouette.area * scale**2

    def _on_work_plane(self, part: LocatedPart) -> PlacedSilhouette:
        silhouette, scale = self._silhouette(part.detection)
        return silhouette, silhouette.placed(part.origin, part.heading * scale, part.detection.flipped)

    def _in_frame(self, part: LocatedPart) -> PlacedSilhouette:
        origin, step = self._plane.pose_in_frame(part.origin, part.heading, part.detection.model)
        silhouette, _ = self._silhouette(part.detection)
        return silhouette, silhouette.placed(origin, step * part.detection.scale, part.detection.flipped)


def _corners(box: Box) -> tuple[complex, complex]:
    x, y, width, height = box
    return complex(x, y), complex(x + width, y + height)


def _motion(before: AnchorResult | None, now: AnchorResult | None) -> RigidMotion:
    """Return how the anchor has moved between two raw frames. Where either lacks it, nothing has moved."""
    if not (before and now and before.found and now.found):
        return RigidMotion()
    rotation = angle_to_direction((now.angle or 0) - (before.angle or 0))
    return RigidMotion(rotation, complex(now.x or 0, now.y or 0) - rotation * complex(before.x or 0, before.y or 0))
