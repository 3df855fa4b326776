"""The TCP server of the text and Modbus gateways. It accepts connections only from the allowed addresses."""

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
from lineament_daemon.gateways.api import REQUEST_PAUSE_S

log = structlog.get_logger()

MAX_CONNECTIONS = 32  # One gateway keeps at most this many connections open.
# With these, a pulled cable is noticed in 11 s.
_KEEPALIVE = {socket.TCP_KEEPIDLE: 5, socket.TCP_KEEPINTVL: 2, socket.TCP_KEEPCNT: 3}

# A handler gets a connection's reader and the peer's address, and yields the reply to each request.
ConnectionHandler = Callable[[asyncio.StreamReader, str], AsyncIterator[bytes]]


class _Listener:
    """Admits connections, and runs a protocol's handler on each."""

    def __init__(self, config: ListenerConfig, handler: ConnectionHandler) -> None:
        self._endpoint = config.listen
        self._networks = config.networks()
        self._handler = handler
        self._peers: dict[asyncio.StreamWriter, str] = {}  # The longest silent connection comes first.
        self._pause = asyncio.Lock()  # All connections share the pause, so that many are no faster than one.

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection until it closes."""
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                peer = writer.get_extra_info("socket").getpeername()[0]
                self._admit(writer, peer)
                async for reply in self._handler(reader, peer):
                    if writer.is_closing():
                        break
                    self._peers[writer] = self._peers.pop(writer)
                    writer.write(reply)
                    await writer.drain()  # A peer that does not read delays only itself.
                    async with self._pause:
                        await asyncio.sleep(REQUEST_PAUSE_S)
        except LineamentError as error:
            log.warning("gateway connection refused", endpoint=self._endpoint, peer=peer, error=str(error))
        finally:
            self._peers.pop(writer, None)
            writer.close()

    def _admit(self, writer: asyncio.StreamWriter, peer: str) -> None:
        """Register a new connection, or raise LineamentError if its address is not allowed or there are too many."""
        if not any(ipaddress.ip_address(peer) in network for network in self._networks):
            raise LineamentError("its address is not in `allow`")
        if len(self._peers) >= MAX_CONNECTIONS:
            # A controller whose program restarts repeatedly may leave its earlier connections open.
            abandoned = next((other for other, address in self._peers.items() if address == peer), None)
            if abandoned is None:
                raise LineamentError(f"{MAX_CONNECTIONS} connections are open already")
            del self._peers[abandoned]
            abandoned.transport.abort()
        self._peers[writer] = peer
        connection = writer.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            connection.setsockopt(socket.IPPROTO_TCP, option, value)

    def disconnect_all(self) -> None:
        """Abort every connection."""
        for writer in self._peers:
            writer.transport.abort()


@asynccontextmanager
async def listening(config: ListenerConfig, handler: ConnectionHandler) -> AsyncIterator[None]:
    """Listen at the configured address while the context is open, and serve each connection with `handler`."""
    listener = _Listener(config, handler)
    host, port = host_and_port(config.listen)
    try:
        server = await asyncio.start_server(listener.serve, None if host == "*" else host, port)
    except OSError as error:
        # A negative errno means an unknown host.
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise LineamentError(f"cannot listen at {config.listen}: {cause}") from None
    try:
        yield
    finally:
        server.close()
        listener.disconnect_all()
