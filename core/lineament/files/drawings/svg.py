"""Reads the strokes of an SVG file, in the user units of its root element."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import svgelements

from lineament.errors import LineamentError
from lineament.files.drawings.sheet import Sheet, Stroke, arc, check_size
from lineament.records import Point
from lineament.runtime.arrays import Floats

BEZIER_SAG_SHARE = 4e-5  # A chord may deviate from a Bézier curve by this share of the curve's extent.
_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "in": 25.4, "pt": 25.4 / 72, "pc": 25.4 / 6}
_MM_PER_PX = 25.4 / 96
_INKSCAPE = "{http://www.inkscape.org/namespaces/inkscape}"
_LAYERS_ATTRIBUTE = "lineament-layers"  # We set this attribute on layers, and the parser hands it down to their shapes.
_HIDDEN_ATTRIBUTE = "lineament-hidden"  # We set this attribute on hidden layers.
_DRAWN = {"path", "circle", "ellipse", "line", "polyline", "polygon", "rect", "text", "use", "style"}
_GROUPS = {"svg", "g", "a", "switch", "defs", "symbol"}


def read_svg(path: Path) -> Sheet:
    """Read an SVG file's strokes, text positions and unit."""
    data = path.read_bytes()
    try:
        root = ElementTree.fromstring(data.lstrip())  # Expat loads no external entity, and limits internal ones.
        if _tag(root) != "svg":
            raise LineamentError(f"not an SVG file: its root is <{_tag(root)}>")
        _count(root, {each.attrib["id"]: each for each in root.iter() if "id" in each.attrib}, {}, 0)
        sheet = Sheet(y_up=False, unit=_remove_view_box(root))
        _prepare(root, ())
        # Style sheets apply to all of the file, but the parser applies them only to what follows.
        root[:0] = [each for each in root.iter() if _tag(each) == "style"]
        document = svgelements.SVG.parse(io.BytesIO(ElementTree.tostring(root)), reify=False, on_error="raise")
        for element in document.elements():
            if isinstance(element, svgelements.Text):
                sheet.texts.append(tuple(element.transform.point_in_matrix_space((element.x, element.y))))
            elif isinstance(element, svgelements.Shape):
                for stroke in _strokes(element):
                    sheet.add(stroke)
    except LineamentError:
        raise
    except Exception as error:  # The parsers raise many kinds of error for damaged files.
        raise LineamentError(f"not a readable SVG file ({' '.join(str(error).split())[:120] or 'bad path'})") from error
    return sheet


def _tag(element: Element) -> str:
    """Return an element's tag without its namespace."""
    return element.tag.rpartition("}")[2]


def _count(element: Element, by_id: dict[str, Element], counts: dict[Element, int], depth: int) -> int:
    """Return how many elements this one expands into, and refuse a drawing with too many."""
    if element not in counts:
        check_size(0, depth)
        children = list(element)
        if _tag(element) == "use":
            link = element.get("href") or element.get("{http://www.w3.org/1999/xlink}href") or "#"
            if not link.startswith("#"):
                raise LineamentError(f"the drawing refers to {link[:80]!r}, and nothing outside the file is loaded")
            children += [by_id[link[1:]]] if link[1:] in by_id else []
        counts[element] = 1 + sum(_count(child, by_id, counts, depth + 1) for child in children)
        check_size(counts[element], depth)
    return counts[element]


def _remove_view_box(root: Element) -> Point | None:
    """Return the millimetres per user unit. The root's size is set to its view box's, so the parser scales nothing."""
    lengths = [svgelements.Length(root.get(side, "100%").lower()) for side in ("width", "height")]
    sizes = [length.amount * _MM_PER_UNIT.get(length.units, 0) for length in lengths]
    if not root.get("viewBox"):
        return (_MM_PER_PX, _MM_PER_PX) if any(sizes) else None
    *_, width, height = map(float, root.attrib.pop("viewBox").replace(",", " ").split())
    root.attrib.update(width=repr(width), height=repr(height))
    scales = [size / side for size, side in zip(sizes, (width, height), strict=True) if size > 0]
    aspect_rule = root.get("preserveAspectRatio", "")
    if not scales:
        return None
    scale = max(scales) if "slice" in aspect_rule else min(scales)
    return (scales[0], scales[-1]) if "none" in aspect_rule else (scale, scale)


def _prepare(group: Element, layers: tuple[str, ...]) -> None:
    """Label the layers, and remove what draws no stroke of its own: images, markers, masks and text made into paths."""
    group[:] = [
        child
        for child in group
        if _tag(child) in _DRAWN | _GROUPS and not ("aria-label" in child.attrib and "text" in child.get("id", ""))
    ]
    for index, child in enumerate(group):
        inner = layers
        if _tag(child) == "g" and (_tag(group) == "svg" or child.get(_INKSCAPE + "groupmode") == "layer"):
            name = child.get(_INKSCAPE + "label") or child.get("data-name") or child.get("id")
            inner = (*layers, " ".join(name.split())) if name else layers
            child.set(_LAYERS_ATTRIBUTE, "\n".join(inner))
            # A hidden layer is kept, as --layer may ask for it.
            style, hidden = re.subn(r"display\s*:\s*none", "", child.get("style", ""))
            if child.attrib.pop("display", "") == "none" or hidden:
                child.attrib.update({"style": style, _HIDDEN_ATTRIBUTE: "yes"})
        elif _tag(child) == "symbol":  # A symbol is drawn only where it is used, but the parser would draw it here too.
            group[index] = Element("defs")
            group[index].append(child)
        _prepare(child, inner)


def _strokes(shape: Any) -> Iterator[Stroke]:
    """Yield a shape's transformed strokes, with their layers and whether they are dashed or hidden."""
    values, matrix = shape.values, shape.transform
    stroked, filled = (paint is not None and paint.value is not None for paint in (shape.stroke, shape.fill))
    if not stroked and filled and values.get("width") == values.get("height") == "100%":
        return  # This is the page's background.
    hidden = (
        _HIDDEN_ATTRIBUTE in values
        or values.get("visibility") in ("hidden", "collapse")
        or re.fullmatch(r"0*\.?0+%?", str(values.get("opacity"))) is not None
        or not (stroked or filled)
    )
    dashed = stroked and re.search(r"[1-9]", values.get("stroke-dasharray", "")) is not None
    layers = tuple(values.get(_LAYERS_ATTRIBUTE, "").splitlines())
    linear = np.array([[matrix.a, matrix.b], [matrix.c, matrix.d]], float)
    for points in _subpaths(shape):
        # A path that is only filled is closed, as its fill is.
        closed = np.vstack([points, points[:1]]) if not stroked and len(points) > 2 else points
        yield Stroke(closed @ linear + (float(matrix.e), float(matrix.f)), layers, dashed, hidden)


def _subpaths(shape: Any) -> Iterator[Floats]:
    """Yield each subpath of a shape, flattened into (n, 2) points."""
    pieces: list[Any] = []
    for segment in shape.segments(transformed=False):
        if isinstance(segment, svgelements.Move):
            if len(pieces) > 1:
                yield np.concatenate(pieces)
            pieces = []
        elif isinstance(segment, svgelements.Arc) and segment.sweep:
            centre = np.array(tuple(segment.center))
            axes = np.array([tuple(segment.prx), tuple(segment.pry)]) - centre
            pieces.append(arc((0, 0), 1, segment.get_start_t(), segment.sweep)[1:-1] @ axes + centre)
        elif isinstance(segment, svgelements.CubicBezier | svgelements.QuadraticBezier):
            pieces.append(_bezier(np.array([complex(point.x, point.y) for point in segment])))
        pieces.append([(float(segment.end.x), float(segment.end.y))])
    if len(pieces) > 1:
        yield np.concatenate(pieces)


def _bezier(controls: Any) -> Floats:
    """Return the points between a Bézier curve's ends, by de Casteljau's algorithm."""
    extent, bend = np.abs(controls - controls[0]).max(), np.abs(np.diff(controls, 2)).max()
    steps = math.ceil(math.sqrt(0.75 * bend / (BEZIER_SAG_SHARE * extent))) if extent else 1
    along, points = np.arange(1, steps) / max(steps, 1), controls[:, None]
    while len(points) > 1:
        points = points[:-1] + along * (points[1:] - points[:-1])
    return np.column_stack([points[0].real, points[0].imag])
