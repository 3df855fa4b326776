"""Keeps each camera's queue of frames, and schedules the cameras on the workers in round-robin order."""

from __future__ import annotations

import math
import threading
import time
from bisect import insort
from collections import deque
from dataclasses import dataclass
from itertools import islice

from lineament import SearchOptions
from lineament.errors import LineamentError
from lineament_daemon.config.settings import CameraConfig, Config
from lineament_daemon.core_adapter import DepthMemory
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.camera_line import CameraLine
from lineament_daemon.pipeline.camera_statistics import CameraStatistics, State
from lineament_daemon.pipeline.finder import CameraFinder
from lineament_daemon.pipeline.lines import Lines
from lineament_daemon.pipeline.recipes import EMPTY_BOOK, RecipeBook
from lineament_daemon.pipeline.time_stamps import stamp_lead_s
from lineament_daemon.transport.camera_link import CameraLink
from lineament_daemon.transport.frames import Frame

_MAX_WAITING_ERRORS = 1000  # When this many faulty frames wait, further ones are only counted as dropped.
TRIGGERED_QUEUE_FRAMES = 32  # A triggered frame is never replaced. This many may wait, unless `queue` is set.


class CameraState:
    """One camera's settings, tracker, statistics and queue of frames."""

    def __init__(self, line: CameraLine) -> None:
        self.name = line.name
        self.line = line
        self.link = link = CameraLink(line.name)
        line.on_recipe = lambda recipe: link.set_exposure(recipe.settings.exposure_us)
        line.on_recipe(line.recipe)
        self.stamp_lead_s: float | None = None  # This is set while the camera's stamps lie in the future.
        self.last_backlog_arrival = -math.inf  # The last frame that a stall may have delayed arrived at this time.
        self.depth_memory = DepthMemory()
        self.finder = CameraFinder(line.name)
        self.statistics = CameraStatistics()
        self.latest: Answer | None = None  # This is the last answer that has a picture.
        self.waiting: deque[Frame] = deque()
        self.busy_since: float | None = None
        self.worker = 0  # The worker with this number has searched the last frame.
        self.overtaken = 0  # This many later frames of other cameras have started before the waiting one.
        self._valid_count = 0  # This many of the waiting frames have no fault.
        self._dropped = 0

    @property
    def config(self) -> CameraConfig:
        return self.line.config

    @property
    def options(self) -> SearchOptions:
        return self.line.setup.options

    @property
    def state(self) -> State:
        return self.statistics.state(self.config, awaits_trigger=self.link.trigger is not None)

    @property
    def idle(self) -> bool:
        """Return whether no frame of this camera waits or is being searched."""
        return self.busy_since is None and not self.waiting

    @property
    def selection(self) -> list[str] | None:
        """Return the names of the models that the camera searches for, or None for all models."""
        return None if self.options.models is None else sorted(self.options.models)

    def put(self, frame: Frame, backlogged: bool) -> None:
        """Queue a frame. Without a configured queue it replaces the waiting frame, and with a full queue it fails.

        Faulty frames wait too, so that their errors are published in order.
        """
        self.statistics.record_arrival(frame)
        if backlogged:
            self.last_backlog_arrival = frame.arrived
        elif frame.fault is None:  # A delay would hide that the camera's clock is ahead.
            self.stamp_lead_s = stamp_lead_s(frame, self.config)
        queue = self.config.queue or (TRIGGERED_QUEUE_FRAMES if frame.trigger else 0)
        if frame.fault is None and self._valid_count >= max(queue, 1):
            if queue:
                frame.refuse(f"the queue of {queue} frames overflowed")
            else:
                self._dropped += self._valid_count
                self.waiting = deque(older for older in self.waiting if older.fault)
                self._valid_count = 0
        if frame.fault and len(self.waiting) - self._valid_count >= _MAX_WAITING_ERRORS:
            self._dropped += 1
        else:
            self._valid_count += frame.fault is None
            self.waiting.append(frame)

    def take(self, searches: int) -> FrameTask:
        """Remove the oldest waiting frame from the queue, and return it as a task."""
        task = FrameTask(self, self.waiting.popleft(), self._dropped, searches)
        self._valid_count -= task.frame.fault is None
        self._dropped = self.overtaken = 0
        return task


@dataclass(slots=True)
class FrameTask:
    """A frame that a worker is to answer."""

    camera: CameraState
    frame: Frame
    dropped: int  # This many of the camera's frames were skipped since its previous task.
    searches: int  # This many tasks were in progress when this one started, including itself.


class Cameras:
    """All cameras, and the round-robin queue of those with a frame to search.

    Each camera has at most one frame in progress, so its results stay in order and no camera starves another.
    A camera keeps to one worker where it can, because only the worker that has searched its last frame can skip what
    has not changed since.
    """

    def __init__(self, config: Config, workers: int, recipes: RecipeBook = EMPTY_BOOK) -> None:
        self.lines = Lines(config, recipes)
        self._lock = threading.Lock()
        self._cameras: dict[str, CameraState] = {}
        self._ready: deque[CameraState] = deque()
        self.workers = workers  # This many frames may be searched at once.
        self._free_workers = list(range(workers))
        self.configure(config, recipes)

    def configure(self, config: Config, recipes: RecipeBook = EMPTY_BOOK) -> None:
        """Apply new settings, and forget the silent cameras that they do not list."""
        self.lines.configure(config, recipes)
        with self._lock:
            self._config = config
            for camera in self._removable():
                del self._cameras[camera.name]
            for name in config.cameras:
                if name not in self._cameras:
                    self._cameras[name] = CameraState(self.lines.of(name))

    def line(self, name: str) -> CameraLine:
        """Return the line of the camera with this name, which need not have sent a frame yet."""
        if camera := self._cameras.get(name):
            return camera.line
        with self._lock:
            self.lines.forget_all_but({name, *self._cameras})
            return self.lines.of(name)

    def all(self) -> list[CameraState]:
        with self._lock:
            return list(self._cameras.values())

    @property
    def any_ready(self) -> bool:
        """Return whether a frame waits whose camera has no frame in progress."""
        return bool(self._ready)

    def named(self, name: str) -> CameraState:
        """Return the camera with this name, or raise LineamentError."""
        if camera := self._cameras.get(name):
            return camera
        raise LineamentError(f"no camera is named {name!r}")

    def put(self, name: str, frame: Frame, backlogged: bool = False) -> None:
        """Queue a frame for the named camera, and add the camera if it is new. `backlogged` marks a delayed frame."""
        with self._lock:
            camera = self._cameras.get(name) or self._add(name)
            if frame.heartbeat:
                camera.link.receive(frame.heartbeat)
                return
            if camera.idle:
                self._ready.append(camera)
            camera.put(frame, backlogged)

    def take(self, finished: FrameTask | None = None) -> FrameTask | None:
        """Mark the task `finished` as done, if one is given, and return the next task that may start, or None."""
        with self._lock:
            if finished:
                insort(self._free_workers, finished.camera.worker)
                finished.camera.busy_since = None
                if finished.camera.waiting:
                    self._ready.append(finished.camera)
            if not (self._ready and self._free_workers):
                return None
            camera = self._next_camera()
            self._ready.remove(camera)
            if camera.worker not in self._free_workers:
                camera.worker = self._free_workers[0]
                for other in self._ready:  # Moving several cameras at once would only overload the other worker.
                    other.overtaken = 0
            self._free_workers.remove(camera.worker)
            camera.busy_since = time.monotonic()
            return camera.take(searches=self.workers - len(self._free_workers))

    def _next_camera(self) -> CameraState:
        """Return the first ready camera whose own worker is free, or else the first of all.

        A camera that has been overtaken once for each worker no longer waits for its own, which evens out the load.
        """
        for position, camera in enumerate(self._ready):
            if camera.worker in self._free_workers or camera.overtaken >= self.workers:
                for earlier in islice(self._ready, position):
                    earlier.overtaken += 1
                return camera
        return self._ready[0]

    def _add(self, name: str) -> CameraState:
        """Add a camera. At the limit, the longest silent unlisted camera makes room, or LineamentError is raised."""
        if len(self._cameras) >= self._config.limits.cameras:
            stale = max(self._removable(), key=lambda camera: camera.statistics.quiet_s(), default=None)
            if stale is None:
                raise LineamentError(f"the limit of {self._config.limits.cameras} cameras is reached")
            del self._cameras[stale.name]
        self.lines.forget_all_but({name, *self._cameras})
        camera = self._cameras[name] = CameraState(self.lines.of(name))
        return camera

    def _removable(self) -> list[CameraState]:
        """Return the cameras that the configuration does not list and that are not sending."""
        unlisted = (camera for name, camera in self._cameras.items() if name not in self._config.cameras)
        return [camera for camera in unlisted if camera.idle and camera.state in ("silent", "waiting")]
