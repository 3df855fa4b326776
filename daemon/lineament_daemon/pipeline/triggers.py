"""Answers a trigger with the result of a frame that was exposed after it."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass

from lineament.errors import LineamentError
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.pipeline.observers import AnswerObservers


class TriggerTimeout(LineamentError):
    """No frame that counts was answered in time."""


@dataclass
class _Trigger:
    """Sorts a camera's frames into stale and fresh, and remembers a stamp that made one stale."""

    earliest_arrival: float  # by time.monotonic
    asked_ns: int  # by the wall clock, like a frame's stamp
    stamp_lag_ms: float | None = None

    def accepts(self, answer: Answer) -> bool:
        frame = answer.frame
        if frame.arrived < self.earliest_arrival:
            return False
        if frame.time_ns is not None and frame.time_ns <= self.asked_ns:
            self.stamp_lag_ms = (self.asked_ns - frame.time_ns) / 1e6
            return False
        return True


async def fresh_answer(
    cameras: Cameras, observers: AnswerObservers, camera: str, latency_ms: float, timeout_ms: float
) -> Answer:
    """The first answer whose frame came at least the camera's latency after now, and is not stamped before now."""
    loop = asyncio.get_running_loop()
    trigger = _Trigger(time.monotonic() + latency_ms / 1000, time.time_ns())
    answers: asyncio.Queue[Answer] = asyncio.Queue()

    def observe(answer: Answer) -> None:
        if answer.frame.camera == camera and trigger.accepts(answer):
            loop.call_soon_threadsafe(answers.put_nowait, answer)

    try:
        with observers.registered(observe):
            async with asyncio.timeout(timeout_ms / 1000):  # `wait_for` may swallow a cancellation
                return await answers.get()
    except TimeoutError:
        cause = _cause(trigger, cameras, camera, latency_ms, timeout_ms)
    raise TriggerTimeout(f"camera {camera!r} gave no result in {timeout_ms:g} ms: {cause}")


def _cause(trigger: _Trigger, cameras: Cameras, name: str, latency_ms: float, timeout_ms: float) -> str:
    senders = {camera.name: camera for camera in cameras.all() if camera.vitals.received}
    if trigger.stamp_lag_ms is not None:
        return (
            f"its frames came, but the last one's time_ns stamp was {trigger.stamp_lag_ms:.0f} ms before the request;"
            " check the camera's clock"
        )
    if name not in senders:
        others = f", unlike {', '.join(map(repr, sorted(senders)[:5]))}" if senders else ""
        return f"it has never sent a frame{others}"
    last_arrival = time.monotonic() - senders[name].vitals.quiet_s()
    if last_arrival >= trigger.earliest_arrival:
        return "a frame came in time, but its search had not ended"
    if last_arrival >= trigger.earliest_arrival - latency_ms / 1000 or timeout_ms <= latency_ms:
        return f"no frame counts that comes within its latency of {latency_ms:g} ms"
    return "it sent no frame in that time"
