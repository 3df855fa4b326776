"""Random defects of a known kind and depth, cut into a part's outline."""

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

MAX_ATTEMPTS = 40  # A part has no room for a defect if this many random positions fail.


def add_defect(
    polygon: BaseGeometry, kind: str | None, depth: float, rng: np.random.Generator, unit: float = 1.0
) -> tuple[BaseGeometry, shapely.Point] | None:
    """Return the polygon with a defect and the defect's position, or None if the part has no room for it.

    `unit` is a two-hundredth of the part's size. Without a `kind`, return the good part and its origin.
    """
    if kind is None:
        return polygon, shapely.Point(0, 0)
    assert isinstance(polygon, shapely.Polygon)
    for _ in range(MAX_ATTEMPTS):
        if kind.endswith("material"):
            defective = _change_outline(polygon, kind, depth, rng, unit)
        elif kind == "extra_hole":
            defective = _add_hole(polygon, depth, rng, unit)
        else:
            defective = _change_hole(polygon, kind, depth, rng, unit)
        if defective:
            return defective
    return None


def _change_outline(
    polygon: shapely.Polygon, kind: str, depth: float, rng: np.random.Generator, unit: float
) -> tuple[BaseGeometry, shapely.Point] | None:
    """Add or remove a half ellipse or a box, 8 to 20 units wide, if the outline is smooth at a random position."""
    arc_length = rng.uniform(0, polygon.exterior.length)
    half_width = max(depth, unit * rng.uniform(4, 10))
    first, centre, last = (polygon.exterior.interpolate(arc_length + k * (half_width + 3 * unit)) for k in (-1, 0, 1))
    angle = np.degrees(np.arctan2(last.y - first.y, last.x - first.x))
    patch = centre.buffer(1, cap_style=rng.choice(["round", "square"]))
    patch = affinity.rotate(affinity.scale(patch, half_width, depth), angle)
    is_straight = centre.distance(shapely.LineString([first, last])) < 0.7 * unit
    is_isolated = (polygon.boundary & patch.buffer(4 * unit)).length < 2 * half_width + 10 * unit
    if not (is_straight and is_isolated):
        return None
    return (polygon - patch if kind == "missing_material" else polygon | patch), centre


def _add_hole(
    polygon: shapely.Polygon, depth: float, rng: np.random.Generator, unit: float
) -> tuple[BaseGeometry, shapely.Point] | None:
    """Cut a slot, a square or a round hole at a random position, if it lies well inside the material."""
    centre = shapely.Point(unit * rng.uniform(-70, 70, 2))
    radius = max(depth / 2, unit * rng.uniform(3, 8))
    slot = shapely.LineString([affinity.translate(centre, side * radius) for side in (-1, 1)]).buffer(radius)
    hole = (slot, centre.buffer(radius, cap_style="square"), centre.buffer(radius))[min(int(rng.integers(5)), 2)]
    return (polygon - hole, centre) if polygon.contains(hole.buffer(depth + unit)) else None


def _change_hole(
    polygon: shapely.Polygon, kind: str, depth: float, rng: np.random.Generator, unit: float
) -> tuple[BaseGeometry, shapely.Point] | None:
    """Fill, shift or resize a random hole, if the new hole is large enough and lies inside the material."""
    holes = [shapely.Polygon(ring) for ring in polygon.interiors]
    if not holes:
        return None
    hole = holes[rng.integers(len(holes))]
    angle = rng.uniform(0, 7)
    new_hole = {
        "missing_hole": shapely.Polygon(),
        "shifted_hole": affinity.translate(hole, depth * np.cos(angle), depth * np.sin(angle)),
        "hole_size": hole.buffer(rng.choice([-1, 1]) * depth),
    }[kind]
    filled = polygon | hole.buffer(0.01)
    if kind == "missing_hole" or (new_hole.area > 30 * unit**2 and filled.contains(new_hole.buffer(3 * unit))):
        return filled - new_hole, hole.centroid
    return None
