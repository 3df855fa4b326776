"""Arrays on huge pages. A search reads a large library at random, and would wait mostly for address translation."""

from __future__ import annotations

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from lineament.runtime.arrays import Table

HUGE_PAGE_BYTES = 2 << 20


def huge_page_zeros(count: int, kind: DTypeLike) -> Table:
    size = count * np.dtype(kind).itemsize
    if size < HUGE_PAGE_BYTES / 2:
        return np.zeros(count, kind)
    memory = mmap.mmap(-1, -(-size // HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # not every system has them
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, kind, count)
