"""`lineament watch` prints a running daemon's results."""

from __future__ import annotations

import itertools
import json
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from lineament_tools.terminal.daemon_arguments import key_options, results_option

if TYPE_CHECKING:
    from lineament_daemon.client import Report
    from lineament_daemon.keys import ClientKeys

_HINT_AFTER_S = 3.0  # After this time without a first result, a message says what the command is waiting for.


@click.command()
@results_option
@click.option("--camera", metavar="NAME", help="Only this camera.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="End after N results.")
@click.option("--timeout", type=click.FloatRange(0, 86_400), metavar="SECONDS", help="Fail if no result comes in time.")
@click.option("--json", "as_json", is_flag=True, help="Print each result whole, as a line of JSON.")
@key_options
def command(
    results: str, camera: str | None, count: int | None, timeout: float | None, as_json: bool, keys: ClientKeys | None
) -> None:
    """Print the results of a running daemon, one a line."""
    from lineament_daemon.client import Report, subscribe

    with subscribe(results, camera=camera, timeout_s=timeout, keys=keys) as subscription, suppress(KeyboardInterrupt):
        for index in itertools.islice(itertools.count(), count):
            message = subscription.poll(_HINT_AFTER_S) if index == 0 and timeout is None else subscription.receive_map()
            if message is None:
                click.echo(f"waiting for results at {results}; `lineament status` may say why none come", err=True)
                message = subscription.receive_map()
            click.echo(json.dumps(message) if as_json else report_line(Report.from_map(message)))


def report_line(report: Report) -> str:
    """Summarise a frame's result in one line."""
    parts = [
        f"{part.model}{'?' * part.ambiguous} ({part.x:.2f}, {part.y:.2f}) {part.angle:.2f}°"
        + (f" = ({part.world.x:.2f}, {part.world.y:.2f}) mm {part.world.angle:.2f}°" if part.world else "")
        + (" failed" if part.inspection and not part.inspection.passed else "")
        for part in report.detections
    ]
    notes = [f"{len(report.unknown)} unknown"] * bool(report.unknown) + ["cut short"] * (not report.complete)
    notes += [f"zone {zone.name}: {zone.count}, {zone.fill:.0%} full" for zone in report.zones or () if not zone.ignore]
    if verdict := report.verdict:
        notes.append("PASS" if verdict.passed else f"FAIL: {', '.join(verdict.reasons)}")
    found = f"error: {report.error}" if report.error else "; ".join(parts + notes) or "nothing"
    seq = "" if report.seq is None else f" #{report.seq}"
    dropped = f" ({report.dropped} dropped)" if report.dropped else ""
    return f"{report.camera or '?'}{seq}{dropped}  {report.latency_ms:.1f} ms  {found}"
