"""The way of a frame through the daemon, and the threads that walk it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import structlog

from lineament.errors import LineamentError
from lineament_daemon.config.settings import Config
from lineament_daemon.core_adapter import CORES
from lineament_daemon.pipeline.answers import Answer, error_message, result_message
from lineament_daemon.pipeline.cameras import Cameras, CameraState, FrameTask
from lineament_daemon.pipeline.recognition import LiveLibrary
from lineament_daemon.protocol import result_topic
from lineament_daemon.transport.frame_receiver import TICK_MS, Inlet
from lineament_daemon.transport.frames import Frame
from lineament_daemon.transport.result_publisher import Outlet

log = structlog.get_logger()

Observer = Callable[[Answer], None]


class Pipeline:
    """Frames in, results out.

    The thread that receives a frame also searches it and sends the result, so no hand-over lies on that way. There is
    one thread more than may search at once, so one is always free to take over the listening when more frames come.
    """

    def __init__(self, config: Config, library: LiveLibrary, inlet: Inlet, outlet: Outlet) -> None:
        self.config, self.library, self.inlet, self.outlet = config, library, inlet, outlet
        self.workers = config.limits.workers or CORES
        self.cameras = Cameras(config, self.workers)
        self.started = self._listened = time.monotonic()
        self.refused = 0  # messages that belong to no camera
        self._observers: tuple[Observer, ...] = ()
        self._listening = threading.Lock()
        self._stopping = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(self.workers + 1)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self, wait_s: float) -> None:
        """Let the searches under way finish, if they can in that time."""
        self._stopping = True
        deadline = time.monotonic() + wait_s
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    @contextmanager
    def observed(self, observer: Observer) -> Iterator[None]:
        """Call `observer` with each answer once it is published, in each camera's order.

        It runs on the searching thread, so it should only hand the answer on. Enter this on the event loop.
        """
        self._observers = (*self._observers, observer)
        try:
            yield
        finally:
            self._observers = tuple(other for other in self._observers if other is not observer)

    def stall(self) -> str | None:
        """Why frames cannot be processed, if that is so."""
        overdue = time.monotonic() - self.config.limits.stall_s
        if not all(thread.is_alive() for thread in self._threads):
            return "a worker has died"
        for camera in self.cameras.all():
            if (camera.busy_since or float("inf")) < overdue:
                return f"a search for camera {camera.name} has hung"
        return "frames are not being read" if self._listened < overdue - 1 else None

    def _work(self) -> None:
        job = None
        while not self._stopping:
            job = self.cameras.take(finished=job) or self._listen()
            if job:
                self._answer(job)

    def _listen(self) -> FrameTask | None:
        bell = self.inlet.bell
        while not self._listening.acquire(blocking=False):
            bell.wait(TICK_MS / 1000)
            if self._stopping:
                return None
        try:
            bell.disarm()
            while not self._stopping:
                if job := self.cameras.take():
                    bell.arm(ring=self.cameras.any_due or not self.inlet.drained)
                    return job
                self._listened = time.monotonic()
                for frame in self.inlet.receive():
                    self._accept(frame)
        finally:
            self._listening.release()
        return None

    def _accept(self, frame: Frame) -> None:
        try:
            if frame.camera is None:
                raise LineamentError(frame.fault)
            self.cameras.put(frame.camera, frame)
        except LineamentError as error:
            self.refused += 1
            message = error_message(frame, str(error), self.config.defaults.search.method, 0)
            self.outlet.publish(result_topic(frame.camera), message)
            log.warning("message refused", sender=frame.camera, error=str(error))

    def _answer(self, job: FrameTask) -> None:
        camera, frame, image = job.camera, job.frame, None
        try:
            if frame.fault:
                raise LineamentError(frame.fault)
            image = frame.image(camera.grey_of)
            result = self.library.search(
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
        for observer in self._observers:
            try:
                observer(answer)
            except Exception:
                log.exception("observer failed")

    def _publish(self, camera: CameraState, answer: Answer) -> None:
        if answer.image is not None:
            camera.latest = answer  # first, as whoever reads this result may at once ask to teach its frame
        self.outlet.publish(result_topic(camera.name), answer.message)
