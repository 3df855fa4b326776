"""The contours that no accepted fit explains."""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.contours import Contours, contour_points
from lineament.extract.edges import TILE_PX, all_tiles
from lineament.extract.pyramid import Pyramid
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import scaled
from lineament.runtime.arrays import Flags, Grey, Ints
from lineament.runtime.jit import nonallocating_kernel
from lineament.runtime.simd import VECTOR_WIDTH, lane_indices
from lineament.runtime.simd_memory import store
from lineament.verify.hypothesis_table import owner_at

TILE_MARGIN_PX = 5  # of the finer level
COARSE_SHIFT_PX = 0.75  # of a coarse level: how far blur may move its edges
MIN_OPEN_PX = 5  # a shorter unexplained stretch of a contour is not looked up
STRONG_SHARE = 0.45  # of the frame's usual edge: a fainter open contour is more likely a stain or a scratch


def unexplained_points(contours: Contours, plane: Plane, owners: Ints, longest_px: float = math.inf) -> Flags:
    """Which contour points lie in stretches that no accepted fit holds, on contours that are not too long."""
    free = np.empty(len(contours.points) + VECTOR_WIDTH, np.bool_)
    _mark_free(contours, plane, owners, float(longest_px), free)
    return free[:-VECTOR_WIDTH]


@nonallocating_kernel
def _mark_free(contours: Contours, plane: Plane, owners: Ints, longest_px: float, free: Flags) -> None:
    zoom = float(1 << contours.level)
    for k in range(0, len(contours.points), VECTOR_WIDTH):
        position, normal, strength = contour_points(contours, min(k + lane_indices(), len(contours.points) - 1))
        position, side = scaled(position, zoom), scaled(normal, COARSE_SHIFT_PX * zoom)
        held = owner_at(owners, plane, position)
        if contours.level > 1:
            held |= owner_at(owners, plane, position - side) | owner_at(owners, plane, position + side)
        store(free, k, (held == 0) & (strength > 0))
    for contour in range(len(contours.closed)):
        run, first, last = 0, contours.starts[contour], contours.starts[contour + 1]
        least = MIN_OPEN_PX if (last - first) * zoom <= longest_px else last - first + 1
        for k in range(first, last + 1):
            if k < last and free[k]:
                run += 1
            elif run:
                for short in range(k - run, k if run < least else 0):
                    free[short] = False
                run = 0


@nonallocating_kernel
def unexplained_lengths(contours: Contours, free: Flags, longest: float) -> tuple[int, int]:
    """The unexplained points, and the strong ones of them on contours that are open, partly explained or too long."""
    energy = strength = 1e-9
    for point in contours.points:
        energy, strength = energy + point.strength**3, strength + point.strength**2
    total, broken, least = 0, 0, STRONG_SHARE * energy / strength
    for contour in range(len(contours.closed)):
        first, last, count, strong = contours.starts[contour], contours.starts[contour + 1], 0, 0
        for k in range(first, last):
            count, strong = count + free[k], strong + (free[k] and contours.points[k].strength > least)
        alone = contours.closed[contour] and last - first - MIN_OPEN_PX < count < longest
        total, broken = total + count, broken + (0 if alone else strong)
    return total, broken


def tiles_near(pyramid: Pyramid, contours: Contours, marked: Flags) -> Grey:
    """The tiles of the next finer level that lie near the marked points."""
    tiles = 0 * all_tiles(pyramid.levels[contours.level - 1])
    _mark_tiles(contours, marked, pyramid.plane, tiles)
    return tiles


@nonallocating_kernel
def _mark_tiles(coarser: Contours, free: Flags, plane: Plane, tiles: Grey) -> None:
    zoom = float(1 << coarser.level)
    for k in range(len(free)):
        if free[k]:
            position = scaled(plane_to_frame(plane, scaled(coarser.points[k].position, zoom))[0], 2 / zoom)
            for dy in (-TILE_MARGIN_PX, TILE_MARGIN_PX):
                for dx in (-TILE_MARGIN_PX, TILE_MARGIN_PX):
                    row, column = int((position.imag + dy) / TILE_PX), int((position.real + dx) / TILE_PX)
                    if 0 <= row < tiles.shape[0] and 0 <= column < tiles.shape[1]:
                        tiles[row, column] = 1
