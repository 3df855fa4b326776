"""Opens a library's SQLite file for one transaction at a time, and names the cause when that fails."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lineament.errors import LineamentError
from lineament.library import schema

LOCK_WAIT_S = 60.0  # A call waits this long for another program's lock.
_SQLITE_HEADER = b"SQLite format 3\0"


def read_whole_file(path: Path) -> bytes:
    """Return a file's bytes. If it is a library, no other program's change is caught half written."""
    with path.open("rb") as file:
        if file.read(len(_SQLITE_HEADER)) != _SQLITE_HEADER:
            file.seek(0)
            return file.read()
    return Database(path, missing_ok=False).serialise()


class Database:
    """A library's file, which threads and processes may share. Each transaction has its own connection."""

    def __init__(self, path: str | os.PathLike[str], *, missing_ok: bool) -> None:
        """With `missing_ok`, a file that does not exist yet reads as empty, and the first write creates it."""
        self.path = Path(path)
        self._uri = self.path.absolute().as_uri()
        self._missing_ok = missing_ok
        if self.path.is_dir():
            raise LineamentError(f"{self.path} is a folder, not a library")

    @property
    def awaits_creation(self) -> bool:
        """Whether the file has not been created yet. Once it has been read, losing it is an error."""
        return self._missing_ok and not (self.path.exists() and self.path.stat().st_size)

    def check_folder(self) -> None:
        """Refuse to create a library in a folder that does not exist."""
        if not self.path.parent.is_dir():
            raise LineamentError(f"cannot create the library {self.path}: its folder does not exist")

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Open a connection, check the file's format, and commit when the block ends without an error."""
        new = self.awaits_creation
        in_memory = new and not write
        # A reader opens for writing too, where it may, so that it can roll back what a killed writer left.
        uri = ":memory:" if in_memory else f"{self._uri}?mode={'rwc' if new else 'rw'}"
        try:
            with closing(sqlite3.connect(uri, timeout=LOCK_WAIT_S, isolation_level=None, uri=True)) as connection:
                schema.configure(connection)
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if in_memory or (write and self.awaits_creation):  # Another writer may have come first.
                    schema.create_tables(connection)
                self._check_format(connection, write)
                yield connection
                connection.execute("COMMIT")
        except (sqlite3.Error, UnicodeError) as error:
            raise LineamentError(self._error_message(error)) from error
        if not in_memory:
            self._missing_ok = False

    def serialise(self) -> bytes:
        """Return the whole file as it is at one moment."""
        with self.transaction():  # This holds a reader's lock. SQLite's own serialisation is limited to 2 GB.
            return self.path.read_bytes()

    def _check_format(self, connection: sqlite3.Connection, write: bool) -> None:
        """Refuse a file that is not a Lineament library or has a later format, and upgrade one of format 1."""
        if connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise LineamentError(f"{self.path} is not a Lineament library")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version == 1:
            schema.upgrade_format_1(connection, write=write)
        elif version != schema.FORMAT_VERSION:
            raise LineamentError(
                f"{self.path} has format {version}, and this release reads up to {schema.FORMAT_VERSION}: upgrade"
            )

    def _error_message(self, error: Exception) -> str:
        """Return the message that a user gets for an SQLite error."""
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_CANTOPEN if not self.path.exists():
                return f"{'cannot create the' if self._missing_ok else 'there is no'} library {self.path}"
            case sqlite3.SQLITE_NOTADB:
                return f"{self.path} is not a Lineament library"
            case sqlite3.SQLITE_CORRUPT:
                return f"the library {self.path} is damaged"
            case sqlite3.SQLITE_READONLY:
                return f"the library {self.path} or its folder is read-only"
            case sqlite3.SQLITE_BUSY:
                return f"another program has kept the library {self.path} locked for {LOCK_WAIT_S:g} s"
        return f"cannot use the library {self.path}: {error}"
