"""The geometry that inspection and picking need for each view of a model. It is built on first use and cached."""

from __future__ import annotations

import os
import pickle
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from lineament.calibration.optics import Optics
from lineament.errors import LineamentError
from lineament.library.derivation import stream_models, view_examples
from lineament.library.lessons import Lesson, naming_model
from lineament.library.rows import SourceRow
from lineament.library.store import Store

if TYPE_CHECKING:
    from lineament.picking.grips import PartGeometry

# The cache holds the geometries of this many models, which is more than a frame shows. A view takes about 0.2 MB, and
# a few milliseconds to build.
GEOMETRIES_KEPT = 1024
PREPARED_MODELS = 100  # In a library of more models than this, a geometry is built when its part is first found.
MAX_COPIED_MODELS = 20_000  # Copying the sources of more models than this would delay a start by over a second.


class _Source(NamedTuple):
    """A model's source, and the number of each view's first example."""

    row: SourceRow
    view_examples: list[int]


class _Sources:
    """Reads models' sources from a temporary copy, which survives damage to the library, or else from the library."""

    def __init__(self, store: Store, optics: Optics) -> None:
        self._store, self._optics = store, optics
        self._copy: int | None = None
        self._locations: dict[str, tuple[int, int, int]] = {}  # Each is a copied row's revision, offset and length.

    def copy(self, revisions: Mapping[str, int]) -> None:
        """Append to the temporary copy the sources that it does not yet hold at these revisions."""
        if self._copy is None:
            self._copy, path = tempfile.mkstemp()
            os.unlink(path)  # noqa: PTH108
            weakref.finalize(self, os.close, self._copy)
        missing = [name for name, revision in revisions.items() if self._locations.get(name, (None,))[0] != revision]
        with open(self._copy, "ab", closefd=False) as file:
            locations = {}
            for row in self._store.undamaged_rows(missing):
                with suppress(LineamentError):  # A frame that holds this part will report the error.
                    data = pickle.dumps(self._with_views(row))
                    locations[row.name] = row.revision, file.tell(), file.write(data)
        self._locations.update(locations)

    def read(self, name: str, revision: int) -> _Source:
        """Return a model's source at a revision, or raise an error if it has changed since."""
        copied, offset, length = self._locations.get(name, (None, 0, 0))
        if self._copy is not None and copied == revision:
            return _Source(*pickle.loads(os.pread(self._copy, length, offset)))
        row = self._store.source_row(name)
        if row is None or row.revision != revision:
            raise self._changed_error(name)
        return self._with_views(row)

    def _with_views(self, row: SourceRow) -> _Source:
        """Return a row with its views. They are those that were learnt for these optics, as the recogniser's are."""
        if all(example.counter for example in row.examples):
            return _Source(row, [0])
        models = list(stream_models(self._store, [row.name], self._optics))
        if not models or self._store.catalogue([row.name]).revisions.get(row.name) != row.revision:
            raise self._changed_error(row.name)
        return _Source(row, view_examples(models[0]))

    def _changed_error(self, name: str) -> LineamentError:
        return LineamentError(f"the model {name!r} changed in {self._store.path} during the search")


def _build_geometries(sources: _Sources, optics: Optics, name: str, revision: int) -> list[PartGeometry]:
    """Build the geometry of each view of one model at one revision."""
    row, examples = sources.read(name, revision)
    with naming_model(name):
        lesson = Lesson.unpacked(row)
        return [lesson.geometry(optics, example) for example in examples]


class PartGeometries:
    """Looks up the geometry of a library's models by name, at fixed revisions and under one camera's optics."""

    def __init__(self, store: Store, optics: Optics) -> None:
        self.revisions: Mapping[str, int] = {}
        self._sources = _Sources(store, optics)
        self._cached = lru_cache(GEOMETRIES_KEPT)(partial(_build_geometries, self._sources, optics))

    def __call__(self, name: str, view: int) -> PartGeometry:
        return self._cached(name, self.revisions[name])[view]

    def prepare(self) -> None:
        """Make frames independent of the library's file. Only one thread may call this at a time.

        A small library's geometries are all built now, so that no frame waits. A large library's sources are copied,
        and a very large one stays in its file.
        """
        if len(self.revisions) > MAX_COPIED_MODELS:
            return
        if len(self.revisions) > PREPARED_MODELS:
            with suppress(LineamentError, OSError):  # Without a copy, the library itself is read.
                self._sources.copy(self.revisions)
            return
        for name in self.revisions:
            with suppress(LineamentError):  # A frame that holds this part will report the error.
                self(name, 0)
