"""`lineament explain` says why a part was not found."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.records import Point
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    PATH,
    POINT,
    calibration_option,
    check_output_file,
    library_option,
    recipe_option,
    scale_option,
    search_options,
    single_option,
)

if TYPE_CHECKING:
    from lineament.explain.records import Finding


@click.command("explain")
@library_option
@click.argument("picture", type=PATH)
@click.argument("model", required=False)
@single_option("--at", type=POINT, help="A point on the part in question.")
@single_option("--out", type=PATH, metavar="FILE", help="Where to draw the stages.  [default: STEM.explained.png]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of sentences.")
@recipe_option
@calibration_option
@scale_option
@search_options
def command(
    library: Path,
    picture: Path,
    model: str | None,
    at: Point | None,
    out: Path | None,
    as_json: bool,
    recipe: str | None,
    calibration: Path | None,
    px_per_mm: float | None,
    search: dict[str, Any],
) -> None:
    """Say why a part was missed, and what to change.

    Ask about a MODEL, a point (--at) or both. With neither, every object in the picture is explained. Give the same
    search options as to the search that missed the part. The command also draws each stage of the search.
    """
    from lineament.calibration.optics import Optics
    from lineament.explain.diagnosis import explain
    from lineament.files.pictures import read_picture, write_picture
    from lineament.library.library import Library
    from lineament.warm_up import load_kernels
    from lineament_tools.batch.pictures import SearchSetup
    from lineament_tools.output.stage_panels import draw_stages

    out = out or Path(f"{picture.stem}.explained.png")
    check_output_file("--out", out, [picture])
    optics = Optics.of(calibration, px_per_mm)
    options = SearchSetup.of(library, optics, recipe, search, {}).options
    if model is None and options.models and len(options.models) == 1:
        (model,) = options.models
    with Library(library, processes=True) as models, console.compile_progress():
        load_kernels()  # Loading the kernels must not count towards a stage's time.
        uses_colour = models.station(optics).recogniser.uses_colour
        image = read_picture(picture, colour=uses_colour, upright=calibration is None)
        explanation = explain(models, image, model=model, at=at, options=options, optics=optics)
    write_picture(out, draw_stages(image, explanation, at))
    if as_json:
        click.echo(json.dumps({"file": str(picture), "drawn": str(out), **explanation.as_map()}))
        return
    rows = [(name, f"{1000 * each.seconds:.2f}", str(each.count or "")) for name, each in explanation.stages.items()]
    console.print_table(("stage", "ms", "passed on"), rows, "<>>")
    click.echo()
    for finding in explanation.findings:
        click.echo(_describe_finding(finding))
    click.echo(f"The stages are drawn in {out}.", err=True)


def _describe_finding(finding: Finding) -> str:
    """Return the sentences that say whether a part was found, and otherwise why not and what to change."""
    subject = finding.model or "The object"
    subject += "" if finding.at is None else f" near ({finding.at.real:.0f}, {finding.at.imag:.0f})"
    if finding.found:
        return f"{subject} is found: score {finding.score:.2f}, {finding.visible:.0%} visible."
    lines = [f"  {reason.text}\n    → {reason.advice}" for reason in finding.reasons]
    return "\n".join([f"{subject} is lost at the stage '{finding.reasons[0].stage}':", *lines])
