"""How a command ends: cleanly on Ctrl-C or SIGTERM, or with a failing verdict."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click


class FailedVerdict(click.ClickException):
    """The command did its work, but what it tested has failed."""

    exit_code = 3


@contextmanager
def until_stopped(handler: Callable[..., object] = signal.default_int_handler) -> Iterator[None]:
    """Leave the block quietly on Ctrl-C or SIGTERM. If a handler is given, call it instead."""
    previous_handlers = {
        signal_number: signal.signal(signal_number, handler) for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for signal_number, previous in previous_handlers.items():
            signal.signal(signal_number, previous)
