"""Collects the daemon's health for the `status` operation, for heartbeats and for the log."""

from __future__ import annotations

import os
import time
from importlib.metadata import version

import structlog

from lineament_daemon.config.recipes import named_models
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.camera_statistics import State
from lineament_daemon.pipeline.cameras import Cameras, CameraState
from lineament_daemon.pipeline.live_library import MAX_NAMED_MODELS
from lineament_daemon.pipeline.pipeline import Pipeline
from lineament_daemon.protocol import VERSION, Map
from lineament_daemon.transport.frame_receiver import FrameReceiver

log = structlog.get_logger()

# These camera states are problems, and are described with these words.
_STATE_PROBLEMS: dict[State, str] = {
    "silent": "is silent",
    "frozen": "repeats the same frame",
    "failing": "gets only errors",
}


class Health:
    """Reads the state of the cameras, the library and the pipeline, and reports what is wrong."""

    def __init__(self, setup: ActiveSetup, cameras: Cameras, receiver: FrameReceiver, pipeline: Pipeline) -> None:
        # Other parts of the daemon keep their current fault here, under their own name.
        self.faults: dict[str, str] = {}
        self.version = version("lineament")
        self._setup = setup
        self._cameras = cameras
        self._receiver = receiver
        self._pipeline = pipeline
        self._logged: set[str] = set()

    def uptime_s(self) -> float:
        return time.monotonic() - self._pipeline.started

    def refused_messages(self) -> int:
        """Return the number of received messages that belonged to no camera."""
        return self._pipeline.refused

    def problems(self) -> list[str]:
        """Return a description of each current problem. The daemon is healthy when there is none."""
        cameras = self._cameras.all()
        library = self._setup.library
        problems = [
            self._pipeline.stall_reason(),
            library.fault,
            *self._pipeline.source_problems(),
            *self.faults.values(),
            *self._cameras.lines.faults.copy().values(),
            *library.lacking.values(),
        ]
        if not library.snapshot.names:
            problems.append(f"the library {library.path} has no model yet")
        unusable = library.snapshot.unusable
        problems += unusable[:MAX_NAMED_MODELS]
        if len(unusable) > MAX_NAMED_MODELS:
            problems.append(f"{len(unusable)} models in all cannot be used")
        if not cameras and 0 < self._setup.config.defaults.silent_after_s < self.uptime_s():
            problems.append("no camera has sent a frame")
        for camera in cameras:
            if state_problem := _STATE_PROBLEMS.get(camera.state):
                problems.append(f"camera {camera.name} {state_problem}")
            if camera.link.problem and camera.state != "waiting":
                problems.append(f"camera {camera.name}: {camera.link.problem}")
            if camera.line.queue.belt_is_ambiguous:
                problems.append(
                    f"camera {camera.name} offers no parts, because several belt speeds fit its identical parts: "
                    "leave a gap on the belt, change its speed, or set job.conveyor.mm_per_count"
                )
            setup = camera.line.setup
            if setup.recipe.fault:
                problems.append(f"camera {camera.name}: {setup.recipe.fault}")
            named = frozenset(named_models(setup.options, setup.job)).difference(library.lacking)
            if missing := library.snapshot.missing_models(named):
                problems.append(
                    f"camera {camera.name} looks for {', '.join(missing[:MAX_NAMED_MODELS])}, which the library lacks"
                )
        return [problem for problem in problems if problem]

    def heartbeat(self) -> Map:
        """Return the heartbeat message."""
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
        """Return the reply to `status`: the heartbeat, with details of the library, the connections and the cameras."""
        library = self._setup.library
        snapshot = library.snapshot
        return self.heartbeat() | {
            "version": self.version,
            "pid": os.getpid(),
            "workers": self._cameras.workers,
            "worker_processes": self._pipeline.processes.report(),
            "library": {
                "path": str(library.path),
                "models": len(snapshot.names),
                "revision": snapshot.revision,
            },
            "frames": self._receiver.connections(),
            "refused": self.refused_messages(),
            "cameras": {camera.name: _camera_status(camera) for camera in self._cameras.all()},
        }

    def log_changes(self, problems: list[str]) -> None:
        """Log the problems that have appeared or gone since the last call."""
        for problem in set(problems) - self._logged:
            log.warning("problem", problem=problem)
        for problem in self._logged.difference(problems):
            log.info("recovered", problem=problem)
        self._logged = set(problems)


def _camera_status(camera: CameraState) -> Map:
    """Return one camera's entry in the reply to `status`."""
    latest = camera.latest
    return {
        "state": camera.state,
        "size": latest.image.shape[1::-1] if latest and latest.image is not None else None,
        "models": camera.selection,
        "waiting": len(camera.waiting),
        "trigger": camera.link.trigger,
        **camera.line.report(),
        **camera.statistics.report(),
    }
