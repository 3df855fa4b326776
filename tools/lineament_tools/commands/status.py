"""`lineament status` shows a running daemon's health and timings."""

from __future__ import annotations

import json
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from lineament.errors import LineamentError
from lineament_daemon.protocol import Map
from lineament_tools.terminal.arguments import json_option
from lineament_tools.terminal.daemon_arguments import control_option, key_options

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys


@click.command()
@control_option
@click.option("--timeout", type=click.FloatRange(0, 3600), default=2.0, metavar="SECONDS", help="How long to wait.")
@json_option
@key_options
def command(control: str, timeout: float, as_json: bool, keys: ClientKeys | None) -> None:
    """Show how a running daemon is doing. Exits 1 when it is unhealthy or does not answer."""
    from lineament_daemon.client import request

    status = request("status", control, timeout_s=timeout, keys=keys)
    click.echo(json.dumps(status) if as_json else "\n".join(_lines(status)))
    if not status["healthy"]:
        raise LineamentError(f"unhealthy: {'; '.join(status['problems'])}")


def _lines(status: Map) -> list[str]:
    """Format the daemon's status as lines of text."""
    health = "healthy" if status["healthy"] else "unhealthy"
    uptime = timedelta(seconds=round(status["uptime_s"]))
    lines = [
        f"lineament {status['version']}: {health}, up {uptime}, pid {status['pid']}",
        f"library {status['library']['path']}: {status['library']['models']} models",
        *(
            f"frames {endpoint}: {'connected' if connected else 'not connected'}"
            for endpoint, connected in status["frames"].items()
        ),
    ]
    for name, camera in status["cameras"].items():
        size = "{}×{}, ".format(*camera["size"]) if camera["size"] else ""
        lines += [
            f"\ncamera {name}: {camera['state']}",
            f"  {size}{camera['frames_per_s']:.1f} frames/s in, {camera['results_per_s']:.1f} results/s out",
            "  " + ", ".join(f"{camera[count]} {count}" for count in ("received", "answered", "dropped", "errors")),
        ]
        if camera["models"] is not None:
            lines.append(f"  models: {', '.join(camera['models']) or 'none'}")
        lines += _line_state(camera)
        if camera["last_error"]:
            lines.append(f"  last error: {camera['last_error']}")
        if camera["latency_ms"]:
            lines.append(f"  {'ms':<16}{'median':>8}{'95%':>8}")
            for stage, percentiles in {**camera["stages_ms"], "whole frame": camera["latency_ms"]}.items():
                lines.append(f"  {stage:<16}{percentiles['p50']:8.2f}{percentiles['p95']:8.2f}")
    return lines


def _line_state(camera: Map) -> list[str]:
    """Format a camera's recipe, its counters and its conveyor."""
    counters, lines = camera["counters"], [f"  recipe: {camera['recipe']}"] if camera["recipe"] else []
    rows = {f"parts of {model}": verdicts for model, verdicts in sorted(counters["parts"].items())}
    for title, counts in (rows | {"triggers": counters["triggers"], "queue": counters["queue"]}).items():
        if texts := [f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count]:
            lines.append(f"  {title}: {', '.join(texts)}")
    if belt := camera["conveyor"]:
        step, unit = (belt["mm_per_count"], "mm") if belt["mm_per_count"] else (belt["px_per_count"], "px")
        lines.append(
            f"  conveyor: {belt['state']}" + (f", ({step[0]:.6g}, {step[1]:.6g}) {unit} a count" if step else "")
        )
    return lines
