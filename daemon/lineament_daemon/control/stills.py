"""Keeps stills: frames and uploaded files that a client can teach from or ask about later."""

from __future__ import annotations

import secrets
from collections import Counter
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from lineament.errors import LineamentError
from lineament_daemon.core_adapter import Grey
from lineament_daemon.pipeline.answers import Answer

MAX_KEPT = 24  # At most this many stills are kept, which is more than there can be browsers.
MAX_KEPT_BYTES = 256 << 20  # The kept stills may take this much memory together.


@dataclass(eq=False)
class Still:
    """A camera's frame with its answer, an uploaded picture, or an uploaded drawing."""

    image: Grey | None = None
    camera: str | None = None
    answer: Answer | None = None
    drawing: bytes = b""
    suffix: str = ""  # This is the file name suffix of the drawing.
    id: str = field(default_factory=lambda: secrets.token_hex(8))  # A counter would repeat after a restart.

    @property
    def nbytes(self) -> int:
        return len(self.drawing) if self.image is None else self.image.nbytes

    def in_colour(self) -> Grey | None:
        """Return the picture in BGR if it has colour. A frame that was searched in grey is decoded again."""
        if self.answer and self.image is not None and self.image.ndim == 2:
            colour = self.answer.frame.image(colour=True)
            return colour if colour.ndim == 3 else self.image  # The search knew the stream's bit depth better.
        return self.image


class StillCache:
    """A cache of stills that all clients share fairly. Only the event loop may use it."""

    def __init__(self) -> None:
        self._known: WeakValueDictionary[str, Still] = WeakValueDictionary()
        self._kept: list[tuple[str | None, Still]] = []  # These are clients and their stills, the last used last.

    def register(self, still: Still) -> Still:
        """Make the still available by its id for as long as the caller holds a reference to it, and return it."""
        self._known[still.id] = still
        return still

    def keep(self, still: Still, client: str | None = None) -> Still:
        """Keep the still for a client, and return it. When the cache is full, the client with the most gives way."""
        kept = [each for each in self._kept if each != (client, still)]
        while kept and (len(kept) >= MAX_KEPT or _nbytes({still, *(other for _, other in kept)}) > MAX_KEPT_BYTES):
            counts = Counter([client, *(owner for owner, _ in kept)])
            kept.remove(max(kept, key=lambda each: counts[each[0]]))  # Of equals, this is the least recently used.
        self._kept = [*kept, (client, still)]
        return self.register(still)

    def get(self, still_id: str, client: str | None = None) -> Still:
        """Return the still with this id, and mark it as recently used by the client."""
        if (still := self._known.get(still_id)) is None:
            raise LineamentError("that picture is no longer held: freeze or upload it again")
        return self.keep(still, client)


def _nbytes(stills: set[Still]) -> int:
    return sum(still.nbytes for still in stills)
