"""`lineament bundle` packs a station into one file."""

from __future__ import annotations

from pathlib import Path

import click

from lineament.errors import LineamentError
from lineament_tools.terminal.arguments import PATH, check_output_file, single_option


@click.command("bundle")
@single_option("--config", type=PATH, metavar="FILE", help="The station's configuration, which names its other files.")
@single_option("--library", type=PATH, metavar="FILE", help="The library, if no configuration names it.")
@click.option(
    "--calibration", "calibrations", type=PATH, metavar="FILE", multiple=True, help="A further calibration. Repeatable."
)
@single_option("--out", type=PATH, required=True, metavar="FILE", help="The ZIP file to write.")
@click.option("--replace", is_flag=True, help="Overwrite that file if it exists.")
def command(
    config: Path | None, library: Path | None, calibrations: tuple[Path, ...], out: Path, replace: bool
) -> None:
    """Pack a library, calibrations and configuration into one file.

    Tokens, passwords and secret keys are left out. A running daemon is not disturbed.
    """
    from lineament_tools.bundle.config_keys import key_text
    from lineament_tools.bundle.packing import pack_station

    if out.exists() and not replace:
        raise LineamentError(f"{out} already exists: give --replace to overwrite it")
    check_output_file("--out", out)
    manifest = pack_station(out, config, library, calibrations)
    click.echo(f"Packed {', '.join(manifest.files)} into {out}.", err=True)
    if config:
        secrets = f", and these secrets: {', '.join(map(key_text, manifest.secrets))}" * bool(manifest.secrets)
        click.echo(f"The bundle leaves out the configuration's comments{secrets}.", err=True)
