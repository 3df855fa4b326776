"""Answers a trigger from a frame that was exposed after it, with the trigger's own selection."""

from __future__ import annotations

import asyncio
import math
import time
from dataclasses import dataclass, replace
from functools import partial

from lineament.errors import LineamentError
from lineament.records import Detection
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.answers import Answer, answer_of
from lineament_daemon.pipeline.cameras import Cameras, CameraState
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.pipeline.recognition import CameraFinder, LiveLibrary
from lineament_daemon.pipeline.selection import SearchSetup, Selection
from lineament_daemon.pipeline.time_stamps import exposure_ns, stamp_lead_s

_MAX_NAMED_CAMERAS = 5  # A timeout's message names at most this many other cameras.
_SAME_PART_PX = 2.0  # Two searches of one frame place the same part at most this far apart.


class TriggerTimeout(LineamentError):
    """No frame that was exposed after the trigger was answered in time."""


@dataclass
class _Trigger:
    """Decides which of a camera's frames were exposed after a trigger."""

    earliest_arrival: float  # A frame must arrive at or after this monotonic time.
    requested_ns: int  # This is the request's time by the wall clock, which also stamps the frames.
    rejection: str | None = None  # This says why the last frame that arrived late enough did not count.

    def accepts(self, answer: Answer, camera: CameraState) -> bool:
        """Return whether the answer's frame was exposed after the trigger."""
        frame = answer.frame
        if frame.arrived < self.earliest_arrival:
            return False
        exposed_ns = exposure_ns(frame, camera.config)
        self.rejection = None
        if lead_s := stamp_lead_s(frame, camera.config) or camera.stamp_lead_s:
            self.rejection = f"its time_ns stamps lie {lead_s:.2f} s in the future; set its clock or its clock_offset_s"
        elif exposed_ns is None and frame.arrived <= camera.last_backlog_arrival:
            self.rejection = "they have no time_ns stamp, and may have been queued while the daemon was stalled"
        elif exposed_ns is not None and exposed_ns <= self.requested_ns:
            lag_ms = (self.requested_ns - exposed_ns) / 1e6
            self.rejection = (
                f"the last one's time_ns stamp was {lag_ms:.0f} ms before the request; check the camera's clock"
            )
        return self.rejection is None


async def answer_trigger(
    setup: ActiveSetup, cameras: Cameras, observers: AnswerObservers, name: str, selection: Selection, timeout_ms: float
) -> Answer:
    """Return the answer to the camera's first frame that is exposed after this call, or raise TriggerTimeout.

    The published answer is returned if it has this selection. Otherwise its frame is searched again. A switch of the
    recipe meanwhile ends the selection.
    """
    line = cameras.line(name)
    switches = line.switches
    loop = asyncio.get_running_loop()
    latency_ms = setup.config.camera(name).latency_ms
    trigger = _Trigger(time.monotonic() + latency_ms / 1000, time.time_ns())
    answers: asyncio.Queue[Answer] = asyncio.Queue()

    def observe(answer: Answer) -> None:
        if answer.frame.camera == name and trigger.accepts(answer, cameras.named(name)):
            loop.call_soon_threadsafe(answers.put_nowait, answer)

    try:
        async with asyncio.timeout(timeout_ms / 1000):  # `asyncio.wait_for` may swallow a cancellation.
            with observers.registered(observe):
                answer = await answers.get()
            published = answer
            while answer.setup != (wanted := line.setup_for(selection if line.switches == switches else Selection())):
                answer = await asyncio.to_thread(_search_again, setup.library, name, published, wanted)
            return answer
    except TimeoutError:
        cause = _timeout_cause(trigger, cameras, name, latency_ms, timeout_ms)
    raise TriggerTimeout(f"camera {name!r} gave no result in {timeout_ms:g} ms: {cause}")


def _search_again(library: LiveLibrary, camera: str, published: Answer, setup: SearchSetup) -> Answer:
    """Answer a published frame with another setup. The camera's own tracker is left untouched."""
    frame, image, dropped = published.frame, published.image, published.message["dropped"]
    if image is None:
        return answer_of(frame, None, published.message["error"], dropped, setup)
    try:
        result = library.search(partial(CameraFinder(camera).find, image=image, setup=setup, time_ns=None))
    except LineamentError as error:
        return answer_of(frame, image, str(error), dropped, setup)
    tracked = published.result.detections if published.result else ()
    result = replace(result, detections=tuple(_with_track(part, tracked) for part in result.detections))
    return answer_of(frame, image, result, dropped, setup)


def _with_track(part: Detection, tracked: tuple[Detection, ...]) -> Detection:
    """Return the part with the track id and velocity under which it was published, or with none."""
    for other in tracked:
        if other.model == part.model and math.dist((other.x, other.y), (part.x, part.y)) <= _SAME_PART_PX:
            return replace(part, track=other.track, velocity=other.velocity)
    return replace(part, track=None, velocity=None)


def _timeout_cause(trigger: _Trigger, cameras: Cameras, name: str, latency_ms: float, timeout_ms: float) -> str:
    """Return the reason why a trigger timed out, in words for the user."""
    senders = {camera.name: camera for camera in cameras.all() if camera.statistics.received}
    if trigger.rejection:
        return f"its frames came, but {trigger.rejection}"
    if name not in senders:
        others = f", unlike {', '.join(map(repr, sorted(senders)[:_MAX_NAMED_CAMERAS]))}" if senders else ""
        return f"it has never sent a frame{others}"
    last_arrival = time.monotonic() - senders[name].statistics.quiet_s()
    if last_arrival >= trigger.earliest_arrival:
        return "a frame came in time, but its search had not ended"
    if last_arrival >= trigger.earliest_arrival - latency_ms / 1000 or timeout_ms <= latency_ms:
        return f"a frame that comes within its latency of {latency_ms:g} ms does not count"
    return "it sent no frame in that time"
