"""Opens ZeroMQ sockets with the options that a long-running process needs."""

from __future__ import annotations

import fcntl
import os
import socket as posix
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import zmq

from lineament.errors import LineamentError

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys, KeyPair

Socket: TypeAlias = "zmq.Socket[Any]"
Context: TypeAlias = "zmq.Context[Any]"

# TCP keepalive notices a pulled cable in 11 s.
# ZMTP heartbeats would too, but they abort the process when a queue stays full.
_KEEPALIVE = {zmq.TCP_KEEPALIVE: 1, zmq.TCP_KEEPALIVE_IDLE: 5, zmq.TCP_KEEPALIVE_INTVL: 2, zmq.TCP_KEEPALIVE_CNT: 3}


def open_socket(context: Context, kind: int, *, max_bytes: int = -1) -> Socket:
    """Return a new socket. A peer that sends a message part larger than `max_bytes` is disconnected."""
    socket: Socket = context.socket(kind)
    for option, value in {zmq.LINGER: 0, zmq.MAXMSGSIZE: max_bytes, **_KEEPALIVE}.items():
        socket.set(option, value)
    return socket


def connect(socket: Socket, endpoint: str, keys: ClientKeys | None = None) -> None:
    """Connect the socket to an endpoint, with CURVE if keys are given."""
    if keys:
        socket.curve_publickey = keys.own.public
        socket.curve_secretkey = keys.own.secret
        socket.curve_serverkey = keys.server
    with _endpoint_errors(socket, "connect to", endpoint):
        socket.connect(endpoint)


def bind(socket: Socket, endpoint: str, keys: KeyPair | None = None) -> None:
    """Bind the socket to an endpoint, with CURVE if keys are given. Raise LineamentError if it is in use."""
    if keys:
        socket.curve_secretkey = keys.secret
        socket.curve_server = True
    with _endpoint_errors(socket, "listen at", endpoint):
        if endpoint.startswith("ipc://") and not endpoint.startswith("ipc://@"):
            with _reserve_ipc_path(Path(endpoint.removeprefix("ipc://"))):
                socket.bind(endpoint)
        else:
            socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))


@contextmanager
def _endpoint_errors(socket: Socket, verb: str, endpoint: str) -> Iterator[None]:
    """Enable IPv6 if the endpoint needs it. On an error inside, close the socket and raise LineamentError."""
    socket.ipv6 = endpoint.startswith("tcp://[")
    try:
        yield
    except (zmq.ZMQError, OSError) as error:
        socket.close()
        cause = zmq.strerror(error.errno) if error.errno else error
        raise LineamentError(f"cannot {verb} {endpoint}: {cause}") from None


@contextmanager
def _reserve_ipc_path(path: Path) -> Iterator[None]:
    """Check that no file and no live socket is at an IPC path, which ZeroMQ would silently replace.

    The folder stays locked while the context is open, so that two processes that start together cannot both pass.
    """
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if path.exists() and not path.is_socket():
            raise OSError("a file that is not a socket is in the way")
        with posix.socket(posix.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(str(path))
            except (FileNotFoundError, ConnectionRefusedError):
                pass
            else:
                raise OSError("Address already in use")
        yield
    finally:
        os.close(folder)
