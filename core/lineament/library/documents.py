"""Documents that a library stores beside its models, such as recipes. This module imports nothing heavy."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from typing import Any

import msgpack

from lineament.errors import LineamentError
from lineament.library.database import Database
from lineament.library.rows import check_name, digest

MAX_DOCUMENT_MB = 256  # A larger document is refused.
FORMER_NAME = "former name"  # A document of this kind is named as a model was, and holds that model's present name.

_MODEL_NAME_EXTENSION = 1  # This is the msgpack extension type of a `ModelName`.


class ModelName(str):
    """A model's name within a document, as a value or a key. Renaming the model rewrites it."""

    __slots__ = ()


class Documents:
    """A library's documents. Each has a kind and a name, and holds any value that msgpack can carry."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, kind: str, name: str, value: object) -> None:
        """Store a document, in place of any that has this kind and name."""
        check_name(name, kind)
        self._database.check_folder()
        with self._database.transaction(write=True) as connection:
            write_document(connection, kind, name, value)

    def get(self, kind: str, name: str) -> Any:
        """Return a document's value, or None if there is no such document. A damaged one raises an error."""
        with self._database.transaction() as connection:
            return read_document(connection, kind, name)

    def remove(self, kind: str, name: str) -> None:
        """Remove a document. One that does not exist is an error."""
        if name not in self.revisions(kind):
            raise LineamentError(f"there is no {kind} {name!r} in {self._database.path}")
        with self._database.transaction(write=True) as connection:
            connection.execute("DELETE FROM documents WHERE kind = ? AND name = ?", [kind, name])

    def revisions(self, kind: str) -> dict[str, int]:
        """Return for each document of a kind a number that changes whenever it does. No value is read."""
        with self._database.transaction() as connection:
            return dict(connection.execute("SELECT name, revision FROM documents WHERE kind = ? ORDER BY name", [kind]))

    def naming(self, model: str) -> list[tuple[str, str]]:
        """Return the kind and name of each document that names a model."""
        return list(self.naming_any([model]))

    def naming_any(self, models: Iterable[str]) -> dict[tuple[str, str], str]:
        """Map the kind and name of each document that names some of these models to one of them."""
        with self._database.transaction() as connection:
            return {
                key: name for name in models for key in _documents_naming(connection, name) if key[0] != FORMER_NAME
            }


def write_document(connection: sqlite3.Connection, kind: str, name: str, value: object) -> None:
    """Write a document's row, with the list of the models that it names."""
    models = set()

    def packable(item: object) -> object:
        if isinstance(item, ModelName):
            models.add(item)
            return msgpack.ExtType(_MODEL_NAME_EXTENSION, item.encode())
        if isinstance(item, tuple):
            return list(item)
        raise TypeError(f"a document cannot hold a {type(item).__name__}")

    data = msgpack.packb(value, default=packable, strict_types=True)
    if len(data) > MAX_DOCUMENT_MB << 20:
        raise LineamentError(f"the {kind} {name!r} is larger than the limit of {MAX_DOCUMENT_MB} MB")
    row = [kind, name, _revision(kind, name, data), json.dumps(sorted(models)), data]
    connection.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?, ?)", row)


def read_document(connection: sqlite3.Connection, kind: str, name: str, renamed: dict[str, str] | None = None) -> Any:
    """Return a document's value or None. `renamed` maps the models' stored names to those that the value gets."""
    query = "SELECT revision, CAST(data AS BLOB) FROM documents WHERE kind = ? AND name = ?"
    if not (row := connection.execute(query, [kind, name]).fetchone()):
        return None
    revision, data = row
    if revision != _revision(kind, name, data or b""):
        raise LineamentError(f"the {kind} {name!r} is damaged: save it again or remove it")

    def model_name(_: int, text: bytes) -> ModelName:
        return ModelName((renamed or {}).get(text.decode(), text.decode()))

    return msgpack.unpackb(data, ext_hook=model_name, strict_map_key=False)


def rename_in_documents(connection: sqlite3.Connection, old: str, new: str) -> None:
    """Rewrite every document that names a model, and remember the model's former name."""
    # Two keys of a map would become one, or a document would gain a model that it never meant.
    if stale := [key for key in _documents_naming(connection, new) if key[0] != FORMER_NAME]:
        kind, name = stale[0]
        raise LineamentError(f"the {kind} {name!r} still names a removed model {new!r}: change or remove it first")
    for kind, name in _documents_naming(connection, old):
        write_document(connection, kind, name, read_document(connection, kind, name, {old: new}))
    connection.execute("DELETE FROM documents WHERE kind = ? AND name = ?", [FORMER_NAME, new])
    write_document(connection, FORMER_NAME, old, ModelName(new))


def _documents_naming(connection: sqlite3.Connection, model: str) -> list[tuple[str, str]]:
    query = "SELECT kind, name FROM documents, json_each(models) WHERE value = ? ORDER BY kind, name"
    return connection.execute(query, [model]).fetchall()


def _revision(kind: str, name: str, data: bytes) -> int:
    """Return a digest of a document and its key, which also reveals damage."""
    return digest(f"{kind}\0{name}\0".encode(), data)
