"""What is wrong with a hole as a whole."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lineament.arrays import Flags, Floats, Ints, Places
from lineament.inspection.gaze import Gaze
from lineament.inspection.kernels import fit, motions
from lineament.inspection.odds import FAR, chances_below, middles
from lineament.inspection.outline import Ring
from lineament.inspection.survey import Survey
from lineament.records import DefectKind

RIM_CELLS, RIM_CHANCE = 1.5, 0.55  # an opening's edge lies this near to a hole's shape, with this chance on average
NARROWEST_CELLS = 4.0  # of an opening
SHIFT_STEPS, SHIFT_POINTS = 41, 16  # along each side of the search for a displaced hole, and on its edge


class Flaw(NamedTuple):
    """A defect in the pixels of the plane."""

    kind: DefectKind
    place: complex
    size: float
    extent: float
    deviation: float  # px: how far an edge lies from any proper one


class Opening(NamedTuple):
    """A hole's shape, fitted to what the frame shows. Lengths are in cells."""

    shift: complex
    shrinkage: float
    chance: float  # that the edge lies on it, on average


def hole_flaw(survey: Survey, hole: Ring, members: Ints) -> Flaw:
    """For a hole whose edge is wrong on many sides: find the opening that stands in for it, if there is one."""
    cell, strides = survey.course.cell, survey.strides[members]
    places = survey.places[members] + strides * (survey.fitted - survey.base)[members]
    centre = complex(survey.placing.placed(np.array([hole.centre]))[0])
    extent = 2 * float(np.abs(hole.places - hole.centre).max())
    for start in _likely_shifts(survey, hole, places, strides):
        found = opening(survey.gaze, places + start, strides, survey.course.rooms[members])
        moved, shrinkage = start + found.shift * cell, found.shrinkage * cell
        # A smaller hole has lost the ends of its sides.
        needed = RIM_CHANCE * (1 - max(shrinkage - 2 * abs(moved), 0) / hole.width)
        wide = hole.width - 2 * shrinkage > NARROWEST_CELLS * cell
        if found.chance > needed and wide and _is_own(survey, hole, np.array([moved]))[0]:
            kind: DefectKind = "shifted_hole" if abs(moved) > abs(shrinkage) else "hole_size"
            size = abs(moved) + abs(shrinkage)
            return Flaw(kind, centre, size, extent + 2 * size, size)
    return Flaw("missing_hole", centre, hole.diameter, extent, hole.width / 2)


def opening(gaze: Gaze, places: Places, strides: Places, rooms: Floats) -> Opening:
    """Move and shrink a ring of points until they lie on the edge of an opening."""
    cell, motion = abs(strides[0]), np.zeros(3)
    rows = np.ascontiguousarray(motions(0 * places, strides / cell)[:, [0, 1, 3]])
    for widest in (FAR, 3.0, RIM_CELLS):
        moved = places + complex(*motion[:2]) * cell + strides * motion[2]
        odds = gaze.odds_at(moved, strides, (rooms + motion[2] * np.array([1, -2])).clip(2))
        offsets, spreads = middles(odds)
        step = fit(rows, offsets, np.where(np.abs(offsets) < FAR, 1, 0.01) / spreads, widest, RIM_CELLS)
        motion += step
    inner, outer = chances_below(odds, rows @ step + np.array([[-RIM_CELLS], [RIM_CELLS]]))
    chance = float(np.mean((outer - inner) * (np.abs(offsets) < FAR)))
    return Opening(complex(*motion[:2]), float(motion[2]), chance)


def _is_own(survey: Survey, hole: Ring, shifts: Places) -> Flags:
    """Whether each shift leaves a hole within the part, and nearer to its own place than to any other hole's."""
    others = np.array([ring.centre - hole.centre for ring in survey.reference.outline.rings if ring.hole])
    nearest = np.abs(shifts) <= np.abs(shifts[:, None] - survey.placing.turned(others)).min(axis=1)
    points = survey.placing.taken_back(survey.placing.placed(np.array([hole.centre])) + shifts)
    return np.asarray(nearest & (survey.reference.solid(points) | (np.abs(shifts) < hole.diameter / 2)))


def _likely_shifts(survey: Survey, hole: Ring, places: Places, strides: Places) -> Iterator[complex]:
    """None at all, and then the one that puts most contrast on the hole's edge, short of the other holes."""
    yield 0j
    gaze, cell = survey.gaze, survey.course.cell
    axis = np.linspace(-1, 1, SHIFT_STEPS) * (hole.diameter + 2 * survey.tolerance * cell)
    shifts = (axis + 1j * axis[:, None]).ravel()
    shifts = shifts[_is_own(survey, hole, shifts)]
    some = slice(None, None, max(1, len(places) // SHIFT_POINTS))
    rim, across = places[some] + shifts[:, None], strides[some] * max(1.5, (axis[1] - axis[0]) / cell)
    contrast = np.nan_to_num(gaze.view.tones(rim + across) - gaze.view.tones(rim - across))
    yield complex(shifts[np.sqrt((contrast * np.sign(gaze.ground - gaze.face)).clip(0)).sum(axis=1).argmax()])
