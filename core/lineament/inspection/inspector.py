"""Inspecting a detection: measure its edges, find the deviations, classify the defects, and read the gauges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lineament.edge_network.distributions import OUT_OF_RANGE_CELLS
from lineament.edge_network.measurement import EdgeMeasurement
from lineament.edge_network.network import QUICK_NETWORK, THOROUGH_NETWORK
from lineament.edge_network.sampler import EdgeSampler
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.nearest import nearest_points
from lineament.geometry.plane import Plane
from lineament.geometry.side_walls import SideWalls
from lineament.geometry.similarity import Similarity
from lineament.inspection.comparison import Comparison, Neighbour, compare
from lineament.inspection.defects import find_defects
from lineament.inspection.deviations import find_deviations
from lineament.inspection.extra_holes import Surface
from lineament.inspection.reference import Reference
from lineament.records import Defect, Detection, GaugeReading, Inspection, Pose
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey, finite_median

GOOD_EDGE_PROBABILITY = 0.03  # The quick network is enough for an edge with a lower probability of a defect.
GOOD_SPOT_PROBABILITY = 0.015  # The quick network is enough for a spot with a lower probability of being a hole.
CERTAIN_PROBABILITY = 0.99  # The quick network is also enough for a defect with a higher probability.
DEFECT_FRINGE_CELLS = 10.0  # An uncertain point that lies this near to a certain defect belongs to it.
GAUGE_SEARCH_CELLS = 2.0  # A gauge's edge is sought within this distance of where the network puts it.
MIN_GAUGE_GRADIENT_SHARE = 0.4  # An edge with less than this share of the median gradient is not gauged.


def inspect_all(
    frame: Grey,
    detections: Sequence[Detection],
    reference_of: Callable[[Detection], Reference],
    plane: Plane | None = None,
    walls_of: Callable[[Detection], SideWalls | None] = lambda _: None,
) -> tuple[Detection, ...]:
    """Return the detections, with `inspection` filled in for each whose reference has a tolerance or gauges."""
    parts = [(reference_of(detection), detection.pose) for detection in detections]
    centres = np.array([reference.centre_at(pose) for reference, pose in parts])
    radii = np.array([reference.radius * pose.scale for reference, pose in parts])

    def with_inspection(index: int, detection: Detection) -> Detection:
        reference, pose = parts[index]
        if not reference.inspected:
            return detection
        near = np.flatnonzero(np.abs(centres - centres[index]) < radii + radii[index]).tolist()
        others = [parts[other] for other in near if other != index]
        return replace(detection, inspection=inspect(frame, reference, pose, others, plane, walls_of(detection)))

    return tuple(map(with_inspection, range(len(parts)), detections))


def inspect(
    frame: Grey,
    reference: Reference,
    pose: Pose,
    others: Sequence[tuple[Reference, Pose]] = (),
    plane: Plane | None = None,
    walls: SideWalls | None = None,
) -> Inspection:
    """Inspect the part at a pose, among others that are near. Poses are in the plane, and `frame` is the raw one."""
    image = ImageSampler(frame, plane)
    neighbours = [Neighbour(other, Similarity.of(other_pose)) for other, other_pose in others]
    comparison, surface = _measure_part(image, reference, Similarity.of(pose), neighbours, walls)
    deviations = find_deviations(comparison)
    model_defects = find_defects(comparison, deviations, surface) if reference.tolerance else []
    readings = _read_gauges(comparison) if reference.gauges else ()
    edge_deviation = float(np.abs(deviations.offsets).max()) * comparison.measurement.sampled.cell
    deviation = float(max([edge_deviation, *(defect.deviation for defect in model_defects)]))
    unseen = max(_true_share(deviations.unseen), _true_share(np.isnan(surface.intensities)))

    def millimetres(pixels: float) -> float | None:
        return pixels / reference.px_per_mm if reference.px_per_mm else None

    positions = surface.sampler.pose.map_points(np.array([defect.position for defect in model_defects], complex))
    defects = []
    for defect, position in zip(model_defects, map(image.frame_position, positions), strict=True):
        size = float(defect.size)
        defects.append(Defect(defect.kind, position.real, position.imag, size, float(defect.extent), millimetres(size)))
    passed = not defects and not unseen and all(reading.passed for reading in readings)
    return Inspection(passed, deviation, unseen, tuple(defects), readings, millimetres(deviation))


def _true_share(flags: Flags) -> float:
    """Return the share of the flags that are set, or 0 when there are none."""
    return float(np.count_nonzero(flags) / max(len(flags), 1))


def _measure_part(
    image: ImageSampler,
    reference: Reference,
    pose: Similarity,
    neighbours: Sequence[Neighbour],
    walls: SideWalls | None,
) -> tuple[Comparison, Surface]:
    """Measure the outline and top face. If the quick network leaves doubt, use the thorough one at a better pose."""
    coarse, fine = reference.sampled_outlines[0], reference.sampled_outlines[-1]
    measurement = EdgeMeasurement.of(EdgeSampler.at(image, pose, QUICK_NETWORK, coarse), fine, try_step_edges=True)
    comparison = compare(measurement, reference, neighbours, walls)
    probabilities = comparison.defect_probabilities.sum(axis=0)
    positions = comparison.measurement.sampled.samples.positions
    can_classify = measurement.sampler.has_context or not probabilities.any()  # Measuring a defect takes the network.
    if (
        can_classify
        and comparison.measurement.is_aligned
        and _is_conclusive(positions, probabilities, GOOD_EDGE_PROBABILITY, fine.cell)
    ):
        surface = Surface.of(comparison)
        if _is_conclusive(surface.spots, surface.probabilities, GOOD_SPOT_PROBABILITY, fine.cell):
            return comparison, surface
    if not walls:  # With side walls, the pose must stay that of the top face.
        if measurement.is_aligned:
            pose = measurement.fitted_pose
        elif coarse is fine:
            pose = measurement.consensus_pose()
        else:
            pose = EdgeMeasurement.of(measurement.sampler, coarse).consensus_pose()
    measurement = EdgeMeasurement.of(EdgeSampler.at(image, pose, THOROUGH_NETWORK, fine), fine)
    comparison = compare(measurement if walls else measurement.realigned(), reference, neighbours, walls)
    return comparison, Surface.of(comparison)


def _is_conclusive(positions: ComplexArray, probabilities: Floats, good_threshold: float, cell: float) -> bool:
    """Return whether every point is clearly good, certainly defective, or at the fringe of a certain defect."""
    if probabilities.max(initial=0) < good_threshold:
        return True
    certain = probabilities > CERTAIN_PROBABILITY
    uncertain = (probabilities > good_threshold) & ~certain
    return bool((nearest_points(positions[uncertain], positions[certain])[1] < DEFECT_FRINGE_CELLS * cell).all())


def _read_gauges(comparison: Comparison) -> tuple[GaugeReading, ...]:
    """Read every gauge. The network chooses the intensity step, which is then located at full resolution."""
    reference, measurement = comparison.reference, comparison.measurement
    sampled, sampler = measurement.sampled, measurement.sampler
    outline = reference.outline
    scale = abs(sampler.pose.rotation)
    normals = sampler.pose.map_directions(outline.normals) / scale
    # Sample points that were moved to the lower edge of a side wall lie this many cells outside the outline.
    wall_widths = ((sampled.samples.positions - sampled.outline.positions) / sampled.samples.steps).real
    offsets_px = (wall_widths + measurement.offsets)[reference.sample_indices] * (sampled.cell * scale)
    positions = sampler.pose.map_points(outline.positions) + normals * offsets_px
    sign = 1.0 if sampler.background > sampler.material else -1.0
    edges = sampler.image.edges(positions, normals, GAUGE_SEARCH_CELLS * sampled.cell, sign)
    edges["offset"] += offsets_px
    usable = (comparison.reliable & (np.abs(measurement.offsets) < OUT_OF_RANGE_CELLS))[reference.sample_indices]
    usable &= edges["strength"] > MIN_GAUGE_GRADIENT_SHARE * finite_median(edges["strength"][usable])
    scaled_outline = outline._replace(positions=outline.positions * scale)
    return tuple(gauge.read(scaled_outline, edges, usable) for gauge in reference.gauges)
