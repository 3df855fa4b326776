"""A learnt model: all that a search needs of one part, packed small enough to hold 100,000 in memory."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import msgpack
import numpy as np
from numpy.typing import DTypeLike

from lineament.options import MatchOptions
from lineament.records import Point
from lineament.runtime.arrays import Floats, Grey, Ints, Table

DERIVATION = 11  # raise it whenever `learn` would give something else, so that libraries learn their models again

MODEL_LEVELS = 8  # pyramid levels on which a model may have points
MAX_POINTS = 512  # on one rung
POSITION_STEPS, NORMAL_STEPS, ENTRY_STEPS = 32000, 127, 127  # in one radius, or in one unit
INFORMATION_STEPS = 100
STARTS_CONTOUR, ON_BOUNDARY, ON_HOLE = 1, 2, 4  # the flags of a point
FLIPPED, SCALE_BITS = 128, 127  # the variant of an entry
SCALE_STEPS_PER_OCTAVE, UNIT_SCALE_CODE = 16, 64

MODEL_POINT = np.dtype(
    [
        ("x", np.int16),  # from the model's centre
        ("y", np.int16),
        ("nx", np.int8),  # the normal, from dark to light in the taught picture
        ("ny", np.int8),
        ("information", np.uint8),
        ("flags", np.uint8),
    ]
)
INDEX_ENTRY = np.dtype(
    [("descriptor", np.int8, (12,)), ("x", np.int8), ("y", np.int8), ("direction", np.uint8), ("variant", np.uint8)]
)
NEAR_SYMMETRY = np.dtype([("position", np.complex64), ("rotation", np.complex64), ("flipped", np.bool_)], align=True)
MODEL_HEADER = np.dtype(
    [
        # What every vote reads comes first, so that it shares a cache line.
        ("radius", np.float32),  # pixels from the centre to the farthest point
        ("symmetry", np.int32),
        ("mid_angle", np.float32),  # radians
        ("half_angle_range", np.float32),
        ("check_points", np.int32, (2,)),  # the range of the few points for the cheap check
        ("threshold", np.float32),  # grey levels a pixel: the faintest edge that it needs
        ("check_level", np.int16),  # where proposals are checked and first refined
        ("work_level", np.int16),  # where fits are judged
        ("material", np.int8),  # a silhouette's side of an edge, along the normal: -1 or 1; 0 for other models
        ("any_polarity", np.bool_),
        ("levels", np.int32, (MODEL_LEVELS + 1,)),  # the points of level n are points[rungs[n]:rungs[n + 1]]
        ("subpixel_points", np.int32, (2,)),  # the range of the points for the last step, on the frame's own pixels
        ("discriminative_points", np.int32, (2,)),  # the range of the points that tell its near-symmetries apart
        ("near_symmetries", np.int32, (2,)),  # the range of those near-symmetries
        ("spacing", np.float32),  # pixels between the points of the work level
        ("min_scale", np.float32),
        ("max_scale", np.float32),
        ("flip", np.bool_),  # it may lie face down, and then looks different
        ("inspected", np.bool_),
        ("height_mm", np.float32),
        ("unseen_hole_px", np.float32),
        ("thumbnail_shape", np.int32, (2,)),
        ("origin", np.complex64),  # from the centre
        ("thumbnail_corner", np.complex64),
        ("thumbnail_start", np.int64),
    ],
    align=True,
)
_ARRAYS: dict[str, DTypeLike] = {
    "header": MODEL_HEADER,
    "points": MODEL_POINT,
    "near_symmetries": NEAR_SYMMETRY,
    "thumbnail": np.uint8,
    "entries": INDEX_ENTRY,
    "tree_sizes": np.int32,
}


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    options: MatchOptions
    origin: Point  # in the taught picture
    shape: tuple[int, int]  # of the taught picture
    header: Table  # one row
    points: Table
    near_symmetries: Table  # poses at which the model nearly fits its own picture
    thumbnail: Grey  # the picture on the check level, flattened; 0 where masked. A silhouette's material is 255.
    entries: Table  # for the index
    tree_sizes: Ints  # how many of the entries, in their order, belong in each tree

    @property
    def symmetry(self) -> int:
        return int(self.header["symmetry"][0])

    @property
    def findable(self) -> bool:
        """False when the picture had too few edges."""
        return len(self.entries) > 0

    def outline(self) -> Floats:
        """The learnt edge points as rows of x, y, nx, ny, measured from the origin."""
        return outline_of(self.header[0], self.points)

    def to_bytes(self) -> bytes:
        arrays = [getattr(self, name).tobytes() for name in _ARRAYS]
        return msgpack.packb([self.name, astuple(self.options), self.origin, self.shape, *arrays])

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        name, options, origin, shape, *blobs = msgpack.unpackb(data, use_list=False)
        arrays = [np.frombuffer(blob, dtype) for blob, dtype in zip(blobs, _ARRAYS.values(), strict=True)]
        return cls(name, MatchOptions(*options), origin, shape, *arrays)


def outline_of(header: np.void, points: Table) -> Floats:
    level, origin = header["work_level"], header["origin"]
    points = points[header["levels"][level] : header["levels"][level + 1]]
    pixel = header["radius"] / POSITION_STEPS
    x, y = points["x"] * pixel - origin.real, points["y"] * pixel - origin.imag
    return np.column_stack([x, y, points["nx"] / NORMAL_STEPS, points["ny"] / NORMAL_STEPS])
