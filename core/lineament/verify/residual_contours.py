"""Residual contours: the contour points that no accepted hypothesis explains."""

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

TILE_MARGIN_PX = 5  # A tile is near a point within this many pixels of the finer level.
COARSE_SHIFT_PX = 0.75  # Blur may move the edges of a coarse level by this many of its pixels.
MIN_CHAIN_POINTS = 5  # A shorter chain of unexplained points is not looked up.
STRONG_SHARE = 0.45  # An open contour under this share of the frame's typical edge strength may be a stain or scratch.


def unexplained_points(contours: Contours, plane: Plane, owners: Ints, longest_px: float = math.inf) -> Flags:
    """Return which contour points lie in chains without an owner, on contours that are no longer than `longest_px`."""
    unexplained = np.empty(len(contours.points) + VECTOR_WIDTH, np.bool_)
    _mark_unexplained(contours, plane, owners, float(longest_px), unexplained)
    return unexplained[:-VECTOR_WIDTH]


@nonallocating_kernel
def _mark_unexplained(contours: Contours, plane: Plane, owners: Ints, longest_px: float, unexplained: Flags) -> None:
    """Flag the points that have no owner, and then clear short chains and long contours again."""
    pixel_size = float(1 << contours.level)
    for k in range(0, len(contours.points), VECTOR_WIDTH):
        position, normal, strength = contour_points(contours, min(k + lane_indices(), len(contours.points) - 1))
        position = scaled(position, pixel_size)
        owned = owner_at(owners, plane, position)
        if contours.level > 1:
            shift = scaled(normal, COARSE_SHIFT_PX * pixel_size)
            owned |= owner_at(owners, plane, position - shift) | owner_at(owners, plane, position + shift)
        store(unexplained, k, (owned == 0) & (strength > 0))
    for contour in range(len(contours.closed)):
        start, stop = contours.starts[contour], contours.starts[contour + 1]
        too_long = (stop - start) * pixel_size > longest_px
        chain_length = 0
        for k in range(start, stop + 1):
            if k < stop and unexplained[k]:
                chain_length += 1
            elif chain_length:
                if too_long or chain_length < MIN_CHAIN_POINTS:
                    for point in range(k - chain_length, k):
                        unexplained[point] = False
                chain_length = 0


@nonallocating_kernel
def unexplained_lengths(contours: Contours, unexplained: Flags, max_points: float) -> tuple[int, int]:
    """Count all unexplained points, and the strong ones on contours that cannot be one isolated part.

    Those are the contours that are open, partly explained, or longer than `max_points`.
    """
    cubes = squares = 1e-9
    for point in contours.points:
        cubes += point.strength**3
        squares += point.strength**2
    min_strength = STRONG_SHARE * cubes / squares  # This weighted mean hardly counts the many faint edges.
    total = not_isolated = 0
    for contour in range(len(contours.closed)):
        start, stop = contours.starts[contour], contours.starts[contour + 1]
        count = strong = 0
        for k in range(start, stop):
            count += unexplained[k]
            strong += unexplained[k] and contours.points[k].strength > min_strength
        total += count
        isolated = contours.closed[contour] and stop - start - MIN_CHAIN_POINTS < count < max_points
        if not isolated:
            not_isolated += strong
    return total, not_isolated


def tiles_near(pyramid: Pyramid, contours: Contours, marked: Flags) -> Grey:
    """Return a mask of the tiles of the next finer level that lie near the marked contour points."""
    tiles = 0 * all_tiles(pyramid.levels[contours.level - 1])
    _mark_tiles(contours, marked, pyramid.plane, tiles)
    return tiles


@nonallocating_kernel
def _mark_tiles(contours: Contours, marked: Flags, plane: Plane, tiles: Grey) -> None:
    """Set the finer level's tiles that lie within the margin of a marked point."""
    pixel_size = float(1 << contours.level)
    for k in range(len(marked)):
        if marked[k]:
            position = scaled(plane_to_frame(plane, scaled(contours.points[k].position, pixel_size))[0], 2 / pixel_size)
            for dy in (-TILE_MARGIN_PX, TILE_MARGIN_PX):
                for dx in (-TILE_MARGIN_PX, TILE_MARGIN_PX):
                    row, column = int((position.imag + dy) / TILE_PX), int((position.real + dx) / TILE_PX)
                    if 0 <= row < tiles.shape[0] and 0 <= column < tiles.shape[1]:
                        tiles[row, column] = 1
