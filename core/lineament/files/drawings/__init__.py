"""Reads CAD drawings. A reader gives strokes, strokes are joined into loops, and loops are nested into parts."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from lineament.errors import LineamentError

if TYPE_CHECKING:
    from lineament.files.drawings.sheet import Sheet, Warn
    from lineament.geometry.shape import Shape
    from lineament.records import Point

SUFFIXES = (".dxf", ".svg")
MAX_FILE_MB = 50
MM_PER_UNIT = {
    "mm": 1.0,
    "cm": 10.0,
    "m": 1000.0,
    "um": 0.001,
    "in": 25.4,
    "ft": 304.8,
    "pt": 25.4 / 72,
    "px": 25.4 / 96,
}
_SPELLINGS = {"inch": "in", "inches": "in", "µm": "um"}


def is_drawing(path: str | Path) -> bool:
    """Return whether a file's name ends in .dxf or .svg."""
    return Path(path).suffix.lower() in SUFFIXES


def read_drawing(
    path: str | Path,
    *,
    units: str | None = None,
    force_units: bool = False,
    layers: Collection[str] = (),
    origin: Point | None = None,
    on_warning: Callable[[str], object] = lambda warning: None,
) -> list[Shape]:
    """Return the parts of a DXF or SVG file, in reading order: rows from the top, each from the left.

    `units` serves a file that states none, and with `force_units` also one that states another. `layers` are names or
    patterns such as `cut*`, in any letter case. `origin` is in the drawing's own coordinates. `on_warning` is
    called once with each thing that was guessed, repaired or left out, if the drawing is not refused.
    """
    path = Path(path)
    unit_name = _unit_name(units) if units else None
    warnings: list[str] = []
    if force_units and unit_name is None:
        raise LineamentError("forcing a drawing's unit needs --units")
    try:
        if not is_drawing(path):
            raise LineamentError("a drawing must be a .dxf or .svg file")
        if path.stat().st_size > MAX_FILE_MB << 20:
            raise LineamentError(f"the drawing is larger than the limit of {MAX_FILE_MB} MB")
        if not path.is_file() or not path.stat().st_size:
            raise LineamentError("the drawing is empty")
        if path.suffix.lower() == ".dxf":
            from lineament.files.drawings.dxf import read_dxf as read
        else:
            from lineament.files.drawings.svg import read_svg as read
        shapes = _parts(read(path), layers, unit_name, force_units, warnings.append)
        if origin is not None and len(shapes) > 1:
            raise LineamentError(f"--origin is for one part, and the drawing holds {len(shapes)}")
        shapes = shapes if origin is None else [shapes[0].with_origin(origin)]
    except OSError as error:
        raise LineamentError(f"{path}: {error.strerror or error}") from error
    except LineamentError as error:
        raise LineamentError(f"{path}: {error}") from error
    for warning in dict.fromkeys(warnings):
        on_warning(warning)
    return shapes


def part_names(stem: str, count: int) -> list[str]:
    """Return the names of a drawing's parts, which are numbered if there are several."""
    return [stem] if count == 1 else [f"{stem}-{number}" for number in range(1, count + 1)]


def _parts(sheet: Sheet, layers: Collection[str], unit_name: str | None, force_unit: bool, warn: Warn) -> list[Shape]:
    """Return the parts on the chosen layers of a sheet."""
    # These modules need shapely, which is slow to import.
    from lineament.files.drawings.fills import visible_edges
    from lineament.files.drawings.parts import parts_of
    from lineament.files.drawings.plane import view_axes

    strokes, texts = sheet.chosen(layers), sheet.texts
    for stroke in strokes:
        if stroke.refusal:
            layer = f" (layer {stroke.layers[-1]!r})" if stroke.layers else ""
            raise LineamentError(f"{stroke.refusal}{layer}")
        if stroke.warning:
            warn(stroke.warning)
    strokes = visible_edges([stroke for stroke in strokes if len(stroke.points)], sheet.page, warn)
    if not strokes:
        raise LineamentError("the drawing holds no lines or curves that can be read")
    if strokes[0].points.shape[1] == 3:
        axes = view_axes(strokes, warn)
        strokes = [stroke._replace(points=stroke.points @ axes) for stroke in strokes]
        texts = [position @ axes for position in texts]
    x, y = _mm_per_unit(sheet, unit_name, force_unit, warn)
    return parts_of(strokes, texts, (x, -y if sheet.y_up else y), warn)


def _mm_per_unit(sheet: Sheet, unit_name: str | None, force_unit: bool, warn: Warn) -> Point:
    """Return the millimetres per drawing unit along x and y. The user's unit outranks a guess."""
    if unit_name and (force_unit or sheet.unit is None or sheet.unit_is_guess):
        x, y = sheet.px_per_unit if unit_name == "px" else (1.0, 1.0)
        return x * MM_PER_UNIT[unit_name], y * MM_PER_UNIT[unit_name]
    if sheet.unit is None:
        raise LineamentError("the drawing states no unit: give one with --units, such as mm or in")
    if sheet.unit_is_guess:
        guess = "millimetres" if sheet.unit[0] == 1 else "inches"
        warn(f"the drawing states no unit, and $MEASUREMENT suggests {guess}: check the size, or give --units")
    return sheet.unit


def _unit_name(units: str) -> str:
    """Return the key of a unit in `MM_PER_UNIT`."""
    name = units.strip().lower()
    if (name := _SPELLINGS.get(name, name)) not in MM_PER_UNIT:
        raise LineamentError(f"the unit must be one of {', '.join(MM_PER_UNIT)}, not {units!r}")
    return name
