"""What a search answers. Plain immutable records that import nothing heavy, so that clients can share them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Point = tuple[float, float]
Box = tuple[int, int, int, int]  # x, y, width, height in pixels


def wrap_degrees(degrees: float) -> float:
    """The same angle in (-180, 180]."""
    return 180.0 - (180.0 - degrees) % 360.0


def box_contains(box: Box, at: complex) -> bool:
    x, y, width, height = box
    return x - 0.5 <= at.real < x + width - 0.5 and y - 0.5 <= at.imag < y + height - 0.5


def box_centre(box: Box) -> complex:
    return complex(box[0] + (box[2] - 1) / 2, box[1] + (box[3] - 1) / 2)


@dataclass(frozen=True, slots=True)
class Pose:
    """Where a model's origin lies, in pixels; `angle` is in degrees, counter-clockwise on screen."""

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
        """Where a model point, measured from the origin, lies in the frame."""
        (a, b, x), (c, d, y) = self.matrix
        return a * point[0] + b * point[1] + x, c * point[0] + d * point[1] + y


@dataclass(frozen=True, slots=True)
class WorldPose:
    """A place on the work plane in millimetres, and a direction there in degrees."""

    x: float
    y: float
    angle: float


@dataclass(frozen=True, slots=True)
class Pick:
    """One of a model's pick points, placed on a detection."""

    name: str
    x: float
    y: float
    angle: float
    free: bool  # the gripper's footprint has room
    world: WorldPose | None = None


DefectKind = Literal["missing_material", "extra_material", "missing_hole", "extra_hole", "shifted_hole", "hole_size"]


@dataclass(frozen=True, slots=True)
class Defect:
    """A place where a part strays from its model by more than the tolerance. Lengths are in pixels."""

    kind: DefectKind
    x: float  # in the raw frame
    y: float
    size: float  # how far the edge strays; for a missing or extra hole, its diameter
    extent: float  # the diameter of the stretch that is affected
    size_mm: float | None = None


@dataclass(frozen=True, slots=True)
class GaugeReading:
    """What a gauge measured; `value` is None when its feature was not seen."""

    name: str
    value: float | None
    unit: str
    passed: bool


@dataclass(frozen=True, slots=True)
class Inspection:
    passed: bool
    deviation: float  # the largest, in pixels
    unseen: float  # the share of the outline that is covered or out of the frame
    defects: tuple[Defect, ...] = ()
    gauges: tuple[GaugeReading, ...] = ()
    deviation_mm: float | None = None


@dataclass(frozen=True, slots=True)
class Detection:
    """One recognised part."""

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
    runner_up: str | None = None  # the model that fits about as well; its own name for another pose
    track: int | None = None
    velocity: Point | None = None  # pixels a second
    world: WorldPose | None = None
    on_top: bool | None = None
    picks: tuple[Pick, ...] | None = None
    inspection: Inspection | None = None

    @property
    def pose(self) -> Pose:
        return Pose(self.x, self.y, self.angle, self.scale, self.flipped)


@dataclass(frozen=True, slots=True)
class Unknown:
    """A part-sized object with no identity, and the models that it resembles most."""

    box: Box
    similar: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether a frame holds exactly the expected parts, all of them good."""

    passed: bool
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Stage:
    """The time that one stage of a search took, and how many things it passed on."""

    seconds: float
    count: int


Method = Literal["auto", "huet", "pose-array", "grouping", "verification"]


@dataclass(frozen=True, slots=True)
class Result:
    """All that was found in one frame."""

    detections: tuple[Detection, ...] = ()
    unknown: tuple[Unknown, ...] = ()
    complete: bool = True
    method: Method = "auto"
    verdict: Verdict | None = None
    stages: Mapping[str, Stage] = field(default_factory=dict, compare=False, repr=False)

    def as_map(self) -> dict[str, Any]:
        """The result as JSON and msgpack carry it."""
        fields: dict[str, Any] = _plain(self)
        return {"v": 1, "status": "ok", **fields}


_WIRE_KEYS = {"passed": "pass"}  # `pass` cannot name a field in Python
_SCALARS = {str, float, int, bool}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if not hasattr(value, "__slots__"):
        return value
    return {
        _WIRE_KEYS.get(name, name): item if type(item) in _SCALARS else _plain(item)
        for name in value.__slots__
        if (item := getattr(value, name)) is not None and name != "stages"
    }
