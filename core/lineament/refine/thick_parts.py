"""Looking at a thick silhouette, whose side walls show towards the camera's foot.

A far edge of its top borders the ground. A near one borders a wall of any tone, so it shows at the top, at the wall's
bottom, or at both. In a hole or a notch, the part's own body may screen either kind.
"""

from __future__ import annotations

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import tone_at
from lineament.geometry.plane import Plane
from lineament.geometry.vectors import clamp, dot, length, times
from lineament.model.bank import cell_steps
from lineament.model.model import MOST_POINTS
from lineament.refine.probes import Scene, look, wanted_by
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, step
from lineament.runtime.simd import LANES, Lanes, greatest, lane_numbers, lanes_of, total, where
from lineament.runtime.simd_memory import load, read, store

# In pixels of the level that is looked at.
UNSEEN_PX, WIDE_PX = 0.2, 2.5  # between these widths, a wall's upper and lower edges blur into one
IN_PLACE_PX = 1.0
SIDE_PX = 1.5  # from an edge to where the tone beside it is read, and to where it must be clear of the body
# In pixels of the frame.
LEAST_WALL_PX = 0.5  # a part whose walls can be no wider counts as flat
EXACT_SIDE_PX, EXACT_WIDE_PX, APART_PX = 2.5, 5.0, 8.0  # as above; and the width from which two edges do not interfere
SCREEN_STEP_PX = 3.0

FAINT_STEP = 0.2  # of the step in grey at a wall's other edge: a smaller one does not displace that
CLEAR_STEP = 0.4  # likewise: a wall whose upper edge has more is clearly unlike the top
SHOWING_SHARE = 0.9  # of wide walls: when so many are, a screened edge is expected to show too
LEAST_ANCHORED = 0.3  # of the far edges' worth: with less, a fit may have put its top on the walls' bottom
WEIGHTLESS = 1e-3  # times the strength of an edge that lines up, but does not say where the part lies
MATERIAL_THUMB = 128
_BOTTOMS = 2 * MOST_POINTS  # each probe has another this much further on, at the bottom of its wall


@inline
def _slant(plane: Plane, model: Row) -> float:
    return float(model.height_mm * plane.nearness * abs(model.material))


@inline
def drop_of(plane: Plane, model: Row, top: complex) -> complex:
    """From a point of a silhouette's top to where the point below it on the work plane is seen."""
    return times(plane.foot - top, _slant(plane, model))


@inline
def shows_walls(plane: Plane, model: Row, fit: Row) -> bool:
    return bool(_slant(plane, model) * (length(plane.foot - fit.at) + model.radius) > LEAST_WALL_PX)


@inline
def _wall_at(plane: Plane, model: Row, fit: Row, probes: Row, first: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """For lanes of probes: the top's edge, its outward normal, its drop, and the wall's width, negative if unseen."""
    top, outward = fit.at + load(probes.arm, first), times(load(probes.normal, first), -model.material)
    drop = drop_of(plane, model, top)
    return top, outward, drop, dot(drop, outward)


@inline
def _solidity(cells: Lanes) -> Lanes:
    """Of the thumbnail's cell in the lowest byte. A masked one, which is 0, may well be material."""
    return cells - 1 & 255


@step
def _is_screened(plane: Plane, model: Row, thumb: Grey, fit: Row, at: Lanes) -> Lanes:
    """Whether the part's top or a wall is seen at each place."""
    first, right, down = cell_steps(model, fit)
    rows, columns, per_cell = model.thumb_shape[0], model.thumb_shape[1], 1 / dot(right, right)
    rise, most = times(drop_of(plane, model, at), 1 / (_slant(plane, model) - 1)), lanes_of(0.0)
    steps = int(length(drop_of(plane, model, fit.at)) / SCREEN_STEP_PX) + 2
    for k in range(steps + 1):
        arm = at + times(rise, k / steps) - first
        x = clamp(dot(arm, right) * per_cell, 0.0, columns - 1.01)
        y = clamp(dot(arm, down) * per_cell, 0.0, rows - 1.01)
        cell, x, y = int(y) * columns + int(x), x - int(x), y - int(y)
        upper, lower = read(thumb, cell, np.int32), read(thumb, cell + columns - 2, np.int32)
        above = _solidity(upper) * (1 - x) + _solidity(upper >> 8) * x
        most = max(most, above * (1 - y) + (_solidity(lower >> 16) * (1 - x) + _solidity(lower >> 24) * x) * y)
    return most > MATERIAL_THUMB


@inline
def _in_place(gap: Lanes, strength: Lanes) -> Lanes:
    return (abs(strength) > 0) & (abs(gap) < IN_PLACE_PX)


@step
def look_past_walls(
    scene: Scene, model: Row, thumb: Grey, fit: Row, reach: int, count: int, judged: bool, probes: Row
) -> None:
    """Like `look`, but each probe takes whichever edge of its wall shows. `judged` is for a pose that is near."""
    shrink, wide_count, showing, anchored = 1 / scene.zoom, lanes_of(0), lanes_of(0), lanes_of(0.0)
    for k in range(0, count, LANES):
        _, _, drop, width = _wall_at(scene.plane, model, fit, probes, k)
        store(probes.arm, _BOTTOMS + k, load(probes.arm, k) + times(drop, where(width * shrink > WIDE_PX, 1.0, 0.5)))
        store(probes.normal, _BOTTOMS + k, load(probes.normal, k))
    for first in (0, _BOTTOMS):
        look(scene, fit.at, reach, wanted_by(model, fit), probes, first, first + count)
    for k in range(0, count, LANES):
        width = _wall_at(scene.plane, model, fit, probes, k)[3] * shrink
        gap, strength = load(probes.gap, k), load(probes.strength, k)
        low_gap, low_strength = load(probes.gap, _BOTTOMS + k), load(probes.strength, _BOTTOMS + k)
        wide, blurred = (width > WIDE_PX) & (load(probes.inside, k) > 0), (width > UNSEEN_PX) & (width <= WIDE_PX)
        upper = wide & _in_place(gap, strength)
        wide_count, showing = wide_count + wide, showing + (upper & (strength > CLEAR_STEP * low_strength))
        anchored += where(upper & _in_place(low_gap, low_strength) & (low_strength > 0), width, 0.0)
        lower = wide & (abs(low_strength) * (1 + gap * gap) > abs(strength) * (1 + low_gap * low_gap))
        gap = where(blurred, low_gap - clamp(low_gap, -0.5 * width, 0.5 * width), where(lower, low_gap, gap))
        strength = where(blurred | lower, low_strength, where(wide, abs(strength), strength))
        if not judged:  # while a pose is rough, a wall's two edges cannot be told apart
            strength *= where(wide | (blurred & (gap == 0)), WEIGHTLESS, 1.0)
        store(probes.gap, k, gap)
        store(probes.strength, k, strength)
    if judged:
        veiled = total(showing) <= SHOWING_SHARE * total(wide_count)
        far, far_in_place = _as_if_flat(scene, model, thumb, fit, count, veiled, probes)
        if total(wide_count) and total(anchored) + far_in_place < LEAST_ANCHORED * far:
            probes.strength[:count].fill(0)


@step
def _as_if_flat(
    scene: Scene, model: Row, thumb: Grey, fit: Row, count: int, veiled: bool, probes: Row
) -> tuple[float, float]:
    """Give the probes a flat part's greys, and note the share of them that the part itself hides.

    Returns the worth of the far edges, and of those of them that are in place.
    """
    plane, shrink, hidden, far, far_in_place = scene.plane, 1 / scene.zoom, 0, lanes_of(0.0), lanes_of(0.0)
    faint = 0.0
    for k in range(0, count, LANES):
        faint += FAINT_STEP * total(abs(load(probes.strength, k))) / count
    for k in range(0, count, LANES):
        top, outward, drop, width = _wall_at(plane, model, fit, probes, k)
        side, near = times(outward, SIDE_PX * scene.zoom), width * shrink > UNSEEN_PX
        beyond, strength, inside = top + side + where(near, drop, 0j), load(probes.strength, k), load(probes.inside, k)
        store(probes.grey, k, where(near, tone_at(scene.picture, plane, top - side, shrink), load(probes.grey, k)))
        store(probes.beside, k, where(near, tone_at(scene.picture, plane, beyond, shrink), load(probes.beside, k)))
        in_place, shown = _in_place(load(probes.gap, k), strength) & (abs(strength) > faint), inside > 0
        if greatest(shown & ((strength < 0) | ~in_place)):
            screened = _is_screened(plane, model, thumb, fit, beyond)
            screened = shown & (screened | _is_screened(plane, model, thumb, fit, beyond + side))
            lost = screened & ~in_place & veiled
            hidden, shown = hidden + total(lost), shown & ~lost
            # The wall behind a screened edge may be darker than the top.
            store(probes.strength, k, where(lost, 0.0, where(screened, abs(strength), strength)))
            store(probes.inside, k, shown)
        worth = where(shown & ~near, -width * shrink, 0.0)
        far, far_in_place = far + worth, far_in_place + where(in_place & (strength > 0), worth, 0.0)
    fit.hidden = hidden / count
    return total(far), total(far_in_place)


@step
def aim_past_walls(pyramid: Pyramid, model: Row, thumb: Grey, fit: Row, count: int, probes: Row) -> int:
    """Keep the probes whose edge can be placed exactly, at the clearer edge of each wall. Returns how many."""
    picture, plane, kept = pyramid.sharp, pyramid.plane, 0
    for k in range(0, count, LANES):
        top, outward, drop, width = _wall_at(plane, model, fit, probes, k)
        side, wide = times(outward, EXACT_SIDE_PX), width > EXACT_WIDE_PX
        beyond, wall = top + side + where(wide, drop, 0j), tone_at(picture, plane, top + times(drop, 0.5), 1.0)
        upper = abs(wall - tone_at(picture, plane, top - side, 1.0))
        lower = abs(wall - tone_at(picture, plane, beyond, 1.0))
        apart = (width > APART_PX) | (min(upper, lower) < FAINT_STEP * max(upper, lower))
        clear = ((wide & apart) | (width <= UNSEEN_PX)) & (k + lane_numbers() < count)
        store(probes.arm, k, load(probes.arm, k) + where(wide & (lower > upper), drop, 0j))
        store(probes.inside, k, clear & ~_is_screened(plane, model, thumb, fit, beyond))
    for k in range(count):
        probes.arm[kept], probes.normal[kept], kept = probes.arm[k], probes.normal[k], kept + probes.inside[k]
    return kept
