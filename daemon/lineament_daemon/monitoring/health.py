"""What the daemon says of itself: in `status`, in heartbeats and in the log."""

from __future__ import annotations

import os
import time
from importlib.metadata import version

import structlog

from lineament_daemon.pipeline.camera_statistics import State
from lineament_daemon.pipeline.cameras import CameraState
from lineament_daemon.pipeline.pipeline import Pipeline
from lineament_daemon.protocol import VERSION, Map

log = structlog.get_logger()

_COMPLAINTS: dict[State, str] = {
    "silent": "is silent",
    "frozen": "repeats the same frame",
    "failing": "gets only errors",
}


class Health:
    def __init__(self, pipeline: Pipeline) -> None:
        self.faults: dict[str, str] = {}  # other parts of the daemon keep their present trouble here, under their name
        self.version = version("lineament")
        self._pipeline = pipeline
        self._logged: set[str] = set()

    def problems(self) -> list[str]:
        """All that is wrong now. With none, the daemon is healthy."""
        pipeline = self._pipeline
        cameras, library = pipeline.cameras.all(), pipeline.library
        problems = [pipeline.stall(), library.fault, *self.faults.values()]
        if not cameras and 0 < pipeline.config.defaults.silent_after_s < time.monotonic() - pipeline.started:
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
            "uptime_s": time.monotonic() - self._pipeline.started,
            "healthy": not problems,
            "problems": problems,
            "cameras": {camera.name: {"state": camera.state} for camera in self._pipeline.cameras.all()},
        }

    def status(self) -> Map:
        pipeline, catalogue = self._pipeline, self._pipeline.library.catalogue
        return self.heartbeat() | {
            "version": self.version,
            "pid": os.getpid(),
            "workers": pipeline.workers,
            "library": {
                "path": str(pipeline.library.path),
                "models": len(catalogue.names),
                "revision": catalogue.revision,
            },
            "frames": pipeline.inlet.connections(),
            "refused": pipeline.refused,
            "cameras": {camera.name: _camera_status(camera) for camera in pipeline.cameras.all()},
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
