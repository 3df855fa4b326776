"""What the gateways' peers expect to receive."""

from contextlib import suppress

import pytest

from lineament_tools.bench.gateway_peers import MOSQUITTO

needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="the MQTT broker mosquitto is not installed")

# These are copied from docs/gateways.md. Controllers' programs hold these numbers, so a change must fail here.
PART, EMPTY, NONE_TO_PICK, NO_MORE, OK = range(1, 6)
TIMEOUT, FRAME_FAILED, FROZEN, NO_MILLIMETRES, REFUSED, NOT_CURRENT, BAD_REQUEST, UNHEALTHY = range(10, 18)
READY, BUSY, DONE, ERROR, HAS_PART, PASS, FAIL, HEALTHY = (1 << bit for bit in range(8))


def hung_up(connection):
    """Return whether the daemon has closed the connection."""
    with suppress(ConnectionResetError):
        return connection.recv(100) == b""
    return True
