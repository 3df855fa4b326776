"""What the readers collect from a file, and which of it may be the edge of a part."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lineament.errors import LineamentError
from lineament.records import Point
from lineament.runtime.arrays import Floats

MAX_DEPTH = 64  # of blocks in blocks, or groups in groups
MAX_ELEMENTS = 200_000  # with every copy of a block counted
MAX_POINTS = 5_000_000  # once curves are flattened
MAX_COORDINATE = 1e12
ARC_STEP_RAD = math.radians(1)  # a chord then strays by 1/26,000 of the radius

_NOTE_WORD = re.compile(
    r"dim(ension)?s?|cent(er|re)s?(lines?|marks?)?|axis|axes|bend(ing)?s?(lines?)?|fold(ing)?s?(lines?)?|tangents?"
    r"|hatch(es|ing)?|texts?|anno(tation)?s?|notes?|labels?|construction|defpoints|hidden|title(block)?"
    r"|engrav\w*|etch(ing)?|mark(s|ings?)?|scribe|biege\w*|bemass\w*|mittellinien?|gravur"
)
_CUT_WORD = re.compile(r"cut\w*|holes?|bores?|outlines?|contours?|profiles?|reliefs?|parts?|plates?")
_FRAME_WORD = re.compile(r"frame|borders?|sheet|format|page|stock|rahmen")


class Stroke(NamedTuple):
    points: Floats  # (n, 2), in the drawing's own coordinates
    layers: tuple[str, ...]  # the outermost first: an SVG's layers nest
    dashed: bool = False
    hidden: bool = False


@lru_cache(maxsize=1024)
def _named(layers: tuple[str, ...], kind: re.Pattern[str]) -> bool:
    words = re.findall(r"[^\W\d_]+", " ".join(layers[-1:]).casefold())
    return any(map(kind.fullmatch, words)) and not any(map(_CUT_WORD.fullmatch, words))


def on_frame_layer(stroke: Stroke) -> bool:
    return _named(stroke.layers, _FRAME_WORD)


def arc(centre: Point, radius: float, start: float, sweep: float) -> Floats:
    """Points along a circle, from an angle through a signed sweep, both in radians."""
    steps = max(2, math.ceil(min(abs(sweep), math.tau) / ARC_STEP_RAD))
    turns = np.exp(1j * (start + np.arange(steps + 1) * (sweep / steps)))
    return (complex(*centre) + radius * turns).view(float).reshape(-1, 2)


@dataclass(slots=True)
class Sheet:
    y_up: bool
    unit: Point | None = None  # millimetres for one step along x and y; None when the file does not say
    strokes: list[Stroke] = field(default_factory=list)
    texts: list[Point] = field(default_factory=list)  # where writing stands: it tells a title block from a part
    _points: int = 0

    def add(self, stroke: Stroke) -> None:
        self._points += len(stroke.points)
        if self._points > MAX_POINTS:
            raise LineamentError(f"the drawing's curves need more than the limit of {MAX_POINTS:,} points")
        if len(stroke.points) > 1:
            if not np.abs(stroke.points).max() < MAX_COORDINATE:
                raise LineamentError("the drawing holds a coordinate that is not a number, or is absurdly large")
            self.strokes.append(stroke)

    def chosen(self, layers: Collection[str]) -> list[Stroke]:
        """The strokes of the given layers, or without any, those that are not plainly annotation."""
        if not self.strokes:
            raise LineamentError("the drawing is empty: it holds no lines or curves")
        names = sorted({name for stroke in self.strokes for name in stroke.layers})
        listed = ", ".join(map(repr, names[:20])) or "none"
        wanted: set[str] = set()
        for layer in layers:
            pattern = layer.casefold()
            matches = {name for name in names if name.casefold() == pattern or fnmatchcase(name.casefold(), pattern)}
            if not matches:
                raise LineamentError(f"no layer {layer!r} holds lines or curves; those that do: {listed}")
            wanted |= matches
        if wanted:
            strokes = [stroke for stroke in self.strokes if wanted.intersection(stroke.layers)]
            strokes = [stroke for stroke in strokes if not stroke.hidden] or strokes
            return [stroke for stroke in strokes if not stroke.dashed] or strokes
        strokes = [each for each in self.strokes if not (each.hidden or each.dashed or _named(each.layers, _NOTE_WORD))]
        if not strokes:
            raise LineamentError(f"every line is hidden, dashed or annotation: choose with --layer from {listed}")
        return strokes


def check_size(elements: int, depth: int) -> None:
    """Refuse a drawing whose copies of copies would not end, before any is made."""
    if depth > MAX_DEPTH:
        raise LineamentError(f"the drawing refers to itself, or is nested deeper than the limit of {MAX_DEPTH}")
    if elements > MAX_ELEMENTS:
        raise LineamentError(f"the drawing unfolds into more than the limit of {MAX_ELEMENTS:,} elements")
