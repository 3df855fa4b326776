"""Passes commands for cameras to the thread that owns the frame sockets."""

from __future__ import annotations

import socket
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import msgpack

from lineament_daemon.protocol import Map

_MAX_COMMANDS = 1024  # If more commands than this wait, the oldest are lost.


class CommandQueue:
    """A queue that any thread may fill. Its file descriptor is readable while a command waits."""

    def __init__(self) -> None:
        self._commands: deque[tuple[str, bytes]] = deque(maxlen=_MAX_COMMANDS)
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def fileno(self) -> int:
        return self._reader.fileno()

    def put(self, endpoint: str, command: Map) -> None:
        """Queue a command for the publisher at an endpoint."""
        self._commands.append((endpoint, msgpack.packb(command)))
        with suppress(BlockingIOError):  # A full socket is readable already.
            self._writer.send(b"\0")

    def take_all(self) -> Iterator[tuple[str, bytes]]:
        """Remove and yield each endpoint with its packed command. Call this only when the descriptor is readable."""
        self._reader.recv(_MAX_COMMANDS)
        while self._commands:
            yield self._commands.popleft()
