"""The control operations over a WebSocket.

A message is the length of a JSON map in four bytes, that map, and then the bytes that the map refers to as
{"$bytes": [offset, length]}. So a picture travels as it is, in one message with its result.
"""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType, web

from lineament_daemon.control.operations import MAX_UNDER_WAY, Operations
from lineament_daemon.protocol import Map

SUBPROTOCOL = "lineament.1"
MAX_MESSAGE_BYTES, MAX_JSON_BYTES = 64 << 20, 1 << 20
MAX_BROWSERS = 16
MAX_PER_BROWSER = 48  # for one browser, which waits for every camera; its further requests are not read meanwhile
PING_S = 20.0
OFFERED = frozenset(
    ["status", "models", "model", "view", "freeze", "upload", "preview", "teach", "remove", "restore", "explain"]
)


def pack(message: Map) -> bytes:
    blobs: list[bytes] = []
    used = 0

    def refer(blob: bytes) -> Map:
        nonlocal used
        blobs.append(blob)
        used += len(blob)
        return {"$bytes": (used - len(blob), len(blob))}

    text = json.dumps(message, default=refer, separators=(",", ":")).encode()
    return b"".join([len(text).to_bytes(4, "little"), text, *blobs])


def unpack(data: bytes) -> Any:
    """None when it is malformed."""
    end = 4 + int.from_bytes(data[:4], "little")
    left = len(data) - end

    def resolve(fields: Map) -> Map | bytes:
        nonlocal left
        if "$bytes" not in fields:
            return fields
        offset, length = fields["$bytes"]
        left -= length
        if min(offset, length, left) < 0:
            raise ValueError("it refers to more bytes than it holds")
        return data[end + offset : end + offset + length]

    try:
        return json.loads(data[4:end], object_hook=resolve) if end <= MAX_JSON_BYTES else None
    except (ValueError, TypeError, RecursionError):
        return None


class WebControl:
    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._browsers: list[web.Request] = []
        self._share = asyncio.Semaphore(MAX_UNDER_WAY // 2)  # browsers must leave room for a robot's triggers

    async def serve(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(
            protocols=[SUBPROTOCOL], compress=False, max_msg_size=MAX_MESSAGE_BYTES, heartbeat=PING_S
        )
        if len(self._browsers) >= MAX_BROWSERS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_BROWSERS} browsers are connected already")
        if not socket.can_prepare(request):  # a browser is not told why a WebSocket fails, so the page asks first
            return web.Response(status=web.HTTPNoContent.status_code, headers={"Cache-Control": "no-store"})
        self._browsers.append(request)
        try:
            await socket.prepare(request)
            room = asyncio.Semaphore(MAX_PER_BROWSER)
            async with asyncio.TaskGroup() as replies:
                async for message in socket:
                    await room.acquire()
                    fields = unpack(message.data) if message.type == WSMsgType.BINARY else None
                    replies.create_task(self._reply(socket, fields)).add_done_callback(lambda _: room.release())
        finally:
            self._browsers.remove(request)
        return socket

    def hang_up(self) -> None:
        for request in self._browsers:
            if request.transport:
                request.transport.abort()

    async def _reply(self, socket: web.WebSocketResponse, fields: object) -> None:
        async with self._share:
            reply = await self._operations.handle(fields, OFFERED)
        with suppress(ConnectionError):
            await socket.send_bytes(pack(reply))
