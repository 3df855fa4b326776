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


class StreamClock:
    """An estimate of the offset between a stream's timestamps, which start anywhere, and our clock.

    The frame with the shortest delay sets the offset. A frame that was held up in the network or in a buffer is then
    known to be that much older.
    """

    def __init__(self) -> None:
        self._offset_s = math.inf  # This is our clock minus the stream's.
        self._last: tuple[float, float] | None = None  # These are the previous frame's timestamp and arrival.
        self._steady_since_s = math.inf
        self._steady_offset_s = math.inf
        self._settled = False

    def age(self, stream_s: float, now_s: float) -> float | None:
        """Return a frame's age in seconds, or None while a new stream is still emptying its buffers."""
        if self._last:
            last_stream_s, last_arrival_s = self._last
            if stream_s == last_stream_s == 0:  # The stream has no timestamps.
                self._offset_s = self._steady_offset_s = now_s
            self._offset_s += MAX_DRIFT * (now_s - last_arrival_s)
        self._last = stream_s, now_s
        self._offset_s = min(self._offset_s, now_s - stream_s)
        if self._offset_s < self._steady_offset_s - STEADY_OFFSET_S:
            self._steady_since_s = now_s
            self._steady_offset_s = self._offset_s
        self._settled |= now_s - self._steady_since_s >= SETTLE_S
        age_s = now_s - stream_s - self._offset_s
        if age_s > MAX_AGE_S:
            raise LineamentError(f"it has fallen more than {MAX_AGE_S:g} s behind")
        return age_s if self._settled else None
