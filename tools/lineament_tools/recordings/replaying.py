"""Sends a recording again, or checks its results against today's."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import replace

import click
import msgpack

from lineament.errors import LineamentError
from lineament_daemon.protocol import Map
from lineament_daemon.recording.file import Entry, header_of
from lineament_daemon.reports import Report
from lineament_daemon.transport.frames import Frame
from lineament_tools.driver.frame_player import Player
from lineament_tools.recordings.differences import Tolerances, differences
from lineament_tools.recordings.reading import arrival
from lineament_tools.terminal import console

_RESTART_S = 0.1  # between the last frame and the first, in a loop

Numbered = Iterable[tuple[int, Entry]]


def send(player: Player, frame: Frame) -> Map | None:
    """In lockstep, gives the daemon's result."""
    name = (frame.camera or "").encode()
    player.camera.publish_parts([name, msgpack.packb(header_of(frame)), bytes(frame.payload)])
    return player.answer(frame.camera, frame.seq, frame.time_ns)


def play(player: Player, entries: Numbered, speed: float, restamp: bool) -> int:
    """Gives the number of frames sent."""
    sent, at_s, last = 0, 0.0, (0, 0.0)
    least_age_ns: dict[str | None, int] = {}
    for number, entry in entries:
        frame = entry.frame
        at_s += (max(frame.arrived - last[1], 0) if sent and number > last[0] else _RESTART_S) / speed
        last, now_ns = (number, frame.arrived), player.wait_until(at_s)
        if restamp and frame.time_ns is not None:
            # The camera's clock may have been off, but its rhythm is truer than that of the arrivals.
            age_ns = round(frame.arrived * 1e9) - frame.time_ns
            least_age_ns[frame.camera] = min(age_ns, least_age_ns.get(frame.camera, age_ns))
            late_ns = age_ns - least_age_ns[frame.camera]
            frame = replace(frame, time_ns=now_ns - round(late_ns / speed))
        send(player, frame)
        sent += 1
    return sent


def check(answer: Callable[[Frame], Map | None], entries: Numbered, limits: Tolerances, as_json: bool) -> None:
    """Prints the differences, and raises if there are any. Frames with no result stay out, as they did then."""
    compared = differing = skipped = 0
    for number, entry in entries:
        frame = entry.frame
        if entry.result is None or (today := answer(frame)) is None:
            skipped += 1
            continue
        found = list(differences(Report.from_map(entry.result), Report.from_map(today), limits))
        compared, differing = compared + 1, differing + bool(found)
        if found and as_json:
            place = {"number": number, "arrived": arrival(frame), "camera": frame.camera, "seq": frame.seq}
            click.echo(json.dumps(place | {"differences": found, "recorded": entry.result, "today": today}))
        elif found:
            seq = "" if frame.seq is None else f" #{frame.seq}"
            click.echo("\n".join(f"{number:6}  {frame.camera}{seq}  {line}" for line in found))
    rest = f"; {skipped:,} more had no recorded result" * bool(skipped)
    if not compared:
        raise LineamentError("no frame has a recorded result to check against")
    if differing:
        raise LineamentError(f"differences in {differing:,} of {console.counted(compared, 'frame')}{rest}")
    click.echo(f"no difference in {console.counted(compared, 'frame')}{rest}", err=True)
