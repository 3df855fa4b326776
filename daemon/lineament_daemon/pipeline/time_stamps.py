"""Compares a frame's time stamp with the daemon's clock."""

from __future__ import annotations

import time

from lineament_daemon.config.settings import CameraConfig
from lineament_daemon.transport.frames import Frame

CLOCK_TOLERANCE_S = 0.02  # Synchronised clocks may differ by this much.


def exposure_ns(frame: Frame, config: CameraConfig) -> int | None:
    """Return the time of the frame's exposure by the daemon's clock, or None if the frame has no stamp."""
    return None if frame.time_ns is None else frame.time_ns - round(config.clock_offset_s * 1e9)


def stamp_lead_s(frame: Frame, config: CameraConfig) -> float | None:
    """Return how long after its own arrival a frame is stamped, or None unless the stamp lies in the future."""
    if (exposed_ns := exposure_ns(frame, config)) is None:
        return None
    age_s = time.monotonic() - frame.arrived
    lead_s = (exposed_ns - time.time_ns()) / 1e9 + age_s
    return lead_s if lead_s > CLOCK_TOLERANCE_S else None
