"""The library's file: SQLite tables of plain rows. It imports nothing heavy, so that listing is quick.

A model has one source row, which holds what the user gave, and derived rows, which cache what was learnt from it. There
is one derived row for each *view*, which is the key of the optics that the model was learnt for.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sqlite3
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from lineament.errors import LineamentError

FORMAT_VERSION = 1
APPLICATION_ID = 0x4C494E45  # This is "LINE" in ASCII.
LOCK_WAIT_S = 60.0  # A call waits this long for another program's lock.
AS_TAUGHT = ""  # Every model is derived in this view when it is taught.
UNSCALED = "unscaled"  # This is the `serves` value of a drawing that has no scale of its own.
MODELS_AT_ONCE = 256  # This many models are read in one transaction, so that writers get their turn in between.
KEPT_VIEWS = 12  # Beyond this many views, the derived rows of the least recently written one are dropped.

_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE library (stamp INTEGER NOT NULL)",
    "INSERT INTO library VALUES (random())",
    """CREATE TABLE models (name TEXT PRIMARY KEY, revision INTEGER NOT NULL, kind TEXT NOT NULL,
        placing TEXT NOT NULL, options TEXT NOT NULL, traits TEXT NOT NULL, serves TEXT NOT NULL)""",
    "CREATE TABLE views (view TEXT NOT NULL UNIQUE)",
    "CREATE TABLE sources (name TEXT PRIMARY KEY REFERENCES models ON DELETE CASCADE, data BLOB NOT NULL, mask BLOB)",
    """CREATE TABLE derived (name TEXT NOT NULL REFERENCES models ON DELETE CASCADE, view TEXT NOT NULL,
        derivation INTEGER NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL, symmetry INTEGER NOT NULL,
        findable INTEGER NOT NULL, signature BLOB NOT NULL, checksum INTEGER NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (name, view))""",
)
_SELECT_SOURCE = """SELECT revision, name, kind, placing, options, traits, serves, data, mask
    FROM models JOIN sources USING (name) WHERE name = ?"""
_ROWS_FOR_KEY = f"""models JOIN derived USING (name)
    WHERE derivation = ?3 AND view IN (?1, '{AS_TAUGHT}') AND (view = ?1 OR serves IN (?1, ?2))"""


class DerivedKey(NamedTuple):
    """Selects derived rows. A model as taught is used if it serves either `view` or `equivalent_view`."""

    view: str
    equivalent_view: str
    derivation: int  # This is the version of the learning code.


class SourceRow(NamedTuple):
    """All that a user gave for one model. `placing`, `options` and `traits` are JSON."""

    name: str
    kind: str
    placing: str
    options: str
    traits: str
    serves: str  # The model as taught is valid in this view, which thus needs no derived row of its own.
    data: bytes
    mask: bytes | None

    @property
    def revision(self) -> int:
        """A digest of the row, which also reveals damage. It is short enough for a JSON number."""
        digest = hashlib.blake2b("\0".join(self[:6]).encode(), digest_size=6)
        digest.update(self.data)
        digest.update(self.mask or b"")
        return int.from_bytes(digest.digest())


class DerivedRow(NamedTuple):
    """What was learnt from a model's source. It can always be learnt again."""

    derivation: int
    width: int
    height: int
    symmetry: int
    findable: bool
    signature: bytes
    data: bytes


class ModelSummary(NamedTuple):
    """One line of a library's contents. Its last three fields are JSON."""

    name: str
    kind: str
    width: int
    height: int
    symmetry: int
    findable: bool
    options: str
    traits: str
    placing: str


class Store:
    """A library's file, which threads and processes may share. Each call is a transaction on its own connection."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self.path = Path(path)
        self._uri = self.path.absolute().as_uri()
        if self.path.is_dir():
            raise LineamentError(f"{self.path} is a folder, not a library")
        if create and not self.path.parent.is_dir():
            raise LineamentError(f"cannot create the library {self.path}: its folder does not exist")
        self.created = False
        try:
            self.stamp()
        except LineamentError:
            if not create or (self.path.exists() and self.path.stat().st_size):
                self.stamp()  # This fails again, unless another program has just created the file.
                return
            self.created = True
            with self._transaction(write=True, create=True):
                pass

    @contextmanager
    def _transaction(self, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        """Open a connection, check the file's format, and commit when the block ends without an error."""
        # A reader opens for writing too, where it may, so that it can roll back what a killed writer left.
        uri = f"{self._uri}?mode={'rwc' if create else 'rw'}"
        try:
            with closing(sqlite3.connect(uri, timeout=LOCK_WAIT_S, isolation_level=None, uri=True)) as connection:
                connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if create and not self.path.stat().st_size:
                    for statement in _SCHEMA:
                        connection.execute(statement)
                self._check_format(connection)
                yield connection
                connection.execute("COMMIT")
        except (sqlite3.Error, UnicodeError) as error:
            raise LineamentError(self._error_message(error)) from error

    def _check_format(self, connection: sqlite3.Connection) -> None:
        """Refuse a file that is not a Lineament library, or that has another format version."""
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise LineamentError(f"{self.path} is not a Lineament library")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
            raise LineamentError(f"{self.path} has format {version}, and this release reads {FORMAT_VERSION}: upgrade")

    def _error_message(self, error: Exception) -> str:
        """Return the message that a user gets for an SQLite error."""
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_CANTOPEN if not self.path.exists():
                return f"{'cannot create the' if self.created else 'there is no'} library {self.path}"
            case sqlite3.SQLITE_NOTADB:
                return f"{self.path} is not a Lineament library"
            case sqlite3.SQLITE_CORRUPT:
                return f"the library {self.path} is damaged"
            case sqlite3.SQLITE_READONLY:
                return f"the library {self.path} or its folder is read-only"
            case sqlite3.SQLITE_BUSY:
                return f"another program has kept the library {self.path} locked for {LOCK_WAIT_S:g} s"
        return f"cannot use the library {self.path}: {error}"

    def stamp(self) -> int:
        """Return a number that changes whenever any model does."""
        with self._transaction() as connection:
            return int(connection.execute("SELECT coalesce(max(stamp), 0) FROM library").fetchone()[0])

    def revisions(self) -> dict[str, int]:
        """Return each model's revision by name, in alphabetical order."""
        with self._transaction() as connection:
            return dict(connection.execute("SELECT name, revision FROM models ORDER BY name"))

    def summaries(self) -> list[ModelSummary]:
        """Return a summary of each model, in alphabetical order."""
        query = """SELECT name, kind, width, height, symmetry, findable, options, traits, placing
            FROM models JOIN derived USING (name) WHERE view = ? ORDER BY name"""
        with self._transaction() as connection:
            return [ModelSummary(*row) for row in connection.execute(query, [AS_TAUGHT])]

    def signatures(self) -> dict[str, bytes]:
        """Return each model's shape signature, which is used to find duplicates."""
        with self._transaction() as connection:
            return dict(connection.execute("SELECT name, signature FROM derived WHERE view = ?", [AS_TAUGHT]))

    def traits(self) -> Iterator[tuple[str, str]]:
        """Yield the name and the traits, as JSON, of each model that has any."""
        with self._transaction() as connection:
            yield from connection.execute("SELECT name, traits FROM models WHERE traits != '{}'")

    def first_unscaled(self) -> str | None:
        """Return the name of a drawing that was taught with no scale, or None."""
        with self._transaction() as connection:
            row = connection.execute("SELECT name FROM models WHERE serves = ?", [UNSCALED]).fetchone()
            return str(row[0]) if row else None

    def source_row(self, name: str) -> SourceRow | None:
        """Return a model's source row, or None if there is no such model. A damaged row raises an error."""
        with self._transaction() as connection:
            row = connection.execute(_SELECT_SOURCE, [name]).fetchone()
        if row is None:
            return None
        if (source := SourceRow(*row[1:])).revision != row[0]:
            raise LineamentError(f"the model {name!r} in {self.path} is damaged: teach it again or remove it")
        return source

    def undamaged_rows(self, names: Sequence[str]) -> Iterator[SourceRow]:
        """Yield the source rows of those named models that exist and are undamaged."""
        for start in range(0, len(names), MODELS_AT_ONCE):
            with self._transaction() as connection:
                batch = names[start : start + MODELS_AT_ONCE]
                rows = [row for name in batch for row in connection.execute(_SELECT_SOURCE, [name])]
            yield from (source for row in rows if (source := SourceRow(*row[1:])).revision == row[0])

    def derived(self, names: Sequence[str], key: DerivedKey) -> dict[str, bytes]:
        """Return the learnt data of those named models that are stored for this key and are undamaged."""
        query = f"SELECT name, checksum, data FROM {_ROWS_FOR_KEY} AND name = ?4"
        with self._transaction() as connection:
            rows = (row for name in names for row in connection.execute(query, [*key, name]))
            return {name: data for name, checksum, data in rows if zlib.crc32(data) == checksum}

    def names_for(self, key: DerivedKey) -> set[str]:
        """Return the names of all models that are stored for this key."""
        with self._transaction() as connection:
            return {name for (name,) in connection.execute(f"SELECT name FROM {_ROWS_FOR_KEY}", key)}

    def keep_derived(self, rows: Iterable[tuple[SourceRow, DerivedRow]], view: str) -> None:
        """Store what was learnt again, unless the model has changed meanwhile."""
        query = "SELECT 1 FROM models WHERE name = ? AND revision = ?"
        with self._transaction(write=True) as connection:
            for source, derived in rows:
                if connection.execute(query, [source.name, source.revision]).fetchone():
                    _insert_derived(connection, source.name, view, derived)
            if view != AS_TAUGHT:
                connection.execute("INSERT OR REPLACE INTO views VALUES (?)", [view])
                oldest = "SELECT view FROM views ORDER BY rowid DESC LIMIT -1 OFFSET ?"
                for row in connection.execute(oldest, [KEPT_VIEWS]).fetchall():
                    connection.execute("DELETE FROM derived WHERE view = ?", row)
                    connection.execute("DELETE FROM views WHERE view = ?", row)

    def add(self, rows: Iterable[tuple[SourceRow, DerivedRow]], *, replace: bool) -> None:
        """Add all rows or none. They are collected in a temporary file, so the library is locked only for the copy."""
        try:
            # The system's temporary folder may be in memory, so the library's folder is used.
            with tempfile.TemporaryFile(dir=self.path.resolve().parent) as spool:
                count = 0
                for row in rows:
                    pickle.dump(row, spool)
                    count += 1
                spool.seek(0)
                with self._change(create=self.created) as connection:
                    for source, derived in (pickle.load(spool) for _ in range(count)):
                        if _delete(connection, source.name) and not replace:
                            raise self.exists_error(source.name)
                        _insert_source(connection, source)
                        _insert_derived(connection, source.name, AS_TAUGHT, derived)
        except OSError as error:
            raise LineamentError(f"cannot write the library {self.path}: {error.strerror}") from error

    def remove(self, names: Collection[str]) -> None:
        """Remove all of the named models or, when one is unknown, none."""
        with self._change() as connection:
            for name in dict.fromkeys(names):
                if not _delete(connection, name):
                    raise self.missing_error(name)

    @contextmanager
    def _change(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """Open a write transaction that also changes the library's stamp."""
        with self._transaction(write=True, create=create) as connection:
            yield connection
            connection.execute("UPDATE library SET stamp = random()")

    def missing_error(self, name: str) -> LineamentError:
        """Return the error for a model that does not exist."""
        return LineamentError(f"there is no model {name!r} in {self.path}")

    def exists_error(self, name: str) -> LineamentError:
        """Return the error for a name that is already in use."""
        return LineamentError(f"the model {name!r} already exists in {self.path}: give --replace to teach it anew")


def _delete(connection: sqlite3.Connection, name: str) -> bool:
    """Delete a model with all its rows, and return whether it existed."""
    return connection.execute("DELETE FROM models WHERE name = ?", [name]).rowcount > 0


def _insert_source(connection: sqlite3.Connection, source: SourceRow) -> None:
    name, *texts, data, mask = source
    connection.execute("INSERT INTO models VALUES (?, ?, ?, ?, ?, ?, ?)", [name, source.revision, *texts])
    connection.execute("INSERT INTO sources VALUES (?, ?, ?)", [name, data, mask])


def _insert_derived(connection: sqlite3.Connection, name: str, view: str, derived: DerivedRow) -> None:
    row = [name, view, *derived[:-1], zlib.crc32(derived.data), derived.data]
    connection.execute("INSERT OR REPLACE INTO derived VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
