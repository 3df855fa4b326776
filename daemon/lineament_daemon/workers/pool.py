"""The daemon's side of its worker processes.

A worker only makes the daemon faster. While one is starting, loading or dead, or its models differ from the daemon's,
the daemon searches the frame itself. Each reply carries the camera's tracks, so nothing is lost with a worker.
"""

from __future__ import annotations

import math
import os
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import structlog

from lineament_daemon.core_adapter import AVAILABLE_CORES, Grey
from lineament_daemon.protocol import Map
from lineament_daemon.workers.messages import Channel, LoadRequest, SearchReply, SearchRequest

log = structlog.get_logger()

# Sending a frame to another process takes time. It is done only while this many of the last searches have overlapped.
MIN_OVERLAPS = 10
RECENT_SEARCHES = 100
RETRY_S = 10.0  # A worker that has died, or could not load the models, is tried again after this time.
_MAX_CAMERAS = 256  # A worker that has served more cameras than this forgets them all.
_RELEASE = version("lineament")  # This is read at the daemon's start, because the files may be upgraded later.
# With these options, nothing is imported from the current folder, and a crash is traced.
_WORKER_COMMAND = (sys.executable, "-P", "-X", "faulthandler", "-m", "lineament_daemon.workers")


class WorkerProcess:
    """One worker process, which starts when it is first needed. Only one thread at a time may use it."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.frames = 0  # The running process has searched this many frames.
        self.one_core = False
        self._loaded: LoadRequest | None = None
        self._attempted: LoadRequest | None = None
        self._retry_at = 0.0  # No load of `_attempted` starts before this time. It is infinite while a load runs.
        self._cameras: dict[str, dict[str, Any]] = {}  # The process has these values for each camera.

    def is_ready(self, models: LoadRequest) -> bool:
        """Return whether the process has these models. If not, have it load them in the background."""
        if self._retry_at == math.inf:
            return False
        if self._loaded is not models and (self._attempted is not models or time.monotonic() >= self._retry_at):
            self._loaded, self._attempted, self._retry_at = None, models, math.inf
            threading.Thread(target=self._load, args=[models], daemon=True).start()
            return False
        return self._loaded is models

    def search(self, camera: str, image: Grey, time_ns: int | None, context: Mapping[str, Any]) -> SearchReply | None:
        """Search a picture with the given values of `CameraContext`. Return None if that fails for any reason."""
        if forget_cameras := len(self._cameras) > _MAX_CAMERAS:
            self._cameras.clear()
        known = self._cameras.pop(camera, {})
        changes = {name: value for name, value in context.items() if name not in known or known[name] is not value}
        try:
            self._channel.picture(image.shape)[:] = image
            self._channel.send(SearchRequest(camera, image.shape, time_ns, self.one_core, changes, forget_cameras))
            reply: SearchReply | None = self._channel.receive()
        except (EOFError, OSError) as error:
            self._end(error)
            self._retry_at = time.monotonic() + RETRY_S
            return None
        self._cameras[camera] = {**context, "tracks": reply.tracks} if reply else {}
        self.frames += reply is not None
        return reply

    def _load(self, models: LoadRequest) -> None:
        try:
            if self.process is None:
                self._start()
            self._channel.send(models)
            if refusal := self._channel.receive():
                log.info("a worker process has not loaded the models", cause=refusal)
            else:
                self._loaded = models
        except (EOFError, OSError) as error:
            self._end(error)
        finally:
            self._retry_at = time.monotonic() + RETRY_S

    def _start(self) -> None:
        """Start the process. It has its own process group, so that Ctrl-C in a terminal reaches only the daemon."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            descriptors = theirs.fileno(), os.memfd_create("lineament-frame")
            self._channel = Channel(ours.detach(), descriptors[1])
            command = [*_WORKER_COMMAND, _RELEASE, *map(str, descriptors)]
            try:
                self.process = subprocess.Popen(command, pass_fds=descriptors, process_group=0)
            except OSError:
                self._channel.close()
                raise
        log.info("worker process started", pid=self.process.pid)

    def _end(self, error: Exception) -> None:
        """Clean up after a process that has died, cannot be reached, or could not be started."""
        exit_code = None
        if self.process:
            self.process.kill()
            exit_code = self.process.wait()
            self._channel.close()
        log.warning("a worker process failed, and the daemon searches instead", error=repr(error), exit_code=exit_code)
        self.process, self.frames, self._loaded, self._cameras = None, 0, None, {}


class WorkerPool:
    """Decides whether a search goes to a worker process. A single camera is served fastest without one."""

    def __init__(self, count: int) -> None:
        self._workers = [WorkerProcess() for _ in range(count)]
        self._overlaps: deque[bool] = deque(maxlen=RECENT_SEARCHES)

    def choose(self, number: int, searches: int, models: LoadRequest) -> WorkerProcess | None:
        """Return the worker with this number if it is to search. `searches` are in progress, including this one."""
        self._overlaps.append(searches > 1)
        worker = self._workers[number]
        if self._overlaps.count(True) < MIN_OVERLAPS or not worker.is_ready(models):
            return None
        worker.one_core = 2 * searches > AVAILABLE_CORES
        return worker

    def report(self) -> list[Map]:
        """Return the id of each running process and the number of frames that it has searched."""
        return [{"pid": process.pid, "frames": each.frames} for each in self._workers if (process := each.process)]
