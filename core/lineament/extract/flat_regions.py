"""The boundaries of a frame's flat regions, which are areas of even intensity.

A contour of edges breaks wherever its contrast changes sign, and turns off at a junction with a stronger edge. The
boundary of a flat region does neither, so it follows a plain part that lies on a pile of lighter and darker things.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.contours import CONTOUR_POINT, Contours
from lineament.extract.edge_search import DISTANCE_DISCOUNT, EdgeCriteria, find_edges_along_normals
from lineament.extract.edges import SCHARR_GAIN, TILE_PX, fill_energy
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import frame_to_plane
from lineament.geometry.vectors import length, scaled, unit
from lineament.runtime.arrays import ComplexArray, Flags, Grey, Ints, Table
from lineament.runtime.jit import inline, kernel, nonallocating_kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, vector_sum, where
from lineament.runtime.simd_memory import load, store

# Lengths are in the pixels of the pyramid level.
MIN_BOUNDARY_PX = 36  # A region with a shorter boundary is dropped.
STEP_PX = 2  # A boundary is sampled at this spacing.
USUAL_INSET_PX = 1.5  # A flat region usually ends this far inside its edge.
POLARITY_REACH_POINTS = 24  # A boundary point's polarity is tested over this many points to each side.
MIN_POLARITY_SHARE = 0.15  # This share of those points must be lighter outside for a dark part, or darker for a light.
NOMINAL_STRENGTH = 1.0  # A boundary's gradient is not measured, so its edges get this many grey levels per pixel.

_FLAT = 1  # This bit of the mask is set for a flat pixel.
_FOLLOWED = 2  # This bit is set when the boundary on the pixel's left side has been followed.


class FlatRegions(NamedTuple):
    """Boundary k is `positions[starts[k]:starts[k + 1]]`. It is closed, and has its region on the right on screen."""

    positions: ComplexArray  # These are in the raw frame, in the pixels of `level`, and padded by one SIMD vector.
    starts: Ints
    signs: Ints  # A position has 1 when the outside is lighter, -1 when it is darker, and 0 when it has no edge.
    level: int


def find_flat_regions(picture: Grey, level: int, threshold: float, tiles: Grey, min_span_px: float) -> FlatRegions:
    """Return the regions in the nonzero tiles whose gradient stays under `threshold` grey levels per pixel.

    Boundaries that span less than `min_span_px` pixels of the level are left out.
    """
    flat = _flat_mask(picture, threshold, tiles)
    pixels, starts = _trace_boundaries(flat.ravel(), picture.shape[1], min_span_px)
    padded = len(pixels) + VECTOR_WIDTH
    regions = FlatRegions(np.empty(padded, np.complex64), starts, np.zeros(padded, np.int8), level)
    _move_to_edges(picture, pixels, threshold, regions, np.empty_like(regions.positions))
    return regions


@kernel
def _flat_mask(picture: Grey, threshold: float, tiles: Grey) -> Grey:
    """Mark the pixels with a gradient under the threshold, from the first to the last nonzero tile of each row."""
    height, width = picture.shape
    flat = np.zeros((height, width), np.uint8)
    energy = np.empty(width - 2, np.float32)
    max_energy = np.float32((threshold * SCHARR_GAIN) ** 2)
    for tile_row in range(tiles.shape[0]):
        first, last = width, 0
        for tile in range(tiles.shape[1]):
            if tiles[tile_row, tile]:
                first, last = min(first, max(tile * TILE_PX, 1)), min((tile + 1) * TILE_PX, width - 1)
        if first >= last:
            continue
        for row in range(max(tile_row * TILE_PX, 1), min((tile_row + 1) * TILE_PX, height - 1)):
            above, here, below = picture[row - 1][first - 1 :], picture[row][first - 1 :], picture[row + 1][first - 1 :]
            fill_energy(above, here, below, energy[: last - first])
            marks = flat[row][first:last]
            for column in range(len(marks)):
                marks[column] = energy[column] < max_energy
    return flat


@subroutine
def _follow_boundary(flat: Grey, width: int, first: int, pixels: Ints, count: int) -> tuple[int, int]:
    """Walk round a region from a pixel whose left neighbour is outside it, and append sampled pixels to `pixels`.

    Return the new count of pixels, and the longer side of the boundary's bounding box.
    """
    index = first
    ahead, outwards = width, -1  # These two directions are steps in the flattened mask.
    steps = 0
    row, column = first // width, first % width
    top, bottom, left, right = row, row, column, column
    while True:
        flat[index] |= _FOLLOWED * (outwards == -1)
        move = ahead + outwards if flat[index + ahead + outwards] else ahead if flat[index + ahead] else 0
        if move != ahead:
            ahead, outwards = (outwards, -ahead) if move else (-outwards, ahead)
        if move:
            pixels[count, 0], pixels[count, 1] = column, row
            count += steps % STEP_PX == 0
            steps += 1
            rows_down = (move > 1) - (move < -1)
            index += move
            row += rows_down
            column += move - rows_down * width
            top, bottom, left, right = min(top, row), max(bottom, row), min(left, column), max(right, column)
        if index == first and outwards == -1:
            return count, max(bottom - top, right - left) + 1


@kernel
def _trace_boundaries(flat: Grey, width: int, min_span_px: float) -> tuple[Ints, Ints]:
    """Return the pixels and the starts of the long boundaries of a flattened mask's regions and their holes.

    OpenCV would return the boundary of each speck too, and hold the GIL for longer than all of this takes.
    """
    pixels = np.empty((4 * len(flat) // STEP_PX, 2), np.int16)
    starts = np.zeros(len(flat) // MIN_BOUNDARY_PX + 2, np.int32)
    min_length_px = max(MIN_BOUNDARY_PX, 2 * min_span_px)
    rings = 0
    for first in range(1, len(flat) - VECTOR_WIDTH, VECTOR_WIDTH):
        if vector_sum((load(flat, first) == _FLAT) & (load(flat, first - 1) == 0)) == 0:
            continue
        for index in range(first, first + VECTOR_WIDTH):
            if flat[index] == _FLAT and not flat[index - 1]:
                count, span = _follow_boundary(flat, width, index, pixels, starts[rings])
                length_px = (count - starts[rings]) * STEP_PX
                if length_px >= min_length_px and span >= min_span_px and rings + 1 < len(starts):
                    rings += 1
                    starts[rings] = count
    return pixels[: starts[rings]], starts[: rings + 1]


@inline
def _wrap(index: int, count: int) -> int:
    """Return `index % count` without a division, for an index that is less than `count` out of range."""
    return index + count if index < 0 else index - count if index >= count else index


@nonallocating_kernel
def _move_to_edges(picture: Grey, pixels: Ints, threshold: float, regions: FlatRegions, normals: ComplexArray) -> None:
    """Fill in the regions' positions and signs from the edge next to each boundary pixel. `normals` is scratch."""
    for ring in range(len(regions.starts) - 1):
        first, count = regions.starts[ring], regions.starts[ring + 1] - regions.starts[ring]
        for k in range(count):
            ahead, behind = first + _wrap(k + 1, count), first + _wrap(k - 1, count)
            normals[first + k] = complex(pixels[behind, 1] - pixels[ahead, 1], pixels[ahead, 0] - pixels[behind, 0])
            regions.positions[first + k] = complex(pixels[first + k, 0], pixels[first + k, 1])
    # The nearest edge of either sign counts. The normals of a pixel chain are too rough to test its direction.
    criteria = EdgeCriteria(1.0, 0, threshold, 1.0, DISTANCE_DISCOUNT, math.inf)
    for k in range(0, len(pixels), VECTOR_WIDTH):
        outwards = unit(load(normals, k))
        expected = load(regions.positions, k) + scaled(outwards, USUAL_INSET_PX)
        edges = find_edges_along_normals(picture, expected, outwards, 1, criteria)
        store(regions.positions, k, expected + scaled(outwards, edges.residual))
        store(regions.signs, k, where(edges.strength > 0, 1, where(edges.strength < 0, -1, 0)))


@subroutine
def _mark_polarity(signs: Ints, sign: int, marks: Flags) -> bool:
    """Mark the points of one boundary that have enough neighbours of a sign, and return whether there are any."""
    reach = min(POLARITY_REACH_POINTS, len(signs) // 2)
    neighbours = 0
    found = False
    for k in range(-reach, reach):
        neighbours += signs[k] == sign
    for k in range(len(signs)):
        marks[k] = neighbours >= MIN_POLARITY_SHARE * 2 * reach
        found |= marks[k]
        neighbours += int(signs[_wrap(k + reach, len(signs))] == sign) - int(signs[k - reach] == sign)
    return found


@kernel
def _resample_outlines(regions: FlatRegions, dark: bool, plane: Plane, step_px: float) -> tuple[Table, Ints]:
    """Smooth the boundaries, map them into the plane, and return contour points `step_px` apart with their starts."""
    points = np.empty(int(3 * STEP_PX * len(regions.positions) / step_px) + 1, CONTOUR_POINT)
    starts = np.zeros(len(regions.starts), np.int32)
    has_polarity = np.empty(len(regions.positions), np.bool_)
    pixel_size = float(1 << regions.level)
    reach = int(step_px / STEP_PX)
    point_count = contour_count = 0
    for ring in range(len(regions.starts) - 1):
        first, size = regions.starts[ring], regions.starts[ring + 1] - regions.starts[ring]
        if not _mark_polarity(regions.signs[first : first + size], 1 if dark else -1, has_polarity):
            continue
        to_next_sample = 0.0
        last_position = 0j
        for k in range(size + 1):
            middle = _wrap(size - k if dark else k, size)
            position = 0j
            for j in range(-reach, reach + 1):
                weight = (reach + 1 - abs(j)) / (reach + 1) ** 2
                position += scaled(regions.positions[first + _wrap(middle + j, size)], weight)
            position = scaled(frame_to_plane(plane, scaled(position, pixel_size))[0], 1 / (pixel_size * step_px))
            step = position - last_position
            step_length = length(step) if k else 0.0
            while to_next_sample < step_length and point_count < len(points):
                points[point_count].position = last_position + scaled(step, to_next_sample / step_length)
                points[point_count].normal = step * (-1j / step_length)
                points[point_count].strength = NOMINAL_STRENGTH if has_polarity[middle] else 0.0
                point_count += 1
                to_next_sample += 1
            to_next_sample -= step_length
            last_position = position
        if point_count > starts[contour_count]:
            contour_count += 1
            starts[contour_count] = point_count
    return points[:point_count], starts[: contour_count + 1]


def region_contours(regions: FlatRegions, level: int, dark: bool, plane: Plane) -> Contours:
    """Return the regions' boundaries as the contours that a dark part, or a light one, would have on a pyramid level.

    A point has `NOMINAL_STRENGTH` where the boundary has such a part's polarity. Elsewhere it has no edge of that
    polarity, so its strength is 0, and no feature is computed there.
    """
    points, starts = _resample_outlines(regions, dark, plane, float(1 << level - regions.level))
    return Contours(points, starts, np.ones(len(starts) - 1, np.bool_), level)
