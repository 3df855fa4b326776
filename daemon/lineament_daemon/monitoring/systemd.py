"""Reports the service's state to systemd by the sd_notify protocol. Outside systemd it does nothing."""

from __future__ import annotations

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    """Send assignments such as "READY=1" to systemd, without waiting and without raising on a socket error."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    message = "\n".join(assignment.replace("\n", " ") for assignment in assignments).encode(errors="replace")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
        manager.sendto(message, socket.MSG_DONTWAIT, "\0" + address[1:] if address.startswith("@") else address)


def watchdog_s() -> float | None:
    """Return the watchdog's timeout, or None if systemd does not watch this process."""
    microseconds = os.environ.get("WATCHDOG_USEC")
    is_for_this_process = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 1e6 if microseconds and is_for_this_process else None
