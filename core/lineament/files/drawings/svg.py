"""Reads the strokes and fills of an SVG file, in the user units of its root element."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from lineament.errors import LineamentError
from lineament.files.drawings import svg_geometry as geometry
from lineament.files.drawings.fills import filled_area, rings_of
from lineament.files.drawings.loops import clip_line
from lineament.files.drawings.sheet import BLACK, WHITE, Colour, Fill, Sheet, Stroke, check_point_count, check_size
from lineament.files.drawings.svg_styles import (
    INHERITED,
    Style,
    computed_style,
    declared_styles,
    first_number,
    is_dashed,
    opacity,
    paint,
    tag_of,
)
from lineament.records import Point
from lineament.runtime.arrays import Floats

DEFAULT_VIEWPORT_PX = 100.0  # Percentages refer to this length in a file that states no size.
LANGUAGE = "en"  # A `switch` shows what it has for this language.
_MM_PER_PX = 25.4 / geometry.PX_PER_INCH
_INKSCAPE = "{http://www.inkscape.org/namespaces/inkscape}"
_LOCAL_URL = re.compile(r"""url\(\s*["']?#([^"')]+)["']?\s*\)""")
_RENDERED = geometry.SHAPES | {"svg", "g", "a", "switch", "use", "text"}
_CLIP_PROPERTIES = ("clip-path", "mask")


class _Figure(NamedTuple):
    """One shape with its paint, or the position of one text."""

    subpaths: list[Floats]
    layers: tuple[str, ...] = ()
    stroke_width: float | None = None  # This is None for a shape without a stroke.
    fill: Colour | None = None
    even_odd: bool = False
    dashed: bool = False
    hidden: bool = False
    is_text: bool = False
    is_relative: bool = False  # Its width and height are 100% of the viewport.
    refusal: str = ""

    @property
    def area(self) -> BaseGeometry:
        return filled_area(self.subpaths, self.even_odd)


class _Context(NamedTuple):
    """What an element inherits from its parent, or from the `use` that copies it."""

    style: Style
    viewport: Point  # Percentages refer to this width and height.
    layers: tuple[str, ...] = ()
    in_clip_path: bool = False


def read_svg(path: Path) -> Sheet:
    """Read an SVG file's strokes, fills, text positions and unit."""
    data = path.read_bytes()
    try:
        root = ElementTree.fromstring(data.lstrip())  # Expat loads no external entity, and limits internal ones.
        if tag_of(root) != "svg":
            raise LineamentError(f"not an SVG file: its root is <{tag_of(root)}>")
        return _Reader(root).sheet()
    except LineamentError:
        raise
    except Exception as error:  # The parsers raise many kinds of error for damaged files.
        raise LineamentError(f"not a readable SVG file ({' '.join(str(error).split())[:120] or 'bad path'})") from error


class _Reader:
    """Walks a document as a renderer does. Each element gives its figures in its parent's coordinates."""

    def __init__(self, root: Element) -> None:
        self._root = root
        self._by_id = {each.attrib["id"]: each for each in reversed(list(root.iter())) if "id" in each.attrib}
        self._styles: dict[Element, Style] = {}
        self._count(root, {}, 0)
        self._styles = declared_styles(root)
        self._count(root, {}, 0)  # With the styles, clip paths and masks are counted too.
        self._top_level = {child for each in root.iter() if tag_of(each) == "svg" for child in each}
        self._point_count = 0

    def sheet(self) -> Sheet:
        """Return the document as a sheet. The page does not clip it, as editors also show what lies beside it."""
        style = computed_style(self._styles[self._root], INHERITED)
        sheet, viewport = _empty_sheet(style)
        context = _Context(style, viewport)
        for figure in self._finished(self._children(self._root, context), context):
            stroke = Stroke(figure.subpaths[0], figure.layers, figure.dashed, figure.hidden, refusal=figure.refusal)
            if figure.is_text:
                sheet.texts.append(stroke.points[0])
            elif figure.stroke_width is not None or figure.fill is None:
                for points in figure.subpaths:
                    sheet.add(stroke._replace(points=points))
            elif (area := figure.area).area:
                fill = Fill(area, figure.fill, figure.is_relative)
                sheet.add(stroke._replace(points=np.concatenate(figure.subpaths), fill=fill))
        return sheet

    def _count(self, element: Element, counts: dict[Element, int], depth: int) -> int:
        """Return how many elements this one expands into, and refuse a drawing with too many."""
        if element not in counts:
            check_size(0, depth)
            style = self._styles.get(element, {})
            linked = [self._copied(element), *(self._linked(style.get(name, "")) for name in _CLIP_PROPERTIES)]
            children = [*element, *(each for each in linked if each is not None)]
            counts[element] = 1 + sum(self._count(child, counts, depth + 1) for child in children)
            check_size(counts[element], depth)
        return counts[element]

    def _copied(self, element: Element) -> Element | None:
        """Return the element that a `use` copies."""
        if tag_of(element) != "use":
            return None
        link = element.get("href") or element.get("{http://www.w3.org/1999/xlink}href") or "#"
        if not link.startswith("#"):
            raise LineamentError(f"the drawing refers to {link[:80]!r}, and nothing outside the file is loaded")
        return self._by_id.get(link[1:])

    def _linked(self, value: str) -> Element | None:
        """Return the element that a value such as `url(#name)` refers to."""
        return self._by_id.get(match[1]) if (match := _LOCAL_URL.match(value)) else None

    def _children(self, element: Element, context: _Context) -> list[_Figure]:
        """Return the figures of an element's children. A `switch` shows only the first child that applies."""
        children = [child for child in element if tag_of(child) in _RENDERED and _conditions_hold(child)]
        shown = children[:1] if tag_of(element) == "switch" else children
        return [figure for child in shown for figure in self._figures(child, context)]

    def _figures(self, element: Element, outer: _Context, overrides: Style | None = None) -> list[_Figure]:
        """Return the figures of one element."""
        tag, style = tag_of(element), computed_style(self._styles[element] | (overrides or {}), outer.style)
        context = outer._replace(style=style)
        is_layer = tag == "g" and (element in self._top_level or element.get(_INKSCAPE + "groupmode") == "layer")
        if style.get("display") == "none" and not is_layer:  # A hidden layer is kept, as --layer may ask for it.
            return []
        if "aria-label" in element.attrib and "text" in element.get("id", ""):  # Inkscape made this text into paths.
            return []
        if is_layer and (name := element.get(_INKSCAPE + "label") or element.get("data-name") or element.get("id")):
            context = context._replace(layers=(*outer.layers, " ".join(name.split())))
        if tag in geometry.SHAPES:
            figures = self._shape(tag, context)
        elif tag == "text":
            position = [
                first_number(next((e.attrib[axis] for e in element.iter() if axis in e.attrib), "")) for axis in "xy"
            ]
            figures = [_Figure([np.array([position])], is_text=True)]
        elif tag in ("svg", "symbol"):
            figures = self._viewport(element, context)
        elif tag == "use":
            return self._copy(element, context)
        else:
            figures = self._children(element, context)
        return self._finished(figures, context)

    def _shape(self, tag: str, context: _Context) -> list[_Figure]:
        """Return the figure of a path or a basic shape."""
        style = context.style
        subpaths = geometry.subpaths(tag, style, context.viewport)
        self._point_count += sum(map(len, subpaths))
        check_point_count(self._point_count)
        fill = BLACK if context.in_clip_path else paint(style, "fill")
        width = first_number(style["stroke-width"], 1)
        # Cutting programs take a stroke without width for a hairline, and so do we if nothing else shows the shape.
        stroke = paint(style, "stroke") if width > 0 or fill is None else None
        stroked = stroke is not None and not stroke == fill == WHITE
        figure = _Figure(
            subpaths,
            context.layers,
            stroke_width=width if stroked else None,
            fill=fill,
            even_odd=style["clip-rule" if context.in_clip_path else "fill-rule"] == "evenodd",
            dashed=stroked and is_dashed(style),
            hidden=style["visibility"] in ("hidden", "collapse") or not (stroked or fill),
            is_relative=style.get("width") == style.get("height") == "100%",
        )
        return [figure] if subpaths else []

    def _copy(self, use: Element, context: _Context) -> list[_Figure]:
        """Return the figures that a `use` places."""
        style, original = context.style, self._copied(use)
        if original is None or tag_of(original) not in _RENDERED | {"symbol"}:
            return []
        has_viewport = tag_of(original) in ("svg", "symbol")
        size: Style = {side: style[side] for side in ("width", "height") if side in style and has_viewport}
        shift = geometry.lengths(style, "x y", context.viewport)
        return self._finished(self._figures(original, context, size), context, shift)

    def _viewport(self, element: Element, context: _Context) -> list[_Figure]:
        """Return the figures of a nested `svg` or a `symbol`, fitted into its viewport and clipped by it."""
        style = context.style
        x, y = geometry.lengths(style, "x y", context.viewport)
        width, height = size = geometry.lengths(style, "width height", context.viewport, "100%")
        box = geometry.view_box(style)
        figures = self._children(element, context._replace(viewport=box[1] if box else size))
        figures = _transformed(
            figures, geometry.scale_and_shift(shift=(x, y)) @ geometry.view_box_transform(style, size)
        )
        if style.get("overflow") in ("visible", "auto"):
            return figures
        return _clipped(figures, shapely.box(x, y, x + width, y + height))

    def _finished(self, figures: list[_Figure], context: _Context, shift: Point | None = None) -> list[_Figure]:
        """Apply an element's clip path, mask, visibility, shift and transform to its figures, in that order."""
        if not figures:
            return []
        style, unclipped = context.style, figures
        for name in _CLIP_PROPERTIES:
            if (value := style.get(name, "none")) == "none":
                continue
            source = self._linked(value)
            if source is None and _LOCAL_URL.match(value):
                continue  # Renderers ignore a link to nothing.
            area = None if source is None else self._clip_area(source, unclipped, context)
            refusal = f"a {name} of this kind cannot be read: apply or release it in the editor"
            figures = [each._replace(refusal=refusal) for each in figures] if area is None else _clipped(figures, area)
        if style.get("display") == "none" or not opacity(style):
            figures = [each._replace(hidden=True) for each in figures]
        if shift:
            figures, unclipped = (
                _transformed(each, geometry.scale_and_shift(shift=shift)) for each in (figures, unclipped)
            )
        if style.get("transform", "none") == "none":
            return figures
        has_own_box = style.get("transform-box") in ("fill-box", "content-box", "stroke-box", "border-box")
        box = _bounding_box(unclipped) if has_own_box else ((0.0, 0.0), context.viewport)
        return _transformed(figures, geometry.transform(style, *box))

    def _clip_area(self, source: Element, target: list[_Figure], context: _Context) -> BaseGeometry | None:
        """Return the area that a clip path or a black and white mask leaves in view, or None for any other mask."""
        is_mask = tag_of(source) == "mask"
        style = computed_style(self._styles[source], INHERITED) | {"display": "inline"}
        inner = _Context(style, context.viewport, in_clip_path=not is_mask)
        figures = self._children(source, inner)
        if style.get("maskContentUnits" if is_mask else "clipPathUnits") == "objectBoundingBox":
            corner, size = _bounding_box(target)
            figures = _transformed(figures, geometry.scale_and_shift(size, corner))
        figures = [each for each in self._finished(figures, inner) if not each.hidden]
        if any(each.is_text or each.refusal for each in figures):
            return None
        if not is_mask:
            return shapely.union_all([each.area for each in figures])
        if not figures or any(each.stroke_width is not None or each.fill not in (WHITE, BLACK) for each in figures):
            return None
        area: BaseGeometry = shapely.Polygon()
        for figure in figures:
            shows = figure.fill == WHITE or style.get("mask-type") == "alpha"
            area = area.union(figure.area) if shows else area.difference(figure.area)
        return area


def _empty_sheet(style: Style) -> tuple[Sheet, Point]:
    """Return a sheet with the unit and the page that the root element states, and the page's size in user units."""
    texts = [style.get(side, "auto") for side in ("width", "height")]
    is_physical = any(geometry.unit_of(text) in geometry.PX_PER_PHYSICAL_UNIT for text in texts)
    units = geometry.PX_PER_PHYSICAL_UNIT if is_physical else ("", "px")
    sides_px = [geometry.length(text, 0) if geometry.unit_of(text) in units else 0 for text in texts]
    box = geometry.view_box(style)
    (x, y), (width, height) = box or ((0, 0), (side or DEFAULT_VIEWPORT_PX for side in sides_px))
    px_per_unit = (1.0, 1.0)
    if box and any(sides_px):
        # A side that is not stated follows from the other one.
        size = sides_px[0] or sides_px[1] * width / height, sides_px[1] or sides_px[0] * height / width
        px_per_unit = tuple(geometry.view_box_transform(style, size).diagonal()[:2].tolist())
    sheet = Sheet(y_up=False, page=shapely.box(x, y, x + width, y + height))
    if is_physical:
        sheet.unit = px_per_unit[0] * _MM_PER_PX, px_per_unit[1] * _MM_PER_PX
    else:
        sheet.px_per_unit = px_per_unit
    return sheet, (width, height)


def _conditions_hold(element: Element) -> bool:
    """Return whether an element's conditional attributes let a renderer without extensions show it."""
    languages = {each.strip().partition("-")[0] for each in element.get("systemLanguage", LANGUAGE).split(",")}
    return "requiredExtensions" not in element.attrib and LANGUAGE in languages


def _bounding_box(figures: list[_Figure]) -> tuple[Point, Point]:
    """Return the corner and the size of the box around some figures."""
    points = np.concatenate([points for figure in figures for points in figure.subpaths])
    return tuple(points.min(axis=0).tolist()), tuple(np.ptp(points, axis=0).tolist())


def _transformed(figures: list[_Figure], matrix: Floats) -> list[_Figure]:
    """Apply a 3×3 transform to figures."""
    linear, shift = matrix[:2, :2].T, matrix[:2, 2]
    scale = math.sqrt(abs(np.linalg.det(linear)))
    return [
        figure._replace(
            subpaths=[points @ linear + shift for points in figure.subpaths],
            stroke_width=figure.stroke_width and figure.stroke_width * scale,
        )
        for figure in figures
    ]


def _clipped(figures: list[_Figure], area: BaseGeometry) -> list[_Figure]:
    """Return what lies of the figures within an area. A filled one stays closed, and a line is left open."""
    shapely.prepare(area)
    kept = []
    for figure in figures:
        vertices = np.concatenate(figure.subpaths)
        if area.covers(shapely.box(*vertices.min(axis=0), *vertices.max(axis=0))):
            kept.append(figure)
            continue
        if figure.is_text:
            continue
        # A line on the area's border still shows half of its width.
        lines = [piece for each in figure.subpaths for piece in clip_line(each, area, (figure.stroke_width or 0) / 2)]
        if figure.stroke_width is not None and [*map(id, lines)] == [*map(id, figure.subpaths)]:
            kept.append(figure)
        elif figure.fill and (filled := figure.area).area:
            kept.append(figure._replace(subpaths=rings_of(filled.intersection(area)), even_odd=True))
        else:
            kept.append(figure._replace(subpaths=lines))
    return [figure for figure in kept if figure.subpaths]
