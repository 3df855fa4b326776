"""Which stretches of an outline stray beyond the tolerance, and how far. Lengths are in cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.arrays import Flags, Floats, Ints
from lineament.inspection.course import DEEPEST
from lineament.inspection.odds import FAR, chances_below, middles
from lineament.inspection.outline import Outline
from lineament.inspection.skirts import skirted
from lineament.inspection.strip import displacements
from lineament.inspection.survey import CLEAR_SPREAD, Survey

LOCAL_FACTOR = 1.1  # times the tolerance, from the fitted outline: a scale that is slightly off hides no defect
INNOCENT_SHARE = 0.5  # of the tolerance short of its limit: such an offset speaks for the part,
NEAR_LIMIT_WEIGHT = 0.3  # and one nearer to the limit only so much
LEAST_INNOCENCE = 0.05  # added to that chance, which bounds one reading's evidence
DOUBTFUL_CHANCE, ECHO_EVIDENCE = 0.03, 1.0  # such a reading gains this where it repeats its flanks beyond the limit
EVIDENCE, WITNESSES = 1.7, 3  # log odds that a stretch needs, summed over so many of its readings
DUST_READINGS = 3  # a shorter stretch is dust
SURE_CHANCE = 0.5  # with less, a stretch is not seen rather than defective
LOST_READINGS = 4  # in a row whose edge is likelier out of place, on whichever side, are not seen
FOLLOWING = 12  # cells from one look for a far edge to the next
_SIDES = np.array([[1], [-1]])  # the rows of an array: for extra material, and for missing


class Deviations(NamedTuple):
    offsets: Floats  # positive for extra material
    flaws: list[Ints]  # the stretches that are beyond the tolerance
    unseen: Flags
    amiss: Floats  # the chance that the edge is not well within the limit


def deviations(survey: Survey) -> Deviations:
    outline, tolerance, shown = survey.course.read, survey.tolerance, ~survey.hidden
    offsets = outline.smoothed(survey.base * shown + (survey.offsets - survey.fitted) * survey.clear)
    limits = np.minimum(tolerance - _SIDES * survey.base, LOCAL_FACTOR * tolerance)
    marks = survey.fitted + _SIDES * np.array([limits, limits - INNOCENT_SHARE * tolerance])
    below = chances_below(survey.odds, marks.reshape(4, -1).clip(-FAR, FAR))
    guilt, innocence = np.array([1 - below[0], below[1]]) * shown, np.array([below[2], 1 - below[3]])
    strays = Deviations(offsets.clip(-tolerance, tolerance), [], ~shown, 2 - innocence[0] - innocence[1])
    doubtful = guilt > DOUBTFUL_CHANCE
    if np.count_nonzero(doubtful) < DUST_READINGS - 1:
        return strays

    innocence += LEAST_INNOCENCE + NEAR_LIMIT_WEIGHT * (1 - guilt - innocence)
    evidence, echoes = np.log(np.maximum(guilt / innocence, 1)), np.zeros(len(offsets))
    at = np.flatnonzero(doubtful[0] | doubtful[1])
    echoes[at] = displacements(survey.strip, survey.course.rows[at])
    echoing = (_SIDES * echoes > tolerance) & doubtful
    evidence += ECHO_EVIDENCE * echoing
    if evidence.sum() < EVIDENCE and np.count_nonzero(guilt[0] + guilt[1] > SURE_CHANCE) < LOST_READINGS:
        return strays

    found = _followed(survey) - survey.fitted
    cleared = (np.abs(survey.offsets) > FAR) & (np.abs(found) < limits.min(axis=0))
    if evidence[0].sum() >= EVIDENCE:
        cleared |= skirted(survey)
    strays.amiss[cleared] = 0
    found = np.where(echoing.any(axis=0) & ~(survey.clear & (np.abs(found) > tolerance)), echoes, found)
    found = outline.smoothed(found + survey.base) * ~cleared
    sure = ((guilt > SURE_CHANCE) | echoing) & ~outline.widened(survey.hidden)
    for side, weights, certain in zip(_SIDES, evidence * ~cleared, sure, strict=True):
        _gather(strays, outline, side, (side * found * shown).clip(0), weights, certain, tolerance)
    for run in outline.runs((guilt[0] + guilt[1] > SURE_CHANCE) & ~cleared):
        strays.unseen[run] |= len(run) >= LOST_READINGS
    for run in strays.flaws:
        strays.unseen[outline.widened(np.isin(np.arange(len(shown)), run)) & shown] = False
    return strays


def _gather(
    strays: Deviations, outline: Outline, side: Ints, depths: Floats, evidence: Floats, sure: Flags, tolerance: float
) -> None:
    """Add the stretches that stray to one side."""
    astray = (evidence > 0) | (depths > tolerance / 2)
    for run in outline.runs(outline.bridged(astray)) if evidence.any() else ():
        if np.count_nonzero(astray[run]) >= DUST_READINGS and np.sort(evidence[run])[-WITNESSES:].sum() > EVIDENCE:
            at = run[evidence[run] > 0]
            if sure[at].any():
                strays.flaws.append(run)
                strays.offsets[run] = side * depths[run]
                strays.offsets[at] = side * depths[at].clip(tolerance)
            else:
                strays.unseen[at] = True


def _followed(survey: Survey) -> Floats:
    """The offsets, with edges that were out of reach looked for farther off."""
    offsets, course, clear = survey.offsets.copy(), survey.course, survey.clear
    far = (np.abs(offsets) > FAR) & ~survey.hidden
    at, sides = np.flatnonzero(far), np.sign(offsets[far])
    for depth in range(FOLLOWING, DEEPEST + FOLLOWING, FOLLOWING):
        rooms = course.rooms[at, (sides > 0).astype(int)]
        ended = (rooms < depth - 2) | (depth >= DEEPEST)
        offsets[at[ended]], clear[at[ended]] = (sides * rooms.clip(FAR))[ended], False
        at, sides = at[~ended], sides[~ended]
        if not len(at):
            break
        places = survey.places[at] + survey.strides[at] * (sides * depth)
        further, spreads = middles(survey.gaze.odds_at(places, survey.strides[at], (DEEPEST, DEEPEST)))
        offsets[at] = sides * np.maximum(depth + sides * further, FAR)
        clear[at] = (spreads < CLEAR_SPREAD) & (np.abs(further) < FAR)
        at, sides = (each[sides * further > FAR - 2] for each in (at, sides))
    # Along the side of a lost end no edge lies on the normal. Such a point strays only as far as the nearest edge.
    known = (survey.places + survey.strides * offsets)[clear]
    lost = np.flatnonzero(~clear & (np.abs(offsets) > 2 * survey.tolerance))
    for start in range(0, len(lost) if len(known) else 0, DEEPEST):
        some = lost[start : start + DEEPEST]
        nearest = (np.abs(survey.places[some, None] - known).min(axis=1) / course.cell).clip(1.5 * survey.tolerance)
        offsets[some] = offsets[some].clip(-nearest, nearest)
    return offsets
