"""Reads a CSV table of calibration points."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

import numpy as np

from lineament.errors import LineamentError
from lineament.files.csv_table import decimal_marks, parse_number, reading_text, table_rows
from lineament.runtime.arrays import ComplexArray

COLUMNS = ("x_px", "y_px", "x_mm", "y_mm")
BOARD_COLUMNS = ("x_board", "y_board", "x_mm", "y_mm")
MAX_FILE_KB = 1024
MAX_POINTS = 5000


class PointTable(NamedTuple):
    """Calibration points as x + iy, each with a name for messages."""

    seen: ComplexArray  # These are in pixels, or in a board's coordinates.
    world: ComplexArray  # These are in millimetres.
    names: list[str]


def read_points(path: str | os.PathLike[str], columns: tuple[str, ...] = COLUMNS) -> PointTable:
    """Read the rows below a header that names these four columns, in any order and among others."""
    with reading_text(path, MAX_FILE_KB) as text:
        # A row without digits gives the units.
        rows = {line: row for line, row in table_rows(text, columns).items() if re.search(r"\d", "".join(row.values()))}
        if len(rows) > MAX_POINTS:
            raise LineamentError(f"{len(rows)} points are more than the limit of {MAX_POINTS}")
        marks = decimal_marks([cell for row in rows.values() for cell in row.values()])
        numbers = [
            parse_number(cell, marks, line, column, column[2:]) for line in rows for column, cell in rows[line].items()
        ]
    pixels, world = np.array(numbers, float).view(complex).reshape(-1, 2).T.copy()
    return PointTable(pixels, world, [f"point {number} (line {line})" for number, line in enumerate(rows, 1)])
