"""Match results with their frames. They arrive on two sockets in either order, and some frames get no result."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from lineament_daemon.protocol import Map
from lineament_daemon.recording.file import Entry
from lineament_daemon.transport.frames import Frame

RESULT_WAIT_S = 5.0  # A frame waits this long for its result, counted from its arrival or its camera's latest result.
# If the waiting frames take more memory than this, the oldest is released without a result.
MAX_WAITING_BYTES = 512 << 20
_MAX_EARLY_RESULTS = 1000  # At most this many results are kept whose frames have not arrived yet.

FrameKey = tuple[str | None, int | None, int | None]  # A frame is identified by its camera, seq and time_ns.


@dataclass(slots=True)
class _PendingFrame:
    entry: Entry
    size: int
    key: FrameKey | None  # This is None if nothing distinguishes the frame from the previous one.
    closed: bool = False  # This is true once the result has come, or can no longer come.


class Pairing:
    """A queue that holds each frame until its result arrives or its wait ends."""

    def __init__(self) -> None:
        self.unidentified = 0  # This counts the frames that no result can be matched with.
        self.lost = 0  # This counts the frames that are missing from the cameras' sequence numbers.
        self._waiting: deque[_PendingFrame] = deque()
        self._unanswered: dict[str | None, deque[_PendingFrame]] = {}  # The key is the camera.
        self._bytes = 0
        self._early_results: dict[FrameKey, tuple[Map, float]] = {}
        self._last_key: dict[str | None, FrameKey] = {}
        self._answered_at: dict[str | None, float] = {}

    @property
    def settled(self) -> bool:
        """Return whether no frame is waiting for its result."""
        return not any(self._unanswered.values())

    def add_frame(self, frame: Frame) -> None:
        """Queue a frame, and attach its result if that arrived first."""
        key = frame.camera, frame.seq, frame.time_ns
        last = self._last_key.get(frame.camera)
        self._last_key[frame.camera] = key
        if last and last[1] is not None and frame.seq is not None:
            self.lost += max(frame.seq - last[1] - 1, 0)
        unidentified = key == last or key[1:] == (None, None)
        self.unidentified += unidentified
        entry = Entry(frame)
        waiting = _PendingFrame(entry, entry.size, None if unidentified else key, closed=unidentified)
        self._waiting.append(waiting)
        self._bytes += waiting.size
        if not unidentified:
            self._unanswered.setdefault(frame.camera, deque()).append(waiting)
            result, result_arrived = self._early_results.pop(key, (None, 0.0))
            if result and frame.arrived - result_arrived < RESULT_WAIT_S:
                self.add_result(result, frame.arrived)

    def add_result(self, result: Map, now: float) -> None:
        """Attach a result to its frame, or keep it until the frame arrives."""
        camera = result["camera"]
        key = camera, result["seq"], result["time_ns"]
        unanswered = self._unanswered.get(camera, deque())
        if not any(waiting.key == key for waiting in unanswered):
            self._early_results[key] = result, now
            if len(self._early_results) > _MAX_EARLY_RESULTS:
                del self._early_results[next(iter(self._early_results))]
            return
        self._answered_at[camera] = now
        while (waiting := unanswered.popleft()).key != key:  # Results are in order, so these frames were dropped.
            waiting.closed = True
        waiting.entry.result = result
        waiting.closed = True

    def ready(self, now: float) -> Iterator[Entry]:
        """Remove and yield the entries that no longer wait, in their order of arrival."""
        while self._waiting:
            first = self._waiting[0]
            if not first.closed:
                frame = first.entry.frame
                since = max(frame.arrived, self._answered_at.get(frame.camera, frame.arrived))
                if now - since < RESULT_WAIT_S and self._bytes <= MAX_WAITING_BYTES:
                    return
                self._unanswered[frame.camera].popleft()
            self._bytes -= self._waiting.popleft().size
            yield first.entry
