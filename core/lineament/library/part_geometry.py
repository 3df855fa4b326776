"""What inspection and picking need of each model, made when it is first asked for."""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from lineament.calibration.optics import Optics
from lineament.errors import LineamentError
from lineament.library.lessons import Lesson, naming_model
from lineament.library.store import SourceRow, Store

if TYPE_CHECKING:
    from lineament.picking.grips import PartGeometry

KEPT_WORKPIECES = 1024  # more than a frame shows; about 0.2 MB each; another takes a few milliseconds to make
PREPARED_MODELS = 100  # in a larger library, a model's workpiece is made when it is first found


class _Sources:
    """What models were taught from: from a nameless copy, which outlasts damage to the library, or else from that."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._copy: int | None = None
        self._places: dict[str, tuple[int, int, int]] = {}  # the revision, offset and length of each

    def copy(self, revisions: Mapping[str, int]) -> None:
        if self._copy is None:
            self._copy, path = tempfile.mkstemp()
            os.unlink(path)  # noqa: PTH108
            weakref.finalize(self, os.close, self._copy)
        fresh = [name for name, revision in revisions.items() if self._places.get(name, (None,))[0] != revision]
        with open(self._copy, "ab", closefd=False) as file:
            places = {}
            for taught in self._store.undamaged(fresh):
                places[taught.name] = taught.revision, file.tell(), file.write(pickle.dumps(taught))
        self._places.update(places)

    def read(self, name: str, revision: int) -> SourceRow:
        copied, offset, length = self._places.get(name, (None, 0, 0))
        if self._copy is not None and copied == revision:
            return SourceRow(*pickle.loads(os.pread(self._copy, length, offset)))
        taught = self._store.taught(name)
        if taught is None or taught.revision != revision:
            raise LineamentError(f"the model {name!r} changed in {self._store.path} during the search")
        return taught


def _made(sources: _Sources, optics: Optics, name: str, revision: int) -> PartGeometry:
    taught = sources.read(name, revision)
    with naming_model(name):
        return Lesson.unpacked(taught).geometry(optics)


class PartGeometries:
    """Of a library's models at certain revisions, under one camera's optics."""

    def __init__(self, store: Store, optics: Optics) -> None:
        self.revisions: Mapping[str, int] = {}
        self._sources = _Sources(store)
        self._made = lru_cache(KEPT_WORKPIECES)(partial(_made, self._sources, optics))

    def __call__(self, name: str) -> PartGeometry:
        return self._made(name, self.revisions[name])

    def prepare(self) -> None:
        """Then no frame needs the library's file, and with few models none waits. One thread may call it at a time."""
        if len(self.revisions) > PREPARED_MODELS:
            with suppress(LineamentError, OSError):  # the library itself still serves
                self._sources.copy(self.revisions)
            return
        for name in self.revisions:
            with suppress(LineamentError):  # a frame that holds this part will say why
                self(name)
