"""Passes each published answer to the parts of the daemon that wait for one, such as triggers and the recorder."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import structlog

from lineament_daemon.pipeline.answers import Answer, AnsweredTrigger, CountedPart

log = structlog.get_logger()

Event = TypeVar("Event")


class Observers(Generic[Event]):
    """The callbacks that get each event of one kind. The event loop changes the set, and any thread calls it."""

    def __init__(self) -> None:
        self._observers: tuple[Callable[[Event], None], ...] = ()

    @contextmanager
    def registered(self, observer: Callable[[Event], None]) -> Iterator[None]:
        """Call `observer` with each event, in each camera's order.

        The observer may run on a worker thread, so it should only pass the event on. Enter this on the event loop.
        """
        self._observers = (*self._observers, observer)
        try:
            yield
        finally:
            self._observers = tuple(other for other in self._observers if other is not observer)

    def notify(self, event: Event) -> None:
        """Call every observer with the event. An observer's exception is logged, and does not stop the others."""
        for observer in self._observers:
            try:
                observer(event)
            except Exception:
                log.exception("observer failed")


class AnswerObservers(Observers[Answer]):
    """The observers of each published answer, with those of each trigger and of each counted part."""

    def __init__(self) -> None:
        super().__init__()
        self.triggers = Observers[AnsweredTrigger]()
        self.parts = Observers[CountedPart]()
