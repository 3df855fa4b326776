"""Wakes a spare thread when frames come in while nobody listens.

Handing the listening over before each search would cost that search a tenth of its time.
"""

from __future__ import annotations

import os
import selectors
import threading


class Bell:
    """Only the listening thread watches, arms and disarms. Any other may wait."""

    def __init__(self) -> None:
        self._sockets, self._outer = selectors.DefaultSelector(), selectors.DefaultSelector()
        self._waiting = threading.Lock()  # so that one thread wakes, not all
        self._ready, end = os.pipe()
        os.close(end)  # which leaves the other end readable for ever
        self._armed: int | None = None

    def watch(self, descriptors: set[int]) -> None:
        """Those of ZeroMQ sockets, which turn readable when a message follows a read that found none."""
        watched = {key.fd for key in self._sockets.get_map().values()}
        for descriptor in watched - descriptors:
            self._sockets.unregister(descriptor)
        for descriptor in descriptors - watched:
            self._sockets.register(descriptor, selectors.EVENT_READ)

    def arm(self, *, ring: bool) -> None:
        self._armed = self._ready if ring else self._sockets.fileno()
        self._outer.register(self._armed, selectors.EVENT_READ)

    def disarm(self) -> None:
        if self._armed is not None:
            self._outer.unregister(self._armed)
            self._armed = None

    def wait(self, timeout_s: float) -> None:
        if self._waiting.acquire(timeout=timeout_s):
            try:
                self._outer.select(timeout_s)
            finally:
                self._waiting.release()
