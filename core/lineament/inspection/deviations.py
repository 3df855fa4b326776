"""Which stretches of an outline stray beyond the tolerance, and how far. Lengths are in cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import OUT_OF_RANGE_CELLS, medians_and_spreads
from lineament.edge_network.sample_points import MAX_DEPTH_CELLS, SamplePoints
from lineament.geometry.nearest import nearest_points
from lineament.geometry.outline import Outline
from lineament.inspection.comparison import CLEAR_SPREAD, EXTRA, MISSING, OCCLUDED, Comparison
from lineament.runtime.arrays import Flags, Floats, Ints

FAILING_CHANCE, LONE_CHANCE = 0.4, 0.6  # of two readings side by side; and of one alone, which may be dust
DOUBTFUL_CHANCE, DOUBTFUL_READINGS = 0.2, 6  # so many in a row are too indistinct to pass
CORNER_COS, PASSING_SHARE = 0.5, 0.45  # between the normals of two sides; of the tolerance
LOST_FACTOR = 1.5  # times the tolerance: the least that is reported of an edge which is nowhere to be found
FOLLOWING = 12  # cells from one look for a far edge to the next


class Deviations(NamedTuple):
    offsets: Floats  # positive for extra material
    measured: Flags  # an edge was found there
    defects: list[Ints]  # the stretches that are beyond the tolerance
    unseen: Flags


def deviations(comparison: Comparison) -> Deviations:
    outline, tolerance, shown = comparison.measurement.sampled.outline, comparison.tolerance, ~comparison.hidden
    local, probabilities = comparison.measurement.residuals, comparison.defect_probabilities
    offsets = (outline.median_filtered(local) + comparison.base) * shown
    found = Deviations(offsets.clip(-tolerance, tolerance), shown, [], ~shown)
    against = probabilities.sum(axis=0)
    company = np.maximum(against[outline.previous], against[outline.next])
    failing = (against > LONE_CHANCE) | (np.minimum(against, company) > FAILING_CHANCE)
    if np.count_nonzero(doubtful := against > DOUBTFUL_CHANCE) >= DOUBTFUL_READINGS:
        for run in outline.runs(doubtful):
            found.unseen[run] |= len(run) >= DOUBTFUL_READINGS and not failing[run].any()
    if not failing.any():
        return found

    local, measured = _followed(comparison, local)
    offsets = local + comparison.base
    allowed = (
        measured & (np.abs(comparison.measurement.deviations) > OUT_OF_RANGE_CELLS) & (np.abs(offsets) < tolerance)
    )  # though out of reach
    excused = _passed_by(outline, offsets, failing & ~allowed, tolerance)
    failing, offsets = failing & ~allowed & ~excused, offsets * ~excused
    causes = probabilities.argmax(axis=0)
    found.unseen[failing & ((causes == OCCLUDED) | outline.dilated(comparison.hidden))] = True
    failing &= ~found.unseen
    for cause, side in ((EXTRA, 1), (MISSING, -1)):
        guilty = failing & (causes == cause)
        astray = (guilty | (side * offsets > tolerance / 2)) & ~found.unseen
        for run in outline.runs(outline.closed_gaps(astray)) if guilty.any() else ():
            if guilty[run].any():
                found.defects.append(run)
                found.offsets[run] = side * np.maximum(side * offsets[run] * astray[run], tolerance * guilty[run])
    return found._replace(measured=measured)


def _passed_by(outline: Outline, offsets: Floats, failing: Flags, tolerance: float) -> Flags:
    """Readings by a corner whose other side has strayed past them, though within the tolerance."""
    excused = np.zeros(len(offsets), bool)
    for round_corner, along in ((outline.previous, outline.next), (outline.next, outline.previous)):
        cornered = (outline.normals[round_corner] * outline.normals.conj()).real < CORNER_COS
        moved = offsets[round_corner] * np.sign(offsets) > PASSING_SHARE * tolerance
        excused |= failing & cornered & moved & ~failing[round_corner] & ~failing[along]
    return excused


def _followed(comparison: Comparison, local: Floats) -> tuple[Floats, Flags]:
    """The offsets from the fitted outline with far edges looked for farther off, and where an edge was found."""
    measurement, samples, offsets = comparison.measurement, comparison.measurement.sampled.samples, local.copy()
    far = (
        np.maximum(np.abs(measurement.deviations), np.abs(measurement.offsets)) > OUT_OF_RANGE_CELLS
    ) & ~comparison.hidden
    position, sides, measured = np.flatnonzero(far), np.sign(local[far]), ~far & ~comparison.hidden
    for depth in range(FOLLOWING, MAX_DEPTH_CELLS + FOLLOWING, FOLLOWING):
        rooms = samples.clearances[position, (sides > 0).astype(int)]
        ended = (rooms < depth - 2) | (depth >= MAX_DEPTH_CELLS)
        offsets[position[ended]], measured[position[ended]] = (sides * rooms.clip(OUT_OF_RANGE_CELLS))[ended], False
        position, sides = position[~ended], sides[~ended]
        if not len(position):
            break
        positions = samples.positions[position] + samples.steps[position] * (sides * depth)
        queries = SamplePoints.along_edge(positions, samples.steps[position], (MAX_DEPTH_CELLS, MAX_DEPTH_CELLS))
        further, spreads = medians_and_spreads(measurement.sampler.predict(queries).offsets)
        offsets[position] = sides * np.maximum(
            depth + sides * (further - measurement.fitted[position]), OUT_OF_RANGE_CELLS - 1
        )
        measured[position] = (spreads < CLEAR_SPREAD) & (np.abs(further) < OUT_OF_RANGE_CELLS)
        position, sides = (each[sides * further > OUT_OF_RANGE_CELLS - 2] for each in (position, sides))
    # Along the side of a lost end no edge lies on the normal. Such a point strays only as far as the nearest edge.
    known, lost = (samples.positions + samples.steps * offsets)[measured], far & ~measured
    most = (nearest_points(samples.positions[lost], known)[1] / measurement.sampled.cell).clip(
        LOST_FACTOR * comparison.tolerance
    )
    offsets[lost] = offsets[lost].clip(-most, most)
    return offsets, measured
