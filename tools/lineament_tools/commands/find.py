"""`lineament find` searches picture files."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament.files.spreadsheets import CSV_ENCODING
from lineament.records import Result, Verdict
from lineament_tools.output.csv_report import write_report
from lineament_tools.output.totals import Totals
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    PATH,
    calibration_option,
    check_output_file,
    cluster_option,
    expand_folders,
    job_options,
    json_option,
    library_option,
    recipe_option,
    scale_option,
    search_options,
    single_option,
    workers_option,
)
from lineament_tools.terminal.result_table import print_results
from lineament_tools.terminal.stopping import FailedVerdict

if TYPE_CHECKING:
    from lineament_tools.batch.pictures import PictureFile, SearchSetup
    from lineament_tools.batch.workspace import Workspace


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
@recipe_option
@job_options
@search_options
@workers_option
@cluster_option
def command(
    library: Path,
    paths: tuple[str, ...],
    as_json: bool,
    draw: Path | None,
    report: Path | None,
    calibration: Path | None,
    px_per_mm: float | None,
    recipe: str | None,
    job: dict[str, Any],
    search: dict[str, Any],
    workers: int | None,
    cluster: str | None,
) -> None:
    """Find the taught parts in pictures. A folder stands for the pictures in it.

    A picture that cannot be read does not stop the others, but the command then fails. With --expect, it ends with exit
    code 3 when any picture's verdict is a fail.
    """
    from lineament import Optics
    from lineament.files.pictures import SUFFIXES
    from lineament_tools.batch.pictures import PictureFile, SearchSetup
    from lineament_tools.batch.workers import Workers

    # `file` echoes a path exactly as it was typed.
    files = [str(f) if Path(path).is_dir() else path for path in paths for f in expand_folders([Path(path)], SUFFIXES)]
    setup = SearchSetup.of(library, Optics.of(calibration, px_per_mm), recipe, search, job)
    check_output_file("--csv", report)
    if report and report.is_file() and report.suffix.lower() != ".csv":
        raise LineamentError(f"--csv would overwrite {report}, which is not a .csv file")
    results: list[tuple[str, Result | LineamentError]] = []
    errors = []
    failed_verdicts = []
    totals = Totals()
    with Workers([library], workers, cluster, single_item=len(files) == 1) as pool, console.compile_progress():
        pool.workspace.library(library)  # This refuses a missing library before a folder is made for the overlays.
        overlays = _overlay_paths(files, draw) if draw else {}
        search_file = partial(_search_file, setup, overlays[files[0]].suffix if draw else None)
        outcomes = pool.map(search_file, map(PictureFile.read, files), len(files))
        for (result, overlay), file in zip(
            console.progress(outcomes, len(files), "Searching", "pictures"), files, strict=True
        ):
            totals.add(result)
            if overlay:
                overlays[file].write_bytes(overlay)
            if as_json:
                console.echo_beside_progress(json.dumps({"file": file, **_as_map(result)}))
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
    if any(Path(path).is_dir() for path in paths):
        click.echo("\n" * (not as_json) + str(totals), err=as_json)
    if report:
        with report.open("w", encoding=CSV_ENCODING, newline="") as stream:
            write_report(stream, ((file, _as_result(each)) for file, each in results))
    if causes := errors or failed_verdicts:
        others = f" (and {console.format_count(len(causes) - 1, 'more picture')} failed)" * (len(causes) > 1)
        raise (LineamentError if errors else FailedVerdict)(f"{causes[0]}{others}")


def _search_file(
    setup: SearchSetup, overlay_suffix: str | None, workspace: Workspace, file: PictureFile
) -> tuple[Result | LineamentError, bytes | None]:
    """Return a picture's result or the error that kept it from being searched, and its overlay if one is wanted."""
    from lineament.files.pictures import encode_picture
    from lineament_tools.output.defect_overlay import draw_inspections
    from lineament_tools.output.overlay import draw_result

    station = setup.station(workspace)
    image = setup.decode(file, colour=station.recogniser.uses_colour)
    if isinstance(image, LineamentError):
        return image, None
    result = station.find(image, setup.options, setup.job, empty_scene=setup.empty_scene(workspace))
    if overlay_suffix is None:
        return result, None
    canvas = draw_result(image, result, station.outline)
    draw_inspections(canvas, result)
    return result, encode_picture(canvas, overlay_suffix)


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
    from lineament.files.pictures import SUFFIXES

    if draw.suffix.lower() in SUFFIXES and not draw.is_dir():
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
