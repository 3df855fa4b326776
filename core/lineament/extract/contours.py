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

LINK_REACH_PX = 2
SHARPEST_TURN_COS = -0.5  # 120°: a contour must be able to round the tip of a tooth
MIN_LENGTH_PX = 4
_NO_OFFER = 1 << 62

CONTOUR_POINT = np.dtype(
    [
        ("position", np.complex64),  # in the plane, in the pixels of its level
        ("normal", np.complex64),  # of unit length, from dark to light
        ("strength", np.float32),  # grey levels a pixel
    ]
)
_POINT_BYTES = CONTOUR_POINT.itemsize


class Contours(NamedTuple):
    """Contour k is `points[starts[k]:starts[k + 1]]`, a pixel apart along its length."""

    points: Table
    starts: Ints
    closed: Flags
    level: int


@inline
def contour_positions(contours: Contours, numbers: Vector) -> Vector:
    return gather_complex(contours.points, numbers * _POINT_BYTES)


@inline
def contour_points(contours: Contours, numbers: Vector) -> tuple[Vector, Vector, Vector]:
    """Their places, normals and strengths."""
    points, offsets = contours.points, numbers * _POINT_BYTES
    return (
        contour_positions(contours, numbers),
        gather_complex(points, offsets + 8),
        gather(points, offsets + 16, np.float32),
    )


@subroutine
def _offer_links(edges: Table, loose: Ints, links: Ints, best: Ints, reach: int) -> None:
    """For each loose end, note the best loose end that could join it, as cost · 2³² + point. Column 0 looks ahead."""
    for rows_down in range(reach + 1):
        first = 0
        for place in range(len(loose)):
            i = loose[place]
            mine = edges[i]
            wanted = mine.pixel + rows_down * ROW_STRIDE
            first = max(first, place + 1)
            while first < len(loose) and edges[loose[first]].pixel < wanted - reach:
                first += 1
            for other in range(first, len(loose)):
                j = loose[other]
                theirs = edges[j]
                if theirs.pixel > wanted + reach:
                    break
                normal, gap, alike = (
                    mine.normal + theirs.normal,
                    theirs.position - mine.position,
                    dot(mine.normal, theirs.normal),
                )
                ahead, aside = cross(normal, gap), abs(dot(normal, gap))
                tail, head = (i, j) if ahead > 0 else (j, i)
                if (links[tail, 0] < 0) & (links[head, 1] < 0) & (alike > SHARPEST_TURN_COS) & (2 * abs(ahead) > aside):
                    cost = int(1024 * (length(gap) + aside + 2 - alike)) << 32
                    best[tail, 0], best[head, 1] = min(best[tail, 0], cost + head), min(best[head, 1], cost + tail)


@kernel
def link_edges(edges: Table) -> Ints:
    """For each edge point, the next and the previous one along its contour, or -1. Only mutual choices are linked."""
    links, best = np.empty((len(edges), 2), np.int32), np.empty((len(edges), 2), np.int64)
    loose, count = np.empty(len(edges), np.int32), len(edges)
    for i in range(len(edges)):
        links[i, 0], links[i, 1], best[i, 0], best[i, 1], loose[i] = -1, -1, _NO_OFFER, _NO_OFFER, i
    for reach in range(1, LINK_REACH_PX + 1):
        _offer_links(edges, loose[:count], links, best, reach)
        for tail in loose[:count]:
            head = best[tail, 0] & 0xFFFFFFFF
            if best[tail, 0] != _NO_OFFER and best[head, 1] & 0xFFFFFFFF == tail and links[head, 0] != tail:
                links[tail, 0], links[head, 1] = head, tail
        earlier, count = loose[:count], 0
        for i in earlier:
            loose[count], best[i, 0], best[i, 1] = i, _NO_OFFER, _NO_OFFER
            count += min(links[i, 0], links[i, 1]) < 0
    return links


@kernel
def _follow(edges: Table, links: Ints, plane: Plane, zoom: float, least_mass: float) -> tuple[Table, Ints, Flags]:
    points, count = np.empty(4 * len(edges) + 1, CONTOUR_POINT), 0
    starts, closed, contours = np.zeros(len(edges) + 1, np.int32), np.zeros(len(edges), np.bool_), 0
    visited = np.zeros(len(edges), np.bool_)
    for loops in range(2):  # whatever is left after the open contours is a loop
        for first in range(len(edges)):
            if visited[first] or (loops == 0 and links[first, 1] >= 0):
                continue
            i, due, mass, last_at, last_normal = first, -1.0, 0.0, 0j, 0j
            while i >= 0:
                position, normal = complex(edges[i].position), complex(edges[i].normal)
                if len(plane.to_plane):
                    position, right, down = frame_to_plane(plane, scaled(position, zoom))
                    position, normal = scaled(position, 1 / zoom), unit(map_direction(normal * 1j, right, down) * -1j)
                if due < 0:
                    due, last_at, last_normal = 0.0, position, normal
                gap = length(position - last_at)
                while due < gap and count < len(points):
                    points[count].position = last_at + scaled(position - last_at, due / gap)
                    points[count].normal = unit(last_normal + scaled(normal - last_normal, due / gap))
                    points[count].strength = edges[i].strength
                    mass += edges[i].strength
                    count += 1
                    due += 1
                due, last_at, last_normal = max(due - gap, 0.0), position, normal
                if visited[i]:
                    break
                visited[i] = True
                i = links[i, 0]
            if count - starts[contours] >= MIN_LENGTH_PX and mass >= least_mass:
                closed[contours] = loops == 1
                contours += 1
                starts[contours] = count
            count = starts[contours]
    return points[:count], starts[: contours + 1], closed[:contours]


def trace_contours(edges: Table, level: int, plane: Plane, least_mass: float = 0.0) -> Contours:
    """Link the edge points of a pyramid level, move them into the plane, and resample them evenly.

    A contour whose strengths sum to less than `least_mass` is dropped: short and faint, it is the ground's grain.
    """
    return Contours(*_follow(edges, link_edges(edges), plane, float(1 << level), least_mass), level)
