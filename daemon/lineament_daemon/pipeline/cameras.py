"""Keeps each camera's queue of frames, and schedules the cameras on the workers in round-robin order."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

from lineament.errors import LineamentError
from lineament_daemon.config.settings import CameraConfig, Config
from lineament_daemon.core_adapter import DepthMemory
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.camera_statistics import CameraStatistics, State
from lineament_daemon.pipeline.recognition import CameraFinder
from lineament_daemon.pipeline.selection import Selection
from lineament_daemon.pipeline.time_stamps import stamp_lead_s
from lineament_daemon.transport.frames import Frame

_MAX_WAITING_ERRORS = 1000  # When this many faulty frames wait, further ones are only counted as dropped.


class CameraState:
    """One camera's settings, tracker, statistics and queue of frames."""

    def __init__(self, name: str, config: CameraConfig) -> None:
        self.name = name
        self.config = config
        self._selection = Selection()  # The published results have this selection, which is the last of any client.
        self._shared_selection = Selection()  # This is the last one that came from no robot or PLC.
        self._controller_selections: dict[str, Selection] = {}  # Robots and PLCs have made these since then.
        self.options, self.job = self._selection.applied_to(config)
        self.stamp_lead_s: float | None = None  # This is set while the camera's stamps lie in the future.
        self.last_backlog_arrival = -math.inf  # The last frame that a stall may have delayed arrived at this time.
        self.depth_memory = DepthMemory()
        self.finder = CameraFinder(name)
        self.statistics = CameraStatistics()
        self.latest: Answer | None = None  # This is the last answer that has a picture.
        self.waiting: deque[Frame] = deque()
        self.busy_since: float | None = None
        self._valid_count = 0  # This many of the waiting frames have no fault.
        self._dropped = 0

    @property
    def state(self) -> State:
        return self.statistics.state(self.config)

    @property
    def idle(self) -> bool:
        """Return whether no frame of this camera waits or is being searched."""
        return self.busy_since is None and not self.waiting

    @property
    def selection(self) -> list[str] | None:
        """Return the names of the models that the camera searches for, or None for all models."""
        return None if self.options.models is None else sorted(self.options.models)

    def configure(self, config: CameraConfig) -> None:
        """Apply reloaded settings. Selected models and counts stay, unless the configured ones have changed."""
        self._selection = self._selection.after_reload(self.config, config)
        self._shared_selection = self._shared_selection.after_reload(self.config, config)
        for controller, selection in self._controller_selections.items():
            self._controller_selections[controller] = selection.after_reload(self.config, config)
        self.config = config
        self.options, self.job = self._selection.applied_to(config)

    def select(self, selection: Selection, controller: str | None = None) -> None:
        """Apply a selection to the published results. `controller` identifies the robot or PLC that has made it."""
        if controller:
            self._controller_selections[controller] = selection
        else:
            self._shared_selection = selection
            self._controller_selections.clear()
        self._selection = selection
        self.options, self.job = selection.applied_to(self.config)

    def default_selection(self, controller: str | None) -> Selection:
        """Return the selection for a trigger that carries none. A controller never gets that of another."""
        return self._controller_selections.get(controller, self._shared_selection) if controller else self._selection

    def put(self, frame: Frame, backlogged: bool) -> None:
        """Queue a frame. Without a configured queue it replaces the waiting frame, and with a full queue it fails.

        Faulty frames wait too, so that their errors are published in order.
        """
        self.statistics.record_arrival(frame)
        if backlogged:
            self.last_backlog_arrival = frame.arrived
        elif frame.fault is None:  # A delay would hide that the camera's clock is ahead.
            self.stamp_lead_s = stamp_lead_s(frame, self.config)
        if frame.fault is None and self._valid_count >= max(self.config.queue, 1):
            if self.config.queue:
                frame.refuse(f"the queue of {self.config.queue} frames overflowed")
            else:
                self._dropped += self._valid_count
                self.waiting = deque(older for older in self.waiting if older.fault)
                self._valid_count = 0
        if frame.fault and len(self.waiting) - self._valid_count >= _MAX_WAITING_ERRORS:
            self._dropped += 1
        else:
            self._valid_count += frame.fault is None
            self.waiting.append(frame)

    def take(self) -> FrameTask:
        """Remove the oldest waiting frame from the queue, and return it as a task."""
        task = FrameTask(self, self.waiting.popleft(), self._dropped)
        self._valid_count -= task.frame.fault is None
        self._dropped = 0
        return task


@dataclass(slots=True)
class FrameTask:
    """A frame that a worker is to answer."""

    camera: CameraState
    frame: Frame
    dropped: int  # This many of the camera's frames were skipped since its previous task.


class Cameras:
    """All cameras, and the round-robin queue of those with a frame to search.

    Each camera has at most one frame in progress, so its results stay in order and no camera starves another.
    """

    def __init__(self, config: Config, workers: int) -> None:
        self._lock = threading.Lock()
        self._cameras: dict[str, CameraState] = {}
        self._ready: deque[CameraState] = deque()
        self.workers = workers  # This many frames may be searched at once.
        self._free_workers = workers
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Apply new settings, and forget the silent cameras that they do not list."""
        with self._lock:
            self._config = config
            for camera in self._removable():
                del self._cameras[camera.name]
            for name, settings in config.cameras.items():
                self._cameras.setdefault(name, CameraState(name, settings))
            for name, camera in self._cameras.items():
                camera.configure(config.camera(name))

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
            if camera.idle:
                self._ready.append(camera)
            camera.put(frame, backlogged)

    def take(self, finished: FrameTask | None = None) -> FrameTask | None:
        """Mark the task `finished` as done, if one is given, and return the next task that may start, or None."""
        with self._lock:
            if finished:
                self._free_workers += 1
                finished.camera.busy_since = None
                if finished.camera.waiting:
                    self._ready.append(finished.camera)
            if not (self._ready and self._free_workers):
                return None
            self._free_workers -= 1
            camera = self._ready.popleft()
            camera.busy_since = time.monotonic()
            return camera.take()

    def _add(self, name: str) -> CameraState:
        """Add a camera. At the limit, the longest silent unlisted camera makes room, or LineamentError is raised."""
        if len(self._cameras) >= self._config.limits.cameras:
            stale = max(self._removable(), key=lambda camera: camera.statistics.quiet_s(), default=None)
            if stale is None:
                raise LineamentError(f"the limit of {self._config.limits.cameras} cameras is reached")
            del self._cameras[stale.name]
        camera = self._cameras[name] = CameraState(name, self._config.camera(name))
        return camera

    def _removable(self) -> list[CameraState]:
        """Return the cameras that the configuration does not list and that are not sending."""
        unlisted = (camera for name, camera in self._cameras.items() if name not in self._config.cameras)
        return [camera for camera in unlisted if camera.idle and camera.state in ("silent", "waiting")]
