"""Decides which results cause a recording to be saved."""

from __future__ import annotations

from collections.abc import Iterator

from lineament.records import Result
from lineament_daemon.config.recorder import Cause

FORGET_S = 1.0  # An event that was absent for this long counts as new again.

Event = tuple[Cause, object]  # The second item tells the event from others with the same cause.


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
        events = [(camera, event) for event in _events_in(result) if event[0] in self._wanted]
        if not events:
            return None
        self._expiries = {key: expiry for key, expiry in self._expiries.items() if expiry > arrived}
        new_causes = [cause for _, (cause, identity) in events if (camera, (cause, identity)) not in self._expiries]
        self._expiries.update(dict.fromkeys(events, arrived + busy_s + FORGET_S))
        return new_causes[0] if new_causes else None


def _events_in(result: Result | None) -> Iterator[Event]:
    """Yield every event in a result that could cause a recording."""
    if result is None:
        yield "error", None
        return
    failed = [part for part in result.detections if part.inspection and not part.inspection.passed]
    ambiguous = [part for part in result.detections if part.ambiguous]
    yield from (("failed", (part.model, part.track)) for part in failed)
    if result.verdict and not result.verdict.passed:
        yield "failed", None
    yield from (("unknown", index) for index in range(len(result.unknown)))
    yield from (("ambiguous", part.track) for part in ambiguous)
