"""Learning models from a library's rows, and loading them into a station that follows changes to the library."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from lineament.calibration.optics import AS_TAUGHT, UNDISTORTED, Optics
from lineament.errors import LineamentError
from lineament.geometry.shape import MAX_PICTURE_PX
from lineament.library import duplicates
from lineament.library.lessons import Lesson, naming_model
from lineament.library.part_geometry import PartGeometries
from lineament.library.sources import DrawingSource, PartPicture
from lineament.library.store import MODELS_AT_ONCE, DerivedKey, DerivedRow, SourceRow, Store
from lineament.model.traits import Traits
from lineament.runtime.parallel import map_in_threads
from lineament.runtime.processes import map_in_processes

if TYPE_CHECKING:
    from lineament.model.model import Model
    from lineament.station import Station

MODELS_WORTH_PROCESSES = 1000  # Fewer models than this are learnt sooner than worker processes can start.
_SCRATCH_BYTES = 30 << 20  # glibc adapts its trim threshold only to freed blocks of up to 32 MiB.


def derive(source_row: SourceRow, optics: Optics = AS_TAUGHT) -> tuple[SourceRow, DerivedRow]:
    """Learn a model from its stored source. Teaching uses this too, so learning again gives the same model."""
    from lineament.learn.learn import learn
    from lineament.model.model import DERIVATION

    lesson = Lesson.unpacked(source_row)
    with naming_model(lesson.name):
        source = lesson.source
        scale = optics.scale(lesson.traits.height_mm)
        if isinstance(source, DrawingSource) and scale and max(source.shape.size) * scale > MAX_PICTURE_PX:
            # The part is too large at this scale, so it is meant for another camera and gets an empty model here.
            sample = PartPicture(np.zeros((1, 1), np.uint8), (0.0, 0.0), None, scale, lambda _: 0j)
        else:
            sample = lesson.sample(optics)
    options = replace(lesson.options, unseen_hole_px=sample.unseen_hole_px)
    model = learn(lesson.name, sample.picture, origin=sample.origin, mask=sample.mask, options=options)
    # Drawings with no scale may all be rendered at one size, where different sizes of a part would look alike.
    comparable = model.findable and not (isinstance(source, DrawingSource) and source.resized)
    signature = duplicates.signature(model.outline()) if comparable else b""
    height, width = sample.picture.shape
    return source_row, DerivedRow(
        DERIVATION, width, height, model.symmetry, model.findable, signature, model.to_bytes()
    )


def derive_new(source_row: SourceRow) -> tuple[SourceRow, DerivedRow]:
    """Learn a new model, and refuse a tolerance, gauge or pick point that does not suit the part."""
    if source_row.traits != "{}" and ((lesson := Lesson.unpacked(source_row)).traits.inspected or lesson.traits.picks):
        with naming_model(source_row.name):
            lesson.geometry()
    return derive(source_row)


def _derive_again(store: Store, optics: Optics, name: str) -> tuple[SourceRow, DerivedRow] | None:
    """Learn a stored model for these optics. Return None if it has been removed meanwhile."""
    source_row = store.source_row(name)
    return derive(source_row, optics) if source_row else None


def stream_models(
    store: Store, names: Sequence[str], optics: Optics = AS_TAUGHT, *, processes: bool = False
) -> Iterator[Model]:
    """Yield the named models. One that is not stored for these optics and this release is learnt now and stored."""
    from lineament.model.model import DERIVATION, Model

    key = DerivedKey(optics.key, optics.key if optics.distorts else UNDISTORTED, DERIVATION)
    learn_again = partial(_derive_again, store, optics)
    for_processes = _names_for_processes(store, names, key) if processes else set()
    with closing(map_in_processes(learn_again, filter(for_processes.__contains__, names))) as from_processes:
        for start in range(0, len(names), MODELS_AT_ONCE):
            batch = names[start : start + MODELS_AT_ONCE]
            local = [name for name in batch if name not in for_processes]
            stored = store.derived(local, key)
            learnt = chain(
                islice(from_processes, len(batch) - len(local)),
                map_in_threads(learn_again, (name for name in local if name not in stored)),
            )
            if rows := [row for row in learnt if row]:
                stored |= {source_row.name: derived.data for source_row, derived in rows}
                with suppress(LineamentError):  # This is a cache, so a read-only file or a full disk is no error.
                    store.keep_derived(rows, optics.key)
            yield from (Model.from_bytes(stored[name]) for name in batch if name in stored)


def _names_for_processes(store: Store, names: Sequence[str], key: DerivedKey) -> set[str]:
    """Return the models that must be learnt again if there are enough for worker processes, or else none."""
    if len(names) < MODELS_WORTH_PROCESSES:
        return set()
    stale = set(names) - store.names_for(key)
    return stale if len(stale) >= MODELS_WORTH_PROCESSES else set()


class LoadedLibrary:
    """A library in memory, shared by all optics that have the same key."""

    def __init__(self, store: Store, optics: Optics, *, processes: bool) -> None:
        self._store, self._optics, self._processes = store, optics, processes
        self._stamp = 0
        self._geometries = PartGeometries(store, optics)
        self._station: Station | None = None

    def station(self) -> Station:
        """Return an up-to-date station, loading only what has changed. If that fails, the earlier one is kept."""
        from lineament.recogniser import Recogniser
        from lineament.station import Station

        stamp = self._store.stamp()
        optics = self._optics
        if self._station and stamp == self._stamp:
            return self._station
        now, before = self._store.revisions(), self._geometries.revisions
        if not optics.px_per_mm and (name := self._store.first_unscaled()):
            raise LineamentError(f"the drawing {name!r} was taught with no scale: give a calibration or --px-per-mm")
        traits = {name: sys.intern(text) for name, text in self._store.traits() if name in now}
        for text, name in {text: name for name, text in traits.items() if "height_mm" in text}.items():
            with naming_model(name):
                optics.magnification(Traits.from_json(text).height_mm)  # This refuses an impossible height.
        names = [name for name in now if now[name] != before.get(name)]
        changed = stream_models(self._store, names, optics, processes=self._processes)
        if self._station:
            recogniser = self._station.recogniser.updated(changed, before.keys() - now.keys())
        else:
            recogniser = Recogniser(changed, optics.rectifier.plane if optics.rectifier else None)
        self._stamp = stamp
        self._geometries = copy.copy(self._geometries)
        self._geometries.revisions = now
        self._station = Station(recogniser, traits, self._geometries, optics)
        _keep_scratch_memory()
        return self._station


def _keep_scratch_memory() -> None:
    """Allocate and free a large block, or glibc returns a thread's scratch memory to the system after each frame."""
    np.empty(_SCRATCH_BYTES, np.uint8)
