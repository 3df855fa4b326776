"""Sends stored frames to a daemon: at their pace, or each once the last is answered."""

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

ANSWER_WAIT_S = 60.0
JOIN_S = 0.4  # ZeroMQ calls again within 0.2 s, so by then every subscriber that was waiting has joined
_HINT_AFTER_S = 2.0
_MAX_LATE_S = 0.25  # beyond this the pace starts anew: a burst to catch up would only be dropped


class Player:
    def __init__(self, camera: Camera, results: Subscription | None) -> None:
        self.camera, self._results = camera, results
        self._zero: float | None = None  # the monotonic time of the material's time 0
        self._epoch_ns = time.time_ns() - time.monotonic_ns()

    def wait_until(self, at_s: float) -> int:
        """Wait for a frame's turn, counted from the first one's, and give that in Unix nanoseconds."""
        now = time.monotonic()
        if self._zero is None or (not self._results and now - (self._zero + at_s) > _MAX_LATE_S):
            self._zero = now - at_s
        if not self._results:
            time.sleep(max(self._zero + at_s - now, 0))
        return self._epoch_ns + round((self._zero + at_s) * 1e9)

    def answer(self, camera: str | None, seq: int | None, time_ns: int | None) -> Map | None:
        """In lockstep, wait for the result of the frame that was just sent."""
        if self._results is None:
            return None
        deadline = time.monotonic() + ANSWER_WAIT_S
        while (left_s := deadline - time.monotonic()) > 0 and (result := self._results.poll(left_s)):
            if (result["camera"], result["seq"], result["time_ns"]) == (camera, seq, time_ns):
                return result
        raise NoAnswer(f"frame {seq} of camera {camera} got no result in {ANSWER_WAIT_S:g} s: is --results right?")


@contextmanager
def playing(name: str, frames: str, results: str | None, keys: ClientKeys | None) -> Iterator[Player]:
    """It starts once somebody listens, so that no frame is lost. With `results` it plays in lockstep."""
    with ExitStack() as stack:
        subscription = stack.enter_context(subscribe(results, keys=keys)) if results else None
        camera = stack.enter_context(Camera(name, frames))
        with suppress(NoAnswer):
            camera.wait_for_daemon(_HINT_AFTER_S)
        if not camera.heard:
            click.echo(f"waiting for a daemon to connect to {frames}", err=True)
        while not camera.heard:
            with suppress(NoAnswer):
                camera.wait_for_daemon()
        time.sleep(JOIN_S)
        yield Player(camera, subscription)
