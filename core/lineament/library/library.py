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
from lineament.files.pictures import Picture, as_grey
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
    """What teaching made of one model."""

    name: str
    size: tuple[int, int]  # width and height in pixels
    symmetry: int
    findable: bool
    size_mm: Point | None = None  # of a drawing
    duplicates: str | None = None  # a model that the recogniser cannot tell from this one

    @property
    def warning(self) -> str | None:
        if not self.findable:
            return f"{self.name!r} has too few edges to be found"
        if self.duplicates is not None:
            return f"{self.name!r} duplicates {self.duplicates!r}: they cannot be told apart"
        return None


class Library:
    """The models in one file. Threads may share it, and other programs may change the file meanwhile."""

    def __init__(self, path: str | os.PathLike[str], create: bool = False, *, processes: bool = False) -> None:
        """With `processes`, thousands of models that an upgrade or a new calibration has outdated are learnt again on
        every core. As with all multiprocessing, a script then needs a main guard.
        """
        self._processes = processes
        self._store = Store(path, create=create)
        self.path = self._store.path
        self._lock = threading.Lock()
        self._loaded: dict[str, LoadedLibrary] = {}  # by the key of their optics

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.close()
        if failure and self._store.created:  # a first teach that fails leaves no file
            with suppress(LineamentError, OSError):
                if not self.names():
                    self.path.unlink()

    def close(self, keep: Iterable[Optics] = ()) -> None:
        """Free the models in memory, but for those of some optics. The file itself is open only during a call."""
        keys = {optics.key for optics in keep}
        with self._lock:
            self._loaded = {key: loaded for key, loaded in self._loaded.items() if key in keys}

    def names(self) -> list[str]:
        """In alphabetical order."""
        return list(self.revisions())

    def revisions(self) -> dict[str, int]:
        """For each name a number that changes whenever that model does."""
        return self._store.revisions()

    def stamp(self) -> int:
        """A number that changes whenever any model does. Its cost does not grow with the library."""
        return self._store.stamp()

    def lesson(self, name: str) -> Lesson:
        """What a model was taught from."""
        if (taught := self._store.taught(name)) is None:
            raise self._store.missing(name)
        return Lesson.unpacked(taught)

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
        (start, end), (least, most) = map(float, angle), map(float, scale)  # NumPy's numbers cannot be stored
        options = MatchOptions((start, end), (least, most), flip=bool(flip))
        traits, optics = Traits.parse(height_mm, picks, tolerance, gauges), Optics.of(calibration, px_per_mm)
        teaching = Teaching(options, polarity, traits, optics, Framing(roi, origin), mask, units, layers=layers)
        if len(lessons := teaching.lessons(name, source)) > 1:
            raise LineamentError(f"{source} holds {len(lessons)} parts: give `Teaching().lessons` to `teach_all`")
        return self.teach_all(lessons, replace=replace)[0]

    def teach_all(self, lessons: Iterable[Lesson], *, replace: bool = False, processes: bool = False) -> list[Learnt]:
        """Add all of these models or, on any failure, none. They are read and learnt a few at a time.

        `processes` speeds up a batch of thousands. As with all multiprocessing, a script then needs a main guard.
        """
        taken = frozenset(() if replace else self.names())
        spread = map_in_processes if processes else map_in_threads
        facts: dict[str, Learnt] = {}

        def rows() -> Iterator[tuple[SourceRow, DerivedRow]]:
            for taught, derived in spread(derive_new, map(Lesson.packed, lessons)):
                if taught.name in taken:
                    raise self._store.taken(taught.name)
                if taught.name in facts:
                    raise LineamentError(f"two models would be named {taught.name!r}")
                size, size_mm = (derived.width, derived.height), json.loads(taught.placing).get("size_mm")
                facts[taught.name] = Learnt(
                    taught.name, size, derived.symmetry, derived.findable, size_mm and tuple(size_mm)
                )
                yield taught, derived

        self._store.add(rows(), replace=replace)
        twins = self._duplicates(list(facts))
        return [dataclasses.replace(fact, duplicates=twins.get(name)) for name, fact in facts.items()]

    def _duplicates(self, new: list[str]) -> dict[str, str | None]:
        found, vain = {}, 0
        for name, nearest in duplicates.duplicate_candidates(self._store.signatures(), new):
            with suppress(LineamentError):  # the batch is in: a neighbour that is damaged must not fail it now
                for model in stream_models(self._store, [name]):
                    found[name] = duplicates.confused_with(
                        model, stream_models(self._store, nearest), lambda one: self.lesson(one).sample().picture
                    )
            if (vain := 0 if found.get(name) else vain + 1) >= duplicates.VAIN_SEARCHES:
                break
        return found

    def remove(self, *names: str) -> None:
        """Remove all of these models or, when one is unknown, none."""
        self._store.remove(names)

    def models(self, names: Iterable[str] | None = None, optics: Optics = AS_TAUGHT) -> Iterator[Model]:
        """Stream the models, or some. One that is not stored as this release learns it is learnt again and kept."""
        known = self.revisions()
        wanted = list(known if names is None else names)
        for name in wanted:
            if name not in known:
                raise self._store.missing(name)
        return stream_models(self._store, wanted, optics, processes=self._processes)

    def model(self, name: str, optics: Optics = AS_TAUGHT) -> Model:
        """One model, at a cost that does not grow with the library."""
        for model in stream_models(self._store, [name], optics):
            return model
        raise self._store.missing(name)

    def station(self, calibration: CalibrationOrPath | Optics | None = None, px_per_mm: float | None = None) -> Station:
        """The models as they are now, for one camera. They are kept, and a later call takes in only what has changed.

        Cameras whose calibrations differ only in their axes share the models in memory.
        """
        optics = calibration if isinstance(calibration, Optics) else Optics.of(calibration, px_per_mm)
        with self._lock:
            loaded = self._loaded.setdefault(optics.key, LoadedLibrary(self._store, optics, processes=self._processes))
            station = loaded.station()
        return dataclasses.replace(station, optics=optics)

    def recogniser(self) -> Recogniser:
        """The search alone, among the models as they were taught."""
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
        grey, job = as_grey(image), Job(None if expect is None else dict(expect), order, wrist_deg)
        station = self.station(calibration, px_per_mm)
        station.check(job)
        return station.find(grey, options, job)
