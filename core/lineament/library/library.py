"""A library of models in one file: teach, list, load and remove them, and find them in a picture."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from lineament.calibration.optics import AS_TAUGHT, CalibrationOrPath, Optics
from lineament.errors import LineamentError
from lineament.files.pictures import Picture, as_picture
from lineament.library import duplicates
from lineament.library.derivation import Rows, derive, derive_new, stream_models
from lineament.library.learnt import Learnt
from lineament.library.lessons import FurtherExample, Lesson, Teaching
from lineament.library.loading import LoadedLibrary
from lineament.library.store import Store
from lineament.model.traits import Traits
from lineament.options import (
    DEFAULT_MIN_CONFIDENCE,
    FULL_TURN_DEG,
    Framing,
    Job,
    MatchOptions,
    Order,
    Polarity,
    SearchOptions,
)
from lineament.records import Box, Method, Point, Result
from lineament.runtime.parallel import map_in_threads
from lineament.runtime.processes import map_in_processes

if TYPE_CHECKING:
    from lineament.model.model import Model
    from lineament.recogniser import Recogniser
    from lineament.station import Station

_DEFAULTS = MatchOptions()


class Library:
    """The models in one file. Threads may share it, and other programs may change the file meanwhile."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        create: bool = False,
        *,
        missing_ok: bool = False,
        skip_unusable: bool = False,
        processes: bool = False,
    ) -> None:
        """Open a library file, or create it if it is missing and `create` is set.

        With `missing_ok`, a missing file counts as an empty library, and the first model that is taught creates it.
        With `skip_unusable`, a model that is damaged or does not suit a camera is no error: that camera's station
        leaves it out, and names it in `unusable`.
        With `processes`, thousands of models that an upgrade or a new calibration has outdated are learnt again on
        every core. As with all multiprocessing, a script then needs a main guard.
        """
        self._processes = processes
        self._skip_unusable = skip_unusable
        self._store = Store(path, create=create, missing_ok=missing_ok)
        self.path = self._store.path
        self._lock = threading.Lock()
        self._loaded: dict[str, LoadedLibrary] = {}  # The key is `Optics.key`.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, keep: Iterable[Optics] = ()) -> None:
        """Free the models in memory, except those for the optics in `keep`. The file is open only during a call."""
        keys = {optics.key for optics in keep}
        with self._lock:
            self._loaded = {key: loaded for key, loaded in self._loaded.items() if key in keys}

    def names(self) -> list[str]:
        """Return the names of the models in alphabetical order."""
        return self._store.names()

    def revisions(self) -> dict[str, int]:
        """Return for each undamaged model a number that changes whenever that model does."""
        return self._store.catalogue().revisions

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
        colour: bool = True,
        min_confidence: float | None = None,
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
        options = MatchOptions(
            (start, end),
            (min_scale, max_scale),
            flip=bool(flip),
            colour=bool(colour),
            min_confidence=None if min_confidence is None else float(min_confidence),
        )
        traits = Traits.parse(height_mm, picks, tolerance, gauges)
        optics = Optics.of(calibration, px_per_mm)
        teaching = Teaching(options, polarity, traits, optics, Framing(roi, origin), mask, units, layers=layers)
        if len(lessons := teaching.lessons(name, source)) > 1:
            raise LineamentError(f"{source} holds {len(lessons)} parts: give `Teaching().lessons` to `teach_all`")
        return self.teach_all(lessons, replace=replace)[0]

    def teach_all(
        self,
        lessons: Iterable[Lesson],
        *,
        replace: bool = False,
        processes: bool = False,
        on_bad_lesson: Callable[[int, LineamentError], None] | None = None,
    ) -> list[Learnt]:
        """Add all of these models or, on any failure, none. They are read and learnt a few at a time.

        `processes` speeds up a batch of thousands. As with all multiprocessing, a script then needs a main guard.
        With `on_bad_lesson`, a lesson that cannot be learnt or repeats a name is skipped, and that function gets its
        index and the error.
        """
        taken = frozenset(() if replace else self.names())
        parallel_map = map_in_processes if processes else map_in_threads
        learnt: dict[str, Learnt] = {}

        def rows() -> Iterator[Rows]:
            for index, outcome in enumerate(parallel_map(derive_new, map(Lesson.packed, lessons))):
                if isinstance(outcome, LineamentError):
                    error = outcome
                elif (name := outcome[0].name) in taken:
                    raise self._store.exists_error(name)
                elif name in learnt:
                    error = LineamentError(f"two models would be named {name!r}")
                else:
                    learnt[name] = Learnt.of(*outcome)
                    yield outcome
                    continue
                if on_bad_lesson is None:
                    raise error
                on_bad_lesson(index, error)

        self._store.add(rows(), replace=replace)
        duplicate_of = self._duplicates(list(learnt))
        return [dataclasses.replace(each, duplicates=duplicate_of.get(name)) for name, each in learnt.items()]

    def add_example(
        self,
        name: str,
        picture: Picture,
        *,
        roi: Box | None = None,
        mask: Picture | None = None,
        counter: bool = False,
        calibration: CalibrationOrPath | None = None,
    ) -> Learnt:
        """Add a further picture of a part to its model, or with `counter` one of something that is not that part."""
        source = self.lesson(name).example_source(picture, roi, mask, Optics.of(calibration))
        return self.add_examples(name, [FurtherExample(source, bool(counter))])

    def add_examples(self, name: str, examples: Iterable[FurtherExample]) -> Learnt:
        """Add all of these examples to a model or, on any failure, none. Its options, origin and angle 0 stay."""
        from lineament.model.model import Model

        added = tuple(examples)
        while True:  # If another program changes the model meanwhile, the examples are added to its new form.
            if (earlier := self._store.source_row(name)) is None:
                raise self._store.missing_error(name)
            lesson = Lesson.unpacked(earlier)
            row = dataclasses.replace(lesson, examples=lesson.examples + added).packed()
            derived = derive(row)
            if self._store.update(row, derived, earlier.revision):
                break
        others = Model.from_bytes(derived.data).others[len(lesson.examples) :]
        added_views = tuple(None if other.counter else other.view for other in others)
        return dataclasses.replace(Learnt.of(row, derived), added_views=added_views)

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
        catalogue = self._store.catalogue()
        wanted = [*catalogue.damaged, *catalogue.revisions] if names is None else list(names)
        for name in wanted:
            if name in catalogue.damaged:
                raise self._store.damaged_error(name)
            if name not in catalogue.revisions:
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
        if station.unusable and not self._skip_unusable:
            raise LineamentError(next(iter(station.unusable.values())))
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
        min_confidence: float = DEFAULT_MIN_CONFIDENCE,
        budget_ms: float | None = None,
        calibration: CalibrationOrPath | None = None,
        px_per_mm: float | None = None,
        expect: Mapping[str, int] | None = None,
        order: Order = "score",
        wrist_deg: float = 0.0,
    ) -> Result:
        """Find every taught part in an array or a picture file. The options are those of `lineament find`."""
        subset = None if models is None else frozenset([models] if isinstance(models, str) else models)
        options = SearchOptions(
            method, region, subset, max_detections, min_score, min_visible, budget_ms, min_confidence
        )
        job = Job(None if expect is None else dict(expect), order, wrist_deg)
        station = self.station(calibration, px_per_mm)
        station.check(job)
        frame = as_picture(image, colour=station.recogniser.uses_colour, upright=calibration is None)
        return station.find(frame, options, job)
