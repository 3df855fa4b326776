"""`lineament replay`."""

from __future__ import annotations

import itertools
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament_tools.recordings.differences import Tolerances
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, Between, json_option
from lineament_tools.terminal.daemon_arguments import camera_defaults, cameras_option, key_options, playing_options

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

_LIMIT: dict[str, Any] = {"type": Between(0), "metavar": "F", "show_default": True}


@click.command("replay")
@click.argument("file", type=PATH)
@cameras_option
@click.option("--speed", type=Between(0.001), default=1.0, metavar="F", help="So many times the recording's pace.")
@click.option("--restamp", is_flag=True, help="Stamp the frames as exposed now, so that they answer triggers.")
@playing_options
@key_options
@click.option("--check", is_flag=True, help="Report where today's answers differ from the recorded ones.")
@click.option("--within-px", default=Tolerances.px, help="A move that is no difference.", **_LIMIT)
@click.option("--within-mm", default=Tolerances.mm, help="The same in the world.", **_LIMIT)
@click.option("--within-deg", default=Tolerances.deg, help="A turn that is no difference.", **_LIMIT)
@json_option
@click.option("--library", type=PATH, metavar="FILE", help="Check against this library, with no daemon.")
@click.option("--config", type=PATH, metavar="FILE", help="Check against these settings, with no daemon.")
@camera_defaults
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
) -> None:
    """Send a recording's frames to the daemon again, or check them against today's answers.

    A check exits 1 when anything differs. With --library or --config it searches by itself, and takes the search
    options of `serve`; otherwise it asks the running daemon.
    """
    from lineament_daemon.recording.file import Recording
    from lineament_tools.driver.frame_player import playing
    from lineament_tools.recordings import replaying
    from lineament_tools.recordings.reading import entries_of
    from lineament_tools.terminal.stopping import until_stopped

    if check and (loop or restamp or speed != 1):
        raise click.UsageError("--check takes no --loop, --restamp or --speed")
    if not check and (library or config or as_json):
        raise click.UsageError("--library, --config and --json need --check")
    if defaults and not (library or config):
        raise click.UsageError("a running daemon has its own settings: search options need --library or --config")
    recording, limits = Recording(file), Tolerances(within_px, within_deg, within_mm)
    rounds = (entries_of(recording, cameras) for _ in (itertools.count() if loop else [0]))
    rest = itertools.chain.from_iterable(rounds)
    entries = itertools.chain([next(rest)], rest)  # an empty recording is refused before the wait for a daemon
    if library or config:
        from lineament_daemon.config.file import load_config
        from lineament_tools.recordings.own_search import OwnSearch

        flags = {"defaults": defaults} | ({"library": library.absolute()} if library else {})
        replaying.check(OwnSearch(load_config(config, flags)), entries, limits, as_json)
    elif check:
        with playing("", frames, results, keys) as player:
            replaying.check(partial(replaying.send, player), entries, limits, as_json)
    else:
        with until_stopped(), playing("", frames, results if lockstep else None, keys) as player:
            click.echo(f"sent {console.counted(replaying.play(player, entries, speed, restamp), 'frame')}", err=True)
