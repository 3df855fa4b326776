"""The last seconds of each camera."""

from __future__ import annotations

from collections import Counter, deque

from lineament_daemon.recording.file import Entry


class RingBuffer:
    """It holds the received memory itself, and copies nothing."""

    def __init__(self, seconds: float, max_bytes: int) -> None:
        self._seconds, self._max_bytes = seconds, max_bytes
        self._entries: dict[str, deque[Entry]] = {}
        self._bytes: Counter[str] = Counter()

    def add(self, camera: str, entry: Entry) -> None:
        entries = self._entries.setdefault(camera, deque())
        entries.append(entry)
        self._bytes[camera] += entry.size
        while entries[0].frame.arrived < entry.frame.arrived - self._seconds:
            self._drop_oldest(camera)
        while self._bytes.total() > self._max_bytes:
            # The largest holder gives way, so that a fast camera cannot push out a slow one's only frame.
            self._drop_oldest(self._bytes.most_common(1)[0][0])

    def entries(self, camera: str | None = None) -> list[Entry]:
        """Of one camera or of all, oldest first."""
        held = self._entries.values() if camera is None else [self._entries.get(camera, deque())]
        return sorted((entry for entries in held for entry in entries), key=lambda entry: entry.frame.arrived)

    def _drop_oldest(self, camera: str) -> None:
        self._bytes[camera] -= self._entries[camera].popleft().size
        if not self._entries[camera]:
            del self._entries[camera], self._bytes[camera]


def newest_within(entries: list[Entry], max_bytes: int) -> list[Entry]:
    """As many of the last entries as fit."""
    first = len(entries)
    while first and (max_bytes := max_bytes - entries[first - 1].size) >= 0:
        first -= 1
    return entries[first:]
