"""Results as a table that opens in a spreadsheet."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Iterator
from typing import TextIO

from lineament.records import Defect, Detection, Result

ENCODING = "utf-8-sig"  # without the mark, Excel misreads names beyond ASCII
COLUMNS = (
    *("file", "verdict", "reasons", "model", "x", "y", "angle", "flipped", "score", "ambiguous", "x_mm", "y_mm"),
    *("world_angle", "inspection", "deviation_px", "deviation_mm", "unseen", "defects", "failed_gauges"),
)
_FORMULA_STARTS = ("=", "+", "-", "@")

_Cell = str | float | bool | None


def write_report(stream: TextIO, results: Iterable[tuple[str, Result]]) -> None:
    """One row for each part of each named frame, or for a frame that has none, and a column for each gauge.

    Open the stream with `ENCODING` and `newline=""`.
    """
    rows = [row for name, result in results for row in _rows(name, result)]
    columns = list(dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)]))
    writer = csv.writer(stream)
    writer.writerow(map(_written, columns))
    writer.writerows([_written(row.get(column)) for column in columns] for row in rows)


def _written(cell: _Cell) -> str:
    if isinstance(cell, str):
        return "'" + cell if cell.lstrip().startswith(_FORMULA_STARTS) else cell  # or a spreadsheet would run it
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return "" if cell is None else f"{cell:z.4f}"


def _outcome(passed: bool) -> str:
    return "pass" if passed else "fail"


def _rows(name: str, result: Result) -> Iterator[dict[str, _Cell]]:
    frame: dict[str, _Cell] = {"file": name}
    if result.verdict:
        frame |= {"verdict": _outcome(result.verdict.passed), "reasons": "; ".join(result.verdict.reasons)}
    if not result.detections:
        yield frame
    for detection in result.detections:
        yield frame | _part(detection)


def _part(part: Detection) -> dict[str, _Cell]:
    row: dict[str, _Cell] = {column: getattr(part, column) for column in COLUMNS[3:10]}
    if part.world:
        row |= {"x_mm": part.world.x, "y_mm": part.world.y, "world_angle": part.world.angle}
    if inspection := part.inspection:
        row |= {
            "inspection": _outcome(inspection.passed),
            "deviation_px": inspection.deviation,
            "deviation_mm": inspection.deviation_mm,
            "unseen": inspection.unseen,
            "defects": "; ".join(f"{described(each)} at {each.x:.0f},{each.y:.0f}" for each in inspection.defects),
            "failed_gauges": "; ".join(reading.name for reading in inspection.gauges if not reading.passed),
        }
        row |= {f"{reading.name} ({reading.unit})": reading.value for reading in inspection.gauges}
    return row


def described(defect: Defect) -> str:
    """Such as `shifted hole 0.82 mm`."""
    size = f"{defect.size:.1f} px" if defect.size_mm is None else f"{defect.size_mm:.2f} mm"
    return f"{defect.kind.replace('_', ' ')} {size}"
