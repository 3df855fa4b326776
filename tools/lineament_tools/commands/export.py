"""`lineament export` writes models to a file of their own."""

from __future__ import annotations

from pathlib import Path

import click

from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, library_option, single_option


@click.command("export")
@library_option
@click.argument("names", metavar="[NAME]...", nargs=-1)
@single_option("--out", type=PATH, required=True, metavar="FILE", help="The file to write. It is itself a library.")
@click.option("--replace", is_flag=True, help="Overwrite that file if it exists.")
def command(library: Path, names: tuple[str, ...], out: Path, replace: bool) -> None:
    """Write models to a file, with their examples and settings. With no NAME, all are written."""
    from lineament.library.library import Library

    with console.compile_progress():
        exported = Library(library).export_models(out, names or None, replace=replace)
    click.echo(f"Exported {console.format_count(len(exported), 'model')} to {out}.", err=True)
