"""The library's file: SQLite tables of plain rows. It imports nothing heavy, so that listing is quick."""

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
APPLICATION_ID = 0x4C494E45  # "LINE"
LOCK_WAIT_S = 60.0
AS_TAUGHT = ""  # the view in which every model is derived when it is taught; others are the keys of optics
UNSCALED = "unscaled"  # what a drawing serves that has no scale of its own
MODELS_AT_ONCE = 256  # read in one transaction; writers get their turn in between
KEPT_VIEWS = 12  # beyond these, the models of the view that was last written longest ago are dropped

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
_TAUGHT = """SELECT revision, name, kind, placing, options, traits, serves, data, mask
    FROM models JOIN sources USING (name) WHERE name = ?"""
_IN_FORM = f"""models JOIN derived USING (name)
    WHERE derivation = ?3 AND view IN (?1, '{AS_TAUGHT}') AND (view = ?1 OR serves IN (?1, ?2))"""


class DerivedKey(NamedTuple):
    """How models are wanted. One as it was taught will do if it serves the `view`, or the one that this is `like`."""

    view: str
    like: str
    derivation: int


class SourceRow(NamedTuple):
    """All that a user gave for one model. `placing`, `options` and `traits` are JSON."""

    name: str
    kind: str
    placing: str
    options: str
    traits: str
    serves: str  # the view that sees it as it was taught, and so needs no model of its own
    data: bytes
    mask: bytes | None

    @property
    def revision(self) -> int:
        """A digest, which thus also shows damage. It is short enough for a JSON number."""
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


class Summary(NamedTuple):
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
    """Each call is one short transaction on a connection of its own, so threads and processes may share a file."""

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
                self.stamp()  # fails again, unless another program has only now created it
                return
            self.created = True
            with self._transaction(write=True, create=True):
                pass

    @contextmanager
    def _transaction(self, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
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
            raise LineamentError(self._explained(error)) from error

    def _check_format(self, connection: sqlite3.Connection) -> None:
        if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise LineamentError(f"{self.path} is not a Lineament library")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
            raise LineamentError(f"{self.path} has format {version}, and this release reads {FORMAT_VERSION}: upgrade")

    def _explained(self, error: Exception) -> str:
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
        """A number that changes whenever any model does."""
        with self._transaction() as connection:
            return int(connection.execute("SELECT coalesce(max(stamp), 0) FROM library").fetchone()[0])

    def revisions(self) -> dict[str, int]:
        with self._transaction() as connection:
            return dict(connection.execute("SELECT name, revision FROM models ORDER BY name"))

    def summaries(self) -> list[Summary]:
        query = """SELECT name, kind, width, height, symmetry, findable, options, traits, placing
            FROM models JOIN derived USING (name) WHERE view = ? ORDER BY name"""
        with self._transaction() as connection:
            return [Summary(*row) for row in connection.execute(query, [AS_TAUGHT])]

    def signatures(self) -> dict[str, bytes]:
        with self._transaction() as connection:
            return dict(connection.execute("SELECT name, signature FROM derived WHERE view = ?", [AS_TAUGHT]))

    def traits(self) -> Iterator[tuple[str, str]]:
        """Of the models that have any."""
        with self._transaction() as connection:
            yield from connection.execute("SELECT name, traits FROM models WHERE traits != '{}'")

    def first_unscaled(self) -> str | None:
        with self._transaction() as connection:
            row = connection.execute("SELECT name FROM models WHERE serves = ?", [UNSCALED]).fetchone()
            return str(row[0]) if row else None

    def taught(self, name: str) -> SourceRow | None:
        with self._transaction() as connection:
            row = connection.execute(_TAUGHT, [name]).fetchone()
        if row is None:
            return None
        if (taught := SourceRow(*row[1:])).revision != row[0]:
            raise LineamentError(f"the model {name!r} in {self.path} is damaged: teach it again or remove it")
        return taught

    def undamaged(self, names: Sequence[str]) -> Iterator[SourceRow]:
        """Those of the models that are there and sound."""
        for start in range(0, len(names), MODELS_AT_ONCE):
            with self._transaction() as connection:
                some = names[start : start + MODELS_AT_ONCE]
                rows = [row for name in some for row in connection.execute(_TAUGHT, [name])]
            yield from (taught for row in rows if (taught := SourceRow(*row[1:])).revision == row[0])

    def derived(self, names: Sequence[str], form: DerivedKey) -> dict[str, bytes]:
        """The models among these that are stored in that form, and undamaged."""
        query = f"SELECT name, checksum, data FROM {_IN_FORM} AND name = ?4"
        with self._transaction() as connection:
            rows = (row for name in names for row in connection.execute(query, [*form, name]))
            return {name: data for name, checksum, data in rows if zlib.crc32(data) == checksum}

    def names_in(self, form: DerivedKey) -> set[str]:
        with self._transaction() as connection:
            return {name for (name,) in connection.execute(f"SELECT name FROM {_IN_FORM}", form)}

    def keep_derived(self, rows: Iterable[tuple[SourceRow, DerivedRow]], view: str) -> None:
        """Store what was learnt again, unless the model has changed meanwhile."""
        query = "SELECT 1 FROM models WHERE name = ? AND revision = ?"
        with self._transaction(write=True) as connection:
            for taught, derived in rows:
                if connection.execute(query, [taught.name, taught.revision]).fetchone():
                    _insert_derived(connection, taught.name, view, derived)
            if view != AS_TAUGHT:
                connection.execute("INSERT OR REPLACE INTO views VALUES (?)", [view])
                oldest = "SELECT view FROM views ORDER BY rowid DESC LIMIT -1 OFFSET ?"
                for row in connection.execute(oldest, [KEPT_VIEWS]).fetchall():
                    connection.execute("DELETE FROM derived WHERE view = ?", row)
                    connection.execute("DELETE FROM views WHERE view = ?", row)

    def add(self, rows: Iterable[tuple[SourceRow, DerivedRow]], *, replace: bool) -> None:
        """Add all of them or none. They gather in a nameless file, so the library is locked only to copy them in."""
        try:
            with tempfile.TemporaryFile(dir=self.path.resolve().parent) as spool:  # the temporary folder may be memory
                count = 0
                for row in rows:
                    pickle.dump(row, spool)
                    count += 1
                spool.seek(0)
                with self._change(create=self.created) as connection:
                    for taught, derived in (pickle.load(spool) for _ in range(count)):
                        if _delete(connection, taught.name) and not replace:
                            raise self.taken(taught.name)
                        _insert_taught(connection, taught)
                        _insert_derived(connection, taught.name, AS_TAUGHT, derived)
        except OSError as error:
            raise LineamentError(f"cannot write the library {self.path}: {error.strerror}") from error

    def remove(self, names: Collection[str]) -> None:
        """Remove all of them or none."""
        with self._change() as connection:
            for name in dict.fromkeys(names):
                if not _delete(connection, name):
                    raise self.missing(name)

    @contextmanager
    def _change(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        with self._transaction(write=True, create=create) as connection:
            yield connection
            connection.execute("UPDATE library SET stamp = random()")

    def missing(self, name: str) -> LineamentError:
        return LineamentError(f"there is no model {name!r} in {self.path}")

    def taken(self, name: str) -> LineamentError:
        return LineamentError(f"the model {name!r} already exists in {self.path}: give --replace to teach it anew")


def _delete(connection: sqlite3.Connection, name: str) -> bool:
    return connection.execute("DELETE FROM models WHERE name = ?", [name]).rowcount > 0


def _insert_taught(connection: sqlite3.Connection, taught: SourceRow) -> None:
    name, *texts, data, mask = taught
    connection.execute("INSERT INTO models VALUES (?, ?, ?, ?, ?, ?, ?)", [name, taught.revision, *texts])
    connection.execute("INSERT INTO sources VALUES (?, ?, ?)", [name, data, mask])


def _insert_derived(connection: sqlite3.Connection, name: str, view: str, derived: DerivedRow) -> None:
    row = [name, view, *derived[:-1], zlib.crc32(derived.data), derived.data]
    connection.execute("INSERT OR REPLACE INTO derived VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
