"""What the commands that read a recording share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from mcap.reader import SeekingReader

from lineament.errors import LineamentError
from lineament_daemon.protocol import result_topic
from lineament_daemon.recording.file import Entry, Recording
from lineament_daemon.transport.frames import Frame
from lineament_tools.terminal import console


def read_entries(recording: Recording, cameras: Sequence[str]) -> Iterator[tuple[int, Entry]]:
    """Yield the numbered entries of the given cameras, or of all. At the end, warn of any that could not be read."""
    number = 0
    found = False
    for number, entry in enumerate(recording, 1):
        if not cameras or entry.frame.camera in cameras:
            found = True
            yield number, entry
    if not found:
        which = f" of camera {' or '.join(cameras)}" if cameras else ""
        raise LineamentError(f"{recording.path} holds no whole frame{which}")
    if recording.damaged:
        console.warn(f"{recording.path}: skipped {console.format_count(recording.damaged, 'damaged frame')}")
    if recording.cut_off:
        console.warn(f"{recording.path} is cut off after {console.format_count(number, 'whole frame')}")


def result_count(recording: Recording, cameras: Sequence[str]) -> int | None:
    """Return how many results of these cameras, or of all, the file's summary lists. A cut-off file has no summary."""
    try:
        with recording.path.open("rb") as stream:
            summary = SeekingReader(stream).get_summary()
    except Exception:  # A damaged summary raises many types, and only the progress bar needs it.
        return None
    if not summary or not summary.statistics:
        return None
    topics = tuple(result_topic(camera).decode() for camera in cameras) or "result/"
    counts = summary.statistics.channel_message_counts
    return sum(counts.get(number, 0) for number, each in summary.channels.items() if each.topic.startswith(topics))


def format_arrival(frame: Frame) -> str:
    """Return a frame's arrival in local time, in ISO 8601 format."""
    return datetime.fromtimestamp(frame.arrived, UTC).astimezone().isoformat(timespec="milliseconds")
