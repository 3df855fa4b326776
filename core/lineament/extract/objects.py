"""Contours grouped into candidate objects, for Huet's query is one whole pattern."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.contours import Contours
from lineament.extract.line_pattern import LinePattern
from lineament.extract.sampling import intensity_at
from lineament.extract.segments import CHAIN
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import dot, scaled
from lineament.runtime.arrays import Flags, Floats, Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, subroutine

# Lengths are in the pixels of the level.
MIN_STRETCH_PX = 8
MIN_STRENGTH = 1.6  # times the frame's edge threshold
MAX_CHAINS = 300  # the most marked are kept, which bounds the work in clutter
SIDE_PX = 4.0  # an edge's rise is the step between the greys this far to either side
MIN_RISE = 1.6  # times its gradient: less is the side of a scratch,
BOLD_GRADIENT = 24.0  # unless it has this many grey levels a pixel, as a wire or a letter does
MAX_FURTHER_RISE = 1.4  # times the rise, at twice the distance: more is glare or shade
RISE_SAMPLES = 8
BREAK_PX = 4.0  # open stretches this near each other are one broken outline
KEPT_SHARE = 0.25  # of an object's strongest stretch: fainter ones are stains and shadows
STRIDE_PX = 3

OBJECT = np.dtype(
    [
        ("box", np.float32, (4,)),  # left, top, right, bottom in the raw frame
        ("outline", np.float32),  # full-size pixels of contour
        ("longest", np.float32),  # of its stretches
        ("mean_normal", np.complex64),  # the sum of the normals along its outline
    ]
)


class Objects(NamedTuple):
    table: Table
    chains: Table  # in the order of their objects


def find_chains(
    pattern: LinePattern, contours: Contours, free: Flags, largest: float, solid: bool = False, most: int = MAX_CHAINS
) -> Table:
    """The marked stretches among the free points that span up to `largest` pixels; if `solid`, only edges of bodies."""
    picture, floor = pattern.pyramid.levels[contours.level], MIN_STRENGTH * pattern.threshold
    chains = _stretches(picture, pattern.pyramid.plane, contours, free, floor, largest, solid)
    if len(chains) > most:
        worth = chains["strength"] * (chains["last"] - chains["first"])
        chains = chains[np.argpartition(-worth, most)[:most]]
    return chains


@inline
def _enclose(box: Floats, x: float, y: float, fresh: bool) -> None:
    if fresh:
        box[0], box[1], box[2], box[3] = x, y, x, y
    box[0], box[1], box[2], box[3] = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)


@subroutine
def _is_solid(picture: Grey, plane: Plane, point: Row, zoom: float) -> bool:
    rise = further = 0.0
    for side in range(-2, 3):
        if side:
            intensity = intensity_at(
                picture, plane, scaled(point.position + scaled(point.normal, side * SIDE_PX), zoom), 1 / zoom
            )
            rise, further = (
                (rise + side * intensity, further) if abs(side) == 1 else (rise, further + side * intensity / 2)
            )
    broad = rise > MIN_RISE * point.strength
    return bool(further < MAX_FURTHER_RISE * rise if broad else point.strength > BOLD_GRADIENT)


@kernel
def _stretches(
    picture: Grey, plane: Plane, contours: Contours, free: Flags, floor: float, largest: float, solid: bool
) -> Table:
    points, zoom = contours.points, float(1 << contours.level)
    chains, count = np.empty(len(points) // MIN_STRETCH_PX + 1, CHAIN), 0
    for contour in range(len(contours.closed)):
        start, end = contours.starts[contour], contours.starts[contour + 1]
        last = start - 1
        while end - last > MIN_STRETCH_PX:
            first = last = last + 1
            strength = 0.0
            while last < end and free[last]:
                strength, last = strength + points[last].strength, last + 1
            size = last - first
            if size < MIN_STRETCH_PX or strength < floor * size:
                continue
            chain, pull, doubts = chains[count], 0j, 0
            for k in range(first, last):
                position, pull = points[k].position, pull + points[k].normal
                raw = plane_to_frame(plane, scaled(position, zoom))[0]
                _enclose(chain.box, position.real, position.imag, k == first)
                _enclose(chain.raw_box, raw.real, raw.imag, k == first)
            for sample in range(RISE_SAMPLES if solid else 0):
                point = points[first + (2 * sample + 1) * size // (2 * RISE_SAMPLES)]
                doubts += not _is_solid(picture, plane, point, zoom)
            chain.first, chain.last, chain.closed = first, last, contours.closed[contour] and size == end - start
            chain.pixel_size, chain.strength, chain.mean_normal = zoom, strength / size, scaled(pull, 1 / size)
            span = zoom * max(chain.box[2] - chain.box[0], chain.box[3] - chain.box[1])
            count += span <= largest and 2 * doubts < RISE_SAMPLES
    return chains[:count]


@inline
def _holds(box: Floats, x: float, y: float, margin: float) -> bool:
    return bool(box[0] - margin <= x <= box[2] + margin and box[1] - margin <= y <= box[3] + margin)


@subroutine
def _belongs(points: Table, outer: Row, inner: Row, gap: float) -> bool:
    """Whether a stretch lies within a longer one, or comes within `gap` of it."""
    if _holds(outer.box, inner.box[0], inner.box[1], 0.0) and _holds(outer.box, inner.box[2], inner.box[3], 0.0):
        position, before, inside = points[inner.first].position, points[outer.last - 1].position, False
        for k in range(outer.first, outer.last):
            a, b, before = before - position, points[k].position - position, points[k].position
            inside ^= (a.imag > 0) != (b.imag > 0) and (a.real * b.imag > a.imag * b.real) == (b.imag > 0)
        if inside:
            return True
    for k in range(inner.first, inner.last if gap else 0, STRIDE_PX):
        position = points[k].position
        if _holds(outer.box, position.real, position.imag, gap):
            for j in range(outer.first, outer.last, STRIDE_PX):
                if dot(points[j].position - position, points[j].position - position) < gap * gap:
                    return True
    return False


@kernel
def _group(points: Table, chains: Table, gap: float) -> tuple[Table, Table]:
    labels: Ints = np.empty(len(chains), np.int64)  # each stretch bears the number of one in its object
    for i in range(len(chains)):
        labels[i], one = i, chains[i]
        for j in range(i):
            other = chains[j]
            reach = gap if one.closed or other.closed else max(gap, BREAK_PX)
            apart = max(one.box[0] - other.box[2], other.box[0] - one.box[2])
            if labels[i] == labels[j] or max(apart, one.box[1] - other.box[3], other.box[1] - one.box[3]) > reach:
                continue
            wider = one.box[2] - one.box[0] > other.box[2] - other.box[0]
            if _belongs(points, chains[i if wider else j], chains[j if wider else i], reach):
                old = labels[i]
                for k in range(i + 1):
                    labels[k] = labels[j] if labels[k] == old else labels[k]
    objects, ordered, count, kept = np.empty(len(chains), OBJECT), np.empty(len(chains), CHAIN), 0, 0
    for label in range(len(chains)):
        if labels[label] != label:
            continue
        strongest, found = 0.0, objects[count]
        for k in range(len(chains)):
            strongest = max(strongest, chains[k].strength if labels[k] == label else 0.0)
        found.outline = found.longest = found.mean_normal = 0
        for k in range(len(chains)):
            one = chains[k]
            if labels[k] == label and one.strength >= KEPT_SHARE * strongest:
                size = (one.last - one.first) * one.pixel_size
                for corner in range(0, 4, 2):
                    _enclose(found.box, one.raw_box[corner], one.raw_box[corner + 1], found.outline + corner == 0)
                found.outline, found.longest = found.outline + size, max(found.longest, size)
                found.mean_normal += scaled(one.mean_normal, size)
                ordered[kept] = one
                ordered[kept].pattern, kept = count, kept + 1
        count += 1
    return objects[:count], ordered[:kept]


def group_objects(contours: Contours, chains: Table, gap: float) -> Objects:
    """Stretches form one object when one lies within another, or within `gap` pixels of their level of it."""
    return Objects(*_group(contours.points, chains, gap))


def select_objects(objects: Objects, numbers: list[int]) -> Table:
    """The stretches of some of the objects, whose patterns are numbered as those come."""
    if numbers == list(range(len(objects.table))):
        return objects.chains
    firsts = objects.chains["pattern"].searchsorted(np.arange(len(objects.table) + 1)).tolist()
    chains = objects.chains.take([k for number in numbers for k in range(firsts[number], firsts[number + 1])])
    chains["pattern"] = [k for k, number in enumerate(numbers) for _ in range(firsts[number], firsts[number + 1])]
    return chains
