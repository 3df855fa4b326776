"""What a controller is told of a result: which parts, in what order, and where to take them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum, IntFlag

from lineament import pickable
from lineament.records import Detection, Result
from lineament_daemon.core_adapter import for_picking
from lineament_daemon.gateways.numbers import number_of
from lineament_daemon.protocol import Map

MAX_PARTS = 100
_FARTHEST = 2_000_000  # millimetres or pixels: their thousandths must fit 32 bits


class Status(IntEnum):
    """0 is what a failed read and a cleared register give, so it is no status. From 10 on they are errors."""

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


class Grade(IntEnum):
    """The verdict."""

    NONE = 0
    PASS = 1
    FAIL = 2


class Flags(IntFlag):
    PICKABLE = 1
    FLIPPED = 2
    AMBIGUOUS = 4
    COVERED = 8
    FAILED = 16
    NO_ROOM = 32


@dataclass(frozen=True, slots=True)
class Offer:
    """One part, in numbers alone."""

    model: int = 0
    x: float = 0.0
    y: float = 0.0
    angle: float = 0.0
    pick: int = 0  # which of the model's pick points, from 1; 0 for its origin
    flags: int = 0
    score: float = 0.0


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Status
    offers: tuple[Offer, ...] = ()
    verdict: Grade = Grade.NONE
    withheld: int = 0  # parts that were found and are not offered


def offered(parts: Iterable[Detection], all_parts: bool) -> list[Detection]:
    return [part for part in for_picking(parts) if all_parts or pickable(part)]


def offered_message(message: Map, result: Result, all_parts: bool) -> Map:
    """A result's message, with only the detections that are on offer."""
    fields_of = {id(part): fields for part, fields in zip(result.detections, message["detections"], strict=True)}
    detections = [fields_of[id(part)] | {"pickable": pickable(part)} for part in offered(result.detections, all_parts)]
    return message | {"detections": detections, "withheld": len(fields_of) - len(detections)}


def outcome_of(
    result: Result, *, unit: str, numbers: Mapping[str, int], models: Collection[str], all_parts: bool
) -> Outcome:
    """With `models`, no other is offered, whatever somebody else has had the camera look for meanwhile."""
    parts = offered((part for part in result.detections if not models or part.model in models), all_parts)
    offers = [_offer(part, unit, numbers) for part in parts[:MAX_PARTS]]
    verdict = Grade.NONE if result.verdict is None else Grade.PASS if result.verdict.passed else Grade.FAIL
    if None in offers:
        return Outcome(Status.NO_MILLIMETRES, (), verdict, len(result.detections))
    empty = result.complete and not result.detections and not result.unknown
    status = Status.PART if offers else Status.EMPTY if empty else Status.NONE_TO_PICK
    return Outcome(status, tuple(filter(None, offers)), verdict, len(result.detections) - len(offers))


def _offer(part: Detection, unit: str, numbers: Mapping[str, int]) -> Offer | None:
    picks = part.picks or ()
    number = next((number for number, pick in enumerate(picks, 1) if pick.free), min(len(picks), 1))
    target = picks[number - 1] if number else part
    place = target.world if unit == "mm" else target
    if place is None or not (abs(place.x) < _FARTHEST and abs(place.y) < _FARTHEST):
        return None
    return Offer(number_of(part.model, numbers), place.x, place.y, place.angle, number, _flags(part), part.score)


def _flags(part: Detection) -> int:
    flags = Flags.FLIPPED * part.flipped
    if pickable(part):
        return flags | Flags.PICKABLE.value
    # Each reason is put to `pickable` alone, so that its rules stand in one place.
    sound = replace(part, ambiguous=False, on_top=True, inspection=None, picks=None)
    suspects = {
        Flags.AMBIGUOUS: replace(sound, ambiguous=part.ambiguous),
        Flags.COVERED: replace(sound, on_top=part.on_top),
        Flags.FAILED: replace(sound, inspection=part.inspection),
        Flags.NO_ROOM: replace(sound, picks=part.picks),
    }
    return flags + sum(flag for flag, suspect in suspects.items() if not pickable(suspect))
