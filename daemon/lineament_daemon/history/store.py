"""Adds records to the history's file, and deletes those that are too old or too many."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from lineament_daemon.config.history import HistoryConfig
from lineament_daemon.history.file import open_for_writing, read_value, used_bytes
from lineament_daemon.history.records import GaugeDefinition, Record

MAX_PICTURE_SHARE = 0.5  # In a full history, the oldest pictures go first while they take more than this share.
_RECORDS_PER_DELETION = 500  # Deleting in small transactions keeps the write-ahead log small.
_PICTURES_PER_DELETION = 5
_PAGES_PER_SHRINK = 500  # One transaction returns this many free pages to the disk.
_SAME_FRAME_MS = 1000  # Two records of one frame differ in time by much less than this.
_DAY_MS = 86_400_000


class HistoryStore:
    """The writing connection to a history. Only one thread at a time may use it.

    Methods raise sqlite3.Error or OSError when the disk fails. Nothing is then changed, and they may be called again.
    """

    def __init__(self, config: HistoryConfig) -> None:
        self._config = config
        self._connection = open_for_writing(config.file)
        self._inode = config.file.stat().st_ino

    def close(self) -> None:
        """Close the file, and leave it complete without its log, so that it can be copied or read from anywhere."""
        with closing(self._connection), suppress(sqlite3.Error, OSError):
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if not self.was_moved:
                self._connection.execute("PRAGMA journal_mode = DELETE")

    @property
    def was_moved(self) -> bool:
        """Return whether the file was deleted, moved or replaced since it was opened."""
        return not self._config.file.exists() or self._config.file.stat().st_ino != self._inode

    def append(self, records: Iterable[Record]) -> None:
        """Add the records in one transaction."""
        gauge_ids: dict[GaugeDefinition, int] = {}
        with self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            for record in records:
                if record.replaces_unrequested:
                    _delete_unrequested(connection, record)
                record_id = _insert_record(connection, record)
                for part, gauge, value, passed in record.readings:
                    if gauge not in gauge_ids:
                        gauge_ids[gauge] = _gauge_id(connection, gauge)
                    row = record_id, part, gauge_ids[gauge], value, passed
                    connection.execute("INSERT INTO readings VALUES (?, ?, ?, ?, ?)", row)
                if record.jpeg:
                    connection.execute(
                        "INSERT INTO pictures VALUES (?, ?, ?)", (record_id, len(record.jpeg), record.jpeg)
                    )

    def prune_step(self) -> bool:
        """Delete a little of what exceeds the configured days or size. Return whether there was any such thing."""
        connection, max_bytes = self._connection, self._config.size_mb << 20
        cutoff_ms = round(time.time() * 1000 - self._config.days * _DAY_MS)
        expired = f"SELECT id FROM records WHERE time_ms < {cutoff_ms} ORDER BY time_ms LIMIT {_RECORDS_PER_DELETION}"
        if read_value(connection, expired):
            statement = f"DELETE FROM records WHERE id IN ({expired})"
        elif used_bytes(connection) > max_bytes:
            if read_value(connection, "SELECT sum(size) FROM pictures") > MAX_PICTURE_SHARE * max_bytes:
                oldest = f"SELECT record FROM pictures ORDER BY record LIMIT {_PICTURES_PER_DELETION}"
                statement = f"DELETE FROM pictures WHERE record IN ({oldest})"
            else:
                oldest = f"SELECT id FROM records ORDER BY id LIMIT {_RECORDS_PER_DELETION}"
                statement = f"DELETE FROM records WHERE id IN ({oldest})"
        elif read_value(connection, "PRAGMA page_count") * read_value(connection, "PRAGMA page_size") > max_bytes:
            connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_SHRINK})")
            return True
        else:
            return False
        with connection:
            return connection.execute(statement).rowcount > 0


def _insert_record(connection: sqlite3.Connection, record: Record) -> int | None:
    """Insert a row into `records`, and return its id."""
    reasons = json.dumps(record.reasons, ensure_ascii=False) if record.reasons else None
    seq = record.seq if record.seq is None or record.seq < 2**63 else None  # SQLite's integers are signed.
    texts = record.camera, record.recipe, record.serial, record.model, record.verdict, reasons
    statement = (
        "INSERT INTO records (time_ms, kind, seq, camera, recipe, serial, model, verdict, reasons)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    )
    # A request in JSON may hold half of a surrogate pair, which SQLite would refuse along with the whole transaction.
    storable = (text and text.encode(errors="replace").decode() for text in texts)
    return connection.execute(statement, (record.time_ms, record.kind, seq, *storable)).lastrowid


def _delete_unrequested(connection: sqlite3.Connection, record: Record) -> None:
    """Delete the record that the same frame got before a request claimed it."""
    connection.execute(
        "DELETE FROM records WHERE time_ms BETWEEN ? AND ?"
        " AND kind = 'trigger' AND camera = ? AND seq = CAST(? AS INTEGER) AND serial IS NULL",
        (record.time_ms - _SAME_FRAME_MS, record.time_ms + _SAME_FRAME_MS, record.camera, str(record.seq)),
    )


def _gauge_id(connection: sqlite3.Connection, gauge: GaugeDefinition) -> int:
    """Return the id of a gauge with these limits, and add it if it is new."""
    query = "SELECT id FROM gauges WHERE model = ? AND name = ? AND unit = ? AND low IS ? AND high IS ?"
    insertion = "INSERT INTO gauges VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id"
    return read_value(connection, query, *gauge) or read_value(connection, insertion, *gauge)
