"""Loading a library's models into a station that follows changes to the library."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lineament.calibration.optics import Optics
from lineament.errors import LineamentError
from lineament.library.derivation import stream_models
from lineament.library.lessons import naming_model
from lineament.library.part_geometry import PartGeometries
from lineament.library.rows import Catalogue
from lineament.library.store import Store
from lineament.model.traits import Traits

if TYPE_CHECKING:
    from lineament.indexed_models import IndexedModels
    from lineament.library.index_file import Contents
    from lineament.model.model import Model
    from lineament.recogniser import Recogniser
    from lineament.runtime.mapped_arrays import MappedArrays
    from lineament.station import Station

MIN_MAPPED_MODELS = 1000  # A smaller library is indexed in a moment and takes about 10 MB, so it gets no index file.
MAX_CHANGED_MODELS = 1000  # The index file is written anew when more models than this have changed since.
_SCRATCH_BYTES = 30 << 20  # glibc adapts its trim threshold only to freed blocks of up to 32 MiB.


class _Loaded(NamedTuple):
    """A station, and where it comes from."""

    station: Station
    contents: Contents
    file: MappedArrays | None
    changes_since_file: int = 0


class _Changes(NamedTuple):
    """How a library differs from what is loaded."""

    catalogue: Catalogue  # This covers at least the changed models.
    changed: list[str]  # These are new or have another revision, and are in alphabetical order.
    removed: set[str]


class LoadedLibrary:
    """A library in memory, shared by all optics that have the same key.

    A large library is mapped from its index file. The models that have changed since that was written get a small
    index of their own, until they are so many that the file is written anew.
    """

    def __init__(self, store: Store, optics: Optics, *, processes: bool, exact_index: bool) -> None:
        """`processes` and `exact_index` are as for `Library`."""
        from lineament.library.index_file import IndexFile

        self._store, self._optics, self._processes = store, optics, processes
        self._max_changed = 0 if exact_index else MAX_CHANGED_MODELS
        self._index_file = IndexFile(store.path, optics.key)
        self._modified_ns = 0
        self._geometries = PartGeometries(store, optics)
        self._loaded: _Loaded | None = None

    def station(self) -> Station:
        """Return an up-to-date station, loading only what has changed. If that fails, the earlier one is kept."""
        stamp = self._store.stamp()
        # A backup that replaces a damaged file has the same stamp, so the file's time counts too.
        modified_ns = self._store.modified_ns() if stamp else 0
        loaded = self._loaded
        if loaded and loaded.file and loaded.file.damaged:
            self._index_file.delete()
            loaded = self._load_all(stamp)
        elif (
            not loaded
            or stamp != loaded.contents.stamp
            or (loaded.station.unusable and modified_ns != self._modified_ns)
        ):
            loaded = self._update(loaded, stamp) or self._update(self._map(), stamp) or self._load_all(stamp)
        if loaded is not self._loaded:
            self._loaded, self._modified_ns = loaded, modified_ns
            _keep_scratch_memory()
        return loaded.station

    def store_index(self) -> None:
        """Bring a large library's index file up to date, if its folder can be written."""
        if self._index_file.writable and len(self._store.names()) >= MIN_MAPPED_MODELS:
            self.station()

    def _map(self) -> _Loaded | None:
        """Return the models of the index file as they are stored, if there is such a file."""
        if not (mapped := self._index_file.read()):
            return None
        return _Loaded(
            self._station(self._recogniser(mapped.models), mapped.contents, {}), mapped.contents, mapped.file
        )

    def _update(self, loaded: _Loaded | None, stamp: int) -> _Loaded | None:
        """Return the loaded models with the library's changes, or None if all should be loaded anew."""
        if loaded is None:
            return None
        catalogue, changed, removed = self._changes(loaded)
        unusable = dict(self._known_faults(catalogue, changed))
        usable = [name for name in changed if name not in unusable]
        # A changed model is removed first, so that its earlier form does not stay if the new one is unusable.
        outdated = removed.union(name for name in changed if name in loaded.contents.revisions)
        change_count = loaded.changes_since_file + len(outdated.union(usable))
        has_become_large = (
            len(loaded.contents.revisions) < MIN_MAPPED_MODELS <= len(catalogue.revisions) - len(unusable)
        )
        if change_count > self._max_changed if loaded.file else has_become_large:
            return None
        recogniser = loaded.station.recogniser
        if usable or outdated or loaded is self._loaded:
            recogniser = recogniser.updated(self._models(usable, unusable), outdated)
        contents = _with_changes(loaded.contents, stamp, catalogue, outdated, usable, unusable)
        return _Loaded(self._station(recogniser, contents, unusable), contents, loaded.file, change_count)

    def _changes(self, loaded: _Loaded) -> _Changes:
        """Find what has changed: for a mapped library from its log, and otherwise by checking every model's row."""
        before = loaded.contents.revisions
        logged = self._store.changes_since(loaded.contents.stamp) if loaded.file and loaded.contents.complete else None
        names, catalogue = logged or (before.keys(), self._store.catalogue())
        changed = [name for name, revision in catalogue.revisions.items() if revision != before.get(name)]
        return _Changes(
            catalogue, changed, {name for name in names if name in before and name not in catalogue.revisions}
        )

    def _load_all(self, stamp: int) -> _Loaded:
        """Load and index every model. If they are many, write the index file and map that."""
        from lineament.library.index_file import Contents

        catalogue = self._store.catalogue()
        unusable = dict(self._known_faults(catalogue, list(catalogue.revisions)))
        usable = [name for name in catalogue.revisions if name not in unusable]
        recogniser, file = self._recogniser(self._models(usable, unusable)), None
        contents = _with_changes(Contents(0, {}, {}, True), stamp, catalogue, (), usable, unusable)
        if len(contents.revisions) < MIN_MAPPED_MODELS:
            self._index_file.delete()
        # If the library has changed meanwhile, a model may be newer than its revision says.
        elif self._store.stamp() == stamp and self._index_file.write(recogniser.models, contents):
            mapped = self._index_file.read()
            if mapped and mapped.contents == contents:
                recogniser, file = self._recogniser(mapped.models), mapped.file
        return _Loaded(self._station(recogniser, contents, unusable), contents, file)

    def _models(self, names: Sequence[str], unusable: dict[str, str]) -> Iterator[Model]:
        """Stream the named models, and add those that cannot be learnt to `unusable`."""
        return stream_models(
            self._store,
            names,
            self._optics,
            processes=self._processes,
            on_unusable=lambda name, error: unusable.update({name: str(error)}),
        )

    def _recogniser(self, models: Iterable[Model] | IndexedModels) -> Recogniser:
        from lineament.recogniser import Recogniser

        return Recogniser(models, self._optics.rectifier.plane if self._optics.rectifier else None)

    def _station(self, recogniser: Recogniser, contents: Contents, unusable: dict[str, str]) -> Station:
        from lineament.station import Station

        geometries = copy.copy(self._geometries)
        geometries.revisions = contents.revisions
        return Station(recogniser, contents.traits, geometries, self._optics, unusable)

    def _known_faults(self, catalogue: Catalogue, names: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield the damaged models, and those named ones that these optics cannot use, each with the cause."""
        with_traits = [name for name in names if name in catalogue.traits]
        # Inspection and picking read the source, so a sound derived row is not enough for a model with traits.
        for name in [*catalogue.damaged, *self._store.damaged_sources(with_traits)]:
            yield name, str(self._store.damaged_error(name))
        if not self._optics.px_per_mm:
            for name in sorted(catalogue.unscaled):
                yield name, f"the drawing {name!r} was taught with no scale: give a calibration or --px-per-mm"
        for name in with_traits:
            try:
                with naming_model(name):
                    self._optics.magnification(Traits.from_json(catalogue.traits[name]).height_mm)
            except LineamentError as error:
                yield name, str(error)


def _with_changes(
    contents: Contents,
    stamp: int,
    catalogue: Catalogue,
    removed: Iterable[str],
    added: Iterable[str],
    unusable: Collection[str],
) -> Contents:
    """Return a station's contents without some models, and with those of the added ones that could be used."""
    revisions, traits = dict(contents.revisions), dict(contents.traits)
    for name in removed:
        del revisions[name]
        traits.pop(name, None)
    for name in added:
        if name not in unusable:
            revisions[name] = catalogue.revisions[name]
            if name in catalogue.traits:
                traits[name] = catalogue.traits[name]
    return contents._replace(stamp=stamp, revisions=revisions, traits=traits, complete=not unusable)


def _keep_scratch_memory() -> None:
    """Allocate and free a large block, or glibc returns a thread's scratch memory to the system after each frame."""
    np.empty(_SCRATCH_BYTES, np.uint8)
