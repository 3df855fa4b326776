"""Listens in on the cameras and on the daemon, beside their other subscribers."""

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
from lineament_tools.recordings.pairing import WAIT_S, Pairing

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

_TICK_MS = 20
_BACKLOG = 64  # frames of one socket that ride out a pause of the disk
_LAST_RESULT_S = 1.0  # the wait at the end, when no result has come so far


class Listener:
    """A context manager."""

    def __init__(self, frames: Sequence[str], results: str, cameras: Sequence[str], keys: ClientKeys | None) -> None:
        self.pairing, self.unreadable, self.taken = Pairing(), 0, 0
        self._cameras, self._stopping, self._daemon_heard = cameras, False, False
        with ExitStack() as stack:
            self._results = stack.enter_context(subscribe(results, keys=keys))
            self._frames = stack.enter_context(open_socket(zmq.Context.instance(), zmq.SUB))
            self._frames.rcvhwm = _BACKLOG
            self._frames.subscribe(b"")
            for endpoint in dict.fromkeys(frames):
                connect(self._frames, endpoint)
            self._sockets = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._sockets.close()

    def stop(self, *signal: object) -> None:
        self._stopping = True

    def entries(self, count: float, seconds: float) -> Iterator[Entry]:
        end = time.monotonic() + seconds
        while not self._stopping and self.taken < count and time.monotonic() < end:
            if self._frames.poll(_TICK_MS):
                self._take_frame()
            self._take_results(0)
            yield from self.pairing.ready(time.monotonic())
        for _ in range(_BACKLOG):  # those that came before the end, and were not read yet
            if self.taken < count and self._frames.poll(0):
                self._take_frame()
        last = time.monotonic()
        while not self.pairing.settled and time.monotonic() - last < (WAIT_S if self._daemon_heard else _LAST_RESULT_S):
            self._take_results(_TICK_MS / 1000)
            for entry in self.pairing.ready(time.monotonic()):
                last = time.monotonic()
                yield entry
        yield from self.pairing.ready(math.inf)

    def _take_frame(self) -> None:
        frame = read_frame([part.buffer for part in self._frames.recv_multipart(copy=False)], time.monotonic())
        if self._cameras and frame.camera not in self._cameras:
            return
        if frame.fault:
            self.unreadable += 1
        else:
            self.taken += 1
            self.pairing.add_frame(frame)

    def _take_results(self, wait_s: float) -> None:
        while result := self._results.poll(wait_s):
            self._daemon_heard, wait_s = True, 0
            self.pairing.add_result(result, time.monotonic())
