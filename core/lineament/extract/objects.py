"""Chains of contour points grouped into candidate objects, because Huet's method queries one whole object at a time."""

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
MIN_CHAIN_PX = 8  # A shorter chain is dropped.
MIN_STRENGTH_FACTOR = 1.6  # A chain's mean gradient must be this many times the frame's edge threshold.
MAX_CHAINS = 300  # Only this many of the most prominent chains are kept, which bounds the work in clutter.
CONTRAST_REACH_PX = 4.0  # An edge's contrast is the difference of the intensities this far to either side.
MIN_CONTRAST_FACTOR = 1.6  # An edge with less contrast than this many times its gradient is the side of a thin line.
MIN_LINE_GRADIENT = 24.0  # A thin line with this many grey levels per pixel is a wire or a letter, and not a scratch.
MAX_FAR_CONTRAST_FACTOR = 1.4  # An edge whose contrast grows by more than this at twice the reach is glare or shade.
CONTRAST_SAMPLES = 8  # The contrast is tested at this many points of a chain.
MAX_BREAK_PX = 4.0  # Open chains that come this near to each other are one broken outline.
MIN_STRENGTH_SHARE = 0.25  # A chain under this share of its object's strongest is a stain or a shadow.
DISTANCE_STRIDE_PX = 3  # The distance between two chains is tested at points this far apart.

OBJECT = np.dtype(
    [
        ("box", np.float32, (4,)),  # This is left, top, right and bottom in the raw frame.
        ("outline", np.float32),  # This is the total length of the object's chains, in full-size pixels.
        ("longest", np.float32),  # This is the length of its longest chain, in full-size pixels.
        # This is the mean normal times the length: the sum of the normals along the outline.
        ("normal_sum", np.complex64),
    ]
)


class Objects(NamedTuple):
    """These are the candidate objects of one level, and their chains."""

    table: Table
    chains: Table  # These are in the order of their objects, whose numbers are in the field `pattern`.


def find_chains(
    pattern: LinePattern,
    contours: Contours,
    usable: Flags,
    max_span_px: float,
    solid: bool = False,
    max_chains: int = MAX_CHAINS,
) -> Table:
    """Return the `max_chains` strongest chains of usable contour points that span up to `max_span_px` frame pixels.

    With `solid`, only the edges of solid objects are kept, and not those of scratches, glare or shade.
    """
    picture = pattern.pyramid.levels[contours.level]
    min_strength = MIN_STRENGTH_FACTOR * pattern.threshold
    chains = _collect_chains(picture, pattern.pyramid.plane, contours, usable, min_strength, max_span_px, solid)
    if len(chains) > max_chains:
        total_strength = chains["strength"] * (chains["last"] - chains["first"])
        chains = chains[np.argpartition(-total_strength, max_chains)[:max_chains]]
    return chains


@inline
def _extend_box(box: Floats, x: float, y: float, is_first: bool) -> None:
    """Grow a box so that it holds a point. The first point replaces whatever the box held."""
    if is_first:
        box[0], box[1], box[2], box[3] = x, y, x, y
    box[0], box[1], box[2], box[3] = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)


@subroutine
def _is_solid_edge(picture: Grey, plane: Plane, point: Row, pixel_size: float) -> bool:
    """Return whether a contour point lies on a step edge or a bold line, and not on a scratch or a slow ramp."""
    contrast = far_contrast = 0.0
    for side in range(-2, 3):
        if side:
            position = scaled(point.position + scaled(point.normal, side * CONTRAST_REACH_PX), pixel_size)
            intensity = intensity_at(picture, plane, position, 1 / pixel_size)
            if abs(side) == 1:
                contrast += side * intensity
            else:
                far_contrast += side * intensity / 2
    if contrast > MIN_CONTRAST_FACTOR * point.strength:
        return bool(far_contrast < MAX_FAR_CONTRAST_FACTOR * contrast)
    return bool(point.strength > MIN_LINE_GRADIENT)


@kernel
def _collect_chains(
    picture: Grey, plane: Plane, contours: Contours, usable: Flags, min_strength: float, max_span_px: float, solid: bool
) -> Table:
    """Return a chain for each run of usable points that is long and strong enough, as `find_chains` describes."""
    points = contours.points
    pixel_size = float(1 << contours.level)
    chains = np.empty(len(points) // MIN_CHAIN_PX + 1, CHAIN)
    count = 0
    for contour in range(len(contours.closed)):
        start, end = contours.starts[contour], contours.starts[contour + 1]
        last = start - 1
        while end - last > MIN_CHAIN_PX:
            first = last = last + 1
            total_strength = 0.0
            while last < end and usable[last]:
                total_strength += points[last].strength
                last += 1
            size = last - first
            if size < MIN_CHAIN_PX or total_strength < min_strength * size:
                continue
            chain = chains[count]
            normal_sum = 0j
            for k in range(first, last):
                position = points[k].position
                normal_sum += points[k].normal
                raw = plane_to_frame(plane, scaled(position, pixel_size))[0]
                _extend_box(chain.box, position.real, position.imag, k == first)
                _extend_box(chain.raw_box, raw.real, raw.imag, k == first)
            failed_samples = 0
            if solid:
                for sample in range(CONTRAST_SAMPLES):
                    point = points[first + (2 * sample + 1) * size // (2 * CONTRAST_SAMPLES)]
                    failed_samples += not _is_solid_edge(picture, plane, point, pixel_size)
            chain.first, chain.last = first, last
            chain.closed = contours.closed[contour] and size == end - start
            chain.pixel_size = pixel_size
            chain.strength = total_strength / size
            chain.mean_normal = scaled(normal_sum, 1 / size)
            span = pixel_size * max(chain.box[2] - chain.box[0], chain.box[3] - chain.box[1])
            count += span <= max_span_px and 2 * failed_samples < CONTRAST_SAMPLES
    return chains[:count]


@inline
def _in_box(box: Floats, x: float, y: float, margin: float) -> bool:
    """Return whether a point lies within `margin` of a box."""
    return bool(box[0] - margin <= x <= box[2] + margin and box[1] - margin <= y <= box[3] + margin)


@subroutine
def _is_inside_or_near(points: Table, outer: Row, inner: Row, max_gap_px: float) -> bool:
    """Return whether a chain lies inside a wider one, by the even-odd rule, or comes within `max_gap_px` of it."""
    if _in_box(outer.box, inner.box[0], inner.box[1], 0.0) and _in_box(outer.box, inner.box[2], inner.box[3], 0.0):
        position = points[inner.first].position
        previous = points[outer.last - 1].position
        inside = False
        for k in range(outer.first, outer.last):
            a, b = previous - position, points[k].position - position
            previous = points[k].position
            inside ^= (a.imag > 0) != (b.imag > 0) and (a.real * b.imag > a.imag * b.real) == (b.imag > 0)
        if inside:
            return True
    if not max_gap_px:
        return False
    for k in range(inner.first, inner.last, DISTANCE_STRIDE_PX):
        position = points[k].position
        if _in_box(outer.box, position.real, position.imag, max_gap_px):
            for j in range(outer.first, outer.last, DISTANCE_STRIDE_PX):
                offset = points[j].position - position
                if dot(offset, offset) < max_gap_px * max_gap_px:
                    return True
    return False


@subroutine
def _label_chains(points: Table, chains: Table, max_gap_px: float, labels: Ints) -> None:
    """Give all chains of one object the same label, which is the index of one of them."""
    for i in range(len(chains)):
        labels[i] = i
        chain = chains[i]
        for j in range(i):
            other = chains[j]
            reach = max_gap_px if chain.closed or other.closed else max(max_gap_px, MAX_BREAK_PX)
            gap_x = max(chain.box[0] - other.box[2], other.box[0] - chain.box[2])
            gap_y = max(chain.box[1] - other.box[3], other.box[1] - chain.box[3])
            if labels[i] == labels[j] or max(gap_x, gap_y) > reach:
                continue
            wider = chain.box[2] - chain.box[0] > other.box[2] - other.box[0]
            if _is_inside_or_near(points, chains[i if wider else j], chains[j if wider else i], reach):
                old = labels[i]
                for k in range(i + 1):
                    labels[k] = labels[j] if labels[k] == old else labels[k]


@kernel
def _group_chains(points: Table, chains: Table, max_gap_px: float) -> tuple[Table, Table]:
    """Return the objects that the chains form, and their chains in order, without each object's faint ones."""
    labels = np.empty(len(chains), np.int64)
    _label_chains(points, chains, max_gap_px, labels)
    objects, ordered = np.empty(len(chains), OBJECT), np.empty(len(chains), CHAIN)
    object_count = chain_count = 0
    for label in range(len(chains)):
        if labels[label] != label:
            continue
        strongest = 0.0
        for k in range(len(chains)):
            strongest = max(strongest, chains[k].strength if labels[k] == label else 0.0)
        found = objects[object_count]
        found.outline = found.longest = found.normal_sum = 0
        for k in range(len(chains)):
            chain = chains[k]
            if labels[k] == label and chain.strength >= MIN_STRENGTH_SHARE * strongest:
                length_px = (chain.last - chain.first) * chain.pixel_size
                _extend_box(found.box, chain.raw_box[0], chain.raw_box[1], found.outline == 0)
                _extend_box(found.box, chain.raw_box[2], chain.raw_box[3], False)
                found.outline += length_px
                found.longest = max(found.longest, length_px)
                found.normal_sum += scaled(chain.mean_normal, length_px)
                ordered[chain_count] = chain
                ordered[chain_count].pattern = object_count
                chain_count += 1
        object_count += 1
    return objects[:object_count], ordered[:chain_count]


def group_objects(contours: Contours, chains: Table, max_gap_px: float) -> Objects:
    """Group chains into objects. Two belong together when one lies inside the other or within `max_gap_px` of it."""
    return Objects(*_group_chains(contours.points, chains, max_gap_px))


def select_objects(objects: Objects, numbers: list[int]) -> Table:
    """Return the chains of the numbered objects, with `pattern` renumbered from 0 in the order of `numbers`."""
    if numbers == list(range(len(objects.table))):
        return objects.chains
    firsts = objects.chains["pattern"].searchsorted(np.arange(len(objects.table) + 1)).tolist()
    chains = objects.chains.take([k for number in numbers for k in range(firsts[number], firsts[number + 1])])
    chains["pattern"] = [k for k, number in enumerate(numbers) for _ in range(firsts[number], firsts[number + 1])]
    return chains
