"""Answers a trigger from a frame that was exposed after it, with the trigger's own selection."""

from __future__ import annotations

import asyncio
import math
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from lineament.errors import LineamentError
from lineament.records import Detection
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.answers import Answer, answer_of
from lineament_daemon.pipeline.cameras import Cameras, CameraState
from lineament_daemon.pipeline.finder import CameraFinder
from lineament_daemon.pipeline.live_library import LiveLibrary
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.pipeline.selection import SearchSetup, Selection
from lineament_daemon.pipeline.time_stamps import exposure_ns, stamp_lead_s
from lineament_daemon.transport.frames import Frame

_MAX_NAMED_CAMERAS = 5  # A timeout's message names at most this many other cameras.
_TRIGGER_ID_BITS = 53  # A language that has only floats can still echo such an id.
_FIRE_RETRY_S = 0.1  # While a trigger waits, it checks this often whether its camera can now be fired.
_SAME_PART_PX = 2.0  # Two searches of one frame place the same part at most this far apart.


class TriggerTimeout(LineamentError):
    """No frame that was exposed after the trigger was answered in time."""


@dataclass
class _Trigger:
    """Decides which of a camera's frames were exposed after a trigger."""

    latency_s: float
    requested_at: float = field(default_factory=time.monotonic)
    requested_ns: int = field(default_factory=time.time_ns)  # This is by the wall clock, which also stamps the frames.
    # A fired frame carries this id. It is random, so that a frame fired before a restart cannot match.
    id: int = field(default_factory=lambda: secrets.randbits(_TRIGGER_ID_BITS))
    fired: bool = False
    rejection: str | None = None  # This says why the last frame that arrived late enough did not count.

    def accepts(self, answer: Answer, camera: CameraState) -> bool:
        """Return whether the answer's frame was exposed after the trigger, with the recipe's exposure."""
        frame = answer.frame
        if frame.trigger_id is not None and frame.trigger == "software":
            if frame.trigger_id != self.id:
                return False
            self.rejection = None
        elif frame.arrived < self.requested_at + (0 if _needs_no_latency(frame) else self.latency_s):
            return False
        else:
            self.rejection = self._time_stamp_rejection(frame, camera)
        if frame.fault is None and camera.link.is_outdated(frame.requested_exposure_us):
            self.rejection = f"not with the recipe's exposure: {camera.link.problem or 'it was still being changed'}"
            self.fired = False
        return self.rejection is None

    def _time_stamp_rejection(self, frame: Frame, camera: CameraState) -> str | None:
        """Return why a frame that arrived late enough may still have been exposed too early, or None."""
        exposed_ns = exposure_ns(frame, camera.config)
        if lead_s := stamp_lead_s(frame, camera.config) or camera.stamp_lead_s:
            return f"its time_ns stamps lie {lead_s:.2f} s in the future; set its clock or its clock_offset_s"
        if exposed_ns is None and frame.arrived <= camera.last_backlog_arrival:
            return "they have no time_ns stamp, and may have been queued while the daemon was stalled"
        if exposed_ns is not None and exposed_ns <= self.requested_ns:
            lag_ms = (self.requested_ns - exposed_ns) / 1e6
            advice = "send the request before the pulse" if frame.trigger else "check the camera's clock"
            return f"the last one's time_ns stamp was {lag_ms:.0f} ms before the request; {advice}"
        return None

    async def fire_when_possible(self, cameras: Cameras, name: str) -> None:
        """Fire the camera as soon as it can be fired, and again if its frame had an outdated exposure."""
        while True:
            with suppress(LineamentError):  # A trigger may wait for a camera that has not connected yet.
                if not self.fired:
                    self.fired = cameras.named(name).link.fire(self.id)
            await asyncio.sleep(_FIRE_RETRY_S)


def _needs_no_latency(frame: Frame) -> bool:
    """Return whether a frame was triggered by a pulse, and either tells when or holds no picture that could be old."""
    return frame.trigger == "hardware" and (frame.time_ns is not None or frame.fault is not None)


async def answer_trigger(
    setup: ActiveSetup, cameras: Cameras, observers: AnswerObservers, name: str, selection: Selection, timeout_ms: float
) -> Answer:
    """Return the answer to the camera's first frame that is exposed after this call, or raise TriggerTimeout.

    A camera that can be fired exposes a frame for this call alone.
    The published answer is returned if it has this selection. Otherwise its frame is searched again. A switch of the
    recipe meanwhile ends the selection.
    """
    line = cameras.line(name)
    switches = line.switches
    loop = asyncio.get_running_loop()
    latency_ms = setup.config.camera(name).latency_ms
    trigger = _Trigger(latency_ms / 1000)
    answers: asyncio.Queue[Answer] = asyncio.Queue()

    def observe(answer: Answer) -> None:
        if answer.frame.camera == name and trigger.accepts(answer, cameras.named(name)):
            loop.call_soon_threadsafe(answers.put_nowait, answer)

    try:
        async with asyncio.timeout(timeout_ms / 1000):  # `asyncio.wait_for` may swallow a cancellation.
            with observers.registered(observe):
                firing = asyncio.create_task(trigger.fire_when_possible(cameras, name))
                try:
                    answer = await answers.get()
                finally:
                    firing.cancel()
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
    if trigger.fired:
        return "it was fired, but its frame had not come or its search had not ended"
    if any(camera.name == name and camera.link.trigger == "hardware" and camera.idle for camera in cameras.all()):
        return "no pulse came at its trigger input"
    if name not in senders:
        others = f", unlike {', '.join(map(repr, sorted(senders)[:_MAX_NAMED_CAMERAS]))}" if senders else ""
        return f"it has never sent a frame{others}"
    last_arrival = time.monotonic() - senders[name].statistics.quiet_s()
    if last_arrival >= trigger.requested_at + trigger.latency_s:
        return "a frame came in time, but its search had not ended"
    if last_arrival >= trigger.requested_at or timeout_ms <= latency_ms:
        return f"a frame that comes within its latency of {latency_ms:g} ms does not count"
    return "it sent no frame in that time"
