"""A library of models in one file: teach, list, load and remove them, and find them in a picture."""

from __future__ import annotations

import dataclasses
import json
import os
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from lineament.calibration.optics import AS_TAUGHT, CalibrationOrPath, Optics
from lineament.errors import LineamentError
from lineament.files.pictures import Picture, as_picture
from lineament.library import duplicates
from lineament.library.lessons import Lesson, Teaching
from lineament.library.loading import LoadedLibrary, derive_new, stream_models
from lineament.library.store import DerivedRow, SourceRow, Store
from lineament.model.traits import Traits
from lineament.options import FULL_TURN_DEG, Framing, Job, MatchOptions, Order, Polarity, SearchOptions
from lineament.records import Box, Method, Point, Result
from lineament.runtime.parallel import map_in_threads
from lineament.runtime.processes import map_in_processes

if TYPE_CHECKING:
    from lineament.model.model import Model
    from lineament.recogniser import Recogniser
    from lineament.station import Station

_DEFAULTS = MatchOptions()


@dataclass(frozen=True, slots=True)
class Learnt:
    """A summary of one model that has just been taught."""

    name: str
    size: tuple[int, int]  # This is the width and height in pixels.
    symmetry: int
    findable: bool
    size_mm: Point | None = None  # Only a drawing has a size in millimetres.
    duplicates: str | None = None  # This names a model that the recogniser cannot tell from this one.

    @property
    def warning(self) -> str | None:
        """The text that warns of an unfindable or duplicate model, or None."""
        if not self.findable:
            return f"{self.name!r} has too few edges to be found"
        if self.duplicates is not None:
            return f"{self.name!r} duplicates {self.duplicates!r}: they cannot be told apart"
        return None


class Library:
    """The models in one file. Threads may share it, and other programs may change the file meanwhile."""

    def __init__(self, path: str | os.PathLike[str], create: bool = False, *, processes: bool = False) -> None:
        """Open a library file, or create it if it is missing and `create` is set.

        With `processes`, thousands of models that an upgrade or a new calibration has outdated are learnt again on
        every core. As with all multiprocessing, a script then needs a main guard.
        """
        self._processes = processes
        self._store = Store(path, create=create)
        self.path = self._store.path
        self._lock = threading.Lock()
        self._loaded: dict[str, LoadedLibrary] = {}  # The key is `Optics.key`.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.close()
        if failure and self._store.created:  # A first teach that fails must leave no file.
            with suppress(LineamentError, OSError):
                if not self.names():
                    self.path.unlink()

    def close(self, keep: Iterable[Optics] = ()) -> None:
        """Free the models in memory, except those for the optics in `keep`. The file is open only during a call."""
        keys = {optics.key for optics in keep}
        with self._lock:
            self._loaded = {key: loaded for key, loaded in self._loaded.items() if key in keys}

    def names(self) -> list[str]:
        """Return the names of the models in alphabetical order."""
        return list(self.revisions())

    def revisions(self) -> dict[str, int]:
        """Return for each name a number that changes whenever that model does."""
        return self._store.revisions()

    def stamp(self) -> int:
        """Return a number that changes whenever any model does. Its cost does not grow with the library."""
        return self._store.stamp()

    def lesson(self, name: str) -> Lesson:
        """Return what a model was taught from."""
        if (row := self._store.source_row(name)) is None:
            raise self._store.missing_error(name)
        return Lesson.unpacked(row)

    def teach(
        self,
        name: str,
        source: Picture,
        *,
        roi: Box | None = None,
        mask: Picture | None = None,
        origin: Point | None = None,
        angle: tuple[float, float] = FULL_TURN_DEG,
        scale: tuple[float, float] = _DEFAULTS.scale,
        polarity: Polarity | None = None,
        flip: bool = False,
        calibration: CalibrationOrPath | None = None,
        px_per_mm: float | None = None,
        units: str | None = None,
        layers: Collection[str] = (),
        height_mm: float = 0.0,
        picks: Iterable[str] = (),
        tolerance: str | float | None = None,
        gauges: Iterable[str] = (),
        replace: bool = False,
    ) -> Learnt:
        """Add one model from an array, a picture file or a drawing. The options are those of `lineament teach`."""
        start, end = map(float, angle)  # NumPy's numbers cannot be stored as JSON.
        min_scale, max_scale = map(float, scale)
        options = MatchOptions((start, end), (min_scale, max_scale), flip=bool(flip))
        traits = Traits.parse(height_mm, picks, tolerance, gauges)
        optics = Optics.of(calibration, px_per_mm)
        teaching = Teaching(options, polarity, traits, optics, Framing(roi, origin), mask, units, layers=layers)
        if len(lessons := teaching.lessons(name, source)) > 1:
            raise LineamentError(f"{source} holds {len(lessons)} parts: give `Teaching().lessons` to `teach_all`")
        return self.teach_all(lessons, replace=replace)[0]

    def teach_all(self, lessons: Iterable[Lesson], *, replace: bool = False, processes: bool = False) -> list[Learnt]:
        """Add all of these models or, on any failure, none. They are read and learnt a few at a time.

        `processes` speeds up a batch of thousands. As with all multiprocessing, a script then needs a main guard.
        """
        taken = frozenset(() if replace else self.names())
        parallel_map = map_in_processes if processes else map_in_threads
        learnt: dict[str, Learnt] = {}

        def rows() -> Iterator[tuple[SourceRow, DerivedRow]]:
            for row, derived in parallel_map(derive_new, map(Lesson.packed, lessons)):
                if row.name in taken:
                    raise self._store.exists_error(row.name)
                if row.name in learnt:
                    raise LineamentError(f"two models would be named {row.name!r}")
                size = derived.width, derived.height
                size_mm = json.loads(row.placing).get("size_mm")
                learnt[row.name] = Learnt(
                    row.name, size, derived.symmetry, derived.findable, size_mm and tuple(size_mm)
                )
                yield row, derived

        self._store.add(rows(), replace=replace)
        duplicate_of = self._duplicates(list(learnt))
        return [dataclasses.replace(each, duplicates=duplicate_of.get(name)) for name, each in learnt.items()]

    def _duplicates(self, new: list[str]) -> dict[str, str | None]:
        """Search the likeliest of the new models for duplicates, and return the duplicate of each, or None."""
        found = {}
        fruitless = 0
        for name, nearest in duplicates.duplicate_candidates(self._store.signatures(), new):
            with suppress(LineamentError):  # The batch is already stored, so a damaged neighbour must not fail it.
                for model in stream_models(self._store, [name]):
                    found[name] = duplicates.find_duplicate(
                        model, stream_models(self._store, nearest), lambda one: self.lesson(one).sample().picture
                    )
            fruitless = 0 if found.get(name) else fruitless + 1
            if fruitless >= duplicates.MAX_FRUITLESS_SEARCHES:
                break
        return found

    def remove(self, *names: str) -> None:
        """Remove all of these models or, when one is unknown, none."""
        self._store.remove(names)

    def models(self, names: Iterable[str] | None = None, optics: Optics = AS_TAUGHT) -> Iterator[Model]:
        """Stream all models, or the named ones. An outdated model is learnt again and stored."""
        known = self.revisions()
        wanted = list(known if names is None else names)
        for name in wanted:
            if name not in known:
                raise self._store.missing_error(name)
        return stream_models(self._store, wanted, optics, processes=self._processes)

    def model(self, name: str, optics: Optics = AS_TAUGHT) -> Model:
        """Return one model, at a cost that does not grow with the library."""
        for model in stream_models(self._store, [name], optics):
            return model
        raise self._store.missing_error(name)

    def station(self, calibration: CalibrationOrPath | Optics | None = None, px_per_mm: float | None = None) -> Station:
        """Return the current models, set up for one camera. They are cached, and a later call loads only changes.

        Cameras whose calibrations differ only in their axes share the models in memory.
        """
        optics = calibration if isinstance(calibration, Optics) else Optics.of(calibration, px_per_mm)
        with self._lock:
            loaded = self._loaded.setdefault(optics.key, LoadedLibrary(self._store, optics, processes=self._processes))
            station = loaded.station()
        return dataclasses.replace(station, optics=optics)

    def recogniser(self) -> Recogniser:
        """Return the recogniser for the models as they were taught, without inspection or picking."""
        return self.station().recogniser

    def find(
        self,
        image: Picture,
        *,
        method: Method = "auto",
        region: Box | None = None,
        models: Iterable[str] | None = None,
        max_detections: int | None = None,
        min_score: float = 0.0,
        min_visible: float = 0.0,
        budget_ms: float | None = None,
        calibration: CalibrationOrPath | None = None,
        px_per_mm: float | None = None,
        expect: Mapping[str, int] | None = None,
        order: Order = "score",
        wrist_deg: float = 0.0,
    ) -> Result:
        """Find every taught part in an array or a picture file. The options are those of `lineament find`."""
        subset = None if models is None else frozenset([models] if isinstance(models, str) else models)
        options = SearchOptions(method, region, subset, max_detections, min_score, min_visible, budget_ms)
        grey = as_picture(image)
        job = Job(None if expect is None else dict(expect), order, wrist_deg)
        station = self.station(calibration, px_per_mm)
        station.check(job)
        return station.find(grey, options, job)
