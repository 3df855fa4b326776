"""Keeps the last seconds in memory, and saves them on request or for a cause."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import structlog

from lineament.errors import LineamentError
from lineament_daemon.config.recorder import RecorderConfig
from lineament_daemon.control.requests import Request
from lineament_daemon.pipeline.answers import Answer
from lineament_daemon.pipeline.cameras import Cameras
from lineament_daemon.pipeline.observers import AnswerObservers
from lineament_daemon.protocol import Map
from lineament_daemon.recording.causes import Causes
from lineament_daemon.recording.file import Entry
from lineament_daemon.recording.folder import REQUEST, Folder
from lineament_daemon.recording.ring_buffer import RingBuffer, newest_within

if TYPE_CHECKING:
    from lineament_daemon.control.operations import Operations

log = structlog.get_logger()

MAX_NOTE_CHARACTERS = 1000
_LAST_SAVE_S = 0.8  # how long a stop waits for the disk


class Recorder:
    """A searching thread only files references here. One other thread does all that touches the disk."""

    def __init__(self, config: RecorderConfig, faults: dict[str, str] | None = None) -> None:
        """A save that fails stands in `faults` until one succeeds."""
        self._faults = {} if faults is None else faults
        self._memory_bytes = config.memory_mb << 20
        self._ring, self._causes = RingBuffer(config.seconds, self._memory_bytes), Causes(config.save_on)
        self._folder = Folder(config.folder, config.quota_mb << 20)
        self._writer = ThreadPoolExecutor(1, "recorder")
        self._lock = threading.Lock()
        self._unwritten_bytes = 0
        self._saved_until: dict[str, float] = {}  # by camera: the arrival of the last frame saved for a cause

    def observe(self, answer: Answer) -> None:
        frame, camera = answer.frame, answer.frame.camera or ""
        entry = Entry(frame, answer.message)
        with self._lock:
            earlier = []
            if cause := self._causes.news(camera, answer.result, frame.arrived, time.monotonic() - frame.arrived):
                since = self._saved_until.get(camera, -math.inf)
                earlier = [held for held in self._ring.entries(camera) if held.frame.arrived > since]
            if not frame.fault:  # else it has no pixels
                self._ring.add(camera, entry)
            if cause and (entries := earlier if frame.fault else [*earlier, entry]):
                try:
                    self._queue(entries, cause, camera)
                except LineamentError as error:
                    self._failed(error, cause, camera)
                else:
                    self._saved_until[camera] = frame.arrived

    def save(self, camera: str | None, seconds: float | None, note: str, latest: list[Answer]) -> Future[Map]:
        """`latest` has each camera's last answer, which a client can have read before it was observed here."""
        with self._lock:
            entries = self._ring.entries(camera)
            newest = {entry.frame.camera: entry.frame.arrived for entry in entries}
            entries += [
                Entry(answer.frame, answer.message)
                for answer in latest
                if camera in (None, answer.frame.camera)
                and answer.frame.arrived > newest.get(answer.frame.camera, -math.inf)
            ]
            since = -math.inf if seconds is None else time.monotonic() - seconds
            entries = sorted((one for one in entries if one.frame.arrived >= since), key=lambda one: one.frame.arrived)
            if not entries:
                raise LineamentError(f"no such frame{f' of camera {camera!r}' if camera else ''} is in memory")
            return self._queue(entries, REQUEST, camera, note)

    def drained(self) -> Future[None]:
        """Done when all that waits now is written."""
        return self._writer.submit(lambda: None)

    def _queue(self, entries: list[Entry], cause: str, camera: str | None, note: str = "") -> Future[Map]:
        """What waits for the disk may fill the ring's memory once more. Behind that, a save is just its last frame."""
        if self._unwritten_bytes > 2 * self._memory_bytes:
            raise LineamentError("the disk is still busy with earlier recordings")
        entries = newest_within(entries, self._memory_bytes - self._unwritten_bytes) or entries[-1:]
        size = sum(entry.size for entry in entries)
        self._unwritten_bytes += size

        def write() -> Map:
            try:
                saved = self._folder.save(entries, cause, camera, note)
            except Exception as error:
                self._failed(error, cause, camera)
                raise
            else:
                self._faults.pop("recorder", None)
                return saved
            finally:
                with self._lock:
                    self._unwritten_bytes -= size

        return self._writer.submit(write)

    def _failed(self, error: Exception, cause: str, camera: str | None) -> None:
        self._faults["recorder"] = f"the last recording was not saved: {error}"
        log.error("recording not saved", camera=camera, cause=cause, error=str(error))


@asynccontextmanager
async def recording(
    config: RecorderConfig, operations: Operations, cameras: Cameras, observers: AnswerObservers, faults: dict[str, str]
) -> AsyncIterator[None]:
    recorder = Recorder(config, faults)

    async def save(request: Request) -> Map:
        camera, seconds, note = request.text("camera"), request.number("seconds", 0, 86_400), request.text("note") or ""
        request.refuse_other_keys()
        if len(note) > MAX_NOTE_CHARACTERS:
            raise LineamentError(f"a note may have {MAX_NOTE_CHARACTERS:,} characters")
        latest = [each.latest for each in cameras.all() if each.latest]
        return await asyncio.shield(asyncio.wrap_future(recorder.save(camera, seconds, note, latest)))

    operations.offer("save", save)
    try:
        with observers.registered(recorder.observe):
            yield
    finally:
        await asyncio.wait([asyncio.wrap_future(recorder.drained())], timeout=_LAST_SAVE_S)
