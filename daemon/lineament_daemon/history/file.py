"""Opens the history's SQLite file. docs/history.md describes its tables."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from lineament.errors import LineamentError

FORMAT_VERSION = 1  # This changes whenever the tables do.
APPLICATION_ID = int.from_bytes(b"LnHi")  # This marks the file as a Lineament history.
FAILED = "verdict IN ('fail', 'error')"  # A query must use these very words, or SQLite ignores the index of failures.
_LOCK_WAIT_S = 1.0  # A statement waits this long for another program's lock.
_MAX_LOG_BYTES = 16 << 20  # The write-ahead log is cut back to this size after a long reader has let it grow.

_TABLES = f"""
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time_ms INTEGER NOT NULL,
    kind TEXT NOT NULL,
    camera TEXT NOT NULL,
    seq INTEGER,
    recipe TEXT,
    serial TEXT,
    model TEXT,
    verdict TEXT,
    reasons TEXT
);
CREATE INDEX records_by_time ON records (time_ms);
CREATE INDEX failures_by_time ON records (time_ms) WHERE {FAILED};
CREATE INDEX records_by_serial ON records (serial, time_ms) WHERE serial IS NOT NULL;
CREATE TABLE gauges (
    id INTEGER PRIMARY KEY,
    model TEXT NOT NULL,
    name TEXT NOT NULL,
    unit TEXT NOT NULL,
    low REAL,
    high REAL
);
CREATE INDEX gauges_by_name ON gauges (model, name);
CREATE TABLE readings (
    record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
    part INTEGER NOT NULL,
    gauge INTEGER NOT NULL,
    value REAL,
    passed INTEGER NOT NULL,
    PRIMARY KEY (record, part, gauge)
) WITHOUT ROWID;
CREATE TABLE pictures (
    record INTEGER PRIMARY KEY REFERENCES records ON DELETE CASCADE,
    size INTEGER NOT NULL,
    jpeg BLOB NOT NULL
);
CREATE INDEX pictures_by_size ON pictures (size);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
"""


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Open a history, and create it if the file is missing or empty.

    Raises LineamentError for a file of another kind or format, and sqlite3.Error or OSError if the disk fails.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        connection = sqlite3.connect(path, timeout=_LOCK_WAIT_S, check_same_thread=False)
        undo.callback(connection.close)
        if not _check_format(connection, path):
            connection.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE; {_TABLES} COMMIT;")
        # With a write-ahead log, no reader delays the writer. Full synchronisation makes a commit outlast a power cut.
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
            f"PRAGMA journal_size_limit = {_MAX_LOG_BYTES};"
        )
        undo.pop_all()
    return connection


@contextmanager
def open_for_reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a read-only connection that sees one state of the history. Every failure becomes a LineamentError."""
    if not path.is_file():
        raise LineamentError(f"there is no history {path}")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", _LOCK_WAIT_S, uri=True)) as connection:
            connection.execute("BEGIN")
            if not _check_format(connection, path):
                raise LineamentError(f"the history {path} is empty")
            yield connection
    except (sqlite3.Error, UnicodeError) as error:
        raise LineamentError(f"cannot read the history {path}: {error}") from error


def _check_format(connection: sqlite3.Connection, path: Path) -> bool:
    """Return whether the file has its tables. Raise LineamentError if it is something else, or has a later format."""
    foreign = LineamentError(f"{path} is not a Lineament history")
    try:
        if not read_value(connection, "SELECT count(*) FROM sqlite_schema"):
            return False
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            raise foreign from error
        raise
    if read_value(connection, "PRAGMA application_id") != APPLICATION_ID:
        raise foreign
    if (version := read_value(connection, "PRAGMA user_version")) != FORMAT_VERSION:
        raise LineamentError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade")
    return True


def read_value(connection: sqlite3.Connection, query: str, *parameters: object) -> int:
    """Return the one whole number that a query gives, or 0 if it gives none."""
    row = connection.execute(query, parameters).fetchone()
    return (row and row[0]) or 0


def used_bytes(connection: sqlite3.Connection) -> int:
    """Return the size of the file without its free pages."""
    pages = read_value(connection, "PRAGMA page_count") - read_value(connection, "PRAGMA freelist_count")
    return pages * read_value(connection, "PRAGMA page_size")
