"""Tunes glibc's memory allocator for the daemon and its workers. With any other C library it does nothing."""

from __future__ import annotations

import ctypes
import platform

# These are parameter numbers of `mallopt`, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8

_KEPT_BYTES = 1 << 30  # The allocator keeps this much freed memory for reuse.

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_single_arena() -> None:
    """Make all threads share one arena.

    Otherwise each thread that has ever taught or loaded models keeps its own megabytes, and resident memory grows.
    """
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """Keep freed memory for reuse. Faulting in fresh pages for a large frame takes longer than searching it."""
    if _glibc:
        _glibc.mallopt(_M_MMAP_MAX, 0)
        _glibc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def release_free_memory() -> None:
    """Return the free memory to the operating system, for example after the library has been replaced."""
    if _glibc:
        _glibc.malloc_trim(0)
