"""`lineament teach` adds models to a library from pictures and drawings."""

from __future__ import annotations

import itertools
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from lineament.errors import LineamentError
from lineament.options import Framing, MatchOptions, Polarity
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    BOX,
    PATH,
    POINT,
    RANGE,
    calibration_option,
    expand_folders,
    library_option,
    scale_option,
)

if TYPE_CHECKING:
    from lineament.library.lessons import Lesson, Teaching
    from lineament.library.library import Learnt

MAX_ROWS = 40  # A larger batch of pictures prints only its count.
MIN_DRAWINGS_FOR_PROCESSES = 300  # From this many drawings on, worker processes read them.


@click.command("teach")
@library_option
@click.argument("paths", metavar="FILE...", type=PATH, nargs=-1, required=True)
@click.option("--name", metavar="NAME", help="The model's name.  [default: the file's stem]")
@click.option("--roi", type=BOX, help="The region of the picture that shows the part.  [default: all of it]")
@click.option("--mask", type=PATH, metavar="FILE", help="A picture: white where to learn, black where to ignore.")
@click.option("--origin", type=POINT, help="The point whose position is reported.  [default: the centre]")
@click.option("--angle", type=RANGE, help="Degrees at which the part may lie.  [default: the full turn]")
@click.option("--scale", type=RANGE, help="Sizes at which it may appear.  [default: 0.98:1.02]")
@click.option(
    "--polarity",
    type=click.Choice(get_args(Polarity), case_sensitive=False),
    help="With 'any', light and dark may swap.  [default: taught; for a drawing, any]",
)
@click.option("--flip", is_flag=True, help="It may also lie face down.")
@calibration_option
@scale_option
@click.option(
    "--units", metavar="UNIT", help="The unit of a drawing that states none: mm, cm, m, um, in, ft, pt or px."
)
@click.option("--force-units", is_flag=True, help="Take --units even where a drawing states another.")
@click.option("--layer", "layers", metavar="NAME", multiple=True, help="Use only this layer. Repeatable.")
@click.option("--height", type=float, default=0.0, metavar="MM", help="The top face's height above the work plane.")
@click.option("--pick", "picks", metavar="TEXT", multiple=True, help="Such as 'grip=10,20 cup 8mm'. Repeatable.")
@click.option("--tolerance", metavar="PX", help="Inspect each detection: how far an edge may deviate, as 2 or 0.5mm.")
@click.option(
    "--gauge", metavar="TEXT", multiple=True, help="Such as 'bore=diameter hole@10,30 7.9:8.1mm'. Repeatable."
)
@click.option("--gauges", type=PATH, metavar="FILE", help="Gauges in a TOML file.")
@click.option("--replace", is_flag=True, help="Replace models whose names exist.")
@click.option("--skip-bad", is_flag=True, help="Warn of a file that cannot be read, and teach the others.")
def command(
    library: Path, paths: tuple[Path, ...], name: str | None, replace: bool, skip_bad: bool, **given: Any
) -> None:
    """Add a model for each picture, and for each part of a DXF or SVG drawing. A folder stands for the files in it.

    The library is created if need be. When anything fails, it stays as it was.
    """
    from lineament.files import drawings, pictures
    from lineament.library.library import Library
    from lineament.library.loading import MODELS_WORTH_PROCESSES
    from lineament.runtime.processes import map_in_processes

    files = list(dict.fromkeys(expand_folders(paths, pictures.SUFFIXES.union(drawings.SUFFIXES))))
    for option, value in ({"name": name} | {key: given[key] for key in ("roi", "mask", "origin")}).items():
        if value is not None and len(files) > 1:
            raise LineamentError(f"--{option} is for one file, and {len(files)} were given")
    _refuse_shared_stems(files)
    teaching = _teaching_settings(given)

    def raise_or_skip(lessons: list[Lesson] | LineamentError) -> list[Lesson]:
        """Return a file's lessons. Raise its error instead, or with --skip-bad only warn of it."""
        if isinstance(lessons, list):
            return lessons
        if not skip_bad:
            raise lessons
        console.warn(f"skipped {lessons}")
        return []

    many_drawings = sum(map(drawings.is_drawing, files)) >= MIN_DRAWINGS_FOR_PROCESSES
    read = (map_in_processes if many_drawings else map)(partial(_read_lessons, teaching, name), files)
    with Library(library, create=True) as models, console.compile_progress():
        lessons = itertools.chain.from_iterable(
            map(raise_or_skip, console.progress(read, len(files), "Teaching", "files"))
        )
        learnt = models.teach_all(lessons, replace=replace, processes=len(files) >= MODELS_WORTH_PROCESSES)
        if not learnt:
            raise LineamentError("none of the files could be read")
    _print_learnt(learnt)
    click.echo(f"Taught {console.format_count(len(learnt), 'model')} into {library}.", err=True)
    if not teaching.optics.px_per_mm and any(model.size_mm for model in learnt):
        click.echo("The drawings have no scale yet: find and serve will need --calibration or --px-per-mm.", err=True)


def _teaching_settings(given: dict[str, Any]) -> Teaching:
    """Build and validate the teaching settings from the command's options."""
    from lineament.calibration.optics import Optics
    from lineament.library.lessons import Teaching
    from lineament.model.criteria import read_gauges
    from lineament.model.traits import Traits

    gauges = [*given["gauge"], *map(str, read_gauges(given["gauges"]) if given["gauges"] else ())]
    teaching = Teaching(
        options=MatchOptions(**{key: given[key] for key in ("angle", "scale", "flip") if given[key] is not None}),
        traits=Traits.parse(given["height"], given["picks"], given["tolerance"], gauges),
        optics=Optics.of(given["calibration"], given["px_per_mm"]),
        framing=Framing(given["roi"], given["origin"]),
        **{key: given[key] for key in ("polarity", "mask", "units", "force_units", "layers")},
    )
    teaching.optics.magnification(teaching.traits.height_mm)  # This refuses a bad height once, not for each file.
    return teaching


def _read_lessons(teaching: Teaching, name: str | None, file: Path) -> list[Lesson] | LineamentError:
    """Return the lessons in a file, or an error that names the file."""
    try:
        return teaching.lessons(file.stem if name is None else name, file)
    except LineamentError as error:
        return error if str(file) in str(error) else LineamentError(f"{file}: {error}")


def _print_learnt(learnt: list[Learnt]) -> None:
    """Print the warnings about the new models, and a table of their sizes and symmetries."""
    for model in learnt:
        if model.warning:
            console.warn(model.warning)
    # A drawing's size is always shown, because nothing else reveals a wrong unit.
    shown = [model for model in learnt if len(learnt) <= MAX_ROWS or model.size_mm]
    if rows := [(model.name, console.format_size(model.size, model.size_mm), str(model.symmetry)) for model in shown]:
        console.print_table(("model", "size", "symmetry"), rows, "<>>")


def _refuse_shared_stems(files: list[Path]) -> None:
    """Raise an error if two files would give their models the same name."""
    first: dict[str, Path] = {}
    for file in files:
        if first.setdefault(file.stem, file) != file:
            raise LineamentError(f"{first[file.stem]} and {file} would both be named {file.stem!r}")
