"""The cells of CSV files that are opened in a spreadsheet."""

from __future__ import annotations

CSV_ENCODING = "utf-8-sig"  # Without the byte order mark, Excel misreads names that are not ASCII.
_FORMULA_STARTS = ("=", "+", "-", "@")  # A spreadsheet runs text that starts with one of these as a formula.

Cell = str | float | bool | None


def format_cell(cell: Cell) -> str:
    """Return a cell's text. Text that looks like a formula is escaped."""
    if isinstance(cell, str):
        return "'" + cell if cell.lstrip().startswith(_FORMULA_STARTS) else cell
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return "" if cell is None else f"{cell:z.4f}"
