"""Deciding whether one of the model's holes is shifted, has the wrong size, or is missing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import OUT_OF_RANGE_CELLS, medians_and_spreads, probabilities_within
from lineament.edge_network.sample_points import SamplePoints
from lineament.edge_network.sampler import EdgeSampler
from lineament.geometry.least_squares import fit_robustly, motion_jacobian
from lineament.geometry.nearest import nearest_points
from lineament.geometry.outline import Ring
from lineament.inspection.comparison import Comparison
from lineament.inspection.deviations import Deviations
from lineament.records import DefectKind
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Ints

INLIER_CELLS = 1.5  # An edge within this distance of a hole's fitted shape lies on it.
MIN_OPENING_PROBABILITY = 0.55  # An opening matches a hole when its edge lies on the shape with this mean probability.
MIN_OPENING_CELLS = 3.0  # An opening must be wider than this.
MIN_CLEARANCE_CELLS = 2  # The network is never told of a smaller clearance around a query point.
OUT_OF_RANGE_WEIGHT = 0.01  # An edge that is out of range has this relative weight in the fit of an opening.
ICP_ROUNDS = 3  # A hole's shape is matched to the measured edge by this many rounds of iterative closest points.
SHIFT_GRID_STEPS = 41  # The search for a displaced hole tries this many shifts along each axis.
SHIFT_SEARCH_POINTS = 16  # That search scores each shift at about this many points of the hole's edge.
MIN_CONTRAST_DISTANCE_CELLS = 1.5  # That search samples the intensity at least this far to each side of the edge.


class ModelDefect(NamedTuple):
    """A defect, in the pixels of the model."""

    kind: DefectKind
    position: complex
    size: float
    extent: float  # This is the diameter of the affected region.
    deviation: float  # This is how far its edge lies from the nearest nominal one.


class Opening(NamedTuple):
    """A hole's shape, fitted to what the frame shows. Lengths are in pixels."""

    shift: complex
    shrinkage: float  # The edge has moved this far into the hole on every side.
    probability: float  # This is the mean probability that the edge lies on the fitted shape.


def hole_defect(comparison: Comparison, deviations: Deviations, hole: Ring, indices: Ints) -> ModelDefect:
    """Return the defect of a hole whose edge is out of place on many sides. It is missing if no opening matches it."""
    extent = 2 * float(np.abs(hole.positions - hole.centre).max())
    for shift, shrinkage, probability in _candidate_openings(comparison, deviations, hole, indices):
        # A smaller hole has lost the ends of its sides, so less of its shape can match.
        threshold = MIN_OPENING_PROBABILITY * (1 - max(shrinkage - 2 * abs(shift), 0) / hole.width)
        wide_enough = hole.width - 2 * shrinkage > MIN_OPENING_CELLS * comparison.measurement.sampled.cell
        if probability > threshold and wide_enough and _is_plausible_shift(comparison, hole, np.array([shift]))[0]:
            kind: DefectKind = "shifted_hole" if abs(shift) > abs(shrinkage) else "hole_size"
            size = abs(shift) + abs(shrinkage)
            return ModelDefect(kind, hole.centre, size, extent + 2 * size, size)
    return ModelDefect("missing_hole", hole.centre, hole.diameter, extent, hole.width / 2)


def fit_opening(sampler: EdgeSampler, ring: SamplePoints) -> Opening:
    """Shift and shrink a ring of query points until they lie on the edge of an opening."""
    cell = abs(ring.steps[0])
    jacobian = _hole_jacobian(ring.steps)
    motion = np.zeros(3)
    for inlier_width in (OUT_OF_RANGE_CELLS, INLIER_CELLS):
        positions = ring.positions + complex(*motion[:2]) * cell + ring.steps * motion[2]
        clearances = (ring.clearances + motion[2] * np.array([1, -2])).clip(MIN_CLEARANCE_CELLS)
        probabilities = sampler.predict(ring._replace(positions=positions, clearances=clearances)).offsets
        offsets, spreads = medians_and_spreads(probabilities)
        weights = np.where(np.abs(offsets) < OUT_OF_RANGE_CELLS, 1, OUT_OF_RANGE_WEIGHT) / spreads
        step = fit_robustly(jacobian, offsets, weights, inlier_width, INLIER_CELLS)
        motion += step
    probability = float(probabilities_within(probabilities, jacobian @ step, INLIER_CELLS).mean())
    return Opening(complex(*motion[:2]) * cell, float(motion[2]) * cell, probability)


def _hole_jacobian(normals: ComplexArray) -> Floats:
    """Return how a shift in x, a shift in y and a shrinkage move a hole's edge along normals of any length."""
    return np.ascontiguousarray(motion_jacobian(0 * normals, normals / np.abs(normals))[:, [0, 1, 3]])


def _candidate_openings(comparison: Comparison, deviations: Deviations, hole: Ring, indices: Ints) -> Iterator[Opening]:
    """Yield the opening that the hole's own sample points show, and then the best one from a wider search."""
    measurement = comparison.measurement
    samples = measurement.sampled.samples
    cell = measurement.sampled.cell
    measured = deviations.measured[indices]
    steps = samples.steps[indices]
    jacobian = _hole_jacobian(steps)
    residuals = deviations.offsets[indices]
    edge = samples.positions[indices] + steps * residuals
    motion = np.zeros(3)
    for _ in range(ICP_ROUNDS):  # As the shape moves, an edge point comes nearer to another of its points.
        inlier_width = max(float(np.abs(residuals).max()), INLIER_CELLS)
        motion += fit_robustly(jacobian, residuals, measured * 1.0, inlier_width, INLIER_CELLS)
        moved = hole.positions + (complex(*motion[:2]) + hole.normals * motion[2]) * cell
        nearest = nearest_points(edge, moved)[0]
        jacobian = _hole_jacobian(hole.normals[nearest])
        residuals = ((edge - moved[nearest]) / hole.normals[nearest]).real / cell
    probability = float(np.mean(measured & (np.abs(residuals) < INLIER_CELLS)))
    yield Opening(complex(*motion[:2]) * cell, float(motion[2]) * cell, probability)

    nominal = samples.positions[indices] + steps * (measurement.fitted_offsets - comparison.global_deviations)[indices]
    shift = _best_contrast_shift(comparison, hole, nominal, steps)
    queries = SamplePoints.along_edge(nominal + shift, steps, samples.clearances[indices])
    opening = fit_opening(measurement.sampler, queries)
    yield opening._replace(shift=shift + opening.shift)


def _is_plausible_shift(comparison: Comparison, hole: Ring, shifts: ComplexArray) -> Flags:
    """Return whether each shift leaves a hole within the part, and nearer to its own place than to another hole's."""
    reference = comparison.reference
    hole_offsets = np.array([ring.centre - hole.centre for ring in reference.outline.rings if ring.hole])
    own_is_nearest = np.abs(shifts) <= np.abs(shifts[:, None] - hole_offsets).min(axis=1)
    within_part = reference.is_material(hole.centre + shifts) | (np.abs(shifts) < hole.diameter / 2)
    return np.asarray(own_is_nearest & within_part)


def _best_contrast_shift(comparison: Comparison, hole: Ring, positions: ComplexArray, steps: ComplexArray) -> complex:
    """Search a grid of plausible shifts, and return the one that puts the most contrast across the hole's edge."""
    sampler = comparison.measurement.sampler
    cell = comparison.measurement.sampled.cell
    axis = np.linspace(-1, 1, SHIFT_GRID_STEPS) * (hole.diameter + 2 * comparison.tolerance * cell)
    shifts = (axis + 1j * axis[:, None]).ravel()
    shifts = shifts[_is_plausible_shift(comparison, hole, shifts)]
    subset = slice(None, None, max(1, len(positions) // SHIFT_SEARCH_POINTS))
    edge = positions[subset] + shifts[:, None]
    across = steps[subset] * max(MIN_CONTRAST_DISTANCE_CELLS, (axis[1] - axis[0]) / cell)
    contrasts = np.nan_to_num(sampler.intensities(edge + across) - sampler.intensities(edge - across))
    scores = np.sqrt((contrasts * np.sign(sampler.contrast)).clip(0)).sum(axis=1)
    return complex(shifts[scores.argmax()])
