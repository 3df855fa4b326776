"""One camera's counters, timings and state. Rates and percentiles are computed only on request."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Literal

from lineament.records import Stage
from lineament_daemon.config.settings import CameraConfig
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.protocol import Map
from lineament_daemon.transport.frames import Frame

State = Literal["waiting", "live", "silent", "frozen", "failing"]

# These are the upper bounds of the latency histogram's buckets.
LATENCY_BUCKETS_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 5.0)
FAILING_AFTER_ERRORS = 3  # A camera is failing after this many errors in a row.
_RECENT_FRAMES = 128  # Rates and percentiles are taken from this many of the last frames.
_RATE_WINDOW_S = 5.0  # Rates count only the frames that are younger than this.


class CameraStatistics:
    """Counts and times one camera's frames, and derives the camera's state from them."""

    def __init__(self) -> None:
        self.received = self.answered = self.dropped = self.errors = self.detections = 0
        self.latency_counts = [0] * (len(LATENCY_BUCKETS_S) + 1)
        self.latency_sum_s = 0.0
        self.stage_sums_s: dict[str, float] = {}
        self.last_error: str | None = None
        self._created = self._last_change = time.monotonic()
        self._errors_in_a_row = self._repeats = 0
        self._last_frame: Frame | None = None
        self._arrival_times: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._answer_times: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._timings: deque[tuple[float, Mapping[str, Stage]]] = deque(maxlen=_RECENT_FRAMES)

    def record_arrival(self, frame: Frame) -> None:
        self.received += 1
        self._arrival_times.append(frame.arrived)

    def record_answer(self, answer: Answer) -> None:
        """Count a published answer, and check whether its frame repeats the previous one."""
        now = time.monotonic()
        self.answered += 1
        self.dropped += answer.message["dropped"]
        self._answer_times.append(now)
        if answer.result is None:
            self.errors += 1
            self._errors_in_a_row += 1
            self.last_error = answer.message["error"]
            return
        latency = now - answer.frame.arrived
        self._errors_in_a_row = 0
        self.detections += len(answer.result.detections)
        self.latency_counts[bisect_left(LATENCY_BUCKETS_S, latency)] += 1
        self.latency_sum_s += latency
        self._timings.append((latency, answer.result.stages))
        for name, stage in answer.result.stages.items():
            self.stage_sums_s[name] = self.stage_sums_s.get(name, 0.0) + stage.seconds
        repeated = self._last_frame is not None and answer.frame.repeats(self._last_frame)
        self._repeats = self._repeats + 1 if repeated else 0
        self._last_frame = answer.frame
        if not repeated:
            self._last_change = answer.frame.arrived

    def quiet_s(self) -> float:
        """Return the time since the last frame arrived, or since the camera was added if it has sent none."""
        return time.monotonic() - (self._arrival_times[-1] if self._arrival_times else self._created)

    def state(self, config: CameraConfig, *, awaits_trigger: bool = False) -> State:
        """Return the camera's state, by the thresholds in its configuration."""
        if 0 < config.silent_after_s < self.quiet_s() and not awaits_trigger:
            return "silent"
        if self._errors_in_a_row >= FAILING_AFTER_ERRORS:
            return "failing"
        if 0 < config.frozen_after <= self._repeats:
            return "frozen"
        return "live" if self.received or awaits_trigger else "waiting"

    def report(self) -> Map:
        """Return the counters, rates and percentiles for the reply to `status`."""
        timings = self._timings.copy()
        stages: dict[str, list[float]] = defaultdict(list)
        for _, frame_stages in timings:
            for name, stage in frame_stages.items():
                stages[name].append(stage.seconds)
        return {
            "received": self.received,
            "answered": self.answered,
            "dropped": self.dropped,
            "errors": self.errors,
            "last_error": self.last_error,
            "quiet_s": self.quiet_s(),
            "unchanged_s": time.monotonic() - self._last_change,
            "frames_per_s": _rate_per_s(self._arrival_times.copy()),
            "results_per_s": _rate_per_s(self._answer_times.copy()),
            "latency_ms": _percentiles_ms([latency for latency, _ in timings]) if timings else None,
            "stages_ms": {name: _percentiles_ms(seconds) for name, seconds in stages.items()},
        }


def _rate_per_s(times: deque[float]) -> float:
    """Return the recent number of events per second, given their monotonic times."""
    now = time.monotonic()
    recent = [moment for moment in times if now - moment < _RATE_WINDOW_S]
    if len(recent) < 2:
        return len(recent) / _RATE_WINDOW_S
    mean_period_s = (recent[-1] - recent[0]) / (len(recent) - 1)
    # The time since the first event takes over when events stop, so that the rate then falls.
    return len(recent) / max(now - recent[0], mean_period_s * len(recent))


def _percentiles_ms(seconds: list[float]) -> dict[str, float]:
    """Return the median and the 95th percentile in milliseconds. The list is sorted in place."""
    seconds.sort()
    return {f"p{percent}": 1000 * seconds[len(seconds) * percent // 100] for percent in (50, 95)}
