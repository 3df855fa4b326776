"""Ties results to their frames. They come by two sockets, in either order, and some frames get none."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from lineament_daemon.protocol import Map
from lineament_daemon.recording.file import Entry
from lineament_daemon.transport.frames import Frame

WAIT_S = 5.0  # for a frame's result, counted from the last sign that the daemon is working towards it
MAX_WAITING_BYTES = 512 << 20
_MAX_EARLY_RESULTS = 1000

Key = tuple[str | None, int | None, int | None]  # camera, seq, time_ns


@dataclass(slots=True)
class _Waiting:
    entry: Entry
    size: int
    key: Key | None  # None when nothing tells this frame from the one before
    closed: bool = False  # no result will come, or it has


class Pairing:
    def __init__(self) -> None:
        self.nameless = 0  # frames that no result could be tied to
        self.lost = 0  # gaps in the cameras' counters
        self._waiting: deque[_Waiting] = deque()
        self._open: dict[str | None, deque[_Waiting]] = {}  # by camera
        self._bytes = 0
        self._early: dict[Key, tuple[Map, float]] = {}
        self._last_key: dict[str | None, Key] = {}
        self._answered_at: dict[str | None, float] = {}

    @property
    def settled(self) -> bool:
        """Whether no frame waits for its result."""
        return not any(self._open.values())

    def add_frame(self, frame: Frame) -> None:
        key, last = (frame.camera, frame.seq, frame.time_ns), self._last_key.get(frame.camera)
        self._last_key[frame.camera] = key
        if last and last[1] is not None and frame.seq is not None:
            self.lost += max(frame.seq - last[1] - 1, 0)
        nameless = key == last or key[1:] == (None, None)
        self.nameless += nameless
        entry = Entry(frame)
        waiting = _Waiting(entry, entry.size, None if nameless else key, closed=nameless)
        self._waiting.append(waiting)
        self._bytes += waiting.size
        if not nameless:
            self._open.setdefault(frame.camera, deque()).append(waiting)
            result, came = self._early.pop(key, (None, 0.0))
            if result and frame.arrived - came < WAIT_S:
                self.add_result(result, frame.arrived)

    def add_result(self, result: Map, now: float) -> None:
        key = camera, _, _ = result["camera"], result["seq"], result["time_ns"]
        unanswered = self._open.get(camera, deque())
        if not any(waiting.key == key for waiting in unanswered):
            self._early[key] = result, now
            if len(self._early) > _MAX_EARLY_RESULTS:
                del self._early[next(iter(self._early))]
            return
        self._answered_at[camera] = now
        while (waiting := unanswered.popleft()).key != key:  # results keep their order, so these were dropped
            waiting.closed = True
        waiting.entry.result, waiting.closed = result, True

    def ready(self, now: float) -> Iterator[Entry]:
        """Those that wait no longer, in the order of their arrival."""
        while self._waiting:
            first = self._waiting[0]
            if not first.closed:
                frame = first.entry.frame
                since = max(frame.arrived, self._answered_at.get(frame.camera, frame.arrived))
                if now - since < WAIT_S and self._bytes <= MAX_WAITING_BYTES:
                    return
                self._open[frame.camera].popleft()
            self._bytes -= self._waiting.popleft().size
            yield first.entry
