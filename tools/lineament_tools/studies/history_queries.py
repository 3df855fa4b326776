"""Time the queries for one day out of a large history.

    python -m lineament_tools.studies.history_queries FILE [RECORDS]

It fills FILE if that does not exist: 90 days of parts with three gauges each, of which one in a hundred fails.
"""

from __future__ import annotations

import sys
import time
from contextlib import closing
from pathlib import Path

from lineament_daemon.control.requests import Request
from lineament_daemon.history.file import open_for_reading, open_for_writing, read_value
from lineament_daemon.history.queries import run_query
from lineament_daemon.protocol import Map
from lineament_tools.terminal import console

DAYS = 90
_DAY_S = 86_400
_QUERIES: tuple[tuple[str, str, Map], ...] = (
    ("1,000 failures", "history_records", {"failed": True, "limit": 1000}),
    ("yield by hour", "history_yield", {}),
    ("one gauge", "history_gauges", {"gauge": "bore"}),
    ("all three gauges", "history_gauges", {}),
    ("cameras, recipes and models", "history_info", {}),
    ("a serial number, in all days", "history_records", {"serial": "S5000", "since": None, "until": None}),
    ("the first megabyte of CSV", "history_csv", {}),
)


def fill(path: Path, count: int) -> None:
    """Write the records in SQL, which is many times as fast as the daemon's way."""
    start_ms, span_ms = round((time.time() - DAYS * _DAY_S) * 1000), DAYS * _DAY_S * 1000
    with closing(open_for_writing(path)) as connection:
        connection.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA foreign_keys = OFF;
            BEGIN;
            INSERT INTO gauges VALUES (1, 'bracket', 'bore', 'mm', 7.9, 8.1), (2, 'bracket', 'pitch', 'mm', 7.9, 8.1),
                (3, 'bracket', 'slot', 'mm', 7.9, 8.1);
            WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
            INSERT INTO records SELECT n, {start_ms} + n * {span_ms} / {count}, 'part', 'belt', n, 'brackets', 'S' || n,
                'bracket', iif(n % 100, 'pass', 'fail'), iif(n % 100, NULL, '["gauge: bore"]') FROM numbers;
            INSERT INTO readings SELECT records.id, 0, gauges.id, 8 + random() % 1000 / 1e4, 1
                FROM records CROSS JOIN gauges;
            COMMIT;
        """)


def main(path: Path, count: int) -> None:
    if not path.exists():
        fill(path, count)
    with open_for_reading(path) as connection:
        until = read_value(connection, "SELECT max(time_ms) FROM records") / 1000 - DAYS // 2 * _DAY_S
        count = read_value(connection, "SELECT max(id) FROM records")
    rows = []
    for label, op, fields in _QUERIES:
        start_s, start_cpu_s = time.perf_counter(), time.process_time()
        run_query(path, op, Request({"since": until - _DAY_S, "until": until} | fields))
        rows.append([label, f"{time.perf_counter() - start_s:.3f}", f"{time.process_time() - start_cpu_s:.3f}"])
    print(f"One day out of {count:,} records in {path.stat().st_size >> 20:,} MB:")
    console.print_table(["query", "seconds", "CPU seconds"], rows, "<>>")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 10_000_000)
