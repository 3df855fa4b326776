"""`lineament keys` makes key pairs for CURVE encryption."""

from __future__ import annotations

from pathlib import Path

import click

from lineament_tools.terminal.arguments import PATH


@click.command()
@click.argument("names", metavar="NAME...", type=PATH, nargs=-1, required=True)
def command(names: tuple[Path, ...]) -> None:
    """Make CURVE keys for the daemon and its clients.

    Each NAME, which may include a folder, gives NAME.key to hand out and NAME.key_secret to keep.
    """
    from lineament_daemon.keys import make_keys

    for name in names:
        for file in make_keys(name):
            click.echo(file)
