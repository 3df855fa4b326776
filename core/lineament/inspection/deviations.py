"""Which stretches of an outline stray beyond the tolerance, and how far. Lengths are in cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import FAR, middles
from lineament.edge_network.sample_points import DEEPEST, Trail
from lineament.geometry.nearest import nearest
from lineament.geometry.outline import Outline
from lineament.inspection.comparison import CLEAR_SPREAD, COVERED, EXTRA, MISSING, Survey
from lineament.runtime.arrays import Flags, Floats, Ints

FAILING_CHANCE, LONE_CHANCE = 0.4, 0.6  # of two readings side by side; and of one alone, which may be dust
DOUBTFUL_CHANCE, DOUBTFUL_READINGS = 0.2, 6  # so many in a row are too indistinct to pass
CORNER_COS, PASSING_SHARE = 0.5, 0.45  # between the normals of two sides; of the tolerance
LOST_FACTOR = 1.5  # times the tolerance: the least that is reported of an edge which is nowhere to be found
FOLLOWING = 12  # cells from one look for a far edge to the next


class Deviations(NamedTuple):
    offsets: Floats  # positive for extra material
    measured: Flags  # an edge was found there
    flaws: list[Ints]  # the stretches that are beyond the tolerance
    unseen: Flags


def deviations(survey: Survey) -> Deviations:
    outline, tolerance, shown = survey.sight.course.read, survey.tolerance, ~survey.hidden
    local, chances = survey.sight.residuals, survey.suspicions
    offsets = (outline.smoothed(local) + survey.base) * shown
    found = Deviations(offsets.clip(-tolerance, tolerance), shown, [], ~shown)
    against = chances.sum(axis=0)
    company = np.maximum(against[outline.before], against[outline.after])
    failing = (against > LONE_CHANCE) | (np.minimum(against, company) > FAILING_CHANCE)
    if np.count_nonzero(doubtful := against > DOUBTFUL_CHANCE) >= DOUBTFUL_READINGS:
        for run in outline.runs(doubtful):
            found.unseen[run] |= len(run) >= DOUBTFUL_READINGS and not failing[run].any()
    if not failing.any():
        return found

    local, measured = _followed(survey, local)
    offsets = local + survey.base
    allowed = measured & (np.abs(survey.sight.strays) > FAR) & (np.abs(offsets) < tolerance)  # though out of reach
    excused = _passed_by(outline, offsets, failing & ~allowed, tolerance)
    failing, offsets = failing & ~allowed & ~excused, offsets * ~excused
    causes = chances.argmax(axis=0)
    found.unseen[failing & ((causes == COVERED) | outline.widened(survey.hidden))] = True
    failing &= ~found.unseen
    for cause, side in ((EXTRA, 1), (MISSING, -1)):
        guilty = failing & (causes == cause)
        astray = (guilty | (side * offsets > tolerance / 2)) & ~found.unseen
        for run in outline.runs(outline.bridged(astray)) if guilty.any() else ():
            if guilty[run].any():
                found.flaws.append(run)
                found.offsets[run] = side * np.maximum(side * offsets[run] * astray[run], tolerance * guilty[run])
    return found._replace(measured=measured)


def _passed_by(outline: Outline, offsets: Floats, failing: Flags, tolerance: float) -> Flags:
    """Readings by a corner whose other side has strayed past them, though within the tolerance."""
    excused = np.zeros(len(offsets), bool)
    for round_corner, along in ((outline.before, outline.after), (outline.after, outline.before)):
        cornered = (outline.normals[round_corner] * outline.normals.conj()).real < CORNER_COS
        moved = offsets[round_corner] * np.sign(offsets) > PASSING_SHARE * tolerance
        excused |= failing & cornered & moved & ~failing[round_corner] & ~failing[along]
    return excused


def _followed(survey: Survey, local: Floats) -> tuple[Floats, Flags]:
    """The offsets from the fitted outline with far edges looked for farther off, and where an edge was found."""
    sight, trail, offsets = survey.sight, survey.sight.course.trail, local.copy()
    far = (np.maximum(np.abs(sight.strays), np.abs(sight.offsets)) > FAR) & ~survey.hidden
    at, sides, measured = np.flatnonzero(far), np.sign(local[far]), ~far & ~survey.hidden
    for depth in range(FOLLOWING, DEEPEST + FOLLOWING, FOLLOWING):
        rooms = trail.rooms[at, (sides > 0).astype(int)]
        ended = (rooms < depth - 2) | (depth >= DEEPEST)
        offsets[at[ended]], measured[at[ended]] = (sides * rooms.clip(FAR))[ended], False
        at, sides = at[~ended], sides[~ended]
        if not len(at):
            break
        places = trail.places[at] + trail.strides[at] * (sides * depth)
        guests = Trail.of_guests(places, trail.strides[at], (DEEPEST, DEEPEST))
        further, spreads = middles(sight.gaze.odds(guests).offsets)
        offsets[at] = sides * np.maximum(depth + sides * (further - sight.fitted[at]), FAR - 1)
        measured[at] = (spreads < CLEAR_SPREAD) & (np.abs(further) < FAR)
        at, sides = (each[sides * further > FAR - 2] for each in (at, sides))
    # Along the side of a lost end no edge lies on the normal. Such a point strays only as far as the nearest edge.
    known, lost = (trail.places + trail.strides * offsets)[measured], far & ~measured
    most = (nearest(trail.places[lost], known)[1] / sight.course.cell).clip(LOST_FACTOR * survey.tolerance)
    offsets[lost] = offsets[lost].clip(-most, most)
    return offsets, measured
