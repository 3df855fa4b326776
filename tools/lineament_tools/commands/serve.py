"""`lineament serve` runs the daemon."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from lineament_daemon import protocol
from lineament_tools.terminal.arguments import PATH
from lineament_tools.terminal.daemon_arguments import camera_defaults


@click.command()
@click.option("--library", type=PATH, metavar="FILE", help="The library of models.")
@click.option(
    "--frames",
    metavar="ENDPOINT",
    multiple=True,
    help=f"A camera's socket. Repeatable.  [default: {protocol.FRAMES_ENDPOINT}]",
)
@click.option(
    "--results", metavar="ENDPOINT", help=f"Where to publish results.  [default: {protocol.RESULTS_ENDPOINT}]"
)
@click.option("--control", metavar="ENDPOINT", help=f"Where to take requests.  [default: {protocol.CONTROL_ENDPOINT}]")
@click.option("--http", metavar="HOST:PORT", help="Also serve the live page at /, and Prometheus metrics at /metrics.")
@click.option(
    "--state", type=PATH, metavar="FOLDER", help="Keeps recipe switches and counters.  [default: LIBRARY.state]"
)
@click.option("--config", type=PATH, metavar="FILE", help="Settings in TOML. Options given here win over them.")
@camera_defaults
def command(
    library: Path | None,
    frames: tuple[str, ...],
    results: str | None,
    control: str | None,
    http: str | None,
    state: Path | None,
    config: Path | None,
    defaults: dict[str, Any],
) -> None:
    """Run the daemon: frames in, results out.

    SIGHUP reloads the configuration and calibrations, and SIGTERM stops it. A change to the library needs no reload.
    """
    from lineament_daemon.config.file import load_config
    from lineament_daemon.service.process import run_daemon

    flags = {
        "library": library and library.absolute(),
        "state": state and state.absolute(),
        "frames": frames and {"connect": frames},
        "results": results and {"bind": results},
        "control": control and {"bind": control},
        "http": http and {"listen": http},
        "defaults": defaults,
    }
    run_daemon(lambda: load_config(config, {key: value for key, value in flags.items() if value}))
