"""Ground that shows where a silhouette's model has material."""

from __future__ import annotations

import numpy as np

from lineament.extract.sampling import is_inside
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import length, scaled
from lineament.model.bank import thumbnail_grid
from lineament.refine.probes import FrameLevel
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, vector_sum, where
from lineament.runtime.simd_memory import load
from lineament.verify.intensities import FOREIGN, GLARE_SLOPE, PAST_BARE, SOLID, level_intensity

PURE_THUMBNAIL, QUICK_THUMBNAIL = 240, 200  # a thumbnail's cells that are wholly material, and nearly so
QUICK_STEP_CELLS, MIN_QUICK_CELLS = 3, 10
QUICK_BLOTCH = 0.25  # the material's standard deviation, as a share of the contrast
SURELY_BARE = 0.9
PAST_HOLE = 1.17  # bareness: a hole lies in its part's shadow, if anything
WIDE_HOLE, SMALL_HOLE_WALLS = 0.78, 5  # a spot less bare than the first is a hole only if walled on so many of 8 sides
HOLE_WALL_PX, MIN_WALL_PX = (
    3.0,
    5.0,
)  # of the work level, and of the frame: a hole has material this near, a glare not
NARROW_REACH, NARROW_WALLS = 0.6, 4  # of a width; of 8 sides
SPECK_PX = 1.4  # in radius
_EIGHTH_TURN = (1 + 1j) / 2**0.5


@inline
def _rough_tone(picture: Grey, raw: complex, outside: float) -> float:
    if not is_inside(picture, raw, 0.0):
        return outside
    return float(picture[np.uint64(int(raw.imag + 0.5)), np.uint64(int(raw.real + 0.5))])


@subroutine
def background_share(frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, probes: Row, count: int) -> float:
    """A quick look after the first refining: the share of the model's material where the frame shows ground."""
    greys = besides = squares = found = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        lined_up = (load(probes.strength, k) > 0) & (abs(load(probes.residual, k)) < 1)
        grey = where(lined_up, load(probes.inner_intensity, k), 0.0)
        greys, besides = greys + grey, besides + where(lined_up, load(probes.outer_intensity, k), 0.0)
        squares, found = squares + grey * grey, found + lined_up
    per_point = 1 / max(vector_sum(found), 1)
    material, background = vector_sum(greys) * per_point, vector_sum(besides) * per_point
    if vector_sum(squares) * per_point - material**2 > (QUICK_BLOTCH * (background - material)) ** 2:
        return 0.0  # bare metal takes on the ground's tone here and there
    first, right, down = thumbnail_grid(model, hypothesis)
    bare, solid, columns = 0, 0, model.thumbnail_shape[1]
    for row in range(1, model.thumbnail_shape[0], QUICK_STEP_CELLS):
        for column in range(row % QUICK_STEP_CELLS, columns, QUICK_STEP_CELLS):
            if thumbnail[row * columns + column] > QUICK_THUMBNAIL:
                raw = plane_to_frame(frame.plane, first + scaled(right, column) + scaled(down, row))[0]
                intensity = _rough_tone(frame.picture, scaled(raw, 1 / frame.pixel_size), material)
                bareness = (intensity - material) / (background - material + 1e-6)
                bare, solid = bare + ((bareness > SURELY_BARE) & (bareness < PAST_BARE + GLARE_SLOPE)), solid + 1
    return bare / max(solid, MIN_QUICK_CELLS)


@subroutine
def _walled_bareness(frame: FrameLevel, position: complex, pitch: float, material: float, contrast: float) -> float:
    """The peak bareness about a sample, or 0 if the spot has no sharp wall, or is lighter than any ground."""
    peak = least = lightest = (level_intensity(frame, position) - material) / contrast
    walls, way = 0, 1 + 0j
    for _ in range(8):
        way *= _EIGHTH_TURN
        beside = (level_intensity(frame, position + scaled(way, max(pitch / 2, SPECK_PX))) - material) / contrast
        peak, least = max(peak, beside), min(least, beside)
        farther = (
            level_intensity(frame, position + scaled(way, max(HOLE_WALL_PX * frame.pixel_size, MIN_WALL_PX))) - material
        ) / contrast
        walls, lightest = walls + (abs(farther) < SOLID), max(lightest, beside, farther)
    if walls < (1 if peak > WIDE_HOLE else SMALL_HOLE_WALLS) or lightest > PAST_HOLE:
        return 0.0
    return (
        peak if frame.pixel_size > 1 else min(peak, least + FOREIGN)
    )  # at full size, a speck of a pixel or two is no hole


@subroutine
def _is_narrow(frame: FrameLevel, position: complex, width: float, material: float, contrast: float) -> bool:
    """Whether material lies that near on most sides of a spot."""
    walls, way = 0, complex(width * NARROW_REACH)
    for _ in range(8):
        way *= _EIGHTH_TURN
        walls += (level_intensity(frame, position + way) - material) / contrast < 2 * SOLID
    return walls >= NARROW_WALLS


@subroutine
def find_hole(frame: FrameLevel, model: Row, thumbnail: Grey, material: float, hypothesis: Row) -> float:
    """The bareness of the barest spot that lies well within the model's material and has a sharp wall."""
    first, right, down = thumbnail_grid(model, hypothesis)
    barest, columns, per_grey = 2 * SOLID, model.thumbnail_shape[1], 1 / hypothesis.contrast
    parts = max(model.check_level - model.work_level - 1, 0)  # as a power of two: samples lie 2 px apart at most
    right, down = scaled(right, 1 / (1 << parts)), scaled(down, 1 / (1 << parts))
    first -= scaled(right + down, ((1 << parts) - 1) / 2)
    for row in range(model.thumbnail_shape[0] << parts):
        cells, start = thumbnail[(row >> parts) * columns :], first + scaled(down, row)
        first_raw = scaled(plane_to_frame(frame.plane, start)[0], 1 / frame.pixel_size)
        last_raw = scaled(plane_to_frame(frame.plane, start + scaled(right, columns << parts))[0], 1 / frame.pixel_size)
        raw_step = scaled(last_raw - first_raw, 1 / (columns << parts))  # a lens hardly bends so short a row
        for column in range(columns << parts):
            if cells[column >> parts] < PURE_THUMBNAIL:
                continue
            bareness = (
                _rough_tone(frame.picture, first_raw + scaled(raw_step, column), material) - material
            ) * per_grey
            if 2 * SOLID < bareness < PAST_HOLE and barest - SOLID < bareness and barest < SURELY_BARE:
                position = start + scaled(right, column)
                if model.unseen_hole_px and _is_narrow(
                    frame, position, model.unseen_hole_px, material, hypothesis.contrast
                ):
                    continue
                barest = max(barest, _walled_bareness(frame, position, length(right), material, hypothesis.contrast))
    return barest if barest > 2 * SOLID else 0.0
