"""Looking at a thick silhouette, whose side walls show towards the camera's foot.

A far edge of its top borders the ground. A near one borders a wall of any tone, so it shows at the top, at the wall's
bottom, or at both. In a hole or a notch, the part's own body may screen either kind.
"""

from __future__ import annotations

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import intensity_at
from lineament.geometry import side_walls
from lineament.geometry.plane import Plane
from lineament.geometry.vectors import clamp, dot, length, scaled
from lineament.model.bank import thumbnail_grid
from lineament.model.model import MAX_POINTS
from lineament.refine.probes import FrameLevel, edge_criteria, measure_probes
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import gather, load, store

# In pixels of the level that is looked at.
UNSEEN_PX, WIDE_PX = 0.2, 2.5  # between these widths, a wall's upper and lower edges blur into one
IN_PLACE_PX = 1.0
SIDE_PX = 1.5  # from an edge to where the tone beside it is read, and to where it must be clear of the body
# In pixels of the frame.
MIN_WALL_PX = 0.5  # a part whose walls can be no wider counts as flat
EXACT_SIDE_PX, EXACT_WIDE_PX, APART_PX = 2.5, 5.0, 8.0  # as above; and the width from which two edges do not interfere
SCREEN_STEP_PX = 3.0

FAINT_STEP = 0.2  # of the step in grey at a wall's other edge: a smaller one does not displace that
CLEAR_STEP = 0.4  # likewise: a wall whose upper edge has more is clearly unlike the top
SHOWING_SHARE = 0.9  # of wide walls: when so many are, a screened edge is expected to show too
MIN_ANCHORED = 0.3  # of the far edges' worth: with less, a fit may have put its top on the walls' bottom
WEIGHTLESS = 1e-3  # times the strength of an edge that lines up, but does not say where the part lies
MATERIAL_THUMBNAIL = 128
_BOTTOMS = 2 * MAX_POINTS  # each probe has another this much further on, at the bottom of its wall

offset_to_floor = inline(side_walls.wall_offset)
_wall_width = inline(side_walls.wall_width)
_max_wall_width = inline(side_walls.max_wall_width)


@inline
def _slant(plane: Plane, model: Row) -> float:
    return float(model.height_mm * plane.nearness * abs(model.material))


@inline
def model_wall_offset(plane: Plane, model: Row, top: Vector) -> Vector:
    """From a point of a silhouette's top to where the point below it on the work plane is seen."""
    return offset_to_floor(plane.foot, top, _slant(plane, model))


@inline
def shows_walls(plane: Plane, model: Row, hypothesis: Row) -> bool:
    return _max_wall_width(plane.foot, hypothesis.position, model.radius, _slant(plane, model)) > MIN_WALL_PX


@inline
def _wall_at(
    plane: Plane, model: Row, hypothesis: Row, probes: Row, first: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """For lanes of probes: the top's edge, its outward normal, its drop, and the wall's width, negative if unseen."""
    top, outward = hypothesis.position + load(probes.offset, first), scaled(load(probes.normal, first), -model.material)
    drop = model_wall_offset(plane, model, top)
    return top, outward, drop, _wall_width(drop, outward)


@inline
def _solidity(cells: Vector) -> Vector:
    """Of the thumbnail's cell in the lowest byte. A masked one, which is 0, may well be material."""
    return cells - 1 & 255


@subroutine
def _is_screened(plane: Plane, model: Row, thumbnail: Grey, hypothesis: Row, position: Vector) -> Vector:
    """Whether the part's top or a wall is seen at each place."""
    first, right, down = thumbnail_grid(model, hypothesis)
    rows, columns, per_cell = model.thumbnail_shape[0], model.thumbnail_shape[1], 1 / dot(right, right)
    rise, most = scaled(model_wall_offset(plane, model, position), 1 / (_slant(plane, model) - 1)), broadcast(0.0)
    steps = int(length(model_wall_offset(plane, model, hypothesis.position)) / SCREEN_STEP_PX) + 2
    for k in range(steps + 1):
        offset = position + scaled(rise, k / steps) - first
        x = clamp(dot(offset, right) * per_cell, 0.0, columns - 1.01)
        y = clamp(dot(offset, down) * per_cell, 0.0, rows - 1.01)
        cell, x, y = int(y) * columns + int(x), x - int(x), y - int(y)
        upper, lower = gather(thumbnail, cell, np.int32), gather(thumbnail, cell + columns - 2, np.int32)
        above = _solidity(upper) * (1 - x) + _solidity(upper >> 8) * x
        most = max(most, above * (1 - y) + (_solidity(lower >> 16) * (1 - x) + _solidity(lower >> 24) * x) * y)
    return most > MATERIAL_THUMBNAIL


@inline
def _in_place(residual: Vector, strength: Vector) -> Vector:
    return (abs(strength) > 0) & (abs(residual) < IN_PLACE_PX)


@subroutine
def measure_wall_probes(
    frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, reach: int, count: int, judged: bool, probes: Row
) -> None:
    """Like `look`, but each probe takes whichever edge of its wall shows. `judged` is for a pose that is near."""
    shrink, wide_count, showing, anchored = 1 / frame.pixel_size, broadcast(0), broadcast(0), broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        _, _, drop, width = _wall_at(frame.plane, model, hypothesis, probes, k)
        store(
            probes.offset,
            _BOTTOMS + k,
            load(probes.offset, k) + scaled(drop, where(width * shrink > WIDE_PX, 1.0, 0.5)),
        )
        store(probes.normal, _BOTTOMS + k, load(probes.normal, k))
    for first in (0, _BOTTOMS):
        measure_probes(
            frame, hypothesis.position, reach, edge_criteria(model, hypothesis), probes, first, first + count
        )
    for k in range(0, count, VECTOR_WIDTH):
        width = _wall_at(frame.plane, model, hypothesis, probes, k)[3] * shrink
        residual, strength = load(probes.residual, k), load(probes.strength, k)
        low_gap, low_strength = load(probes.residual, _BOTTOMS + k), load(probes.strength, _BOTTOMS + k)
        wide, blurred = (width > WIDE_PX) & (load(probes.inside, k) > 0), (width > UNSEEN_PX) & (width <= WIDE_PX)
        upper = wide & _in_place(residual, strength)
        wide_count, showing = wide_count + wide, showing + (upper & (strength > CLEAR_STEP * low_strength))
        anchored += where(upper & _in_place(low_gap, low_strength) & (low_strength > 0), width, 0.0)
        lower = wide & (abs(low_strength) * (1 + residual * residual) > abs(strength) * (1 + low_gap * low_gap))
        residual = where(blurred, low_gap - clamp(low_gap, -0.5 * width, 0.5 * width), where(lower, low_gap, residual))
        strength = where(blurred | lower, low_strength, where(wide, abs(strength), strength))
        if not judged:  # while a pose is rough, a wall's two edges cannot be told apart
            strength *= where(wide | (blurred & (residual == 0)), WEIGHTLESS, 1.0)
        store(probes.residual, k, residual)
        store(probes.strength, k, strength)
    if judged:
        veiled = vector_sum(showing) <= SHOWING_SHARE * vector_sum(wide_count)
        far, far_in_place = _as_if_flat(frame, model, thumbnail, hypothesis, count, veiled, probes)
        if vector_sum(wide_count) and vector_sum(anchored) + far_in_place < MIN_ANCHORED * far:
            probes.strength[:count].fill(0)


@subroutine
def _as_if_flat(
    frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, count: int, veiled: bool, probes: Row
) -> tuple[float, float]:
    """Give the probes a flat part's greys, and note the share of them that the part itself hides.

    Returns the worth of the far edges, and of those of them that are in place.
    """
    plane, shrink, hidden, far, far_in_place = frame.plane, 1 / frame.pixel_size, 0, broadcast(0.0), broadcast(0.0)
    faint = 0.0
    for k in range(0, count, VECTOR_WIDTH):
        faint += FAINT_STEP * vector_sum(abs(load(probes.strength, k))) / count
    for k in range(0, count, VECTOR_WIDTH):
        top, outward, drop, width = _wall_at(plane, model, hypothesis, probes, k)
        side, near = scaled(outward, SIDE_PX * frame.pixel_size), width * shrink > UNSEEN_PX
        beyond, strength, inside = top + side + where(near, drop, 0j), load(probes.strength, k), load(probes.inside, k)
        store(
            probes.inner_intensity,
            k,
            where(near, intensity_at(frame.picture, plane, top - side, shrink), load(probes.inner_intensity, k)),
        )
        store(
            probes.outer_intensity,
            k,
            where(near, intensity_at(frame.picture, plane, beyond, shrink), load(probes.outer_intensity, k)),
        )
        in_place, shown = _in_place(load(probes.residual, k), strength) & (abs(strength) > faint), inside > 0
        if vector_max(shown & ((strength < 0) | ~in_place)):
            screened = _is_screened(plane, model, thumbnail, hypothesis, beyond)
            screened = shown & (screened | _is_screened(plane, model, thumbnail, hypothesis, beyond + side))
            lost = screened & ~in_place & veiled
            hidden, shown = hidden + vector_sum(lost), shown & ~lost
            # The wall behind a screened edge may be darker than the top.
            store(probes.strength, k, where(lost, 0.0, where(screened, abs(strength), strength)))
            store(probes.inside, k, shown)
        worth = where(shown & ~near, -width * shrink, 0.0)
        far, far_in_place = far + worth, far_in_place + where(in_place & (strength > 0), worth, 0.0)
    hypothesis.hidden = hidden / count
    return vector_sum(far), vector_sum(far_in_place)


@subroutine
def place_wall_probes(pyramid: Pyramid, model: Row, thumbnail: Grey, hypothesis: Row, count: int, probes: Row) -> int:
    """Keep the probes whose edge can be placed exactly, at the clearer edge of each wall. Returns how many."""
    picture, plane, kept = pyramid.frame, pyramid.plane, 0
    for k in range(0, count, VECTOR_WIDTH):
        top, outward, drop, width = _wall_at(plane, model, hypothesis, probes, k)
        side, wide = scaled(outward, EXACT_SIDE_PX), width > EXACT_WIDE_PX
        beyond, wall = top + side + where(wide, drop, 0j), intensity_at(picture, plane, top + scaled(drop, 0.5), 1.0)
        upper = abs(wall - intensity_at(picture, plane, top - side, 1.0))
        lower = abs(wall - intensity_at(picture, plane, beyond, 1.0))
        apart = (width > APART_PX) | (min(upper, lower) < FAINT_STEP * max(upper, lower))
        clear = ((wide & apart) | (width <= UNSEEN_PX)) & (k + lane_indices() < count)
        store(probes.offset, k, load(probes.offset, k) + where(wide & (lower > upper), drop, 0j))
        store(probes.inside, k, clear & ~_is_screened(plane, model, thumbnail, hypothesis, beyond))
    for k in range(count):
        probes.offset[kept], probes.normal[kept], kept = probes.offset[k], probes.normal[k], kept + probes.inside[k]
    return kept
