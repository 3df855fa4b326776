"""`lineament similar`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament.records import Box
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import BOX, PATH, json_option, library_option

if TYPE_CHECKING:
    from lineament.propose.huet.hierarchy import Hierarchy
    from lineament.propose.huet.similar import Resemblance

LISTED = 10  # models, for a picture
CONFUSABLE = 0.9  # the likeness from which a pair is listed
MAX_DRAWN = 120  # rows of the answer


@click.command("similar")
@library_option
@click.argument("file", type=PATH, required=False)
@click.option("--roi", type=BOX, help="The region of the picture that shows the part.")
@click.option("--top", type=click.IntRange(1), metavar="N", help=f"List at most N.  [default: {LISTED}; all pairs]")
@click.option(
    "--min-likeness", type=click.FloatRange(0, 1), help=f"List none below this.  [default: 0; {CONFUSABLE} for pairs]"
)
@click.option("--sheet", type=PATH, metavar="FILE", help="Also draw the models on a contact sheet.")
@json_option
def command(
    library: Path,
    file: Path | None,
    roi: Box | None,
    top: int | None,
    min_likeness: float | None,
    sheet: Path | None,
    as_json: bool,
) -> None:
    """Rank the library against a picture, sketch or drawing, at any size and angle.

    With no FILE, list the pairs of models that could be confused.
    """
    from lineament.files.pictures import write_picture
    from lineament.library.library import Library
    from lineament.propose.huet.similar import resemblances
    from lineament_tools.output import similarity_sheet

    if roi and not file:
        raise LineamentError("--roi needs a picture")
    if sheet and any(sheet.resolve() == given.resolve() for given in (library, file) if given):
        raise LineamentError(f"--sheet would overwrite {sheet}")
    models, picture = Library(library, processes=True), similarity_sheet.query_picture(file, roi) if file else None
    with console.compiling():
        recogniser = models.recogniser()
        catalogue, names = recogniser.proposers.hierarchy, {number: name for name, number in recogniser.numbers.items()}
        if picture is None:
            rows = _pairs(catalogue, names, CONFUSABLE if min_likeness is None else min_likeness)[:top]
        else:
            found = resemblances(catalogue, similarity_sheet.looks_of(str(file), picture), top or LISTED)
            rows = [_row(one, names) for one in found if one.likeness >= (min_likeness or 0)]
    if as_json:
        for row in rows:
            click.echo(json.dumps(row))
    else:
        _print(rows, ("model",) if file else ("model", "resembles"))
    if sheet:
        tiles = [] if picture is None else [("query", picture)]
        for row in rows[:MAX_DRAWN]:
            tiles.append((f"{row['likeness']:.2f} {row['model']}", models.lesson(row["model"]).sample().picture))
            if picture is None:
                tiles.append((row["resembles"], models.lesson(row["resembles"]).sample().picture))
        write_picture(sheet, similarity_sheet.contact_sheet(tiles, paired=picture is None))


def _row(one: Resemblance, names: dict[int, str]) -> dict[str, Any]:
    pose = {"angle": round(one.angle, 1), "scale": round(one.scale, 3), "flipped": one.flipped}
    return {"model": names[one.model], "likeness": round(one.likeness, 3), **pose}


def _pairs(catalogue: Hierarchy, names: dict[int, str], least: float) -> list[dict[str, Any]]:
    from lineament.propose.huet.similar import look_alikes

    pairs: dict[frozenset[int], dict[str, Any]] = {}
    numbers = catalogue.live.nonzero()[0].tolist()
    for number in console.progress(numbers, len(numbers), "Comparing", "models"):
        for one in look_alikes(catalogue, number, least):
            key = frozenset((number, one.model))
            if key not in pairs or one.likeness > pairs[key]["likeness"]:
                pairs[key] = _row(one, names) | {"resembles": names[number]}
    return sorted(pairs.values(), key=lambda row: -row["likeness"])


def _print(rows: list[dict[str, Any]], names: tuple[str, ...]) -> None:
    lines = [
        (
            *(row[key] for key in names),
            f"{row['likeness']:.3f}",
            f"{row['angle']:.1f}",
            f"{row['scale']:.3f}",
            "flipped" * row["flipped"],
        )
        for row in rows
    ]
    console.print_table((*names, "likeness", "angle", "scale", ""), lines, "<" * len(names) + ">>><")
