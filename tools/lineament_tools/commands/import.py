"""`lineament import` copies models from an exported file or another library."""

from __future__ import annotations

from pathlib import Path

import click

from lineament.errors import LineamentError
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, library_option
from lineament_tools.terminal.model_arguments import print_learnt


@click.command("import")
@library_option
@click.argument("file", type=PATH)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--replace", is_flag=True, help="Replace different models of the same names.")
def command(library: Path, file: Path, names: tuple[str, ...], replace: bool) -> None:
    """Copy models from an exported file or another library. With no NAME, all are copied.

    A missing library is created. If anything fails, the library is not changed.
    """
    from lineament.library.library import Library

    if not (offered := set(names or Library(file).names())):
        raise LineamentError(f"{file} holds no model")
    with console.compile_progress():
        learnt = Library(library, missing_ok=True).import_models(file, names or None, replace=replace)
    print_learnt(learnt)
    unchanged = len(offered) - len(learnt)
    note = f" It already held {console.format_count(unchanged, 'identical model')}." * bool(unchanged)
    click.echo(f"Imported {console.format_count(len(learnt), 'model')} into {library}.{note}", err=True)
