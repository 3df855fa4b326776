"""`lineament record` stores frames and results in a file."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lineament.errors import LineamentError
from lineament_daemon import protocol
from lineament_daemon.config.addresses import check_endpoint
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, NumberRange
from lineament_tools.terminal.daemon_arguments import cameras_option, key_options, results_option

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

RESERVE_BYTES = 256 << 20  # Recording leaves this much free on the disk, which may also hold the library.


@click.command("record")
@click.argument("file", type=PATH)
@click.option(
    "--frames",
    metavar="ENDPOINT",
    multiple=True,
    default=[protocol.FRAMES_ENDPOINT],
    show_default=True,
    help="A camera's socket. Repeatable.",
)
@results_option
@cameras_option
@click.option("--count", type=click.IntRange(1), metavar="N", help="End after N frames.")
@click.option("--seconds", type=NumberRange(0), metavar="S", help="End after this time.")
@click.option("--compress/--no-compress", default=True, help="Without it, a fast disk takes more frames a second.")
@click.option("--replace", is_flag=True, help="Overwrite FILE if it exists.")
@key_options
def command(
    file: Path,
    frames: tuple[str, ...],
    results: str,
    cameras: tuple[str, ...],
    count: int | None,
    seconds: float | None,
    compress: bool,
    replace: bool,
    keys: ClientKeys | None,
) -> None:
    """Record frames and results into an MCAP file, until Ctrl-C."""
    from shutil import disk_usage

    from lineament_daemon.recording.file import RecordingWriter
    from lineament_tools.recordings.listener import Listener
    from lineament_tools.terminal.stopping import until_stopped

    for endpoint in frames:
        check_endpoint(endpoint)
    if file.exists() and not (replace and file.is_file()):
        raise LineamentError(f"{file} exists: choose another name{', or give --replace' * file.is_file()}")
    answered = 0
    disk_full = False
    with (
        Listener(frames, results, cameras, keys) as listener,
        until_stopped(listener.stop),
        RecordingWriter(file, compress=compress, replace=replace) as writer,
    ):
        click.echo(f"recording from {', '.join(frames)} into {file}", err=True)
        for entry in listener.entries(count or math.inf, math.inf if seconds is None else seconds):
            if disk_full := disk_usage(file.parent).free < RESERVE_BYTES + entry.size:
                break
            writer.write(entry)
            answered += entry.result is not None
    stored = f"{console.format_count(writer.frames, 'frame')}, {answered:,} with a result"
    if disk_full:
        raise LineamentError(f"the disk is nearly full, so {file} ends after {stored}")
    if not writer.frames:
        file.unlink()
        raise LineamentError(f"no {'readable ' * bool(listener.unreadable)}frame came from {', '.join(frames)}")
    for number, noun, problem in (
        (listener.unreadable, "unreadable message", "left out"),
        (listener.pairing.lost, "frame", "never arrived, by the gaps in seq"),
        (listener.pairing.unidentified, "frame", "had no seq or time_ns to match a result with"),
    ):
        if number:
            console.warn(f"{console.format_count(number, noun)} {problem}")
    click.echo(f"{file}: {stored}, {file.stat().st_size / 1e6:,.1f} MB", err=True)
