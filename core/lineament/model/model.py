"""A learnt model: all that a search needs of one part, packed small enough to hold 100,000 in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field

import msgpack
import numpy as np
from numpy.typing import DTypeLike

from lineament.model.appearance import Appearance
from lineament.options import MatchOptions
from lineament.records import Point
from lineament.runtime.arrays import Floats, Grey, Ints, Table

DERIVATION = 20  # Raise this whenever `learn` would give a different model, so that libraries learn theirs again.

MODEL_LEVELS = 8  # A model may have points on this many pyramid levels.
MAX_POINTS = 512  # A model has at most this many points on one level.
SLENDER_MEAN_NORMAL = 0.76  # A part is slender when the mean of its normals, with their angles doubled, is longer.

# Points and index entries are stored as small integers.
POSITION_STEPS = 32000  # A point's position has this many steps in the model's radius.
NORMAL_STEPS = 127  # A point's normal has this many steps in unit length.
INFORMATION_STEPS = 100  # A point's information has this many steps in one unit.
ENTRY_POSITION_STEPS = 127  # An index entry's position has this many steps in the model's radius.

# These are the bits of a point's `flags`.
STARTS_CONTOUR = 1  # The point is the first of its contour.
ON_BOUNDARY = 2  # The point lies between a silhouette's material and its background.
ON_HOLE = 4  # The point lies on the edge of a hole.

# These values divide the cells of a silhouette's thumbnail.
SOLID_THUMBNAIL = 240  # A cell with a higher value is wholly material.
NEARLY_SOLID_THUMBNAIL = 200  # A cell with a higher value is nearly all material.
MATERIAL_THUMBNAIL = 128  # A cell with a higher value is mostly material.
BACKGROUND_THUMBNAIL = 64  # A cell with this value or less is background.

# An index entry's `variant` says at which scale, and on which side, the model was described.
FLIPPED_BIT = 128  # This bit is set for the mirrored model.
SCALE_CODE_MASK = 127  # These bits hold the scale code.
SCALE_STEPS_PER_OCTAVE = 16  # The scale code rises by this when the scale doubles.
UNIT_SCALE_CODE = 64  # This code stands for the taught scale.

MODEL_POINT = np.dtype(
    [
        ("x", np.int16),  # The position is measured from the model's centre.
        ("y", np.int16),
        ("nx", np.int8),  # The normal points from dark to light in the taught picture.
        ("ny", np.int8),
        ("information", np.uint8),  # This is the evidence that a match of this point gives.
        ("flags", np.uint8),
    ]
)
INDEX_ENTRY = np.dtype(
    [("descriptor", np.int8, (12,)), ("x", np.int8), ("y", np.int8), ("direction", np.uint8), ("variant", np.uint8)]
)
NEAR_SYMMETRY = np.dtype([("position", np.complex64), ("rotation", np.complex64), ("flipped", np.bool_)], align=True)
MODEL_HEADER = np.dtype(
    [
        # The fields that every vote reads come first, so that they share a cache line.
        ("radius", np.float32),  # This is the distance in pixels from the centre to the farthest point.
        ("symmetry", np.int32),  # This is the order of rotational symmetry, and 0 for a circle.
        ("mid_angle", np.float32),  # This is the middle of the allowed angle range, in radians.
        ("half_angle_range", np.float32),
        ("check_points", np.int32, (2,)),  # This is the range of the few points that the gradient check reads.
        ("threshold", np.float32),  # This is the faintest edge that the model needs, in grey levels per pixel.
        ("check_level", np.int16),  # Proposals are checked and first refined on this pyramid level.
        ("work_level", np.int16),  # Hypotheses are verified on this pyramid level.
        # A silhouette's material lies on this side of a normal, -1 or 1. It is 0 for textured models.
        ("material", np.int8),
        ("any_polarity", np.bool_),
        ("levels", np.int32, (MODEL_LEVELS + 1,)),  # The points of level n are points[levels[n]:levels[n + 1]].
        # This is the range of the points for the last refinement, on the unsmoothed frame.
        ("subpixel_points", np.int32, (2,)),
        ("discriminative_points", np.int32, (2,)),  # This is the range of the points that tell near-symmetries apart.
        ("near_symmetries", np.int32, (2,)),  # This is the model's range in the table of near-symmetries.
        ("spacing", np.float32),  # The points of the work level lie this many pixels apart.
        ("min_scale", np.float32),
        ("max_scale", np.float32),
        ("flip", np.bool_),  # The part may lie face down, and then looks different.
        ("inspected", np.bool_),
        # Results give this order of symmetry. Highlights make it higher than the edges', and colour may make it lower.
        ("reported_symmetry", np.int32),
        ("view", np.int16),  # The views of a part count from 1. This is 0 for a part that has only one.
        ("rows_after_first", np.int16),  # In a bank, the part's first example lies this many rows earlier.
        ("counter", np.bool_),  # This is a counter-example, whose matches are not reported.
        ("min_confidence", np.float32),  # This is 0 when the search's own threshold applies.
        ("height_mm", np.float32),
        ("unseen_hole_px", np.float32),
        ("thumbnail_shape", np.int32, (2,)),
        ("origin", np.complex64),  # This is measured from the centre.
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
    """A model holds what was learnt from one taught picture."""

    name: str
    options: MatchOptions
    origin: Point  # This is in the pixels of the taught picture.
    shape: tuple[int, int]  # This is the shape of the taught picture.
    header: Table  # This table has one row.
    points: Table
    near_symmetries: Table  # At these poses the model nearly matches its own picture.
    # This is the flattened picture on the check level. It is 0 where masked, and 255 on a silhouette's material.
    thumbnail: Grey
    entries: Table  # These are the model's entries for the descriptor index.
    tree_sizes: Ints  # This many of the entries, in their order, belong in each tree of the index.
    # These polygons surround what was taken as the part, in the picture's pixels. A whole region has none.
    part_outline: Sequence[Floats] = ()
    # There is one of these for each example of this view. A crisp grey silhouette has none.
    appearances: tuple[Appearance, ...] = ()
    # There is one of these for each further example. Only a new view or a counter-example has edges of its own.
    others: tuple[Model, ...] = ()
    # A model of several examples keeps the segmenter's answer for each picture, so that a change need not repeat it.
    segmentations: Mapping[bytes, bytes] = field(default_factory=dict)

    @property
    def view(self) -> int:
        """Which side of the part this example shows. The first example's is 0."""
        return max(int(self.header["view"][0]) - 1, 0)

    @property
    def counter(self) -> bool:
        return bool(self.header["counter"][0])

    @property
    def symmetry(self) -> int:
        return int(self.header["reported_symmetry"][0])

    @property
    def findable(self) -> bool:
        """Whether the taught picture had enough edges for the model to be indexed."""
        return len(self.entries) > 0

    def outline(self) -> Floats:
        """Return the learnt edge points as rows of x, y, nx, ny, measured from the origin."""
        return outline_of(self.header[0], self.points)

    def to_bytes(self) -> bytes:
        """Return the model in the library's stored format."""
        arrays = [getattr(self, name).tobytes() for name in _ARRAYS]
        polygons = [polygon.astype(np.float32).tobytes() for polygon in self.part_outline]
        others = [other.to_bytes() for other in self.others]
        fields = self.name, astuple(self.options), self.origin, self.shape, self.segmentations
        return msgpack.packb([*fields, polygons, [each.packed() for each in self.appearances], others, *arrays])

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        """Read a model that `to_bytes` wrote."""
        fields = msgpack.unpackb(data, use_list=False)
        name, options, origin, shape, segmentations, polygons, appearances, others, *blobs = fields
        arrays = {key: np.frombuffer(blob, dtype) for blob, (key, dtype) in zip(blobs, _ARRAYS.items(), strict=True)}
        return cls(
            name,
            MatchOptions(*options),
            origin,
            shape,
            **arrays,
            part_outline=[np.frombuffer(polygon, np.float32).reshape(-1, 2) for polygon in polygons],
            appearances=tuple(map(Appearance.unpacked, appearances)),
            others=tuple(map(cls.from_bytes, others)),
            segmentations=segmentations,
        )


def outline_of(header: np.void, points: Table) -> Floats:
    """Return the points of a model's work level as rows of x, y, nx, ny, measured from its origin."""
    level, origin = header["work_level"], header["origin"]
    points = points[header["levels"][level] : header["levels"][level + 1]]
    px_per_step = header["radius"] / POSITION_STEPS
    x, y = points["x"] * px_per_step - origin.real, points["y"] * px_per_step - origin.imag
    return np.column_stack([x, y, points["nx"] / NORMAL_STEPS, points["ny"] / NORMAL_STEPS])
