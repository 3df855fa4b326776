"""Ground that shows where a silhouette's model has material."""

from __future__ import annotations

import numpy as np

from lineament.extract.sampling import is_inside
from lineament.geometry.plane_maps import local_frame
from lineament.geometry.vectors import length, times
from lineament.model.bank import cell_steps
from lineament.refine.probes import Scene
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, step
from lineament.runtime.simd import LANES, lanes_of, total, where
from lineament.runtime.simd_memory import load
from lineament.verify.intensities import FOREIGN, GLARE_SLOPE, PAST_BARE, SOLID, tone_of

PURE_THUMB, QUICK_THUMB = 240, 200  # a thumbnail's cells that are wholly material, and nearly so
QUICK_STEP_CELLS, LEAST_QUICK_CELLS = 3, 10
QUICK_BLOTCH = 0.25  # the material's standard deviation, as a share of the contrast
SURELY_BARE = 0.9
PAST_HOLE = 1.17  # bareness: a hole lies in its part's shadow, if anything
WIDE_HOLE, SMALL_HOLE_WALLS = 0.78, 5  # a spot less bare than the first is a hole only if walled on so many of 8 sides
HOLE_WALL_PX, LEAST_WALL_PX = (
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


@step
def bare_share(scene: Scene, model: Row, thumb: Grey, fit: Row, probes: Row, count: int) -> float:
    """A quick look after the first refining: the share of the model's material where the frame shows ground."""
    greys = besides = squares = found = lanes_of(0.0)
    for k in range(0, count, LANES):
        lined_up = (load(probes.strength, k) > 0) & (abs(load(probes.gap, k)) < 1)
        grey = where(lined_up, load(probes.grey, k), 0.0)
        greys, besides = greys + grey, besides + where(lined_up, load(probes.beside, k), 0.0)
        squares, found = squares + grey * grey, found + lined_up
    per_point = 1 / max(total(found), 1)
    material, ground = total(greys) * per_point, total(besides) * per_point
    if total(squares) * per_point - material**2 > (QUICK_BLOTCH * (ground - material)) ** 2:
        return 0.0  # bare metal takes on the ground's tone here and there
    first, right, down = cell_steps(model, fit)
    bare, solid, columns = 0, 0, model.thumb_shape[1]
    for row in range(1, model.thumb_shape[0], QUICK_STEP_CELLS):
        for column in range(row % QUICK_STEP_CELLS, columns, QUICK_STEP_CELLS):
            if thumb[row * columns + column] > QUICK_THUMB:
                raw = local_frame(scene.plane, first + times(right, column) + times(down, row))[0]
                tone = _rough_tone(scene.picture, times(raw, 1 / scene.zoom), material)
                bareness = (tone - material) / (ground - material + 1e-6)
                bare, solid = bare + ((bareness > SURELY_BARE) & (bareness < PAST_BARE + GLARE_SLOPE)), solid + 1
    return bare / max(solid, LEAST_QUICK_CELLS)


@step
def _walled_bareness(scene: Scene, at: complex, pitch: float, material: float, contrast: float) -> float:
    """The peak bareness about a sample, or 0 if the spot has no sharp wall, or is lighter than any ground."""
    peak = least = lightest = (tone_of(scene, at) - material) / contrast
    walls, way = 0, 1 + 0j
    for _ in range(8):
        way *= _EIGHTH_TURN
        beside = (tone_of(scene, at + times(way, max(pitch / 2, SPECK_PX))) - material) / contrast
        peak, least = max(peak, beside), min(least, beside)
        farther = (tone_of(scene, at + times(way, max(HOLE_WALL_PX * scene.zoom, LEAST_WALL_PX))) - material) / contrast
        walls, lightest = walls + (abs(farther) < SOLID), max(lightest, beside, farther)
    if walls < (1 if peak > WIDE_HOLE else SMALL_HOLE_WALLS) or lightest > PAST_HOLE:
        return 0.0
    return peak if scene.zoom > 1 else min(peak, least + FOREIGN)  # at full size, a speck of a pixel or two is no hole


@step
def _is_narrow(scene: Scene, at: complex, width: float, material: float, contrast: float) -> bool:
    """Whether material lies that near on most sides of a spot."""
    walls, way = 0, complex(width * NARROW_REACH)
    for _ in range(8):
        way *= _EIGHTH_TURN
        walls += (tone_of(scene, at + way) - material) / contrast < 2 * SOLID
    return walls >= NARROW_WALLS


@step
def find_hole(scene: Scene, model: Row, thumb: Grey, material: float, fit: Row) -> float:
    """The bareness of the barest spot that lies well within the model's material and has a sharp wall."""
    first, right, down = cell_steps(model, fit)
    barest, columns, per_grey = 2 * SOLID, model.thumb_shape[1], 1 / fit.contrast
    parts = max(model.check_level - model.work_level - 1, 0)  # as a power of two: samples lie 2 px apart at most
    right, down = times(right, 1 / (1 << parts)), times(down, 1 / (1 << parts))
    first -= times(right + down, ((1 << parts) - 1) / 2)
    for row in range(model.thumb_shape[0] << parts):
        cells, start = thumb[(row >> parts) * columns :], first + times(down, row)
        first_raw = times(local_frame(scene.plane, start)[0], 1 / scene.zoom)
        last_raw = times(local_frame(scene.plane, start + times(right, columns << parts))[0], 1 / scene.zoom)
        raw_step = times(last_raw - first_raw, 1 / (columns << parts))  # a lens hardly bends so short a row
        for column in range(columns << parts):
            if cells[column >> parts] < PURE_THUMB:
                continue
            bareness = (_rough_tone(scene.picture, first_raw + times(raw_step, column), material) - material) * per_grey
            if 2 * SOLID < bareness < PAST_HOLE and barest - SOLID < bareness and barest < SURELY_BARE:
                at = start + times(right, column)
                if model.unseen_hole_px and _is_narrow(scene, at, model.unseen_hole_px, material, fit.contrast):
                    continue
                barest = max(barest, _walled_bareness(scene, at, length(right), material, fit.contrast))
    return barest if barest > 2 * SOLID else 0.0
