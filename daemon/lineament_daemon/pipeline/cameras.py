"""The cameras, the frames that wait for each, and whose turn it is."""

from __future__ import annotations

import threading
import time
from collections import deque
from dataclasses import dataclass, replace

from lineament.errors import LineamentError
from lineament_daemon.config.settings import CameraConfig, Config
from lineament_daemon.core_adapter import GreyStream
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.camera_statistics import State, Vitals
from lineament_daemon.pipeline.recognition import Finder
from lineament_daemon.transport.frames import Frame

_MAX_WAITING_ERRORS = 1000  # more are counted as dropped


class CameraState:
    def __init__(self, name: str, config: CameraConfig) -> None:
        self.name, self.config = name, config
        self.options = config.search  # with the models that control has selected
        self.job = config.job  # with the counts that control has selected
        self.grey_of = GreyStream()
        self.finder = Finder(name)
        self.vitals = Vitals()
        self.latest: Answer | None = None  # the last one with a picture
        self.waiting: deque[Frame] = deque()
        self.busy_since: float | None = None
        self._sound = 0  # of the waiting frames, those without a fault
        self._skipped = 0

    @property
    def state(self) -> State:
        return self.vitals.state(self.config)

    @property
    def idle(self) -> bool:
        return self.busy_since is None and not self.waiting

    @property
    def selection(self) -> list[str] | None:
        """The models that it looks for; None for all."""
        return None if self.options.models is None else sorted(self.options.models)

    def configure(self, config: CameraConfig) -> None:
        """A selection of models outlasts a reload that leaves the configured ones alone."""
        models = self.options.models if config.search.models == self.config.search.models else config.search.models
        self.job = self.job if config.job == self.config.job else config.job
        self.config, self.options = config, replace(config.search, models=models)

    def select(self, models: frozenset[str] | None, expect: dict[str, int] | None = None) -> None:
        """Look for just these models, and expect these counts; with None, the configured ones again."""
        self.job = self.config.job if expect is None else replace(self.config.job, expect=expect)
        self.options = replace(self.options, models=self.config.search.models if models is None else models)

    def put(self, frame: Frame) -> None:
        self.vitals.note_arrival(frame)
        if frame.fault is None and self._sound >= max(self.config.queue, 1):
            if self.config.queue:
                frame.refuse(f"the queue of {self.config.queue} frames overflowed")
            else:
                self._skipped += self._sound
                self.waiting, self._sound = deque(older for older in self.waiting if older.fault), 0
        if frame.fault and len(self.waiting) - self._sound >= _MAX_WAITING_ERRORS:
            self._skipped += 1
        else:
            self._sound += frame.fault is None
            self.waiting.append(frame)

    def take(self) -> FrameTask:
        job = FrameTask(self, self.waiting.popleft(), self._skipped)
        self._sound -= job.frame.fault is None
        self._skipped = 0
        return job


@dataclass(slots=True)
class FrameTask:
    camera: CameraState
    frame: Frame
    dropped: int


class Cameras:
    """Cameras take turns, and each has one frame in work at most: results stay in order and nobody starves."""

    def __init__(self, config: Config, workers: int) -> None:
        self._lock = threading.Lock()
        self._cameras: dict[str, CameraState] = {}
        self._turns: deque[CameraState] = deque()
        self.workers = workers  # This many frames may be searched at once.
        self._free_workers = workers
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Apply new settings, and forget the silent cameras that they do not list."""
        with self._lock:
            self._config = config
            for camera in self._forgettable():
                del self._cameras[camera.name]
            for name, settings in config.cameras.items():
                self._cameras.setdefault(name, CameraState(name, settings))
            for name, camera in self._cameras.items():
                camera.configure(config.camera(name))

    def all(self) -> list[CameraState]:
        with self._lock:
            return list(self._cameras.values())

    @property
    def any_due(self) -> bool:
        """Whether a frame waits whose camera has none in work."""
        return bool(self._turns)

    def named(self, name: str) -> CameraState:
        if camera := self._cameras.get(name):
            return camera
        raise LineamentError(f"no camera is named {name!r}")

    def put(self, name: str, frame: Frame) -> None:
        with self._lock:
            camera = self._cameras.get(name) or self._admit(name)
            if camera.idle:
                self._turns.append(camera)
            camera.put(frame)

    def take(self, finished: FrameTask | None = None) -> FrameTask | None:
        """Hand back a job, if any, and get the next one that may start."""
        with self._lock:
            if finished:
                self._free_workers += 1
                finished.camera.busy_since = None
                if finished.camera.waiting:
                    self._turns.append(finished.camera)
            if not (self._turns and self._free_workers):
                return None
            self._free_workers -= 1
            camera = self._turns.popleft()
            camera.busy_since = time.monotonic()
            return camera.take()

    def _admit(self, name: str) -> CameraState:
        if len(self._cameras) >= self._config.limits.cameras:
            stale = max(self._forgettable(), key=lambda camera: camera.vitals.quiet_s(), default=None)
            if stale is None:
                raise LineamentError(f"the limit of {self._config.limits.cameras} cameras is reached")
            del self._cameras[stale.name]
        camera = self._cameras[name] = CameraState(name, self._config.camera(name))
        return camera

    def _forgettable(self) -> list[CameraState]:
        unlisted = (camera for name, camera in self._cameras.items() if name not in self._config.cameras)
        return [camera for camera in unlisted if camera.idle and camera.state in ("silent", "waiting")]
