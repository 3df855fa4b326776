"""`lineament find` searches picture files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament.options import Job, SearchOptions
from lineament.records import Result, Verdict
from lineament_tools.output.csv_report import ENCODING, write_report
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    PATH,
    calibration_option,
    expand_folders,
    job_options,
    json_option,
    library_option,
    scale_option,
    search_options,
    single_option,
)
from lineament_tools.terminal.result_table import print_results

if TYPE_CHECKING:
    from lineament.runtime.arrays import Grey
    from lineament.station import Station

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


@click.command("find")
@library_option
@click.argument("paths", metavar="IMAGE...", nargs=-1, required=True)
@json_option
@single_option(
    "--draw",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Draw what was found: into this folder, or for one image into this .png or .jpg file.",
)
@single_option("--csv", "report", type=PATH, metavar="FILE", help="Also write a report for a spreadsheet.")
@calibration_option
@scale_option
@job_options
@search_options
def command(
    library: Path,
    paths: tuple[str, ...],
    as_json: bool,
    draw: Path | None,
    report: Path | None,
    calibration: Path | None,
    px_per_mm: float | None,
    job: dict[str, Any],
    search: dict[str, Any],
) -> None:
    """Find the taught parts in pictures. A folder stands for the pictures in it.

    A picture that cannot be read does not stop the others, but the command then fails. With --expect, it ends with exit
    code 3 when any picture's verdict is a fail.
    """
    from lineament import Library, Optics
    from lineament.files.pictures import SUFFIXES, read_picture
    from lineament.runtime.parallel import map_in_threads

    # `file` echoes a path exactly as it was typed.
    files = [str(f) if Path(path).is_dir() else path for path in paths for f in expand_folders([Path(path)], SUFFIXES)]
    options = SearchOptions(**search)
    task = Job(**job)
    optics = Optics.of(calibration, px_per_mm)
    models = Library(library, processes=True)
    if report and report.is_file() and report.suffix.lower() != ".csv":
        raise LineamentError(f"--csv would overwrite {report}, which is not a .csv file")
    overlays = _overlay_paths(files, draw) if draw else {}

    def search_file(file: str) -> Result | LineamentError:
        """Return a picture's result, or the error that kept it from being searched."""
        station = models.station(optics)
        station.check(task)
        try:
            image = read_picture(file, colour=station.recogniser.uses_colour, upright=calibration is None)
        except LineamentError as error:
            return error
        try:
            optics.check_size(*image.shape[1::-1])
        except LineamentError as error:
            return LineamentError(f"{file}: {error}")
        result = station.find(image, options, task)
        if draw:
            _draw(overlays[file], image, result, station)
        return result

    results: list[tuple[str, Result | LineamentError]] = []
    errors = []
    failed_verdicts = []
    with console.compile_progress():
        for file, result in zip(files, map_in_threads(search_file, files), strict=True):
            if as_json:
                click.echo(json.dumps({"file": file, **_as_map(result)}))
            if isinstance(result, LineamentError):
                errors.append(result)
            elif result.verdict and not result.verdict.passed:
                failed_verdicts.append(f"{file} fails: {'; '.join(result.verdict.reasons)}")
            if report or not as_json:
                results.append((click.format_filename(file), result))
    if not as_json:
        print_results(
            [(file, each) for file, each in results if isinstance(each, Result)], calibrated=calibration is not None
        )
    if report:
        with report.open("w", encoding=ENCODING, newline="") as stream:
            write_report(stream, ((file, _as_result(each)) for file, each in results))
    if causes := errors or failed_verdicts:
        others = f" (and {console.format_count(len(causes) - 1, 'more picture')} failed)" * (len(causes) > 1)
        raise (LineamentError if errors else _FailedVerdict)(f"{causes[0]}{others}")


class _FailedVerdict(click.ClickException):
    """Every picture was searched, but at least one has a failing verdict."""

    exit_code = 3


def _draw(path: Path, image: Grey, result: Result, station: Station) -> None:
    """Write the picture with its detections and defects drawn on it."""
    from lineament.files.pictures import write_picture
    from lineament_tools.output.defect_overlay import draw_inspections
    from lineament_tools.output.overlay import draw_result

    canvas = draw_result(image, result, station.outline)
    draw_inspections(canvas, result)
    write_picture(path, canvas)


def _as_result(result: Result | LineamentError) -> Result:
    """Return the result, or for an error an empty result with a failing verdict."""
    return result if isinstance(result, Result) else Result(verdict=Verdict(False, (f"error: {result}",)))


def _as_map(result: Result | LineamentError) -> dict[str, Any]:
    """Return the JSON fields of a result or of an error."""
    if isinstance(result, Result):
        return result.as_map()
    return {**Result(complete=False).as_map(), "status": "error", "error": str(result)}


def _overlay_paths(files: list[str], draw: Path) -> dict[str, Path]:
    """Choose a file for each picture's overlay and create its folder. Refuse to overwrite any of the pictures."""
    if draw.suffix.lower() in _PICTURE_SUFFIXES and not draw.is_dir():
        if len(files) > 1:
            raise LineamentError(f"--draw needs a folder for {len(files)} pictures, not the file {draw}")
        overlays = {files[0]: draw}
    else:
        overlays = {}
        uses: dict[str, int] = {}
        for file in dict.fromkeys(files):
            stem = Path(file).stem
            uses[stem] = uses.get(stem, 0) + 1
            overlays[file] = draw / f"{stem}.found{uses[stem] if uses[stem] > 1 else ''}.png"
    pictures = {Path(file).resolve() for file in files}
    for overlay in overlays.values():
        if overlay.resolve() in pictures:
            raise LineamentError(f"--draw would overwrite the picture {overlay}")
    overlays[files[0]].parent.mkdir(parents=True, exist_ok=True)
    return overlays
