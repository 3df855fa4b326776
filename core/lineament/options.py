"""The options that a user gives for teaching a model and for searching a frame."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, get_args

from lineament.errors import LineamentError
from lineament.layout import MAX_SLOTS, MAX_ZONES, Anchor, Conveyor, Length, Slot, Zone, check_distinct, check_length
from lineament.records import Box, Detection, Method, Point

Polarity = Literal["taught", "any"]

FULL_TURN_DEG = (-180.0, 180.0)  # This angle range allows every rotation.
SCALE_LIMITS = (0.25, 4.0)  # Scale ranges are limited, because the index holds a copy of a model for each 10% of scale.
MAX_ANGLE_DEG = 3600.0  # A model's 32-bit floats cannot hold a range of much larger angles exactly enough.
MAX_HEIGHT_MM = 10_000.0  # A part may not be higher than this.
MAX_COORDINATE = 1e9  # An origin's coordinates may be this large, in pixels or in a drawing's unit.
DEFAULT_MIN_CONFIDENCE = 0.8  # A wrong report costs about as much as five missed parts.


def _require(condition: bool, message: str) -> None:
    """Raise a `LineamentError` with the message unless the condition is true."""
    if not condition:
        raise LineamentError(message)


def _require_box(name: str, box: Box | None) -> None:
    """Refuse a box that has no area."""
    _require(box is None or min(box[2:]) > 0, f"the {name} needs a positive width and height")


def _require_confidence(confidence: float | None) -> None:
    """Refuse a threshold that no probability could both pass and fail."""
    _require(confidence is None or 0 < confidence < 1, "the minimum confidence must lie above 0 and below 1")


@dataclass(frozen=True, slots=True)
class MatchOptions:
    """These options say how a model may appear in a frame."""

    angle: tuple[float, float] = FULL_TURN_DEG  # The range runs counter-clockwise from the first angle to the second.
    scale: tuple[float, float] = (0.98, 1.02)
    polarity: Polarity = "taught"
    flip: bool = False  # The part may also lie face down.
    inspected: bool = False  # A defective part is then still recognised, so that inspection can fail it.
    height_mm: float = 0.0  # The side walls of a part of this height may show beside its outline.
    # A narrower hole may be invisible in the taught picture, because its walls look like the top face.
    unseen_hole_px: float = 0.0
    colour: bool = True  # Colour tells this part from others, when both its picture and the frame have it.
    min_confidence: float | None = None  # This replaces the search's `min_confidence` for this model.

    def __post_init__(self) -> None:
        _require(
            all(abs(angle) <= MAX_ANGLE_DEG for angle in self.angle),
            f"the angle range must be two finite numbers within ±{MAX_ANGLE_DEG:g}",
        )
        _require(self.height_mm <= MAX_HEIGHT_MM, f"a height may be {MAX_HEIGHT_MM:g} mm at most")
        low, high = SCALE_LIMITS
        _require(low <= self.scale[0] <= self.scale[1] <= high, f"the scale range must be LOW:HIGH within {low}:{high}")
        _require(self.polarity in get_args(Polarity), f"the polarity must be taught or any, not {self.polarity!r}")
        _require_confidence(self.min_confidence)


@dataclass(frozen=True, slots=True)
class Framing:
    """A framing says which region of a picture shows the model, in the pixels of the whole picture."""

    roi: Box | None = None
    origin: Point | None = None  # None stands for the centre of the region.

    def __post_init__(self) -> None:
        _require_box("region", self.roi)
        _require(
            self.origin is None or (len(self.origin) == 2 and all(abs(each) <= MAX_COORDINATE for each in self.origin)),
            f"the origin must be two finite numbers within ±{MAX_COORDINATE:g}",
        )


@dataclass(frozen=True, slots=True)
class SearchOptions:
    """These options limit one search. None of them changes a detection's score."""

    method: Method = "auto"
    region: Box | None = None  # A part is reported when its centre lies inside this box.
    models: frozenset[str] | None = None  # All models compete, and a part of any other than these is unknown.
    max_detections: int | None = None
    min_score: float = 0.0
    min_visible: float = 0.0
    budget_ms: float | None = None  # With None, only counts bound the work, so the result is repeatable.
    min_confidence: float = DEFAULT_MIN_CONFIDENCE  # An object with less is unknown, and not a detection.

    def __post_init__(self) -> None:
        _require(self.method in get_args(Method), f"the method must be one of {', '.join(get_args(Method))}")
        _require_box("search region", self.region)
        _require(
            self.max_detections is None or self.max_detections > 0, "the maximum number of detections must be 1 or more"
        )
        _require(0 <= self.min_score <= 1, "the minimum score must lie between 0 and 1")
        _require(0 <= self.min_visible <= 1, "the minimum visible share must lie between 0 and 1")
        _require(self.budget_ms is None or self.budget_ms > 0, "the time budget must be positive")
        _require_confidence(self.min_confidence)

    def limit(self, detections: Iterable[Detection]) -> tuple[Detection, ...]:
        """Return the first `max_detections` of the detections that reach `min_score` and `min_visible`."""
        kept = (each for each in detections if each.score >= self.min_score and each.visible >= self.min_visible)
        return tuple(islice(kept, self.max_detections))

    def unlimited(self) -> SearchOptions:
        """Return these options without the three that `limit` applies."""
        if self.max_detections or self.min_score or self.min_visible:
            return replace(self, max_detections=None, min_score=0.0, min_visible=0.0)
        return self


Order = Literal["score", "pick"]
Face = Literal["any", "up", "down"]


@dataclass(frozen=True, slots=True)
class Job:
    """A job says what a station should make of the detections: a verdict, the parts to pick, and their order."""

    expect: dict[str, int] | None = None  # A frame passes when it holds this many of each model.
    order: Order = "score"
    wrist_deg: float = 0.0  # The gripper rests at this angle: in the world, or in the frame if there is no calibration.
    face: Face = "any"  # Only parts that show this face may be picked.
    pick: str | None = None  # Only the pick point with this name is offered.
    clearance: Length | None = None  # A part may be picked only if this gap separates it from all other objects.
    zones: tuple[Zone, ...] = ()
    slots: tuple[Slot, ...] = ()
    anchor: Anchor | None = None
    conveyor: Conveyor | None = None

    def __post_init__(self) -> None:
        _require(self.face in get_args(Face), f"the face must be any, up or down, not {self.face!r}")
        check_length(self.clearance, "the clearance")
        check_distinct((zone.name for zone in self.zones), MAX_ZONES, "zones")
        check_distinct((slot.name for slot in self.slots), MAX_SLOTS, "slots")
        _require(not any(count < 0 for count in (self.expect or {}).values()), "an expected count must be 0 or more")
        _require(self.order in get_args(Order), f"the order must be score or pick, not {self.order!r}")
        _require(math.isfinite(self.wrist_deg), "the wrist's angle must be a finite number")

    @property
    def anchor_models(self) -> frozenset[str]:
        return frozenset(mark.model for mark in self.anchor.marks) if self.anchor else frozenset()

    @property
    def has_layout(self) -> bool:
        """Whether the job says anything about where or how the parts must lie."""
        return bool(self.zones or self.slots or self.anchor or self.face != "any" or self.clearance is not None)

    @property
    def needs_geometry(self) -> bool:
        """Whether the job needs the outlines and masks of the parts that are found."""
        return self.order == "pick" or self.pick is not None or self.has_layout

    @property
    def plain(self) -> bool:
        """Whether the job asks for nothing but the detections."""
        return self.expect is None and not self.needs_geometry
