"""A part's edges as one frame shows them, beside those of its nominal self. Lengths are in cells, outwards."""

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
from lineament.inspection.reference import SURROUND, Reference
from lineament.runtime.arrays import ComplexArray, Flags, Floats, finite_median
from lineament.runtime.jit import kernel

GAUGED_REACH_PX = 4.0  # stands in for the tolerance of a model that has only gauges
ON_TOP_SHARE = 0.9  # of the outline within a neighbour: with this much in sight, the part lies on that one
SHARP_SPREAD, CLEAR_SPREAD = 1.3, 3.0  # of a reading at a plain edge, and the most for one that is trusted
SLENDER_SHARE = 0.25  # of its length: a narrower part's width tells nothing of its scale
WIDE_WALL_PX, LIKE_TOP = 2.0, 0.03  # a wider one shows whether it looks like the top, to this share of the contrast
LOCAL_FACTOR = 1.1  # times the tolerance, from the fitted outline: a scale that is slightly off hides no defect
BEND_POWER = 12  # a slow bend shows only in the offsets, which count as their chance to this power
PLAIN_SLACK = 0.1  # a plain step that is this much short of its limit is within it, whatever was read
EXTRA, MISSING, OCCLUDED = range(3)  # the rows of the suspicions


class Neighbour(NamedTuple):
    reference: Reference
    pose: Similarity


class Comparison(NamedTuple):
    """From `base` on, arrays run along the readings."""

    measurement: EdgeMeasurement
    reference: Reference
    tolerance: float
    occluders: list[Neighbour]  # that may lie on the part
    base: Floats  # how far the outline that fits best lies beyond the nominal one
    hidden: Flags  # by another detection, or outside the frame
    defect_probabilities: Floats  # the chance of each thing that may be amiss

    @property
    def clear(self) -> Flags:
        return np.asarray((self.measurement.spreads < CLEAR_SPREAD) & ~self.hidden)


def compare(
    measurement: EdgeMeasurement, reference: Reference, neighbours: Sequence[Neighbour], sides: SideWalls | None
) -> Comparison:
    """With `sides`, the sight must be from the pose of the top face."""
    measurement, hidden = (
        _behind_walls(measurement, reference, sides) if sides else (measurement, ~measurement.in_frame)
    )
    tolerance, covers = (reference.tolerance or GAUGED_REACH_PX) / reference.cell, []
    base = _beyond_nominal(measurement, tolerance)
    for other, position in neighbours:
        within = (
            other.body(
                position.unmap_points(measurement.sampler.pose.map_points(measurement.sampled.samples.positions))
            )
            >= SURROUND
        )
        in_place = (measurement.spreads < CLEAR_SPREAD) & (
            np.abs(measurement.offsets - measurement.fitted + base) <= tolerance
        )
        in_place &= ~hidden & measurement.unoccluded
        if not within.any() or in_place[within].mean() < ON_TOP_SHARE:
            hidden |= within & ~in_place
            covers.append(Neighbour(other, position))
    measures = (
        measurement.probabilities,
        measurement.fitted,
        measurement.offsets - measurement.fitted,
        measurement.is_step,
        measurement.sampled.samples,
    )
    return Comparison(
        measurement, reference, tolerance, covers, base, hidden, _suspicions(*measures, base, tolerance) * ~hidden
    )


@kernel
def _suspicions(
    probabilities: EdgeProbabilities,
    fitted: Floats,
    residuals: Floats,
    plain: Flags,
    samples: SamplePoints,
    base: Floats,
    tolerance: float,
) -> Floats:
    found = np.empty((3, len(base)))
    for index in range(len(base)):
        found[OCCLUDED, index], before, after = (
            probabilities.occluded[index, 1],
            samples.previous[index],
            samples.next[index],
        )
        for row, side in ((EXTRA, 1), (MISSING, -1)):
            limit = min(tolerance - side * base[index], LOCAL_FACTOR * tolerance)
            local = probability_beyond(probabilities.deviations[index], side * limit, side)
            probability = max(
                local,
                probability_beyond(probabilities.offsets[index], fitted[index] + side * limit, side) ** BEND_POWER,
            )
            if plain[before] and plain[index] and plain[after]:
                own, first, last = side * residuals[index], side * residuals[before], side * residuals[after]
                probability *= own > limit - PLAIN_SLACK
                if min(own, max(first, last)) > limit:
                    probability, found[OCCLUDED, index] = 1.0, 0.0
            found[row, index] = probability * (1 - found[OCCLUDED, index])
    return found


def _beyond_nominal(measurement: EdgeMeasurement, tolerance: float) -> Floats:
    """Scale, stretch and thickness all count as deviation, less half of how vague the typical edge is."""
    sampled, doubt = measurement.sampled, max(finite_median(measurement.spreads) - SHARP_SPREAD, 0)
    *_, growth, zoom, chain = measurement.motion.tolist()
    zoom += (abs(measurement.sampler.pose.rotation) - 1) * sampled.radius
    base = sampled.jacobian[:, 3:] @ (growth, zoom, chain)
    # A wrong scale or thickness is shared by both ends. A part that is simply too long or too wide is not to hide so.
    length, width = sampled.extent
    longer, wider = (zoom + chain) * length + 2 * growth, zoom * width + 2 * growth
    ratio = length / width if width > SLENDER_SHARE * length else 1.0
    for gain, others, axis in (
        (longer, (0, wider, wider * ratio), sampled.axis),
        (wider, (0, longer), 1j * sampled.axis),
    ):
        excess = gain - min(max(gain, min(others)), max(others))
        if abs(excess) > tolerance + 2 * doubt:
            base += excess / 2 * (sampled.outline.normals / axis).real
    return np.asarray(base - base.clip(-doubt / 2, doubt / 2) if doubt else base)


def _behind_walls(
    measurement: EdgeMeasurement, reference: Reference, sides: SideWalls
) -> tuple[EdgeMeasurement, Flags]:
    """Where the walls look like the top, the part is measured at their foot. Also gives the hidden readings."""
    sampled, samples, pose = measurement.sampled, measurement.sampled.samples, measurement.sampler.pose

    def is_top(positions: ComplexArray) -> Flags:
        return reference.solid(pose.unmap_points(positions))

    normals = pose.map_directions(sampled.outline.normals) / abs(pose.rotation)
    widths = sides.visible_widths(is_top, pose.map_points(samples.positions), normals)
    lifts, wide = widths / sampled.cell, widths > WIDE_WALL_PX
    sampler, middles = measurement.sampler, (samples.positions + samples.steps * lifts / 2)[wide]
    if not wide.any() or abs(finite_median(sampler.intensities(middles)) - sampler.material) > LIKE_TOP * abs(
        sampler.background - sampler.material
    ):
        return measurement, ~measurement.in_frame
    samples = samples._replace(positions=samples.positions + samples.steps * lifts)
    measurement = EdgeMeasurement.of(measurement.sampler, sampled._replace(samples=samples))
    # In a hole or a notch, an edge may then lie before the wall of another.
    return measurement, ~measurement.in_frame | sides.covers(
        is_top, pose.map_points(samples.positions + samples.steps * BORDER_CELLS)
    )
