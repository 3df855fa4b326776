"""Estimate a live frame's age from its source's timestamp.

An estimate that is too old is safe. One that is too young could let a stale frame answer a trigger.
"""

from __future__ import annotations

import math

from lineament.errors import LineamentError

MAX_AGE_S = 5.0  # A stream that falls further behind than this is an error.
MAX_DRIFT = 200e-6  # A camera's clock may run slower than ours by this share.
SETTLE_S = 0.5  # A new stream has caught up once its clock offset has been steady for this long.
STEADY_OFFSET_S = 0.05  # The clock offset is steady while it falls by less than this.
_MAX_DRIVER_AGE_S = 60.0  # No frame waits this long in a driver, so an older timestamp is from another clock.


def driver_age(driver_s: float, now_s: float) -> float:
    """Return a V4L2 frame's age in seconds, or 0 if the driver does not use the monotonic clock."""
    return now_s - driver_s if driver_s > 0 and 0 <= now_s - driver_s < _MAX_DRIVER_AGE_S else 0.0


class ClockOffset:
    """An estimate of the offset between a source's timestamps, which start anywhere, and our clock.

    The frame with the shortest delay sets the offset. A frame that was held up in the network or in a buffer is then
    known to be that much older.
    """

    def __init__(self) -> None:
        self._offset_s = math.inf
        self._last_observed_s = -math.inf

    def update(self, source_s: float, observed_s: float) -> float:
        """Add a timestamp and the time at which we saw it, and return our clock minus the source's."""
        drift_s = MAX_DRIFT * max(observed_s - self._last_observed_s, 0)
        self._offset_s = min(self._offset_s + drift_s, observed_s - source_s)
        self._last_observed_s = observed_s
        return self._offset_s


class StreamClock:
    """Gives the ages of a network stream's frames."""

    def __init__(self) -> None:
        self._offset = ClockOffset()
        self._last_stream_s: float | None = None
        self._steady_since_s = math.inf
        self._steady_offset_s = math.inf
        self._settled = False

    def age(self, stream_s: float, now_s: float) -> float | None:
        """Return a frame's age in seconds, or None while a new stream is still emptying its buffers."""
        if stream_s == self._last_stream_s == 0:  # The stream has no timestamps.
            self._offset = ClockOffset()
            self._steady_offset_s = now_s
        self._last_stream_s = stream_s
        offset_s = self._offset.update(stream_s, now_s)
        if offset_s < self._steady_offset_s - STEADY_OFFSET_S:
            self._steady_since_s = now_s
            self._steady_offset_s = offset_s
        self._settled |= now_s - self._steady_since_s >= SETTLE_S
        age_s = now_s - stream_s - offset_s
        if age_s > MAX_AGE_S:
            raise LineamentError(f"it has fallen more than {MAX_AGE_S:g} s behind")
        return age_s if self._settled else None


class ExposureClock:
    """Converts an industrial camera's timestamps to our clock.

    Such a camera starts to send a frame as soon as the exposure has ended, which ties its clock to ours.
    """

    def __init__(self) -> None:
        self._offset = ClockOffset()
        self._last_camera_s = -math.inf

    def exposure_start(self, camera_s: float, first_packet_s: float, exposure_s: float) -> float:
        """Return when a frame's exposure began, on the clock that gave the arrival of its first packet."""
        if camera_s <= self._last_camera_s:  # The camera's clock was reset, has wrapped, or does not run.
            self._offset = ClockOffset()
        self._last_camera_s = camera_s
        return camera_s + self._offset.update(camera_s, first_packet_s - exposure_s)
