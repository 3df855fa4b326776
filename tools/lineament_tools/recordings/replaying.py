"""Send a recording again, or compare its results with new ones."""

from __future__ import annotations

import json
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import click
import msgpack

from lineament.errors import LineamentError
from lineament_daemon.protocol import Map
from lineament_daemon.recording.file import Entry, header_of
from lineament_daemon.reports import Report
from lineament_daemon.transport.frames import Frame
from lineament_tools.driver.frame_player import FramePlayer
from lineament_tools.recordings.differences import Tolerances, differences
from lineament_tools.recordings.reading import format_arrival
from lineament_tools.terminal import console

_LOOP_PAUSE_S = 0.1  # In a loop, the first frame follows the last after this time.

NumberedEntries = Iterable[tuple[int, Entry]]


def send(player: FramePlayer, frame: Frame) -> Map | None:
    """Publish a recorded frame. In lockstep, return the daemon's result."""
    name = (frame.camera or "").encode()
    player.camera.publish_parts([name, msgpack.packb(header_of(frame)), bytes(frame.payload)])
    return player.wait_for_result(frame.camera, frame.seq, frame.time_ns)


def play(player: FramePlayer, entries: NumberedEntries, speed: float, restamp: bool) -> int:
    """Publish the frames at `speed` times their recorded rate, and return how many were sent.

    With `restamp`, their timestamps are moved to the present.
    """
    sent = 0
    playback_s = 0.0
    last_number = 0
    last_arrived = 0.0
    min_age_ns: dict[str | None, int] = {}
    for number, entry in entries:
        frame = entry.frame
        playback_s += (max(frame.arrived - last_arrived, 0) if sent and number > last_number else _LOOP_PAUSE_S) / speed
        last_number = number
        last_arrived = frame.arrived
        now_ns = player.wait_until(playback_s)
        if restamp and frame.time_ns is not None:
            # The camera's clock may have had an offset, but its intervals are more exact than those of the arrivals.
            age_ns = round(frame.arrived * 1e9) - frame.time_ns
            min_age_ns[frame.camera] = min(age_ns, min_age_ns.get(frame.camera, age_ns))
            late_ns = age_ns - min_age_ns[frame.camera]
            frame = replace(frame, time_ns=now_ns - round(late_ns / speed))
        send(player, frame)
        sent += 1
    return sent


def check(
    search: Callable[[Iterable[Entry]], Iterable[Map | None]],
    entries: NumberedEntries,
    total: int | None,
    tolerances: Tolerances,
    as_json: bool,
) -> None:
    """Print how the results of `search` differ from the recorded ones, and raise an error if any does.

    Frames without a recorded result are skipped, so that the tracker sees the same frames as it did then. About
    `total` frames have one.
    """
    compared = differing = skipped = 0
    waiting: deque[tuple[int, Frame, Map]] = deque()

    def answered() -> Iterator[Entry]:
        nonlocal skipped
        for number, entry in entries:
            if entry.result is None:
                skipped += 1
            else:
                waiting.append((number, replace(entry.frame, payload=memoryview(b"")), entry.result))
                yield entry

    for current in console.progress(search(answered()), total, "Checking", "frames"):
        number, frame, recorded = waiting.popleft()
        if current is None:
            skipped += 1
            continue
        has_confidence = all("confidence" in part for part in recorded["detections"])  # Version 0.1 gave none.
        applied = tolerances if has_confidence else replace(tolerances, confidence=math.inf)
        found = list(differences(Report.from_map(recorded), Report.from_map(current), applied))
        compared += 1
        differing += bool(found)
        if found and as_json:
            fields = {"number": number, "arrived": format_arrival(frame), "camera": frame.camera, "seq": frame.seq}
            console.echo_beside_progress(
                json.dumps(fields | {"differences": found, "recorded": recorded, "today": current})
            )
        elif found:
            seq = "" if frame.seq is None else f" #{frame.seq}"
            console.echo_beside_progress("\n".join(f"{number:6}  {frame.camera}{seq}  {line}" for line in found))
    skipped_note = f"; {skipped:,} more had no recorded result" * bool(skipped)
    if not compared:
        raise LineamentError("no frame has a recorded result to check against")
    if differing:
        raise LineamentError(f"differences in {differing:,} of {console.format_count(compared, 'frame')}{skipped_note}")
    click.echo(f"no difference in {console.format_count(compared, 'frame')}{skipped_note}", err=True)
