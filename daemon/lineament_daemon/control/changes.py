"""Applies changes to the library one at a time, and keeps what is needed to undo the recent ones."""

from __future__ import annotations

import asyncio
import itertools
import secrets
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

import structlog

from lineament import ChangedModelError, Lesson, Library, PictureSource
from lineament.errors import LineamentError
from lineament_daemon.control.requests import Request
from lineament_daemon.monitoring.logs import MAX_LOGGED_MODELS
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.protocol import Map

log = structlog.get_logger()

Value = TypeVar("Value")

MAX_UNDOS = 100  # This many of the last changes can be undone.
MAX_UNDO_BYTES = 256 << 20  # The earlier models that are kept for that may take this much memory together.
MAX_LISTED_NAMES = 5  # The list of changes names at most this many models of each.
MAX_COPY_STEM_CHARACTERS = 230  # A restored copy's name starts with at most this much of the model's name.


@dataclass
class _Change:
    """One change that can be undone."""

    action: str
    earlier: list[Lesson]  # These models were replaced or removed.
    revisions: dict[str, int | None]  # The change left its models at these revisions. None means removed.
    nbytes: int
    time_ns: int = field(default_factory=time.time_ns)


class LibraryChanges:
    """Makes the daemon's changes to the library, and answers the operations changes and restore."""

    def __init__(self, setup: ActiveSetup) -> None:
        self._setup = setup
        self._lock = asyncio.Lock()
        self._changes: dict[str, _Change] = {}  # The oldest comes first.

    async def apply(self, action: str, names: Collection[str], change: Callable[[], Value]) -> tuple[Value, Map]:
        """Run `change`, which affects only the named models, in a thread. Return its value and the reply's `undo`.

        Every search that starts afterwards sees the change.
        """

        def recorded_change() -> tuple[Value, _Change]:
            file = self._setup.library.file
            before = file.revisions(names)
            earlier, nbytes = _lessons_within_limit(file, [name for name in dict.fromkeys(names) if name in before])
            value = change()
            after = file.revisions(names)
            revisions = {name: after.get(name) for name in names if after.get(name) != before.get(name)}
            return value, _Change(action, [each for each in earlier if each.name in revisions], revisions, nbytes)

        value, record = await self._run(recorded_change)
        if not record.revisions or record.nbytes > MAX_UNDO_BYTES:
            return value, {}
        key = secrets.token_hex(8)
        self._changes[key] = record
        while len(self._changes) > MAX_UNDOS or sum(each.nbytes for each in self._changes.values()) > MAX_UNDO_BYTES:
            del self._changes[next(iter(self._changes))]
        return value, {"undo": key}

    async def changes(self, request: Request) -> Map:
        """List the changes that can be undone, newest first."""
        async with self._lock:  # A client may already see the models of a change that is not recorded yet.
            changes = list(self._changes.items())
        return {
            "changes": [
                {
                    "undo": key,
                    "action": change.action,
                    "models": list(change.revisions)[:MAX_LISTED_NAMES],
                    "count": len(change.revisions),
                    "time_ns": change.time_ns,
                }
                for key, change in reversed(changes)
            ]
        }

    async def restore(self, request: Request) -> Map:
        """Undo a change, unless one of its models has changed again. With `as_copy`, nothing is overwritten."""
        key, as_copy = request.text("undo") or "", request.flag("as_copy")
        request.refuse_other_keys()
        if (change := self._changes.get(key)) is None:
            raise LineamentError("that change can no longer be undone")
        revert = _restore_copies if as_copy else _revert
        try:
            names = await self._run(lambda: revert(self._setup.library.file, change))
        except ChangedModelError as error:
            return {"ok": False, "error": str(error), "can_copy": bool(change.earlier)}
        self._changes.pop(key, None)
        log.info("restored", models=names[:MAX_LOGGED_MODELS])
        return {"models": names}

    async def _run(self, change: Callable[[], Value]) -> Value:
        async with self._lock:
            value = await asyncio.to_thread(change)
            await asyncio.to_thread(self._setup.library.refresh)
        return value


def _lessons_within_limit(file: Library, names: list[str]) -> tuple[list[Lesson], int]:
    """Return the named models' lessons and their size in bytes. Reading stops once they are too large to keep."""
    lessons, nbytes = [], 0
    for name in names:
        with suppress(LineamentError):  # A damaged model must still be removable.
            lessons.append(lesson := file.lesson(name))
            for source in lesson.sources:
                arrays = [source.picture] if isinstance(source, PictureSource) else source.shape.rings
                nbytes += sum(array.nbytes for array in arrays)
        if nbytes > MAX_UNDO_BYTES:
            break
    return lessons, nbytes


def _revert(file: Library, change: _Change) -> list[str]:
    """Put the models back as they were before the change, and return the names of those that are back."""
    if change.action == "rename":  # Renaming back also takes the recipes along.
        old, new = change.revisions
        if file.revision(old) is not None or file.revision(new) is None:
            raise ChangedModelError(f"the model {old!r} or {new!r} has been changed meanwhile")
        file.rename(new, old)
    else:
        file.exchange(change.revisions, change.earlier)
    return [lesson.name for lesson in change.earlier]


def _restore_copies(file: Library, change: _Change) -> list[str]:
    """Teach the earlier models again, each under its own name if that is free, and return the names."""
    taken = set(file.names())

    def names_for(name: str) -> Iterator[str]:
        yield name
        yield from (f"{name[:MAX_COPY_STEM_CHARACTERS]} (restored {number})" for number in itertools.count(1))

    copies = []
    for lesson in change.earlier:
        copies.append(replace(lesson, name=next(name for name in names_for(lesson.name) if name not in taken)))
        taken.add(copies[-1].name)
    return [learnt.name for learnt in file.teach_all(copies)]


def refuse_to_overwrite(file: Library, names: Collection[str], replaceable: Collection[str]) -> None:
    """Raise LineamentError if one of the names is that of a model which the request may not replace."""
    if taken := sorted(set(names).intersection(file.names()).difference(replaceable)):
        raise LineamentError(f"the model {taken[0]!r} already exists: choose another name, or replace it")
