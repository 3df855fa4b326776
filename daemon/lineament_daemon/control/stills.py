"""Frames and files that clients hold on to, so that they can teach from one or ask about it after it has passed."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from lineament.errors import LineamentError
from lineament_daemon.core_adapter import Grey
from lineament_daemon.pipeline.answers import Answer

MAX_KEPT, MAX_KEPT_BYTES = 16, 256 << 20


@dataclass(eq=False)
class Still:
    """A camera's frame with its answer, an uploaded picture, or an uploaded drawing."""

    image: Grey | None = None
    camera: str | None = None
    answer: Answer | None = None
    drawing: bytes = b""
    suffix: str = ""  # of the drawing's file
    id: str = field(default_factory=lambda: secrets.token_hex(8))  # not a count, which a restart would repeat

    @property
    def nbytes(self) -> int:
        return len(self.drawing) if self.image is None else self.image.nbytes


class Stills:
    """For the event loop alone."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[str, Still] = WeakValueDictionary()
        self._kept: list[Still] = []  # the last one used comes last

    def note(self, still: Still) -> Still:
        """It can be asked for as long as the caller holds it."""
        self._known[still.id] = still
        return still

    def keep(self, still: Still) -> Still:
        """It stays until others push it out."""
        kept = [other for other in self._kept if other is not still][1 - MAX_KEPT :]
        while kept and sum(other.nbytes for other in kept) + still.nbytes > MAX_KEPT_BYTES:
            del kept[0]
        self._kept = [*kept, still]
        return self.note(still)

    def named(self, name: str) -> Still:
        if (still := self._known.get(name)) is None:
            raise LineamentError("that picture is no longer held: freeze or upload it again")
        return self.keep(still)
