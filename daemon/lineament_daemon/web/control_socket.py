"""Serves the control operations over a WebSocket.

A message is the length of a JSON map in four bytes, that map, and then the bytes that the map refers to as
{"$bytes": [offset, length]}. So a picture travels as it is, in one message with its result.
"""

from __future__ import annotations

import asyncio
import itertools
import json
from contextlib import suppress
from typing import Any

from aiohttp import WSMsgType, web

from lineament_daemon.control.operations import MAX_PENDING_REQUESTS, Operations
from lineament_daemon.protocol import Map

SUBPROTOCOL = "lineament.1"
MAX_MESSAGE_BYTES = 64 << 20  # A whole message may be this large, including an uploaded file.
MAX_JSON_BYTES = 1 << 20  # A message's JSON part may be this large.
MAX_BROWSERS = 16  # This many browsers may be connected at once.
# One browser may have this many requests pending, as it waits for every camera. Its further requests are not read.
MAX_PENDING_PER_BROWSER = 48
PING_S = 20.0  # An idle connection is checked this often.
ALLOWED_OPERATIONS = frozenset(
    [
        *("status", "view", "freeze", "upload", "explain", "trigger", "counters"),
        *("models", "model", "preview", "teach", "edit", "rename", "remove", "changes", "restore", "export", "import"),
        *("recipes", "recipe", "save_recipe", "remove_recipe", "teach_anchor", "teach_slots", "teach_empty_scene"),
        *("history_info", "history_records", "history_picture", "history_yield", "history_gauges", "history_csv"),
    ]
)


def pack(message: Map) -> bytes:
    """Encode a message. Each bytes value is appended after the JSON, and replaced in it by a reference."""
    blobs: list[bytes] = []
    blob_bytes = 0

    def reference(blob: bytes) -> Map:
        nonlocal blob_bytes
        blobs.append(blob)
        blob_bytes += len(blob)
        return {"$bytes": (blob_bytes - len(blob), len(blob))}

    text = json.dumps(message, default=reference, separators=(",", ":")).encode()
    return b"".join([len(text).to_bytes(4, "little"), text, *blobs])


def unpack(data: bytes) -> Any:
    """Decode a message, or return None if it is malformed."""
    json_end = 4 + int.from_bytes(data[:4], "little")
    unclaimed_bytes = len(data) - json_end

    def resolve(fields: Map) -> Map | bytes:
        nonlocal unclaimed_bytes
        if "$bytes" not in fields:
            return fields
        offset, length = fields["$bytes"]
        unclaimed_bytes -= length
        if min(offset, length, unclaimed_bytes) < 0:
            raise ValueError("it refers to more bytes than it holds")
        return data[json_end + offset : json_end + offset + length]

    try:
        return json.loads(data[4:json_end], object_hook=resolve) if json_end <= MAX_JSON_BYTES else None
    except (ValueError, TypeError, RecursionError):
        return None


class WebControl:
    """Answers the control requests of all connected browsers."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._browsers: list[web.Request] = []
        self._numbers = itertools.count(1)
        # Browsers must leave room for a robot's triggers.
        self._shared_slots = asyncio.Semaphore(MAX_PENDING_REQUESTS // 2)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """Serve one browser's WebSocket until it closes. A plain GET gets an empty reply."""
        socket = web.WebSocketResponse(
            protocols=[SUBPROTOCOL], compress=False, max_msg_size=MAX_MESSAGE_BYTES, heartbeat=PING_S
        )
        if len(self._browsers) >= MAX_BROWSERS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_BROWSERS} browsers are connected already")
        # A browser is not told why a WebSocket fails, so the page sends a GET first.
        if not socket.can_prepare(request):
            return web.Response(status=web.HTTPNoContent.status_code, headers={"Cache-Control": "no-store"})
        self._browsers.append(request)
        try:
            await socket.prepare(request)
            name = f"browser {next(self._numbers)}"
            browser_slots = asyncio.Semaphore(MAX_PENDING_PER_BROWSER)
            async with asyncio.TaskGroup() as replies:
                async for message in socket:
                    await browser_slots.acquire()
                    fields = unpack(message.data) if message.type == WSMsgType.BINARY else None
                    replies.create_task(self._reply(socket, name, fields)).add_done_callback(
                        lambda _: browser_slots.release()
                    )
        finally:
            self._browsers.remove(request)
        return socket

    def disconnect_all(self) -> None:
        """Abort every browser's connection."""
        for request in self._browsers:
            if request.transport:
                request.transport.abort()

    async def _reply(self, socket: web.WebSocketResponse, browser: str, fields: object) -> None:
        async with self._shared_slots:
            reply = await self._operations.handle(fields, ALLOWED_OPERATIONS, browser)
        with suppress(ConnectionError):
            await socket.send_bytes(pack(reply))
