"""Changing a model that has been taught, without its original files."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack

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


class Edits(TypedDict, total=False):
    """The changes to a model. A key that is left out keeps its value, and the values are those of `Library.teach`."""

    angle: tuple[float, float]
    scale: tuple[float, float]
    polarity: Polarity
    flip: bool
    colour: bool
    min_confidence: float | None  # None stands for the search's own threshold.
    origin: Point | None  # This is in the whole picture's or the drawing's coordinates. None stands for the centre.
    mask: Picture | None
    px_per_mm: float  # Only a drawing has a scale that can be changed.
    height_mm: float
    picks: Iterable[str]  # These replace all pick points.
    tolerance: str | float | None
    gauges: Iterable[str]  # These replace all gauges.
    drop_examples: Collection[int]  # These are the numbers that `Library.examples` gives.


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


def edited(lesson: Lesson, **edits: Unpack[Edits]) -> Lesson:
    """Return a lesson with some changes. Pick points and gauges stay where they are on the part."""
    if unknown := edits.keys() - Edits.__annotations__.keys():
        raise LineamentError(f"a model has no {min(unknown)!r} to edit")
    earlier = lesson.traits
    traits = Traits.parse(
        edits.get("height_mm", earlier.height_mm),
        edits.get("picks", map(str, earlier.picks)),
        edits.get("tolerance", earlier.tolerance and str(earlier.tolerance)),
        edits.get("gauges", map(str, earlier.gauges)),
    )
    dropped = set(edits.get("drop_examples", ()))
    if 0 in dropped:
        raise LineamentError("example 0 sets the origin and angle 0, so it cannot be dropped: teach the model anew")
    if unknown_numbers := dropped.difference(range(1 + len(lesson.examples))):
        raise LineamentError(f"there is no example {min(unknown_numbers)}: the last is {len(lesson.examples)}")
    return Lesson(
        lesson.name,
        _edited_source(lesson.source, edits),
        replace(lesson.options, **match_option_values(dict(edits))),
        traits,
        tuple(each for number, each in enumerate(lesson.examples, 1) if number not in dropped),
    )


def _edited_source(source: Source, edits: Edits) -> Source:
    """Return a picture or drawing with the origin, mask and scale that the edits give."""
    if "origin" in edits:
        source = source.with_origin(Framing(origin=edits["origin"]).origin)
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
    sources = [lesson.source, *(each.source for each in lesson.examples)]
    return [
        ExampleSummary(number, None if learnt.counter else learnt.view, source.roi, source.mask is not None)
        if isinstance(source, PictureSource)
        else ExampleSummary(number, 0, None, False)
        for number, (source, learnt) in enumerate(zip(sources, (model, *model.others), strict=True))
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
