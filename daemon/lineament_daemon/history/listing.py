"""Reads single records, their pictures, and the names that occur in the history."""

from __future__ import annotations

import json
import sqlite3
from dataclasses import replace
from typing import Any

from lineament.errors import LineamentError
from lineament_daemon.control.requests import Request
from lineament_daemon.history.file import read_value, used_bytes
from lineament_daemon.history.filters import RecordFilter, format_cursor, read_cursor
from lineament_daemon.protocol import Map

DEFAULT_RECORDS = 100  # A reply lists this many records unless the request gives a `limit`.
MAX_RECORDS = 1000
RECORD_COLUMNS = "records.id, time_ms, kind, camera, seq, recipe, serial, records.model, verdict, reasons"


def record_of(row: tuple[Any, ...]) -> Map:
    """Return a row of RECORD_COLUMNS as a map, with its time in seconds and its reasons as a list."""
    keys = ("id", "time", "kind", "camera", "seq", "recipe", "serial", "model", "verdict", "reasons")
    record = dict(zip(keys, row, strict=True))
    return record | {"time": record["time"] / 1000, "reasons": json.loads(record["reasons"] or "[]")}


def list_records(connection: sqlite3.Connection, request: Request) -> Map:
    """Return one page of records, newest first, and the cursor for the next page."""
    records_filter = RecordFilter.read(request)
    limit = int(request.number("limit", 1, MAX_RECORDS) or DEFAULT_RECORDS)
    last_time_ms, last_id, *_ = read_cursor(request, 2) or (records_filter.until_ms, 0)
    request.refuse_other_keys()
    records_filter = replace(records_filter, until_ms=min(records_filter.until_ms, last_time_ms + 1))
    rows = connection.execute(
        f"SELECT {RECORD_COLUMNS} FROM records WHERE {records_filter.condition}"
        f" AND (time_ms < {last_time_ms} OR id < {last_id}) ORDER BY time_ms DESC, id DESC LIMIT {limit + 1}",
        records_filter.parameters,
    ).fetchall()
    records = [record_of(row) for row in rows[:limit]]
    for record in records:
        record["has_picture"] = bool(read_value(connection, "SELECT 1 FROM pictures WHERE record = ?", record["id"]))
        record["gauges"] = _readings(connection, record["id"])
    cursor = format_cursor(rows[limit - 1][1], rows[limit - 1][0]) if len(rows) > limit else None
    return {"records": records, "cursor": cursor}


def _readings(connection: sqlite3.Connection, record_id: int) -> list[Map]:
    """Return a record's readings, each with its gauge's name and limits."""
    keys = ("part", "model", "name", "unit", "low", "high", "value")
    query = f"SELECT {', '.join(keys)}, passed FROM readings JOIN gauges ON gauges.id = gauge WHERE record = ?"
    rows = connection.execute(query, (record_id,))
    return [dict(zip(keys, fields, strict=True)) | {"pass": bool(passed)} for *fields, passed in rows]


def read_picture(connection: sqlite3.Connection, request: Request) -> Map:
    """Return the JPEG of one record."""
    record_id = request.number("record", 1, 2**53)
    request.refuse_other_keys()
    if record_id is None:
        raise LineamentError("the request must give a record's id as record")
    row = connection.execute("SELECT jpeg FROM pictures WHERE record = ?", (record_id,)).fetchone()
    if row is None:
        raise LineamentError(f"the history has no picture for record {record_id}")
    return {"jpeg": row[0]}


def describe(connection: sqlite3.Connection, request: Request) -> Map:
    """Return the history's size and period, and the names that occur in the selected records."""
    records_filter = RecordFilter.read(request)
    request.refuse_other_keys()
    query = f"SELECT DISTINCT camera, recipe, model FROM records WHERE {records_filter.condition}"
    rows = connection.execute(query, records_filter.parameters).fetchall()
    names = {
        key: sorted({row[column] for row in rows} - {None})
        for column, key in enumerate(("cameras", "recipes", "models"))
    }
    period = {
        key: read_value(connection, f"SELECT {function}(time_ms) FROM records") / 1000 or None
        for key, function in (("oldest", "min"), ("newest", "max"))
    }
    return {"size_mb": used_bytes(connection) / 2**20, **period, **names}
