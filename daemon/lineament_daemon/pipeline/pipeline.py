"""The way of a frame through the daemon, and the threads that walk it."""

from __future__ import annotations

import threading
import time
from functools import partial

import structlog

from lineament.errors import LineamentError
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.answers import Answer, error_message, result_message
from lineament_daemon.pipeline.cameras import Cameras, CameraState, FrameTask
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.protocol import result_topic
from lineament_daemon.transport.frame_receiver import TICK_MS, Inlet
from lineament_daemon.transport.frames import Frame
from lineament_daemon.transport.result_publisher import Outlet

log = structlog.get_logger()


class Pipeline:
    """Frames in, results out.

    The thread that receives a frame also searches it and sends the result, so no hand-over lies on that way. There is
    one thread more than may search at once, so one is always free to take over the listening when more frames come.
    """

    def __init__(
        self, setup: ActiveSetup, cameras: Cameras, observers: AnswerObservers, inlet: Inlet, outlet: Outlet
    ) -> None:
        self._setup, self._cameras, self._observers, self._inlet, self._outlet = (
            setup,
            cameras,
            observers,
            inlet,
            outlet,
        )
        self.started = self._listened = time.monotonic()
        self.refused = 0  # messages that belong to no camera
        self._listening = threading.Lock()
        self._stopping = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(cameras.workers + 1)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self, wait_s: float) -> None:
        """Let the searches under way finish, if they can in that time."""
        self._stopping = True
        deadline = time.monotonic() + wait_s
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def stall(self) -> str | None:
        """Why frames cannot be processed, if that is so."""
        overdue = time.monotonic() - self._setup.config.limits.stall_s
        if not all(thread.is_alive() for thread in self._threads):
            return "a worker has died"
        for camera in self._cameras.all():
            if (camera.busy_since or float("inf")) < overdue:
                return f"a search for camera {camera.name} has hung"
        return "frames are not being read" if self._listened < overdue - 1 else None

    def _work(self) -> None:
        job = None
        while not self._stopping:
            job = self._cameras.take(finished=job) or self._listen()
            if job:
                self._answer(job)

    def _listen(self) -> FrameTask | None:
        bell = self._inlet.bell
        while not self._listening.acquire(blocking=False):
            bell.wait(TICK_MS / 1000)
            if self._stopping:
                return None
        try:
            bell.disarm()
            while not self._stopping:
                if job := self._cameras.take():
                    bell.arm(ring=self._cameras.any_due or not self._inlet.drained)
                    return job
                self._listened = time.monotonic()
                for frame in self._inlet.receive():
                    self._accept(frame)
        finally:
            self._listening.release()
        return None

    def _accept(self, frame: Frame) -> None:
        try:
            if frame.camera is None:
                raise LineamentError(frame.fault)
            self._cameras.put(frame.camera, frame)
        except LineamentError as error:
            self.refused += 1
            message = error_message(frame, str(error), self._setup.config.defaults.search.method, 0)
            self._outlet.publish(result_topic(frame.camera), message)
            log.warning("message refused", sender=frame.camera, error=str(error))

    def _answer(self, job: FrameTask) -> None:
        camera, frame, image = job.camera, job.frame, None
        try:
            if frame.fault:
                raise LineamentError(frame.fault)
            image = frame.image(camera.grey_of)
            result = self._setup.library.search(
                partial(camera.finder.find, image=image, options=camera.options, job=camera.job, time_ns=frame.time_ns)
            )
            answer = Answer(frame, image, result, result_message(frame, result, job.dropped))
            self._publish(camera, answer)
        except Exception as error:  # whatever one frame does, the next is served
            foreseen = isinstance(error, LineamentError)
            cause = str(error) if foreseen else f"internal error: {error!r}"
            answer = Answer(frame, image, None, error_message(frame, cause, camera.options.method, job.dropped))
            self._publish(camera, answer)
            log.warning("frame failed", camera=camera.name, seq=frame.seq, error=cause, exc_info=not foreseen)
        camera.vitals.note_answer(answer)
        self._observers.notify(answer)

    def _publish(self, camera: CameraState, answer: Answer) -> None:
        if answer.image is not None:
            camera.latest = answer  # first, as whoever reads this result may at once ask to teach its frame
        self._outlet.publish(result_topic(camera.name), answer.message)
