"""Computes the yield by hour, and each gauge's histogram and process capability."""

from __future__ import annotations

import itertools
import sqlite3
from dataclasses import replace
from datetime import datetime
from typing import get_args

import numpy as np

from lineament.errors import LineamentError
from lineament_daemon.config.history import RecordKind
from lineament_daemon.control.requests import Request
from lineament_daemon.core_adapter import Floats
from lineament_daemon.history.filters import RecordFilter
from lineament_daemon.history.records import GaugeDefinition
from lineament_daemon.protocol import Map

DEFAULT_BINS = 20
MAX_BINS = 200
MAX_READINGS = 5_000_000  # One request may cover this many readings, which are all held in memory.
_HOUR_MS = 3_600_000
_MOVING_RANGE_D2 = 1.128  # The mean difference of two normally distributed values is this many standard deviations.
_KINDS: tuple[RecordKind, ...] = get_args(RecordKind)
_READING_TYPE = np.dtype([("series", np.int64), ("value", np.float64), ("passed", np.bool_)])


def hourly_yield(connection: sqlite3.Connection, request: Request) -> Map:
    """Return the counts and the yield of each kind of record, for each hour and in all."""
    records_filter = RecordFilter.read(request)
    request.refuse_other_keys()
    # In some time zones, an hour of local time does not start with an hour of UTC.
    local_start = datetime.fromtimestamp(records_filter.since_ms // 1000).replace(minute=0, second=0)
    start_ms = round(local_start.timestamp() * 1000)
    rows = connection.execute(
        f"SELECT (time_ms - {start_ms}) / {_HOUR_MS} AS hour, kind, count(*),"
        " sum(verdict IS 'pass'), sum(verdict IS 'fail'), sum(verdict IS 'error')"
        f" FROM records WHERE {records_filter.condition} GROUP BY hour, kind ORDER BY hour, kind",
        records_filter.parameters,
    ).fetchall()
    hours = [{"time": (start_ms + hour * _HOUR_MS) / 1000, **_yield_of(kind, *counts)} for hour, kind, *counts in rows]
    totals = [
        _yield_of(kind, *map(sum, zip(*(row[2:] for row in rows if row[1] == kind), strict=True)))
        for kind in sorted({row[1] for row in rows})
    ]
    return {"hours": hours, "totals": totals}


def _yield_of(kind: str, total: int, passed: int, failed: int, errors: int) -> Map:
    """Return the counts with their yield. An error says nothing about a part, so it counts neither way."""
    share = passed / (passed + failed) if passed + failed else None
    return {"kind": kind, "total": total, "passed": passed, "failed": failed, "errors": errors, "yield": share}


def gauge_statistics(connection: sqlite3.Connection, request: Request) -> Map:
    """Return the statistics of each series of readings: one for each kind of record, gauge and pair of limits."""
    records_filter = RecordFilter.read(request)
    name = request.text("gauge")
    bins = int(request.number("bins", 1, MAX_BINS) or DEFAULT_BINS)
    request.refuse_other_keys()
    columns = dict(records_filter.columns)
    model = columns.pop("model", None)  # It selects the gauges, so that it also finds one model's parts in a kit.
    query = "SELECT id, model, name, unit, low, high FROM gauges WHERE ifnull(model = ?, 1) AND ifnull(name = ?, 1)"
    gauges = {gauge_id: GaugeDefinition(*fields) for gauge_id, *fields in connection.execute(query, (model, name))}
    readings = _read_series(connection, replace(records_filter, columns=columns), list(gauges))
    readings = readings[np.argsort(readings["series"], kind="stable")]
    series_ids, starts = np.unique(readings["series"], return_index=True)
    statistics = []
    for series, rows in zip(series_ids.tolist(), np.split(readings, starts[1:]), strict=False):
        gauge_id, kind = divmod(series, len(_KINDS))
        gauge, measured = gauges[gauge_id], rows[~np.isnan(rows["value"])]
        counts = {"count": len(measured), "unmeasured": len(rows) - len(measured)}
        counts["failed"] = int(np.count_nonzero(~measured["passed"]))
        statistics.append(
            {"kind": _KINDS[kind], **gauge._asdict(), **counts, **capability(measured["value"], gauge.low, gauge.high)}
            | {"histogram": _histogram(measured["value"], gauge, bins)}
        )
    return {"gauges": sorted(statistics, key=lambda each: (each["model"], each["name"]))}


def _read_series(connection: sqlite3.Connection, records_filter: RecordFilter, gauge_ids: list[int]) -> np.ndarray:
    """Return the gauges' readings in the order of time. An unmeasured value is NaN."""
    # The cross join and the plus sign keep SQLite's outer loop on the index of time.
    rows = connection.execute(
        f"SELECT gauge * {len(_KINDS)} + (kind = '{_KINDS[1]}'), value, passed"
        " FROM records CROSS JOIN readings ON record = records.id"
        f" WHERE {records_filter.condition} AND +gauge IN ({', '.join(map(str, gauge_ids))}) ORDER BY time_ms",
        records_filter.parameters,
    )
    readings = np.fromiter(itertools.islice(rows, MAX_READINGS + 1), _READING_TYPE)
    if len(readings) > MAX_READINGS:
        raise LineamentError(f"the period has more than {MAX_READINGS:,} readings: shorten it, or name one gauge")
    return readings


def capability(values: Floats, low: float | None, high: float | None) -> Map:
    """Return the statistics of values that were measured in this order. Each is None where it is not defined.

    Cpk takes the short-term standard deviation from the mean moving range, as on an individuals control chart.
    Ppk takes the overall one, so a process that drifts has a lower Ppk than Cpk.
    """
    statistics: Map = dict.fromkeys(("mean", "min", "max", "sd", "cpk", "ppk"))
    if len(values):
        statistics |= {"mean": float(values.mean()), "min": float(values.min()), "max": float(values.max())}
    if len(values) > 1:
        statistics["sd"] = float(values.std(ddof=1))
        short_term_sd = float(np.abs(np.diff(values)).mean()) / _MOVING_RANGE_D2
        if low is not None and high is not None and short_term_sd > 0:
            margin = min(high - statistics["mean"], statistics["mean"] - low)
            statistics |= {"cpk": margin / (3 * short_term_sd), "ppk": margin / (3 * statistics["sd"])}
    return statistics


def _histogram(values: Floats, gauge: GaugeDefinition, bins: int) -> Map:
    """Return equal bins that cover the values and the gauge's limits."""
    if not len(values):
        return {"edges": [], "counts": []}
    ends = [values.min(), values.max(), *(limit for limit in (gauge.low, gauge.high) if limit is not None)]
    counts, edges = np.histogram(values, bins, (min(ends), max(ends)))
    return {"edges": edges.tolist(), "counts": counts.tolist()}
