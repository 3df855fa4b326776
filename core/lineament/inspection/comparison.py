"""A part's edges as one frame shows them, beside those of its nominal self. Lengths are in cells, outwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import chance_beyond
from lineament.edge_network.measurement import Sight
from lineament.edge_network.prediction import Odds
from lineament.edge_network.sample_points import Trail
from lineament.edge_network.sampler import BORDER_CELLS
from lineament.geometry.side_walls import Sides
from lineament.geometry.similarity import Placing
from lineament.inspection.reference import SURROUND, Reference
from lineament.runtime.arrays import Flags, Floats, Places, median
from lineament.runtime.jit import kernel

GAUGED_REACH_PX = 4.0  # stands in for the tolerance of a model that has only gauges
ON_TOP_SHARE = 0.9  # of the outline within a neighbour: with this much in sight, the part lies on that one
SHARP_SPREAD, CLEAR_SPREAD = 1.3, 3.0  # of a reading at a plain edge, and the most for one that is trusted
SLENDER_SHARE = 0.25  # of its length: a narrower part's width tells nothing of its scale
WIDE_WALL_PX, LIKE_TOP = 2.0, 0.03  # a wider one shows whether it looks like the top, to this share of the contrast
LOCAL_FACTOR = 1.1  # times the tolerance, from the fitted outline: a scale that is slightly off hides no defect
BEND_POWER = 12  # a slow bend shows only in the offsets, which count as their chance to this power
PLAIN_SLACK = 0.1  # a plain step that is this much short of its limit is within it, whatever was read
EXTRA, MISSING, COVERED = range(3)  # the rows of the suspicions


class Neighbour(NamedTuple):
    reference: Reference
    placing: Placing


class Survey(NamedTuple):
    """From `base` on, arrays run along the readings."""

    sight: Sight
    reference: Reference
    tolerance: float
    covers: list[Neighbour]  # that may lie on the part
    base: Floats  # how far the outline that fits best lies beyond the nominal one
    hidden: Flags  # by another detection, or outside the frame
    suspicions: Floats  # the chance of each thing that may be amiss

    @property
    def clear(self) -> Flags:
        return np.asarray((self.sight.spreads < CLEAR_SPREAD) & ~self.hidden)


def survey(sight: Sight, reference: Reference, neighbours: Sequence[Neighbour], sides: Sides | None) -> Survey:
    """With `sides`, the sight must be from the pose of the top face."""
    sight, hidden = _behind_walls(sight, reference, sides) if sides else (sight, ~sight.shown)
    tolerance, covers = (reference.tolerance or GAUGED_REACH_PX) / reference.cell, []
    base = _beyond_nominal(sight, tolerance)
    for other, at in neighbours:
        within = other.body(at.taken_back(sight.gaze.placing.placed(sight.course.trail.places))) >= SURROUND
        in_place = (sight.spreads < CLEAR_SPREAD) & (np.abs(sight.offsets - sight.fitted + base) <= tolerance)
        in_place &= ~hidden & sight.in_view
        if not within.any() or in_place[within].mean() < ON_TOP_SHARE:
            hidden |= within & ~in_place
            covers.append(Neighbour(other, at))
    measures = sight.odds, sight.fitted, sight.offsets - sight.fitted, sight.plain, sight.course.trail
    return Survey(sight, reference, tolerance, covers, base, hidden, _suspicions(*measures, base, tolerance) * ~hidden)


@kernel
def _suspicions(
    odds: Odds, fitted: Floats, residuals: Floats, plain: Flags, trail: Trail, base: Floats, tolerance: float
) -> Floats:
    found = np.empty((3, len(base)))
    for index in range(len(base)):
        found[COVERED, index], before, after = odds.covered[index, 1], trail.before[index], trail.after[index]
        for row, side in ((EXTRA, 1), (MISSING, -1)):
            limit = min(tolerance - side * base[index], LOCAL_FACTOR * tolerance)
            local = chance_beyond(odds.strays[index], side * limit, side)
            chance = max(local, chance_beyond(odds.offsets[index], fitted[index] + side * limit, side) ** BEND_POWER)
            if plain[before] and plain[index] and plain[after]:
                own, first, last = side * residuals[index], side * residuals[before], side * residuals[after]
                chance *= own > limit - PLAIN_SLACK
                if min(own, max(first, last)) > limit:
                    chance, found[COVERED, index] = 1.0, 0.0
            found[row, index] = chance * (1 - found[COVERED, index])
    return found


def _beyond_nominal(sight: Sight, tolerance: float) -> Floats:
    """Scale, stretch and thickness all count as deviation, less half of how vague the typical edge is."""
    course, doubt = sight.course, max(median(sight.spreads) - SHARP_SPREAD, 0)
    *_, growth, zoom, stretch = sight.motion.tolist()
    zoom += (abs(sight.gaze.placing.turn) - 1) * course.radius
    base = course.motions[:, 3:] @ (growth, zoom, stretch)
    # A wrong scale or thickness is shared by both ends. A part that is simply too long or too wide is not to hide so.
    length, width = course.extent
    longer, wider = (zoom + stretch) * length + 2 * growth, zoom * width + 2 * growth
    ratio = length / width if width > SLENDER_SHARE * length else 1.0
    for gain, others, axis in (
        (longer, (0, wider, wider * ratio), course.axis),
        (wider, (0, longer), 1j * course.axis),
    ):
        excess = gain - min(max(gain, min(others)), max(others))
        if abs(excess) > tolerance + 2 * doubt:
            base += excess / 2 * (course.read.normals / axis).real
    return np.asarray(base - base.clip(-doubt / 2, doubt / 2) if doubt else base)


def _behind_walls(sight: Sight, reference: Reference, sides: Sides) -> tuple[Sight, Flags]:
    """Where the walls look like the top, the part is measured at their foot. Also gives the hidden readings."""
    course, trail, placing = sight.course, sight.course.trail, sight.gaze.placing

    def is_top(places: Places) -> Flags:
        return reference.solid(placing.taken_back(places))

    normals = placing.turned(course.read.normals) / abs(placing.turn)
    widths = sides.shown_widths(is_top, placing.placed(trail.places), normals)
    lifts, wide = widths / course.cell, widths > WIDE_WALL_PX
    gaze, middles = sight.gaze, (trail.places + trail.strides * lifts / 2)[wide]
    if not wide.any() or abs(median(gaze.tones(middles)) - gaze.face) > LIKE_TOP * abs(gaze.ground - gaze.face):
        return sight, ~sight.shown
    trail = trail._replace(places=trail.places + trail.strides * lifts)
    sight = Sight.of(sight.gaze, course._replace(trail=trail))
    # In a hole or a notch, an edge may then lie before the wall of another.
    return sight, ~sight.shown | sides.covers(is_top, placing.placed(trail.places + trail.strides * BORDER_CELLS))
