"""Reads CAD drawings. A reader gives strokes, strokes are joined into loops, and loops are nested into parts."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from lineament.errors import LineamentError

if TYPE_CHECKING:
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
) -> list[Shape]:
    """Return the parts of a DXF or SVG file, in reading order: rows from the top, each from the left.

    `units` serves a file that states none, and with `force_units` also one that states another. `layers` are names or
    patterns such as `cut*`, in any letter case. `origin` is in the drawing's own coordinates.
    """
    from lineament.files.drawings.parts import parts_of  # The parsers and shapely are slow to import.

    path = Path(path)
    given = _mm_per_unit(units) if units else None
    if force_units and given is None:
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
        sheet = read(path)
        strokes = sheet.chosen(layers)
        unit = (given, given) if given and (force_units or not sheet.unit) else sheet.unit
        if unit is None:
            raise LineamentError("the drawing states no unit: give one with --units, such as mm or in")
        shapes = parts_of(strokes, sheet.texts, (unit[0], -unit[1] if sheet.y_up else unit[1]))
        if origin is not None and len(shapes) > 1:
            raise LineamentError(f"--origin is for one part, and the drawing holds {len(shapes)}")
        return shapes if origin is None else [shapes[0].with_origin(origin)]
    except OSError as error:
        raise LineamentError(f"{path}: {error.strerror or error}") from error
    except LineamentError as error:
        raise LineamentError(f"{path}: {error}") from error


def part_names(stem: str, count: int) -> list[str]:
    """Return the names of a drawing's parts, which are numbered if there are several."""
    return [stem] if count == 1 else [f"{stem}-{number}" for number in range(1, count + 1)]


def _mm_per_unit(units: str) -> float:
    """Return the length of a named unit in millimetres."""
    name = units.strip().lower()
    try:
        return MM_PER_UNIT[_SPELLINGS.get(name, name)]
    except KeyError:
        raise LineamentError(f"the unit must be one of {', '.join(MM_PER_UNIT)}, not {units!r}") from None
