"""Tells the results that are worth a recording."""

from __future__ import annotations

from collections.abc import Iterator

from lineament.records import Result
from lineament_daemon.config.recorder import Cause

FORGET_S = 1.0  # what was out of sight for this long is news again

Sighting = tuple[Cause, object]  # and what tells it from others of its kind


class Causes:
    """Each thing counts once while it stays in view, or a rag on the table would use up the quota."""

    def __init__(self, wanted: frozenset[Cause]) -> None:
        self._wanted = wanted
        self._seen: dict[tuple[str, Sighting], float] = {}

    def news(self, camera: str, result: Result | None, arrived: float, busy_s: float = 0.0) -> Cause | None:
        """`busy_s` is how long the daemon took over this result: no other frame could be looked at meanwhile."""
        sightings = [(camera, sighting) for sighting in _sightings(result) if sighting[0] in self._wanted]
        if not sightings:
            return None
        self._seen = {key: until for key, until in self._seen.items() if until > arrived}
        new = [key for key in sightings if key not in self._seen]
        self._seen.update(dict.fromkeys(sightings, arrived + busy_s + FORGET_S))
        return new[0][1][0] if new else None


def _sightings(result: Result | None) -> Iterator[Sighting]:
    if result is None:
        yield "error", None
        return
    failed = [part for part in result.detections if part.inspection and not part.inspection.passed]
    ambiguous = [part for part in result.detections if part.ambiguous]
    yield from (("failed", (part.model, part.track)) for part in failed)
    if result.verdict and not result.verdict.passed:
        yield "failed", None
    yield from (("unknown", count) for count in range(len(result.unknown)))
    yield from (("ambiguous", part.track) for part in ambiguous)
