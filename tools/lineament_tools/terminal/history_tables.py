"""Prints the replies of the history's queries as tables."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import click

from lineament_daemon.protocol import Map
from lineament_tools.terminal import console

_BAR_COLUMNS = 40  # The longest bar of a histogram has this many characters.


def print_records(records: Sequence[Map]) -> None:
    """Print one line for each record."""
    texts = ("kind", "camera", "recipe", "serial", "model", "verdict")
    rows = [
        [
            str(record["id"]),
            f"{datetime.fromtimestamp(record['time']):%Y-%m-%d %H:%M:%S}",
            *(_printable(record[key] or "-") for key in texts),
            _printable("; ".join(record["reasons"])),
        ]
        for record in records
    ]
    console.print_table(["record", "time", *texts, "reasons"], rows, ">" + "<" * 8)


def print_yield(reply: Map) -> None:
    """Print the counts and the yield of each hour, and then of the whole period."""
    counts = ("total", "passed", "failed", "errors")
    rows = [
        [
            f"{datetime.fromtimestamp(row['time']):%Y-%m-%d %H:%M}" if "time" in row else "all",
            row["kind"],
            *(f"{row[key]:,}" for key in counts),
            _format_number(row["yield"], ".2%"),
        ]
        for row in (*reply["hours"], *reply["totals"])
    ]
    console.print_table(["hour", "kind", *counts, "yield"], rows, "<<>>>>>")


def print_gauges(gauges: Sequence[Map]) -> None:
    """Print one line for each series of readings."""
    formats = {"low": "g", "high": "g", "count": ",", "failed": ",", "unmeasured": ","}
    formats |= {"mean": ".4f", "sd": ".4f", "cpk": ".2f", "ppk": ".2f"}
    texts = ("model", "name", "kind", "unit")
    rows = [
        [
            *(_printable(gauge[key]) for key in texts),
            *(_format_number(gauge[key], form) for key, form in formats.items()),
        ]
        for gauge in gauges
    ]
    console.print_table([*texts, *formats], rows, "<" * len(texts) + ">" * len(formats))


def print_histogram(gauge: Map) -> None:
    """Print a series' histogram as bars. A bin whose middle lies outside the limits is drawn with x."""
    edges, counts = gauge["histogram"]["edges"], gauge["histogram"]["counts"]
    click.echo(_printable(f"{gauge['name']} of {gauge['model']} in {gauge['unit']}, by {gauge['kind']}"))
    rows = []
    for start, end, count in zip(edges, edges[1:], counts, strict=False):
        outside = gauge["low"] is not None and not gauge["low"] <= (start + end) / 2 <= gauge["high"]
        bar = ("x" if outside else "#") * -(-count * _BAR_COLUMNS // max(counts))
        rows.append([f"{start:.4f}", f"{end:.4f}", f"{count:,}", bar])
    console.print_table(["from", "to", "count", ""], rows, ">>><")


def _format_number(number: float | None, form: str) -> str:
    return "-" if number is None else format(number, form)


def _printable(text: str) -> str:
    """Return the text with its control characters escaped, because a serial number may come from any scanner."""
    return text if text.isprintable() else repr(text)[1:-1]
