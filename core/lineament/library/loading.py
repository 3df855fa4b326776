"""From a library's rows to models, and to a station that follows the library."""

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
from lineament.library.sources import DrawingSource, Sample
from lineament.library.store import MODELS_AT_ONCE, DerivedKey, DerivedRow, SourceRow, Store
from lineament.model.traits import Traits
from lineament.runtime.parallel import map_in_threads
from lineament.runtime.processes import map_in_processes

if TYPE_CHECKING:
    from lineament.model.model import Model
    from lineament.station import Station

MODELS_WORTH_PROCESSES = 1000  # fewer are learnt before processes have paid for their start
_SCRATCH_BYTES = 30 << 20  # glibc learns from blocks of up to 32 MiB


def derive(taught: SourceRow, optics: Optics = AS_TAUGHT) -> tuple[SourceRow, DerivedRow]:
    """Always from the stored form, so that learning again gives the same model."""
    from lineament.learn.learn import learn
    from lineament.model.model import DERIVATION

    lesson = Lesson.unpacked(taught)
    with naming_model(lesson.name):
        source, scale = lesson.source, optics.scale(lesson.traits.height_mm)
        if isinstance(source, DrawingSource) and scale and max(source.shape.size) * scale > MAX_PICTURE_PX:
            sample = Sample(np.zeros((1, 1), np.uint8), (0.0, 0.0), None, scale, lambda _: 0j)  # for another camera
        else:
            sample = lesson.sample(optics)
    options = replace(lesson.options, unseen_hole_px=sample.unseen_hole_px)
    model = learn(lesson.name, sample.picture, origin=sample.origin, mask=sample.mask, options=options)
    # Drawings with no scale yet may all be tried at one size, at which sizes of one part look the same.
    compared = model.findable and not (isinstance(source, DrawingSource) and source.resized)
    signature = duplicates.signature(model.outline()) if compared else b""
    height, width = sample.picture.shape
    return taught, DerivedRow(DERIVATION, width, height, model.symmetry, model.findable, signature, model.to_bytes())


def derive_new(taught: SourceRow) -> tuple[SourceRow, DerivedRow]:
    """Also refuses a tolerance, gauge or pick point that does not suit the part."""
    if taught.traits != "{}" and ((lesson := Lesson.unpacked(taught)).traits.inspected or lesson.traits.picks):
        with naming_model(taught.name):
            lesson.geometry()
    return derive(taught)


def _derive_again(store: Store, optics: Optics, name: str) -> tuple[SourceRow, DerivedRow] | None:
    taught = store.taught(name)
    return derive(taught, optics) if taught else None


def stream_models(
    store: Store, names: Sequence[str], optics: Optics = AS_TAUGHT, *, processes: bool = False
) -> Iterator[Model]:
    """One that is not stored as this release learns it for these optics is learnt now, and kept."""
    from lineament.model.model import DERIVATION, Model

    form = DerivedKey(optics.key, optics.key if optics.distorts else UNDISTORTED, DERIVATION)
    again = partial(_derive_again, store, optics)
    farmed = _worth_processes(store, names, form) if processes else set()
    with closing(map_in_processes(again, filter(farmed.__contains__, names))) as harvest:
        for start in range(0, len(names), MODELS_AT_ONCE):
            some = names[start : start + MODELS_AT_ONCE]
            near = [name for name in some if name not in farmed]
            stored = store.derived(near, form)
            learnt = chain(
                islice(harvest, len(some) - len(near)),
                map_in_threads(again, (name for name in near if name not in stored)),
            )
            if rows := [row for row in learnt if row]:
                stored |= {taught.name: derived.data for taught, derived in rows}
                with suppress(LineamentError):  # only a cache: a read-only library or a full disk still serves
                    store.keep_derived(rows, optics.key)
            yield from (Model.from_bytes(stored[name]) for name in some if name in stored)


def _worth_processes(store: Store, names: Sequence[str], form: DerivedKey) -> set[str]:
    """The models that must be learnt again, if they are many."""
    if len(names) < MODELS_WORTH_PROCESSES:
        return set()
    stale = set(names) - store.names_in(form)
    return stale if len(stale) >= MODELS_WORTH_PROCESSES else set()


class LoadedLibrary:
    """A library in memory, for all the optics that share one key."""

    def __init__(self, store: Store, optics: Optics, *, processes: bool) -> None:
        self._store, self._optics, self._processes = store, optics, processes
        self._stamp, self._workpieces = 0, PartGeometries(store, optics)
        self._station: Station | None = None

    def station(self) -> Station:
        """Takes in only what has changed. When that fails, the earlier station stays."""
        from lineament.recogniser import Recogniser
        from lineament.station import Station

        stamp, optics = self._store.stamp(), self._optics
        if self._station and stamp == self._stamp:
            return self._station
        now, before = self._store.revisions(), self._workpieces.revisions
        if not optics.px_per_mm and (name := self._store.first_unscaled()):
            raise LineamentError(f"the drawing {name!r} was taught with no scale: give a calibration or --px-per-mm")
        traits = {name: sys.intern(text) for name, text in self._store.traits() if name in now}
        for text, name in {text: name for name, text in traits.items() if "height_mm" in text}.items():
            with naming_model(name):
                optics.magnification(Traits.from_json(text).height_mm)
        names = [name for name in now if now[name] != before.get(name)]
        changed = stream_models(self._store, names, optics, processes=self._processes)
        if self._station:
            recogniser = self._station.recogniser.updated(changed, before.keys() - now.keys())
        else:
            recogniser = Recogniser(changed, optics.rectifier.plane if optics.rectifier else None)
        self._stamp, self._workpieces = stamp, copy.copy(self._workpieces)
        self._workpieces.revisions = now
        self._station = Station(recogniser, traits, self._workpieces, optics)
        _keep_scratch_memory()
        return self._station


def _keep_scratch_memory() -> None:
    """Until it has seen a large block freed, glibc hands a thread's scratch memory back after every frame."""
    np.empty(_SCRATCH_BYTES, np.uint8)
