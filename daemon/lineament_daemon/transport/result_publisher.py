"""Publishes results and heartbeats."""

from __future__ import annotations

import threading
import time

import msgpack
import zmq

from lineament.errors import LineamentError
from lineament_daemon.keys import KeyPair
from lineament_daemon.protocol import MAX_UNREAD_RESULTS, RESULT_BUFFER_BYTES, Map
from lineament_daemon.transport.sockets import Context, Socket, bind, open_socket

_MAX_SUBSCRIPTION_BYTES = 4096  # A subscriber that sends a longer message is disconnected.
_REBIND_TIMEOUT_S = 2.0  # ZeroMQ frees a closed socket's address a moment later, so binding is retried this long.
_REBIND_PAUSE_S = 0.002  # This pause comes before each attempt to bind again.
_SNDMORE = int(zmq.SNDMORE)  # A plain integer is faster than pyzmq's enum.


class ResultPublisher:
    """The PUB socket for results. Each thread sends under a lock, because a sender thread would cost a wake-up."""

    def __init__(self, context: Context, endpoint: str, keys: KeyPair | None) -> None:
        self._context = context
        self._endpoint = endpoint
        self._keys = keys
        self._lock = threading.Lock()
        self._packer = msgpack.Packer()
        self._socket = self._open_and_bind()

    def _open_and_bind(self) -> Socket:
        socket = open_socket(self._context, zmq.PUB, max_bytes=_MAX_SUBSCRIPTION_BYTES)
        socket.sndhwm = MAX_UNREAD_RESULTS
        socket.sndbuf = RESULT_BUFFER_BYTES
        bind(socket, self._endpoint, self._keys)
        return socket

    def disconnect_subscribers(self) -> None:
        """Disconnect all subscribers, so that their keys are checked again.

        ZeroMQ cannot drop a single subscriber. Those whose keys are still valid reconnect by themselves.
        """
        with self._lock:
            self._socket.close()
            deadline = time.monotonic() + _REBIND_TIMEOUT_S
            while self._socket.closed:
                time.sleep(_REBIND_PAUSE_S)
                try:
                    self._socket = self._open_and_bind()
                except LineamentError:
                    if time.monotonic() > deadline:
                        raise

    def publish(self, topic: bytes, message: Map) -> None:
        """Publish a message without waiting. A subscriber that is MAX_UNREAD_RESULTS behind misses it."""
        with self._lock:
            data = self._packer.pack(message)
            self._socket.send(topic, _SNDMORE)
            self._socket.send(data)
