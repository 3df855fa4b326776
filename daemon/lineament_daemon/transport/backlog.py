"""Detects the frames that were queued on their way while the daemon was stalled."""

from __future__ import annotations

import math
from collections import deque

_RATE_WINDOW_S = 2.0  # A socket's usual frame period is the mean over this time.
_MAX_PERIOD_S = 1.0  # A longer or unknown frame period counts as this long.
_SETTLE_S = 0.5  # The backlog has ended when frames have come at their usual rate for this long.
_MIN_DRAIN_RATIO = 1.25  # Queued frames arrive at least this many times as fast as usual.
_MAX_DRAIN_S = 10.0  # A high rate that lasts longer than this is the camera's new rate.
_MAX_ARRIVALS = 4096  # This many arrival times are kept.


class BacklogDetector:
    """Follows the arrivals at one socket.

    An empty socket does not show that a backlog has ended, because most of it waits in the sender and in the network.
    Queued frames come faster than the camera takes them, so the backlog has ended when the rate is normal again.
    """

    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=_MAX_ARRIVALS)
        self._period_s = _MAX_PERIOD_S
        self._deadline = -math.inf  # The backlog has ended by this time at the latest.

    def record_stall(self, now: float, duration_s: float) -> None:
        """Note that the socket has not been read for `duration_s`."""
        if now >= self._deadline:  # The rate during a backlog is not the usual one.
            self._period_s = self._usual_period_s()
        drain_s = min(duration_s / (_MIN_DRAIN_RATIO - 1), _MAX_DRAIN_S)
        self._deadline = max(self._deadline, now + drain_s)
        self._arrivals.clear()
        self._arrivals.append(now)

    def record_arrival(self, now: float) -> bool:
        """Note a frame's arrival, and return whether the frame may have been queued."""
        if now < self._deadline:
            count = min(math.ceil(_SETTLE_S / self._period_s), _MAX_ARRIVALS)
            usual_s = count * self._period_s
            if len(self._arrivals) >= count and (now - self._arrivals[-count]) * _MIN_DRAIN_RATIO >= usual_s:
                self._deadline = -math.inf
        self._arrivals.append(now)
        return now < self._deadline

    def _usual_period_s(self) -> float:
        """Return the mean time between the most recent frames."""
        recent = [moment for moment in self._arrivals if self._arrivals[-1] - moment <= _RATE_WINDOW_S]
        if not recent or recent[-1] - recent[0] < _SETTLE_S:  # A short burst says nothing about the rate.
            return _MAX_PERIOD_S
        return min((recent[-1] - recent[0]) / (len(recent) - 1), _MAX_PERIOD_S)
