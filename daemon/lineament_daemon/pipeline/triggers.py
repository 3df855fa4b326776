"""Answers a trigger with the result of a frame that was exposed after it."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass

from lineament.errors import LineamentError
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.pipeline.observers import AnswerObservers

_MAX_NAMED_CAMERAS = 5  # A timeout's message names at most this many other cameras.


class TriggerTimeout(LineamentError):
    """No frame that was exposed after the trigger was answered in time."""


@dataclass
class _Trigger:
    """Decides which of a camera's frames were exposed after a trigger."""

    earliest_arrival: float  # A frame must arrive at or after this monotonic time.
    requested_ns: int  # This is the request's time by the wall clock, which also stamps the frames.
    stamp_lag_ms: float | None = None  # The last frame that its stamp disqualified was this much too early.

    def accepts(self, answer: Answer) -> bool:
        """Return whether the answer's frame was exposed after the trigger."""
        frame = answer.frame
        if frame.arrived < self.earliest_arrival:
            return False
        if frame.time_ns is not None and frame.time_ns <= self.requested_ns:
            self.stamp_lag_ms = (self.requested_ns - frame.time_ns) / 1e6
            return False
        return True


async def wait_for_fresh_answer(
    cameras: Cameras, observers: AnswerObservers, camera: str, latency_ms: float, timeout_ms: float
) -> Answer:
    """Return the answer to the camera's first frame that is exposed after this call, or raise TriggerTimeout.

    Such a frame arrives at least `latency_ms` from now, and its time stamp, if it has one, is later than now.
    """
    loop = asyncio.get_running_loop()
    trigger = _Trigger(time.monotonic() + latency_ms / 1000, time.time_ns())
    answers: asyncio.Queue[Answer] = asyncio.Queue()

    def observe(answer: Answer) -> None:
        if answer.frame.camera == camera and trigger.accepts(answer):
            loop.call_soon_threadsafe(answers.put_nowait, answer)

    try:
        with observers.registered(observe):
            async with asyncio.timeout(timeout_ms / 1000):  # `asyncio.wait_for` may swallow a cancellation.
                return await answers.get()
    except TimeoutError:
        cause = _timeout_cause(trigger, cameras, camera, latency_ms, timeout_ms)
    raise TriggerTimeout(f"camera {camera!r} gave no result in {timeout_ms:g} ms: {cause}")


def _timeout_cause(trigger: _Trigger, cameras: Cameras, name: str, latency_ms: float, timeout_ms: float) -> str:
    """Return the reason why a trigger timed out, in words for the user."""
    senders = {camera.name: camera for camera in cameras.all() if camera.statistics.received}
    if trigger.stamp_lag_ms is not None:
        return (
            f"its frames came, but the last one's time_ns stamp was {trigger.stamp_lag_ms:.0f} ms before the request;"
            " check the camera's clock"
        )
    if name not in senders:
        others = f", unlike {', '.join(map(repr, sorted(senders)[:_MAX_NAMED_CAMERAS]))}" if senders else ""
        return f"it has never sent a frame{others}"
    last_arrival = time.monotonic() - senders[name].statistics.quiet_s()
    if last_arrival >= trigger.earliest_arrival:
        return "a frame came in time, but its search had not ended"
    if last_arrival >= trigger.earliest_arrival - latency_ms / 1000 or timeout_ms <= latency_ms:
        return f"a frame that comes within its latency of {latency_ms:g} ms does not count"
    return "it sent no frame in that time"
