"""A ring buffer of each camera's most recent frames."""

from __future__ import annotations

from collections import Counter, deque

from lineament_daemon.recording.file import Entry


class RingBuffer:
    """Holds the last seconds of each camera within a shared memory limit. It keeps references, and copies no pixels."""

    def __init__(self, seconds: float, max_bytes: int) -> None:
        self._seconds = seconds
        self._max_bytes = max_bytes
        self._entries: dict[str, deque[Entry]] = {}
        self._bytes: Counter[str] = Counter()

    def add(self, camera: str, entry: Entry) -> None:
        """Add a camera's newest entry, and drop the entries that are too old or exceed the memory limit."""
        entries = self._entries.setdefault(camera, deque())
        entries.append(entry)
        self._bytes[camera] += entry.size
        while entries[0].frame.arrived < entry.frame.arrived - self._seconds:
            self._drop_oldest(camera)
        while self._bytes.total() > self._max_bytes:
            # The camera with the most bytes loses a frame, so that a fast one cannot displace a slow one's only frame.
            self._drop_oldest(self._bytes.most_common(1)[0][0])

    def entries(self, camera: str | None = None) -> list[Entry]:
        """Return the entries of one camera or of all cameras, oldest first."""
        queues = self._entries.values() if camera is None else [self._entries.get(camera, deque())]
        return sorted((entry for entries in queues for entry in entries), key=lambda entry: entry.frame.arrived)

    def _drop_oldest(self, camera: str) -> None:
        self._bytes[camera] -= self._entries[camera].popleft().size
        if not self._entries[camera]:
            del self._entries[camera], self._bytes[camera]


def newest_within(entries: list[Entry], max_bytes: int) -> list[Entry]:
    """Return as many of the last entries as fit in `max_bytes`."""
    first = len(entries)
    while first and (max_bytes := max_bytes - entries[first - 1].size) >= 0:
        first -= 1
    return entries[first:]
