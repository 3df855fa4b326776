"""The queries of the history, by the names of their control operations."""

from __future__ import annotations

import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path

from lineament.errors import LineamentError
from lineament_daemon.control.requests import Request
from lineament_daemon.history import export, listing, statistics
from lineament_daemon.history.file import open_for_reading
from lineament_daemon.protocol import Map

MAX_QUERY_S = 60.0  # A query that takes longer is abandoned.
_STEPS_PER_CHECK = 200_000  # SQLite asks after this many of its instructions whether to go on.

QUERIES: dict[str, Callable[[sqlite3.Connection, Request], Map]] = {
    "history_info": listing.describe,
    "history_records": listing.list_records,
    "history_picture": listing.read_picture,
    "history_yield": statistics.hourly_yield,
    "history_gauges": statistics.gauge_statistics,
    "history_csv": export.export_csv,
}


def run_query(path: Path, op: str, request: Request, cancelled: threading.Event | None = None) -> Map:
    """Answer one of QUERIES from a history's file, which a daemon may be writing meanwhile."""
    deadline = time.monotonic() + MAX_QUERY_S
    with open_for_reading(path) as connection:
        connection.set_progress_handler(
            lambda: time.monotonic() > deadline or (cancelled is not None and cancelled.is_set()), _STEPS_PER_CHECK
        )
        try:
            return QUERIES[op](connection, request)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                raise LineamentError(
                    f"the query was stopped, as it may take {MAX_QUERY_S:g} s: shorten its period"
                ) from None
            raise
