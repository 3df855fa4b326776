"""Wakes a spare thread when frames arrive while no thread is receiving.

Waking one before every search instead would add a tenth to the search's time.
"""

from __future__ import annotations

import os
import selectors
import threading


class WakeUp:
    """Lets spare threads sleep until a socket has a message. Only the receiving thread may watch, arm and disarm."""

    def __init__(self) -> None:
        self._socket_selector = selectors.DefaultSelector()
        self._trigger_selector = selectors.DefaultSelector()
        self._waiter_lock = threading.Lock()  # This lets only one thread wake.
        self._always_readable, write_end = os.pipe()
        os.close(write_end)  # This leaves the read end readable for ever.
        self._armed: int | None = None

    def watch(self, descriptors: set[int]) -> None:
        """Set the file descriptors of the ZeroMQ sockets to watch.

        Such a descriptor becomes readable when a message arrives after a read that found none.
        """
        watched = {key.fd for key in self._socket_selector.get_map().values()}
        for descriptor in watched - descriptors:
            self._socket_selector.unregister(descriptor)
        for descriptor in descriptors - watched:
            self._socket_selector.register(descriptor, selectors.EVENT_READ)

    def arm(self, *, immediately: bool) -> None:
        """Wake a waiting thread when a message arrives, or at once if `immediately` is true."""
        self._armed = self._always_readable if immediately else self._socket_selector.fileno()
        self._trigger_selector.register(self._armed, selectors.EVENT_READ)

    def disarm(self) -> None:
        """Stop waking threads."""
        if self._armed is not None:
            self._trigger_selector.unregister(self._armed)
            self._armed = None

    def wait(self, timeout_s: float) -> None:
        """Sleep until this thread is woken or the wait times out."""
        if self._waiter_lock.acquire(timeout=timeout_s):
            try:
                self._trigger_selector.select(timeout_s)
            finally:
                self._waiter_lock.release()
