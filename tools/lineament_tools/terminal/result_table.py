"""Results as a table for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lineament.records import Detection, Result, WorldPose
from lineament_tools.output.csv_report import described
from lineament_tools.terminal import console

_COLUMNS = ("file", "model", "x", "y", "angle", "scale", "score", "visible")
_WORLD_COLUMNS = ("x mm", "y mm", "world angle")


def print_results(results: Sequence[tuple[str, Result]], *, calibrated: bool) -> None:
    columns = (*_COLUMNS, *_WORLD_COLUMNS * calibrated, "notes")
    rows = [{"file": file, **row} for file, result in results for row in _rows(result)]
    if rows:
        align = "<<" + ">" * (len(columns) - 3) + "<"
        console.print_table(columns, ([row.get(column, "") for column in columns] for row in rows), align)


def _place(x: float, y: float, angle: float, world: WorldPose | None) -> dict[str, str]:
    values = (x, y, angle, world.x, world.y, world.angle) if world else (x, y, angle)
    return {column: f"{value:z.2f}" for column, value in zip(_COLUMNS[2:5] + _WORLD_COLUMNS, values, strict=False)}


def _rows(result: Result) -> Iterator[dict[str, str]]:
    for part in result.detections:
        fit = {"scale": f"{part.scale:.3f}", "score": f"{part.score:.2f}", "visible": f"{part.visible:.0%}"}
        notes = ", ".join(_notes(part))
        yield {"model": part.model, **_place(part.x, part.y, part.angle, part.world), **fit, "notes": notes}
        for pick in part.picks or ():
            place = _place(pick.x, pick.y, pick.angle, pick.world)
            yield {"model": f"  {pick.name}", **place, "notes": "pick" if pick.free else "pick, no room"}
    for unknown in result.unknown:
        x, y, width, height = unknown.box
        notes = f"unknown, {width}×{height}" + (f", like {', '.join(unknown.similar)}" if unknown.similar else "")
        yield {"model": "?", "x": f"{x + width / 2:.0f}", "y": f"{y + height / 2:.0f}", "notes": notes}
    if not result.complete:
        yield {"model": "-", "notes": "the search was cut short: parts may be missing"}
    elif not result.detections and not result.unknown:
        yield {"model": "-", "notes": "nothing found"}
    if verdict := result.verdict:
        yield {"model": "-", "notes": "PASS" if verdict.passed else f"FAIL: {'; '.join(verdict.reasons)}"}


def _notes(part: Detection) -> Iterator[str]:
    notes = {
        "flipped": part.flipped,
        "round" if part.symmetry == 0 else f"symmetry {part.symmetry}": part.symmetry != 1,
        "ambiguous" + (f" with {part.runner_up}" if part.runner_up else ""): part.ambiguous,
        "not on top": part.on_top is False,
    }
    yield from (note for note, holds in notes.items() if holds)
    if inspection := part.inspection:
        yield "pass" if inspection.passed else "fail"
        yield from map(described, inspection.defects)
        if inspection.unseen:
            yield f"{max(inspection.unseen, 0.01):.0%} not seen"
        for name, value, unit, passed in ((r.name, r.value, r.unit, r.passed) for r in inspection.gauges):
            yield f"{name} not seen" if value is None else f"{name} {value:.2f} {unit}{'' if passed else ' (out)'}"
