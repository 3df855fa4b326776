"""`lineament replay` sends a recording again, or checks it against the current results."""

from __future__ import annotations

import itertools
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament_tools.recordings.differences import Tolerances
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, NumberRange, cluster_option, json_option, workers_option
from lineament_tools.terminal.daemon_arguments import camera_defaults, cameras_option, key_options, playback_options

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

_TOLERANCE_OPTION: dict[str, Any] = {"type": NumberRange(0), "metavar": "F", "show_default": True}


@click.command("replay")
@click.argument("file", type=PATH)
@cameras_option
@click.option("--speed", type=NumberRange(0.001), default=1.0, metavar="F", help="A multiple of the recorded rate.")
@click.option("--restamp", is_flag=True, help="Stamp the frames as exposed now, so that they answer triggers.")
@playback_options
@key_options
@click.option("--check", is_flag=True, help="Report where new results differ from the recorded ones.")
@click.option("--within-px", default=Tolerances.px, help="The tolerance of positions in pixels.", **_TOLERANCE_OPTION)
@click.option(
    "--within-mm", default=Tolerances.mm, help="The tolerance of positions in millimetres.", **_TOLERANCE_OPTION
)
@click.option("--within-deg", default=Tolerances.deg, help="The tolerance of angles in degrees.", **_TOLERANCE_OPTION)
@json_option
@click.option("--library", type=PATH, metavar="FILE", help="Check against this library, with no daemon.")
@click.option("--config", type=PATH, metavar="FILE", help="Check against these settings, with no daemon.")
@camera_defaults
@workers_option
@cluster_option
def command(
    file: Path,
    cameras: tuple[str, ...],
    speed: float,
    restamp: bool,
    frames: str,
    loop: bool,
    lockstep: bool,
    results: str,
    keys: ClientKeys | None,
    check: bool,
    within_px: float,
    within_mm: float,
    within_deg: float,
    as_json: bool,
    library: Path | None,
    config: Path | None,
    defaults: dict[str, Any],
    workers: int | None,
    cluster: str | None,
) -> None:
    """Send a recording again, or check its results against new ones.

    A check exits 1 when anything differs or a frame is damaged. With --library or --config it searches by itself, and
    takes the search options of `serve`; otherwise it asks the running daemon.
    """
    from lineament_daemon.recording.file import Recording
    from lineament_tools.driver.frame_player import open_player
    from lineament_tools.recordings import replaying
    from lineament_tools.recordings.reading import read_entries, result_count
    from lineament_tools.terminal.stopping import until_stopped

    if check and (loop or restamp or speed != 1):
        raise click.UsageError("--check takes no --loop, --restamp or --speed")
    if not check and (library or config or as_json):
        raise click.UsageError("--library, --config and --json need --check")
    if defaults and not (library or config):
        raise click.UsageError("a running daemon has its own settings: search options need --library or --config")
    if (workers or cluster) and not (library or config):
        raise click.UsageError("--workers and --cluster need --check with --library or --config")
    recording = Recording(file)
    total = result_count(recording, cameras) if check else None
    tolerances = Tolerances(within_px, within_deg, within_mm)
    rounds = (read_entries(recording, cameras) for _ in (itertools.count() if loop else [0]))
    rest = itertools.chain.from_iterable(rounds)
    entries = itertools.chain([next(rest)], rest)  # This refuses an empty recording before the wait for a daemon.
    if library or config:
        from lineament_daemon.config.file import load_config
        from lineament_tools.batch.workers import Workers
        from lineament_tools.recordings.offline_search import files_of, search_frames

        settings = load_config(config, {"defaults": defaults} | ({"library": library.absolute()} if library else {}))
        with Workers(files_of(settings), workers, cluster) as pool, console.compile_progress():
            replaying.check(partial(search_frames, pool, settings, total=total), entries, total, tolerances, as_json)
    elif check:
        with open_player("", frames, results, keys) as player:
            replaying.check(
                partial(map, lambda entry: replaying.send(player, entry.frame)), entries, total, tolerances, as_json
            )
    else:
        with until_stopped(), open_player("", frames, results if lockstep else None, keys) as player:
            click.echo(
                f"sent {console.format_count(replaying.play(player, entries, speed, restamp), 'frame')}", err=True
            )
    if check and recording.damaged:
        raise LineamentError(f"{console.format_count(recording.damaged, 'damaged frame')} could not be checked")
