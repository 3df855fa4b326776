"""A frame publisher that also sends heartbeats and receives the daemon's commands."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import NamedTuple

import msgpack

from lineament_daemon.client import Camera
from lineament_daemon.protocol import Map

_MAX_WAITING_COMMANDS = 256  # If more commands than this wait, the oldest are lost.
_UNSUBSCRIBE, _SUBSCRIBE = b"\x00", b"\x01"  # ZeroMQ's own messages to a publisher start with one of these.


class Command(NamedTuple):
    """What the daemon wants of a camera."""

    exposure_us: float | None  # None stands for the camera's own exposure.
    trigger_id: int | None  # With this, the camera is to expose one frame that carries it.


class CommandedCamera(Camera):
    """The camera's side of the protocol for fired cameras, which docs/protocol.md describes."""

    def __init__(self, name: str, endpoint: str) -> None:
        super().__init__(name, endpoint)
        self.has_new_subscriber = False  # A daemon has connected since the last heartbeat.
        self._commands: deque[Command] = deque(maxlen=_MAX_WAITING_COMMANDS)

    def publish(self, header: Map, pixels: bytes = b"") -> None:
        """Send the next frame. Without pixels, the header must have an `error`."""
        self.seq += 1
        self.publish_parts([self.name.encode(), msgpack.packb({"seq": self.seq, **header}), pixels])

    def publish_heartbeat(self, header: Map) -> None:
        self.publish_parts([self.name.encode(), msgpack.packb({"heartbeat": True, **header}), b""])
        self.has_new_subscriber = False

    def next_command(self, wait_s: float) -> Command | None:
        """Return the oldest command, or None if none has come within this time or a subscriber came first."""
        if not self._commands and self._socket.poll(round(wait_s * 1000)):
            self._read_subscriptions()
        return self._commands.popleft() if self._commands else None

    def _read_subscriptions(self) -> None:
        """Read the pending messages from subscribers. One that is neither ZeroMQ's nor a command is ignored."""
        while self._socket.poll(0):
            message = self._socket.recv()
            if message[:1] in (_UNSUBSCRIBE, _SUBSCRIBE):
                self._has_subscriber = self.has_new_subscriber = message[:1] == _SUBSCRIBE
                continue
            with suppress(ValueError, TypeError):
                self._queue_command(msgpack.unpackb(message))

    def _queue_command(self, fields: object) -> None:
        if not isinstance(fields, dict) or fields.get("camera") != self.name:
            return
        command = Command(fields.get("exposure_us"), fields.get("trigger_id"))
        if isinstance(command.exposure_us, int | float | None) and isinstance(command.trigger_id, int | None):
            self._commands.append(command)
