"""Small made-up parts with all kinds of corners, holes and defects. A pixel here is one cell of inspection."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.errors import LineamentError
from lineament.geometry.shape import Shape
from lineament.inspection.reference import Reference
from lineament.model.criteria import Tolerance
from lineament.runtime.arrays import Floats
from lineament_tools.simulation.camera import coverage

SIDE, RADIUS = 152, 60  # of a picture, and of the largest part in it
MIDDLE = (SIDE - 1) * (0.5 + 0.5j)
MIN_AREA = 700  # square cells
ALIEN_SHARE, WINDOW_SHARE = 0.04, 0.1  # of the parts: are something else, or have large extra holes
_ORIGIN = shapely.Point(0, 0)


class Specimen(NamedTuple):
    """The arrays hold the share of each pixel that is covered."""

    reference: Reference  # of the nominal part
    alien: bool  # then something else lies there, or nothing
    nominal: Floats
    body: Floats  # the part with its defects,
    burred: Floats  # and with burrs too, which are none
    extra: Floats  # its extra holes
    stranger: Floats  # something that may lie on or beside it


def specimen(rng: np.random.Generator) -> Specimen:
    nominal, alien = _laid(rng), rng.random() < ALIEN_SHARE
    rings = tuple(map(shapely.get_coordinates, shapely.get_rings(shapely.orient_polygons(nominal))))
    try:
        reference = Reference.from_shape(Shape(rings), 1.0, Tolerance(rng.uniform(1.5, 5)))
    except LineamentError:  # it is all corners
        return specimen(rng)
    body, extra = _spoilt(rng, nominal), list[BaseGeometry]()
    if alien:  # without these, a network takes bare ground for a part that it cannot make out
        body = (_laid(rng), body & _laid(rng), *[shapely.Polygon()] * 2)[rng.integers(4)]
    windows = [(9.0, 28.0)] * 30 * (rng.random() < WINDOW_SHARE)  # few of so large ones fit
    for least, most in [*windows, *((2.7, rng.choice([3.5, 3.5, 5, 9, 22])) for _ in range(rng.integers(10)))]:
        hole = _piece(rng, least, most, rng.uniform(30, SIDE - 30, 2))
        if (body & nominal).contains(hole.buffer(3)):
            body, extra = body - hole, [*extra, hole]
    burrs = [_patch(rng, nominal, *rng.uniform(0.4, 1.5, 2)) for _ in range(rng.integers(4) * (not alien))]
    stranger = affinity.rotate(_piece(rng, 5, 25, _on(rng, nominal) + rng.normal(0, 10, 2)), rng.uniform(0, 180))
    stranger = stranger - nominal.buffer(rng.uniform(1.5, 6)) if rng.random() < 0.4 else stranger
    return Specimen(
        reference,
        alien,
        *map(_cover, (nominal, body, shapely.union_all([body, *burrs]), shapely.union_all(extra), stranger)),
    )


def _laid(rng: np.random.Generator) -> BaseGeometry:
    while (body := _nominal(rng)).area < MIN_AREA:
        pass
    return affinity.translate(affinity.rotate(body, rng.uniform(0, 360), origin=(0, 0)), MIDDLE.real, MIDDLE.imag)


def _cover(body: BaseGeometry) -> Floats:
    body = (body & shapely.box(2, 2, SIDE - 3, SIDE - 3)).buffer(0)
    return coverage(body, (0, 0), (SIDE, SIDE)) if body.area else np.zeros((SIDE, SIDE), np.float32)


def _on(rng: np.random.Generator, body: BaseGeometry) -> Floats:
    return np.asarray(shapely.get_coordinates(body.boundary.interpolate(rng.random(), normalized=True))[0])


def _cap(rng: np.random.Generator, round_share: float) -> shapely.BufferCapStyle:
    return shapely.BufferCapStyle.round if rng.random() < round_share else shapely.BufferCapStyle.square


def _piece(rng: np.random.Generator, least: float, most: float, place: Floats) -> BaseGeometry:
    """A disc, a slot, a box or a polygon, of about so much from its middle to its side."""
    half, more = np.exp(rng.uniform(np.log(least), np.log(most))), rng.uniform(0, most) * (rng.random() < 0.4)
    piece = shapely.LineString([(-more, 0), (more + 1e-3, 0)]).buffer(half, 8, cap_style=_cap(rng, 0.65))
    if rng.random() < 0.06:
        corners = int(rng.choice([3, 5, 6]))
        points = half / np.cos(np.pi / corners) * np.exp(2j * np.pi * np.arange(corners) / corners)
        piece = shapely.Polygon(points.view(float).reshape(-1, 2))
    return affinity.translate(affinity.rotate(piece, rng.uniform(0, 180) * (rng.random() < 0.5)), *place)


def _blank(rng: np.random.Generator) -> BaseGeometry:
    """A plate, a bent bar, a polygon, or a disc with or without teeth."""
    (width, height), kind = rng.uniform(26, 48, 2), rng.random()
    if kind < 0.45:
        return shapely.box(-float(width), -float(height), float(width), float(height))
    if kind < 0.7:
        path = shapely.LineString([(-width, rng.uniform(-40, 40)), (rng.uniform(-20, 20), 0), (width, height)])
        bar: BaseGeometry = path.buffer(
            rng.uniform(4, 20), 8, cap_style=_cap(rng, 0.5), join_style="mitre", mitre_limit=2
        )
        return bar
    if kind < 0.8:
        return shapely.MultiPoint([*rng.uniform(-50, 50, (4, 2)), (-25, -25), (25, -20), (0, 30)]).convex_hull
    steps = np.arange(4 * int(rng.integers(8, 24)))
    radii = width + 6 + (rng.random() < 0.5) * rng.uniform(3, 10) * (steps % 4 < 2)
    return shapely.Polygon((radii * np.exp(2j * np.pi * steps / len(steps))).view(float).reshape(-1, 2))


def _nominal(rng: np.random.Generator) -> BaseGeometry:
    body = _blank(rng)
    for _ in range(rng.integers(4)):
        piece = _piece(rng, 3, 20, _on(rng, body))
        body = body - piece if rng.random() < 0.6 and (body - piece).area > 2200 else body | piece
    body &= _ORIGIN.buffer(RADIUS)
    if rng.random() < 0.6 and (rounded := body.buffer(-(radius := rng.uniform(0.5, 9))).buffer(radius, 6)).area > 700:
        body = rounded
    body = max(list[BaseGeometry](shapely.get_parts(body)), key=lambda each: each.area)
    for _ in range(rng.integers(16)):
        hole = _piece(rng, rng.choice([1.8, 3, 3, 3]), rng.choice([6, 11]), rng.uniform(-38, 38, 2))
        body = body - hole if body.contains(hole.buffer(3.5)) else body
    return body


def _spoilt(rng: np.random.Generator, nominal: BaseGeometry) -> BaseGeometry:
    body: BaseGeometry
    body, *holes = map(shapely.Polygon, shapely.get_rings(nominal))
    if rng.random() < 0.04:  # a whole side strays
        moved = affinity.translate(body, *rng.uniform(-6, 6, 2))
        body = body | moved if rng.random() < 0.5 else body & moved
    for hole in holes:
        shift = _depth(rng) * 1j ** rng.uniform(0, 4)
        wrong = shapely.Polygon(), affinity.translate(hole, shift.real, shift.imag), hole.buffer(1.2 * shift.real)
        slack = affinity.translate(hole, *rng.normal(0, 0.2, 2))
        body -= wrong[rng.integers(3)] if rng.random() < 0.22 else slack
    for _ in range(rng.poisson(1.6)):
        half, depth = np.exp(rng.uniform(np.log(2.9), np.log(35 if rng.random() < 0.15 else 12))), _depth(rng)
        patch = _patch(rng, nominal, half * (0.65 if depth > 7 else 1), depth)
        body = body | patch if rng.random() < 0.5 else body - patch
    if rng.random() < 0.3:  # no tool cuts a sharp corner
        radius = rng.uniform(0.3, 1.7) * rng.choice([-1, 1])
        body = body.buffer(radius, 3).buffer(-radius, 3)
    return body


def _depth(rng: np.random.Generator) -> float:
    return float(rng.choice([rng.uniform(3, 6), rng.uniform(0.1, 9), rng.uniform(8, 25)], p=[0.5, 0.4, 0.1]))


def _patch(rng: np.random.Generator, nominal: BaseGeometry, half: float, depth: float) -> BaseGeometry:
    """A diamond, an ellipse or a box that lies along some edge."""
    along = rng.uniform(2, nominal.length - 2)
    first, place, last = (nominal.boundary.interpolate(along + each) for each in (-1, 0, 1))
    patch = place.buffer(1, int(rng.choice([1, 6, 6, 6])), cap_style=_cap(rng, 0.6))
    turn = np.arctan2(last.y - first.y, last.x - first.x)
    return affinity.rotate(affinity.scale(patch, half, depth), turn, use_radians=True)
