"""Tells glibc's allocator what a daemon needs. With any other, nothing is done."""

from __future__ import annotations

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from malloc.h
_KEPT_BYTES = 1 << 30  # of freed memory

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_between_threads() -> None:
    """Or each thread that has ever taught or loaded keeps its own megabytes, and resident memory creeps."""
    if _glibc:
        _glibc.mallopt(_ARENA_MAX, 1)


def keep_for_frames() -> None:
    """A large frame's memory is used again. Fresh pages would cost more time than its search."""
    if _glibc:
        _glibc.mallopt(_MMAP_MAX, 0)
        _glibc.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)


def give_back() -> None:
    """What is free, as after a library has been replaced."""
    if _glibc:
        _glibc.malloc_trim(0)
