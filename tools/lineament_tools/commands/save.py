"""`lineament save` asks a running daemon to write its latest frames to a recording."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from lineament_tools.terminal.daemon_arguments import control_option, key_options, slow_request

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys


@click.command("save")
@control_option
@click.option("--camera", metavar="NAME", help="Only this camera.")
@click.option("--seconds", type=float, metavar="S", help="Only frames of the last S seconds.")
@click.option("--note", metavar="TEXT", help="A note to store in the recording.")
@key_options
def command(control: str, camera: str | None, seconds: float | None, note: str | None, keys: ClientKeys | None) -> None:
    """Make a running daemon save its last seconds as a recording. Prints the file's path."""
    click.echo(slow_request(control, keys, "save", camera=camera, seconds=seconds, note=note)["file"])
