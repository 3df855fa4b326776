"""Opens ZeroMQ sockets with the options that a long life needs."""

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

# A pulled cable is noticed in 11 s. ZMTP heartbeats would do that too, but abort the process when a queue stays full.
_KEEPALIVE = {zmq.TCP_KEEPALIVE: 1, zmq.TCP_KEEPALIVE_IDLE: 5, zmq.TCP_KEEPALIVE_INTVL: 2, zmq.TCP_KEEPALIVE_CNT: 3}


def open_socket(context: Context, kind: int, *, max_bytes: int = -1) -> Socket:
    """`max_bytes` limits each part that comes in; a peer that sends more is cut off."""
    socket: Socket = context.socket(kind)
    for option, value in {zmq.LINGER: 0, zmq.MAXMSGSIZE: max_bytes, **_KEEPALIVE}.items():
        socket.set(option, value)
    return socket


def connect(socket: Socket, endpoint: str, keys: ClientKeys | None = None) -> None:
    if keys:
        socket.curve_publickey, socket.curve_secretkey = keys.own.public, keys.own.secret
        socket.curve_serverkey = keys.server
    with _opening(socket, "connect to", endpoint):
        socket.connect(endpoint)


def bind(socket: Socket, endpoint: str, keys: KeyPair | None = None) -> None:
    """Listen at an endpoint that nobody else holds."""
    if keys:
        socket.curve_secretkey, socket.curve_server = keys.secret, True
    with _opening(socket, "listen at", endpoint):
        if endpoint.startswith("ipc://") and not endpoint.startswith("ipc://@"):
            with _vacant(Path(endpoint.removeprefix("ipc://"))):
                socket.bind(endpoint)
        else:
            socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))


@contextmanager
def _opening(socket: Socket, verb: str, endpoint: str) -> Iterator[None]:
    socket.ipv6 = endpoint.startswith("tcp://[")
    try:
        yield
    except (zmq.ZMQError, OSError) as error:
        socket.close()
        cause = zmq.strerror(error.errno) if error.errno else error
        raise LineamentError(f"cannot {verb} {endpoint}: {cause}") from None


@contextmanager
def _vacant(path: Path) -> Iterator[None]:
    """ZeroMQ would silently replace whatever is at the path. The folder's lock settles a race of two starts."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if path.exists() and not path.is_socket():
            raise OSError("a file that is no socket is in the way")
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
