"""The answer to a frame, and the message that publishes it."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from lineament.records import Detection, Method, Result
from lineament_daemon.core_adapter import Grey
from lineament_daemon.pipeline.selection import SearchSetup
from lineament_daemon.protocol import Map
from lineament_daemon.transport.frames import Frame

if TYPE_CHECKING:
    from lineament_daemon.core_adapter import PartVerdict


@dataclass(slots=True)
class Answer:
    """A published result together with its frame. It is shared, and so must not be changed."""

    frame: Frame
    image: Grey | None  # This is the grey or BGR picture that was searched, or None if it could not be decoded.
    result: Result | None  # This is None after an error.
    message: Map  # This is the message as it was published.
    setup: SearchSetup = field(default_factory=SearchSetup)  # The frame was searched with this.


class AnsweredTrigger(NamedTuple):
    """A trigger that has ended, with its answer or else with the reason why it got none."""

    camera: str
    recipe: str | None
    answer: Answer | None
    error: str | None
    serial: str | None  # The controller has given this to identify the product.
    controller: str | None


class CountedPart(NamedTuple):
    """A physical part, with the frame in which it was counted. An `unseen` part had already left that frame."""

    answer: Answer
    part: Detection
    verdict: PartVerdict


def result_message(frame: Frame, result: Result, dropped: int, recipe: str | None = None) -> Map:
    """Return the message for a frame's result. `dropped` counts the frames skipped since the previous result."""
    message = result.as_map()
    latency_ms = (time.monotonic() - frame.arrived) * 1000
    message.update(camera=frame.camera, seq=frame.seq, time_ns=frame.time_ns, dropped=dropped, latency_ms=latency_ms)
    if frame.encoder is not None:
        message["encoder"] = frame.encoder
    if recipe is not None:
        message["recipe"] = recipe
    return message


def error_message(frame: Frame, error: str, method: Method, dropped: int, recipe: str | None = None) -> Map:
    """Return the message for a frame that could not be searched."""
    message = result_message(frame, Result(complete=False, method=method), dropped, recipe)
    return message | {"status": "error", "error": error}


def answer_of(frame: Frame, image: Grey | None, outcome: Result | str, dropped: int, setup: SearchSetup) -> Answer:
    """Return the answer to a frame, given its result or its error's text."""
    if isinstance(outcome, str):
        message = error_message(frame, outcome, setup.options.method, dropped, setup.recipe.name)
        return Answer(frame, image, None, message, setup)
    return Answer(frame, image, outcome, result_message(frame, outcome, dropped, setup.recipe.name), setup)
