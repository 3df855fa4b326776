"""Detects the frames that were queued on their way while the daemon was stalled."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

_RATE_WINDOW_S = 2.0  # A socket's usual frame period is the mean over this time.
_MAX_PERIOD_S = 1.0  # A longer or unknown frame period counts as this long.
_MAX_ARRIVALS = 4096  # This many arrival times are kept.
_MAX_HIGH_RATE_S = 10.0  # Once all frames have come, a high rate that lasts this long is the camera's new rate.


class _RateTest(NamedTuple):
    """The rate counts as normal if, over this time, it is at most this many times the usual one."""

    window_s: float
    max_ratio: float


_QUICK_TEST = _RateTest(0.5, 1.25)
_EXACT_TEST = _RateTest(2.0, 1.05)


class BacklogDetector:
    """Follows the arrivals at one socket.

    An empty socket does not show that a backlog has ended, because most of it waits in the sender and in the network.
    It has ended when as many frames have come as the camera has taken meanwhile, and their rate is about normal. If the
    sender has dropped some, only the rate tells, and so it is measured more exactly.
    """

    def __init__(self) -> None:
        self._arrivals: deque[float] = deque(maxlen=_MAX_ARRIVALS)
        self._period_s = _MAX_PERIOD_S
        self._in_backlog = False
        self._next_sent = math.inf  # The next frame was sent at this time, unless some were dropped.
        self._high_rate_ends = -math.inf

    def record_stall(self, now: float, duration_s: float) -> None:
        """Note that the socket has not been read for `duration_s`."""
        if not self._in_backlog:  # The rate during a backlog is not the usual one.
            self._period_s = self._usual_period_s()
            self._next_sent = math.inf  # Without a known rate, the frames cannot be counted.
            if self._period_s < _MAX_PERIOD_S:
                self._next_sent = max(self._arrivals[-1] + self._period_s, now - duration_s)
        self._in_backlog = True
        drain_s = min(duration_s / (_QUICK_TEST.max_ratio - 1), _MAX_HIGH_RATE_S)
        self._high_rate_ends = max(self._high_rate_ends, now + drain_s)
        self._arrivals.clear()
        self._arrivals.append(now)

    def record_arrival(self, now: float) -> bool:
        """Note a frame's arrival, and return whether the frame may have been queued."""
        if self._in_backlog:
            self._next_sent += self._period_s
            all_have_come = self._next_sent >= now
            settled = now >= self._high_rate_ends or self._rate_is_normal(now, _QUICK_TEST)
            self._in_backlog = not ((all_have_come and settled) or self._rate_is_normal(now, _EXACT_TEST))
        self._arrivals.append(now)
        return self._in_backlog

    def _rate_is_normal(self, now: float, test: _RateTest) -> bool:
        count = min(math.ceil(test.window_s / self._period_s), _MAX_ARRIVALS)
        if len(self._arrivals) < count and now < self._high_rate_ends:
            return False
        earlier = self._arrivals[-min(count, len(self._arrivals))]  # A camera that has paused has sent too few.
        return (now - earlier) * test.max_ratio >= count * self._period_s

    def _usual_period_s(self) -> float:
        """Return the mean time between the most recent frames."""
        recent = [moment for moment in self._arrivals if self._arrivals[-1] - moment <= _RATE_WINDOW_S]
        if not recent or recent[-1] - recent[0] < _QUICK_TEST.window_s:  # A short burst says nothing about the rate.
            return _MAX_PERIOD_S
        return min((recent[-1] - recent[0]) / (len(recent) - 1), _MAX_PERIOD_S)
