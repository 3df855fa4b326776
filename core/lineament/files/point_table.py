"""The CSV of touched points, as spreadsheets save it."""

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
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 and 1.234 can each be read two ways


class PointTable(NamedTuple):
    seen: ComplexArray  # in pixels, or on a board
    world: ComplexArray
    names: list[str]


def read_points(path: str | os.PathLike[str], columns: tuple[str, ...] = COLUMNS) -> PointTable:
    """The rows below a header that names these four columns, in any order and among others."""
    try:
        with Path(path).open("rb") as file:
            data = file.read((MAX_FILE_KB << 10) + 1)
        if len(data) > MAX_FILE_KB << 10:
            raise LineamentError(f"the file is larger than the limit of {MAX_FILE_KB} KB")
        rows = _rows(data.decode("utf-8-sig", "replace"), columns)
        if len(rows) > MAX_POINTS:
            raise LineamentError(f"{len(rows)} points are more than the limit of {MAX_POINTS}")
        marks = _decimal_marks([cell for cells in rows.values() for cell in cells])
        numbers = [
            _number(cell, marks, line, column)
            for line in rows
            for cell, column in zip(rows[line], columns, strict=True)
        ]
    except OSError as error:
        raise LineamentError(f"cannot read {path}: {error.strerror}") from error
    except (LineamentError, csv.Error) as error:
        raise LineamentError(f"{path}: {error}") from error
    pixels, world = np.array(numbers, float).view(complex).reshape(-1, 2).T.copy()
    return PointTable(pixels, world, [f"point {number} (line {line})" for number, line in enumerate(rows, 1)])


def _rows(text: str, columns: tuple[str, ...]) -> dict[int, list[str]]:
    """The four cells of each row, by its line."""
    wanted = [_key(column) for column in columns]
    for separator in ",;\t| ":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        header = next((keys for row in reader if set(wanted) <= set(keys := [*map(_key, row)])), None)
        if header is None:
            continue
        if twice := [column for column in columns if header.count(_key(column)) > 1]:
            raise LineamentError(f"two columns are named {twice[0]}")
        rows = {}
        for row in reader:
            if "".join(row[len(header) :]).strip():
                raise LineamentError(
                    f"line {reader.line_num} has more cells than the header: decimal commas need semicolons"
                )
            cells = ["".join(row[k : k + 1]).strip() for k in map(header.index, wanted)]
            worded = not any(map(str.isdigit, "".join(cells)))  # empty, units, or the header again
            if not worded and not row[0].startswith("# "):
                rows[reader.line_num] = [re.sub(r"[\s'’]", "", cell).replace("\N{MINUS SIGN}", "-") for cell in cells]
        return rows
    raise LineamentError(f"no row names the columns {', '.join(columns)} (the file must be CSV in UTF-8)")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _decimal_marks(cells: list[str]) -> set[str]:
    """Those that some cell shows to be decimal, or else all that occur."""
    marked = [(cell, marks[-1]) for cell in cells if (marks := re.findall("[.,]", cell))]
    return {mark for cell, mark in marked if not _GROUPED.fullmatch(cell)} or {mark for _, mark in marked}


def _number(cell: str, decimal_marks: set[str], line: int, column: str) -> float:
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
