"""`lineament show` draws a model."""

from __future__ import annotations

import re
from pathlib import Path

import click

from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, calibration_option, library_option, scale_option, single_option


@click.command("show")
@library_option
@click.argument("name")
@single_option("--out", type=PATH, metavar="FILE", help="Where to write the picture.  [default: NAME.model.png]")
@calibration_option
@scale_option
def command(library: Path, name: str, out: Path | None, calibration: Path | None, px_per_mm: float | None) -> None:
    """Draw a model's outline, learnt edges, origin and pick points.

    The picture shows each of the model's examples. The command prints the picture's path.
    """
    from lineament.calibration.optics import Optics
    from lineament.files.pictures import write_picture
    from lineament.library.library import Library
    from lineament_tools.output.overlay import draw_examples

    models = Library(library)
    optics = Optics.of(calibration, px_per_mm)
    lesson = models.lesson(name)
    model = models.model(name, optics)
    grips = [lesson.grips(optics, example) for example in range(len(lesson.sources))]
    # NAME.png could be the picture that was taught. Replacing characters keeps a name from acting as a path.
    out = out or Path(re.sub(r"[^\w -]", "_", name)[:60] + ".model.png")
    write_picture(out, draw_examples(lesson.samples(optics), model, grips))
    if not model.findable:
        console.warn(f"{name!r} has too few edges to be found")
    click.echo(out)
