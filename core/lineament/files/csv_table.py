"""Reads a CSV table, with the separators and number formats that spreadsheets write."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lineament.errors import LineamentError

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
# In 1,234 and 1.234, the mark may be a decimal mark or a thousands separator.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


@contextmanager
def reading_text(path: str | os.PathLike[str], max_kb: int) -> Iterator[str]:
    """Provide a file's text, and put its path in front of any error that is raised within the block."""
    try:
        with Path(path).open("rb") as file:
            data = file.read((max_kb << 10) + 1)
    except OSError as error:
        raise LineamentError(f"cannot read {path}: {error.strerror}") from error
    try:
        if len(data) > max_kb << 10:
            raise LineamentError(f"the file is larger than the limit of {max_kb} KB")
        yield data.decode("utf-8-sig", "replace")
    except (LineamentError, csv.Error) as error:
        raise LineamentError(f"{path}: {error}") from error


def table_rows(text: str, required: Sequence[str], optional: Sequence[str] = ()) -> dict[int, dict[str, str]]:
    """Find the separator and the header, and return the cells of these columns for each later line, by its number.

    The columns may stand in any order and among others. An optional column that is missing has empty cells.
    """
    wanted = {column: _normalised_name(column) for column in (*required, *optional)}
    needed = {wanted[column] for column in required}
    for separator in ",;\t| ":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        header = next((keys for row in reader if needed <= set(keys := [*map(_normalised_name, row)])), None)
        if header is None:
            continue
        if twice := [column for column, key in wanted.items() if header.count(key) > 1]:
            raise LineamentError(f"two columns are named {twice[0]}")
        rows = {}
        for row in reader:
            if "".join(row[len(header) :]).strip():
                raise LineamentError(
                    f"line {reader.line_num} has more cells than the header: decimal commas need semicolons"
                )
            by_key = dict(zip(header, map(str.strip, row), strict=False))
            cells = {column: by_key.get(key, "") for column, key in wanted.items()}
            repeats_header = all(_normalised_name(cells[column]) == wanted[column] for column in required)
            if any(cells.values()) and not repeats_header and not row[0].startswith("# "):
                rows[reader.line_num] = cells
        return rows
    raise LineamentError(f"no row names the columns {', '.join(required)} (the file must be CSV in UTF-8)")


def _normalised_name(name: str) -> str:
    """Return a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def _bare_number(cell: str) -> str:
    """Return a cell without the spaces and apostrophes that group digits, and with a plain minus sign."""
    return re.sub(r"[\s'’]", "", cell).replace("\N{MINUS SIGN}", "-")


def decimal_marks(cells: list[str]) -> set[str]:
    """Return the marks that some cell proves to be decimal marks, or else all that may be."""
    numbers = [*map(_bare_number, cells)]
    marked = [(cell, marks[-1]) for cell in numbers if (marks := re.findall("[.,]", cell))]
    possible = {mark for _, mark in marked}
    if "," in possible and any(map(str.isdigit, numbers)):  # Among whole numbers, 1,486 may well be one too.
        possible.add(".")
    return {mark for cell, mark in marked if not _GROUPED.fullmatch(cell)} or possible


def parse_number(cell: str, marks: set[str], line: int, column: str, unit: str) -> float:
    """Parse a cell, which may have thousands separators and a unit. `marks` are the table's decimal marks."""
    text = _bare_number(cell).lower().removesuffix(unit)
    if grouped := _GROUPED.fullmatch(text):
        if len(marks) > 1:
            raise LineamentError(f"line {line}: {cell} is ambiguous, as its mark may be decimal or group thousands")
        text = text if grouped[1] in marks else text.replace(grouped[1], "")
    elif "," in text and "." in text:
        text = text.replace(min(",.", key=text.index), "")
    if not _NUMBER.fullmatch(text := text.replace(",", ".")):
        raise LineamentError(f"line {line}: {column} must be a number, not {cell[:40]!r}")
    return float(text)
