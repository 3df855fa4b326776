"""Results as a table that opens in a spreadsheet."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator
from typing import TextIO

from lineament.files.spreadsheets import Cell, format_cell
from lineament.records import Defect, Detection, Result

_DETECTION_COLUMNS = ("model", "x", "y", "angle", "flipped", "score", "ambiguous")  # These are fields of a Detection.
_WORLD_COLUMNS = ("x_mm", "y_mm", "world_angle")
_INSPECTION_COLUMNS = ("inspection", "deviation_px", "deviation_mm", "unseen", "defects", "failed_gauges")
COLUMNS = ("file", "verdict", "reasons", *_DETECTION_COLUMNS, *_WORLD_COLUMNS, *_INSPECTION_COLUMNS)


def write_report(stream: TextIO, results: Iterable[tuple[str, Result]]) -> None:
    """Write a row for each detection, or one for a frame that has none. Each gauge gets a column.

    Open the stream with `CSV_ENCODING` and `newline=""`.
    """
    rows = [row for name, result in results for row in _rows(name, result)]
    columns = list(dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)]))
    writer = csv.writer(stream)
    writer.writerow(map(format_cell, columns))
    writer.writerows([format_cell(row.get(column)) for column in columns] for row in rows)


def _pass_or_fail(passed: bool) -> str:
    return "pass" if passed else "fail"


def _rows(name: str, result: Result) -> Iterator[dict[str, Cell]]:
    """Yield the rows of one frame, by column name."""
    frame: dict[str, Cell] = {"file": name}
    if result.verdict:
        frame |= {"verdict": _pass_or_fail(result.verdict.passed), "reasons": "; ".join(result.verdict.reasons)}
    if not result.detections:
        yield frame
    for detection in result.detections:
        yield frame | _detection_cells(detection)


def _detection_cells(part: Detection) -> dict[str, Cell]:
    row: dict[str, Cell] = {column: getattr(part, column) for column in _DETECTION_COLUMNS}
    if part.world:
        row |= {"x_mm": part.world.x, "y_mm": part.world.y, "world_angle": part.world.angle}
    if inspection := part.inspection:
        row |= {
            "inspection": _pass_or_fail(inspection.passed),
            "deviation_px": inspection.deviation,
            "deviation_mm": inspection.deviation_mm,
            "unseen": inspection.unseen,
            "defects": "; ".join(
                f"{describe_defect(each)} at {each.x:.0f},{each.y:.0f}" for each in inspection.defects
            ),
            "failed_gauges": "; ".join(reading.name for reading in inspection.gauges if not reading.passed),
        }
        row |= {f"{reading.name} ({reading.unit})": reading.value for reading in inspection.gauges}
    return row


def describe_defect(defect: Defect) -> str:
    """Return a defect's kind and size, such as "shifted hole 0.82 mm"."""
    size = f"{defect.size:.1f} px" if defect.size_mm is None else f"{defect.size_mm:.2f} mm"
    return f"{defect.kind.replace('_', ' ')} {size}"
