"""The strokes that the readers collect from a file, and the choice of those that may be the edge of a part."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from shapely.geometry.base import BaseGeometry

from lineament.errors import LineamentError
from lineament.records import Point
from lineament.runtime.arrays import Floats

Colour: TypeAlias = tuple[float, float, float]  # Red, green and blue run from 0 to 1.
Warn: TypeAlias = Callable[[str], None]  # This takes a warning for the user.

BLACK: Colour = (0.0, 0.0, 0.0)
WHITE: Colour = (1.0, 1.0, 1.0)
MAX_DEPTH = 64  # Blocks or groups may be nested this many levels deep.
MAX_ELEMENTS = 200_000  # A drawing may have this many elements, with every copy of a block counted.
MAX_POINTS = 5_000_000  # A drawing may have this many points once its curves are flattened.
MAX_COORDINATE = 1e12  # A larger coordinate, in the drawing's own unit, means that the file is damaged.
ARC_STEP_RAD = math.radians(1)  # With this step, a chord deviates from its arc by 1/26,000 of the radius.

_NOTE_WORD = re.compile(
    r"dim(ension)?s?|cent(er|re)s?(lines?|marks?)?|axis|axes|bend(ing)?s?(lines?)?|fold(ing)?s?(lines?)?|tangents?"
    r"|hatch(es|ing)?|texts?|anno(tation)?s?|notes?|labels?|construction|defpoints|hidden|title(block)?"
    r"|engrav\w*|etch(ing)?|mark(s|ings?)?|scribe|biege\w*|bemass\w*|mittellinien?|gravur"
)
_CUT_WORD = re.compile(r"cut\w*|holes?|bores?|outlines?|contours?|profiles?|reliefs?|parts?|plates?")
_FRAME_WORD = re.compile(r"frame|borders?|sheet|format|page|stock|rahmen")


class Fill(NamedTuple):
    """The area and the colour of a filled shape."""

    area: BaseGeometry
    colour: Colour
    is_relative: bool = False  # The file gives its size as 100% of the page.


class Stroke(NamedTuple):
    """One line or flattened curve of a drawing, one filled shape, or a placeholder for what cannot be read."""

    points: Floats  # The shape is (n, 2) in an SVG and (n, 3) in a DXF, in the drawing's own coordinates.
    layers: tuple[str, ...]  # An SVG's layers nest, and the outermost comes first.
    dashed: bool = False
    hidden: bool = False
    fill: Fill | None = None  # This is set for a shape that shows only by its fill.
    refusal: str = ""  # If this stroke is chosen, the drawing is refused with this message.
    warning: str = ""  # If this stroke is chosen, the user gets this warning.


@lru_cache(maxsize=1024)
def _layer_name_matches(layers: tuple[str, ...], kind: re.Pattern[str]) -> bool:
    """Return whether the innermost layer's name has a word of this kind, and no word that suggests a cut line."""
    words = re.findall(r"[^\W\d_]+", " ".join(layers[-1:]).casefold())
    return any(map(kind.fullmatch, words)) and not any(map(_CUT_WORD.fullmatch, words))


def on_frame_layer(stroke: Stroke) -> bool:
    """Return whether a stroke's layer is named like a drawing frame."""
    return _layer_name_matches(stroke.layers, _FRAME_WORD)


def arc(centre: Point, radius: float, start: float, sweep: float) -> Floats:
    """Return points along a circle, from a start angle through a signed sweep, both in radians."""
    steps = max(2, math.ceil(min(abs(sweep), math.tau) / ARC_STEP_RAD))
    directions = np.exp(1j * (start + np.arange(steps + 1) * (sweep / steps)))
    return (complex(*centre) + radius * directions).view(float).reshape(-1, 2)


@dataclass(slots=True)
class Sheet:
    """The strokes, text positions and unit of one drawing."""

    y_up: bool
    unit: Point | None = None  # This is millimetres per unit along x and y, or None if the file does not say.
    unit_is_guess: bool = False  # The file only suggests the unit.
    px_per_unit: Point = (1.0, 1.0)  # In an SVG that is sized in pixels, one unit spans this many of them.
    page: BaseGeometry | None = None
    strokes: list[Stroke] = field(default_factory=list)
    texts: list[Floats] = field(default_factory=list)  # Text positions tell a title block from a part.
    _point_count: int = 0

    def add(self, stroke: Stroke) -> None:
        """Add a stroke, and refuse too many points or an impossible coordinate."""
        self._point_count += len(stroke.points)
        check_point_count(self._point_count)
        if len(stroke.points) > 1 or stroke.refusal or stroke.warning:
            if not np.abs(stroke.points).max(initial=0) < MAX_COORDINATE:
                raise LineamentError("the drawing holds a coordinate that is not a number, or is absurdly large")
            self.strokes.append(stroke)

    def chosen(self, layers: Collection[str]) -> list[Stroke]:
        """Return the strokes of the given layers or, if none is given, those that are not plainly annotation."""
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
        strokes = [
            each
            for each in self.strokes
            if not (each.hidden or each.dashed or _layer_name_matches(each.layers, _NOTE_WORD))
        ]
        if not strokes:
            raise LineamentError(f"every line is hidden, dashed or annotation: choose with --layer from {listed}")
        return strokes


def check_point_count(count: int) -> None:
    """Refuse a drawing whose flattened curves have too many points."""
    if count > MAX_POINTS:
        raise LineamentError(f"the drawing's curves need more than the limit of {MAX_POINTS:,} points")


def check_size(elements: int, depth: int) -> None:
    """Refuse a drawing that is nested too deeply or expands into too many elements, before it is expanded."""
    if depth > MAX_DEPTH:
        raise LineamentError(f"the drawing refers to itself, or is nested deeper than the limit of {MAX_DEPTH}")
    if elements > MAX_ELEMENTS:
        raise LineamentError(f"the drawing expands into more than the limit of {MAX_ELEMENTS:,} elements")
