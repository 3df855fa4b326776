"""Results as a table for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lineament.records import Detection, Result, WorldPose
from lineament_tools.output.csv_report import describe_defect
from lineament_tools.terminal import console

_COLUMNS = ("file", "model", "x", "y", "angle", "scale", "score", "confidence", "visible")
_WORLD_COLUMNS = ("x mm", "y mm", "world angle")


def print_results(results: Sequence[tuple[str, Result]], *, calibrated: bool) -> None:
    """Print one table for several named frames. With `calibrated`, it has columns for the world pose."""
    columns = (*_COLUMNS, *_WORLD_COLUMNS * calibrated, "notes")
    rows = [{"file": file, **row} for file, result in results for row in _rows(result)]
    if rows:
        align = "<<" + ">" * (len(columns) - 3) + "<"
        console.print_table(columns, ([row.get(column, "") for column in columns] for row in rows), align)


def _pose_cells(x: float, y: float, angle: float, world: WorldPose | None) -> dict[str, str]:
    """Format a pose, and its world pose if there is one, by column name."""
    values = (x, y, angle, world.x, world.y, world.angle) if world else (x, y, angle)
    return {column: f"{value:z.2f}" for column, value in zip(_COLUMNS[2:5] + _WORLD_COLUMNS, values, strict=False)}


def _rows(result: Result) -> Iterator[dict[str, str]]:
    """Yield a row for each detection, pick point and unknown object, and for any remark on the whole frame."""
    for part in result.detections:
        quality = {"scale": f"{part.scale:.3f}", "score": f"{part.score:.2f}", "visible": f"{part.visible:.0%}"}
        quality["confidence"] = f"{part.confidence:.2f}"
        notes = ", ".join(_notes(part))
        yield {"model": part.model, **_pose_cells(part.x, part.y, part.angle, part.world), **quality, "notes": notes}
        for pick in part.picks or ():
            pose = _pose_cells(pick.x, pick.y, pick.angle, pick.world)
            yield {"model": f"  {pick.name}", **pose, "notes": "pick" if pick.free else "pick, no room"}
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
    """Yield the remarks on a detection: its flags, its defects and its gauge readings."""
    notes = {
        f"view {part.view}": part.view is not None,
        "flipped": part.flipped,
        "round" if part.symmetry == 0 else f"symmetry {part.symmetry}": part.symmetry != 1,
        "ambiguous" + (f" with {part.runner_up}" if part.runner_up else ""): part.ambiguous,
        "not on top": part.on_top is False,
    }
    yield from (note for note, holds in notes.items() if holds)
    if inspection := part.inspection:
        yield "pass" if inspection.passed else "fail"
        yield from map(describe_defect, inspection.defects)
        if inspection.unseen:
            yield f"{max(inspection.unseen, 0.01):.0%} not seen"
        for gauge in inspection.gauges:
            if gauge.value is None:
                yield f"{gauge.name} not seen"
            else:
                yield f"{gauge.name} {gauge.value:.2f} {gauge.unit}{'' if gauge.passed else ' (out)'}"
