"""What is wrong with a hole as a whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import FAR, chances_within, middles
from lineament.edge_network.sample_points import Trail
from lineament.edge_network.sampler import Gaze
from lineament.geometry.least_squares import fit, motions
from lineament.geometry.nearest import nearest
from lineament.geometry.outline import Ring
from lineament.inspection.comparison import Survey
from lineament.inspection.deviations import Deviations
from lineament.records import DefectKind
from lineament.runtime.arrays import Flags, Floats, Ints, Places

RIM_CELLS, RIM_CHANCE = 1.5, 0.55  # an opening's edge lies this near to a hole's shape, with this chance on average
NARROWEST_CELLS = 3.0  # of an opening
MATCHING_ROUNDS = 3
SHIFT_STEPS, SHIFT_POINTS = 41, 16  # along each side of the search for a displaced hole, and on its edge


class Flaw(NamedTuple):
    """A defect in the pixels of the model."""

    kind: DefectKind
    place: complex
    size: float
    extent: float
    deviation: float  # how far an edge lies from any proper one


class Opening(NamedTuple):
    """A hole's shape, fitted to what the frame shows. Lengths are in pixels."""

    shift: complex
    shrinkage: float
    chance: float  # that the edge lies on it, on average


def hole_flaw(survey: Survey, found: Deviations, hole: Ring, members: Ints) -> Flaw:
    """For a hole whose edge is wrong on many sides: find the opening that stands in for it, if there is one."""
    extent = 2 * float(np.abs(hole.places - hole.centre).max())
    for shift, shrinkage, chance in _openings(survey, found, hole, members):
        # A smaller hole has lost the ends of its sides.
        needed = RIM_CHANCE * (1 - max(shrinkage - 2 * abs(shift), 0) / hole.width)
        wide = hole.width - 2 * shrinkage > NARROWEST_CELLS * survey.sight.course.cell
        if chance > needed and wide and _is_own(survey, hole, np.array([shift]))[0]:
            kind: DefectKind = "shifted_hole" if abs(shift) > abs(shrinkage) else "hole_size"
            size = abs(shift) + abs(shrinkage)
            return Flaw(kind, hole.centre, size, extent + 2 * size, size)
    return Flaw("missing_hole", hole.centre, hole.diameter, extent, hole.width / 2)


def opening(gaze: Gaze, ring: Trail) -> Opening:
    """Move and shrink a ring of guests until they lie on the edge of an opening."""
    cell, motion, rows = abs(ring.strides[0]), np.zeros(3), _hole_motions(ring.strides)
    for widest in (FAR, RIM_CELLS):
        moved = ring.places + complex(*motion[:2]) * cell + ring.strides * motion[2]
        rooms = (ring.rooms + motion[2] * np.array([1, -2])).clip(2)
        odds = gaze.odds(ring._replace(places=moved, rooms=rooms)).offsets
        offsets, spreads = middles(odds)
        step = fit(rows, offsets, np.where(np.abs(offsets) < FAR, 1, 0.01) / spreads, widest, RIM_CELLS)
        motion += step
    chance = float(chances_within(odds, rows @ step, RIM_CELLS).mean())
    return Opening(complex(*motion[:2]) * cell, float(motion[2]) * cell, chance)


def _hole_motions(strides: Places) -> Floats:
    return np.ascontiguousarray(motions(0 * strides, strides / np.abs(strides))[:, [0, 1, 3]])


def _openings(survey: Survey, found: Deviations, hole: Ring, members: Ints) -> Iterator[Opening]:
    """The one that the hole's own readings show, and then the likeliest farther off."""
    trail, cell, measured = survey.sight.course.trail, survey.sight.course.cell, found.measured[members]
    strides, motion = trail.strides[members], np.zeros(3)
    rows, gaps = _hole_motions(strides), found.offsets[members]
    edge = trail.places[members] + strides * gaps
    for _ in range(MATCHING_ROUNDS):  # a point of the edge soon lies nearer to another of the hole's than to its own
        motion += fit(rows, gaps, measured * 1.0, max(float(np.abs(gaps).max()), RIM_CELLS), RIM_CELLS)
        moved = hole.places + (complex(*motion[:2]) + hole.normals * motion[2]) * cell
        at = nearest(edge, moved)[0]
        rows, gaps = _hole_motions(hole.normals[at]), ((edge - moved[at]) / hole.normals[at]).real / cell
    chance = float(np.mean(measured & (np.abs(gaps) < RIM_CELLS)))
    yield Opening(complex(*motion[:2]) * cell, float(motion[2]) * cell, chance)

    places = trail.places[members] + strides * (survey.sight.fitted - survey.base)[members]
    start = _likeliest_shift(survey, hole, places, strides)
    other = opening(survey.sight.gaze, Trail.of_guests(places + start, strides, trail.rooms[members]))
    yield other._replace(shift=start + other.shift)


def _is_own(survey: Survey, hole: Ring, shifts: Places) -> Flags:
    """Whether each shift leaves a hole within the part, and nearer to its own place than to any other hole's."""
    others = np.array([ring.centre - hole.centre for ring in survey.reference.outline.rings if ring.hole])
    nearer = np.abs(shifts) <= np.abs(shifts[:, None] - others).min(axis=1)
    return np.asarray(nearer & (survey.reference.solid(hole.centre + shifts) | (np.abs(shifts) < hole.diameter / 2)))


def _likeliest_shift(survey: Survey, hole: Ring, places: Places, strides: Places) -> complex:
    """The one that puts most contrast on the hole's edge, short of the other holes."""
    gaze, cell = survey.sight.gaze, survey.sight.course.cell
    axis = np.linspace(-1, 1, SHIFT_STEPS) * (hole.diameter + 2 * survey.tolerance * cell)
    shifts = (axis + 1j * axis[:, None]).ravel()
    shifts = shifts[_is_own(survey, hole, shifts)]
    some = slice(None, None, max(1, len(places) // SHIFT_POINTS))
    rim, across = places[some] + shifts[:, None], strides[some] * max(1.5, (axis[1] - axis[0]) / cell)
    contrast = np.nan_to_num(gaze.tones(rim + across) - gaze.tones(rim - across))
    return complex(shifts[np.sqrt((contrast * np.sign(gaze.ground - gaze.face)).clip(0)).sum(axis=1).argmax()])
