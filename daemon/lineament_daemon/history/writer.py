"""Writes the history on a thread of its own, so that neither a slow disk nor a full one delays a frame."""

from __future__ import annotations

import itertools
import sqlite3
import threading
import time
from collections import deque
from typing import NamedTuple

import structlog

from lineament.errors import LineamentError
from lineament_daemon.config.history import HistoryConfig
from lineament_daemon.history.pictures import FailurePicture
from lineament_daemon.history.records import Record
from lineament_daemon.history.store import HistoryStore

log = structlog.get_logger()

WRITE_PERIOD_S = 0.25  # Waiting records are written this often, so a crash loses at most those of this time.
MAX_UNWRITTEN_ROWS = 200_000  # While the disk fails, this many records and readings wait. Further ones are lost.
MAX_UNWRITTEN_PICTURE_BYTES = 128 << 20  # When the waiting frames and JPEGs take this much, records get no picture.
_RECORDS_PER_TRANSACTION = 500
_MAX_PRUNING_S = 0.1  # One round deletes old records for at most this long.


class _NewRecord(NamedTuple):
    """A record whose picture, if it has one, has not been drawn yet."""

    record: Record
    picture: FailurePicture | None


class HistoryWriter:
    """Takes records from any thread, and keeps them in memory until they are on the disk."""

    def __init__(self, config: HistoryConfig, faults: dict[str, str]) -> None:
        """Open the file, or raise LineamentError if it is not a history. A failing disk is reported in `faults`."""
        self.lost = 0  # This counts the records for which there was no room in memory.
        self._config = config
        self._faults = faults
        self._lock = threading.Lock()  # This guards the counts, and is never held while the disk is used.
        self._new: deque[_NewRecord] = deque()
        self._unwritten: deque[Record] = deque()
        self._unwritten_rows = 0
        self._picture_bytes = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        self._store: HistoryStore | None = None
        try:
            self._store = HistoryStore(config)
        except (sqlite3.Error, OSError) as error:  # A full disk must not keep the line from starting.
            self._report(error)

    def start(self) -> None:
        self._thread.start()

    def stop(self, wait_s: float) -> None:
        """Write the waiting records and close the file. Wait at most `wait_s` for that."""
        self._stopping.set()
        self._thread.join(wait_s)
        if unwritten := len(self._new) + len(self._unwritten):
            log.error("history records lost at the stop", count=unwritten)

    def add(self, record: Record, picture: FailurePicture | None = None) -> None:
        """Queue a record, and return at once."""
        with self._lock:
            if self._unwritten_rows >= MAX_UNWRITTEN_ROWS:
                self.lost += 1
                return
            if self._picture_bytes >= MAX_UNWRITTEN_PICTURE_BYTES:
                picture = None
            self._unwritten_rows += _row_count(record)
            self._picture_bytes += picture.image.nbytes if picture else 0
            self._new.append(_NewRecord(record, picture))

    def _run(self) -> None:
        logged_losses = 0
        stopping = False
        while not stopping:
            stopping = self._stopping.wait(WRITE_PERIOD_S)
            self._draw_pictures()
            try:
                self._write()
            except Exception as error:  # Whatever the cause, the records stay queued and the next round tries again.
                self._report(error)
                continue
            self._faults.pop("history", None)
            if self.lost > logged_losses:
                log.error("history records lost while the disk failed", count=self.lost - logged_losses)
                logged_losses = self.lost
        if self._store:
            self._store.close()

    def _draw_pictures(self) -> None:
        """Turn the frames of the new records into JPEGs, which releases the frames."""
        for _ in range(len(self._new)):
            record, picture = self._new.popleft()
            if picture:
                try:
                    record.jpeg = picture.as_jpeg()
                except Exception:  # The record matters more than its picture.
                    log.exception("history picture failed", camera=record.camera)
                with self._lock:
                    self._picture_bytes += len(record.jpeg or b"") - picture.image.nbytes
            self._unwritten.append(record)

    def _write(self) -> None:
        """Write all waiting records, and delete old ones."""
        if self._store and self._store.was_moved:
            self._store.close()
            self._store = None
        store = self._store = self._store or HistoryStore(self._config)
        try:
            while batch := list(itertools.islice(self._unwritten, _RECORDS_PER_TRANSACTION)):
                store.append(batch)
                with self._lock:
                    for _ in batch:
                        record = self._unwritten.popleft()
                        self._unwritten_rows -= _row_count(record)
                        self._picture_bytes -= len(record.jpeg or b"")
        finally:  # On a full disk, what expires makes room for new records.
            deadline = time.monotonic() + _MAX_PRUNING_S
            while store.prune_step() and time.monotonic() < deadline:
                pass

    def _report(self, error: Exception) -> None:
        """Make the daemon unhealthy until a later round succeeds."""
        cause = str(error) if isinstance(error, sqlite3.Error | OSError | LineamentError) else repr(error)
        consequence = (
            "records are being lost" if self._unwritten_rows >= MAX_UNWRITTEN_ROWS else "records wait in memory"
        )
        self._faults["history"] = f"the history {self._config.file} cannot be written ({cause}); {consequence}"


def _row_count(record: Record) -> int:
    return 1 + len(record.readings)
