"""A detection compared with its model: survey the edges, weigh the deviations, name the defects, read the gauges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lineament.edge_network.distributions import OUT_OF_RANGE_CELLS
from lineament.edge_network.measurement import EdgeMeasurement
from lineament.edge_network.network import QUICK, THOROUGH
from lineament.edge_network.sampler import EdgeSampler
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.nearest import nearest_points
from lineament.geometry.plane import Plane
from lineament.geometry.side_walls import SideWalls
from lineament.geometry.similarity import Similarity
from lineament.inspection.comparison import Comparison, Neighbour, compare
from lineament.inspection.defects import find_defects
from lineament.inspection.deviations import deviations
from lineament.inspection.extra_holes import Surface
from lineament.inspection.reference import Reference
from lineament.records import Defect, Detection, GaugeReading, Inspection, Pose
from lineament.runtime.arrays import ComplexArray, Floats, Grey, finite_median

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
    sides_of: Callable[[Detection], SideWalls | None] = lambda _: None,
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
    sides: SideWalls | None = None,
) -> Inspection:
    """Inspect the part at a pose among others that are near. Poses are in the plane; `frame` is the raw one."""
    neighbours = [Neighbour(other, Similarity.of(position)) for other, position in others]
    seen, face = _looked_at(ImageSampler(frame, plane), reference, Similarity.of(pose), neighbours, sides)
    strays = deviations(seen)
    flaws = find_defects(seen, strays, face) if reference.tolerance else []
    readings = _readings(seen) if reference.gauges else ()
    deviation = max(
        [float(np.abs(strays.offsets).max()) * seen.measurement.sampled.cell, *(defect.deviation for defect in flaws)]
    )
    unseen = max(
        float(np.count_nonzero(each) / max(len(each), 1)) for each in (strays.unseen, np.isnan(face.intensities))
    )

    def millimetres(pixels: float) -> float | None:
        return pixels / reference.px_per_mm if reference.px_per_mm else None

    positions = map(
        seen.measurement.sampler.image.frame_position,
        face.sampler.pose.map_points(np.array([defect.position for defect in flaws], complex)),
    )
    defects = tuple(
        Defect(
            defect.kind,
            place.real,
            place.imag,
            float(defect.size),
            float(defect.extent),
            millimetres(float(defect.size)),
        )
        for defect, place in zip(flaws, positions, strict=True)
    )
    passed = not defects and not unseen and all(reading.passed for reading in readings)
    return Inspection(passed, float(deviation), unseen, defects, readings, millimetres(float(deviation)))


def _looked_at(
    view: ImageSampler, reference: Reference, pose: Similarity, neighbours: Sequence[Neighbour], sides: SideWalls | None
) -> tuple[Comparison, Surface]:
    """A quick look settles most parts. What it leaves in doubt gets a thorough one, in a better pose."""
    rough, sampled = reference.sampled_outlines[0], reference.sampled_outlines[-1]
    measurement = EdgeMeasurement.of(EdgeSampler.at(view, pose, QUICK, rough), sampled, hasty=True)
    seen = compare(measurement, reference, neighbours, sides)
    against, positions = seen.defect_probabilities.sum(axis=0), seen.measurement.sampled.samples.positions
    can_name = bool(measurement.sampler.pools) or not against.any()  # measuring a defect takes the network
    if can_name and seen.measurement.is_aligned and _is_settled(positions, against, HARMLESS_EDGE, sampled.cell):
        face = Surface.of(seen)
        if _is_settled(face.spots, face.probabilities, HARMLESS_SPOT, sampled.cell):
            return seen, face
    if not sides:
        widest = (
            measurement
            if measurement.is_aligned or rough is sampled
            else EdgeMeasurement.of(measurement.sampler, rough)
        )
        pose = measurement.fitted_pose if measurement.is_aligned else widest.consensus_pose()
    measurement = EdgeMeasurement.of(EdgeSampler.at(view, pose, THOROUGH, sampled), sampled)
    seen = compare(measurement if sides else measurement.realigned(), reference, neighbours, sides)
    return seen, Surface.of(seen)


def _is_settled(positions: ComplexArray, probabilities: Floats, harmless: float, cell: float) -> bool:
    """Whether every doubt is only the fringe of a certain defect."""
    if probabilities.max(initial=0) < harmless:
        return True
    certain = probabilities > CERTAIN_CHANCE
    doubts = positions[(probabilities > harmless) & ~certain]
    return bool((nearest_points(doubts, positions[certain])[1] < FRINGE_CELLS * cell).all())


def _readings(seen: Comparison) -> tuple[GaugeReading, ...]:
    """The reader says which step of grey is the edge, and that step is then measured at full resolution."""
    outline, readings, measurement = seen.reference.outline, seen.reference.sample_indices, seen.measurement
    sampled, sampler, scale = measurement.sampled, measurement.sampler, abs(measurement.sampler.pose.rotation)
    normals = sampler.pose.map_directions(outline.normals) / scale
    lifts = ((sampled.samples.positions - sampled.outline.positions) / sampled.samples.steps).real + measurement.offsets
    offsets, reach = lifts[readings] * (sampled.cell * scale), GAUGE_CELLS * sampled.cell
    sign = 1.0 if sampler.background > sampler.material else -1.0
    edges = sampler.image.edges(sampler.pose.map_points(outline.positions) + normals * offsets, normals, reach, sign)
    edges["offset"] += offsets
    clear = (seen.clear & (np.abs(measurement.offsets) < OUT_OF_RANGE_CELLS))[readings]
    clear &= edges["strength"] > CLEAR_SHARE * finite_median(edges["strength"][clear])
    scaled = outline._replace(positions=outline.positions * scale)
    return tuple(gauge.read(scaled, edges, clear) for gauge in seen.reference.gauges)
