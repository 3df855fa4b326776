"""Reads endpoints and addresses, and tells those that stay on this machine."""

from __future__ import annotations

import ipaddress
import re

from lineament.errors import LineamentError

_HOST_PORT = re.compile(r"(?:\[(?P<v6>[\w:.%]+)\]|(?P<host>[\w.*-]+)):(?P<port>[0-9]{1,5})")
_MAX_IPC_PATH_BYTES = 107  # what a Unix socket's address holds


def host_and_port(address: str) -> tuple[str, int]:
    match = _HOST_PORT.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 2**16:
        raise LineamentError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:8080")
    return match["v6"] or match["host"], int(match["port"])


def check_endpoint(endpoint: str) -> None:
    transport, _, address = endpoint.partition("://")
    if transport == "tcp":
        host_and_port(address)
    elif transport != "ipc" or not address:
        raise LineamentError(f"{endpoint!r} is not an endpoint: write tcp://HOST:PORT or ipc://PATH")
    elif len(address.encode(errors="replace")) > _MAX_IPC_PATH_BYTES:
        raise LineamentError(f"the path of {endpoint} is longer than {_MAX_IPC_PATH_BYTES} bytes")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", "lo")


def is_local(endpoint: str) -> bool:
    """Whether only this machine can reach a socket that is bound there."""
    return endpoint.startswith("ipc://") or is_loopback(host_and_port(endpoint.removeprefix("tcp://"))[0])
