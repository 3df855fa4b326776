"""Learning one model from several examples: more pictures of one side, other sides, and counter-examples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lineament.errors import LineamentError
from lineament.extract.colour import as_one_channel
from lineament.learn.alignment import Alignment, Shown, align_examples
from lineament.learn.appearance import learn_appearance
from lineament.learn.learn import blank_model, check_picture, in_use, learn, learn_region
from lineament.learn.part_region import PartRegion, SegmentationCache, edge_mask, find_part
from lineament.learn.template import prepare_template
from lineament.model.model import Model
from lineament.options import SCALE_LIMITS, MatchOptions
from lineament.records import Point
from lineament.runtime.arrays import Grey

SIZE_MARGIN = 0.02  # A part may be this share larger or smaller than any of its examples.


class Example(NamedTuple):
    """One grey or BGR picture of a part."""

    picture: Grey
    origin: Point | None = None  # This is in the picture's pixels. Only the first example of each view needs one.
    mask: Grey | None = None
    counter: bool = False  # The picture shows something that must not be taken for the part.
    own_view: bool = False  # It starts a view even if it matches an earlier one.


class _View(NamedTuple):
    """One side of a part, or one counter-example, with the later examples that show the same."""

    number: int  # This is the number of its first example.
    example: Example
    region: PartRegion
    later: list[tuple[Shown, Alignment]]

    @property
    def shown(self) -> Shown:
        filled = np.ones(self.example.picture.shape[:2], np.bool_) if self.region.filled is None else self.region.filled
        return Shown(self.example.picture, filled, self.region.crisp)


def learn_examples(
    name: str, examples: Sequence[Example], options: MatchOptions, segmentations: Mapping[bytes, bytes] | None = None
) -> Model:
    """Learn one model from its examples. The first one sets the origin and angle 0.

    The `segmentations` of an earlier form of the model save time, and do not change the result.
    """
    if not examples or examples[0].counter:
        raise LineamentError(f"{name}: the first example must show the part")
    if len(examples) == 1:
        return learn(name, examples[0].picture, origin=examples[0].origin, mask=examples[0].mask, options=options)
    views: list[_View] = []  # Counter-examples are not among these.
    models: list[Model] = []
    cache = SegmentationCache(segmentations or {})
    for number, example in enumerate(examples):
        check_picture(name, example.picture, example.mask)
        example = example._replace(picture=in_use(example.picture, options))
        view = _View(number, example, find_part(example.picture, example.mask, cache), [])
        model = blank_model(name, options, example.origin or (0, 0), example.picture.shape[:2])
        models.append(replace(model, part_outline=view.region.polygons()))
        if example.counter:
            models[number] = _learn_view(name, view, options)
            models[number].header["counter"] = True
        elif number == 0 or view.region.template:
            models[number].header["view"] = _add_to_views(view, views) + 1
    for side, view in enumerate(views):
        models[view.number] = _learn_view(name, view, options)
        models[view.number].header["view"] = side + 1 if len(views) > 1 else 0
    for row, model in enumerate((each for each in models[1:] if each.findable), 1):
        model.header["rows_after_first"] = row
    return replace(models[0], others=tuple(models[1:]), segmentations=cache.used)


def _add_to_views(new: _View, views: list[_View]) -> int:
    """Add an example to the first view that it matches, or as a new one. Return that view's number."""
    for number, view in enumerate([] if new.example.own_view else views):
        if alignment := align_examples(view.shown, new.shown):
            view.later.append((new.shown, alignment))
            return number
    views.append(new)
    return len(views) - 1


def _learn_view(name: str, view: _View, options: MatchOptions) -> Model:
    """Learn a view's edges from the median of its aligned pictures, and keep the appearance of each.

    Highlights, shadows and holders lie elsewhere in each picture, so the median leaves only the stable edges.
    """
    (picture, origin, mask, *_), region = view.example, view.region
    if not view.later:
        return learn_region(name, picture, region, origin, options)
    if not region.crisp:
        filled = view.shown.filled
        greys = [
            as_one_channel(each)
            for each in (picture, *(alignment.warped(shown.picture, picture.shape) for shown, alignment in view.later))
        ]
        gains = [(greys[0][filled].mean() + 1) / (each[filled].mean() + 1) for each in greys]
        median = (
            np.median([each * gain for each, gain in zip(greys, gains, strict=True)], 0).clip(0, 255).astype(np.uint8)
        )
        edges = mask if mask is not None or region.filled is None else edge_mask(region.filled)
        region = region._replace(template=prepare_template(median, edges) or region.template)
    # The range of scales widens to take in each example's size.
    sizes = [1, *(abs(alignment.rotation) for _, alignment in view.later)]
    low, high = options.scale
    scale = (
        max(min(low, min(sizes) * (1 - SIZE_MARGIN)), SCALE_LIMITS[0]),
        min(max(high, max(sizes) * (1 + SIZE_MARGIN)), SCALE_LIMITS[1]),
    )
    model = learn_region(name, picture, region, origin, replace(options, scale=scale))
    if not model.appearances:
        return replace(model, options=options)
    centre = complex(*model.origin) - complex(model.header["origin"][0])
    first = model.appearances[0]
    appearances = []
    for shown, alignment in view.later:
        # Each is learnt in its own picture, and then described as it would lie in the first one.
        own = learn_appearance(
            shown.picture, shown.filled, alignment.rotation, crisp=first.crisp, colour_only=first.colour_only
        )
        appearances.append(own._replace(centroid=(own.centroid - alignment.shift) / alignment.rotation - centre))
    return replace(model, options=options, appearances=(*model.appearances, *appearances))
