"""The threads that receive frames, search them and publish their results."""

from __future__ import annotations

import threading
import time

import structlog

from lineament import Station
from lineament.errors import LineamentError
from lineament.records import Result
from lineament_daemon.core_adapter import Counted
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.answers import Answer, CountedPart, answer_of, error_message
from lineament_daemon.pipeline.camera_line import CameraLine
from lineament_daemon.pipeline.cameras import Cameras, CameraState, FrameTask
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.pipeline.selection import SearchSetup
from lineament_daemon.pipeline.snapshot import LibrarySnapshot
from lineament_daemon.protocol import result_topic
from lineament_daemon.transport.frame_receiver import POLL_TIMEOUT_MS, FrameReceiver
from lineament_daemon.transport.frames import Frame
from lineament_daemon.transport.result_publisher import ResultPublisher
from lineament_daemon.workers.pool import WorkerPool

log = structlog.get_logger()

_RECEIVE_GRACE_S = 1.0  # Receiving counts as stalled this much later than a search counts as hung.


class Pipeline:
    """Turns frames into published results, with threads in the leader/followers pattern.

    The thread that receives a frame also searches it and publishes the result, so a frame never waits for a thread
    switch. There is one more thread than there may be searches at once, so one is always free to take over receiving.
    While searches overlap, each thread passes its search to a worker process, and waits for the result.
    """

    def __init__(
        self,
        setup: ActiveSetup,
        cameras: Cameras,
        observers: AnswerObservers,
        receiver: FrameReceiver,
        publisher: ResultPublisher,
    ) -> None:
        self._setup = setup
        self._cameras = cameras
        self._observers = observers
        self._receiver = receiver
        self._publisher = publisher
        self.started = self._last_receive_time = time.monotonic()
        self.refused = 0  # This counts the messages that belong to no camera.
        self.processes = WorkerPool(cameras.workers)
        self._receive_lock = threading.Lock()
        self._stopping = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(cameras.workers + 1)]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self, wait_s: float) -> None:
        """Stop the workers, and wait at most `wait_s` for the searches in progress."""
        self._stopping = True
        deadline = time.monotonic() + wait_s
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def stall_reason(self) -> str | None:
        """Return the reason why frames cannot be processed, or None if they can."""
        overdue = time.monotonic() - self._setup.config.limits.stall_s
        if not all(thread.is_alive() for thread in self._threads):
            return "a worker has died"
        for camera in self._cameras.all():
            if (camera.busy_since or float("inf")) < overdue:
                return f"a search for camera {camera.name} has hung"
        return "frames are not being read" if self._last_receive_time < overdue - _RECEIVE_GRACE_S else None

    def source_problems(self) -> list[str]:
        """Return the problems of the cameras' host names and clocks."""
        return self._receiver.problems() + [
            f"camera {camera.name} stamps its frames in the future: set its clock or its clock_offset_s"
            for camera in self._cameras.all()
            if camera.stamp_lead_s
        ]

    def _work(self) -> None:
        """Run one worker: answer a waiting frame if there is one, and otherwise receive frames."""
        task = None
        while not self._stopping:
            task = self._cameras.take(finished=task) or self._receive_until_task()
            if task:
                self._answer(task)

    def _receive_until_task(self) -> FrameTask | None:
        """Become the receiving thread, and receive until a task can start. Return it, or None when stopping."""
        wake_up = self._receiver.wake_up
        while not self._receive_lock.acquire(blocking=False):
            wake_up.wait(POLL_TIMEOUT_MS / 1000)
            if self._stopping:
                return None
        try:
            wake_up.disarm()
            while not (task := self._cameras.take()):
                if self._stopping:
                    return None
                self._last_receive_time = time.monotonic()
                for frame, backlogged in self._receiver.receive():
                    self._enqueue(frame, backlogged)
            has_more = self._cameras.any_ready or not self._receiver.drained
        finally:
            self._receive_lock.release()
        wake_up.arm(immediately=has_more)  # This comes last, so that the woken thread finds the lock free.
        return task

    def _enqueue(self, frame: Frame, backlogged: bool) -> None:
        """Queue a received frame, or publish an error if it belongs to no camera."""
        try:
            if frame.camera is None:
                raise LineamentError(frame.fault)
            self._cameras.put(frame.camera, frame, backlogged)
        except LineamentError as error:
            self.refused += 1
            message = error_message(frame, str(error), self._setup.config.defaults.search.method, 0)
            self._publisher.publish(result_topic(frame.camera), message)
            log.warning("message refused", sender=frame.camera, error=str(error))

    def _answer(self, task: FrameTask) -> None:
        """Search one frame, publish its result or error, pass its parts to the queue, and notify the observers."""
        camera, line = task.camera, task.camera.line
        while True:
            answer, station = self._search(task, line.setup)
            with line.lock:
                if answer.setup.recipe == line.recipe:  # No result of the old recipe may follow a switch.
                    self._publish(camera, answer)
                    counted = self._follow_parts(line, answer, station) if station else []
                    break
        camera.statistics.record_answer(answer)
        self._observers.notify(answer)
        for each in counted:
            self._observers.parts.notify(CountedPart(*each))

    def _search(self, task: FrameTask, setup: SearchSetup) -> tuple[Answer, Station | None]:
        """Decode and search one frame. Return its answer, and the station that searched it unless it failed."""
        camera, frame = task.camera, task.frame
        image = station = None
        library = self._setup.library

        def decode_and_find(snapshot: LibrarySnapshot) -> Result:
            nonlocal image, station
            image = frame.image(camera.depth_memory, colour=snapshot.uses_colour)
            station = snapshot.station(camera.name)
            models, worker = library.for_workers, None
            if models.revision == snapshot.revision:
                worker = self.processes.choose(camera.worker, task.searches, models)
            return camera.finder.find(snapshot, image, setup, frame.time_ns, worker)

        try:
            if frame.fault:
                raise LineamentError(frame.fault)
            result = library.search(decode_and_find)
            return answer_of(frame, image, result, task.dropped, setup), station
        except Exception as error:  # No failure of one frame may stop the next from being served.
            expected = isinstance(error, LineamentError)
            cause = str(error) if expected else f"internal error: {error!r}"
            log.warning("frame failed", camera=camera.name, seq=frame.seq, error=cause, exc_info=not expected)
            return answer_of(frame, image, cause, task.dropped, setup), None

    def _follow_parts(self, line: CameraLine, answer: Answer, station: Station) -> list[Counted]:
        try:
            return line.follow(answer, station)
        except Exception:  # The result is published, and the next frame must still be served.
            log.exception("the queue of parts failed", camera=line.name, seq=answer.frame.seq)
            return []

    def _publish(self, camera: CameraState, answer: Answer) -> None:
        """Publish the answer, and keep it as the camera's latest if it has a picture."""
        if answer.image is not None:
            camera.latest = answer  # This comes first, because a subscriber may at once ask to teach from the frame.
        self._publisher.publish(result_topic(camera.name), answer.message)
