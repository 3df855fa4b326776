"""`lineament unpack` lists a recording's frames and extracts their pictures."""

from __future__ import annotations

import json
from pathlib import Path

import click

from lineament.errors import LineamentError
from lineament_tools.commands.watch import report_line
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, json_option
from lineament_tools.terminal.daemon_arguments import cameras_option


@click.command("unpack")
@click.argument("file", type=PATH)
@click.option("--out", type=PATH, metavar="FOLDER", help="Also write each frame there as a PNG, named by its number.")
@cameras_option
@click.option("--seq", "seqs", type=int, multiple=True, metavar="N", help="Only the frame with this seq. Repeatable.")
@json_option
def command(file: Path, out: Path | None, cameras: tuple[str, ...], seqs: tuple[int, ...], as_json: bool) -> None:
    """List a recording's results, and extract its pictures."""
    from collections import defaultdict

    from lineament.files.bit_depth import DepthMemory
    from lineament.files.pictures import write_picture
    from lineament_daemon.recording.file import Recording
    from lineament_daemon.reports import Report
    from lineament_tools.recordings.reading import format_arrival, read_entries

    recording = Recording(file)
    listed = False
    click.echo(", ".join(f"{key} {value}" for key, value in recording.notes.items() if value), err=True)
    depth_memories: dict[str | None, DepthMemory] = defaultdict(DepthMemory)
    for number, entry in read_entries(recording, cameras):
        frame = entry.frame
        picture = None
        if seqs and frame.seq not in seqs:
            continue
        listed = True
        if out:
            out.mkdir(parents=True, exist_ok=True)
            try:
                image = frame.image(depth_memories[frame.camera], colour=True)
            except LineamentError as error:
                console.warn(f"frame {number}: {error}")
            else:
                write_picture(picture := out / f"{file.stem}-{number:06}.png", image)
        if as_json:
            fields = {"number": number, "arrived": format_arrival(frame), "camera": frame.camera, "seq": frame.seq}
            click.echo(json.dumps(fields | {"file": picture and str(picture), "result": entry.result}))
        else:
            unanswered = f"{frame.camera}{'' if frame.seq is None else f' #{frame.seq}'}  no result"
            line = report_line(Report.from_map(entry.result)) if entry.result else unanswered
            click.echo(f"{number:6}  {format_arrival(frame)}  {line}")
    if not listed:
        raise LineamentError(f"{file} holds no frame with seq {' or '.join(map(str, seqs))}")
