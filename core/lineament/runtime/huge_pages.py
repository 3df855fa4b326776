"""Arrays on huge memory pages.

A search reads a large library at random. With small pages it would mostly wait for address translation.
"""

from __future__ import annotations

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from lineament.runtime.arrays import Table

HUGE_PAGE_BYTES = 2 << 20


def huge_page_zeros(count: int, dtype: DTypeLike) -> Table:
    """Return an array of zeros. A large one lies on huge pages if the system offers them."""
    size = count * np.dtype(dtype).itemsize
    if size < HUGE_PAGE_BYTES / 2:
        return np.zeros(count, dtype)
    memory = mmap.mmap(-1, -(-size // HUGE_PAGE_BYTES) * HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Not every system has huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype, count)
