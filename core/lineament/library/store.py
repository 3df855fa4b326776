"""Reads and writes the rows of a library. It imports nothing heavy, so that listing is quick.

A model has one source row, which holds what the user gave, and derived rows, which cache what was learnt from it. There
is one derived row for each key of the optics that the model was learnt for.
"""

from __future__ import annotations

import json
import os
import pickle
import sqlite3
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from lineament.errors import LineamentError
from lineament.library.database import Database
from lineament.library.documents import FORMER_NAME, Documents, read_document, rename_in_documents
from lineament.library.rows import (
    AS_TAUGHT_KEY,
    NO_TRAITS,
    UNSCALED,
    Catalogue,
    DerivedKey,
    DerivedRow,
    ExampleRow,
    ModelSummary,
    SourceRow,
)
from lineament.library.schema import MODEL_CHECKSUM

MODELS_AT_ONCE = 256  # This many models are read in one transaction, so that writers get their turn in between.
KEPT_OPTICS = 12  # Beyond this many optics, the derived rows of the least recently written ones are dropped.
KEPT_CHANGES = 1000  # The log holds this many changes, so that a reader need not compare every model after one.
MAX_LOGGED_NAMES = 1000  # A change to more models than this is logged without their names.

_ROWS_FOR_KEY = f"""models JOIN derived USING (name)
    WHERE derivation = ?3 AND optics IN (?1, '{AS_TAUGHT_KEY}') AND (optics = ?1 OR serves IN (?1, ?2))"""


class DamagedModelError(LineamentError):
    """One model's rows are damaged, although the rest of the library may be sound."""


class ChangedModelError(LineamentError):
    """Another program or thread has changed a model since it was read."""


class Store:
    """The rows of one library. Each call is one transaction."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False, missing_ok: bool = False) -> None:
        """Open a library. A missing file is created now with `create`, or by the first `add` with `missing_ok`."""
        self._database = Database(path, missing_ok=create or missing_ok)
        self._transaction = self._database.transaction
        self.path = self._database.path
        self.documents = Documents(self._database)
        if create:
            self._database.check_folder()
        with self._transaction(write=create and self._database.awaits_creation):
            pass

    def stamp(self) -> int:
        """Return a number that changes whenever any model does. It is 0 until the file is created."""
        if self._database.awaits_creation:
            return 0
        with self._transaction() as connection:
            return int(connection.execute("SELECT CAST(coalesce(max(stamp), 0) AS INTEGER) FROM library").fetchone()[0])

    def modified_ns(self) -> int:
        """Return the time at which the file was last written."""
        return self.path.stat().st_mtime_ns

    def names(self) -> list[str]:
        """Return the models' names in alphabetical order, without checking their rows."""
        with self._transaction() as connection:
            return _indexed_names(connection)

    def catalogue(self, only: Collection[str] | None = None) -> Catalogue:
        """Check the rows of all models, or of `only` some, against their checksums, and return what they hold."""
        with self._transaction() as connection:
            return _read_catalogue(connection, only)

    def changes_since(self, stamp: int) -> tuple[set[str], Catalogue] | None:
        """Return the names that have changed since a stamp, with their catalogue, or None if the log lacks them."""
        query = "SELECT * FROM changes WHERE rowid >= (SELECT max(rowid) FROM changes WHERE stamp = ?) ORDER BY rowid"
        names: set[str] = set()
        with self._transaction() as connection:
            for before, after, logged in connection.execute(query, [stamp]).fetchall():
                if before != stamp or logged is None:
                    return None
                try:
                    names.update(json.loads(logged))
                except (ValueError, TypeError):  # The log is damaged.
                    return None
                stamp = after
            if not connection.execute("SELECT 1 FROM library WHERE stamp = ?", [stamp]).fetchone():
                return None
            return names, _read_catalogue(connection, names)

    def summaries(self) -> tuple[list[ModelSummary], list[str]]:
        """Return a summary of each undamaged model, and the names of the others, both in alphabetical order."""
        query = """SELECT name, kind, width + 0, height + 0, symmetry, findable,
                1 + (SELECT count(*) FROM examples WHERE examples.name = models.name AND NOT counter),
                (SELECT count(*) FROM examples WHERE examples.name = models.name AND counter),
                views, options, traits, models.placing
            FROM models JOIN derived USING (name) WHERE optics = ? ORDER BY name"""
        with self._transaction() as connection:
            catalogue = _read_catalogue(connection)
            rows = [ModelSummary(*row) for row in connection.execute(query, [AS_TAUGHT_KEY])]
        rows = [row for row in rows if row.name in catalogue.revisions]
        return rows, sorted({*catalogue.revisions, *catalogue.damaged} - {row.name for row in rows})

    def signatures(self) -> Iterator[tuple[str, bytes]]:
        """Yield each model's name and shape signature, which is used to find duplicates."""
        query = "SELECT name, signature FROM derived WHERE optics = ? AND typeof(signature) = 'blob'"
        with self._transaction() as connection:
            yield from connection.execute(query, [AS_TAUGHT_KEY])

    def source_row(self, name: str) -> SourceRow | None:
        """Return a model's source row, or None if there is no such model. A damaged model raises an error."""
        with self._transaction() as connection:
            source = _read_source(connection, name)
            if source is None and _holds(connection, name):
                raise self.damaged_error(name)
        return source

    def damaged_sources(self, names: Sequence[str]) -> Iterator[str]:
        """Yield those named models whose source is damaged."""
        for start in range(0, len(names), MODELS_AT_ONCE):
            with self._transaction() as connection:
                batch = names[start : start + MODELS_AT_ONCE]
                damaged = [name for name in batch if not _read_source(connection, name) and _holds(connection, name)]
            yield from damaged

    def undamaged_rows(self, names: Sequence[str]) -> Iterator[SourceRow]:
        """Yield the source rows of those named models that exist and are undamaged."""
        for start in range(0, len(names), MODELS_AT_ONCE):
            with self._transaction() as connection:
                rows = [_read_source(connection, name) for name in names[start : start + MODELS_AT_ONCE]]
            yield from filter(None, rows)

    def derived(self, names: Sequence[str], key: DerivedKey) -> dict[str, bytes]:
        """Return the learnt data of those named models that are stored for this key and are undamaged."""
        query = f"SELECT optics, derived.checksum, data FROM {_ROWS_FOR_KEY} AND name = ?4 AND typeof(data) = 'blob'"
        with self._transaction() as connection:
            return {
                name: data
                for name in names
                for optics, checksum, data in _readable_rows(connection, query, [*key, name])
                if _derived_checksum(name, optics, key.derivation, data) == checksum
            }

    def derived_as_taught(self, source: SourceRow, derivation: int) -> DerivedRow | None:
        """Return what was learnt from a source as taught, or None if that is outdated or damaged."""
        query = f"""SELECT checksum, {", ".join(DerivedRow._fields)} FROM derived
            WHERE name = ? AND optics = '{AS_TAUGHT_KEY}' AND derivation = ? AND typeof(data) = 'blob'"""
        with self._transaction() as connection:
            if _has_revision(connection, source.name, source.revision):
                for checksum, *fields in _readable_rows(connection, query, [source.name, derivation]):
                    if checksum == _derived_checksum(source.name, AS_TAUGHT_KEY, derivation, fields[-1]):
                        return DerivedRow(*fields)
        return None

    def names_for(self, key: DerivedKey) -> set[str]:
        """Return the names of all models that are stored for this key."""
        with self._transaction() as connection:
            return {name for (name,) in connection.execute(f"SELECT name FROM {_ROWS_FOR_KEY}", key)}

    def keep_derived(self, rows: Iterable[tuple[SourceRow, DerivedRow]], optics: str) -> None:
        """Store what was learnt again, unless the model has changed meanwhile."""
        with self._transaction(write=True) as connection:
            for source, derived in rows:
                if _has_revision(connection, source.name, source.revision):
                    _insert_derived(connection, source.name, optics, derived)
            if optics != AS_TAUGHT_KEY:
                connection.execute("INSERT OR REPLACE INTO optics VALUES (?)", [optics])
                oldest = "SELECT key FROM optics ORDER BY rowid DESC LIMIT -1 OFFSET ?"
                for row in connection.execute(oldest, [KEPT_OPTICS]).fetchall():
                    connection.execute("DELETE FROM derived WHERE optics = ?", row)
                    connection.execute("DELETE FROM optics WHERE key = ?", row)

    def add(self, rows: Iterable[tuple[SourceRow, DerivedRow]], *, replace: bool) -> None:
        """Add all rows or none. They are collected in a temporary file, so the library is locked only for the copy."""
        self._database.check_folder()
        try:
            # The system's temporary folder may be in memory, so the library's folder is used.
            with tempfile.TemporaryFile(dir=self.path.resolve().parent) as spool:
                names = []
                for row in rows:
                    pickle.dump(row, spool)
                    names.append(row[0].name)
                if not names:
                    return
                spool.seek(0)
                with self._change(names) as connection:
                    if replace:
                        _delete_damaged(connection, names)
                    for source, derived in (pickle.load(spool) for _ in names):
                        if _delete(connection, source.name) and not replace:
                            raise self.exists_error(source.name)
                        _insert(connection, source, derived)
        except OSError as error:
            raise LineamentError(f"cannot write the library {self.path}: {error.strerror}") from error

    def exchange(
        self,
        expected: Mapping[str, int | None],
        rows: Sequence[tuple[SourceRow, DerivedRow]],
        renamed: tuple[str, str] | None = None,
    ) -> None:
        """Remove the expected models and add the rows, unless one of those models has another revision by now.

        A revision of None expects that there is no such model. Documents follow `renamed`, an old and a new name.
        """
        self._database.check_folder()
        with self._change({*expected, *(source.name for source, _ in rows)}) as connection:
            for name, revision in expected.items():
                if _holds(connection, name) if revision is None else not _has_revision(connection, name, revision):
                    raise ChangedModelError(f"the model {name!r} has been changed meanwhile")
                _delete(connection, name)
            for source, derived in rows:
                if _delete(connection, source.name):
                    raise self.exists_error(source.name)
                _insert(connection, source, derived)
            if renamed:
                rename_in_documents(connection, *renamed)

    def remove(self, names: Collection[str]) -> None:
        """Remove all of the named models or, when one is unknown, none."""
        if names and self._database.awaits_creation:
            raise self.missing_error(next(iter(names)))
        with self._change(names) as connection:
            damaged = _delete_damaged(connection, names)
            for name in dict.fromkeys(names):
                if not _delete(connection, name) and name not in damaged:
                    raise self._missing_error(connection, name)

    @contextmanager
    def _change(self, names: Collection[str]) -> Iterator[sqlite3.Connection]:
        """Open a write transaction that also changes the library's stamp, and logs which models it changes."""
        with self._transaction(write=True) as connection:
            yield connection
            logged = json.dumps(list(names)) if len(names) <= MAX_LOGGED_NAMES else None
            row = connection.execute("INSERT INTO changes SELECT stamp, random(), ? FROM library", [logged]).lastrowid
            connection.execute("UPDATE library SET stamp = (SELECT next_stamp FROM changes WHERE rowid = ?)", [row])
            connection.execute("DELETE FROM changes WHERE rowid <= ? - ?", [row, KEPT_CHANGES])

    def missing_error(self, name: str) -> LineamentError:
        """Return the error for a model that does not exist."""
        with self._transaction() as connection:
            return self._missing_error(connection, name)

    def _missing_error(self, connection: sqlite3.Connection, name: str) -> LineamentError:
        present = read_document(connection, FORMER_NAME, name)
        hint = f": it was renamed to {present!r}" if present else ""
        return LineamentError(f"there is no model {name!r} in {self.path}{hint}")

    def exists_error(self, name: str) -> LineamentError:
        """Return the error for a name that is already in use."""
        return LineamentError(
            f"the model {name!r} already exists in {self.path}: "
            "give --replace to teach it anew, or --add to add an example"
        )

    def damaged_error(self, name: str) -> DamagedModelError:
        """Return the error for a model whose rows are damaged."""
        return DamagedModelError(f"the model {name!r} in {self.path} is damaged: teach it again or remove it")


def _indexed_names(connection: sqlite3.Connection) -> list[str]:
    """Return the names that the index of `models` holds."""
    return [str(name) for (name,) in connection.execute("SELECT name FROM main.models ORDER BY name")]


def _read_catalogue(connection: sqlite3.Connection, only: Collection[str] | None = None) -> Catalogue:
    """Read the table of models, or `only` some, and check it against its checksums and its index."""
    catalogue = Catalogue({}, {}, set(), {})
    revisions = {}
    query = f"SELECT rowid, name, revision, traits, serves = '{UNSCALED}', checksum = {MODEL_CHECKSUM} FROM models"
    if only is None:
        rows = connection.execute(query)
    else:
        rows = connection.execute(f"{query} WHERE name IN (SELECT value FROM json_each(?))", [json.dumps(list(only))])
    for rowid, name, revision, traits, unscaled, undamaged in rows:
        if not undamaged:
            catalogue.damaged[str(name)] = rowid
            continue
        revisions[name] = revision
        if traits != NO_TRAITS:
            catalogue.traits[name] = sys.intern(traits)
        if unscaled:
            catalogue.unscaled.add(name)
    for name in _indexed_names(connection) if only is None else ():
        if name not in revisions:
            catalogue.damaged.setdefault(name, None)
    return catalogue._replace(revisions=dict(sorted(revisions.items())))


def _readable_rows(connection: sqlite3.Connection, query: str, parameters: Sequence[object]) -> list[Any]:
    """Return the rows of a query about one model, or none if they lie on a damaged page."""
    try:
        return connection.execute(query, parameters).fetchall()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
            raise
        return []


def _read_source(connection: sqlite3.Connection, name: str) -> SourceRow | None:
    """Return a model's source row, or None if it is missing or does not match its revision."""
    query = """SELECT revision, kind, placing, options, traits, serves, data, mask
        FROM main.models JOIN sources USING (name) WHERE name = ?"""
    if not (rows := _readable_rows(connection, query, [name])):
        return None
    revision, *fields = rows[0]
    query = "SELECT counter, placing, data, mask FROM examples WHERE name = ? ORDER BY number"
    source = SourceRow._make([name, *fields, tuple(map(ExampleRow._make, _readable_rows(connection, query, [name])))])
    with suppress(TypeError):  # Damage can change a value's type.
        if source.revision == revision:
            return source
    return None


def _holds(connection: sqlite3.Connection, name: str) -> bool:
    """Return whether the table of models or its index has this name. Damage can take it from either."""
    queries = ("SELECT 1 FROM main.models WHERE name = ?", "SELECT 1 FROM main.models NOT INDEXED WHERE name = ?")
    return any(connection.execute(query, [name]).fetchone() for query in queries)


def _has_revision(connection: sqlite3.Connection, name: str, revision: int) -> bool:
    return bool(connection.execute("SELECT 1 FROM models WHERE name = ? AND revision = ?", [name, revision]).fetchone())


def _delete_damaged(connection: sqlite3.Connection, names: Collection[str]) -> set[str]:
    """Delete those named models that are damaged, and return their names. The index may not lead to their rows."""
    if _read_catalogue(connection, names).revisions.keys() == set(names):
        return set()
    damaged = _read_catalogue(connection).damaged
    if damaged:
        connection.execute("REINDEX")
    chosen = damaged.keys() & names
    connection.executemany("DELETE FROM models WHERE rowid = ?", [[damaged[name]] for name in chosen])
    return chosen


def _delete(connection: sqlite3.Connection, name: str) -> bool:
    """Delete a model with all its rows, and return whether it existed."""
    for table in ("sources", "examples", "derived"):  # These rows outlive a model whose name was damaged.
        connection.execute(f"DELETE FROM {table} WHERE name = ?", [name])
    return connection.execute("DELETE FROM models WHERE name = ?", [name]).rowcount > 0


def _insert(connection: sqlite3.Connection, source: SourceRow, derived: DerivedRow) -> None:
    """Insert a model with its examples and with what was learnt from them."""
    name, *texts, data, mask, examples = source
    connection.execute("INSERT INTO models VALUES (?, ?, ?, ?, ?, ?, ?, NULL)", [name, source.revision, *texts])
    connection.execute(f"UPDATE models SET checksum = {MODEL_CHECKSUM} WHERE name = ?", [name])
    connection.execute("INSERT INTO sources VALUES (?, ?, ?)", [name, data, mask])
    for number, example in enumerate(examples, 1):
        connection.execute("INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?)", [name, number, *example])
    _insert_derived(connection, name, AS_TAUGHT_KEY, derived)


def _derived_checksum(name: str, optics: str, derivation: int, data: bytes) -> int:
    """Return a checksum that also covers the row's key, so that damage cannot give the data to another model."""
    return zlib.crc32(data, zlib.crc32(f"{name}\0{optics}\0{derivation}".encode()))


def _insert_derived(connection: sqlite3.Connection, name: str, optics: str, derived: DerivedRow) -> None:
    row = [name, optics, *derived[:-1], _derived_checksum(name, optics, derived.derivation, derived.data), derived.data]
    connection.execute(f"INSERT OR REPLACE INTO derived VALUES ({', '.join('?' * len(row))})", row)
