"""Decides which results cause a recording to be saved."""

from __future__ import annotations

import cmath
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from lineament.records import Detection, Result
from lineament_daemon.config.recorder import Cause

FORGET_S = 1.0  # An event that was absent for this long counts as new again.
DEFECT_CELL_PX = 16.0  # Defects of one kind count as the same within a cell of this size on the part.
_POSITION = re.compile(r" at -?\d+,-?\d+")  # A verdict's reasons give positions in this form.
_VERDICT = "verdict"  # This is the subject of a failed verdict.


class Event(NamedTuple):
    """Something in a result that could cause a recording."""

    cause: Cause
    subject: object = None  # This is the part, object or verdict that the event is about.
    detail: object = None  # This tells the event from earlier ones about the same subject.


class CauseDetector:
    """Detects new events in results. An event counts once while it lasts, or one stray object would fill the quota."""

    def __init__(self, wanted: frozenset[Cause]) -> None:
        self._wanted = wanted
        # Each camera's events map to the times at which they expire.
        self._expiries: dict[tuple[str, Event], float] = {}

    def new_cause(self, camera: str, result: Result | None, arrived: float, busy_s: float = 0.0) -> Cause | None:
        """Return the cause of the first wanted event that is new in this result, or None.

        A `result` of None stands for an error. `busy_s` is the time that this frame took, during which the camera's
        other frames could not be searched.
        """
        events = [(camera, event) for event in _events_in(result) if event.cause in self._wanted]
        passed = {(camera, "failed", subject) for subject in _passed_subjects(result)}  # A pass ends a failure at once.
        self._expiries = {
            (name, event): expiry
            for (name, event), expiry in self._expiries.items()
            if expiry > arrived and (name, event.cause, event.subject) not in passed
        }
        new_causes = [event.cause for _, event in events if (camera, event) not in self._expiries]
        self._expiries.update(dict.fromkeys(events, arrived + busy_s + FORGET_S))
        return new_causes[0] if new_causes else None


def _events_in(result: Result | None) -> Iterator[Event]:
    """Yield every event in a result that could cause a recording."""
    if result is None:
        yield Event("error")
        return
    for part in result.detections:
        yield from (Event("failed", (part.model, part.track), flaw) for flaw in _flaws_of(part))
    if (verdict := result.verdict) and not verdict.passed:
        # A failure stays the same while its parts move, and is new when the same reasons are about other parts.
        reasons = frozenset(_POSITION.sub("", reason) for reason in verdict.reasons)
        for track in (None, *(part.track for part in result.detections)):
            yield Event("failed", _VERDICT, (reasons, track))
    yield from (Event("unknown", index) for index in range(len(result.unknown)))
    yield from (Event("ambiguous", part.track) for part in result.detections if part.ambiguous)


def _flaws_of(part: Detection) -> Iterator[object]:
    """Yield what a part failed for. Only this tells apart two parts that follow each other in a fixture."""
    if part.inspection is None or part.inspection.passed:
        return
    yield None
    yield from (gauge.name for gauge in part.inspection.gauges if not gauge.passed)
    for defect in part.inspection.defects:
        offset = complex(defect.x - part.x, defect.y - part.y)
        cell = offset * cmath.rect(1 / DEFECT_CELL_PX, math.radians(part.angle))
        yield defect.kind, round(cell.real), round(cell.imag)


def _passed_subjects(result: Result | None) -> Iterator[object]:
    """Yield the subjects that pass in this result."""
    if result is None:
        return
    yield from ((part.model, part.track) for part in result.detections if part.inspection and part.inspection.passed)
    if result.verdict and result.verdict.passed:
        yield _VERDICT
