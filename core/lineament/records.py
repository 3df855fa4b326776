"""The results of a search, as immutable records. This module imports nothing heavy, so that clients can use it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Any, Literal

Point = tuple[float, float]
Box = tuple[int, int, int, int]  # A box is x, y, width and height, in pixels.


def wrap_degrees(degrees: float) -> float:
    """Return the same angle in (-180, 180]."""
    return 180.0 - (180.0 - degrees) % 360.0


def angle_offset(start: float, end: float, symmetry: int) -> float:
    """Return the smallest signed rotation in degrees from one angle to another, given the part's symmetry."""
    return wrap_degrees((end - start) * symmetry) / symmetry if symmetry else 0.0


def box_contains(box: Box, point: complex) -> bool:
    """Return whether a point, given as x + iy, lies on one of a box's pixels."""
    x, y, width, height = box
    return x - 0.5 <= point.real < x + width - 0.5 and y - 0.5 <= point.imag < y + height - 0.5


def box_centre(box: Box) -> complex:
    """Return the centre of a box as x + iy."""
    return complex(box[0] + (box[2] - 1) / 2, box[1] + (box[3] - 1) / 2)


@dataclass(frozen=True, slots=True)
class Pose:
    """A pose places a model's origin in the frame, in pixels. `angle` is in degrees, counter-clockwise on screen."""

    x: float
    y: float
    angle: float = 0.0
    scale: float = 1.0
    flipped: bool = False

    @property
    def matrix(self) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
        """The 2×3 matrix that takes a model point, measured from the origin, into the frame."""
        cos, sin = (self.scale * f(math.radians(self.angle)) for f in (math.cos, math.sin))
        side = -1.0 if self.flipped else 1.0
        return (side * cos, sin, self.x), (-side * sin, cos, self.y)

    def place(self, point: Point) -> Point:
        """Return where a model point, measured from the origin, lies in the frame."""
        (a, b, x), (c, d, y) = self.matrix
        return a * point[0] + b * point[1] + x, c * point[0] + d * point[1] + y


@dataclass(frozen=True, slots=True)
class WorldPose:
    """A world pose is a position on the work plane in millimetres, and a direction there in degrees."""

    x: float
    y: float
    angle: float


@dataclass(frozen=True, slots=True)
class Pick:
    """A pick is one of a model's pick points, placed on a detection."""

    name: str
    x: float
    y: float
    angle: float
    free: bool  # The gripper's footprint has room here.
    world: WorldPose | None = None
    # The pick points of all views are numbered from 1. This is None when the position in `picks` gives the number.
    number: int | None = None


DefectKind = Literal["missing_material", "extra_material", "missing_hole", "extra_hole", "shifted_hole", "hole_size"]


@dataclass(frozen=True, slots=True)
class Defect:
    """A defect is a place where a part deviates from its model by more than the tolerance. Lengths are in pixels."""

    kind: DefectKind
    x: float  # The position is in the raw frame.
    y: float
    size: float  # This is how far the edge deviates. For a missing or extra hole, it is the diameter.
    extent: float  # This is the diameter of the affected piece of the outline.
    size_mm: float | None = None


@dataclass(frozen=True, slots=True)
class GaugeReading:
    """A reading is what one gauge measured. `value` is None when the gauge's feature was not seen."""

    name: str
    value: float | None
    unit: str
    passed: bool


@dataclass(frozen=True, slots=True)
class Inspection:
    """An inspection is the outcome of comparing one part with its model's tolerance and gauges."""

    passed: bool
    deviation: float  # This is the largest deviation, in pixels.
    unseen: float  # This share of the outline is occluded or outside the frame.
    defects: tuple[Defect, ...] = ()
    gauges: tuple[GaugeReading, ...] = ()
    deviation_mm: float | None = None


Withheld = Literal["clearance", "face", "anchor", "no_anchor"]


@dataclass(frozen=True, slots=True)
class Detection:
    """A detection is one recognised part."""

    model: str
    x: float
    y: float
    angle: float
    scale: float
    flipped: bool
    score: float
    symmetry: int
    visible: float
    ambiguous: bool = False
    runner_up: str | None = None  # This model fits about as well. It is the part's own if another pose does.
    track: int | None = None
    velocity: Point | None = None  # This is in pixels per second.
    world: WorldPose | None = None
    on_top: bool | None = None
    picks: tuple[Pick, ...] | None = None
    inspection: Inspection | None = None
    confidence: float = 1.0  # This is the probability that the name and the pose are right.
    view: int | None = None  # A model that was taught from several sides says which was seen, counted from 0.
    zone: str | None = None  # This is the first of the job's zones that holds the part's centre.
    slot: str | None = None  # The part lies in the slot with this name.
    withheld: Withheld | None = None  # The job keeps the part from being picked for this reason.

    def as_map(self) -> dict[str, Any]:
        """Return the detection in the form in which JSON and msgpack carry it."""
        fields: dict[str, Any] = _serialisable(self)
        return fields

    @property
    def pose(self) -> Pose:
        return Pose(self.x, self.y, self.angle, self.scale, self.flipped)


@dataclass(frozen=True, slots=True)
class Unknown:
    """An unknown object has a part's size but matches no model. `similar` names the models that it resembles most."""

    box: Box
    similar: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Verdict:
    """A verdict says whether a frame holds exactly the expected parts, all of them good."""

    passed: bool
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ZoneResult:
    """What lies in one of a job's zones. A fill is the share of the zone's area that is covered."""

    name: str
    polygon: tuple[Point, ...]  # These are the zone's corners in this frame. There are none if its anchor is lost.
    ignore: bool
    count: int
    face_up: int
    face_down: int
    unknown: int
    fill: float  # This includes the boxes of the unknown objects.
    fill_face_up: float
    fill_face_down: float


SlotFault = Literal[
    "missing", "wrong_model", "unknown", "face", "position", "angle", "defective", "uncertain", "no_anchor"
]


@dataclass(frozen=True, slots=True)
class SlotResult:
    """The state of one slot of a kit, with the model and the pose that it should have in this frame."""

    name: str
    model: str
    x: float
    y: float
    angle: float
    passed: bool
    fault: SlotFault | None = None
    found: str | None = None  # A part of this model lies in the slot.
    offset: float | None = None  # Its centre lies this many pixels from its place.
    offset_deg: float | None = None


AnchorFault = Literal["missing", "distance", "ambiguous"]


@dataclass(frozen=True, slots=True)
class AnchorResult:
    """The pose of a job's anchor: that of its one part, or the midpoint and the direction of its two marks."""

    found: bool
    fault: AnchorFault | None = None
    x: float | None = None
    y: float | None = None
    angle: float | None = None
    world: WorldPose | None = None
    distance: float | None = None  # The two marks lie this many pixels apart.
    distance_mm: float | None = None


@dataclass(frozen=True, slots=True)
class Stage:
    """This records how long one stage of a search took, and how many items it passed on."""

    seconds: float
    count: int


Method = Literal["auto", "huet", "pose-array", "grouping", "verification"]


@dataclass(frozen=True, slots=True)
class Result:
    """A result holds everything that was found in one frame."""

    detections: tuple[Detection, ...] = ()
    unknown: tuple[Unknown, ...] = ()
    complete: bool = True
    method: Method = "auto"
    verdict: Verdict | None = None
    stages: Mapping[str, Stage] = field(default_factory=dict, compare=False, repr=False)
    zones: tuple[ZoneResult, ...] | None = None
    slots: tuple[SlotResult, ...] | None = None
    anchor: AnchorResult | None = None

    def as_map(self) -> dict[str, Any]:
        """Return the result in the form in which JSON and msgpack carry it."""
        fields: dict[str, Any] = _serialisable(self)
        return {"v": 1, "status": "ok", **fields}


_WIRE_KEYS = {"passed": "pass"}  # Python does not allow a field named `pass`.
_SCALARS = {str, float, int, bool}


def _serialisable(value: Any) -> Any:
    """Convert records to dictionaries and tuples to lists, leaving out the stages and the fields that are None."""
    if isinstance(value, tuple):
        return [item if type(item) in _SCALARS else _serialisable(item) for item in value]
    if not hasattr(value, "__slots__"):
        return value
    keys, values_of = _wire_fields(value.__slots__)
    return {
        key: item if type(item) in _SCALARS else _serialisable(item)
        for key, item in zip(keys, values_of(value), strict=True)
        if item is not None
    }


@cache
def _wire_fields(slots: tuple[str, ...]) -> tuple[list[str], attrgetter[Any]]:
    """Return the keys of a record's fields in a message, and a function that reads all those fields at once."""
    names = [name for name in slots if name != "stages"]
    return [_WIRE_KEYS.get(name, name) for name in names], attrgetter(*names)
