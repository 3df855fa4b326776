"""An evaluation's results as tables, which the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

MAX_LISTED = 40  # A list of confusions or of changes is cut after this many rows. The JSON has them all.

_COUNTS = ("found", "missed", "wrong", "ambiguous")
_SPREADS = {
    "time_ms": "search time, ms",
    "position_error_px": "position error, px",
    "angle_error_deg": "angle error, deg",
}


class Table(NamedTuple):
    title: str
    header: tuple[str, ...]
    align: str  # This has "<" or ">" for each column.
    rows: Sequence[tuple[str, ...]]


def result_tables(results: dict[str, Any]) -> list[Table]:
    """Return the tables for what `Evaluation.as_map` returned, without the empty ones."""
    tables = []
    if "found" in results:
        tables += [_model_table(results), _confusion_table(results), _spread_table(results)]
    if "baseline" in results:
        tables += [_change_table(results, key) for key in ("newly_wrong", "newly_missed", "newly_found")]
    if "repeatability" in results:
        header = ("part", "measurement", "pictures", "mean", "3σ", "range", "unit")
        tables.append(Table("Repeatability", header, "<<>>>><", list(_repeatability_rows(results))))
    return [table for table in tables if table.rows]


def format_percent(percent: float | None) -> str:
    """Format a rate with one decimal, but never round a rate that is neither all nor none to look so."""
    if percent is None:
        return ""
    return f"{min(max(percent, 0.1), 99.9) if 0 < percent < 100 else percent:.1f}%"


def _model_table(results: dict[str, Any]) -> Table:
    baseline = results.get("baseline")
    nothing = dict.fromkeys(_COUNTS, 0) | {"found_pct": None}

    def row(name: str, now: dict[str, Any], before: dict[str, Any] | None) -> tuple[str, ...]:
        changes = {key: now[key] - before[key] if before else 0 for key in _COUNTS}
        cells = (f"{now[key]:,}" + f" ({changes[key]:+,})" * bool(changes[key]) for key in _COUNTS)
        return name, f"{now['found'] + now['missed']:,}", *cells, format_percent(now["found_pct"])

    names = sorted({*results["models"], *(baseline["models"] if baseline else ())})
    rows = [
        row(name, results["models"].get(name, nothing), baseline and baseline["models"].get(name, nothing))
        for name in names
    ]
    title = "Counts for each model" + ", with the change from the baseline" * bool(baseline)
    return Table(
        title, ("model", "labelled", *_COUNTS, "found rate"), "<>>>>>>", [*rows, row("all", results, baseline)]
    )


def _confusion_table(results: dict[str, Any]) -> Table:
    rows = [(each["labelled"], each["reported"], f"{each['count']:,}") for each in results["confusions"]]
    return Table(_title("Confusions", len(rows)), ("labelled", "reported as", "times"), "<<>", rows[:MAX_LISTED])


def _spread_table(results: dict[str, Any]) -> Table:
    spreads = {name: results[key] for key, name in _SPREADS.items()}
    if "baseline" in results:
        spreads["baseline's search time, ms"] = results["baseline"]["time_ms"]
    rows = [(name, *(f"{value:.2f}" for value in spread.values())) for name, spread in spreads.items() if spread]
    return Table("Time, and distance from the labels", ("", "median", "95%", "maximum"), "<>>>", rows)


def _change_table(results: dict[str, Any], key: str) -> Table:
    rows = [(each["file"], each["model"], f"{each['x']:.0f}", f"{each['y']:.0f}") for each in results[key]]
    title = _title(key.replace("_", " ").capitalize(), len(rows))
    return Table(title, ("file", "model", "x", "y"), "<<>>", rows[:MAX_LISTED])


def _title(title: str, row_count: int) -> str:
    return title + f" (the first {MAX_LISTED} of {row_count:,})" * (row_count > MAX_LISTED)


def _repeatability_rows(results: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for part in results["repeatability"]:
        for number, each in enumerate(part["measurements"]):
            values = ("" if each[key] is None else f"{each[key]:z.4f}" for key in ("mean", "three_sigma", "range"))
            name = "gauge " * each["gauge"] + each["name"]
            pictures = f"{each['count']} of {results['pictures']}"
            yield "" if number else part["model"], name, pictures, *values, each["unit"]
