"""Learning models from a library's rows, and keeping what was learnt for the next time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, NoReturn, TypeAlias

import cv2
import numpy as np

from lineament.calibration.optics import AS_TAUGHT, UNDISTORTED, Optics
from lineament.errors import LineamentError
from lineament.library import duplicates
from lineament.library.lessons import Lesson, naming_model
from lineament.library.rows import NO_TRAITS, DerivedKey, DerivedRow, SourceRow
from lineament.library.sources import DrawingSource, PartPicture
from lineament.library.store import MODELS_AT_ONCE, DamagedModelError, Store
from lineament.runtime.parallel import map_in_threads
from lineament.runtime.processes import map_in_processes

if TYPE_CHECKING:
    from lineament.model.model import Model

MODELS_WORTH_PROCESSES = 1000  # Fewer models than this are learnt sooner than worker processes can start.

Rows: TypeAlias = tuple[SourceRow, DerivedRow]


def view_examples(model: Model) -> list[int]:
    """Return the number of each view's first example, which holds that view's origin and pick points."""
    views = [None if each.counter else each.view for each in (model, *model.others)]
    return [views.index(view) for view in sorted({view for view in views if view is not None})]


def stored_segmentations(store: Store, source_row: SourceRow) -> Mapping[bytes, bytes]:
    """Return the segmentations that were stored when a model of several examples was last learnt."""
    from lineament.model.model import DERIVATION, Model

    derived = store.derived_as_taught(source_row, DERIVATION) if source_row.examples else None
    return Model.from_bytes(derived.data).segmentations if derived else {}


def derive(
    source_row: SourceRow, optics: Optics = AS_TAUGHT, segmentations: Mapping[bytes, bytes] | None = None
) -> DerivedRow:
    """Learn a model from its stored source. Teaching uses this too, so learning again gives the same model."""
    from lineament.model.model import DERIVATION

    with naming_model(source_row.name):
        lesson = Lesson.unpacked(source_row, segmentations)
        source = lesson.source
        if isinstance(source, DrawingSource) and source.too_large_for(optics, lesson.traits.height_mm):
            blank = PartPicture(np.zeros((1, 1), np.uint8), (0.0, 0.0), None, None, lambda _: 0j)
            samples = [blank] * (1 + len(lesson.examples))
        else:
            samples = lesson.samples(optics)
    model = lesson.learn(samples)
    # Drawings with no scale may all be rendered at one size, where different sizes of a part would look alike.
    comparable = model.findable and not (isinstance(source, DrawingSource) and source.resized)
    height, width = samples[0].picture.shape
    return DerivedRow(
        DERIVATION,
        width,
        height,
        model.symmetry,
        model.findable,
        len(view_examples(model)),
        mirror_symmetric=lesson.options.flip and model.findable and not model.header["flip"][0],
        signature=duplicates.signature(model.outline()) if comparable else b"",
        data=model.to_bytes(),
    )


def derive_new(source_row: SourceRow, segmentations: Mapping[bytes, bytes] | None = None) -> Rows | LineamentError:
    """Check and learn a new model. An error is returned, so that the rest of a batch can go on."""
    try:
        if source_row.traits != NO_TRAITS:
            Lesson.unpacked(source_row).check()
        return source_row, derive(source_row, segmentations=segmentations)
    except LineamentError as error:
        return error


def _derive_again(store: Store, optics: Optics, name: str) -> tuple[str, Rows | LineamentError | None]:
    """Learn a stored model for these optics. Return its name with its rows, its error, or None if it was removed."""
    try:
        source_row = store.source_row(name)
    except DamagedModelError as error:
        return name, error
    try:
        return name, source_row and (source_row, derive(source_row, optics, stored_segmentations(store, source_row)))
    except LineamentError as error:
        return name, error
    except (ArithmeticError, LookupError, ValueError, cv2.error) as error:  # One model must not stop all the others.
        failure = LineamentError(f"the model {name!r} could not be learnt again: {error!r}")
        failure.__cause__ = error
        return name, failure


def _raise(_: str, error: LineamentError) -> NoReturn:
    raise error


def stream_models(
    store: Store,
    names: Sequence[str],
    optics: Optics = AS_TAUGHT,
    *,
    processes: bool = False,
    on_unusable: Callable[[str, LineamentError], None] = _raise,
) -> Iterator[Model]:
    """Yield the named models. One that is not stored for these optics and this release is learnt now and stored.

    `on_unusable` gets the name and the error of each model that cannot be learnt. By default, it raises the error.
    """
    from lineament.model.model import DERIVATION, Model

    key = DerivedKey(optics.key, optics.key if optics.distorts else UNDISTORTED, DERIVATION)
    learn_again = partial(_derive_again, store, optics)
    for_processes = _names_for_processes(store, names, key) if processes else set()
    with closing(map_in_processes(learn_again, filter(for_processes.__contains__, names))) as from_processes:
        for start in range(0, len(names), MODELS_AT_ONCE):
            batch = names[start : start + MODELS_AT_ONCE]
            local = [name for name in batch if name not in for_processes]
            stored = store.derived(local, key)
            rows = []
            for name, outcome in chain(
                islice(from_processes, len(batch) - len(local)),
                map_in_threads(learn_again, [name for name in local if name not in stored]),
            ):
                if isinstance(outcome, LineamentError):
                    on_unusable(name, outcome)
                elif outcome:
                    rows.append(outcome)
            if rows:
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
