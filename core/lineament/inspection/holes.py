"""What is wrong with a hole as a whole."""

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

RIM_CELLS, RIM_CHANCE = 1.5, 0.55  # an opening's edge lies this near to a hole's shape, with this chance on average
NARROWEST_CELLS = 3.0  # of an opening
MATCHING_ROUNDS = 3
SHIFT_STEPS, SHIFT_POINTS = 41, 16  # along each side of the search for a displaced hole, and on its edge


class ModelDefect(NamedTuple):
    """A defect in the pixels of the model."""

    kind: DefectKind
    position: complex
    size: float
    extent: float
    deviation: float  # how far an edge lies from any proper one


class Opening(NamedTuple):
    """A hole's shape, fitted to what the frame shows. Lengths are in pixels."""

    shift: complex
    shrinkage: float
    probability: float  # that the edge lies on it, on average


def hole_defect(comparison: Comparison, found: Deviations, hole: Ring, members: Ints) -> ModelDefect:
    """For a hole whose edge is wrong on many sides: find the opening that stands in for it, if there is one."""
    extent = 2 * float(np.abs(hole.positions - hole.centre).max())
    for shift, shrinkage, probability in _openings(comparison, found, hole, members):
        # A smaller hole has lost the ends of its sides.
        needed = RIM_CHANCE * (1 - max(shrinkage - 2 * abs(shift), 0) / hole.width)
        wide = hole.width - 2 * shrinkage > NARROWEST_CELLS * comparison.measurement.sampled.cell
        if probability > needed and wide and _is_own(comparison, hole, np.array([shift]))[0]:
            kind: DefectKind = "shifted_hole" if abs(shift) > abs(shrinkage) else "hole_size"
            size = abs(shift) + abs(shrinkage)
            return ModelDefect(kind, hole.centre, size, extent + 2 * size, size)
    return ModelDefect("missing_hole", hole.centre, hole.diameter, extent, hole.width / 2)


def fit_opening(sampler: EdgeSampler, ring: SamplePoints) -> Opening:
    """Move and shrink a ring of guests until they lie on the edge of an opening."""
    cell, motion, rows = abs(ring.steps[0]), np.zeros(3), _hole_motions(ring.steps)
    for widest in (OUT_OF_RANGE_CELLS, RIM_CELLS):
        moved = ring.positions + complex(*motion[:2]) * cell + ring.steps * motion[2]
        rooms = (ring.clearances + motion[2] * np.array([1, -2])).clip(2)
        probabilities = sampler.predict(ring._replace(positions=moved, clearances=rooms)).offsets
        offsets, spreads = medians_and_spreads(probabilities)
        step = fit_robustly(
            rows, offsets, np.where(np.abs(offsets) < OUT_OF_RANGE_CELLS, 1, 0.01) / spreads, widest, RIM_CELLS
        )
        motion += step
    probability = float(probabilities_within(probabilities, rows @ step, RIM_CELLS).mean())
    return Opening(complex(*motion[:2]) * cell, float(motion[2]) * cell, probability)


def _hole_motions(strides: ComplexArray) -> Floats:
    return np.ascontiguousarray(motion_jacobian(0 * strides, strides / np.abs(strides))[:, [0, 1, 3]])


def _openings(comparison: Comparison, found: Deviations, hole: Ring, members: Ints) -> Iterator[Opening]:
    """The one that the hole's own readings show, and then the likeliest farther off."""
    samples, cell, measured = (
        comparison.measurement.sampled.samples,
        comparison.measurement.sampled.cell,
        found.measured[members],
    )
    strides, motion = samples.steps[members], np.zeros(3)
    rows, gaps = _hole_motions(strides), found.offsets[members]
    edge = samples.positions[members] + strides * gaps
    for _ in range(MATCHING_ROUNDS):  # a point of the edge soon lies nearer to another of the hole's than to its own
        motion += fit_robustly(rows, gaps, measured * 1.0, max(float(np.abs(gaps).max()), RIM_CELLS), RIM_CELLS)
        moved = hole.positions + (complex(*motion[:2]) + hole.normals * motion[2]) * cell
        position = nearest_points(edge, moved)[0]
        rows, gaps = (
            _hole_motions(hole.normals[position]),
            ((edge - moved[position]) / hole.normals[position]).real / cell,
        )
    probability = float(np.mean(measured & (np.abs(gaps) < RIM_CELLS)))
    yield Opening(complex(*motion[:2]) * cell, float(motion[2]) * cell, probability)

    positions = samples.positions[members] + strides * (comparison.measurement.fitted - comparison.base)[members]
    start = _likeliest_shift(comparison, hole, positions, strides)
    other = fit_opening(
        comparison.measurement.sampler, SamplePoints.along_edge(positions + start, strides, samples.clearances[members])
    )
    yield other._replace(shift=start + other.shift)


def _is_own(comparison: Comparison, hole: Ring, shifts: ComplexArray) -> Flags:
    """Whether each shift leaves a hole within the part, and nearer to its own place than to any other hole's."""
    others = np.array([ring.centre - hole.centre for ring in comparison.reference.outline.rings if ring.hole])
    nearer = np.abs(shifts) <= np.abs(shifts[:, None] - others).min(axis=1)
    return np.asarray(
        nearer & (comparison.reference.solid(hole.centre + shifts) | (np.abs(shifts) < hole.diameter / 2))
    )


def _likeliest_shift(comparison: Comparison, hole: Ring, positions: ComplexArray, strides: ComplexArray) -> complex:
    """The one that puts most contrast on the hole's edge, short of the other holes."""
    sampler, cell = comparison.measurement.sampler, comparison.measurement.sampled.cell
    axis = np.linspace(-1, 1, SHIFT_STEPS) * (hole.diameter + 2 * comparison.tolerance * cell)
    shifts = (axis + 1j * axis[:, None]).ravel()
    shifts = shifts[_is_own(comparison, hole, shifts)]
    some = slice(None, None, max(1, len(positions) // SHIFT_POINTS))
    rim, across = positions[some] + shifts[:, None], strides[some] * max(1.5, (axis[1] - axis[0]) / cell)
    contrast = np.nan_to_num(sampler.intensities(rim + across) - sampler.intensities(rim - across))
    return complex(
        shifts[np.sqrt((contrast * np.sign(sampler.background - sampler.material)).clip(0)).sum(axis=1).argmax()]
    )
