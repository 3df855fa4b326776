"""Random shapes of every kind that the verifier must tell apart, and look-alikes of them. Lengths are in pixels."""

from __future__ import annotations

import math
import string
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament_tools import simulation

MOTIFS = 120  # Emblems draw on this many motifs, so that many of them have a portion in common.
CHARACTERS = string.ascii_uppercase + string.digits
MIN_FRAGMENT_PX2 = 12.0  # A smaller fragment or hole is a sliver that a cut left.

Family = Callable[[Generator, float], BaseGeometry]  # A family makes a shape of about the given size.


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a random number whose logarithm is uniform."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def disc(radius: float, x: float = 0.0, y: float = 0.0) -> BaseGeometry:
    return shapely.Point(x, y).buffer(radius, quad_segs=12)


def _box(width: float, height: float, rounding: float = 0.0) -> BaseGeometry:
    """Return a rectangle about the origin, whose corners have the radius `rounding`."""
    x, y = width / 2 - rounding, height / 2 - rounding
    return shapely.box(-x, -y, x, y).buffer(rounding, quad_segs=4)


def without_slivers(shape: BaseGeometry) -> BaseGeometry:
    """Return the shape without its tiny fragments and holes."""
    return shapely.MultiPolygon(
        [
            shapely.Polygon(each.exterior, [r for r in each.interiors if shapely.Polygon(r).area > MIN_FRAGMENT_PX2])
            for each in shapely.get_parts(shape)
            if each.area > MIN_FRAGMENT_PX2
        ]
    )


def _sized(shape: BaseGeometry, size: float) -> BaseGeometry:
    zoom = size / (2 * shapely.minimum_bounding_radius(shape))
    return affinity.scale(shape, zoom, zoom, origin=(0, 0))


def machine_part(rng: Generator, size: float) -> BaseGeometry:
    """Return a plate, bracket, lever, cam, gear sector or flange."""
    return simulation.part(int(rng.integers(10**6)), 1, size).shape


def plain_part(rng: Generator, size: float) -> BaseGeometry:
    """Return a disc, washer, nut, bar or plate, with few features or none."""
    match rng.integers(7):
        case 0:
            return simulation.disc(size).shape
        case 1:
            return simulation.washer(size, size * rng.uniform(0.25, 0.8)).shape
        case 2:
            return simulation.nut(size, int(rng.choice([4, 6, 6, 8]))).shape
        case 3 | 4:
            return _box(size, max(size * log_uniform(rng, 0.02, 1), 4.0))
        case 5:
            return _box(size, size * rng.uniform(0.3, 1), size * rng.uniform(0, 0.14))
    return look_alike(_box(0.85 * size, size * rng.uniform(0.3, 0.7)) - disc(0.05 * size, 0.25 * size), rng)


def nearly_symmetric_part(rng: Generator, size: float) -> BaseGeometry:
    """Return a gear or a plain part, mostly with one small mark that breaks its symmetry."""
    body = plain_part(rng, size)
    if rng.random() < 0.4:
        teeth, depth = int(rng.integers(3, int(max(size / 5, 5)))), rng.uniform(0.05, 0.15)
        tooth = shapely.box(0.25, -0.7 / teeth, 0.5, 0.7 / teeth)
        ring = [affinity.rotate(tooth, 360 * k / teeth, (0, 0)) for k in range(teeth)]
        body = _sized(shapely.union_all([disc(0.5 - depth), *ring]) - disc(rng.uniform(0.05, 0.22)), size)
    return _with_small_feature(body, rng) if rng.random() < 0.75 else body


def character(rng: Generator, size: float) -> BaseGeometry:
    """Return a printed letter or digit."""
    return _sized(_glyph(CHARACTERS[rng.integers(len(CHARACTERS))]), size)


@cache
def _glyph(text: str) -> BaseGeometry:
    """Return a character's shape about the origin, about one unit high."""
    picture = cv2.putText(np.zeros((300, 300), np.uint8), text, (30, 240), cv2.FONT_HERSHEY_SIMPLEX, 7, (255,), 9)
    shape: BaseGeometry = shapely.Polygon()
    for contour in cv2.findContours((picture > 127).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(contour) > 20:
            shape ^= shapely.Polygon(contour[:, 0] / 170).buffer(0).simplify(0.007)
    return simulation.Part.centred(text, shape).shape


@cache
def _motif(number: int) -> BaseGeometry:
    """Return a small figure of strokes, a character or a machine part, one unit across."""
    rng = np.random.default_rng(number)
    if number % 4 < 2:
        return (machine_part if number % 4 else character)(rng, 1.0)
    ends = rng.integers(-2, 3, (rng.integers(1, 4), 2, 2)) + np.array([[0, 0], [0.01, 0]])
    strokes: BaseGeometry = shapely.MultiLineString(list(ends)).buffer(
        rng.choice([0.35, 0.5]), cap_style="square", quad_segs=3
    )
    if rng.random() < 0.5:
        strokes |= affinity.scale(strokes, -1, 1, origin=(0, 0))
    return simulation.Part.centred("", _sized(strokes, 1.0)).shape


def emblem(rng: Generator, size: float) -> BaseGeometry:
    """Return a stencil-like shape of a standard body and a few motifs, often with thin strokes or loose pieces."""
    bodies = disc(0.5), _box(0.9, 0.9, 0.1), _box(1, 0.7, 0.1), _box(0.7, 1), _motif(int(rng.integers(MOTIFS)))
    shape = bodies[min(int(rng.integers(8)), len(bodies) - 1)]
    if rng.random() < 0.4:
        shape -= shape.buffer(-0.1, join_style="mitre")
    for _ in range(rng.integers(1, 4)):
        motif = _sized(_motif(int(rng.integers(MOTIFS))), rng.choice([0.3, 0.45, 0.6]))
        motif = affinity.translate(motif, *rng.integers(-2, 3, 2) * rng.choice([0, 0.1, 0.2]))
        match rng.integers(3):
            case 0:
                shape = (shape - motif.convex_hull.buffer(0.07, quad_segs=3)) | motif
            case 1 if motif.within(shape):
                shape -= motif
            case _:
                shape |= motif
    return _sized(shape, size)


def _with_small_feature(shape: BaseGeometry, rng: Generator, max_share: float = 0.15) -> BaseGeometry:
    """Return the shape with one more hole, notch, slit or tab, whose width is up to a share of the shape's size."""
    size = 2 * shapely.minimum_bounding_radius(shape)
    width = log_uniform(rng, min(max(5.0, size / 70), size / 7), max(max_share * size, 9.0))
    patch = disc(width / 2) if rng.random() < 0.5 else _box(width, width * log_uniform(rng, 0.7, 4))
    patch = affinity.rotate(patch, 90 * int(rng.integers(4)) if rng.random() < 0.6 else rng.uniform(0, 180))
    kind = rng.integers(3)
    core = shape.buffer(-width / 2 - 3, quad_segs=2) if kind == 0 else shapely.Polygon()
    if core.is_empty:
        point = shape.boundary.interpolate(rng.random(), normalized=True)
    else:
        inner = core.buffer(-rng.uniform(0, size / 5), quad_segs=2)
        point = (core if inner.is_empty else inner).boundary.interpolate(rng.random(), normalized=True)
    patch = affinity.translate(patch, point.x, point.y)
    return shape | patch if kind == 2 else shape - patch


def with_defect(shape: BaseGeometry, rng: Generator) -> BaseGeometry:
    """Return the shape with a small feature added, or with one of its holes filled, resized or shifted."""
    holes = [shapely.Polygon(ring) for each in shapely.get_parts(shape) for ring in each.interiors]
    if not holes or rng.random() < 0.6:
        return _with_small_feature(shape, rng)
    hole = holes[rng.integers(len(holes))]
    step = log_uniform(rng, 3, 12)
    changed = [shapely.Polygon(), hole.buffer(-step), hole.buffer(step), affinity.translate(hole, step, step / 2)]
    return (shape | hole.buffer(0.01)) - changed[rng.integers(len(changed))]


def bent(shape: BaseGeometry, amplitude_px: float, rng: Generator) -> BaseGeometry:
    """Return the shape with its outline moved by smooth waves of this amplitude."""
    radius = shapely.minimum_bounding_radius(shape)
    waves, phases = rng.normal(0, log_uniform(rng, 0.7, 5) / radius, (2, 2)), rng.uniform(0, 7, 2)
    points = shapely.segmentize(shape, radius / 8)
    return shapely.transform(points, lambda xy: xy + amplitude_px * np.sin(xy @ waves + phases)).buffer(0)


def look_alike(shape: BaseGeometry, rng: Generator) -> BaseGeometry:
    """Return another shape that has much of this one's outline."""
    factor = log_uniform(rng, 1.04, 1.3) ** rng.choice([-1, 1])
    match rng.integers(11):
        case 0 | 1:
            other = affinity.scale(shape, -1, 1)
        case 2:
            other = affinity.scale(shape, *rng.permutation([1, factor]))
        case 3:
            other = affinity.scale(shape, factor, factor)
        case 4:
            other = _with_small_feature(shape, rng, 0.6)
        case _:
            other = with_defect(shape, rng)
    other = without_slivers(other)
    return other if other.area > shape.area / 3 else shape


def with_limb(shape: BaseGeometry, rng: Generator) -> BaseGeometry:
    """Return a larger part, of which the shape is a lug or a limb."""
    size = 2 * shapely.minimum_bounding_radius(shape)
    point = shape.convex_hull.boundary.interpolate(rng.random(), normalized=True)
    body = (machine_part if rng.random() < 0.5 else plain_part)(rng, min(size * log_uniform(rng, 0.7, 3), 300))
    x, y = np.array([point.x, point.y]) * rng.uniform(1, 3)
    neck = shapely.LineString([(point.x / 2, point.y / 2), (x, y)]).buffer(size * rng.uniform(0.12, 0.5))
    return without_slivers(shape | neck | affinity.translate(body, x, y))


def with_bridged_body(shape: BaseGeometry, rng: Generator) -> BaseGeometry:
    """Return a larger part, in which one or two short bridges join the shape to a stroke or a body beside it."""
    size = 2 * shapely.minimum_bounding_radius(shape)
    stroke = min(2 * shape.area / shape.length, size / 4)
    whole = shape
    for _ in range(rng.integers(1, 3)):
        point = shape.boundary.interpolate(rng.random(), normalized=True)
        step = size * rng.uniform(0.3, 0.7) * 1j ** int(rng.integers(4))
        bridge = shapely.LineString([(point.x, point.y), (point.x + step.real, point.y + step.imag)])
        whole |= bridge.buffer(max(stroke * rng.uniform(0.3, 0.8), 2), quad_segs=2)
    if rng.random() < 0.5:
        body = affinity.translate(_box(size, size), point.x + 1.2 * step.real, point.y + 1.2 * step.imag)
        whole |= body - shape.buffer(rng.uniform(4, 12), join_style="mitre")
    return without_slivers(whole)
