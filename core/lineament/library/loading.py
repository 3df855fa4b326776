"""Loading a library's models into a station that follows changes to the library."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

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
    from lineament.station import Station

_SCRATCH_BYTES = 30 << 20  # glibc adapts its trim threshold only to freed blocks of up to 32 MiB.


class LoadedLibrary:
    """A library in memory, shared by all optics that have the same key."""

    def __init__(self, store: Store, optics: Optics, *, processes: bool) -> None:
        self._store, self._optics, self._processes = store, optics, processes
        self._stamp = 0
        self._modified_ns = 0
        self._geometries = PartGeometries(store, optics)
        self._station: Station | None = None

    def station(self) -> Station:
        """Return an up-to-date station, loading only what has changed. If that fails, the earlier one is kept."""
        stamp = self._store.stamp()
        station = self._station
        # A backup that replaces a damaged file has the same stamp, so the file's time counts too.
        modified_ns = self._store.modified_ns() if stamp else 0
        if station is None or stamp != self._stamp or (station.unusable and modified_ns != self._modified_ns):
            station = self._station = self._load(self._store.catalogue())
            self._stamp, self._modified_ns = stamp, modified_ns
            _keep_scratch_memory()
        return station

    def _load(self, catalogue: Catalogue) -> Station:
        """Return a station with the catalogue's models. It names those that cannot be used, and leaves them out."""
        from lineament.recogniser import Recogniser
        from lineament.station import Station

        optics, before = self._optics, self._geometries.revisions
        changed = [name for name, revision in catalogue.revisions.items() if revision != before.get(name)]
        unusable = dict(self._known_faults(catalogue, changed))
        models = stream_models(
            self._store,
            [name for name in changed if name not in unusable],
            optics,
            processes=self._processes,
            on_unusable=lambda name, error: unusable.update({name: str(error)}),
        )
        if self._station:
            # A changed model is removed first, so that its earlier form does not stay if the new one is unusable.
            removed = (before.keys() - catalogue.revisions.keys()).union(changed)
            recogniser = self._station.recogniser.updated(models, removed)
        else:
            recogniser = Recogniser(models, optics.rectifier.plane if optics.rectifier else None)
        self._geometries = copy.copy(self._geometries)
        self._geometries.revisions = {name: each for name, each in catalogue.revisions.items() if name not in unusable}
        traits = {name: text for name, text in catalogue.traits.items() if name not in unusable}
        return Station(recogniser, traits, self._geometries, optics, unusable)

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


def _keep_scratch_memory() -> None:
    """Allocate and free a large block, or glibc returns a thread's scratch memory to the system after each frame."""
    np.empty(_SCRATCH_BYTES, np.uint8)
