"""Edge points linked into directed contours. On screen, the light side of a contour is on its left."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.edges import ROW_STRIDE
from lineament.extract.sampling import gather_complex
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import frame_to_plane, map_direction
from lineament.geometry.vectors import cross, dot, length, scaled, unit
from lineament.runtime.arrays import Flags, Ints, Table
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import Vector
from lineament.runtime.simd_memory import gather

LINK_REACH_PX = 2  # Edge points are linked across at most this many rows and columns.
MIN_LINK_COS = -0.5  # Linked normals may differ by 120°, so that a contour can round the tip of a tooth.
MIN_LENGTH_PX = 4  # A shorter contour is dropped.

_NEXT = 0  # This column of a table of links holds each point's successor.
_PREVIOUS = 1  # This column holds its predecessor.
_COST_STEPS = 1024  # A link's cost is rounded to this many steps per unit.
_INDEX_MASK = 0xFFFFFFFF  # A candidate link is its cost · 2³² + the other point's index, so the smallest is the best.
_NO_CANDIDATE = 1 << 62

CONTOUR_POINT = np.dtype(
    [
        ("position", np.complex64),  # This is in the plane, in the pixels of the contour's level.
        ("normal", np.complex64),  # This has unit length and points from dark to light.
        ("strength", np.float32),  # This is the gradient in grey levels per pixel. At 0 there is no usable edge.
    ]
)
_POINT_BYTES = CONTOUR_POINT.itemsize


class Contours(NamedTuple):
    """Contour k is `points[starts[k]:starts[k + 1]]`. Its points lie one pixel of `level` apart."""

    points: Table
    starts: Ints
    closed: Flags
    level: int


@inline
def contour_positions(contours: Contours, indices: Vector) -> Vector:
    """Return the positions of the contour points at a SIMD vector of indices."""
    return gather_complex(contours.points, indices * _POINT_BYTES)


@inline
def contour_points(contours: Contours, indices: Vector) -> tuple[Vector, Vector, Vector]:
    """Return the positions, normals and strengths of the contour points at a SIMD vector of indices."""
    points, offsets = contours.points, indices * _POINT_BYTES
    return (
        contour_positions(contours, indices),
        gather_complex(points, offsets + 8),
        gather(points, offsets + 16, np.float32),
    )


@subroutine
def _find_best_links(edges: Table, unlinked: Ints, links: Ints, best: Ints, reach: int) -> None:
    """Note in `best` the cheapest successor and predecessor within `reach` pixels, for each point that lacks one."""
    for rows_down in range(reach + 1):
        first = 0
        for slot in range(len(unlinked)):
            i = unlinked[slot]
            edge = edges[i]
            pixel_below = edge.pixel + rows_down * ROW_STRIDE
            first = max(first, slot + 1)
            while first < len(unlinked) and edges[unlinked[first]].pixel < pixel_below - reach:
                first += 1
            for other_slot in range(first, len(unlinked)):
                j = unlinked[other_slot]
                other = edges[j]
                if other.pixel > pixel_below + reach:
                    break
                normal_sum = edge.normal + other.normal
                step = other.position - edge.position
                cosine = dot(edge.normal, other.normal)
                along, across = cross(normal_sum, step), abs(dot(normal_sum, step))
                tail, head = (i, j) if along > 0 else (j, i)
                both_free = (links[tail, _NEXT] < 0) & (links[head, _PREVIOUS] < 0)
                if both_free & (cosine > MIN_LINK_COS) & (2 * abs(along) > across):
                    cost = int(_COST_STEPS * (length(step) + across + 2 - cosine)) << 32
                    best[tail, _NEXT] = min(best[tail, _NEXT], cost + head)
                    best[head, _PREVIOUS] = min(best[head, _PREVIOUS], cost + tail)


@kernel
def link_edges(edges: Table) -> Ints:
    """Return the next and the previous point on each edge point's contour, or -1. Only mutual choices are linked."""
    links = np.empty((len(edges), 2), np.int32)
    best = np.empty((len(edges), 2), np.int64)
    unlinked = np.empty(len(edges), np.int32)  # The first `count` of these points still lack a link.
    count = len(edges)
    for i in range(len(edges)):
        links[i, _NEXT] = links[i, _PREVIOUS] = -1
        best[i, _NEXT] = best[i, _PREVIOUS] = _NO_CANDIDATE
        unlinked[i] = i
    for reach in range(1, LINK_REACH_PX + 1):
        candidates = unlinked[:count]
        _find_best_links(edges, candidates, links, best, reach)
        for tail in candidates:
            head = best[tail, _NEXT] & _INDEX_MASK
            mutual = best[tail, _NEXT] != _NO_CANDIDATE and best[head, _PREVIOUS] & _INDEX_MASK == tail
            if mutual and links[head, _NEXT] != tail:
                links[tail, _NEXT], links[head, _PREVIOUS] = head, tail
        count = 0
        for i in candidates:
            unlinked[count] = i
            best[i, _NEXT] = best[i, _PREVIOUS] = _NO_CANDIDATE
            count += min(links[i, _NEXT], links[i, _PREVIOUS]) < 0
    return links


@kernel
def _follow_links(
    edges: Table, links: Ints, plane: Plane, pixel_size: float, min_total_strength: float
) -> tuple[Table, Ints, Flags]:
    """Walk along each run of linked edge points, and return the points, starts and closed flags of `Contours`."""
    points = np.empty(4 * len(edges) + 1, CONTOUR_POINT)
    starts = np.zeros(len(edges) + 1, np.int32)
    closed = np.zeros(len(edges), np.bool_)
    visited = np.zeros(len(edges), np.bool_)
    point_count = contour_count = 0
    for is_loop in (False, True):  # Whatever is left after the open contours is a loop.
        for first in range(len(edges)):
            if visited[first] or (not is_loop and links[first, _PREVIOUS] >= 0):
                continue
            i = first
            to_next_sample = -1.0  # This is negative until the first point has been read.
            total_strength = 0.0
            last_position = last_normal = 0j
            while i >= 0:
                position, normal = complex(edges[i].position), complex(edges[i].normal)
                if len(plane.to_plane):
                    position, right, down = frame_to_plane(plane, scaled(position, pixel_size))
                    position = scaled(position, 1 / pixel_size)
                    normal = unit(map_direction(normal * 1j, right, down) * -1j)
                if to_next_sample < 0:
                    to_next_sample = 0.0
                    last_position, last_normal = position, normal
                step_length = length(position - last_position)
                while to_next_sample < step_length and point_count < len(points):
                    share = to_next_sample / step_length
                    points[point_count].position = last_position + scaled(position - last_position, share)
                    points[point_count].normal = unit(last_normal + scaled(normal - last_normal, share))
                    points[point_count].strength = edges[i].strength
                    total_strength += edges[i].strength
                    point_count += 1
                    to_next_sample += 1
                to_next_sample = max(to_next_sample - step_length, 0.0)
                last_position, last_normal = position, normal
                if visited[i]:
                    break
                visited[i] = True
                i = links[i, _NEXT]
            if point_count - starts[contour_count] >= MIN_LENGTH_PX and total_strength >= min_total_strength:
                closed[contour_count] = is_loop
                contour_count += 1
                starts[contour_count] = point_count
            point_count = starts[contour_count]
    return points[:point_count], starts[: contour_count + 1], closed[:contour_count]


def trace_contours(edges: Table, level: int, plane: Plane, min_total_strength: float = 0.0) -> Contours:
    """Link the edge points of a pyramid level, map them into the plane, and resample them evenly.

    A contour whose strengths sum to less than `min_total_strength` is dropped as the background's texture.
    """
    return Contours(*_follow_links(edges, link_edges(edges), plane, float(1 << level), min_total_strength), level)
