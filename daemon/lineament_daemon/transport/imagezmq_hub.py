"""Replies to imagezmq senders in REQ/REP mode, also when their frame was lost with an earlier connection."""

from __future__ import annotations

import math
import time
from collections import deque
from contextlib import suppress

import zmq

from lineament_daemon.transport.sockets import Context, Socket, bind, open_socket

SILENT_SENDER_S = 0.5  # A sender that is silent for this long after connecting may be waiting for a lost reply.
_MAX_SILENT_SENDERS = 256  # This many of the latest connections that have sent nothing are remembered.
_ROUTING_ID_BYTES = 5  # ZeroMQ names each connection with a zero byte and a 32-bit counter.


class ImagezmqHub:
    """The socket to which imagezmq senders connect, and a monitor socket with an event for each new connection.

    A sender waits for its reply without a timeout. If the daemon stops while a frame is on its way, the sender
    reconnects but never sends again. A silent connection therefore gets a reply unasked, which an idle sender discards.
    """

    def __init__(self, context: Context, endpoint: str, max_bytes: int, backlog: int) -> None:
        self.socket = open_socket(context, zmq.ROUTER, max_bytes=max_bytes)
        self.socket.rcvhwm = backlog
        self._connection_number = self._read_connection_counter(context)
        self.events: Socket = self.socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED)
        self._silent: deque[bytes] = deque(maxlen=_MAX_SILENT_SENDERS)
        self._reply_at = math.inf
        bind(self.socket, endpoint)

    def add_connection(self) -> None:
        """Note that a sender has connected."""
        self._connection_number = (self._connection_number + 1) % 2**32
        self._silent.append(self._connection_number.to_bytes(_ROUTING_ID_BYTES, "big"))
        self._reply_at = min(self._reply_at, time.monotonic() + SILENT_SENDER_S)

    def acknowledge(self, sender: bytes) -> None:
        """Reply to a frame from the sender with this routing id."""
        with suppress(ValueError):
            self._silent.remove(sender)
        self._reply(sender)

    def reply_to_silent_senders(self) -> None:
        """Once their time has passed, reply to the senders that have sent nothing since they connected."""
        if time.monotonic() >= self._reply_at:
            self._reply_at = math.inf
            for sender in self._silent:
                self._reply(sender)

    def _reply(self, sender: bytes) -> None:
        self.socket.send_multipart([sender, b"", b"OK"])

    def _read_connection_counter(self, context: Context) -> int:
        """Return the number of a connection of our own, from which those of the next ones follow.

        ZeroMQ reveals a routing id only with a message, and a waiting sender sends none.
        """
        endpoint = f"inproc://imagezmq-{id(self)}"
        self.socket.bind(endpoint)
        with open_socket(context, zmq.DEALER) as probe:
            probe.connect(endpoint)
            probe.send(b"")
            return int.from_bytes(self.socket.recv_multipart()[0], "big")
