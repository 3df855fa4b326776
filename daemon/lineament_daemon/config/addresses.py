"""Parses endpoints and addresses, and tells whether they can be reached from other machines."""

from __future__ import annotations

import ipaddress
import re

from lineament.errors import LineamentError

_HOST_PORT = re.compile(r"(?:\[(?P<v6>[\w:.%]+)\]|(?P<host>[\w.*-]+)):(?P<port>[0-9]{1,5})")
_MAX_IPC_PATH_BYTES = 107  # The address of a Unix socket holds no longer path.


def host_and_port(address: str) -> tuple[str, int]:
    """Split HOST:PORT or [IPV6]:PORT into its host and port. Raise LineamentError if it is malformed."""
    match = _HOST_PORT.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 2**16:
        raise LineamentError(f"{address!r} is not HOST:PORT, such as 127.0.0.1:8080")
    return match["v6"] or match["host"], int(match["port"])


def check_endpoint(endpoint: str) -> None:
    """Raise LineamentError unless the text is a valid tcp:// or ipc:// endpoint."""
    transport, _, address = endpoint.partition("://")
    if transport == "tcp":
        host_and_port(address)
    elif transport != "ipc" or not address:
        raise LineamentError(f"{endpoint!r} is not an endpoint: write tcp://HOST:PORT or ipc://PATH")
    elif len(address.encode(errors="replace")) > _MAX_IPC_PATH_BYTES:
        raise LineamentError(f"the path of {endpoint} is longer than {_MAX_IPC_PATH_BYTES} bytes")


def is_loopback(host: str) -> bool:
    """Return whether the host is a loopback address, or the name of the loopback host or interface."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", "lo")


def is_local(endpoint: str) -> bool:
    """Return whether only this machine can reach a socket that is bound to the endpoint."""
    return endpoint.startswith("ipc://") or is_loopback(host_and_port(endpoint.removeprefix("tcp://"))[0])
