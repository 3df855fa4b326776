"""`lineament config` checks a configuration and prints sample files."""

from __future__ import annotations

from pathlib import Path

import click

from lineament.errors import LineamentError
from lineament_tools.terminal.arguments import PATH

SAMPLES = ("station.toml", "lineament@.service", "lineament.sysusers", "lineament-camera@.service", "camera.env")


@click.group()
def command() -> None:
    """Check a configuration, or print a sample or a systemd unit."""


@command.command()
@click.argument("name", default="station.toml", type=click.Choice(SAMPLES))
def sample(name: str) -> None:
    """Print a file that ships with Lineament: by default, a station's configuration."""
    from importlib.metadata import files

    shipped = (file for file in files("lineament") or () if file.match(f"share/lineament/{name}"))
    if (file := next(shipped, None)) is None:
        raise LineamentError(f"this installation lacks share/lineament/{name}")
    click.echo(file.read_binary(), nl=False)


@command.command()
@click.argument("file", type=PATH)
@click.option("--library", type=PATH, metavar="FILE", help="The library, if `serve` is given it as an option.")
def check(file: Path, library: Path | None) -> None:
    """Check FILE, and the library, models, calibrations and keys that it names. A running daemon is not disturbed."""
    from lineament.library.library import Library
    from lineament_daemon.config.file import load_config
    from lineament_daemon.keys import Keyring

    config = load_config(file, {"library": library.absolute()} if library else {})
    Keyring.read(config)
    config.optics()
    models = Library(config.library).names()
    config.check_models(models)
    click.echo(f"{file} is good (models: {len(models)}, listed cameras: {len(config.cameras)})")
