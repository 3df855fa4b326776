"""`lineament similar` ranks a library's models by shape similarity."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament.records import Box
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    BOX,
    PATH,
    calibration_option,
    check_output_file,
    json_option,
    library_option,
    scale_option,
    single_option,
)

if TYPE_CHECKING:
    from lineament.propose.huet.hierarchy import Hierarchy
    from lineament.propose.huet.similar import Resemblance

DEFAULT_TOP = 10  # By default, this many models are listed for a picture.
MIN_PAIR_LIKENESS = 0.9  # By default, a pair of models is listed if its likeness is at least this.
MAX_DRAWN_ROWS = 120  # The contact sheet shows at most this many rows of the table.


@click.command("similar")
@library_option
@click.argument("file", type=PATH, required=False)
@single_option("--roi", type=BOX, help="The region of the picture that shows the part.")
@single_option(
    "--top", type=click.IntRange(1), metavar="N", help=f"List at most N.  [default: {DEFAULT_TOP}; all pairs]"
)
@single_option(
    "--min-likeness",
    type=click.FloatRange(0, 1),
    help=f"List none below this.  [default: 0; {MIN_PAIR_LIKENESS} for pairs]",
)
@single_option("--sheet", type=PATH, metavar="FILE", help="Also draw the models on a contact sheet.")
@json_option
@calibration_option
@scale_option
def command(
    library: Path,
    file: Path | None,
    roi: Box | None,
    top: int | None,
    min_likeness: float | None,
    sheet: Path | None,
    as_json: bool,
    calibration: Path | None,
    px_per_mm: float | None,
) -> None:
    """List the models that look like a picture, sketch or drawing.

    Its size and angle do not matter. With no FILE, list the pairs of models that could be confused.
    """
    from lineament.files.pictures import write_picture
    from lineament.library.library import Library
    from lineament.propose.huet.similar import resemblances
    from lineament_tools.output import similarity_sheet

    if roi and not file:
        raise LineamentError("--roi needs a picture")
    check_output_file("--sheet", sheet, [library, file])
    models = Library(library, processes=True)
    picture = similarity_sheet.query_picture(file, roi) if file else None
    with console.compile_progress():
        recogniser = models.station(calibration, px_per_mm).recogniser
        hierarchy = recogniser.proposers.hierarchy
        names = {number: name for name, number in recogniser.numbers.items()}
        if picture is None:
            threshold = MIN_PAIR_LIKENESS if min_likeness is None else min_likeness
            rows = _confusable_pairs(hierarchy, names, threshold)[:top]
        else:
            found = resemblances(hierarchy, similarity_sheet.learn_queries(str(file), picture), top or DEFAULT_TOP)
            rows = [_row(match, names) for match in found if match.likeness >= (min_likeness or 0)]
    if as_json:
        for row in rows:
            click.echo(json.dumps(row))
    else:
        _print_rows(rows, ("model",) if file else ("model", "resembles"))
    if sheet:
        tiles = [] if picture is None else [("query", picture)]
        for row in rows[:MAX_DRAWN_ROWS]:
            tiles.append((f"{row['likeness']:.2f} {row['model']}", models.lesson(row["model"]).sample().picture))
            if picture is None:
                tiles.append((row["resembles"], models.lesson(row["resembles"]).sample().picture))
        write_picture(sheet, similarity_sheet.contact_sheet(tiles, paired=picture is None))


def _row(match: Resemblance, names: dict[int, str]) -> dict[str, Any]:
    """Return a match's fields for the table or for JSON."""
    pose = {"angle": round(match.angle, 1), "scale": round(match.scale, 3), "flipped": match.flipped}
    return {"model": names[match.model], "likeness": round(match.likeness, 3), **pose}


def _confusable_pairs(hierarchy: Hierarchy, names: dict[int, str], min_likeness: float) -> list[dict[str, Any]]:
    """Return a row for each pair of models that look alike, the most alike first."""
    from lineament.propose.huet.similar import look_alikes

    pairs: dict[frozenset[int], dict[str, Any]] = {}
    numbers = hierarchy.live.nonzero()[0].tolist()
    for number in console.progress(numbers, len(numbers), "Comparing", "models"):
        for match in look_alikes(hierarchy, number, min_likeness):
            key = frozenset((number, match.model))
            if key not in pairs or match.likeness > pairs[key]["likeness"]:
                pairs[key] = _row(match, names) | {"resembles": names[number]}
    return sorted(pairs.values(), key=lambda row: -row["likeness"])


def _print_rows(rows: list[dict[str, Any]], names: tuple[str, ...]) -> None:
    """Print the rows as a table. `names` are the columns that hold model names."""
    formats = {"likeness": ".3f", "angle": ".1f", "scale": ".3f"}
    columns = dict.fromkeys(names, "") | formats
    lines = ([*(format(row[key], form) for key, form in columns.items()), "flipped" * row["flipped"]] for row in rows)
    console.print_table((*columns, ""), lines, "<" * len(names) + ">>><")
