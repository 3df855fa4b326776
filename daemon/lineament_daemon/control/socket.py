"""The control socket: msgpack requests in, the replies of `Operations` out."""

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

MAX_REQUEST_BYTES = 4 << 20
_CUT_OFF_BYTES = 4 * MAX_REQUEST_BYTES  # up to here a sender is still told why it is refused
_BACKLOG = 16  # requests that ZeroMQ holds for each client


class Doorkeeper:
    """Lets in the listed keys. Without it, CURVE would admit anyone who knows the daemon's public key."""

    def __init__(self, context: zmq.asyncio.Context, clients: frozenset[bytes]) -> None:
        self.clients = clients
        self._authenticator = AsyncioAuthenticator(context)
        self._authenticator.configure_curve_callback(credentials_provider=self)
        self._authenticator.start()

    def callback(self, domain: str, key: bytes) -> bool:
        if key not in self.clients:
            log.warning("key refused", key=key.decode())
        return key in self.clients


class ControlSocket:
    """A ROUTER, so that a waiting trigger holds up no other request."""

    def __init__(self, context: zmq.asyncio.Context, endpoint: str, keys: KeyPair | None, door: Doorkeeper) -> None:
        self._socket: Any = open_socket(context, zmq.ROUTER, max_bytes=_CUT_OFF_BYTES)
        self._socket.rcvhwm = _BACKLOG
        self._door = door if keys else None
        bind(self._socket, endpoint, keys)

    async def serve(self, handle: Callable[[object], Awaitable[Map]]) -> None:
        async with asyncio.TaskGroup() as replies:
            while True:
                replies.create_task(self._reply(await self._socket.recv_multipart(copy=False), handle))
                await asyncio.sleep(0)  # under a flood, receiving alone would never yield

    async def _reply(self, parts: list[zmq.Frame], handle: Callable[[object], Awaitable[Map]]) -> None:
        *envelope, body = parts
        if self._door and str(body.get("User-Id")).encode() not in self._door.clients:
            reply = {"ok": False, "error": "this key is no longer let in"}
        elif len(body) > MAX_REQUEST_BYTES:
            reply = {"ok": False, "error": f"a request may hold at most {MAX_REQUEST_BYTES >> 20} MB"}
        else:
            reply = await handle(_unpacked(body.buffer))
        await self._socket.send_multipart([*envelope, msgpack.packb(reply, unicode_errors="replace")])


def _unpacked(data: memoryview) -> object:
    try:
        return msgpack.unpackb(data)
    except (ValueError, TypeError):
        return None
