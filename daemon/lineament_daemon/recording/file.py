"""Writes and reads frames and their results in an MCAP file. docs/recordings.md describes the format."""

from __future__ import annotations

import mmap
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO, Self

import msgpack
from mcap.exceptions import McapError
from mcap.records import Chunk, Message, Metadata
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import CompressionType, Writer

from lineament.errors import LineamentError
from lineament_daemon.protocol import Map, result_topic
from lineament_daemon.recording.chunks import find_chunks, is_finished, is_last_chunk
from lineament_daemon.transport.frames import Frame, read_frame

FORMAT = 1  # This changes whenever the file format does.
MAX_CHUNK_BYTES = (1024 + 64) << 20  # This exceeds the largest frame that a daemon can be configured to accept.
_METADATA = "lineament"  # The MCAP metadata record has this name.
_ENTRY_BYTES = 8192  # Besides its pixels, an entry takes this for its header, its index and ZeroMQ's smallest buffer.
_OBJECT_BYTES = 2048  # Each detection or unknown object in a result takes this much.


@dataclass(slots=True)
class Entry:
    """A frame, and the result that was published for it, if there was one."""

    frame: Frame
    result: Map | None = None

    @property
    def size(self) -> int:
        """Return a generous estimate of the entry's bytes, in memory or on disk."""
        objects = len(self.result["detections"]) + len(self.result["unknown"]) if self.result else 0
        return len(self.frame.payload) + _ENTRY_BYTES + objects * _OBJECT_BYTES


def header_of(frame: Frame) -> Map:
    """Return the message header from which `read_frame` would read this frame."""
    layout = {"width": frame.width, "height": frame.height, "step": frame.step} if frame.width else {}
    samples = {key: value for key in ("is_bigendian", "bit_depth") if (value := getattr(frame, key))}
    belt = {} if frame.encoder is None else {"encoder": frame.encoder}
    return {"seq": frame.seq, "time_ns": frame.time_ns, "encoding": frame.encoding, **layout, **samples, **belt}


class RecordingWriter:
    """A context manager that writes a recording.

    Each entry is a chunk of its own and is flushed at once, so a crash loses at most one entry.
    """

    def __init__(self, path: Path, *, compress: bool = True, replace: bool = False, **notes: str) -> None:
        self.path = path
        self.frames = 0
        self._stream: BinaryIO = path.open("wb" if replace else "xb")
        # This offset is taken once, so that a step of the wall clock leaves no gap.
        self._epoch_ns = time.time_ns() - time.monotonic_ns()
        self._channels: dict[str, int] = {}
        compression = CompressionType.ZSTD if compress else CompressionType.NONE
        self._mcap = Writer(self._stream, chunk_size=MAX_CHUNK_BYTES, compression=compression)
        self._mcap.start()
        self._mcap.add_metadata(_METADATA, {"format": str(FORMAT), "release": version("lineament"), **notes})
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def write(self, entry: Entry) -> None:
        """Append a frame and its result to the file."""
        frame = entry.frame
        self.frames += 1
        arrived_ns = self._epoch_ns + round(frame.arrived * 1e9)
        message = {"camera": frame.camera, **header_of(frame), "data": frame.payload}
        self._add_message(f"frame/{frame.camera}/", message, arrived_ns)
        if entry.result:
            self._add_message(result_topic(frame.camera).decode(), entry.result, arrived_ns)
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def _add_message(self, topic: str, message: Map, time_ns: int) -> None:
        """Add one message to the current chunk, and register its topic if that is new."""
        if topic not in self._channels:
            self._channels[topic] = self._mcap.register_channel(topic, "msgpack", schema_id=0)
        self._mcap.add_message(self._channels[topic], time_ns, msgpack.packb(message), time_ns, self.frames)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        with self._stream:
            if failure is None:  # With an index after half a chunk, the file would look complete.
                self._mcap.finish()  # type: ignore[no-untyped-call]
                self._stream.flush()
                os.fsync(self._stream.fileno())


class Recording:
    """Reads the entries of a file, one at a time. Here, a frame's `arrived` is in Unix seconds.

    After an iteration, `cut_off` says whether the file ended early, and `damaged` counts the entries that could not be
    read.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cut_off = False
        self.damaged = 0
        self.notes = self._read_notes()
        if self.notes.get("format") != str(FORMAT):
            raise LineamentError(f"{path} has format {self.notes.get('format')!r}, and this release reads {FORMAT}")

    def __iter__(self) -> Iterator[Entry]:
        self.cut_off = False
        self.damaged = 0
        entry = None
        sequence = 0
        for message, fields in self._messages():
            if "data" in fields:
                if entry:
                    yield entry
                entry = self._read_entry(fields, message.log_time)
                self.damaged += max(message.sequence - sequence - 1, 0)  # Entries are numbered without gaps.
                sequence = message.sequence
            elif entry and message.sequence == sequence:
                entry.result = fields
        if entry:
            yield entry

    def _read_notes(self) -> dict[str, str]:
        """Return the file's Lineament metadata. Raise LineamentError if none comes before the first message."""
        with self.path.open("rb") as stream, suppress(McapError, ValueError):
            for record in StreamReader(_ExactReader(stream), emit_chunks=True).records:  # type: ignore[arg-type]
                if isinstance(record, Metadata) and record.name == _METADATA:
                    return record.metadata
                if isinstance(record, Chunk | Message):
                    break
        raise LineamentError(f"{self.path} is not a Lineament recording")

    def _read_entry(self, fields: Map, arrived_ns: int) -> Entry | None:
        """Return the entry for a frame message. Count it as damaged and return None if it is not a valid frame."""
        payload = fields.pop("data")
        camera = str(fields.get("camera", "")).encode()
        parts = [camera, msgpack.packb(fields), payload if isinstance(payload, bytes) else b""]
        frame = read_frame([memoryview(part) for part in parts], arrived_ns / 1e9)
        self.damaged += frame.fault is not None
        return None if frame.fault else Entry(frame)

    def _messages(self) -> Iterator[tuple[Message, Map]]:
        """Yield each readable message with its fields. Count the damaged entries that follow the last one."""
        with self.path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as file:
            unreadable = 0
            readable_end = 0
            for chunk, end in find_chunks(file):
                if messages := _read_chunk(chunk):
                    unreadable = 0
                    readable_end = end
                    yield from messages
                else:
                    unreadable += 1
            self.cut_off = not is_finished(file)
            lacks_last_entry = bool(readable_end) and not self.cut_off and not is_last_chunk(file, readable_end)
            self.damaged += max(unreadable, lacks_last_entry)


def _read_chunk(chunk: Chunk) -> list[tuple[Message, Map]]:
    """Return a chunk's messages with their decoded fields. A damaged chunk has none."""
    if chunk.uncompressed_size > MAX_CHUNK_BYTES:
        return []
    try:
        records = breakup_chunk(chunk, validate_crc=True)
        return [(record, dict(msgpack.unpackb(record.data))) for record in records if isinstance(record, Message)]
    except Exception:  # The checksum, each decompressor and msgpack raise their own exception types.
        return []


class _ExactReader:
    """Wraps a stream so that a read returns either all the requested bytes or none.

    mcap would take a short read for a whole record, and would allocate whatever a damaged length asks for.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def read(self, size: int) -> bytes:
        data = self._stream.read(size) if 0 <= size <= MAX_CHUNK_BYTES else b""
        return data if len(data) == size else b""
