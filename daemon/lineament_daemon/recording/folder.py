"""The folder that the daemon saves into, and its quota."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import structlog

from lineament.errors import LineamentError
from lineament_daemon.protocol import Map
from lineament_daemon.recording.file import Entry, RecordingWriter
from lineament_daemon.recording.ring_buffer import newest_within

log = structlog.get_logger()

REQUEST_CAUSE = "request"  # A recording that a client asked for has this cause.
# Only files with such a name were saved by the daemon.
_RECORDING_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-(?P<cause>[a-z]+)(-[\w-]+)?\.mcap")
_MAX_CAMERA_CHARACTERS = 40  # A file name holds at most this much of a camera's name.


class RecordingFolder:
    """Saves recordings within a quota. Only files with the daemon's own names are counted, or ever deleted."""

    def __init__(self, path: Path, quota_bytes: int) -> None:
        self._path = path
        self._quota_bytes = quota_bytes
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LineamentError(f"cannot make recorder.folder {path}: {error.strerror}") from None
        if not os.access(path, os.W_OK | os.X_OK):
            raise LineamentError(f"cannot write in recorder.folder {path}")

    def save(self, entries: list[Entry], cause: str, camera: str | None, note: str = "") -> Map:
        """Write the newest entries that fit the quota to a new file, and return its path and frame count."""
        entries = newest_within(entries, self._quota_bytes)
        if not entries:
            raise LineamentError("one frame is larger than recorder.quota_mb")
        self._path.mkdir(parents=True, exist_ok=True)
        self._make_room(sum(entry.size for entry in entries))
        label = ""
        if camera:
            label = "-" + re.sub(r"[^\w-]", "_", camera, flags=re.ASCII)[:_MAX_CAMERA_CHARACTERS]
        path = self._path / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{cause}{label}.mcap"
        with RecordingWriter(path, cause=cause, note=note) as writer:
            for entry in entries:
                writer.write(entry)
        log.info("recording saved", camera=camera, cause=cause, file=str(path), frames=len(entries))
        return {"file": str(path), "frames": len(entries)}

    def _make_room(self, needed_bytes: int) -> None:
        """Delete the oldest recordings until `needed_bytes` fit the quota. Requested recordings are deleted last."""
        files = []
        for name in os.listdir(self._path):  # noqa: PTH208 - thousands of Paths would keep the interpreter busy
            if match := _RECORDING_NAME.fullmatch(name):
                with suppress(FileNotFoundError):  # Another program is moving the file away.
                    files.append((match["cause"] == REQUEST_CAUSE, name, os.lstat(f"{self._path}/{name}").st_size))
        excess_bytes = needed_bytes + sum(size for *_, size in files) - self._quota_bytes
        for _, name, size in sorted(files):
            if excess_bytes <= 0:
                break
            (self._path / name).unlink(missing_ok=True)
            log.info("recording deleted for the quota", file=name)
            excess_bytes -= size
