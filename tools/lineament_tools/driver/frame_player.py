"""Send stored frames to a daemon, either at their recorded rate or in lockstep with its results."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import click

from lineament_daemon.client import Camera, NoAnswer, Subscription, subscribe
from lineament_daemon.protocol import Map

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

RESULT_TIMEOUT_S = 60.0  # In lockstep, a frame's result must arrive within this time.
SUBSCRIBER_WAIT_S = 0.4  # ZeroMQ reconnects within 0.2 s, so every waiting subscriber has connected after this time.
_HINT_AFTER_S = 2.0  # After this time without a daemon, a message says what the command is waiting for.
_MAX_LATE_S = 0.25  # Playback that is later than this restarts its clock, because a burst to catch up would be dropped.


class FramePlayer:
    """A camera socket with a playback clock. With a subscription to `results`, it plays in lockstep."""

    def __init__(self, camera: Camera, results: Subscription | None) -> None:
        self.camera = camera
        self._results = results
        self._start_s: float | None = None  # The monotonic time at which playback time is zero.
        self._epoch_ns = time.time_ns() - time.monotonic_ns()

    def wait_until(self, playback_s: float) -> int:
        """Wait until a playback time, except in lockstep, and return that time in Unix nanoseconds."""
        now = time.monotonic()
        if self._start_s is None or (not self._results and now - (self._start_s + playback_s) > _MAX_LATE_S):
            self._start_s = now - playback_s
        if not self._results:
            time.sleep(max(self._start_s + playback_s - now, 0))
        return self._epoch_ns + round((self._start_s + playback_s) * 1e9)

    def wait_for_result(self, camera: str | None, seq: int | None, time_ns: int | None) -> Map | None:
        """In lockstep, wait for the result of the frame that was just sent and return it. Otherwise return None."""
        if self._results is None:
            return None
        deadline = time.monotonic() + RESULT_TIMEOUT_S
        while (remaining_s := deadline - time.monotonic()) > 0 and (result := self._results.poll(remaining_s)):
            if (result["camera"], result["seq"], result["time_ns"]) == (camera, seq, time_ns):
                return result
        raise NoAnswer(f"frame {seq} of camera {camera} got no result in {RESULT_TIMEOUT_S:g} s: is --results right?")


@contextmanager
def open_player(name: str, frames: str, results: str | None, keys: ClientKeys | None) -> Iterator[FramePlayer]:
    """Yield a player once a daemon is connected, so that no frame is lost. With `results`, it plays in lockstep."""
    with ExitStack() as stack:
        subscription = stack.enter_context(subscribe(results, keys=keys)) if results else None
        camera = stack.enter_context(Camera(name, frames))
        with suppress(NoAnswer):
            camera.wait_for_daemon(_HINT_AFTER_S)
        if not camera.has_subscriber:
            click.echo(f"waiting for a daemon to connect to {frames}", err=True)
        while not camera.has_subscriber:
            with suppress(NoAnswer):
                camera.wait_for_daemon()
        time.sleep(SUBSCRIBER_WAIT_S)
        yield FramePlayer(camera, subscription)
