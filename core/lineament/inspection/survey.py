"""A part's edges as one frame shows them, beside those of its nominal self. Offsets are in cells, outwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.arrays import Flags, Floats, Places
from lineament.inspection.course import Course
from lineament.inspection.gaze import Gaze
from lineament.inspection.kernels import fit
from lineament.inspection.odds import middles
from lineament.inspection.reference import SURROUND, Reference
from lineament.inspection.sides import Sides
from lineament.inspection.view import Placing, View, median

GAUGED_REACH_PX = 4.0  # stands in for the tolerance of a model that has only gauges
BORDER_CELLS = 2.5  # of the frame, where an edge cannot be told
ON_TOP_SHARE = 0.9  # of the outline within a neighbour: with this much in sight, the part lies on that one
SHARP_SPREAD, CLEAR_SPREAD = 1.3, 3.0  # cells: of a reading at a plain edge, and the most for one that is trusted
CALM_CELLS, CALM_FIT_CELLS = 3.5, 1.0  # with every reading and their fit this near, the search's pose is good enough
SLENDER_SHARE = 0.25  # of its length: a narrower part's width tells nothing of its scale
WIDE_WALL_PX = 2.0  # a wider one shows whether it looks like the top
FIT_POINTS = 150


class Neighbour(NamedTuple):
    reference: Reference
    placing: Placing


class Survey(NamedTuple):
    """From `places` on, arrays run along the course's readings."""

    gaze: Gaze
    reference: Reference
    course: Course
    placing: Placing
    tolerance: float
    strip: Floats
    covers: list[Neighbour]  # that may lie on the part
    places: Places  # where offsets are measured from
    strides: Places  # normals that are a cell long
    odds: Floats
    offsets: Floats
    spreads: Floats
    fitted: Floats  # the offsets of the outline that fits best when it may be scaled, stretched and thickened,
    base: Floats  # and how far that lies beyond the nominal one
    hidden: Flags  # covered, or outside the frame

    @property
    def clear(self) -> Flags:
        return np.asarray((self.spreads < CLEAR_SPREAD) & ~self.hidden)


def survey(
    view: View, reference: Reference, placing: Placing, neighbours: Sequence[Neighbour], sides: Sides | None = None
) -> Survey:
    """`placing` is the detection's. With `sides` it must be that of the top face, and is kept."""
    gaze, course = Gaze.at(view, reference.courses[0], placing), reference.courses[-1]
    seen = _surveyed(gaze, reference, placing, np.zeros(len(course.places)))
    if sides:
        seen = _behind_walls(seen, sides)
    elif (np.abs(seen.offsets) + seen.spreads / 2).max() > CALM_CELLS or np.abs(seen.fitted).max() > CALM_FIT_CELLS:
        for each in reference.courses:
            placing, growth = gaze.posed(each, placing)
        growth = min(max(growth / course.cell, -1), 1)
        seen = _surveyed(gaze, reference, placing, np.full(len(course.places), growth))
        seen.base[:] += growth
    for other, at in neighbours:
        within = other.body(at.taken_back(seen.places)) >= SURROUND
        in_place = seen.clear & (np.abs(seen.offsets - seen.fitted + seen.base) <= seen.tolerance)
        if not within.any() or in_place[within].mean() < ON_TOP_SHARE:
            seen.hidden[within & ~in_place] = True
            seen.covers.append(Neighbour(other, at))
    return seen


def _surveyed(gaze: Gaze, reference: Reference, placing: Placing, lifts: Floats) -> Survey:
    """With each row of the strip moved outwards by its lift."""
    course = reference.courses[-1]
    strides = placing.turned(course.normals * course.cell)
    places = placing.placed(course.places) + strides * lifts
    strip = gaze.view.strip(places, strides)
    odds = gaze.odds(strip, course.rows, course.rooms, placed=True)
    places, strides, (offsets, spreads) = places[course.rows], strides[course.rows], middles(odds)
    hidden = np.isnan(gaze.view.tones(places, BORDER_CELLS * course.cell))
    some, weights = slice(None, None, 1 + len(offsets) // FIT_POINTS), ~hidden / spreads**2
    motion = fit(course.motions[some].copy(), offsets[some].copy(), weights[some].copy(), 1.5, 0.8)
    tolerance = (reference.tolerance or GAUGED_REACH_PX) / course.cell
    base = _beyond_nominal(course, motion, abs(placing.turn), max(median(spreads) - SHARP_SPREAD, 0), tolerance)
    along = places, strides, odds, offsets, spreads, course.motions @ motion, base, hidden
    return Survey(gaze, reference, course, placing, tolerance, strip, [], *along)


def _beyond_nominal(course: Course, motion: Floats, scale: float, doubt: float, tolerance: float) -> Floats:
    """Scale, stretch and thickness all count as deviation. `doubt` is how vague the typical edge is, in cells."""
    *_, growth, zoom, stretch = motion.tolist()
    zoom += (scale - 1) * course.radius
    base = course.motions[:, 3:] @ (growth, zoom, stretch)
    # A wrong scale is shared by both ends. A part that is simply too long is not to hide by sharing.
    length, width = course.extent
    excess = (stretch + zoom * (width < SLENDER_SHARE * length)) * length
    if abs(excess) > tolerance + 2 * doubt and (stretch + zoom) * excess > 0:
        base += excess / 2 * (course.read.normals / course.axis).real
    return np.asarray(base - np.clip(base, -doubt / 2, doubt / 2))


def _behind_walls(seen: Survey, sides: Sides) -> Survey:
    """Where the walls look like the top, the part is measured at their foot."""
    course, placing = seen.course, seen.placing

    def is_top(places: Places) -> Flags:
        return seen.reference.solid(placing.taken_back(places))

    places, normals = placing.placed(course.places), placing.turned(course.normals) / abs(placing.turn)
    widths = sides.shown_widths(is_top, places, normals).clip(0)
    lifts, wide = widths / course.cell, widths[course.rows] > WIDE_WALL_PX
    if wide.any() and median(seen.offsets[wide] / lifts[course.rows][wide]) > 0.5:
        seen = _surveyed(seen.gaze, seen.reference, placing, lifts)
        # In a hole or a notch, an edge may then lie before the wall of another.
        seen.hidden[:] |= sides.covers(is_top, seen.places + seen.strides * BORDER_CELLS)
    return seen
