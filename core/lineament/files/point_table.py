"""Reads a CSV table of calibration points, with the separators and number formats that spreadsheets write."""

from __future__ import annotations

import csv
import io
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lineament.errors import LineamentError
from lineament.runtime.arrays import ComplexArray

COLUMNS = ("x_px", "y_px", "x_mm", "y_mm")
BOARD_COLUMNS = ("x_board", "y_board", "x_mm", "y_mm")
MAX_FILE_KB = 1024
MAX_POINTS = 5000

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
# In 1,234 and 1.234, the mark may be a decimal mark or a thousands separator.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


class PointTable(NamedTuple):
    """Calibration points as x + iy, each with a name for messages."""

    seen: ComplexArray  # These are in pixels, or in a board's coordinates.
    world: ComplexArray  # These are in millimetres.
    names: list[str]


def read_points(path: str | os.PathLike[str], columns: tuple[str, ...] = COLUMNS) -> PointTable:
    """Read the rows below a header that names these four columns, in any order and among others."""
    try:
        with Path(path).open("rb") as file:
            data = file.read((MAX_FILE_KB << 10) + 1)
        if len(data) > MAX_FILE_KB << 10:
            raise LineamentError(f"the file is larger than the limit of {MAX_FILE_KB} KB")
        rows = _data_rows(data.decode("utf-8-sig", "replace"), columns)
        if len(rows) > MAX_POINTS:
            raise LineamentError(f"{len(rows)} points are more than the limit of {MAX_POINTS}")
        marks = _decimal_marks([cell for cells in rows.values() for cell in cells])
        numbers = [
            _parse_number(cell, marks, line, column)
            for line in rows
            for cell, column in zip(rows[line], columns, strict=True)
        ]
    except OSError as error:
        raise LineamentError(f"cannot read {path}: {error.strerror}") from error
    except (LineamentError, csv.Error) as error:
        raise LineamentError(f"{path}: {error}") from error
    pixels, world = np.array(numbers, float).view(complex).reshape(-1, 2).T.copy()
    return PointTable(pixels, world, [f"point {number} (line {line})" for number, line in enumerate(rows, 1)])


def _data_rows(text: str, columns: tuple[str, ...]) -> dict[int, list[str]]:
    """Find the separator and the header, and return the four cells of each data row by line number."""
    wanted = [_normalised_name(column) for column in columns]
    for separator in ",;\t| ":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        header = next((keys for row in reader if set(wanted) <= set(keys := [*map(_normalised_name, row)])), None)
        if header is None:
            continue
        if twice := [column for column in columns if header.count(_normalised_name(column)) > 1]:
            raise LineamentError(f"two columns are named {twice[0]}")
        rows = {}
        for row in reader:
            if "".join(row[len(header) :]).strip():
                raise LineamentError(
                    f"line {reader.line_num} has more cells than the header: decimal commas need semicolons"
                )
            cells = ["".join(row[k : k + 1]).strip() for k in map(header.index, wanted)]
            is_text = not any(map(str.isdigit, "".join(cells)))  # The row is empty, gives units or repeats the header.
            if not is_text and not row[0].startswith("# "):
                rows[reader.line_num] = [re.sub(r"[\s'’]", "", cell).replace("\N{MINUS SIGN}", "-") for cell in cells]
        return rows
    raise LineamentError(f"no row names the columns {', '.join(columns)} (the file must be CSV in UTF-8)")


def _normalised_name(name: str) -> str:
    """Return a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def _decimal_marks(cells: list[str]) -> set[str]:
    """Return the marks that some cell proves to be decimal marks, or else all marks that occur."""
    marked = [(cell, marks[-1]) for cell in cells if (marks := re.findall("[.,]", cell))]
    return {mark for cell, mark in marked if not _GROUPED.fullmatch(cell)} or {mark for _, mark in marked}


def _parse_number(cell: str, decimal_marks: set[str], line: int, column: str) -> float:
    """Parse a cell, which may have thousands separators and its column's unit."""
    text = cell.lower().removesuffix(column[2:])
    if grouped := _GROUPED.fullmatch(text):
        if len(decimal_marks) > 1:
            raise LineamentError(f"line {line}: {cell} is ambiguous, as the file has both decimal points and commas")
        text = text if grouped[1] in decimal_marks else text.replace(grouped[1], "")
    elif "," in text and "." in text:
        text = text.replace(min(",.", key=text.index), "")
    if not _NUMBER.fullmatch(text := text.replace(",", ".")):
        raise LineamentError(f"line {line}: {column} must be a number, not {cell[:40]!r}")
    return float(text)
