"""A part's measured edges, compared with the nominal ones. Lengths are in cells, and positive outwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import probability_beyond
from lineament.edge_network.measurement import EdgeMeasurement
from lineament.edge_network.prediction import EdgeProbabilities
from lineament.edge_network.sample_points import SamplePoints
from lineament.edge_network.sampler import BORDER_CELLS
from lineament.geometry.side_walls import SideWalls
from lineament.geometry.similarity import Similarity
from lineament.inspection.reference import MARGIN_LEVEL, Reference
from lineament.runtime.arrays import ComplexArray, Flags, Floats, finite_median
from lineament.runtime.jit import kernel

GAUGE_ONLY_TOLERANCE_PX = 4.0  # This stands in for the tolerance of a model that has only gauges.
MIN_ON_TOP_SHARE = 0.9  # A part lies on a neighbour when this share of its outline within that neighbour is visible.
SHARP_SPREAD_CELLS = 1.3  # The network predicts a sharp edge with about this spread.
MAX_RELIABLE_SPREAD_CELLS = 3.0  # An offset with a larger spread is not trusted.
MIN_ASPECT_RATIO = 0.25  # A part that is narrower than this share of its length shows no scale in its width.
MIN_WALL_PX = 2.0  # Only a wider side wall has an intensity that can be measured.
WALL_CONTRAST_SHARE = 0.03  # A wall within this share of the contrast from the top face's intensity looks like it.
# An edge may lie at most this many tolerances from the fitted outline, so that a slightly wrong scale hides no defect.
MAX_LOCAL_TOLERANCES = 1.1
BEND_EXPONENT = 12  # A slow bend shows only in the offsets, which count with their probability to this power.
STEP_MARGIN_CELLS = 0.1  # A step edge that is this far short of its limit is good, whatever the network says.

# These are the rows of `Comparison.defect_probabilities`.
EXTRA_MATERIAL = 0
MISSING_MATERIAL = 1
OCCLUDED = 2


class Neighbour(NamedTuple):
    """Another detected part that may overlap the inspected one."""

    reference: Reference
    pose: Similarity


class Comparison(NamedTuple):
    """One part against its reference. From `global_deviations` on, the arrays run along the sample points."""

    measurement: EdgeMeasurement
    reference: Reference
    tolerance: float  # This is in cells.
    occluders: list[Neighbour]  # These neighbours may lie on the part.
    global_deviations: Floats  # This is how far the fitted outline lies outside the nominal one.
    hidden: Flags  # This is true under another detection or a side wall, and outside the frame.
    defect_probabilities: Floats  # The three rows are for extra material, missing material and occlusion.

    @property
    def reliable(self) -> Flags:
        """Return which sample points are visible and have a well-located edge."""
        return np.asarray((self.measurement.spreads < MAX_RELIABLE_SPREAD_CELLS) & ~self.hidden)


def compare(
    measurement: EdgeMeasurement, reference: Reference, neighbours: Sequence[Neighbour], walls: SideWalls | None
) -> Comparison:
    """Compare a measurement with its reference. With `walls`, it must have been made at the pose of the top face."""
    if walls:
        measurement, hidden = _allow_for_walls(measurement, reference, walls)
    else:
        hidden = ~measurement.in_frame
    samples = measurement.sampled.samples
    tolerance = (reference.tolerance or GAUGE_ONLY_TOLERANCE_PX) / reference.cell
    global_deviations = _global_deviations(measurement, tolerance)
    residuals = measurement.offsets - measurement.fitted_offsets
    occluders = []
    for neighbour in neighbours:
        positions = neighbour.pose.unmap_points(measurement.sampler.pose.map_points(samples.positions))
        overlapping = neighbour.reference.mask_levels(positions) >= MARGIN_LEVEL
        in_place = np.abs(residuals + global_deviations) <= tolerance
        in_place &= (measurement.spreads < MAX_RELIABLE_SPREAD_CELLS) & ~hidden & measurement.unoccluded
        if not overlapping.any() or in_place[overlapping].mean() < MIN_ON_TOP_SHARE:
            hidden |= overlapping & ~in_place
            occluders.append(neighbour)
    probabilities = _defect_probabilities(
        measurement.probabilities,
        measurement.fitted_offsets,
        residuals,
        measurement.is_step,
        samples,
        global_deviations,
        tolerance,
    )
    return Comparison(measurement, reference, tolerance, occluders, global_deviations, hidden, probabilities * ~hidden)


@kernel
def _defect_probabilities(
    probabilities: EdgeProbabilities,
    fitted: Floats,
    residuals: Floats,
    is_step: Flags,
    samples: SamplePoints,
    global_deviations: Floats,
    tolerance: float,
) -> Floats:
    """Return three rows: each sample point's probability of extra material, of missing material, and of occlusion."""
    result = np.empty((3, len(global_deviations)))
    for index in range(len(global_deviations)):
        result[OCCLUDED, index] = probabilities.occluded[index, 1]
        before, after = samples.previous[index], samples.next[index]
        for row, side in ((EXTRA_MATERIAL, 1), (MISSING_MATERIAL, -1)):
            limit = min(tolerance - side * global_deviations[index], MAX_LOCAL_TOLERANCES * tolerance)
            local = probability_beyond(probabilities.deviations[index], side * limit, side)
            bend = probability_beyond(probabilities.offsets[index], fitted[index] + side * limit, side)
            probability = max(local, bend**BEND_EXPONENT)
            # Three step edges in a row are more precise than the network, and overrule it.
            if is_step[before] and is_step[index] and is_step[after]:
                residual = side * residuals[index]
                neighbour_residual = max(side * residuals[before], side * residuals[after])
                probability *= residual > limit - STEP_MARGIN_CELLS
                if min(residual, neighbour_residual) > limit:
                    probability = 1.0
                    result[OCCLUDED, index] = 0.0
            result[row, index] = probability * (1 - result[OCCLUDED, index])
    return result


def _global_deviations(measurement: EdgeMeasurement, tolerance: float) -> Floats:
    """Return how far scale, stretch and thickening move each sample point, less half the typical edge's uncertainty."""
    sampled = measurement.sampled
    uncertainty = max(finite_median(measurement.spreads) - SHARP_SPREAD_CELLS, 0)
    *_, thickening, scaling, stretch = measurement.motion.tolist()
    scaling += (abs(measurement.sampler.pose.rotation) - 1) * sampled.radius
    deviations = sampled.jacobian[:, 3:] @ (thickening, scaling, stretch)
    # The fit shares an error of size between both ends, which could hide a part that is simply too long or too wide.
    # What the other dimension does not explain as scale or thickening is therefore moved to one end.
    length, width = sampled.extent
    length_error = (scaling + stretch) * length + 2 * thickening
    width_error = scaling * width + 2 * thickening
    ratio = length / width if width > MIN_ASPECT_RATIO * length else 1.0
    for error, explained, axis in (
        (length_error, (0, width_error, width_error * ratio), sampled.axis),
        (width_error, (0, length_error), 1j * sampled.axis),
    ):
        excess = error - min(max(error, min(explained)), max(explained))
        if abs(excess) > tolerance + 2 * uncertainty:
            deviations += excess / 2 * (sampled.outline.normals / axis).real
    if uncertainty:
        deviations = deviations - deviations.clip(-uncertainty / 2, uncertainty / 2)
    return np.asarray(deviations)


def _allow_for_walls(
    measurement: EdgeMeasurement, reference: Reference, walls: SideWalls
) -> tuple[EdgeMeasurement, Flags]:
    """Return the measurement to use, and which of its sample points are hidden.

    When the side walls look like the top face, the part is measured again at their lower edge.
    """
    sampler, sampled = measurement.sampler, measurement.sampled
    samples = sampled.samples
    pose = sampler.pose

    def is_top(positions: ComplexArray) -> Flags:
        return reference.is_material(pose.unmap_points(positions))

    normals = pose.map_directions(sampled.outline.normals) / abs(pose.rotation)
    widths_px = walls.visible_widths(is_top, pose.map_points(samples.positions), normals)
    wide = widths_px > MIN_WALL_PX
    if not wide.any():
        return measurement, ~measurement.in_frame
    wall_steps = samples.steps * (widths_px / sampled.cell)
    wall_intensity = finite_median(sampler.intensities((samples.positions + wall_steps / 2)[wide]))
    if abs(wall_intensity - sampler.material) > WALL_CONTRAST_SHARE * abs(sampler.contrast):
        return measurement, ~measurement.in_frame
    samples = samples._replace(positions=samples.positions + wall_steps)
    measurement = EdgeMeasurement.of(sampler, sampled._replace(samples=samples))
    # In a hole or a notch, an edge may then lie against the wall of another edge.
    against_wall = walls.covers(is_top, pose.map_points(samples.positions + samples.steps * BORDER_CELLS))
    return measurement, ~measurement.in_frame | against_wall
