"""Changing a model that has been taught, without its original files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, TypeVar

from lineament.calibration.optics import Optics
from lineament.errors import LineamentError
from lineament.files.pictures import Picture
from lineament.library.lessons import Lesson
from lineament.library.sources import DrawingSource, PictureSource, Source, region_mask
from lineament.model.traits import Traits
from lineament.options import Framing, Polarity
from lineament.records import Box, Point

if TYPE_CHECKING:
    from lineament.model.model import Model

AnySource = TypeVar("AnySource", PictureSource, Source)


class ViewEdits(TypedDict, total=False):
    """The changes to one view, in the coordinates of its first example's whole picture or drawing."""

    origin: Point | None  # None stands for the centre.
    picks: Iterable[str]  # These replace all pick points of the view.


class Edits(ViewEdits, total=False):
    """The changes to a model. A key that is left out keeps its value, and the values are those of `Library.teach`."""

    angle: tuple[float, float]
    scale: tuple[float, float]
    polarity: Polarity
    flip: bool
    colour: bool
    min_confidence: float | None  # None stands for the search's own threshold.
    mask: Picture | None
    px_per_mm: float  # Only a drawing has a scale that can be changed.
    height_mm: float
    tolerance: str | float | None
    gauges: Iterable[str]  # These replace all gauges.
    drop_examples: Collection[int]  # These are the numbers that `Library.examples` gives.
    further_views: Mapping[int, ViewEdits]  # The keys count from 1. The model's own `origin` and `picks` are view 0's.


class ExampleSummary(NamedTuple):
    """One of a model's examples. The first has the number 0."""

    number: int
    view: int | None  # A counter-example has None.
    roi: Box | None  # This is the region of the picture that it was taken from. A drawing has None.
    masked: bool


_OPTION_TYPES: dict[str, Any] = {  # NumPy's numbers cannot be stored as JSON.
    "angle": lambda pair: tuple(map(float, pair)),
    "scale": lambda pair: tuple(map(float, pair)),
    "polarity": str,
    "flip": bool,
    "colour": bool,
    "min_confidence": lambda value: None if value is None else float(value),
}


def match_option_values(given: dict[str, Any]) -> dict[str, Any]:
    """Return those of a caller's values that are fields of `MatchOptions`, as plain Python values."""
    return {key: convert(given[key]) for key, convert in _OPTION_TYPES.items() if key in given}


def edited(lesson: Lesson, view_examples: Sequence[int], edits: Edits) -> Lesson:
    """Return a lesson with some changes, given the number of each view's first example.

    Pick points and gauges stay where they are on the part.
    """
    _refuse_other_keys(edits, Edits, "a model")
    dropped = set(edits.get("drop_examples", ()))
    if 0 in dropped:
        raise LineamentError("example 0 sets the origin and angle 0, so it cannot be dropped: teach the model anew")
    if unknown_numbers := dropped.difference(range(1 + len(lesson.examples))):
        raise LineamentError(f"there is no example {min(unknown_numbers)}: the last is {len(lesson.examples)}")
    by_example = {}
    for view, changes in edits.get("further_views", {}).items():
        _refuse_other_keys(changes, ViewEdits, "a further view")
        if view == 0:
            raise LineamentError("further_views counts from 1: give view 0's origin and picks beside it")
        if (first := first_example_of(view, view_examples)) in dropped:
            raise LineamentError(f"view {view} cannot be changed while its first example, {first}, is dropped")
        by_example[first] = changes
    earlier = lesson.traits
    examples, example_picks = [], {}
    for number, example in enumerate(lesson.examples, 1):
        if number not in dropped:
            changes = by_example.get(number, {})
            examples.append(example._replace(source=_with_origin(example.source, changes)))
            example_picks[len(examples)] = changes.get("picks", map(str, earlier.picks_of(number)))
    traits = Traits.parse(
        edits.get("height_mm", earlier.height_mm),
        edits.get("picks", map(str, earlier.picks)),
        edits.get("tolerance", earlier.tolerance and str(earlier.tolerance)),
        edits.get("gauges", map(str, earlier.gauges)),
        example_picks,
    )
    options = replace(lesson.options, **match_option_values(dict(edits)))
    source = _edited_source(lesson.source, edits)
    return replace(lesson, source=source, options=options, traits=traits, examples=tuple(examples))


def first_example_of(view: int, view_examples: Sequence[int]) -> int:
    """Return the number of a view's first example, and refuse a view that the model lacks."""
    if view not in range(len(view_examples)):
        raise LineamentError(f"there is no view {view!r}: the last is {len(view_examples) - 1}")
    return view_examples[view]


def _refuse_other_keys(edits: ViewEdits, known: type, owner: str) -> None:
    if unknown := edits.keys() - known.__annotations__.keys():
        raise LineamentError(f"{owner} has no {min(unknown)!r} to edit")


def _with_origin(source: AnySource, edits: ViewEdits) -> AnySource:
    return source.with_origin(Framing(origin=edits["origin"]).origin) if "origin" in edits else source


def _edited_source(source: Source, edits: Edits) -> Source:
    """Return a picture or drawing with the origin, mask and scale that the edits give."""
    source = _with_origin(source, edits)
    if "mask" in edits:
        if isinstance(source, PictureSource):
            source = replace(source, mask=region_mask(edits["mask"], source.roi, source.frame))
        elif edits["mask"] is not None:
            raise LineamentError("a mask is for a picture, and this model is a drawing")
    if "px_per_mm" in edits:
        if not isinstance(source, DrawingSource):
            raise LineamentError("a scale is for a drawing, and this model is a picture")
        optics = Optics.of(None, edits["px_per_mm"])
        source = replace(source, px_per_mm=optics.px_per_mm, serves=optics.key)
    return source


def example_summaries(lesson: Lesson, model: Model) -> list[ExampleSummary]:
    """Describe each example of a lesson, given the model that was learnt from it."""
    return [
        ExampleSummary(number, None if learnt.counter else learnt.view, source.roi, source.mask is not None)
        if isinstance(source, PictureSource)
        else ExampleSummary(number, 0, None, False)
        for number, (source, learnt) in enumerate(zip(lesson.sources, (model, *model.others), strict=True))
    ]


def view_changes(
    before: list[ExampleSummary], dropped: Collection[int], after: list[ExampleSummary]
) -> tuple[str, ...]:
    """Say which views have another number or origin after an edit. A view's first example sets its origin."""
    first_before = {each.view: each.number for each in reversed(before)}
    kept = [each for each in before if each.number not in dropped]
    first_after = {now.view: then for then, now in zip(reversed(kept), reversed(after), strict=True)}
    changes = []
    for view, then in sorted((view, then) for view, then in first_after.items() if view is not None):
        if then.number != first_before[then.view]:
            changes.append(f"view {view} now takes its origin and angle 0 from what was example {then.number}")
        elif then.view != view:
            changes.append(f"view {then.view} is now view {view}")
    return tuple(changes)


def dropped_picks(traits: Traits, dropped: Collection[int]) -> tuple[str, ...]:
    """Say which pick points go with the examples that an edit drops."""
    return tuple(
        f"the pick point {pick.name!r} was dropped with example {number}, in whose picture it lay"
        for number, picks in traits.example_picks
        if number in dropped
        for pick in picks
    )
