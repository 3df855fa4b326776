"""A detection compared with its model: survey the edges, weigh the deviations, name the defects, read the gauges."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lineament.arrays import Floats, Grey
from lineament.extract.plane import Plane
from lineament.inspection.course import READ_STRIDE
from lineament.inspection.criteria import Tolerance
from lineament.inspection.deviations import Deviations, deviations
from lineament.inspection.holes import Flaw, hole_flaw
from lineament.inspection.kernels import Search
from lineament.inspection.odds import FAR
from lineament.inspection.reference import Reference
from lineament.inspection.sides import Sides
from lineament.inspection.spots import extra_holes, probed
from lineament.inspection.survey import Neighbour, Survey, survey
from lineament.inspection.view import Placing, View, median
from lineament.records import Defect, DefectKind, Detection, Inspection, Pose, Reading

WHOLE_HOLE_SHARE = 0.33  # of a hole's edge: with this much likely out of place, the hole is measured as a whole
GAUGE_CELLS = 2.0  # from where the reader puts an edge, within which it is measured finely
CLEAR_SHARE = 0.4  # of the typical gradient: a weaker edge is not gauged


def inspect_all(
    frame: Grey,
    detections: Sequence[Detection],
    reference_of: Callable[[str], Reference],
    plane: Plane | None = None,
    sides_of: Callable[[Detection], Sides | None] = lambda _: None,
) -> tuple[Detection, ...]:
    """The detections, with `inspection` filled in for each whose reference has a tolerance or gauges."""
    parts = [(reference_of(detection.model), detection.pose) for detection in detections]
    centres = np.array([reference.centre_at(pose) for reference, pose in parts])
    radii = np.array([reference.radius * pose.scale for reference, pose in parts])

    def inspected(index: int, detection: Detection) -> Detection:
        if not parts[index][0].inspected:
            return detection
        near = np.flatnonzero(np.abs(centres - centres[index]) < radii + radii[index]).tolist()
        others = [parts[other] for other in near if other != index]
        return replace(detection, inspection=inspect(frame, *parts[index], others, plane, sides_of(detection)))

    return tuple(map(inspected, range(len(parts)), detections))


def inspect(
    frame: Grey,
    reference: Reference,
    pose: Pose,
    others: Sequence[tuple[Reference, Pose]] = (),
    plane: Plane | None = None,
    sides: Sides | None = None,
) -> Inspection:
    """Inspect the part at a pose among others that are near. Poses are in the plane; `frame` is the raw one."""
    neighbours = [Neighbour(other, Placing.of(at)) for other, at in others]
    seen = survey(View(frame, plane), reference, Placing.of(pose), neighbours, sides)
    strays, greys = deviations(seen), probed(seen)
    flaws = list(_flaws(seen, strays, greys)) if reference.tolerance else []
    flaws.sort(key=lambda flaw: -flaw.size)
    readings = _readings(seen) if reference.gauges else ()
    deviation = max([float(np.abs(strays.offsets).max()) * seen.course.cell, *(flaw.deviation for flaw in flaws)])
    unseen = max(float(np.count_nonzero(each) / max(len(each), 1)) for each in (strays.unseen, np.isnan(greys)))

    def millimetres(pixels: float) -> float | None:
        return pixels / reference.px_per_mm if reference.px_per_mm else None

    places = (seen.gaze.view.raw(flaw.place) for flaw in flaws)
    defects = tuple(
        Defect(flaw.kind, place.real, place.imag, float(flaw.size), float(flaw.extent), millimetres(float(flaw.size)))
        for flaw, place in zip(flaws, places, strict=True)
    )
    passed = not defects and not unseen and all(reading.passed for reading in readings)
    return Inspection(passed, float(deviation), unseen, defects, readings, millimetres(float(deviation)))


def warm_up() -> None:
    """Compile or load every kernel of inspection."""
    picture = np.pad(np.zeros((40, 40), np.uint8), 12, constant_values=255)
    reference = Reference.from_picture(picture, Tolerance(2))
    picture[12:18, 25:40] = picture[30:38, 28:36] = 255  # a notch and a hole
    inspect(picture, reference, Pose(34, 31.5))


def _flaws(seen: Survey, strays: Deviations, greys: Floats) -> Iterator[Flaw]:
    outline, cell, found = seen.course.read, seen.course.cell, []
    for ring, members in zip(outline.rings, outline.members, strict=True):
        runs = [run for run in strays.flaws if members[0] <= run[0] <= members[-1]]
        if (
            ring.hole
            and strays.amiss[members].sum() > WHOLE_HOLE_SHARE * len(members)
            and not seen.hidden[members].any()
        ):
            flaw = hole_flaw(seen, ring, members)
            if flaw.kind == "missing_hole" or flaw.size > seen.tolerance * cell:
                found.append(flaw)
                strays.offsets[members], strays.unseen[members] = 0, False  # the flaw stands for them
                continue
        for run in runs:
            offsets = strays.offsets[run]
            ends = seen.places[run] + seen.strides[run] * offsets / 2
            size, place = float(np.abs(offsets).max()) * cell, complex(ends[len(ends) // 2])
            kind: DefectKind = "extra_material" if offsets.sum() > 0 else "missing_material"
            found.append(Flaw(kind, place, size, max(size, 2 * float(np.abs(ends - place).max())), size))
    yield from found
    for spot in extra_holes(seen, greys):
        opened = (flaw for flaw in found if flaw.kind in ("missing_material", "shifted_hole", "hole_size"))
        if not any(abs(spot.place - flaw.place) < (flaw.extent + spot.extent) / 2 for flaw in opened):
            yield spot


def _readings(seen: Survey) -> tuple[Reading, ...]:
    """The reader says which step of grey is the edge, and that step is then measured at full resolution."""
    outline, course, gaze, scale = seen.reference.outline, seen.course, seen.gaze, abs(seen.placing.turn)
    stride, pairs = course.cell * READ_STRIDE, zip(outline.members, course.read.members, strict=True)
    nearest = np.concatenate([read[(points - points[0]) // stride] for points, read in pairs])
    normals = seen.placing.turned(outline.normals) / scale
    lifts = ((seen.places - seen.placing.placed(course.read.places)) / seen.strides).real + seen.offsets
    offsets, reach = lifts[nearest] * (course.cell * scale), GAUGE_CELLS * course.cell
    search = Search(reach, reach, 1.0 if gaze.ground > gaze.face else -1.0)
    edges = gaze.view.edges(seen.placing.placed(outline.places) + normals * offsets, normals, search)
    edges["offset"] += offsets
    clear = (seen.clear & (np.abs(seen.offsets) < FAR))[nearest]
    clear &= edges["strength"] > CLEAR_SHARE * median(edges["strength"][clear])
    scaled = outline._replace(places=outline.places * scale)
    return tuple(gauge.read(scaled, edges, clear) for gauge in seen.reference.gauges)
