"""The TCP server under the text and Modbus gateways. It lets in only the listed addresses."""

from __future__ import annotations

import asyncio
import ipaddress
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import structlog

from lineament.errors import LineamentError
from lineament_daemon.config.addresses import host_and_port
from lineament_daemon.config.gateways import ListenerConfig
from lineament_daemon.gateways.api import PACE_S

log = structlog.get_logger()

MAX_CONNECTIONS = 32
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}  # a pulled cable is noticed in 11 s

# Reads the requests of a peer, whose address it is given, and yields the reply to each.
Dialogue = Callable[[asyncio.StreamReader, str], AsyncIterator[bytes]]


class _Listener:
    def __init__(self, config: ListenerConfig, dialogue: Dialogue) -> None:
        self._endpoint, self._networks, self._dialogue = config.listen, config.networks(), dialogue
        self._peers: dict[asyncio.StreamWriter, str] = {}  # the longest silent first
        self._pause = asyncio.Lock()  # shared, so that many connections together are no faster than one

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                peer = writer.get_extra_info("socket").getpeername()[0]
                self._admit(writer, peer)
                async for reply in self._dialogue(reader, peer):
                    if writer.is_closing():
                        break
                    self._peers[writer] = self._peers.pop(writer)
                    writer.write(reply)
                    await writer.drain()  # a peer that does not read holds up only itself
                    async with self._pause:
                        await asyncio.sleep(PACE_S)
        except LineamentError as error:
            log.warning("gateway connection refused", endpoint=self._endpoint, peer=peer, error=str(error))
        finally:
            self._peers.pop(writer, None)
            writer.close()

    def _admit(self, writer: asyncio.StreamWriter, peer: str) -> None:
        if not any(ipaddress.ip_address(peer) in network for network in self._networks):
            raise LineamentError("its address is not in `allow`")
        if len(self._peers) >= MAX_CONNECTIONS:
            # A controller whose program starts again and again may leave its earlier connections open.
            abandoned = next((other for other, address in self._peers.items() if address == peer), None)
            if abandoned is None:
                raise LineamentError(f"{MAX_CONNECTIONS} connections are open already")
            del self._peers[abandoned]
            abandoned.transport.abort()
        self._peers[writer] = peer
        connection = writer.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option in _KEEPALIVE.keys() & vars(socket):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _KEEPALIVE[option])

    def hang_up(self) -> None:
        for writer in self._peers:
            writer.transport.abort()


@asynccontextmanager
async def listening(config: ListenerConfig, dialogue: Dialogue) -> AsyncIterator[None]:
    listener, (host, port) = _Listener(config, dialogue), host_and_port(config.listen)
    try:
        server = await asyncio.start_server(listener.serve, None if host == "*" else host, port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error  # below 0: an unknown host
        raise LineamentError(f"cannot listen at {config.listen}: {cause}") from None
    try:
        yield
    finally:
        server.close()
        listener.hang_up()
