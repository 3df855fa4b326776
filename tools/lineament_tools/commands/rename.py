"""`lineament rename` gives a model another name."""

from __future__ import annotations

from pathlib import Path

import click

from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import library_option


@click.command("rename")
@library_option
@click.argument("old")
@click.argument("new")
def command(library: Path, old: str, new: str) -> None:
    """Give a model another name. The recipes that the library stores follow it."""
    from lineament.library.library import Library

    models = Library(library)
    with console.compile_progress():
        models.rename(old, new)
    followers = ", ".join(f"the {kind} {name!r}" for kind, name in models.documents.naming(new))
    click.echo(f"Renamed {old!r} to {new!r} in {library}{f', and in {followers}' * bool(followers)}.", err=True)
    click.echo("Change the name in your configuration files and controller programs too.", err=True)
