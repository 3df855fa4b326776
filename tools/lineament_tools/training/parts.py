"""Small random parts with many kinds of corners, holes and defects. A pixel here is one cell of inspection."""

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

SIDE_PX = 152  # Every picture is a square of this side.
MAX_RADIUS_PX = 60  # Every part fits in a circle of this radius.
CENTRE = (SIDE_PX - 1) * (0.5 + 0.5j)  # This is the picture's centre as x + iy.
MIN_AREA_PX = 700  # Every part has at least this area.
WRONG_PART_SHARE = 0.04  # In this share of the specimens, another part or nothing lies in the part's place.
LARGE_HOLE_SHARE = 0.1  # This share of the specimens gets large extra holes where they fit.
_ORIGIN = shapely.Point(0, 0)


class Specimen(NamedTuple):
    """A part's inspection reference and its masks, which hold the covered share of each pixel."""

    reference: Reference  # This is made from the nominal part.
    is_wrong_part: bool  # If true, `body` is another part or is empty.
    nominal: Floats  # This is the part as drawn.
    body: Floats  # This is the part with its defects.
    burred: Floats  # This is the part with its defects and with burrs, which are not defects.
    extra_holes: Floats
    occluder: Floats  # This is an object that may lie on the part or beside it.


def random_specimen(rng: np.random.Generator) -> Specimen:
    """Return a random part with random defects, burrs and an occluder."""
    nominal = _random_placed_part(rng)
    is_wrong_part = rng.random() < WRONG_PART_SHARE
    rings = tuple(map(shapely.get_coordinates, shapely.get_rings(shapely.orient_polygons(nominal))))
    try:
        reference = Reference.from_shape(Shape(rings), 1.0, Tolerance(rng.uniform(1.5, 5)))
    except LineamentError:  # The outline has no smooth edge to inspect.
        return random_specimen(rng)
    body = _add_defects(rng, nominal)
    extra_holes: list[BaseGeometry] = []
    if is_wrong_part:  # Without these, the network takes empty background for a part with little contrast.
        body = (_random_placed_part(rng), body & _random_placed_part(rng), *[shapely.Polygon()] * 2)[rng.integers(4)]
    large_holes = [(9.0, 28.0)] * 30 if rng.random() < LARGE_HOLE_SHARE else []  # Few of these attempts fit.
    for min_size, max_size in [
        *large_holes,
        *((2.7, rng.choice([3.5, 3.5, 5, 9, 22])) for _ in range(rng.integers(10))),
    ]:
        hole = _random_primitive(rng, min_size, max_size, rng.uniform(30, SIDE_PX - 30, 2))
        if (body & nominal).contains(hole.buffer(3)):
            body -= hole
            extra_holes.append(hole)
    burr_count = rng.integers(4)
    burrs = (
        []
        if is_wrong_part
        else [_random_edge_patch(rng, nominal, *rng.uniform(0.4, 1.5, 2)) for _ in range(burr_count)]
    )
    occluder = affinity.rotate(
        _random_primitive(rng, 5, 25, _random_edge_point(rng, nominal) + rng.normal(0, 10, 2)), rng.uniform(0, 180)
    )
    occluder = occluder - nominal.buffer(rng.uniform(1.5, 6)) if rng.random() < 0.4 else occluder
    return Specimen(
        reference,
        is_wrong_part,
        *map(_mask, (nominal, body, shapely.union_all([body, *burrs]), shapely.union_all(extra_holes), occluder)),
    )


def _random_placed_part(rng: np.random.Generator) -> BaseGeometry:
    """Return a random good part at a random angle, in the centre of the picture."""
    while (body := _random_nominal_part(rng)).area < MIN_AREA_PX:
        pass
    return affinity.translate(affinity.rotate(body, rng.uniform(0, 360), origin=(0, 0)), CENTRE.real, CENTRE.imag)


def _mask(body: BaseGeometry) -> Floats:
    """Return the share of each pixel that a shape covers."""
    body = (body & shapely.box(2, 2, SIDE_PX - 3, SIDE_PX - 3)).buffer(0)
    return coverage(body, (0, 0), (SIDE_PX, SIDE_PX)) if body.area else np.zeros((SIDE_PX, SIDE_PX), np.float32)


def _random_edge_point(rng: np.random.Generator, body: BaseGeometry) -> Floats:
    return np.asarray(shapely.get_coordinates(body.boundary.interpolate(rng.random(), normalized=True))[0])


def _random_cap_style(rng: np.random.Generator, round_share: float) -> shapely.BufferCapStyle:
    return shapely.BufferCapStyle.round if rng.random() < round_share else shapely.BufferCapStyle.square


def _random_primitive(rng: np.random.Generator, min_size: float, max_size: float, position: Floats) -> BaseGeometry:
    """Return a disc, slot, box or regular polygon whose half width lies between the two sizes."""
    half_width = np.exp(rng.uniform(np.log(min_size), np.log(max_size)))
    elongation = rng.uniform(0, max_size) * (rng.random() < 0.4)
    primitive = shapely.LineString([(-elongation, 0), (elongation + 1e-3, 0)]).buffer(
        half_width, 8, cap_style=_random_cap_style(rng, 0.65)
    )
    if rng.random() < 0.06:
        corners = int(rng.choice([3, 5, 6]))
        points = half_width / np.cos(np.pi / corners) * np.exp(2j * np.pi * np.arange(corners) / corners)
        primitive = shapely.Polygon(points.view(float).reshape(-1, 2))
    return affinity.translate(affinity.rotate(primitive, rng.uniform(0, 180) * (rng.random() < 0.5)), *position)


def _random_blank(rng: np.random.Generator) -> BaseGeometry:
    """Return a plate, a bent bar, a polygon, or a disc with or without teeth."""
    width, height = rng.uniform(26, 48, 2)
    kind = rng.random()
    if kind < 0.45:
        return shapely.box(-float(width), -float(height), float(width), float(height))
    if kind < 0.7:
        path = shapely.LineString([(-width, rng.uniform(-40, 40)), (rng.uniform(-20, 20), 0), (width, height)])
        bar: BaseGeometry = path.buffer(
            rng.uniform(4, 20), 8, cap_style=_random_cap_style(rng, 0.5), join_style="mitre", mitre_limit=2
        )
        return bar
    if kind < 0.8:
        return shapely.MultiPoint([*rng.uniform(-50, 50, (4, 2)), (-25, -25), (25, -20), (0, 30)]).convex_hull
    steps = np.arange(4 * int(rng.integers(8, 24)))
    radii = width + 6 + (rng.random() < 0.5) * rng.uniform(3, 10) * (steps % 4 < 2)
    return shapely.Polygon((radii * np.exp(2j * np.pi * steps / len(steps))).view(float).reshape(-1, 2))


def _random_nominal_part(rng: np.random.Generator) -> BaseGeometry:
    """Return a blank with random notches, tabs, rounded corners and holes."""
    body = _random_blank(rng)
    for _ in range(rng.integers(4)):
        primitive = _random_primitive(rng, 3, 20, _random_edge_point(rng, body))
        body = body - primitive if rng.random() < 0.6 and (body - primitive).area > 2200 else body | primitive
    body &= _ORIGIN.buffer(MAX_RADIUS_PX)
    if rng.random() < 0.6:
        radius = rng.uniform(0.5, 9)
        rounded = body.buffer(-radius).buffer(radius, 6)
        if rounded.area > MIN_AREA_PX:
            body = rounded
    body = max(list[BaseGeometry](shapely.get_parts(body)), key=lambda each: each.area)
    for _ in range(rng.integers(16)):
        hole = _random_primitive(rng, rng.choice([1.8, 3, 3, 3]), rng.choice([6, 11]), rng.uniform(-38, 38, 2))
        body = body - hole if body.contains(hole.buffer(3.5)) else body
    return body


def _add_defects(rng: np.random.Generator, nominal: BaseGeometry) -> BaseGeometry:
    """Return the part with random defects of its outline and its holes."""
    body: BaseGeometry
    body, *holes = map(shapely.Polygon, shapely.get_rings(nominal))
    if rng.random() < 0.04:  # A whole side is displaced.
        moved = affinity.translate(body, *rng.uniform(-6, 6, 2))
        body = body | moved if rng.random() < 0.5 else body & moved
    for hole in holes:
        shift = _random_defect_depth(rng) * 1j ** rng.uniform(0, 4)
        defective = shapely.Polygon(), affinity.translate(hole, shift.real, shift.imag), hole.buffer(1.2 * shift.real)
        jittered = affinity.translate(hole, *rng.normal(0, 0.2, 2))
        body -= defective[rng.integers(3)] if rng.random() < 0.22 else jittered
    for _ in range(rng.poisson(1.6)):
        half_width = np.exp(rng.uniform(np.log(2.9), np.log(35 if rng.random() < 0.15 else 12)))
        depth = _random_defect_depth(rng)
        patch = _random_edge_patch(rng, nominal, half_width * (0.65 if depth > 7 else 1), depth)
        body = body | patch if rng.random() < 0.5 else body - patch
    if rng.random() < 0.3:  # No tool cuts a perfectly sharp corner.
        radius = rng.uniform(0.3, 1.7) * rng.choice([-1, 1])
        body = body.buffer(radius, 3).buffer(-radius, 3)
    return body


def _random_defect_depth(rng: np.random.Generator) -> float:
    return float(rng.choice([rng.uniform(3, 6), rng.uniform(0.1, 9), rng.uniform(8, 25)], p=[0.5, 0.4, 0.1]))


def _random_edge_patch(
    rng: np.random.Generator, nominal: BaseGeometry, half_width: float, depth: float
) -> BaseGeometry:
    """Return a diamond, an ellipse or a box that is centred on a random edge point and aligned with the edge."""
    along = rng.uniform(2, nominal.length - 2)
    first, position, last = (nominal.boundary.interpolate(along + each) for each in (-1, 0, 1))
    patch = position.buffer(1, int(rng.choice([1, 6, 6, 6])), cap_style=_random_cap_style(rng, 0.6))
    angle = np.arctan2(last.y - first.y, last.x - first.x)
    return affinity.rotate(affinity.scale(patch, half_width, depth), angle, use_radians=True)
