"""Contours grouped into candidate objects, for Huet's query is one whole pattern."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.contours import Contours
from lineament.extract.line_pattern import Pattern
from lineament.extract.sampling import tone_at
from lineament.extract.segments import STRETCH
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import local_frame
from lineament.geometry.vectors import dot, times
from lineament.runtime.arrays import Flags, Floats, Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, step

# Lengths are in the pixels of the level.
LEAST_STRETCH_PX = 8
LEAST_STRENGTH = 1.6  # times the frame's edge threshold
MOST_STRETCHES = 300  # the most marked are kept, which bounds the work in clutter
SIDE_PX = 4.0  # an edge's rise is the step between the greys this far to either side
LEAST_RISE = 1.6  # times its gradient: less is the side of a scratch,
BOLD_GRADIENT = 24.0  # unless it has this many grey levels a pixel, as a wire or a letter does
MOST_FURTHER_RISE = 1.4  # times the rise, at twice the distance: more is glare or shade
RISE_SAMPLES = 8
BREAK_PX = 4.0  # open stretches this near each other are one broken outline
KEPT_SHARE = 0.25  # of an object's strongest stretch: fainter ones are stains and shadows
STRIDE_PX = 3

OBJECT = np.dtype(
    [
        ("box", np.float32, (4,)),  # left, top, right, bottom in the raw frame
        ("outline", np.float32),  # full-size pixels of contour
        ("longest", np.float32),  # of its stretches
        ("pull", np.complex64),  # the sum of the normals along its outline
    ]
)


class Objects(NamedTuple):
    table: Table
    stretches: Table  # in the order of their objects


def find_stretches(
    pattern: Pattern, contours: Contours, free: Flags, largest: float, solid: bool = False, most: int = MOST_STRETCHES
) -> Table:
    """The marked stretches among the free points that span up to `largest` pixels; if `solid`, only edges of bodies."""
    picture, floor = pattern.pyramid.levels[contours.level], LEAST_STRENGTH * pattern.threshold
    stretches = _stretches(picture, pattern.pyramid.plane, contours, free, floor, largest, solid)
    if len(stretches) > most:
        worth = stretches["strength"] * (stretches["last"] - stretches["first"])
        stretches = stretches[np.argpartition(-worth, most)[:most]]
    return stretches


@inline
def _enclose(box: Floats, x: float, y: float, fresh: bool) -> None:
    if fresh:
        box[0], box[1], box[2], box[3] = x, y, x, y
    box[0], box[1], box[2], box[3] = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)


@step
def _is_solid(picture: Grey, plane: Plane, point: Row, zoom: float) -> bool:
    rise = further = 0.0
    for side in range(-2, 3):
        if side:
            tone = tone_at(picture, plane, times(point.at + times(point.normal, side * SIDE_PX), zoom), 1 / zoom)
            rise, further = (rise + side * tone, further) if abs(side) == 1 else (rise, further + side * tone / 2)
    broad = rise > LEAST_RISE * point.strength
    return bool(further < MOST_FURTHER_RISE * rise if broad else point.strength > BOLD_GRADIENT)


@kernel
def _stretches(
    picture: Grey, plane: Plane, contours: Contours, free: Flags, floor: float, largest: float, solid: bool
) -> Table:
    points, zoom = contours.points, float(1 << contours.level)
    stretches, count = np.empty(len(points) // LEAST_STRETCH_PX + 1, STRETCH), 0
    for contour in range(len(contours.closed)):
        start, end = contours.starts[contour], contours.starts[contour + 1]
        last = start - 1
        while end - last > LEAST_STRETCH_PX:
            first = last = last + 1
            strength = 0.0
            while last < end and free[last]:
                strength, last = strength + points[last].strength, last + 1
            size = last - first
            if size < LEAST_STRETCH_PX or strength < floor * size:
                continue
            stretch, pull, doubts = stretches[count], 0j, 0
            for k in range(first, last):
                at, pull = points[k].at, pull + points[k].normal
                raw = local_frame(plane, times(at, zoom))[0]
                _enclose(stretch.box, at.real, at.imag, k == first)
                _enclose(stretch.raw_box, raw.real, raw.imag, k == first)
            for sample in range(RISE_SAMPLES if solid else 0):
                point = points[first + (2 * sample + 1) * size // (2 * RISE_SAMPLES)]
                doubts += not _is_solid(picture, plane, point, zoom)
            stretch.first, stretch.last, stretch.closed = first, last, contours.closed[contour] and size == end - start
            stretch.zoom, stretch.strength, stretch.pull = zoom, strength / size, times(pull, 1 / size)
            span = zoom * max(stretch.box[2] - stretch.box[0], stretch.box[3] - stretch.box[1])
            count += span <= largest and 2 * doubts < RISE_SAMPLES
    return stretches[:count]


@inline
def _holds(box: Floats, x: float, y: float, margin: float) -> bool:
    return bool(box[0] - margin <= x <= box[2] + margin and box[1] - margin <= y <= box[3] + margin)


@step
def _belongs(points: Table, outer: Row, inner: Row, gap: float) -> bool:
    """Whether a stretch lies within a longer one, or comes within `gap` of it."""
    if _holds(outer.box, inner.box[0], inner.box[1], 0.0) and _holds(outer.box, inner.box[2], inner.box[3], 0.0):
        at, before, inside = points[inner.first].at, points[outer.last - 1].at, False
        for k in range(outer.first, outer.last):
            a, b, before = before - at, points[k].at - at, points[k].at
            inside ^= (a.imag > 0) != (b.imag > 0) and (a.real * b.imag > a.imag * b.real) == (b.imag > 0)
        if inside:
            return True
    for k in range(inner.first, inner.last if gap else 0, STRIDE_PX):
        at = points[k].at
        if _holds(outer.box, at.real, at.imag, gap):
            for j in range(outer.first, outer.last, STRIDE_PX):
                if dot(points[j].at - at, points[j].at - at) < gap * gap:
                    return True
    return False


@kernel
def _group(points: Table, stretches: Table, gap: float) -> tuple[Table, Table]:
    labels: Ints = np.empty(len(stretches), np.int64)  # each stretch bears the number of one in its object
    for i in range(len(stretches)):
        labels[i], one = i, stretches[i]
        for j in range(i):
            other = stretches[j]
            reach = gap if one.closed or other.closed else max(gap, BREAK_PX)
            apart = max(one.box[0] - other.box[2], other.box[0] - one.box[2])
            if labels[i] == labels[j] or max(apart, one.box[1] - other.box[3], other.box[1] - one.box[3]) > reach:
                continue
            wider = one.box[2] - one.box[0] > other.box[2] - other.box[0]
            if _belongs(points, stretches[i if wider else j], stretches[j if wider else i], reach):
                old = labels[i]
                for k in range(i + 1):
                    labels[k] = labels[j] if labels[k] == old else labels[k]
    objects, ordered, count, kept = np.empty(len(stretches), OBJECT), np.empty(len(stretches), STRETCH), 0, 0
    for label in range(len(stretches)):
        if labels[label] != label:
            continue
        strongest, found = 0.0, objects[count]
        for k in range(len(stretches)):
            strongest = max(strongest, stretches[k].strength if labels[k] == label else 0.0)
        found.outline = found.longest = found.pull = 0
        for k in range(len(stretches)):
            one = stretches[k]
            if labels[k] == label and one.strength >= KEPT_SHARE * strongest:
                size = (one.last - one.first) * one.zoom
                for corner in range(0, 4, 2):
                    _enclose(found.box, one.raw_box[corner], one.raw_box[corner + 1], found.outline + corner == 0)
                found.outline, found.longest = found.outline + size, max(found.longest, size)
                found.pull += times(one.pull, size)
                ordered[kept] = one
                ordered[kept].pattern, kept = count, kept + 1
        count += 1
    return objects[:count], ordered[:kept]


def group_objects(contours: Contours, stretches: Table, gap: float) -> Objects:
    """Stretches form one object when one lies within another, or within `gap` pixels of their level of it."""
    return Objects(*_group(contours.points, stretches, gap))


def only(objects: Objects, numbers: list[int]) -> Table:
    """The stretches of some of the objects, whose patterns are numbered as those come."""
    if numbers == list(range(len(objects.table))):
        return objects.stretches
    firsts = objects.stretches["pattern"].searchsorted(np.arange(len(objects.table) + 1)).tolist()
    stretches = objects.stretches.take([k for number in numbers for k in range(firsts[number], firsts[number + 1])])
    stretches["pattern"] = [k for k, number in enumerate(numbers) for _ in range(firsts[number], firsts[number + 1])]
    return stretches
