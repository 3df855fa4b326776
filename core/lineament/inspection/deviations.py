"""Finding the chains of an outline that deviate beyond the tolerance, and by how much. Lengths are in cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import OUT_OF_RANGE_CELLS, medians_and_spreads
from lineament.edge_network.sample_points import MAX_DEPTH_CELLS, SamplePoints
from lineament.geometry.nearest import nearest_points
from lineament.geometry.outline import Outline
from lineament.inspection.comparison import (
    EXTRA_MATERIAL,
    MAX_RELIABLE_SPREAD_CELLS,
    MISSING_MATERIAL,
    OCCLUDED,
    Comparison,
)
from lineament.runtime.arrays import Flags, Floats, Ints

PAIR_FAIL_PROBABILITY = 0.4  # Two adjacent sample points fail when both have a higher probability of a defect.
SINGLE_FAIL_PROBABILITY = 0.6  # One point alone needs this probability, because it may be dust.
UNCERTAIN_PROBABILITY = 0.2  # A point with a higher probability of a defect is uncertain.
MIN_UNCERTAIN_POINTS = 6  # A chain of this many uncertain points is too indistinct to pass, and counts as unseen.
CORNER_COS = 0.5  # Two adjacent normals with a smaller cosine between them lie on different sides of a corner.
MIN_CORNER_SHIFT_TOLERANCES = 0.45  # A side that has moved this far can explain a failing point around the corner.
MIN_LOST_TOLERANCES = 1.5  # The offset of an edge that was not found is never cut back to less than this.
SEARCH_STEP_CELLS = 12  # The search for an edge that is out of range advances in steps of this length.
RANGE_MARGIN_CELLS = 2  # That search goes on when the edge is this near to the end of its range, or beyond it.
CLEARANCE_MARGIN_CELLS = 2  # That search ends when it is more than this far past the model's next edge.


class Deviations(NamedTuple):
    """How a part's outline differs from the nominal one. Each array has one entry for each sample point."""

    offsets: Floats  # This is positive for extra material.
    measured: Flags  # This is true where an edge was found.
    defect_chains: list[Ints]  # These are the indices of each chain that lies beyond the tolerance.
    unseen: Flags  # This is true where the edge is hidden, occluded or too indistinct to pass.


def find_deviations(comparison: Comparison) -> Deviations:
    """Return the deviation at each sample point, and the chains that fail."""
    measurement = comparison.measurement
    outline = measurement.sampled.outline
    tolerance = comparison.tolerance
    visible = ~comparison.hidden
    residuals = measurement.residuals
    offsets = (outline.median_filtered(residuals) + comparison.global_deviations) * visible
    result = Deviations(offsets.clip(-tolerance, tolerance), visible, [], ~visible)

    probabilities = comparison.defect_probabilities.sum(axis=0)
    adjacent = np.maximum(probabilities[outline.previous], probabilities[outline.next])
    failing = (probabilities > SINGLE_FAIL_PROBABILITY) | (np.minimum(probabilities, adjacent) > PAIR_FAIL_PROBABILITY)
    uncertain = probabilities > UNCERTAIN_PROBABILITY
    if np.count_nonzero(uncertain) >= MIN_UNCERTAIN_POINTS:
        for chain in outline.runs(uncertain):
            result.unseen[chain] |= len(chain) >= MIN_UNCERTAIN_POINTS and not failing[chain].any()
    if not failing.any():
        return result

    residuals, measured = _search_distant_edges(comparison, residuals)
    offsets = residuals + comparison.global_deviations
    # An edge can lie outside the network's range and still within a wide tolerance.
    failing &= ~(measured & (np.abs(measurement.deviations) > OUT_OF_RANGE_CELLS) & (np.abs(offsets) < tolerance))
    artefacts = _corner_artefacts(outline, offsets, failing, tolerance)
    failing &= ~artefacts
    offsets = offsets * ~artefacts
    causes = comparison.defect_probabilities.argmax(axis=0)
    result.unseen[failing & ((causes == OCCLUDED) | outline.dilated(comparison.hidden))] = True
    failing &= ~result.unseen
    for cause, side in ((EXTRA_MATERIAL, 1), (MISSING_MATERIAL, -1)):
        defective = failing & (causes == cause)
        if not defective.any():
            continue
        displaced = (defective | (side * offsets > tolerance / 2)) & ~result.unseen
        for chain in outline.runs(outline.closed_gaps(displaced)):
            if defective[chain].any():
                depths = np.maximum(side * offsets[chain] * displaced[chain], tolerance * defective[chain])
                result.offsets[chain] = side * depths
                result.defect_chains.append(chain)
    return result._replace(measured=measured)


def _corner_artefacts(outline: Outline, offsets: Floats, failing: Flags, tolerance: float) -> Flags:
    """Return the points beside a corner that fail only because its other side has moved past them, within tolerance."""
    artefacts = np.zeros(len(offsets), bool)
    for other_side, same_side in ((outline.previous, outline.next), (outline.next, outline.previous)):
        at_corner = (outline.normals[other_side] * outline.normals.conj()).real < CORNER_COS
        moved = offsets[other_side] * np.sign(offsets) > MIN_CORNER_SHIFT_TOLERANCES * tolerance
        artefacts |= failing & at_corner & moved & ~failing[other_side] & ~failing[same_side]
    return artefacts


def _search_distant_edges(comparison: Comparison, residuals: Floats) -> tuple[Floats, Flags]:
    """Follow the normals whose edge is out of range. Return the corrected residuals, and where an edge was found."""
    measurement = comparison.measurement
    samples = measurement.sampled.samples
    residuals = residuals.copy()
    distant = np.maximum(np.abs(measurement.deviations), np.abs(measurement.offsets)) > OUT_OF_RANGE_CELLS
    distant &= ~comparison.hidden
    measured = ~distant & ~comparison.hidden
    indices = np.flatnonzero(distant)
    sides = np.sign(residuals[distant])
    for depth in range(SEARCH_STEP_CELLS, MAX_DEPTH_CELLS + SEARCH_STEP_CELLS, SEARCH_STEP_CELLS):
        clearances = samples.clearances[indices, (sides > 0).astype(int)]
        ended = (clearances < depth - CLEARANCE_MARGIN_CELLS) | (depth >= MAX_DEPTH_CELLS)
        residuals[indices[ended]] = (sides * clearances.clip(OUT_OF_RANGE_CELLS))[ended]
        measured[indices[ended]] = False
        indices, sides = indices[~ended], sides[~ended]
        if not len(indices):
            break
        positions = samples.positions[indices] + samples.steps[indices] * (sides * depth)
        queries = SamplePoints.along_edge(positions, samples.steps[indices], (MAX_DEPTH_CELLS, MAX_DEPTH_CELLS))
        offsets, spreads = medians_and_spreads(measurement.sampler.predict(queries).offsets)
        distances = depth + sides * (offsets - measurement.fitted_offsets[indices])
        residuals[indices] = sides * np.maximum(distances, OUT_OF_RANGE_CELLS - 1)
        measured[indices] = (spreads < MAX_RELIABLE_SPREAD_CELLS) & (np.abs(offsets) < OUT_OF_RANGE_CELLS)
        farther = sides * offsets > OUT_OF_RANGE_CELLS - RANGE_MARGIN_CELLS
        indices, sides = indices[farther], sides[farther]
    # Along the side of a missing end, no edge lies on the normal. Such a point deviates as far as the nearest edge.
    found_points = (samples.positions + samples.steps * residuals)[measured]
    lost = distant & ~measured
    distances = nearest_points(samples.positions[lost], found_points)[1] / measurement.sampled.cell
    limits = distances.clip(MIN_LOST_TOLERANCES * comparison.tolerance)
    residuals[lost] = residuals[lost].clip(-limits, limits)
    return residuals, measured
