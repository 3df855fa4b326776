"""`lineament history` shows and exports the records of triggers and parts."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from lineament_daemon.config.history import RecordKind
from lineament_daemon.protocol import Map
from lineament_tools.terminal import console, history_tables
from lineament_tools.terminal.arguments import PATH, check_output_file, json_option, single_option, with_options
from lineament_tools.terminal.daemon_arguments import control_option, key_options, slow_request
from lineament_tools.terminal.periods import Day, Moment

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

_PAGE_RECORDS = 500  # One request asks for this many records.

_FILTER_OPTIONS = (
    single_option("--file", type=PATH, metavar="FILE", help="Read this history, instead of asking the daemon."),
    single_option("--day", type=Day(), help="today, yesterday, or a date such as 2026-03-31."),
    single_option("--since", type=Moment(), help="A date, a time, both, or an age such as 8h.  [default: 24h]"),
    single_option("--until", type=Moment(), help="The end of the period.  [default: now]"),
    single_option("--camera", metavar="NAME", help="Only this camera."),
    single_option("--recipe", metavar="NAME", help="Only this recipe."),
    single_option("--model", metavar="NAME", help="Only this model."),
    single_option("--serial", metavar="TEXT", help="Only this serial number, of any age unless a period is given."),
    single_option("--kind", type=click.Choice(get_args(RecordKind), case_sensitive=False), help="Only this kind."),
    control_option,
)
_limit_option = single_option("--limit", type=click.IntRange(1), metavar="N", help="Only the newest N records.")


@dataclass(frozen=True)
class _History:
    """Asks a history's file, or else a running daemon, about the records that the user has selected."""

    file: Path | None
    control: str
    keys: ClientKeys | None
    filters: Map

    def ask(self, op: str, **fields: Any) -> Map:
        """Return the reply to one query. The filters are not added."""
        if self.file:
            from lineament_daemon.control.requests import Request
            from lineament_daemon.history.queries import run_query

            return run_query(self.file, op, Request(fields))
        return slow_request(self.control, self.keys, op, **fields)

    def pages(self, op: str, **fields: Any) -> Iterator[Map]:
        """Yield the replies to a filtered query until there is no further page."""
        yield (reply := self.ask(op, **self.filters, **fields))
        while reply.get("cursor"):
            yield (reply := self.ask(op, **self.filters, **fields, cursor=reply["cursor"]))

    def records(self, limit: int | None, *, failed: bool) -> list[Map]:
        """Return the newest `limit` records, or all, oldest first."""
        pages = self.pages("history_records", failed=failed, limit=min(limit or _PAGE_RECORDS, _PAGE_RECORDS))
        return list(itertools.islice((record for page in pages for record in page["records"]), limit))[::-1]


def _history_options(subcommand: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that name the history and select records. The subcommand gets them as `history`."""

    @functools.wraps(subcommand)
    def wrapper(file: Path | None, control: str, keys: ClientKeys | None, **options: Any) -> Any:
        filters = {key: options.pop(key) for key in ("since", "until", "camera", "recipe", "model", "serial", "kind")}
        if day := options.pop("day"):
            if filters["since"] is not None or filters["until"] is not None:
                raise click.UsageError("--day cannot go with --since or --until")
            filters["since"], filters["until"] = day
        return subcommand(_History(file, control, keys, filters), **options)

    return with_options(_FILTER_OPTIONS, key_options(wrapper))


@click.group("history")
def command() -> None:
    """Show or export past failures, yield and gauge statistics.

    Each subcommand covers the last 24 hours unless it is given a period.
    """


@command.command("list")
@_history_options
@_limit_option
@json_option
def list_records(history: _History, limit: int | None, as_json: bool) -> None:
    """List the records, oldest first."""
    _print_records(history.records(limit, failed=False), as_json)


@command.command()
@_history_options
@_limit_option
@single_option("--pictures", type=PATH, metavar="FOLDER", help="Save each failure's picture here, as RECORD.jpg.")
@json_option
def failures(history: _History, limit: int | None, pictures: Path | None, as_json: bool) -> None:
    """List the failures and errors with their reasons, and save their pictures."""
    records = history.records(limit, failed=True)
    _print_records(records, as_json)
    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)
        ids = [record["id"] for record in records if record["has_picture"]]
        for record_id in console.progress(ids, len(ids), "Saving", "pictures"):
            (pictures / f"{record_id}.jpg").write_bytes(history.ask("history_picture", record=record_id)["jpeg"])
        click.echo(f"saved {console.format_count(len(ids), 'picture')} in {pictures}", err=True)


@command.command("yield")
@_history_options
@json_option
def hourly_yield(history: _History, as_json: bool) -> None:
    """Show how many records passed and failed in each hour."""
    reply = history.ask("history_yield", **history.filters)
    if as_json:
        click.echo(json.dumps({key: reply[key] for key in ("hours", "totals")}))
    else:
        history_tables.print_yield(reply)


@command.command()
@click.argument("name", required=False)
@_history_options
@click.option("--bins", type=click.IntRange(1, 200), default=20, show_default=True, help="The bins of a histogram.")
@json_option
def gauges(history: _History, name: str | None, bins: int, as_json: bool) -> None:
    """Show each gauge's mean, standard deviation, Cpk and Ppk. With a gauge's NAME, also show its histogram."""
    found = history.ask("history_gauges", **history.filters, gauge=name, bins=bins)["gauges"]
    if as_json:
        for gauge in found:
            click.echo(json.dumps(gauge))
        return
    history_tables.print_gauges(found)
    for gauge in found if name else ():
        click.echo()
        history_tables.print_histogram(gauge)


@command.command()
@_history_options
@click.option("--failed", is_flag=True, help="Only failures and errors.")
@single_option("--out", type=PATH, metavar="FILE", help="Write to this file, instead of standard output.")
def export(history: _History, failed: bool, out: Path | None) -> None:
    """Write the records and their gauges' values as CSV for a spreadsheet."""
    check_output_file("--out", out, [history.file])
    pages = history.pages("history_csv", failed=failed)
    first = next(pages)  # A refused request leaves an existing file as it is.
    with click.open_file(out or "-", "wb") as stream:
        for page in itertools.chain([first], pages):
            stream.write(page["csv"])


def _print_records(records: list[Map], as_json: bool) -> None:
    if as_json:
        for record in records:
            click.echo(json.dumps(record))
    else:
        history_tables.print_records(records)
