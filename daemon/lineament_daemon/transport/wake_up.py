"""Wakes a spare thread when frames arrive while no thread is receiving.

Waking one before every search instead would add a tenth to the search's time.
"""

from __future__ import annotations

import os
import select

_ONCE = select.EPOLLIN | select.EPOLLONESHOT  # This wakes one thread once, so that no thread spins.


class WakeUp:
    """Lets spare threads sleep until a socket has a message. Only the receiving thread may call `watch`."""

    def __init__(self) -> None:
        self._watched: set[int] = set()
        self._sockets = select.epoll()
        self._always_readable = os.eventfd(1)
        self._alarm = select.epoll()
        self._alarm.register(self._sockets, 0)
        self._alarm.register(self._always_readable, 0)

    def watch(self, descriptors: set[int]) -> None:
        """Set the file descriptors of the ZeroMQ sockets to watch.

        Such a descriptor becomes readable when a message arrives after a read that found none.
        """
        for descriptor in self._watched - descriptors:
            self._sockets.unregister(descriptor)
        for descriptor in descriptors - self._watched:
            self._sockets.register(descriptor, select.EPOLLIN)
        self._watched = descriptors

    def arm(self, *, immediately: bool) -> None:
        """Wake one waiting thread when a message arrives, or at once if `immediately` is true."""
        self._alarm.modify(self._always_readable if immediately else self._sockets, _ONCE)

    def disarm(self) -> None:
        """Wake no thread for a message."""
        self._alarm.modify(self._sockets, 0)

    def wait(self, timeout_s: float) -> None:
        """Sleep until this thread is woken or the wait times out."""
        self._alarm.poll(timeout_s, 1)
