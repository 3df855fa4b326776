"""A frame publisher and a result subscriber attached to a running daemon, for benchmarks and tests."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lineament_daemon.client import Camera, subscribe
from lineament_daemon.protocol import Map
from lineament_tools.driver.daemon_process import LaunchedDaemon

WAIT_LIMIT_S = 20  # A wait for the daemon or for a peer fails after this time.
BLANK = np.full((48, 64), 190, np.uint8)  # This small frame shows no part.
_POLL_PERIOD_S = 0.02  # `eventually` checks its condition this often.
_CONNECT_POLL_S = 0.05  # While connecting, a test message is sent this often.

Value = TypeVar("Value")


class DaemonRig:
    """Sends frames to a daemon under any camera name, and reads their results."""

    def __init__(self, daemon: LaunchedDaemon) -> None:
        self.daemon = daemon
        self.camera = Camera("", daemon.frames, backlog=0)
        self.results = subscribe(daemon.results, timeout_s=WAIT_LIMIT_S)
        self.wait_until_connected()

    def wait_until_connected(self) -> None:
        """Wait until frames reach the daemon and its results come back. This creates the camera "joined"."""

        def empty_message_is_answered() -> bool:
            self.camera.publish_parts([b""])
            return self.results.poll(_CONNECT_POLL_S) is not None

        eventually(empty_message_is_answered)
        self.ask("joined", BLANK)

    def close(self) -> None:
        self.camera.close()
        self.results.close()

    def send(self, name: str, image: NDArray[Any] | bytes, **header: Any) -> int:
        """Publish a frame as the camera `name`, and return its sequence number."""
        self.camera.name = name
        return self.camera.publish_frame(image, **header)

    def result(self, name: str | None) -> Map:
        """Return the next result of the camera `name`, and skip those of other cameras."""
        while (result := self.results.receive_map())["camera"] != name:
            pass
        return result

    def results_up_to(self, name: str, seq: int) -> list[Map]:
        """Return the camera's next results, up to and including the one of frame `seq`."""
        results = [self.result(name)]
        while results[-1]["seq"] != seq:
            results.append(self.result(name))
        return results

    def ask(self, name: str, image: NDArray[Any] | bytes, **header: Any) -> Map:
        """Publish a frame as the camera `name`, and return its result."""
        return self.results_up_to(name, self.send(name, image, **header))[-1]


def eventually(condition: Callable[[], Value]) -> Value:
    """Call `condition` until it gives a true value, and return that value. Raise TimeoutError after WAIT_LIMIT_S."""
    deadline = time.monotonic() + WAIT_LIMIT_S
    while not (value := condition()):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"the condition was still false after {WAIT_LIMIT_S} s")
        time.sleep(_POLL_PERIOD_S)
    return value
