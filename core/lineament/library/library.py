"""A library of models in one file: teach, list, load and remove them, and find them in a picture."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from lineament.calibration.optics import AS_TAUGHT, CalibrationOrPath, Optics
from lineament.errors import LineamentError
from lineament.files.pictures import Picture, as_picture
from lineament.library import duplicates, transfer
from lineament.library.derivation import Rows, derive_new, stored_segmentations, stream_models, view_examples
from lineament.library.edits import (
    Edits,
    ExampleSummary,
    dropped_picks,
    edited,
    example_summaries,
    match_option_values,
    view_changes,
)
from lineament.library.learnt import Learnt
from lineament.library.lessons import FurtherExample, Lesson, Teaching, naming_model
from lineament.library.loading import LoadedLibrary
from lineament.library.rows import SourceRow, digest
from lineament.library.store import ChangedModelError, Store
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


def _learn(lesson: Lesson) -> Rows:
    """Check and learn one lesson."""
    if isinstance(outcome := derive_new(lesson.packed(), lesson.segmentations), LineamentError):
        raise outcome
    return outcome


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
        exact_index: bool = False,
    ) -> None:
        """Open a library file, or create it if it is missing and `create` is set.

        With `missing_ok`, a missing file counts as an empty library, and the first model that is taught creates it.
        With `skip_unusable`, a model that is damaged or does not suit a camera is no error: that camera's station
        leaves it out, and names it in `unusable`.
        With `processes`, thousands of models that an upgrade or a new calibration has outdated are learnt again on
        every core. As with all multiprocessing, a script then needs a main guard.
        With `exact_index`, a large library's index file is written anew after any change. That takes longer, but
        borderline results are then the same as on a machine that has no such file.
        """
        self._processes = processes
        self._loader = partial(LoadedLibrary, processes=processes, exact_index=exact_index)
        self._skip_unusable = skip_unusable
        self._store = Store(path, create=create, missing_ok=missing_ok)
        self.path = self._store.path
        self.documents = self._store.documents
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

    def revisions(self, only: Collection[str] | None = None) -> dict[str, int]:
        """Return for each undamaged model, or for `only` these, a number that changes whenever that model does."""
        return self._store.catalogue(only).revisions

    def fingerprint(self) -> str:
        """Return a short text that is equal for libraries whose models were taught alike, on any machine."""
        return f"{digest(*(revision.to_bytes(8) for revision in self.revisions().values())):012x}"

    def stamp(self) -> int:
        """Return a number that changes whenever any model does. Its cost does not grow with the library."""
        return self._store.stamp()

    def lesson(self, name: str) -> Lesson:
        """Return what a model was taught from."""
        return self._lesson_of(self._source_row(name))

    def _lesson_of(self, row: SourceRow) -> Lesson:
        return Lesson.unpacked(row, stored_segmentations(self._store, row))

    def revision(self, name: str) -> int | None:
        """Return a number that changes whenever this model does, or None if there is no such model."""
        row = self._store.source_row(name)
        return row and row.revision

    def _source_row(self, name: str) -> SourceRow:
        if (row := self._store.source_row(name)) is None:
            raise self._store.missing_error(name)
        return row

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
        force_units: bool = False,
        layers: Collection[str] = (),
        height_mm: float = 0.0,
        picks: Iterable[str] = (),
        tolerance: str | float | None = None,
        gauges: Iterable[str] = (),
        replace: bool = False,
    ) -> Learnt:
        """Add one model from an array, a picture file or a drawing. The options are those of `lineament teach`."""
        given = {"angle": angle, "scale": scale, "flip": flip, "colour": colour, "min_confidence": min_confidence}
        options = MatchOptions(**match_option_values(given))
        traits = Traits.parse(height_mm, picks, tolerance, gauges)
        optics = Optics.of(calibration, px_per_mm)
        teaching = Teaching(options, polarity, traits, optics, Framing(roi, origin), mask, units, force_units, layers)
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
        return self._with_duplicates(learnt)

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
        added = tuple(examples)
        learnt, now = self._change(name, lambda lesson: dataclasses.replace(lesson, examples=lesson.examples + added))
        return dataclasses.replace(learnt, added_views=tuple(each.view for each in now[len(now) - len(added) :]))

    def examples(self, name: str) -> list[ExampleSummary]:
        """Describe each of a model's examples, in the order in which they were added."""
        return example_summaries(self.lesson(name), self.model(name))

    def view_examples(self, name: str) -> list[int]:
        """Return the number of each view's first example, which holds that view's origin and pick points."""
        return view_examples(self.model(name))

    def edit(self, name: str, *, revision: int | None = None, **edits: Unpack[Edits]) -> Learnt:
        """Change some of a model's settings, or drop examples, and learn it again. All else stays as it is.

        With `revision`, raise `ChangedModelError` if the model no longer has that one.
        """
        dropped = edits.get("drop_examples", ())
        if (dropped or edits.get("further_views")) and revision is None:
            revision = self.revision(name)  # After another program's change, the numbers may mean other examples.
        before = self.examples(name) if dropped else []
        lost_picks = dropped_picks(self.lesson(name).traits, dropped) if dropped else ()
        learnt, after = self._change(name, lambda lesson: self.edited(lesson, **edits), revision)
        changes = view_changes(before, dropped, after) if dropped else ()
        return dataclasses.replace(learnt, view_changes=changes + lost_picks)

    def edited(self, lesson: Lesson, **edits: Unpack[Edits]) -> Lesson:
        """Return one of this library's lessons as `edit` would change it, without storing it."""
        examples = self.view_examples(lesson.name) if edits.get("further_views") else [0]
        with naming_model(lesson.name):
            return edited(lesson, examples, edits)

    def rename(self, old: str, new: str, *, revision: int | None = None) -> None:
        """Give a model another name, also in the library's documents. `revision` is as for `edit`."""
        if new != old and new in self.names():
            raise LineamentError(f"{self.path} already has a model {new!r}")
        self._change(old, lambda lesson: dataclasses.replace(lesson, name=new), revision)

    def _change(
        self, name: str, change: Callable[[Lesson], Lesson], revision: int | None = None
    ) -> tuple[Learnt, list[ExampleSummary]]:
        """Learn and store a changed lesson. If another program changes the model meanwhile, start from its new form."""
        from lineament.model.model import Model

        while True:
            earlier = self._source_row(name)
            lesson = change(self._lesson_of(earlier))
            row, derived = _learn(lesson)
            renamed = None if lesson.name == name else (name, lesson.name)
            try:
                self._store.exchange(
                    {name: earlier.revision if revision is None else revision}, [(row, derived)], renamed
                )
            except ChangedModelError:
                if revision is not None:
                    raise
            else:
                return Learnt.of(row, derived), example_summaries(lesson, Model.from_bytes(derived.data))

    def exchange(self, expected: Mapping[str, int | None], lessons: Iterable[Lesson] = ()) -> list[Learnt]:
        """Remove the `expected` models and teach the lessons in one step, as an undo needs.

        If one of those models has another revision by now, nothing changes and `ChangedModelError` is raised. A
        revision of None expects that there is no such model.
        """
        rows = list(map_in_threads(_learn, lessons))
        self._store.exchange(expected, rows)
        return [Learnt.of(*each) for each in rows]

    def export_models(
        self, out: str | os.PathLike[str], names: Iterable[str] | None = None, *, replace: bool = False
    ) -> list[str]:
        """Write all models, or the named ones, to a new library file. Return their names."""
        chosen = self.names() if names is None else list(dict.fromkeys([names] if isinstance(names, str) else names))
        transfer.export_models(self._store, chosen, Path(out), replace=replace)
        return chosen

    def import_models(
        self, path: str | os.PathLike[str], names: Iterable[str] | None = None, *, replace: bool = False
    ) -> list[Learnt]:
        """Copy all of another library's models, or the named ones, or on any failure none.

        A model that is already here in the same form is passed over, and is not in the returned list.
        """
        source = Store(path)
        chosen = [names] if isinstance(names, str) else names
        learnt = {}

        def rows() -> Iterator[Rows]:
            for each in transfer.stored_rows(
                source, transfer.names_to_import(source, self._store, chosen, replace=replace)
            ):
                learnt[each[0].name] = Learnt.of(*each)
                yield each

        self._store.add(rows(), replace=replace)
        return self._with_duplicates(learnt)

    def _with_duplicates(self, learnt: Mapping[str, Learnt]) -> list[Learnt]:
        """Return the summaries of new models, each with the model that it duplicates."""
        duplicate_of = self._duplicates(list(learnt))
        return [dataclasses.replace(each, duplicates=duplicate_of.get(name)) for name, each in learnt.items()]

    def _duplicates(self, new: list[str]) -> dict[str, str | None]:
        """Search the likeliest of the new models for duplicates, and return the duplicate of each, or None."""
        found = {}
        failed_searches = 0
        for name, nearest in duplicates.duplicate_candidates(self._store.signatures(), new):
            with suppress(LineamentError):  # The batch is already stored, so a damaged neighbour must not fail it.
                for model in stream_models(self._store, [name]):
                    found[name] = duplicates.find_duplicate(
                        model, stream_models(self._store, nearest), lambda one: self.lesson(one).sample().picture
                    )
            failed_searches = 0 if found.get(name) else failed_searches + 1
            if failed_searches >= duplicates.MAX_FAILED_SEARCHES:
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
            if optics.key not in self._loaded:
                self._loaded[optics.key] = self._loader(self._store, optics)
            station = self._loaded[optics.key].station()
        if station.unusable and not self._skip_unusable:
            raise LineamentError(next(iter(station.unusable.values())))
        return dataclasses.replace(station, optics=optics)

    def store_index(self, optics: Optics = AS_TAUGHT) -> None:
        """Write a large library's index file now, so that the next program to load it need not."""
        self._loader(self._store, optics).store_index()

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
