"""Lets a long command end in good order."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def until_stopped(handler: Callable[..., object] = signal.default_int_handler) -> Iterator[None]:
    """Ctrl-C and SIGTERM leave the block quietly; or, given a handler, only call that."""
    earlier = {stop: signal.signal(stop, handler) for stop in (signal.SIGINT, signal.SIGTERM)}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for stop, previous in earlier.items():
            signal.signal(stop, previous)
