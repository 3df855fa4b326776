"""`lineament teach` adds models to a library from pictures and drawings."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from lineament.errors import LineamentError
from lineament.options import Framing, MatchOptions
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    BOX,
    PATH,
    calibration_option,
    expand_folders,
    library_option,
    scale_option,
    single_option,
)
from lineament_tools.terminal.model_arguments import given_gauges, model_options, print_learnt

if TYPE_CHECKING:
    from lineament.library.lessons import Lesson, Teaching

MIN_DRAWINGS_FOR_PROCESSES = 300  # From this many drawings on, worker processes read them.
GC_THRESHOLD_OBJECTS = 50_000  # Python's default of 700 takes a sixth of the time to teach a large DXF.
_FOR_ONE_FILE = ("roi", "mask", "origin")  # These options, like a new model's name, need a single file.
_FOR_EXAMPLES = {"roi", "mask", "calibration", "skip_bad"}  # Only these options apply to an added example.


@click.command("teach")
@library_option
@click.argument("paths", metavar="FILE...", type=PATH, nargs=-1, required=True)
@single_option("--name", metavar="NAME", help="The model's name.  [default: the file's stem]")
@single_option("--roi", type=BOX, help="The region of the picture that shows the part.  [default: all of it]")
@model_options(show_defaults=True)
@click.option("--flip", is_flag=True, help="It may also lie face down.")
@click.option("--ignore-colour", is_flag=True, help="Match by shape and grey levels alone.")
@calibration_option
@scale_option
@single_option(
    "--units", metavar="UNIT", help="The unit of a drawing that states none: mm, cm, m, um, in, ft, pt or px."
)
@click.option("--force-units", is_flag=True, help="Take --units even where a drawing states another.")
@click.option("--layer", "layers", metavar="NAME", multiple=True, help="Use only this layer. Repeatable.")
@click.option("--replace", is_flag=True, help="Replace models whose names exist.")
@click.option("--add", is_flag=True, help="Add the pictures as further examples to the model that --name gives.")
@click.option("--counter-example", is_flag=True, help="Add the pictures as examples of what that model is not.")
@click.option("--skip-bad", is_flag=True, help="Warn of a file that cannot be taught, and teach the others.")
def command(
    library: Path, paths: tuple[Path, ...], name: str | None, add: bool, counter_example: bool, **given: Any
) -> None:
    """Add models from pictures, or from DXF and SVG drawings.

    Each picture gives one model, and so does each part of a drawing. A folder stands for the files in it. A missing
    library is created. If anything fails, the library is not changed.
    """
    from lineament.files import drawings, pictures

    adding = add or counter_example
    suffixes = pictures.SUFFIXES.union(() if adding else drawings.SUFFIXES)
    files = list(dict.fromkeys(expand_folders(paths, suffixes)))
    for option, value in {"name": None if adding else name, **{key: given[key] for key in _FOR_ONE_FILE}}.items():
        if value is not None and len(files) > 1:
            raise LineamentError(f"--{option} is for one file, and {len(files)} were given")
    if adding:
        _add_examples(library, files, name, counter_example, given)
    else:
        _teach_models(library, files, name, given)


def _teach_models(library: Path, files: list[Path], name: str | None, given: dict[str, Any]) -> None:
    """Teach new models from the files, and print what was learnt."""
    from lineament.files.drawings import is_drawing
    from lineament.library.derivation import MODELS_WORTH_PROCESSES
    from lineament.library.library import Library
    from lineament.library.loading import MAX_CHANGED_MODELS
    from lineament.runtime.processes import map_in_processes

    if not given["skip_bad"]:
        _refuse_shared_stems(files)
    teaching = _teaching_settings(given)
    gc.set_threshold(GC_THRESHOLD_OBJECTS)
    many_drawings = sum(map(is_drawing, files)) >= MIN_DRAWINGS_FOR_PROCESSES
    read = (map_in_processes if many_drawings else map)(partial(_read_lessons, teaching, name), files)
    file_of_lesson: list[Path] = []

    def lessons() -> Iterator[Lesson]:
        for file, outcome in zip(files, console.progress(read, len(files), "Teaching", "files"), strict=True):
            if isinstance(outcome, LineamentError):
                _raise_or_skip(file, outcome, given["skip_bad"])
            else:
                file_of_lesson.extend([file] * len(outcome))
                yield from outcome

    with console.compile_progress():
        models = Library(library, missing_ok=True)
        learnt = models.teach_all(
            lessons(),
            replace=given["replace"],
            processes=len(files) >= MODELS_WORTH_PROCESSES,
            on_bad_lesson=lambda index, error: _raise_or_skip(file_of_lesson[index], error, given["skip_bad"]),
        )
        if len(learnt) > MAX_CHANGED_MODELS:
            models.store_index(teaching.optics)
    if not learnt:
        raise LineamentError("none of the files could be taught")
    print_learnt(learnt)
    click.echo(f"Taught {console.format_count(len(learnt), 'model')} into {library}.", err=True)
    if not teaching.optics.px_per_mm and any(model.size_mm for model in learnt):
        click.echo("The drawings have no scale yet: find and serve will need --calibration or --px-per-mm.", err=True)


def _add_examples(library: Path, files: list[Path], name: str | None, counter: bool, given: dict[str, Any]) -> None:
    """Add the files to a model as further examples, and print which view each one shows."""
    from lineament.calibration.optics import Optics
    from lineament.library.lessons import FurtherExample
    from lineament.library.library import Library

    if name is None:
        raise LineamentError("adding an example needs the model's --name")
    context = click.get_current_context()
    for option in context.command.params:
        typed = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if typed and option.name in given.keys() - _FOR_EXAMPLES:
            raise LineamentError(f"{option.opts[0]} is not for an added example: the model keeps its first options")
    models = Library(library)
    lesson, optics = models.lesson(name), Optics.of(given["calibration"])
    examples = {}
    for file in files:
        try:
            examples[file] = FurtherExample(lesson.example_source(file, given["roi"], given["mask"], optics), counter)
        except LineamentError as error:
            _raise_or_skip(file, error, given["skip_bad"])
    if not examples:
        raise LineamentError("none of the files could be taught")
    with console.compile_progress():
        learnt = models.add_examples(name, examples.values())
    if learnt.warning:
        console.warn(learnt.warning)
    roles = ["counter-example" if view is None else f"view {view}" for view in learnt.added_views]
    console.print_table(("file", "added as"), zip(map(click.format_filename, examples), roles, strict=True), "<<")
    counts = {"example": learnt.examples, "counter-example": learnt.counter_examples, "view": learnt.views}
    summary = ", ".join(console.format_count(count, noun) for noun, count in counts.items() if count)
    click.echo(f"{name!r} in {library} now has {summary}.", err=True)


def _raise_or_skip(file: Path, error: LineamentError, skip: bool) -> None:
    """Raise an error that names the file, or with `skip` only warn of it."""
    message = str(error) if str(file) in str(error) else f"{file}: {error}"
    if not skip:
        raise LineamentError(message) from error
    console.warn(f"skipped {message}")


def _teaching_settings(given: dict[str, Any]) -> Teaching:
    """Build and validate the teaching settings from the command's options."""
    from lineament.calibration.optics import Optics
    from lineament.library.lessons import Teaching
    from lineament.model.traits import Traits

    options = {key: given[key] for key in ("angle", "scale", "flip", "min_confidence") if given[key] is not None}
    teaching = Teaching(
        options=MatchOptions(**options, colour=not given["ignore_colour"]),
        traits=Traits.parse(given["height"] or 0.0, given["picks"], given["tolerance"], given_gauges(given)),
        optics=Optics.of(given["calibration"], given["px_per_mm"]),
        framing=Framing(given["roi"], given["origin"]),
        **{key: given[key] for key in ("polarity", "mask", "units", "force_units", "layers")},
    )
    teaching.optics.magnification(teaching.traits.height_mm)  # This refuses a bad height once, not for each file.
    return teaching


def _read_lessons(teaching: Teaching, name: str | None, file: Path) -> list[Lesson] | LineamentError:
    """Return the lessons in a file, or the error that kept it from being read."""
    try:
        return teaching.lessons(file.stem if name is None else name, file)
    except LineamentError as error:
        return error


def _refuse_shared_stems(files: list[Path]) -> None:
    """Raise an error if two files would give their models the same name."""
    first: dict[str, Path] = {}
    for file in files:
        if first.setdefault(file.stem, file) != file:
            raise LineamentError(
                f"{first[file.stem]} and {file} would both be named {file.stem!r}: --skip-bad teaches only the first"
            )
