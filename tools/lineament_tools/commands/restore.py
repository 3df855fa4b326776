"""`lineament restore` unpacks a bundle."""

from __future__ import annotations

from pathlib import Path

import click

from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, single_option


@click.command("restore")
@click.argument("bundle", type=PATH)
@click.argument("folder", type=PATH, required=False)
@single_option("--library", type=PATH, metavar="FILE", help="Put the library here. With no FOLDER, restore only that.")
@click.option("--replace", is_flag=True, help="Overwrite existing files. An existing configuration keeps its secrets.")
def command(bundle: Path, folder: Path | None, library: Path | None, replace: bool) -> None:
    """Unpack a bundle into a folder, and print the files' paths."""
    from lineament_tools.bundle.restoring import restore_station

    if not (folder or library):
        raise click.UsageError("give a FOLDER for the whole station, or --library FILE for only its library")
    restored = restore_station(bundle, folder, library, replace=replace)
    click.echo("\n".join(map(click.format_filename, restored.paths)))
    if restored.missing_secrets:
        console.warn(f"a bundle holds no secrets, so provide these again: {', '.join(restored.missing_secrets)}")
    if restored.outside_paths:
        console.warn(f"the station writes to {' and '.join(restored.outside_paths)}, which no other station may share")
    if restored.calibrations:
        console.warn("a calibration holds only for the camera that it was made with: on another, calibrate again")
