"""A detection compared with its model: survey the edges, weigh the deviations, name the defects, read the gauges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lineament.edge_network.distributions import FAR
from lineament.edge_network.measurement import Sight
from lineament.edge_network.network import QUICK, THOROUGH
from lineament.edge_network.sampler import Gaze
from lineament.extract.edge_search import Search
from lineament.extract.image_sampler import View
from lineament.geometry.nearest import nearest
from lineament.geometry.plane import Plane
from lineament.geometry.side_walls import Sides
from lineament.geometry.similarity import Placing
from lineament.inspection.comparison import Neighbour, Survey, survey
from lineament.inspection.defects import flaws_of
from lineament.inspection.deviations import deviations
from lineament.inspection.extra_holes import Face
from lineament.inspection.reference import Reference
from lineament.model.criteria import Tolerance
from lineament.records import Defect, Detection, Inspection, Pose, Reading
from lineament.runtime.arrays import Floats, Grey, Places, median

HARMLESS_EDGE, HARMLESS_SPOT = 0.03, 0.015  # chances of a defect. From there
CERTAIN_CHANCE = 0.99  # up to this, a quick look leaves it in doubt,
FRINGE_CELLS = 10.0  # unless a certain one is this near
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
    seen, face = _looked_at(View(frame, plane), reference, Placing.of(pose), neighbours, sides)
    strays = deviations(seen)
    flaws = flaws_of(seen, strays, face) if reference.tolerance else []
    readings = _readings(seen) if reference.gauges else ()
    deviation = max([float(np.abs(strays.offsets).max()) * seen.sight.course.cell, *(flaw.deviation for flaw in flaws)])
    unseen = max(float(np.count_nonzero(each) / max(len(each), 1)) for each in (strays.unseen, np.isnan(face.greys)))

    def millimetres(pixels: float) -> float | None:
        return pixels / reference.px_per_mm if reference.px_per_mm else None

    places = map(seen.sight.gaze.view.raw, face.gaze.placing.placed(np.array([flaw.place for flaw in flaws], complex)))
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
    for x in (31.5, 36):  # a quick look is not enough from the second
        inspect(picture, reference, Pose(x, 31.5))


def _looked_at(
    view: View, reference: Reference, placing: Placing, neighbours: Sequence[Neighbour], sides: Sides | None
) -> tuple[Survey, Face]:
    """A quick look settles most parts. What it leaves in doubt gets a thorough one, in a better pose."""
    rough, course = reference.courses[0], reference.courses[-1]
    sight = Sight.of(Gaze.at(view, placing, QUICK, rough), course, hasty=True)
    seen = survey(sight, reference, neighbours, sides)
    against, places = seen.suspicions.sum(axis=0), seen.sight.course.trail.places
    can_name = bool(sight.gaze.pools) or not against.any()  # measuring a defect takes the network
    if can_name and seen.sight.calm and _is_settled(places, against, HARMLESS_EDGE, course.cell):
        face = Face.of(seen)
        if _is_settled(face.spots, face.chances, HARMLESS_SPOT, course.cell):
            return seen, face
    if not sides:
        widest = sight if sight.calm or rough is course else Sight.of(sight.gaze, rough)
        placing = sight.placing if sight.calm else widest.consensus()
    sight = Sight.of(Gaze.at(view, placing, THOROUGH, course), course)
    seen = survey(sight if sides else sight.calmed(), reference, neighbours, sides)
    return seen, Face.of(seen)


def _is_settled(places: Places, chances: Floats, harmless: float, cell: float) -> bool:
    """Whether every doubt is only the fringe of a certain defect."""
    if chances.max(initial=0) < harmless:
        return True
    certain = chances > CERTAIN_CHANCE
    doubts = places[(chances > harmless) & ~certain]
    return bool((nearest(doubts, places[certain])[1] < FRINGE_CELLS * cell).all())


def _readings(seen: Survey) -> tuple[Reading, ...]:
    """The reader says which step of grey is the edge, and that step is then measured at full resolution."""
    outline, readings, sight = seen.reference.outline, seen.reference.readings, seen.sight
    course, gaze, scale = sight.course, sight.gaze, abs(sight.gaze.placing.turn)
    normals = gaze.placing.turned(outline.normals) / scale
    lifts = ((course.trail.places - course.read.places) / course.trail.strides).real + sight.offsets
    offsets, reach = lifts[readings] * (course.cell * scale), GAUGE_CELLS * course.cell
    search = Search(reach, reach, 1.0 if gaze.ground > gaze.face else -1.0)
    edges = gaze.view.edges(gaze.placing.placed(outline.places) + normals * offsets, normals, search)
    edges["offset"] += offsets
    clear = (seen.clear & (np.abs(sight.offsets) < FAR))[readings]
    clear &= edges["strength"] > CLEAR_SHARE * median(edges["strength"][clear])
    scaled = outline._replace(places=outline.places * scale)
    return tuple(gauge.read(scaled, edges, clear) for gauge in seen.reference.gauges)
