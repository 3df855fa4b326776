"""Converts a result into offers: the parts that a controller is told about, in picking order, with their poses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag

from lineament import pickable
from lineament.records import Detection, Result
from lineament_daemon.core_adapter import in_pick_order
from lineament_daemon.gateways.numbers import model_number
from lineament_daemon.protocol import Map

MAX_PARTS = 100  # One trigger offers at most this many parts.
MAX_COORDINATE = 2_000_000  # In thousandths of a millimetre or pixel, a coordinate must fit 32 bits.


class Status(IntEnum):
    """The status codes for controllers. Codes from 10 on are errors.

    0 is not a status, because a failed read and a cleared register both give 0.
    """

    PART = 1
    EMPTY = 2
    NONE_TO_PICK = 3
    NO_MORE = 4
    OK = 5
    TIMEOUT = 10
    FRAME_FAILED = 11
    FROZEN = 12
    NO_MILLIMETRES = 13
    REFUSED = 14
    NOT_CURRENT = 15
    BAD_REQUEST = 16
    UNHEALTHY = 17

    @property
    def failed(self) -> bool:
        return self >= Status.TIMEOUT


class VerdictCode(IntEnum):
    """The code for a result's verdict."""

    NONE = 0
    PASS = 1
    FAIL = 2


class Flags(IntFlag):
    """The bits that say whether a part can be picked, and if not, why."""

    PICKABLE = 1
    FLIPPED = 2
    AMBIGUOUS = 4
    OCCLUDED = 8
    FAILED = 16
    NO_ROOM = 32
    WRONG_FACE = 64
    ANCHOR = 128  # The part is the anchor, or the anchor was not found.


_WITHHELD_FLAGS: dict[str | None, int] = {
    "clearance": Flags.NO_ROOM.value,
    "face": Flags.WRONG_FACE.value,
    "anchor": Flags.ANCHOR.value,
    "no_anchor": Flags.ANCHOR.value,
}


@dataclass(frozen=True, slots=True)
class Offer:
    """One part as a controller gets it, in numbers only."""

    model: int = 0
    x: float = 0.0
    y: float = 0.0
    angle: float = 0.0
    pick: int = 0  # This is the number of the model's pick point, from 1. It is 0 for the model's origin.
    flags: int = 0
    score: float = 0.0


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a controller is told about one request."""

    status: Status
    offers: tuple[Offer, ...] = ()
    verdict: VerdictCode = VerdictCode.NONE
    withheld: int = 0  # This many parts were found but are not offered.
    result: Result | None = None  # A trigger has got this result.
    encoder: int = 0  # A taken part's pose holds at this count, of which only the low 32 bits are given.
    exposed: float | None = None  # A taken part's pose holds at this monotonic time.


def offered_parts(parts: Iterable[Detection], all_parts: bool) -> list[Detection]:
    """Return the pickable parts, or all parts, in picking order."""
    return [part for part in in_pick_order(parts) if all_parts or pickable(part)]


def offered_message(message: Map, result: Result, all_parts: bool) -> Map:
    """Return a result's message with only the offered detections, and the number of the others as `withheld`."""
    fields_of = {id(part): fields for part, fields in zip(result.detections, message["detections"], strict=True)}
    detections = [
        fields_of[id(part)] | {"pickable": pickable(part)} for part in offered_parts(result.detections, all_parts)
    ]
    return message | {"detections": detections, "withheld": len(fields_of) - len(detections)}


def outcome_of(result: Result, *, unit: str, numbers: Mapping[str, int], all_parts: bool) -> Outcome:
    """Return the outcome of a trigger that gave this result."""
    parts = offered_parts(result.detections, all_parts)
    offers = [make_offer(part, unit, numbers) for part in parts[:MAX_PARTS]]
    verdict = VerdictCode.NONE
    if result.verdict is not None:
        verdict = VerdictCode.PASS if result.verdict.passed else VerdictCode.FAIL
    if None in offers:
        return Outcome(Status.NO_MILLIMETRES, (), verdict, len(result.detections), result)
    if offers:
        status = Status.PART
    elif result.complete and not result.detections and not result.unknown:
        status = Status.EMPTY
    else:
        status = Status.NONE_TO_PICK
    return Outcome(status, tuple(filter(None, offers)), verdict, len(result.detections) - len(offers), result)


def make_offer(part: Detection, unit: str, numbers: Mapping[str, int]) -> Offer | None:
    """Return a part's offer, or None if it has no pose in this unit or lies out of range.

    The pose is that of the first free pick point, or else of the first pick point, or else of the model's origin.
    """
    picks = part.picks or ()
    pick = next((each for each in picks if each.free), picks[0] if picks else None)
    number = (pick.number or picks.index(pick) + 1) if pick else 0
    target = pick or part
    pose = target.world if unit == "mm" else target
    if pose is None or not (abs(pose.x) < MAX_COORDINATE and abs(pose.y) < MAX_COORDINATE):
        return None
    return Offer(model_number(part.model, numbers), pose.x, pose.y, pose.angle, number, _flags(part), part.score)


def _flags(part: Detection) -> int:
    """Return the sum of a part's `Flags`."""
    flags = Flags.FLIPPED * part.flipped
    if pickable(part):
        return flags | Flags.PICKABLE.value
    # `pickable` is asked about each reason separately, so that its rules stand in only one place.
    faultless = replace(part, ambiguous=False, on_top=True, inspection=None, picks=None, withheld=None)
    with_one_reason = {
        Flags.AMBIGUOUS: replace(faultless, ambiguous=part.ambiguous),
        Flags.OCCLUDED: replace(faultless, on_top=part.on_top),
        Flags.FAILED: replace(faultless, inspection=part.inspection),
        Flags.NO_ROOM: replace(faultless, picks=part.picks),
    }
    flags += sum(flag for flag, variant in with_one_reason.items() if not pickable(variant))
    return flags | _WITHHELD_FLAGS.get(part.withheld, 0)
