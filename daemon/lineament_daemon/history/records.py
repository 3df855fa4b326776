"""What the history keeps about one trigger or one part."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from lineament.records import Detection, Result
from lineament_daemon.config.history import RecordKind
from lineament_daemon.core_adapter import verdict_of

RecordVerdict = Literal["pass", "fail", "error"]


class GaugeDefinition(NamedTuple):
    """A gauge with the limits that were in force. When they change, its readings start a new series."""

    model: str
    name: str
    unit: str
    low: float | None
    high: float | None


class Reading(NamedTuple):
    """What one gauge measured on one part."""

    part: int  # This is the part's index among the detections of a trigger, and 0 in a part's own record.
    gauge: GaugeDefinition
    value: float | None
    passed: bool


@dataclass(slots=True)
class Record:
    """One row of the history."""

    time_ms: int  # The frame arrived at this Unix time, by the daemon's clock.
    kind: RecordKind
    camera: str
    seq: int | None = None
    recipe: str | None = None
    serial: str | None = None
    model: str | None = None  # A trigger has a model only if all its parts are of that one.
    verdict: RecordVerdict | None = None  # This is None if nothing was checked.
    reasons: tuple[str, ...] = ()
    readings: tuple[Reading, ...] = ()
    jpeg: bytes | None = None
    # A hardware-triggered frame is recorded unasked. The record of a request for that frame takes its place.
    replaces_unrequested: bool = False


def part_reasons(part: Detection) -> tuple[str, ...]:
    """Return the reasons for which a part would fail a frame that expects just this part."""
    return verdict_of(Result((part,)), {part.model: 1}).reasons
