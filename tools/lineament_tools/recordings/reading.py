"""What the commands that read a recording share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from lineament.errors import LineamentError
from lineament_daemon.recording.file import Entry, Recording
from lineament_daemon.transport.frames import Frame
from lineament_tools.terminal import console


def entries_of(recording: Recording, cameras: Sequence[str]) -> Iterator[tuple[int, Entry]]:
    """Those of these cameras, or of all, with their numbers in the file. What could not be read is said at the end."""
    number, found = 0, False
    for number, entry in enumerate(recording, 1):
        if not cameras or entry.frame.camera in cameras:
            found = True
            yield number, entry
    if not found:
        which = f" of camera {' or '.join(cameras)}" if cameras else ""
        raise LineamentError(f"{recording.path} holds no whole frame{which}")
    if recording.damaged:
        console.warn(f"{recording.path}: skipped {console.counted(recording.damaged, 'damaged frame')}")
    if recording.cut_off:
        console.warn(f"{recording.path} is cut off after {console.counted(number, 'whole frame')}")


def arrival(frame: Frame) -> str:
    """In local time."""
    return datetime.fromtimestamp(frame.arrived, UTC).astimezone().isoformat(timespec="milliseconds")
