"""What the daemon says of itself: in `status`, in heartbeats and in the log."""

from __future__ import annotations

import os
import time
from importlib.metadata import version

import structlog

from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.camera_statistics import State
from lineament_daemon.pipeline.cameras import Cameras, CameraState
from lineament_daemon.pipeline.pipeline import Pipeline
from lineament_daemon.protocol import VERSION, Map
from lineament_daemon.transport.frame_receiver import Inlet

log = structlog.get_logger()

_COMPLAINTS: dict[State, str] = {
    "silent": "is silent",
    "frozen": "repeats the same frame",
    "failing": "gets only errors",
}


class Health:
    def __init__(self, setup: ActiveSetup, cameras: Cameras, inlet: Inlet, pipeline: Pipeline) -> None:
        self.faults: dict[str, str] = {}  # other parts of the daemon keep their present trouble here, under their name
        self.version = version("lineament")
        self._setup, self._cameras, self._inlet, self._pipeline = setup, cameras, inlet, pipeline
        self._logged: set[str] = set()

    def uptime_s(self) -> float:
        return time.monotonic() - self._pipeline.started

    def refused_messages(self) -> int:
        """Return the number of received messages that belonged to no camera."""
        return self._pipeline.refused

    def problems(self) -> list[str]:
        """All that is wrong now. With none, the daemon is healthy."""
        cameras, library = self._cameras.all(), self._setup.library
        problems = [self._pipeline.stall(), library.fault, *self.faults.values()]
        if not cameras and 0 < self._setup.config.defaults.silent_after_s < self.uptime_s():
            problems.append("no camera has sent a frame")
        for camera in cameras:
            if complaint := _COMPLAINTS.get(camera.state):
                problems.append(f"camera {camera.name} {complaint}")
            if lacking := library.catalogue.lacks(camera.options.models):
                problems.append(f"camera {camera.name} looks for {', '.join(lacking[:5])}, which the library lacks")
        return [problem for problem in problems if problem]

    def heartbeat(self) -> Map:
        problems = self.problems()
        return {
            "v": VERSION,
            "time_ns": time.time_ns(),
            "uptime_s": self.uptime_s(),
            "healthy": not problems,
            "problems": problems,
            "cameras": {camera.name: {"state": camera.state} for camera in self._cameras.all()},
        }

    def status(self) -> Map:
        library = self._setup.library
        catalogue = library.catalogue
        return self.heartbeat() | {
            "version": self.version,
            "pid": os.getpid(),
            "workers": self._cameras.workers,
            "library": {
                "path": str(library.path),
                "models": len(catalogue.names),
                "revision": catalogue.revision,
            },
            "frames": self._inlet.connections(),
            "refused": self.refused_messages(),
            "cameras": {camera.name: _camera_status(camera) for camera in self._cameras.all()},
        }

    def log_changes(self, problems: list[str]) -> None:
        for problem in set(problems) - self._logged:
            log.warning("problem", problem=problem)
        for problem in self._logged.difference(problems):
            log.info("recovered", problem=problem)
        self._logged = set(problems)


def _camera_status(camera: CameraState) -> Map:
    latest = camera.latest
    return {
        "state": camera.state,
        "size": latest.image.shape[::-1] if latest and latest.image is not None else None,
        "models": camera.selection,
        "waiting": len(camera.waiting),
        **camera.vitals.report(),
    }
