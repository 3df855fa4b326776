"""`lineament remove` deletes models from a library."""

from __future__ import annotations

from pathlib import Path

import click

from lineament_tools.terminal.arguments import library_option
from lineament_tools.terminal.console import format_count, warn


@click.command("remove")
@library_option
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def command(library: Path, names: tuple[str, ...]) -> None:
    """Remove models from a library. When one name is unknown, none is removed."""
    from lineament.library.store import Store

    store = Store(library)
    store.remove(names)
    for (kind, document), name in store.documents.naming_any(names).items():
        warn(f"the {kind} {document!r} still names {name!r}")
    click.echo(f"Removed {format_count(len(set(names)), 'model')} from {library}.", err=True)
