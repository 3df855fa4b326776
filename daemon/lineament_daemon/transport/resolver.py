"""Resolves an endpoint's host name in the background.

ZeroMQ would resolve it on the I/O thread that all sockets share, so one slow lookup would hold up every camera.
"""

from __future__ import annotations

import ipaddress
import socket
import threading
import time
from contextlib import suppress

from lineament_daemon.config.addresses import host_and_port

_RETRY_S = 1.0  # This pause separates two lookups of one name.
_OVERDUE_S = 1.0  # A lookup that takes longer is reported as a problem.


def _host_name(endpoint: str) -> str | None:
    """Return the endpoint's host if it is a name that needs a lookup."""
    if not endpoint.startswith("tcp://"):
        return None
    host, _ = host_and_port(endpoint.removeprefix("tcp://"))
    with suppress(ValueError):
        ipaddress.ip_address(host)
        return None
    return None if host == "*" else host  # ZeroMQ refuses to connect to the wildcard.


class EndpointResolver:
    """Keeps the numeric form of one endpoint. No method waits for a lookup."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._host = _host_name(endpoint)
        self.resolved = None if self._host else endpoint  # This is None until a lookup has succeeded.
        self._error: str | None = None
        self._running_since: float | None = None
        self._next_lookup = 0.0

    @property
    def problem(self) -> str | None:
        """Return why the host name does not resolve, or None."""
        since = self._running_since
        overdue = since is not None and time.monotonic() - since > _OVERDUE_S
        cause = self._error or ("the name server does not answer" if overdue else None)
        return cause and f"the host name of {self._endpoint} does not resolve: {cause}"

    def refresh(self) -> None:
        """Start a lookup, unless one is running or has just ended."""
        if self._host and self._running_since is None and time.monotonic() >= self._next_lookup:
            self._running_since = time.monotonic()
            threading.Thread(target=self._look_up, daemon=True).start()

    def _look_up(self) -> None:
        ipv6 = self._endpoint.startswith("tcp://[")
        try:
            found = socket.getaddrinfo(self._host, None, socket.AF_INET6 if ipv6 else socket.AF_INET)
        except (OSError, UnicodeError) as error:
            self._error = getattr(error, "strerror", None) or str(error)
        else:
            address = found[0][4][0]
            port = self._endpoint.rpartition(":")[2]
            self.resolved = f"tcp://[{address}]:{port}" if ipv6 else f"tcp://{address}:{port}"
            self._error = None
        self._next_lookup = time.monotonic() + _RETRY_S
        self._running_since = None
