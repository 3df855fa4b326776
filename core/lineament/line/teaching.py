"""Makes an anchor's marks and a kit's slots from the parts that were found in a picture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from lineament.calibration.reporting import direction_to_angle
from lineament.errors import LineamentError
from lineament.inspection.verdict import verdict_of
from lineament.layout import Placement, Slot
from lineament.line.anchors import AnchorFinder
from lineament.line.work_plane import LocatedPart, RigidMotion, WorkPlane
from lineament.options import Job
from lineament.records import Result

DECIMALS = 2  # Taught poses are rounded to this many decimals.


def teach_marks(plane: WorkPlane, found: Result, wanted: Sequence[complex | str]) -> list[Placement]:
    """Return a mark for each point of the raw frame, or for each model's name, in the same order."""
    parts = _in_reading_order([plane.locate_reported(part) for part in found.detections if not part.ambiguous])
    marks = []
    for index, each in enumerate(wanted):
        if isinstance(each, str):
            candidates = [part for part in parts if part.detection.model == each]
            if len(candidates) != (needed := list(wanted[index:]).count(each)):
                raise LineamentError(f"the picture shows {len(candidates)} of {each!r}, and the anchor needs {needed}")
        else:
            (point,) = plane.from_frame([each])
            under_point = [part for part in parts if abs(part.centre - point) < part.radius]
            candidates = sorted(under_point, key=lambda part: abs(part.centre - point))
            if not candidates:
                raise LineamentError(f"no part was found at {each.real:.0f},{each.imag:.0f}")
        parts.remove(candidates[0])
        marks.append(Placement(*_taught_pose(plane, candidates[0], RigidMotion())))
    return marks


def teach_slots(plane: WorkPlane, job: Job, found: Result) -> list[Slot]:
    """Return a slot for each part of a good kit, in reading order, where it lies with the anchor at its taught pose."""
    located = [plane.locate_reported(part) for part in found.detections]
    marks = [part for part in located if part.detection.withheld == "anchor"]
    motion = AnchorFinder(job.anchor, plane).find(marks).motion if job.anchor else RigidMotion()
    if motion is None or (found.anchor and not found.anchor.found):
        raise LineamentError("the recipe's anchor was not found in this picture")
    if not (parts := [part for part in located if part not in marks]):
        raise LineamentError("no part was found in this picture")
    if found.unknown:
        x, y, width, height = found.unknown[0].box
        raise LineamentError(
            f"an unknown object at {x + width // 2},{y + height // 2} would fail every kit: "
            "teach it as a model, teach the empty scene, or ignore it with a zone"
        )
    detections = tuple(part.detection for part in parts)
    if reasons := verdict_of(Result(detections), Counter(part.model for part in detections)).reasons:
        raise LineamentError(f"this is not a good kit: {reasons[0]}")
    ordered = _in_reading_order([part._replace(centre=motion.undo(part.centre)) for part in parts])
    return [Slot(*_taught_pose(plane, part, motion), name=str(number)) for number, part in enumerate(ordered, 1)]


def _taught_pose(
    plane: WorkPlane, part: LocatedPart, motion: RigidMotion
) -> tuple[str, float, float, float, bool, int]:
    """Return the fields of a placement in the raw frame, with the anchor's motion undone."""
    found = part.detection
    position, heading = plane.pose_in_frame(motion.undo(part.origin), part.heading / motion.rotation, found.model)
    x, y, angle = (round(value, DECIMALS) for value in (position.real, position.imag, direction_to_angle(heading)))
    return found.model, x, y, angle, found.flipped, found.view or 0


def _in_reading_order(parts: list[LocatedPart]) -> list[LocatedPart]:
    """Sort parts into rows from the top, and each row from the left."""
    rows: list[list[LocatedPart]] = []
    for part in sorted(parts, key=lambda each: each.centre.imag):
        if not rows or part.centre.imag - rows[-1][0].centre.imag > min(part.radius, rows[-1][0].radius):
            rows.append([])
        rows[-1].append(part)
    return [part for row in rows for part in sorted(row, key=lambda each: each.centre.real)]
