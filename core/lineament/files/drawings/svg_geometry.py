"""The geometry of SVG elements: lengths, transforms, view boxes, and shapes flattened into points."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import svgelements

from lineament.errors import LineamentError
from lineament.files.drawings.sheet import arc
from lineament.files.drawings.svg_styles import NUMBER, Style
from lineament.records import Point
from lineament.runtime.arrays import Floats

SHAPES = {"path", "circle", "ellipse", "line", "polyline", "polygon", "rect"}
BEZIER_SAG_SHARE = 4e-5  # A chord may deviate from a Bézier curve by this share of the curve's extent.
PX_PER_INCH = 96.0
PX_PER_PHYSICAL_UNIT = {"mm": 96 / 25.4, "cm": 96 / 2.54, "q": 96 / 101.6, "in": 96.0, "pt": 96 / 72, "pc": 16.0}
_ORIGIN_KEYWORDS = {"left": "0%", "top": "0%", "center": "50%", "right": "100%", "bottom": "100%"}
_ALIGNMENT_SHARES = {"min": 0.0, "mid": 0.5, "max": 1.0}


def unit_of(text: str) -> str:
    """Return the unit of a length, in lower case."""
    return NUMBER.sub("", text, count=1).strip().lower()


def length(text: str, whole: float) -> float:
    """Return a length in user units. A percentage is a share of `whole`."""
    scale = (PX_PER_PHYSICAL_UNIT | {"": 1.0, "px": 1.0, "%": whole / 100}).get(unit_of(text))
    number = NUMBER.match(text)
    if number is None or scale is None:
        raise LineamentError(f"not a readable SVG file ({text[:40]!r} is not a length in a fixed unit)")
    return float(number[0]) * scale


def lengths(style: Style, names: str, viewport: Point, default: str = "0") -> Point:
    """Return a horizontal and a vertical length, whose properties are named as in "x y"."""
    x, y = (default if style.get(name, "auto") == "auto" else style[name] for name in names.split())
    return length(x, viewport[0]), length(y, viewport[1])


def scale_and_shift(scale: Any = (1, 1), shift: Any = (0, 0)) -> Floats:
    """Return the 3×3 matrix that scales and then shifts."""
    return np.array([[scale[0], 0, shift[0]], [0, scale[1], shift[1]], [0, 0, 1]], float)


def transform(style: Style, corner: Point, size: Point) -> Floats:
    """Return an element's 3×3 transform about its `transform-origin`, which lies in the given reference box."""
    parsed = svgelements.Matrix(style["transform"], ppi=PX_PER_INCH, width=size[0], height=size[1])
    matrix = np.array([[parsed.a, parsed.c, parsed.e], [parsed.b, parsed.d, parsed.f], [0, 0, 1]], float)
    words = [*style.get("transform-origin", "0 0").lower().split(), "center"][:2]
    if words[0] in ("top", "bottom") or words[1] in ("left", "right"):
        words.reverse()
    offset = [length(_ORIGIN_KEYWORDS.get(word, word), side) for word, side in zip(words, size, strict=True)]
    origin = np.add(corner, offset)
    return np.asarray(scale_and_shift(shift=origin) @ matrix @ scale_and_shift(shift=-origin))


def view_box(style: Style) -> tuple[Point, Point] | None:
    """Return the corner and the size of an element's view box, if it has one."""
    if "viewBox" not in style:
        return None
    x, y, width, height = map(float, NUMBER.findall(style["viewBox"]))
    if min(width, height) <= 0:
        raise LineamentError("not a readable SVG file (a viewBox has no area)")
    return (x, y), (width, height)


def view_box_transform(style: Style, size: Point) -> Floats:
    """Return the 3×3 transform that fits an element's view box into a viewport of this size."""
    if (box := view_box(style)) is None:
        return np.eye(3)
    rule = style.get("preserveAspectRatio", "").lower()
    scale = np.divide(size, box[1])
    if "none" not in rule:
        scale[:] = scale.max() if "slice" in rule else scale.min()
    alignment = [
        next((share for word, share in _ALIGNMENT_SHARES.items() if axis + word in rule), 0.5) for axis in "xy"
    ]
    return scale_and_shift(scale, (size - scale * box[1]) * alignment - scale * box[0])


def subpaths(tag: str, style: Style, viewport: Point) -> list[Floats]:
    """Return each subpath of a shape, flattened into (n, 2) points."""
    match tag:
        case "path":
            return list(_flatten_path(style.get("d", "")))
        case "line":
            return [np.array([lengths(style, "x1 y1", viewport), lengths(style, "x2 y2", viewport)])]
        case "polyline" | "polygon":
            points = np.array(NUMBER.findall(style.get("points", "")), float).reshape(-1, 2)
            return [np.vstack([points, points[:1]]) if tag == "polygon" else points] if len(points) > 1 else []
        case "rect":
            return _rectangle(style, viewport)
        case "circle":
            radii = (length(style.get("r", "0"), math.hypot(*viewport) / math.sqrt(2)),) * 2
        case _:
            radii = _radii(style, viewport)
    return [arc((0, 0), 1, 0, math.tau) * radii + lengths(style, "cx cy", viewport)] if min(radii) > 0 else []


def _radii(style: Style, viewport: Point) -> Point:
    """Return `rx` and `ry`. One that is not given equals the other."""
    x, y = lengths(style, "rx ry", viewport, "-1")
    return max(y if x < 0 else x, 0), max(x if y < 0 else y, 0)


def _rectangle(style: Style, viewport: Point) -> list[Floats]:
    """Return the outline of a rectangle, whose corners may be rounded."""
    size = np.array(lengths(style, "width height", viewport))
    if size.min() <= 0:
        return []
    radii = np.minimum(_radii(style, viewport), size / 2)
    corners = np.array([(1, 1), (0, 1), (0, 0), (1, 0)])
    points = corners * size
    if radii.min() > 0:
        centres = radii + corners * (size - 2 * radii)
        points = np.vstack([arc((0, 0), 1, k * math.pi / 2, math.pi / 2) * radii + centres[k] for k in range(4)])
    return [np.vstack([points, points[:1]]) + lengths(style, "x y", viewport)]


def _flatten_path(data: str) -> Iterator[Floats]:
    """Yield each subpath of a path's data, flattened into (n, 2) points."""
    pieces: list[Any] = []
    for segment in svgelements.Path(data):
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
        if isinstance(segment, svgelements.Close):
            yield np.concatenate(pieces)
            pieces = pieces[-1:]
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
