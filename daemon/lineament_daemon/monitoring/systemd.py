"""Tells systemd how the service is doing. Outside systemd it does nothing."""

from __future__ import annotations

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    message = "\n".join(assignment.replace("\n", " ") for assignment in assignments).encode(errors="replace")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
        manager.sendto(message, socket.MSG_DONTWAIT, "\0" + address[1:] if address.startswith("@") else address)


def watchdog_s() -> float | None:
    """How long systemd waits for a sign of life from this process."""
    microseconds = os.environ.get("WATCHDOG_USEC")
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 1e6 if microseconds and ours else None
