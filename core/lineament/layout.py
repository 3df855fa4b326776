"""What a job may say about the scene: zones, slots, an anchor and a conveyor.

Positions are in pixels of the raw frame, with the anchor at its taught pose. This module imports nothing heavy.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from lineament.errors import LineamentError
from lineament.records import Point

Length = float | str  # A number is in pixels. A text carries its unit, as in "2mm" or "5px".

MAX_ZONES = 32
MAX_ZONE_CORNERS = 256
MAX_SLOTS = 256
MAX_NAME_CHARACTERS = 64  # This limits the names of recipes, zones, slots and robots.
MAX_POSITION_PX = 1e6
MAX_LENGTH = 1e9  # A length may be this many pixels or millimetres.
MIN_ENCODER_MODULUS = 16

_LENGTH = re.compile(r"\s*(\d{1,10}(?:\.\d{0,20})?|\.\d{1,20})\s*(px|mm)?\s*", re.IGNORECASE)


def length_px(length: Length, px_per_mm: float | None, what: str) -> float:
    """Return a length in pixels. `what` names it in the error for a length that is not valid."""
    match = _LENGTH.fullmatch(length) if isinstance(length, str) else None
    value = float(match[1]) if match else math.nan if isinstance(length, str) else length
    if not 0 <= value <= MAX_LENGTH:
        raise LineamentError(f'{what} must be a length such as 5 (pixels) or "2.5mm", not {length!r:.40}')
    if not match or (match[2] or "").lower() != "mm":
        return value
    if px_per_mm is None:
        raise LineamentError(f"{what} is in mm, which needs the camera's calibration or px_per_mm")
    return value * px_per_mm


def check_length(length: Length | None, what: str) -> None:
    """Refuse a length that is not valid under any scale."""
    if length is not None:
        length_px(length, 1.0, what)


def check_name(name: str, what: str) -> None:
    """Refuse a name that is empty, too long or not printable."""
    if not (name.isprintable() and 0 < len(name) <= MAX_NAME_CHARACTERS):
        raise LineamentError(f"{what} needs a name of 1 to {MAX_NAME_CHARACTERS} printable characters")


def check_distinct(names: Iterable[str], limit: int, what: str) -> None:
    """Refuse a list of named things that is too long or repeats a name."""
    counts = Counter(names)
    if counts.total() > limit:
        raise LineamentError(f"a job may have at most {limit} {what}")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise LineamentError(f"two {what} are named {repeated[0]!r}")


def _check_numbers(numbers: Iterable[float], what: str) -> None:
    if not all(abs(number) <= MAX_POSITION_PX for number in numbers):
        raise LineamentError(f"{what} needs finite numbers within ±{MAX_POSITION_PX:g}")


@dataclass(frozen=True, slots=True)
class Zone:
    """A rectangle or polygon to search or to ignore. A part belongs to a zone when its centre lies inside."""

    name: str
    box: tuple[float, float, float, float] | None = None  # This is x, y, width and height.
    polygon: tuple[Point, ...] | None = None
    ignore: bool = False
    follows_anchor: bool = True

    def __post_init__(self) -> None:
        check_name(self.name, "a zone")
        if (self.box is None) == (self.polygon is None):
            raise LineamentError(f"zone {self.name!r} needs either a box or a polygon")
        if self.box and min(self.box[2:]) <= 0:
            raise LineamentError(f"the box of zone {self.name!r} needs a positive width and height")
        _check_numbers((number for corner in self.corners for number in corner), f"zone {self.name!r}")
        if len(self.corners) > MAX_ZONE_CORNERS or polygon_area([complex(*each) for each in self.corners]) < 1:
            raise LineamentError(f"zone {self.name!r} needs 3 to {MAX_ZONE_CORNERS} corners that enclose an area")

    @property
    def corners(self) -> tuple[Point, ...]:
        """The corners of the polygon, or those of the box's outer pixels."""
        if self.box is None:
            return self.polygon or ()
        x, y, width, height = self.box
        left, top, right, bottom = x - 0.5, y - 0.5, x + width - 0.5, y + height - 0.5
        return (left, top), (right, top), (right, bottom), (left, bottom)


def polygon_area(corners: list[complex]) -> float:
    """Return the area of a polygon whose corners are x + iy."""
    return abs(sum((a.conjugate() * b).imag for a, b in zip(corners, corners[1:] + corners[:1], strict=True))) / 2


@dataclass(frozen=True, slots=True)
class Placement:
    """A model at a taught pose, as a detection reports it."""

    model: str
    x: float
    y: float
    angle: float = 0.0
    flipped: bool = False
    view: int = 0

    def __post_init__(self) -> None:
        _check_numbers((self.x, self.y, self.angle), f"the pose of {self.model!r}")


@dataclass(frozen=True, slots=True)
class Slot(Placement):
    """The place in a kit where one part must lie."""

    name: str = field(kw_only=True)
    tolerance: Length = 10.0  # The part's centre may lie this far from its taught place.
    tolerance_deg: float = 10.0  # The part may be rotated by this much. 180 allows any angle.

    def __post_init__(self) -> None:
        Placement.__post_init__(self)
        check_name(self.name, "a slot")
        check_length(self.tolerance, f"the tolerance of slot {self.name!r}")
        if not 0 <= self.tolerance_deg <= 180:
            raise LineamentError(f"the tolerance_deg of slot {self.name!r} must lie between 0 and 180")


@dataclass(frozen=True, slots=True)
class Anchor:
    """One part, or two fiducial marks, that zones and slots follow."""

    marks: tuple[Placement, ...]
    tolerance: Length = 3.0  # The distance between two marks may differ from the taught one by this much.

    def __post_init__(self) -> None:
        if len(self.marks) not in (1, 2):
            raise LineamentError("an anchor needs one or two marks")
        if len({(mark.x, mark.y) for mark in self.marks}) < len(self.marks):
            raise LineamentError("the two marks of an anchor must lie apart")
        check_length(self.tolerance, "the anchor's tolerance")


@dataclass(frozen=True, slots=True)
class Conveyor:
    """What the queue of parts cannot learn by itself. A reach is measured downstream from the picture's centre."""

    reach: Length | None = None
    robots: dict[str, Length] = field(default_factory=dict, hash=False)  # Each of these robots has its own reach.
    encoder_modulus: int | None = None  # The encoder wraps after this many counts. None detects it.
    mm_per_count: Point | None = None  # One count moves the belt this far along the world's x and y. None learns it.

    def __post_init__(self) -> None:
        check_length(self.reach, "the conveyor's reach")
        for robot, reach in self.robots.items():
            check_name(robot, "a robot")
            check_length(reach, f"the reach of robot {robot!r}")
        if self.encoder_modulus is not None and self.encoder_modulus < MIN_ENCODER_MODULUS:
            raise LineamentError(f"the encoder_modulus must be {MIN_ENCODER_MODULUS} or more")
        if self.mm_per_count is not None and not 0 < math.hypot(*self.mm_per_count) < math.inf:
            raise LineamentError("mm_per_count needs two finite numbers that are not both 0")
