"""An endless set of flat machine parts. Lengths are in pixels, with y down."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.runtime.arrays import Floats

SIZES_PX = (110.0, 220.0)  # across, unless a size is asked for

_QUARTER_STEPS = 16  # straight pieces in a quarter circle
_WALL = 0.035  # the least material around a hole, as a share of the part's size


@dataclass(frozen=True, slots=True)
class Part:
    """A shape whose origin is the centre of its bounding box."""

    name: str
    shape: BaseGeometry
    symmetry: int = 1  # as in a detection

    @classmethod
    def centred(cls, name: str, shape: BaseGeometry, symmetry: int = 1) -> Part:
        left, top, right, bottom = shape.bounds
        return cls(name, affinity.translate(shape, -(left + right) / 2, -(top + bottom) / 2), symmetry)

    @property
    def radius(self) -> float:
        """From the origin to the farthest point."""
        return float(np.hypot(*shapely.get_coordinates(self.shape).T).max())


def _circle(radius: float, centre: Floats | tuple[float, float] = (0, 0), steps: int = _QUARTER_STEPS) -> BaseGeometry:
    return shapely.Point(centre).buffer(radius, quad_segs=steps)


def _polar(radii: Floats | float, angles: Floats) -> Floats:
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def disc(diameter: float) -> Part:
    return Part(f"disc-{diameter:g}", _circle(diameter / 2, steps=64), 0)


def washer(diameter: float, bore: float) -> Part:
    return Part(f"washer-{diameter:g}x{bore:g}", disc(diameter).shape - disc(bore).shape, 0)


def bar(length: float, width: float) -> Part:
    return Part.centred(f"bar-{length:g}x{width:g}", shapely.box(0, 0, length, width), 4 if length == width else 2)


def nut(diameter: float, sides: int = 6) -> Part:
    """`diameter` is across the corners, and `sides` is even."""
    body = shapely.Polygon(_polar(diameter / 2, np.arange(sides) * 2 * np.pi / sides))
    return Part(f"nut{sides}-{diameter:g}", body - disc(diameter * 0.45).shape, sides)


def plain_parts(count: int) -> list[Part]:
    """Discs, washers, bars and nuts in turn. Each round of four is 12% larger than the last, from 40 px."""
    sizes = [round(40 * 1.12**k) for k in range(count // 4 + 1)]
    return [one for s in sizes for one in (disc(s), washer(s + 6, s // 2), bar(s + 20, s // 3), nut(s + 12))][:count]


# Each family gives a body about one unit across.


def _plate(rng: np.random.Generator) -> BaseGeometry:
    height = rng.uniform(0.5, 0.9)
    body: BaseGeometry = shapely.box(0, 0, 1, height)
    for corner in rng.permutation([(0, 0), (1, 0), (1, height), (0, height)])[: rng.integers(2, 4)]:
        reach = rng.uniform(0.12, 0.42) * np.array([1, height * rng.uniform(0.6, 1)])
        cuts = _polar(1.0, np.arange(4) * np.pi / 2) if rng.random() < 0.5 else [(1, 1), (-1, 1), (-1, -1), (1, -1)]
        body -= shapely.Polygon(corner + reach * cuts)
    return body


def _bracket(rng: np.random.Generator) -> BaseGeometry:
    headings = np.cumsum(rng.choice([-1, 1], 3) * rng.uniform(0.6, 1.7, 3))
    spine = np.cumsum([(0, 0), *_polar(rng.uniform(0.3, 0.65, 3), headings)], axis=0)
    return shapely.LineString(spine).buffer(rng.uniform(0.1, 0.16), cap_style="square", join_style="mitre")


def _lever(rng: np.random.Generator) -> BaseGeometry:
    hub, arms = _circle(rng.uniform(0.14, 0.22)), rng.integers(2, 4)
    ends = _polar(rng.uniform(0.3, 0.65, arms), np.cumsum(rng.uniform(1.3, 2.3, arms)))
    return shapely.union_all([(hub | _circle(rng.uniform(0.07, 0.14), end)).convex_hull for end in ends])


def _cam(rng: np.random.Generator) -> BaseGeometry:
    angles = np.linspace(0, 2 * np.pi, 160, endpoint=False)
    waves = sum(rng.uniform(0.04, 0.2) / k * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 6))
    return shapely.Polygon(_polar(0.45 + waves, angles))


def _sector(rng: np.random.Generator) -> BaseGeometry:
    teeth, sweep = rng.integers(5, 11), rng.uniform(1.5, 3.6)
    steps = (np.arange(teeth)[:, None] + [0, 0.2, 0.5, 0.7]).ravel() / teeth
    radii = np.tile([0.5, 0.6, 0.6, 0.5], teeth) * (1 + rng.uniform(-0.2, 0.2) * steps)
    tail = shapely.LineString([(0, 0), *_polar(rng.uniform(0.25, 0.5), rng.uniform(sweep + 0.7, 5.6, 1))])
    fan = shapely.Polygon([(0, 0), *_polar(radii, steps * sweep)])
    return shapely.union_all([fan, _circle(rng.uniform(0.15, 0.22)), tail.buffer(rng.uniform(0.06, 0.1))])


def _flange(rng: np.random.Generator) -> BaseGeometry:
    lugs = rng.integers(3, 6)
    angles = np.cumsum(rng.uniform(0.6, 1.4, lugs)) * 5.2 / lugs
    ears = [shapely.LineString([(0, 0), end]) for end in _polar(rng.uniform(0.36, 0.56, lugs), angles)]
    return shapely.union_all([_circle(0.33), *(ear.buffer(rng.uniform(0.07, 0.13)) for ear in ears)])


_FAMILIES = (_plate, _bracket, _lever, _cam, _sector, _flange)


def _pierced(body: BaseGeometry, rng: np.random.Generator) -> BaseGeometry:
    """With up to four round, square or slotted holes."""
    left, top, right, bottom = body.bounds
    places = rng.uniform((left, top), (right, bottom), (60, 2))
    places = places[shapely.contains_xy(body, places[:, 0], places[:, 1])]
    for _ in range(rng.integers(2, 5)):
        room = np.asarray(shapely.distance(body.boundary, shapely.points(places))) - _WALL
        places, room = places[room > _WALL], room[room > _WALL]
        if not len(places):
            break
        centre, radius = places[0], rng.uniform(_WALL, min(room[0], 0.13))
        along = _polar(radius, rng.uniform(0, np.pi, 1))[0]
        match rng.integers(4) if radius > 2 * _WALL else 0:
            case 1:
                body -= shapely.LineString([centre - along / 2, centre + along / 2]).buffer(radius / 2)
            case 2:
                body -= shapely.LineString([centre - along * 0.8, centre + along * 0.8]).buffer(
                    radius * 0.6, cap_style="flat"
                )
            case _:
                body -= _circle(radius, centre)
        places = places[np.hypot(*(places - centre).T) > radius]
    return body


def part(index: int, seed: int = 0, size: float | None = None) -> Part:
    """One of the endless set: a plate, bracket, lever, cam, gear sector or flange, with no symmetry."""
    rng = np.random.default_rng([seed, index])
    family = _FAMILIES[index % len(_FAMILIES)]
    across = rng.uniform(*SIZES_PX)
    pieces = shapely.get_parts(shapely.set_precision(family(rng), 1e-6))  # cuts can leave slivers and crumbs
    shape = _pierced(shapely.set_precision(max(pieces, key=lambda piece: piece.area), 0), rng)
    zoom = (size or across) / (2 * shapely.minimum_bounding_radius(shape))
    return Part.centred(f"{family.__name__[1:]}-{index}", shapely.transform(shape, lambda points: points * zoom))


def parts(count: int, seed: int = 0, size: float | None = None, first: int = 0) -> list[Part]:
    """Parts number `first` and on. Those past a library's last make good strangers."""
    return [part(index, seed, size) for index in range(first, first + count)]
