"""The control socket, which receives msgpack requests and sends the replies of `Operations`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgpack
import structlog
import zmq
import zmq.asyncio
from zmq.auth.asyncio import AsyncioAuthenticator

from lineament_daemon.keys import KeyPair
from lineament_daemon.protocol import Map
from lineament_daemon.transport.sockets import bind, open_socket

log = structlog.get_logger()

MAX_REQUEST_BYTES = 4 << 20  # A larger request is refused with an error.
_DISCONNECT_BYTES = 4 * MAX_REQUEST_BYTES  # The sender of a still larger request is disconnected without a reply.
_BACKLOG = 16  # ZeroMQ queues this many requests for each client.


class KeyAuthenticator:
    """Admits only clients with a listed key. CURVE alone admits anyone who knows the daemon's public key."""

    def __init__(self, context: zmq.asyncio.Context, clients: frozenset[bytes]) -> None:
        self.clients = clients
        self._authenticator = AsyncioAuthenticator(context)
        self._authenticator.configure_curve_callback(credentials_provider=self)
        self._authenticator.start()

    def callback(self, domain: str, key: bytes) -> bool:
        """Return whether a client with this public key may connect. pyzmq calls this for each connection."""
        if key not in self.clients:
            log.warning("key refused", key=key.decode())
        return key in self.clients


class ControlSocket:
    """Serves control requests concurrently on a ROUTER socket, so that a waiting trigger delays no other request."""

    def __init__(
        self, context: zmq.asyncio.Context, endpoint: str, keys: KeyPair | None, authenticator: KeyAuthenticator
    ) -> None:
        self._socket: Any = open_socket(context, zmq.ROUTER, max_bytes=_DISCONNECT_BYTES)
        self._socket.rcvhwm = _BACKLOG
        self._authenticator = authenticator if keys else None
        bind(self._socket, endpoint, keys)

    async def serve(self, handle: Callable[[object], Awaitable[Map]]) -> None:
        """Answer each request in a task of its own, until cancelled."""
        async with asyncio.TaskGroup() as replies:
            while True:
                replies.create_task(self._reply(await self._socket.recv_multipart(copy=False), handle))
                await asyncio.sleep(0)  # Under a flood of requests, receiving alone would never yield.

    async def _reply(self, parts: list[zmq.Frame], handle: Callable[[object], Awaitable[Map]]) -> None:
        """Answer one request. The key is checked again, because a reload may have revoked it."""
        *envelope, body = parts
        if self._authenticator and str(body.get("User-Id")).encode() not in self._authenticator.clients:
            reply = {"ok": False, "error": "this key is no longer allowed"}
        elif len(body) > MAX_REQUEST_BYTES:
            reply = {"ok": False, "error": f"a request may hold at most {MAX_REQUEST_BYTES >> 20} MB"}
        else:
            reply = await handle(_unpack(body.buffer))
        await self._socket.send_multipart([*envelope, msgpack.packb(reply, unicode_errors="replace")])


def _unpack(data: memoryview) -> object:
    """Return the decoded msgpack data, or None if it is malformed."""
    try:
        return msgpack.unpackb(data)
    except (ValueError, TypeError):
        return None
