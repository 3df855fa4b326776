"""Subscribe to the cameras and to the daemon's results, without disturbing their other subscribers."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

import zmq

from lineament_daemon.client import subscribe
from lineament_daemon.recording.file import Entry
from lineament_daemon.transport.frames import read_frame
from lineament_daemon.transport.sockets import connect, open_socket
from lineament_tools.recordings.pairing import RESULT_WAIT_S, Pairing

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

_POLL_MS = 20  # Each poll of a socket waits this long.
_BACKLOG_FRAMES = 64  # Each camera's socket queues this many frames while the disk is busy.
_NO_DAEMON_WAIT_S = 1.0  # If no result has come at all, the last frames wait only this long for one.


class Listener:
    """A context manager that receives frames and results, and pairs them."""

    def __init__(self, frames: Sequence[str], results: str, cameras: Sequence[str], keys: ClientKeys | None) -> None:
        self.pairing = Pairing()
        self.unreadable = 0
        self.received = 0
        self._cameras = cameras
        self._stopping = False
        self._got_result = False
        with ExitStack() as stack:
            self._results = stack.enter_context(subscribe(results, keys=keys))
            self._frames = stack.enter_context(open_socket(zmq.Context.instance(), zmq.SUB))
            self._frames.rcvhwm = _BACKLOG_FRAMES
            self._frames.subscribe(b"")
            for endpoint in dict.fromkeys(frames):
                connect(self._frames, endpoint)
            self._sockets = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._sockets.close()

    def stop(self, *signal: object) -> None:
        """Make `entries` finish. This can serve as a signal handler."""
        self._stopping = True

    def entries(self, count: float, seconds: float) -> Iterator[Entry]:
        """Yield frames with their results until `count` frames have come, `seconds` have passed or `stop` is called."""
        end = time.monotonic() + seconds
        while not self._stopping and self.received < count and time.monotonic() < end:
            if self._frames.poll(_POLL_MS):
                self._receive_frame()
            self._receive_results(0)
            yield from self.pairing.ready(time.monotonic())
        for _ in range(_BACKLOG_FRAMES):  # Read the frames that were queued before the end.
            if self.received < count and self._frames.poll(0):
                self._receive_frame()
        last = time.monotonic()
        while not self.pairing.settled:
            if time.monotonic() - last >= (RESULT_WAIT_S if self._got_result else _NO_DAEMON_WAIT_S):
                break
            self._receive_results(_POLL_MS / 1000)
            for entry in self.pairing.ready(time.monotonic()):
                last = time.monotonic()
                yield entry
        yield from self.pairing.ready(math.inf)

    def _receive_frame(self) -> None:
        frame = read_frame([part.buffer for part in self._frames.recv_multipart(copy=False)], time.monotonic())
        if frame.heartbeat or (self._cameras and frame.camera not in self._cameras):
            return
        if frame.fault:
            self.unreadable += 1
        else:
            self.received += 1
            self.pairing.add_frame(frame)

    def _receive_results(self, wait_s: float) -> None:
        """Wait up to `wait_s` for a result, and then read all that are queued."""
        while result := self._results.poll(wait_s):
            self._got_result = True
            wait_s = 0
            self.pairing.add_result(result, time.monotonic())
