"""An endless set of flat machine parts. Lengths are in pixels, with y down."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.runtime.arrays import Floats

SIZES_PX = (110.0, 220.0)  # A part's size across lies in this range, unless a size is given.

_QUARTER_SEGMENTS = 16  # A quarter circle is made of this many straight segments.
_MIN_WALL_SHARE = 0.035  # The material around a hole is at least this share of the part's size wide.


@dataclass(frozen=True, slots=True)
class Part:
    """A shape whose origin is the centre of its bounding box."""

    name: str
    shape: BaseGeometry
    symmetry: int = 1  # This is the order of rotational symmetry, or 0 for a round part, as in a detection.

    @classmethod
    def centred(cls, name: str, shape: BaseGeometry, symmetry: int = 1) -> Part:
        """Return a part whose shape is moved so that the centre of its bounding box is the origin."""
        left, top, right, bottom = shape.bounds
        return cls(name, affinity.translate(shape, -(left + right) / 2, -(top + bottom) / 2), symmetry)

    @property
    def radius(self) -> float:
        """Return the distance from the origin to the farthest point."""
        return float(np.hypot(*shapely.get_coordinates(self.shape).T).max())


def _circle(
    radius: float, centre: Floats | tuple[float, float] = (0, 0), steps: int = _QUARTER_SEGMENTS
) -> BaseGeometry:
    return shapely.Point(centre).buffer(radius, quad_segs=steps)


def _polar(radii: Floats | float, angles: Floats) -> Floats:
    """Convert polar coordinates to rows of x and y."""
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def disc(diameter: float) -> Part:
    return Part(f"disc-{diameter:g}", _circle(diameter / 2, steps=64), 0)


def washer(diameter: float, bore: float) -> Part:
    return Part(f"washer-{diameter:g}x{bore:g}", disc(diameter).shape - disc(bore).shape, 0)


def bar(length: float, width: float) -> Part:
    return Part.centred(f"bar-{length:g}x{width:g}", shapely.box(0, 0, length, width), 4 if length == width else 2)


def nut(diameter: float, sides: int = 6) -> Part:
    """Return a nut with an even number of sides. `diameter` is measured across the corners."""
    body = shapely.Polygon(_polar(diameter / 2, np.arange(sides) * 2 * np.pi / sides))
    return Part(f"nut{sides}-{diameter:g}", body - disc(diameter * 0.45).shape, sides)


def plain_parts(count: int) -> list[Part]:
    """Return discs, washers, bars and nuts in turn. They start at 40 px, and each four are 12% larger than the last."""
    sizes = [round(40 * 1.12**k) for k in range(count // 4 + 1)]
    return [one for s in sizes for one in (disc(s), washer(s + 6, s // 2), bar(s + 20, s // 3), nut(s + 12))][:count]


# Each family gives a body about one unit across.


def _plate(rng: np.random.Generator) -> BaseGeometry:
    """Return a rectangle with two or three corners chamfered or notched."""
    height = rng.uniform(0.5, 0.9)
    body: BaseGeometry = shapely.box(0, 0, 1, height)
    for corner in rng.permutation([(0, 0), (1, 0), (1, height), (0, height)])[: rng.integers(2, 4)]:
        reach = rng.uniform(0.12, 0.42) * np.array([1, height * rng.uniform(0.6, 1)])
        cuts = _polar(1.0, np.arange(4) * np.pi / 2) if rng.random() < 0.5 else [(1, 1), (-1, 1), (-1, -1), (1, -1)]
        body -= shapely.Polygon(corner + reach * cuts)
    return body


def _bracket(rng: np.random.Generator) -> BaseGeometry:
    """Return a strip with two bends."""
    headings = np.cumsum(rng.choice([-1, 1], 3) * rng.uniform(0.6, 1.7, 3))
    spine = np.cumsum([(0, 0), *_polar(rng.uniform(0.3, 0.65, 3), headings)], axis=0)
    return shapely.LineString(spine).buffer(rng.uniform(0.1, 0.16), cap_style="square", join_style="mitre")


def _lever(rng: np.random.Generator) -> BaseGeometry:
    """Return a hub with two or three tapered arms."""
    hub = _circle(rng.uniform(0.14, 0.22))
    arms = rng.integers(2, 4)
    ends = _polar(rng.uniform(0.3, 0.65, arms), np.cumsum(rng.uniform(1.3, 2.3, arms)))
    return shapely.union_all([(hub | _circle(rng.uniform(0.07, 0.14), end)).convex_hull for end in ends])


def _cam(rng: np.random.Generator) -> BaseGeometry:
    """Return a smooth shape whose radius is a sum of harmonics."""
    angles = np.linspace(0, 2 * np.pi, 160, endpoint=False)
    waves = sum(rng.uniform(0.04, 0.2) / k * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 6))
    return shapely.Polygon(_polar(0.45 + waves, angles))


def _sector(rng: np.random.Generator) -> BaseGeometry:
    """Return a toothed sector of a gear, with a hub and a tail."""
    teeth = rng.integers(5, 11)
    arc = rng.uniform(1.5, 3.6)
    steps = (np.arange(teeth)[:, None] + [0, 0.2, 0.5, 0.7]).ravel() / teeth
    radii = np.tile([0.5, 0.6, 0.6, 0.5], teeth) * (1 + rng.uniform(-0.2, 0.2) * steps)
    tail = shapely.LineString([(0, 0), *_polar(rng.uniform(0.25, 0.5), rng.uniform(arc + 0.7, 5.6, 1))])
    fan = shapely.Polygon([(0, 0), *_polar(radii, steps * arc)])
    return shapely.union_all([fan, _circle(rng.uniform(0.15, 0.22)), tail.buffer(rng.uniform(0.06, 0.1))])


def _flange(rng: np.random.Generator) -> BaseGeometry:
    """Return a disc with three to five unevenly spaced lugs."""
    lugs = rng.integers(3, 6)
    angles = np.cumsum(rng.uniform(0.6, 1.4, lugs)) * 5.2 / lugs
    ears = [shapely.LineString([(0, 0), end]) for end in _polar(rng.uniform(0.36, 0.56, lugs), angles)]
    return shapely.union_all([_circle(0.33), *(ear.buffer(rng.uniform(0.07, 0.13)) for ear in ears)])


_FAMILIES = (_plate, _bracket, _lever, _cam, _sector, _flange)


def _add_holes(body: BaseGeometry, rng: np.random.Generator) -> BaseGeometry:
    """Return the body with up to four round, rectangular or slotted holes."""
    left, top, right, bottom = body.bounds
    positions = rng.uniform((left, top), (right, bottom), (60, 2))
    positions = positions[shapely.contains_xy(body, positions[:, 0], positions[:, 1])]
    for _ in range(rng.integers(2, 5)):
        clearance = np.asarray(shapely.distance(body.boundary, shapely.points(positions))) - _MIN_WALL_SHARE
        positions, clearance = positions[clearance > _MIN_WALL_SHARE], clearance[clearance > _MIN_WALL_SHARE]
        if not len(positions):
            break
        centre = positions[0]
        radius = rng.uniform(_MIN_WALL_SHARE, min(clearance[0], 0.13))
        along = _polar(radius, rng.uniform(0, np.pi, 1))[0]
        match rng.integers(4) if radius > 2 * _MIN_WALL_SHARE else 0:
            case 1:
                body -= shapely.LineString([centre - along / 2, centre + along / 2]).buffer(radius / 2)
            case 2:
                body -= shapely.LineString([centre - along * 0.8, centre + along * 0.8]).buffer(
                    radius * 0.6, cap_style="flat"
                )
            case _:
                body -= _circle(radius, centre)
        positions = positions[np.hypot(*(positions - centre).T) > radius]
    return body


def part(index: int, seed: int = 0, size: float | None = None) -> Part:
    """Return one part of the endless set: a plate, bracket, lever, cam, gear sector or flange, with no symmetry."""
    rng = np.random.default_rng([seed, index])
    family = _FAMILIES[index % len(_FAMILIES)]
    across = rng.uniform(*SIZES_PX)
    fragments = shapely.get_parts(shapely.set_precision(family(rng), 1e-6))  # Cuts can leave slivers.
    shape = _add_holes(shapely.set_precision(max(fragments, key=lambda fragment: fragment.area), 0), rng)
    zoom = (size or across) / (2 * shapely.minimum_bounding_radius(shape))
    return Part.centred(f"{family.__name__[1:]}-{index}", shapely.transform(shape, lambda points: points * zoom))


def parts(count: int, seed: int = 0, size: float | None = None, first: int = 0) -> list[Part]:
    """Return `count` parts from number `first` on. Those beyond a library's last serve as unknown objects."""
    return [part(index, seed, size) for index in range(first, first + count)]
