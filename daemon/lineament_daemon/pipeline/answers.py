"""The answer to a frame, and the message that publishes it."""

from __future__ import annotations

import time
from dataclasses import dataclass

from lineament import Job, SearchOptions
from lineament.records import Method, Result
from lineament_daemon.core_adapter import Grey
from lineament_daemon.protocol import Map
from lineament_daemon.transport.frames import Frame


@dataclass(slots=True)
class Answer:
    """A published result together with its frame. It is shared, and so must not be changed."""

    frame: Frame
    image: Grey | None  # This is the grey or BGR picture that was searched, or None if it could not be decoded.
    result: Result | None  # This is None after an error.
    message: Map  # This is the message as it was published.
    options: SearchOptions | None = None  # The frame was searched with these options and this job.
    job: Job | None = None


def result_message(frame: Frame, result: Result, dropped: int) -> Map:
    """Return the message for a frame's result. `dropped` counts the frames skipped since the previous result."""
    message = result.as_map()
    latency_ms = (time.monotonic() - frame.arrived) * 1000
    message.update(camera=frame.camera, seq=frame.seq, time_ns=frame.time_ns, dropped=dropped, latency_ms=latency_ms)
    return message


def error_message(frame: Frame, error: str, method: Method, dropped: int) -> Map:
    """Return the message for a frame that could not be searched."""
    return result_message(frame, Result(complete=False, method=method), dropped) | {"status": "error", "error": error}
