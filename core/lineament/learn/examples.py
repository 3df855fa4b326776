"""Learning one model from several examples: more pictures of one side, other sides, and counter-examples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lineament.errors import LineamentError
from lineament.learn.learn import learn
from lineament.model.model import Model
from lineament.options import MatchOptions
from lineament.records import Point
from lineament.runtime.arrays import Grey


class Example(NamedTuple):
    """One grey or BGR picture of a part."""

    picture: Grey
    origin: Point | None = None  # This is in the picture's pixels. Only the first example of each view needs one.
    mask: Grey | None = None
    counter: bool = False  # The picture shows something that must not be taken for the part.


def learn_examples(name: str, examples: Sequence[Example], options: MatchOptions) -> Model:
    """Learn one model from its examples. The first one sets the origin and angle 0."""
    if not examples or examples[0].counter:
        raise LineamentError(f"{name}: the first example must show the part")
    models = [learn(name, each.picture, origin=each.origin, mask=each.mask, options=options) for each in examples]
    for model, example in zip(models, examples, strict=True):
        model.header["counter"] = example.counter
    return replace(models[0], others=tuple(models[1:]))
