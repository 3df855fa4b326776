"""Small made-up parts with all kinds of corners, holes and defects. A pixel here is one cell of inspection."""

from __future__ import annotations

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.arrays import Floats
from lineament.inspection.course import Course
from lineament.inspection.criteria import Tolerance
from lineament.inspection.reference import Reference
from lineament.model.shape import Shape
from lineament_tools.simulation.camera import coverage

SIDE = 136  # of a picture
MIDDLE = (SIDE - 1) * (0.5 + 0.5j)
TOLERANCE = Tolerance(2.5)


def spoilt(rng: np.random.Generator, *, placed: bool) -> tuple[Course, Floats]:
    """The course of a nominal part in the picture, and the share of each pixel that one with defects covers."""
    nominal, reference = _laid(rng)
    return reference.courses[-1], _cover(_spoilt(rng, nominal, 1.0 if placed else 0.4))


def pierced(rng: np.random.Generator) -> tuple[Reference, Floats]:
    """Likewise for a part with extra holes."""
    body, reference = _laid(rng, TOLERANCE)
    for _ in range(rng.integers(6)):
        hole = _piece(rng, 2.5, rng.choice([5, 9, 20]), rng.uniform(25, SIDE - 25, 2))
        body = body - hole if body.contains(hole.buffer(3)) else body
    return reference, _cover(body)


def _laid(rng: np.random.Generator, tolerance: Tolerance | None = None) -> tuple[BaseGeometry, Reference]:
    nominal = affinity.rotate(_nominal(rng, 6 if tolerance else 10), rng.uniform(0, 360), origin=(0, 0))
    nominal = affinity.translate(nominal, MIDDLE.real, MIDDLE.imag)
    rings = tuple(map(shapely.get_coordinates, shapely.get_rings(shapely.orient_polygons(nominal))))
    return nominal, Reference.from_shape(Shape(rings), 1.0, tolerance)


def _cover(body: BaseGeometry) -> Floats:
    body = (body & shapely.box(2, 2, SIDE - 3, SIDE - 3)).buffer(0)
    return coverage(body, (0, 0), (SIDE, SIDE)) if body.area else np.zeros((SIDE, SIDE), np.float32)


def _piece(rng: np.random.Generator, least: float, most: float, place: Floats) -> BaseGeometry:
    """A disc, a slot or a box, of about so much from its middle to its side."""
    half, more = np.exp(rng.uniform(np.log(least), np.log(most))), rng.uniform(0, most) * (rng.random() < 0.6)
    piece = shapely.LineString([(-more, 0), (more + 1e-3, 0)]).buffer(half, cap_style=rng.choice(["round", "square"]))
    return affinity.translate(affinity.rotate(piece, rng.uniform(0, 180) * (rng.random() < 0.5)), *place)


def _nominal(rng: np.random.Generator, holes: int) -> BaseGeometry:
    width, height = rng.uniform(22, 42, 2)
    body: BaseGeometry = (
        shapely.box(-width, -height, width, height) if rng.random() < 0.7 else shapely.Point(0, 0).buffer(width + 6)
    )
    for _ in range(rng.integers(5)):
        piece = _piece(rng, 3, 20, shapely.get_coordinates(body.boundary.interpolate(rng.random(), normalized=True))[0])
        body = (body - piece if rng.random() < 0.6 and body.area > 2500 else body | piece) & shapely.Point(0, 0).buffer(
            54
        )
    if rng.random() < 0.6 and not (rounded := body.buffer(-(radius := rng.uniform(0.5, 9))).buffer(radius)).is_empty:
        body = rounded
    body = max(list[BaseGeometry](shapely.get_parts(body)), key=lambda each: each.area)
    for _ in range(rng.integers(holes)):
        hole = _piece(rng, 2.7, 11, rng.uniform(-30, 30, 2))
        body = body - hole if body.contains(hole.buffer(5)) else body
    return body


def _spoilt(rng: np.random.Generator, nominal: BaseGeometry, share: float) -> BaseGeometry:
    """`share` scales the number of defects."""
    body: BaseGeometry
    body, *holes = map(shapely.Polygon, shapely.get_rings(nominal))
    shifts = rng.uniform(-5, 5, (len(holes) + 1, 2))
    if rng.random() < 0.12 * share:  # a whole side strays
        moved = affinity.translate(body, *shifts[-1])
        body = body | moved if rng.random() < 0.5 else body & moved
    for hole, shift in zip(holes, shifts, strict=False):
        wrong = shapely.Polygon(), affinity.translate(hole, *shift), hole.buffer(shift[0])
        body -= wrong[rng.integers(3)] if rng.random() < 0.3 * share else hole
    for burr in [False] * rng.poisson(2.2 * share) + [True] * rng.integers(3):
        depth = rng.choice([rng.uniform(2.8, 6), rng.uniform(0.1, 8), rng.uniform(8, 25)], p=[0.5, 0.4, 0.1])
        half, depth = rng.uniform(0.4, 1.4, 2) if burr else (np.exp(rng.uniform(np.log(2.9), np.log(14))), depth)
        along = rng.uniform(2, nominal.length - 2)
        first, place, last = (nominal.boundary.interpolate(along + each) for each in (-1, 0, 1))
        patch = place.buffer(1, int(rng.choice([1, 6, 6])), cap_style=rng.choice(["round", "square"], p=[0.6, 0.4]))
        turn = np.arctan2(last.y - first.y, last.x - first.x)
        patch = affinity.rotate(affinity.scale(patch, half, depth), turn, use_radians=True)
        body = body | patch if burr or rng.random() < 0.5 else body - patch
    return body
