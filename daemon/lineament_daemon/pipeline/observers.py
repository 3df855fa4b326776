"""Passes each published answer to the parts of the daemon that wait for one, such as triggers and the recorder."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from lineament_daemon.pipeline.answers import Answer

log = structlog.get_logger()

Observer = Callable[[Answer], None]


class AnswerObservers:
    """The callbacks that get every answer. The event loop changes the set, and the worker threads call it."""

    def __init__(self) -> None:
        self._observers: tuple[Observer, ...] = ()

    @contextmanager
    def registered(self, observer: Observer) -> Iterator[None]:
        """Call `observer` with each answer once it is published, in each camera's order.

        The observer runs on a worker thread, so it should only pass the answer on. Enter this on the event loop.
        """
        self._observers = (*self._observers, observer)
        try:
            yield
        finally:
            self._observers = tuple(other for other in self._observers if other is not observer)

    def notify(self, answer: Answer) -> None:
        """Call every observer with the answer. An observer's exception is logged, and does not stop the others."""
        for observer in self._observers:
            try:
                observer(answer)
            except Exception:
                log.exception("observer failed")
