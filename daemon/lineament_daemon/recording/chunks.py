"""Finds the chunks of an MCAP file by their headers, so that a damaged length cannot hide the chunks after it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import BytesIO
from mmap import mmap

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Chunk

_MAGIC = b"\x89MCAP0\r\n"  # An MCAP file starts and ends with these bytes.
_RECORD_PREFIX_BYTES = 9  # Each record starts with its opcode and its 64-bit length.
_DATA_END_PREFIX = bytes([Opcode.DATA_END]) + (4).to_bytes(8, "little")
# A chunk's header is its opcode and length, two times, a size and a checksum, the compression, and the data's length.
_CHUNK_HEADER = re.compile(
    rb"\x06(?P<record_length>.{4}\0{4}).{28}(?:\x04\0{3}zstd|\x03\0{3}lz4|\0{4})(?P<data_length>.{4}\0{4})", re.DOTALL
)


def find_chunks(file: mmap) -> Iterator[tuple[Chunk, int]]:
    """Yield each chunk whose two lengths agree, with the offset of its end. Checksums are left to the caller."""
    offset = 0
    while header := _CHUNK_HEADER.search(file, offset):
        start = header.start() + _RECORD_PREFIX_BYTES
        end = start + int.from_bytes(header["record_length"], "little")
        offset = header.start() + 1
        if end == header.end() + int.from_bytes(header["data_length"], "little") and end <= len(file):
            yield Chunk.read(ReadDataStream(BytesIO(file[start:end]))), end
            offset = end


def is_finished(file: mmap) -> bool:
    """Return whether the file's writer closed it, and its end is still there."""
    return file[-len(_MAGIC) :] == _MAGIC


def is_last_chunk(file: mmap, end: int) -> bool:
    """Return whether only its own indexes lie between the chunk that ends at this offset and the end of the data."""
    while end < len(file) and file[end] == Opcode.MESSAGE_INDEX:
        length = int.from_bytes(file[end + 1 : end + _RECORD_PREFIX_BYTES], "little")
        # An index holds a 2-byte channel and its entries' 4-byte length, which a chunk with a wrong opcode does not.
        entries = end + _RECORD_PREFIX_BYTES + 2
        if length != 2 + 4 + int.from_bytes(file[entries : entries + 4], "little"):
            return False
        end += _RECORD_PREFIX_BYTES + length
    return file[end : end + _RECORD_PREFIX_BYTES] == _DATA_END_PREFIX
