"""`lineament take` takes a part from a running daemon's queue."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

from lineament_tools.terminal.arguments import single_option
from lineament_tools.terminal.daemon_arguments import control_option, key_options

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys


@click.command("take")
@control_option
@single_option("--camera", metavar="NAME", help="The camera, if the daemon has several.")
@single_option("--robot", metavar="NAME", help="The robot whose reach applies.")
@click.option("--model", "models", metavar="NAME", multiple=True, help="Take only this model. Repeatable.")
@key_options
def command(
    control: str, camera: str | None, robot: str | None, models: tuple[str, ...], keys: ClientKeys | None
) -> None:
    """Take the next part from the queue, as a robot would.

    The part is printed as JSON. No robot will get it.
    """
    from lineament_daemon.client import take

    part = take(camera, control, robot=robot, models=models or None, keys=keys)
    click.echo(json.dumps(part and part.as_map()))
