"""The outlines of a frame's evenly toned faces.

A contour of edges breaks wherever its contrast changes sign, and turns off at a junction with a stronger edge. The
boundary of a flat region does neither, so it follows a plain part that lies on a heap of lighter and darker things.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.contours import CONTOUR_POINT, Contours
from lineament.extract.edge_search import EdgeCriteria, find_edges_along_normals
from lineament.extract.edges import SCHARR_GAIN, TILE_PX, fill_energy
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import frame_to_plane
from lineament.geometry.vectors import length, scaled, unit
from lineament.runtime.arrays import ComplexArray, Flags, Grey, Ints, Table
from lineament.runtime.jit import inline, kernel, nonallocating_kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, vector_sum, where
from lineament.runtime.simd_memory import load, store

MIN_BOUNDARY_PX = 36  # of the level
STEP_PX = 2  # of a boundary between the points that are moved to its edge
NEAREST_EDGE_DISCOUNT = 0.25  # An edge counts less by this for each squared step from where it is expected.
USUAL_INSET_PX = 1.5  # of a flat region from its edge, where none is found
# To pass for a dark part's, an outline must be lighter outside at this share of the points this near; and vice versa.
MIN_SIGN_SHARE, SIGN_POINTS = 0.15, 24
_FOLLOWED = 2  # marks a flat pixel whose left side has been walked


class FlatRegions(NamedTuple):
    """Closed outlines, each with its face on the right as seen on screen."""

    positions: ComplexArray  # in the raw frame, in the pixels of `level`; about STEP_PX apart. LANES more pad them.
    starts: Ints
    signs: Ints  # for each place: 1 when the outside is lighter, -1 when darker, 0 when it has no edge
    level: int


def find_flat_regions(picture: Grey, level: int, threshold: float, tiles: Grey, least_span: float) -> FlatRegions:
    """The faces in the nonzero tiles whose gradient stays under `threshold` grey levels a pixel.

    Outlines that span less than `least_span` pixels of the level are left out.
    """
    flat = _flat(picture, threshold, tiles)
    pixels, starts = _borders(flat.ravel(), picture.shape[1], least_span)
    faces = FlatRegions(
        np.empty(len(pixels) + VECTOR_WIDTH, np.complex64), starts, np.zeros(len(pixels) + VECTOR_WIDTH, np.int8), level
    )
    _move_to_edges(picture, pixels, threshold, faces, np.empty_like(faces.positions))
    return faces


@kernel
def _flat(picture: Grey, threshold: float, tiles: Grey) -> Grey:
    height, width = picture.shape
    flat, energy = np.zeros((height, width), np.uint8), np.empty(width - 2, np.float32)
    most = np.float32((threshold * SCHARR_GAIN) ** 2)
    for band in range(tiles.shape[0]):
        first, last = width, 0
        for tile in range(tiles.shape[1]):
            if tiles[band, tile]:
                first, last = min(first, max(tile * TILE_PX, 1)), min((tile + 1) * TILE_PX, width - 1)
        for row in range(max(band * TILE_PX, 1), min((band + 1) * TILE_PX, height - 1) if first < last else 0):
            above, here, below = picture[row - 1][first - 1 :], picture[row][first - 1 :], picture[row + 1][first - 1 :]
            fill_energy(above, here, below, energy[: last - first])
            marks = flat[row][first:last]
            for column in range(len(marks)):
                marks[column] = energy[column] < most
    return flat


@subroutine
def _follow_border(flat: Grey, width: int, first: int, pixels: Ints, count: int) -> tuple[int, int]:
    """Walk round a face from a pixel whose left side is open, and note every STEP_PX-th. Returns the count and span."""
    position, ahead, aside, steps = first, width, -1, 0
    row, column = first // width, first % width
    top, bottom, left, right = row, row, column, column
    while True:
        flat[position] |= _FOLLOWED * (aside == -1)
        move = ahead + aside if flat[position + ahead + aside] else ahead if flat[position + ahead] else 0
        if move != ahead:
            ahead, aside = (aside, -ahead) if move else (-aside, ahead)
        if move:
            pixels[count, 0], pixels[count, 1], down = column, row, (move > 1) - (move < -1)
            count, steps = count + (steps % STEP_PX == 0), steps + 1
            position, row, column = position + move, row + down, column + move - down * width
            top, bottom, left, right = min(top, row), max(bottom, row), min(left, column), max(right, column)
        if position == first and aside == -1:
            return count, max(bottom - top, right - left) + 1


@kernel
def _borders(flat: Grey, width: int, least_span: float) -> tuple[Ints, Ints]:
    """The long borders of the marked regions and their holes.

    OpenCV would return each speck's too, and hold the interpreter's lock for longer than all of this takes.
    """
    pixels, starts = (
        np.empty((4 * len(flat) // STEP_PX, 2), np.int16),
        np.zeros(len(flat) // MIN_BOUNDARY_PX + 2, np.int32),
    )
    rings, least = 0, max(MIN_BOUNDARY_PX, 2 * least_span)
    for first in range(1, len(flat) - VECTOR_WIDTH, VECTOR_WIDTH):
        for position in range(
            first, first + VECTOR_WIDTH * (vector_sum((load(flat, first) == 1) & (load(flat, first - 1) == 0)) > 0)
        ):
            if flat[position] == 1 and not flat[position - 1]:
                count, span = _follow_border(flat, width, position, pixels, starts[rings])
                if (count - starts[rings]) * STEP_PX >= least and span >= least_span and rings + 1 < len(starts):
                    starts[rings + 1], rings = count, rings + 1
    return pixels[: starts[rings]], starts[: rings + 1]


@inline
def _around(place: int, count: int) -> int:
    return place + count if place < 0 else place - count if place >= count else place


@nonallocating_kernel
def _move_to_edges(picture: Grey, pixels: Ints, threshold: float, faces: FlatRegions, normals: ComplexArray) -> None:
    for ring in range(len(faces.starts) - 1):
        first, count = faces.starts[ring], faces.starts[ring + 1] - faces.starts[ring]
        for k in range(count):
            ahead, behind = first + _around(k + 1, count), first + _around(k - 1, count)
            normals[first + k] = complex(pixels[behind, 1] - pixels[ahead, 1], pixels[ahead, 0] - pixels[behind, 0])
            faces.positions[first + k] = complex(pixels[first + k, 0], pixels[first + k, 1])
    # The nearest edge of either sign counts. The normals of a pixel chain are too rough to test its direction.
    criteria = EdgeCriteria(1.0, 0, threshold, 1.0, NEAREST_EDGE_DISCOUNT, math.inf)
    for k in range(0, len(pixels), VECTOR_WIDTH):
        outwards = unit(load(normals, k))
        expected = load(faces.positions, k) + scaled(outwards, USUAL_INSET_PX)
        edges = find_edges_along_normals(picture, expected, outwards, 1, criteria)
        store(faces.positions, k, expected + scaled(outwards, edges.residual))
        store(faces.signs, k, where(edges.strength > 0, 1, where(edges.strength < 0, -1, 0)))


@subroutine
def _mark_sign(signs: Ints, sign: int, marks: Flags) -> bool:
    """Mark the places of one outline that have enough of a sign about them. True when there are any."""
    reach, near, found = min(SIGN_POINTS, len(signs) // 2), 0, False
    for k in range(-reach, reach):
        near += signs[k] == sign
    for k in range(len(signs)):
        marks[k] = near >= MIN_SIGN_SHARE * 2 * reach
        found |= marks[k]
        near += int(signs[_around(k + reach, len(signs))] == sign) - int(signs[k - reach] == sign)
    return found


@kernel
def _resample(faces: FlatRegions, dark: bool, plane: Plane, step_px: float) -> tuple[Table, Ints]:
    points, count = np.empty(int(3 * STEP_PX * len(faces.positions) / step_px) + 1, CONTOUR_POINT), 0
    starts, contours, zoom = np.zeros(len(faces.starts), np.int32), 0, float(1 << faces.level)
    reach, marks = int(step_px / STEP_PX), np.empty(len(faces.positions), np.bool_)
    for ring in range(len(faces.starts) - 1):
        first, size = faces.starts[ring], faces.starts[ring + 1] - faces.starts[ring]
        due, last = 0.0, 0j
        for k in range(size + 1 if _mark_sign(faces.signs[first : first + size], 1 if dark else -1, marks) else 0):
            position, middle = 0j, _around(size - k if dark else k, size)
            for j in range(-reach, reach + 1):
                position += scaled(
                    faces.positions[first + _around(middle + j, size)], (reach + 1 - abs(j)) / (reach + 1) ** 2
                )
            position = scaled(frame_to_plane(plane, scaled(position, zoom))[0], 1 / (zoom * step_px))
            gap = length(position - last) if k else 0.0
            while due < gap and count < len(points):
                points[count].position, points[count].normal = (
                    last + scaled(position - last, due / gap),
                    (position - last) * (-1j / gap),
                )
                points[count].strength, count, due = marks[middle], count + 1, due + 1
            due, last = due - gap, position
        if count > starts[contours]:
            contours += 1
            starts[contours] = count
    return points[:count], starts[: contours + 1]


def region_contours(faces: FlatRegions, level: int, dark: bool, plane: Plane) -> Contours:
    """The outlines as a dark part's contours would run on a level, or a light one's.

    A point's strength is 1 where the outline could be such a part's, and 0 elsewhere.
    """
    points, starts = _resample(faces, dark, plane, float(1 << level - faces.level))
    return Contours(points, starts, np.ones(len(starts) - 1, np.bool_), level)
