"""Keeps the last seconds of frames in memory, and saves them on request or when a result gives a cause."""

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
from lineament_daemon.recording.causes import CauseDetector
from lineament_daemon.recording.file import Entry
from lineament_daemon.recording.folder import REQUEST_CAUSE, RecordingFolder
from lineament_daemon.recording.ring_buffer import RingBuffer, newest_within

if TYPE_CHECKING:
    from lineament_daemon.control.operations import Operations

log = structlog.get_logger()

MAX_NOTE_CHARACTERS = 1000  # A `save` request's note may be this long.
MAX_SAVE_S = 86_400  # A `save` request may ask for this many seconds.
_STOP_WAIT_S = 0.8  # When the daemon stops, it waits this long for unfinished saves.


class Recorder:
    """Buffers frames and saves recordings. The workers only store references, and one other thread writes the files."""

    def __init__(self, config: RecorderConfig, faults: dict[str, str] | None = None) -> None:
        """Create the folder. A failed save is reported in `faults` until another save succeeds."""
        self._faults = {} if faults is None else faults
        self._memory_bytes = config.memory_mb << 20
        self._ring = RingBuffer(config.seconds, self._memory_bytes)
        self._causes = CauseDetector(config.save_on)
        self._folder = RecordingFolder(config.folder, config.quota_mb << 20)
        self._writer = ThreadPoolExecutor(1, "recorder")
        self._lock = threading.Lock()
        self._unwritten_bytes = 0
        # Each camera maps to the arrival time of its last frame that was saved for a cause.
        self._saved_until: dict[str, float] = {}

    def observe(self, answer: Answer) -> None:
        """Buffer an answered frame. If its result gives a cause, save the camera's frames that are not saved yet."""
        frame = answer.frame
        camera = answer.frame.camera or ""
        entry = Entry(frame, answer.message)
        with self._lock:
            earlier = []
            if cause := self._causes.new_cause(camera, answer.result, frame.arrived, time.monotonic() - frame.arrived):
                since = self._saved_until.get(camera, -math.inf)
                earlier = [buffered for buffered in self._ring.entries(camera) if buffered.frame.arrived > since]
            if not frame.fault:  # A faulty frame has no pixels.
                self._ring.add(camera, entry)
            if cause and (entries := earlier if frame.fault else [*earlier, entry]):
                try:
                    self._queue_save(entries, cause, camera)
                except LineamentError as error:
                    self._report_failure(error, cause, camera)
                else:
                    self._saved_until[camera] = frame.arrived

    def save(self, camera: str | None, seconds: float | None, note: str, latest: list[Answer]) -> Future[Map]:
        """Start saving the last `seconds` of one camera or of all, and return the future reply.

        `latest` has each camera's last answer, because a client can read a result before `observe` has seen it.
        """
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
            entries = sorted(
                (entry for entry in entries if entry.frame.arrived >= since), key=lambda entry: entry.frame.arrived
            )
            if not entries:
                raise LineamentError(f"no such frame{f' of camera {camera!r}' if camera else ''} is in memory")
            return self._queue_save(entries, REQUEST_CAUSE, camera, note)

    def drained(self) -> Future[None]:
        """Return a future that is done when all the saves that wait now are written."""
        return self._writer.submit(lambda: None)

    def _queue_save(self, entries: list[Entry], cause: str, camera: str | None, note: str = "") -> Future[Map]:
        """Pass entries to the writing thread, and return the future reply.

        Unwritten saves may take as much memory again as the ring buffer. Beyond that, a save holds only its last frame,
        and beyond twice that it is refused.
        """
        if self._unwritten_bytes > 2 * self._memory_bytes:
            raise LineamentError("the disk is still busy with earlier recordings")
        entries = newest_within(entries, self._memory_bytes - self._unwritten_bytes) or entries[-1:]
        size = sum(entry.size for entry in entries)
        self._unwritten_bytes += size

        def write() -> Map:
            try:
                saved = self._folder.save(entries, cause, camera, note)
            except Exception as error:
                self._report_failure(error, cause, camera)
                raise
            else:
                self._faults.pop("recorder", None)
                return saved
            finally:
                with self._lock:
                    self._unwritten_bytes -= size

        return self._writer.submit(write)

    def _report_failure(self, error: Exception, cause: str, camera: str | None) -> None:
        """Log a failed save, and report it as a fault."""
        self._faults["recorder"] = f"the last recording was not saved: {error}"
        log.error("recording not saved", camera=camera, cause=cause, error=str(error))


@asynccontextmanager
async def recording(
    config: RecorderConfig, operations: Operations, cameras: Cameras, observers: AnswerObservers, faults: dict[str, str]
) -> AsyncIterator[None]:
    """Run the recorder and answer `save` requests while the context is open."""
    recorder = Recorder(config, faults)

    async def save(request: Request) -> Map:
        camera = request.text("camera")
        seconds = request.number("seconds", 0, MAX_SAVE_S)
        note = request.text("note") or ""
        request.refuse_other_keys()
        if len(note) > MAX_NOTE_CHARACTERS:
            raise LineamentError(f"a note may have {MAX_NOTE_CHARACTERS:,} characters")
        latest = [each.latest for each in cameras.all() if each.latest]
        return await asyncio.shield(asyncio.wrap_future(recorder.save(camera, seconds, note, latest)))

    operations.register("save", save)
    try:
        with observers.registered(recorder.observe):
            yield
    finally:
        await asyncio.wait([asyncio.wrap_future(recorder.drained())], timeout=_STOP_WAIT_S)
