"""The tables of a library's file, and the migration from format 1.

- `models` has a model's name and kind, and as JSON its `placing` (origin, size, calibration or scale), `options` and
  `traits` (height, pick points, tolerance, gauges, and further views' `example_picks` by example number). `serves`
  names the optics that see it as taught. `revision` is a digest of all that was taught, and `checksum` a CRC-32.
- `sources` has the first example's `data` and `mask`: PNGs of the region, or a drawing's outline in millimetres.
- `examples` has the further examples in the same form. `counter` marks a counter-example.
- `documents` has recipes and other documents as msgpack, each with the `models` that it names.
- `derived` caches the learnt model for one calibration or scale (`optics`), with the learning code's `derivation`.
- `optics` has the keys of the 12 calibrations or scales that were last written.
- `changes` has the last 1,000 changes, each with the stamps before and after it and the models' names.
- `library` has one `stamp`, which changes whenever a model does.
"""

from __future__ import annotations

import sqlite3
import zlib

from lineament.library.rows import AS_TAUGHT_KEY, digest

FORMAT_VERSION = 2
APPLICATION_ID = 0x4C494E45  # This is "LINE" in ASCII.

# This SQL gives the checksum of a row of `models`. Unlike the revision, it can be checked without reading a picture.
MODEL_CHECKSUM = """crc32(CAST(quote(name) || quote(revision) || quote(kind) || quote(placing) || quote(options)
    || quote(traits) || quote(serves) AS BLOB))"""

_NEW_IN_FORMAT_2 = (
    f"PRAGMA user_version = {FORMAT_VERSION}",
    """CREATE TABLE examples (name TEXT NOT NULL REFERENCES models ON DELETE CASCADE, number INTEGER NOT NULL,
        counter INTEGER NOT NULL, placing TEXT NOT NULL, data BLOB NOT NULL, mask BLOB, PRIMARY KEY (name, number))""",
    """CREATE TABLE documents (kind TEXT NOT NULL, name TEXT NOT NULL, revision INTEGER NOT NULL, models TEXT NOT NULL,
        data BLOB NOT NULL, PRIMARY KEY (kind, name))""",
    "CREATE TABLE changes (stamp INTEGER NOT NULL, next_stamp INTEGER NOT NULL, names TEXT)",
    "CREATE TABLE optics (key TEXT NOT NULL UNIQUE)",
    """CREATE TABLE derived (name TEXT NOT NULL REFERENCES models ON DELETE CASCADE, optics TEXT NOT NULL,
        derivation INTEGER NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL, symmetry INTEGER NOT NULL,
        findable INTEGER NOT NULL, views INTEGER NOT NULL, mirror_symmetric INTEGER NOT NULL, signature BLOB NOT NULL,
        checksum INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (name, optics))""",
    # Listing and teaching read these columns of every model. Without this index, each would take a page of the file.
    "CREATE INDEX summaries ON derived (optics, name, width, height, symmetry, findable, views, signature)",
)
_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    "CREATE TABLE library (stamp INTEGER NOT NULL)",
    "INSERT INTO library VALUES (random())",
    """CREATE TABLE models (name TEXT PRIMARY KEY, revision INTEGER NOT NULL, kind TEXT NOT NULL,
        placing TEXT NOT NULL, options TEXT NOT NULL, traits TEXT NOT NULL, serves TEXT NOT NULL, checksum INTEGER)""",
    "CREATE TABLE sources (name TEXT PRIMARY KEY REFERENCES models ON DELETE CASCADE, data BLOB NOT NULL, mask BLOB)",
    *_NEW_IN_FORMAT_2,
)

# A row of format 1 gets a checksum only if it matches its revision, so that earlier damage is still noticed.
_FORMAT_1_CHECKSUM = f"""CASE revision WHEN (
    SELECT digest(CAST(models.name || char(0) || kind || char(0) || placing || char(0) || options || char(0) || traits
        || char(0) || serves || data || coalesce(mask, '') AS BLOB))
    FROM main.sources WHERE sources.name = models.name) THEN {MODEL_CHECKSUM} END"""
# Its learnt models are outdated, so only the facts that `list` shows and the signatures are kept.
_FORMAT_1_DERIVED = f"""SELECT name, view AS optics, 0 AS derivation, width, height, symmetry, findable, 1 AS views,
    0 AS mirror_symmetric, signature, 0 AS checksum, x'' AS data
    FROM main.{{table}} WHERE view = '{AS_TAUGHT_KEY}' AND name IN (SELECT name FROM main.models)"""
_MIGRATION = (
    "ALTER TABLE models ADD COLUMN checksum INTEGER",
    f"UPDATE models SET checksum = {_FORMAT_1_CHECKSUM}",
    "ALTER TABLE derived RENAME TO format_1_derived",
    *_NEW_IN_FORMAT_2,
    f"INSERT INTO derived {_FORMAT_1_DERIVED.format(table='format_1_derived')}",
    "DROP TABLE format_1_derived",
    "DROP TABLE views",
)
# Temporary objects hide the file's tables of the same name, and last only as long as the connection.
_FORMAT_1_ADAPTER = (
    f"CREATE TEMP VIEW models AS SELECT rowid AS rowid, *, {_FORMAT_1_CHECKSUM} AS checksum FROM main.models",
    f"CREATE TEMP VIEW derived AS {_FORMAT_1_DERIVED.format(table='derived')}",
    "CREATE TEMP TABLE examples (name, number, counter, placing, data, mask)",
    "CREATE TEMP TABLE changes (stamp, next_stamp, names)",
    "CREATE TEMP TABLE documents (kind, name, revision, models, data)",
)


def configure(connection: sqlite3.Connection) -> None:
    """Set up a new connection, before its transaction begins."""
    connection.execute("PRAGMA foreign_keys = ON")
    connection.create_function("crc32", 1, zlib.crc32, deterministic=True)
    connection.create_function("digest", 1, lambda data: digest(data or b""), deterministic=True)
    # A damaged text must fail its own row's checksum, and not the whole query.
    connection.text_factory = lambda data: data.decode(errors="replace")


def create_tables(connection: sqlite3.Connection) -> None:
    """Make an empty database into an empty library."""
    for statement in _SCHEMA:
        connection.execute(statement)


def upgrade_format_1(connection: sqlite3.Connection, *, write: bool) -> None:
    """Migrate the file within a writer's transaction. For a reader, only make it look migrated."""
    for statement in _MIGRATION if write else _FORMAT_1_ADAPTER:
        connection.execute(statement)
