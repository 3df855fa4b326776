"""Exports records as CSV, in chunks that each fit into one reply."""

from __future__ import annotations

import csv
import io
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from lineament_daemon.control.requests import Request
from lineament_daemon.core_adapter import CSV_ENCODING, format_cell
from lineament_daemon.history.file import read_value
from lineament_daemon.history.filters import RecordFilter, format_cursor, read_cursor
from lineament_daemon.history.listing import RECORD_COLUMNS, record_of
from lineament_daemon.protocol import Map

CHUNK_CHARACTERS = 1 << 20  # A chunk ends with the record that makes it this long.
_TEXT_COLUMNS = ("kind", "camera", "recipe", "serial", "verdict")
_HEADER = ("record", "time", "unix_time", *_TEXT_COLUMNS, "reasons", "model")


def export_csv(connection: sqlite3.Connection, request: Request) -> Map:
    """Return the next chunk of the CSV file, oldest record first, and the cursor for the chunk after it.

    The cursor fixes the newest record and the gauges' columns, so all chunks fit the header of the first.
    """
    records_filter = RecordFilter.read(request)
    cursor = read_cursor(request, 3)
    request.refuse_other_keys()
    last_time_ms, last_id, max_id, *gauge_ids = cursor or _first_cursor(connection, records_filter)
    query = f"SELECT id, name || ' (' || unit || ')' FROM gauges WHERE id IN ({', '.join(map(str, gauge_ids))})"
    titles = dict(connection.execute(query).fetchall())
    gauge_columns = list(dict.fromkeys(titles.values()))

    text = io.StringIO(newline="")
    writer = csv.writer(text)
    if cursor is None:
        writer.writerow(map(format_cell, (*_HEADER, *gauge_columns)))
    records_filter = replace(records_filter, since_ms=last_time_ms)
    rows = connection.execute(
        f"SELECT {RECORD_COLUMNS} FROM records WHERE {records_filter.condition}"
        f" AND (time_ms > {last_time_ms} OR id > {last_id}) AND +id <= {max_id} ORDER BY time_ms, id",
        records_filter.parameters,
    )
    next_cursor = None
    for row in rows:
        record = record_of(row)
        for model, values in _parts(connection, record, titles):
            writer.writerow([*_record_cells(record), *map(format_cell, (model, *map(values.get, gauge_columns)))])
        if text.tell() >= CHUNK_CHARACTERS:
            next_cursor = format_cursor(row[1], record["id"], max_id, *gauge_ids)
            break
    return {"csv": text.getvalue().encode("utf-8" if cursor else CSV_ENCODING), "cursor": next_cursor}


def _first_cursor(connection: sqlite3.Connection, records_filter: RecordFilter) -> list[int]:
    """Return the numbers of a cursor that stands before the first selected record."""
    gauges = connection.execute(
        f"SELECT DISTINCT gauge FROM records CROSS JOIN readings ON record = id WHERE {records_filter.condition}",
        records_filter.parameters,
    )
    max_id = read_value(connection, "SELECT max(id) FROM records")
    return [records_filter.since_ms, 0, max_id, *(gauge_id for (gauge_id,) in gauges)]


def _parts(connection: sqlite3.Connection, record: Map, titles: dict[int, str]) -> Iterator[tuple[str | None, Map]]:
    """Yield the model and the values by column of each measured part, or one empty part if there is none."""
    query = "SELECT part, model, gauge, value FROM readings JOIN gauges ON id = gauge WHERE record = ?"
    parts: dict[int, tuple[str, Map]] = {}
    for part, model, gauge_id, value in connection.execute(query, (record["id"],)) if titles else ():
        parts.setdefault(part, (model, {}))[1][titles.get(gauge_id, "")] = value
    yield from parts.values() or [(record["model"], {})]


def _record_cells(record: Map) -> list[str]:
    """Return the cells that all lines of one record share. A spreadsheet reads the local time as a date."""
    local_time = datetime.fromtimestamp(record["time"]).isoformat(" ", "milliseconds")
    texts = (*(record[column] for column in _TEXT_COLUMNS), "; ".join(record["reasons"]))
    return [str(record["id"]), local_time, f"{record['time']:.3f}", *map(format_cell, texts)]
