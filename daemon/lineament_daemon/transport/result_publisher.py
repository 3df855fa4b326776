"""The socket that results and heartbeats go out by."""

from __future__ import annotations

import threading
import time

import msgpack
import zmq

from lineament.errors import LineamentError
from lineament_daemon.keys import KeyPair
from lineament_daemon.protocol import Map
from lineament_daemon.transport.sockets import Context, Socket, bind, open_socket

_MAX_SUBSCRIPTION_BYTES = 4096
_RELEASE_S, _RETRY_S = 2.0, 0.002  # ZeroMQ frees a closed socket's address a moment later
_MORE = int(zmq.SNDMORE)


class Outlet:
    """Whoever has a result sends it, under a lock: handing it to another thread would cost a wake-up."""

    def __init__(self, context: Context, endpoint: str, keys: KeyPair | None) -> None:
        self._context, self._endpoint, self._keys = context, endpoint, keys
        self._lock = threading.Lock()
        self._packer = msgpack.Packer()
        self._socket = self._bound()

    def _bound(self) -> Socket:
        socket = open_socket(self._context, zmq.PUB, max_bytes=_MAX_SUBSCRIPTION_BYTES)
        bind(socket, self._endpoint, self._keys)
        return socket

    def hang_up(self) -> None:
        """Make every subscriber show its key again. ZeroMQ cannot drop just one; the others reconnect by themselves."""
        with self._lock:
            self._socket.close()
            deadline = time.monotonic() + _RELEASE_S
            while self._socket.closed:
                time.sleep(_RETRY_S)
                try:
                    self._socket = self._bound()
                except LineamentError:
                    if time.monotonic() > deadline:
                        raise

    def publish(self, topic: bytes, message: Map) -> None:
        """Never waits: a subscriber that has fallen 1,000 messages behind misses this one."""
        with self._lock:
            data = self._packer.pack(message)
            self._socket.send(topic, _MORE)
            self._socket.send(data)
