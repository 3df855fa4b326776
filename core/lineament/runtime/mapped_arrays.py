"""Arrays in a file that processes map into memory, so that they share them and need not read them first.

Each array has free room after it in the file. A process can append to it there, in pages of its own, and neither the
file nor the shorter array changes.
"""

from __future__ import annotations

import mmap
import os
import struct
import threading
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import msgpack
import numpy as np

from lineament.runtime.arrays import Table

ROOM_SHARE = 0.5  # An array can grow by this share without being copied. The room takes no space on disk.
CHECKED_AT_ONCE_BYTES = 128 << 20  # The smallest arrays are checked up to this total, and the others in the background.

_PREFIX = struct.Struct("<QQI")  # A file starts with the offset, the length and the checksum of its table of contents.


class DamagedFileError(Exception):
    """A file of arrays is cut off, or does not match its checksums."""


class _Entry(NamedTuple):
    """Where one array lies in the file. A structured dtype is given by its number in the caller's list."""

    dtype: str | int
    shape: tuple[int, ...]
    offset: int
    room: int  # The array may grow to this many bytes.
    checksum: int


class _FileMapping(mmap.mmap):
    """A private mapping that knows, by each array's address, how many of its bytes are used and may be used."""

    extents: dict[int, tuple[int, int]]
    lock: threading.Lock


def write_arrays(file: BinaryIO, arrays: Mapping[str, Table], notes: object, dtypes: Sequence[np.dtype[Any]]) -> None:
    """Write arrays and any msgpack value to a new file, and flush it to the disk. `dtypes` has the structured ones."""
    entries, offset = {}, mmap.PAGESIZE
    for name, array in arrays.items():
        data = _bytes_of(array)
        room = (int(len(data) * (1 + ROOM_SHARE)) // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        dtype = dtypes.index(array.dtype) if array.dtype.names else array.dtype.str
        entries[name] = _Entry(dtype, array.shape, offset, room, zlib.crc32(data.data))
        file.seek(offset)
        file.write(data.data)
        offset += room
    contents = msgpack.packb([entries, notes])
    file.seek(offset)
    file.write(contents)
    file.seek(0)
    file.write(_PREFIX.pack(offset, len(contents), zlib.crc32(contents)))
    file.flush()
    os.fsync(file.fileno())


class MappedArrays:
    """The arrays and notes of one file. The file may be deleted or replaced meanwhile, but not overwritten."""

    def __init__(self, file: BinaryIO, dtypes: Sequence[np.dtype[Any]]) -> None:
        if os.fstat(file.fileno()).st_size < _PREFIX.size:
            raise DamagedFileError
        # Numba would compile each kernel a second time for read-only arrays.
        memory = _FileMapping(file.fileno(), 0, access=mmap.ACCESS_COPY)
        with suppress(AttributeError, OSError):  # Not every system has huge pages.
            memory.madvise(mmap.MADV_HUGEPAGE)
        offset, length, checksum = _PREFIX.unpack_from(memory)
        if offset + length != len(memory) or zlib.crc32(contents := memory[offset:]) != checksum:
            raise DamagedFileError
        entries, self.notes = msgpack.unpackb(contents)
        memory.extents, memory.lock = {}, threading.Lock()
        self.arrays: dict[str, Table] = {}
        self._checksums = {}
        for name, (dtype, shape, offset, room, checksum) in entries.items():
            array = np.ndarray(shape, dtypes[dtype] if isinstance(dtype, int) else dtype, memory, offset)
            memory.extents[array.ctypes.data] = array.nbytes, room
            self.arrays[name], self._checksums[name] = array, checksum
        self.damaged = False

    def check(self) -> threading.Thread:
        """Test the small arrays against their checksums now. A thread tests the large ones, and may set `damaged`.

        That thread also brings their pages into memory, ahead of the searches that read them.
        """
        names = sorted(self.arrays, key=lambda name: self.arrays[name].nbytes)
        at_once = np.searchsorted(np.cumsum([self.arrays[name].nbytes for name in names]), CHECKED_AT_ONCE_BYTES)
        self._check(names[:at_once])
        if self.damaged:
            raise DamagedFileError
        thread = threading.Thread(target=self._check, args=[names[at_once:]], name="lineament-checksum", daemon=True)
        thread.start()
        return thread

    def _check(self, names: Sequence[str]) -> None:
        self.damaged = any(zlib.crc32(_bytes_of(self.arrays[name]).data) != self._checksums[name] for name in names)


def appended(array: Table, rows: Table) -> Table:
    """Return an array with further rows. A mapped one is not copied if its room is large enough and still free."""
    if not len(rows) or not len(array):
        return array if len(array) else rows
    shape, size = (len(array) + len(rows), *array.shape[1:]), array.nbytes + rows.nbytes
    if isinstance(memory := array.base, _FileMapping):
        with memory.lock:
            used, room = memory.extents.get(address := array.ctypes.data, (0, 0))
            if used == array.nbytes and size <= room:
                memory.extents[address] = size, room
                offset = address - np.frombuffer(memory, np.uint8, 1).ctypes.data
                longer: Table = np.ndarray(shape, array.dtype, memory, offset)
                longer[len(array) :] = rows
                return longer
    # As bytes, NumPy copies them without holding up other threads.
    return np.concatenate([_bytes_of(array), _bytes_of(rows)]).view(array.dtype).reshape(shape)


def _bytes_of(array: Table) -> Table:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
