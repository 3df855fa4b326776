"""A part's geometry in millimetres, as the library stores it, and its picture at any camera's scale."""

from __future__ import annotations

import math
import struct
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineament.errors import LineamentError
from lineament.records import Point
from lineament.runtime.arrays import Floats, Grey

MARGIN_PX = 12  # This much background surrounds a rendered part, so that its edges survive on coarse pyramid levels.
MAX_PICTURE_PX = 8000  # A rendered part's longer side may not exceed this.
MATERIAL_GREY = 0  # A part is rendered in this intensity.
BACKGROUND_GREY = 255  # Its background is rendered in this intensity.

_VERSION = 1  # This is the version of the stored format.
_HEADER = struct.Struct("<BI4d")  # It holds the version, the number of rings, the anchor and the unit.


class Rendering(NamedTuple):
    """A rendering is a picture of a shape, with the position of the shape's origin in it."""

    picture: Grey
    origin: Point  # This is in the picture's pixels.


def signed_area(ring: Floats) -> float:
    """Return a ring's area, which is positive if the ring runs clockwise on screen."""
    x, y = ring.T
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """A shape is one flat part, in millimetres from its origin, with x right and y down as its CAD program shows it.

    `rings` holds the outline, which runs clockwise on screen, and then the holes, which run the other way. Each is
    (n, 2) and ends on its first point.
    """

    rings: tuple[Floats, ...]
    anchor: Point = (0.0, 0.0)  # This is the origin in the drawing's own coordinates.
    unit: Point = (1.0, 1.0)  # These are the millimetres per unit of the drawing's axes. In a DXF, y is negative.

    @property
    def size(self) -> Point:
        """The width and height in millimetres."""
        width, height = np.ptp(self.rings[0], axis=0)
        return float(width), float(height)

    def locate(self, point: Point) -> Point:
        """Convert a point from the drawing's own coordinates to millimetres from the origin."""
        return (point[0] - self.anchor[0]) * self.unit[0], (point[1] - self.anchor[1]) * self.unit[1]

    def with_origin(self, point: Point) -> Shape:
        """Return the same part with its origin at a point in the drawing's own coordinates."""
        if not all(map(math.isfinite, point)):
            raise LineamentError("the origin must be two finite numbers")
        return Shape(tuple(ring - self.locate(point) for ring in self.rings), point, self.unit)

    def render(self, px_per_mm: float) -> Rendering:
        """Draw the part dark on a bright background. Each pixel shows exactly how much of it the part covers."""
        if not 0 < px_per_mm < math.inf:
            raise LineamentError(f"the pixels for each millimetre must be a positive number, not {px_per_mm}")
        width, height = self.size
        if (longest := max(width, height) * px_per_mm) > MAX_PICTURE_PX:
            raise LineamentError(
                f"a part of {width:.6g} × {height:.6g} mm spans {longest:.0f} px at {px_per_mm:g} px/mm, "
                f"over the limit of {MAX_PICTURE_PX}: check the drawing's unit and the scale"
            )
        columns, rows = (math.ceil(side * px_per_mm) + 2 * MARGIN_PX for side in (width, height))
        middle = (self.rings[0].min(axis=0) + self.rings[0].max(axis=0)) / 2
        x, y = origin = np.array([columns - 1, rows - 1]) / 2 - middle * px_per_mm
        share = pixel_coverage([ring * px_per_mm + origin for ring in self.rings], (rows, columns))
        share *= MATERIAL_GREY - BACKGROUND_GREY
        share += BACKGROUND_GREY + 0.5
        return Rendering(share.astype(np.uint8), (float(x), float(y)))

    def to_bytes(self) -> bytes:
        """Return the shape in the library's stored format."""
        counts = np.array([len(ring) for ring in self.rings], "<u4")
        body = counts.tobytes() + np.concatenate(self.rings).astype("<f4").tobytes()
        return _HEADER.pack(_VERSION, len(counts), *self.anchor, *self.unit) + zlib.compress(body, 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Shape:
        """Read a shape that `to_bytes` wrote, and refuse one that is damaged or too new."""
        if data and data[0] > _VERSION:
            raise LineamentError(f"a part's geometry has format {data[0]}, which needs a newer Lineament")
        try:
            _, count, x, y, across, down = _HEADER.unpack_from(data)
            body = zlib.decompress(data[_HEADER.size :])
            counts = np.frombuffer(body, "<u4", count)
            points = np.frombuffer(body, "<f4", offset=counts.nbytes).reshape(int(counts.sum()), 2)
        except (struct.error, zlib.error, ValueError) as error:
            raise LineamentError("a part's stored geometry is damaged") from error
        return cls(tuple(np.split(points.astype(float), np.cumsum(counts)[:-1])), (x, y), (across, down))


def pixel_coverage(rings: list[Floats], shape: tuple[int, int]) -> Floats:
    """Return the share of each pixel that lies inside some rings, for a picture of `shape`.

    The rings must lie within the picture and run as a `Shape`'s do. Every side is cut at the pixel borders. Each piece
    then covers a trapezoid of its own pixel and a strip of all pixels to its right, so a running sum along each row
    gives the areas.
    """
    start = np.concatenate([ring[:-1] for ring in rings]) + 0.5
    side_vectors = np.concatenate([ring[1:] for ring in rings]) + 0.5 - start
    sides, cuts = [np.arange(len(start))] * 2, [np.zeros(len(start)), np.ones(len(start))]
    for begin, length in zip(start.T, side_vectors.T, strict=True):
        first = np.floor(np.minimum(begin, begin + length)) + 1
        count = np.maximum(np.ceil(np.maximum(begin, begin + length)) - first, 0).astype(int)
        side = np.repeat(np.arange(len(start)), count)
        border = first[side] + np.arange(len(side)) - (np.cumsum(count) - count)[side]
        sides.append(side)
        cuts.append((border - begin[side]) / length[side])
    side, cut = np.concatenate(sides), np.concatenate(cuts)
    order = np.argsort(2 * side + cut)
    points = start[side[order]] + side_vectors[side[order]] * cut[order, None]
    joined = np.diff(side[order]) == 0
    middle, rise = ((points[1:] + points[:-1]) / 2)[joined], -np.diff(points[:, 1])[joined]
    column, row = middle.astype(int).T
    beyond = (rise * (middle[:, 0] - column)).astype(np.float32)
    share = np.zeros(shape, np.float32)
    np.add.at(share.ravel(), row * shape[1] + column, rise.astype(np.float32) - beyond)
    np.add.at(share.ravel(), row * shape[1] + column + 1, beyond)
    return np.clip(np.cumsum(share, axis=1, out=share), 0, 1, out=share)
