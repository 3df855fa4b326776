"""Frames and their results in an MCAP file. docs/recordings.md gives the format."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import BinaryIO, Self

import msgpack
from mcap.exceptions import McapError
from mcap.records import Chunk, McapRecord, Message, Metadata
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import CompressionType, Writer

from lineament.errors import LineamentError
from lineament_daemon.protocol import Map, result_topic
from lineament_daemon.transport.frames import Frame, read_frame

FORMAT = 1
MAX_CHUNK_BYTES = (1024 + 64) << 20  # above the largest frame that a daemon can be set to take
_METADATA = "lineament"
_ENTRY_BYTES = 8192  # beside the pixels: the header, the index, and ZeroMQ's least buffer
_OBJECT_BYTES = 2048  # one detection or unknown object of a result


@dataclass(slots=True)
class Entry:
    """A frame, and the result that was published for it, if there was one."""

    frame: Frame
    result: Map | None = None

    @property
    def size(self) -> int:
        """A generous estimate of its bytes, in memory or on disk."""
        objects = len(self.result["detections"]) + len(self.result["unknown"]) if self.result else 0
        return len(self.frame.payload) + _ENTRY_BYTES + objects * _OBJECT_BYTES


def header_of(frame: Frame) -> Map:
    """What `read_frame` would read this frame from."""
    layout = {"width": frame.width, "height": frame.height, "step": frame.step} if frame.width else {}
    return {"seq": frame.seq, "time_ns": frame.time_ns, "encoding": frame.encoding, **layout}


class RecordingWriter:
    """A context manager. Each entry is a chunk of its own, handed to the system at once: a crash costs at most one."""

    def __init__(self, path: Path, *, compress: bool = True, replace: bool = False, **notes: str) -> None:
        self.path, self.frames = path, 0
        self._stream: BinaryIO = path.open("wb" if replace else "xb")
        self._epoch_ns = time.time_ns() - time.monotonic_ns()  # fixed, so that a step of the clock leaves no gap
        self._channels: dict[str, int] = {}
        compression = CompressionType.ZSTD if compress else CompressionType.NONE
        self._mcap = Writer(self._stream, chunk_size=MAX_CHUNK_BYTES, compression=compression)
        self._mcap.start()
        self._mcap.add_metadata(_METADATA, {"format": str(FORMAT), "release": version("lineament"), **notes})
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def write(self, entry: Entry) -> None:
        frame = entry.frame
        self.frames += 1
        arrived_ns = self._epoch_ns + round(frame.arrived * 1e9)
        message = {"camera": frame.camera, **header_of(frame), "data": frame.payload}
        self._add(f"frame/{frame.camera}/", message, arrived_ns)
        if entry.result:
            self._add(result_topic(frame.camera).decode(), entry.result, arrived_ns)
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def _add(self, topic: str, message: Map, time_ns: int) -> None:
        if topic not in self._channels:
            self._channels[topic] = self._mcap.register_channel(topic, "msgpack", schema_id=0)
        self._mcap.add_message(self._channels[topic], time_ns, msgpack.packb(message), time_ns, self.frames)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        with self._stream:
            if failure is None:  # an index behind half a chunk would pass for a whole file
                self._mcap.finish()  # type: ignore[no-untyped-call]
                self._stream.flush()
                os.fsync(self._stream.fileno())


class Recording:
    """The entries of a file, read one at a time. A frame's `arrived` is in Unix seconds here.

    After a reading, `cut_off` and `damaged` say what could not be read.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.cut_off, self.damaged = path, False, 0
        self.notes = self._notes()
        if self.notes.get("format") != str(FORMAT):
            raise LineamentError(f"{path} has format {self.notes.get('format')!r}, and this release reads {FORMAT}")

    def __iter__(self) -> Iterator[Entry]:
        self.cut_off, self.damaged = False, 0
        entry, number = None, 0
        for message, fields in self._messages():
            if "data" in fields:
                if entry:
                    yield entry
                entry, number = self._entry(fields, message.log_time), message.sequence
            elif entry and message.sequence == number:
                entry.result = fields
        if entry:
            yield entry

    def _notes(self) -> dict[str, str]:
        for record in self._records():
            if isinstance(record, Metadata) and record.name == _METADATA:
                return record.metadata
            if isinstance(record, Chunk | Message):
                break
        raise LineamentError(f"{self.path} is not a Lineament recording")

    def _entry(self, fields: Map, arrived_ns: int) -> Entry | None:
        payload, camera = fields.pop("data"), str(fields.get("camera", "")).encode()
        parts = [camera, msgpack.packb(fields), payload if isinstance(payload, bytes) else b""]
        frame = read_frame([memoryview(part) for part in parts], arrived_ns / 1e9)
        self.damaged += frame.fault is not None
        return None if frame.fault else Entry(frame)

    def _messages(self) -> Iterator[tuple[Message, Map]]:
        for record in self._records():
            if isinstance(record, Chunk) and record.uncompressed_size > MAX_CHUNK_BYTES:
                self.damaged += 1
                continue
            try:
                inside = breakup_chunk(record, validate_crc=True) if isinstance(record, Chunk) else [record]
                messages = [(one, dict(msgpack.unpackb(one.data))) for one in inside if isinstance(one, Message)]
            except Exception:  # the checksum, each decompressor and msgpack have kinds of their own
                self.damaged += 1
            else:
                yield from messages

    def _records(self) -> Iterator[McapRecord]:
        with self.path.open("rb") as stream:
            try:
                yield from StreamReader(_Whole(stream), emit_chunks=True).records  # type: ignore[arg-type]
            except (McapError, ValueError):
                self.cut_off = True


class _Whole:
    """mcap takes a short read for a whole record, and allocates whatever a damaged length asks for."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def read(self, size: int) -> bytes:
        data = self._stream.read(size) if 0 <= size <= MAX_CHUNK_BYTES else b""
        return data if len(data) == size else b""
