"""`lineament evaluate` measures a library on labelled pictures."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    PATH,
    NumberRange,
    calibration_option,
    check_output_file,
    cluster_option,
    expand_folders,
    library_option,
    recipe_option,
    scale_option,
    search_options,
    single_option,
    workers_option,
)
from lineament_tools.terminal.stopping import FailedVerdict

if TYPE_CHECKING:
    from lineament_tools.evaluation.labels import Labels
    from lineament_tools.evaluation.matching import Tolerances

WITHIN_SIZE = 0.25  # By default, a report may lie this share of the part's size from its label.
WITHIN_DEG = 10.0  # By default, it may be turned this far from a label that has an angle.
_NEED_LABELS = ("classes", "baseline", "min_found", "max_wrong", "within_size", "within_px", "within_deg")
_POSITIVE = NumberRange(0, 1e6, min_open=True)


@click.command("evaluate")
@library_option
@click.argument("folder", type=PATH)
@single_option("--labels", type=PATH, metavar="PATH", help="A CSV file, confirmed results, or a folder of YOLO labels.")
@single_option("--classes", type=PATH, metavar="FILE", help="YOLO's class names.  [default: found near the labels]")
@click.option(
    "--unlabelled-are-empty", is_flag=True, help="A picture with no label shows no part, and is searched too."
)
@single_option(
    "--within-size",
    type=_POSITIVE,
    metavar="F",
    help=f"How far a report may lie from its label, as a share of the part's size.  [default: {WITHIN_SIZE}]",
)
@single_option("--within-px", type=_POSITIVE, metavar="PX", help="The same in pixels.")
@single_option("--within-deg", type=_POSITIVE, metavar="DEG", help=f"The same for angles.  [default: {WITHIN_DEG:g}]")
@single_option("--min-found", type=NumberRange(0, 100), metavar="PERCENT", help="Fail if fewer of the parts are found.")
@single_option("--max-wrong", type=NumberRange(0, 100), metavar="PERCENT", help="Fail if more reports are wrong.")
@single_option("--baseline", type=PATH, metavar="FILE", help="Compare with this library, such as the one in use.")
@click.option("--repeatability", is_flag=True, help="The parts do not move: give the spread of poses and gauges.")
@single_option("--report", type=PATH, metavar="FILE", help="Also write an HTML report that shows each error.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@calibration_option
@scale_option
@recipe_option
@search_options
@workers_option
@cluster_option
def command(
    library: Path, folder: Path, report: Path | None, as_json: bool, search: dict[str, Any], **given: Any
) -> None:
    """Count found, missed and wrong parts in labelled pictures.

    It ends with exit code 3 when a rate that --min-found or --max-wrong requires is not reached.
    """
    _check_options(report, given)

    from lineament import Optics
    from lineament.files.pictures import SUFFIXES
    from lineament_tools.batch.pictures import SearchSetup
    from lineament_tools.batch.workers import Workers
    from lineament_tools.evaluation.evaluation import Evaluation, Requirements
    from lineament_tools.evaluation.matching import Tolerances

    if not folder.is_dir():
        raise LineamentError(f"{folder} is not a folder of pictures")
    pictures = expand_folders([folder], SUFFIXES)
    labels = _read_labels(pictures, given) if given["labels"] else None
    setup = SearchSetup.of(library, Optics.of(given["calibration"], given["px_per_mm"]), given["recipe"], search, {})
    setups = [replace(setup, library=each) for each in (library, given["baseline"]) if each]
    tolerances = Tolerances(given["within_size"] or WITHIN_SIZE, given["within_px"], given["within_deg"] or WITHIN_DEG)
    with (
        Workers([each.library for each in setups], given["workers"], given["cluster"]) as workers,
        console.compile_progress(),
    ):
        evaluation = Evaluation(workers, folder, setups, labels, tolerances)
        conditions = _conditions(library, folder, search, tolerances, given) if report else {}
        searched = [picture for picture in pictures if labels is None or picture in labels]
        evaluation.run(searched, with_thresholds=bool(report and labels), with_repeatability=given["repeatability"])
        results = evaluation.as_map(Requirements(given["min_found"], given["max_wrong"]))
        _print_results(results, as_json)
        if report:
            from lineament_tools.evaluation.report import write_report

            write_report(report, results, conditions, evaluation.cards())
    if evaluation.unreadable:
        others = f" (and {len(evaluation.unreadable) - 1:,} more)" * (len(evaluation.unreadable) > 1)
        raise LineamentError(f"{evaluation.unreadable[0]}{others}")
    if given["repeatability"] and not any(part["pictures"] > 1 for part in results["repeatability"]):
        raise LineamentError("no part is found at the same place in two pictures, so there is no repeatability")
    if failures := results.get("failures"):
        raise FailedVerdict("; ".join(failures))


def _check_options(report: Path | None, given: dict[str, Any]) -> None:
    """Refuse options that do not go together, and a report that could not be written after all the work."""
    if not given["labels"]:
        if not given["repeatability"]:
            raise click.UsageError("give --labels, or --repeatability for pictures of parts that do not move")
        if needing := [key for key in _NEED_LABELS if given[key] is not None]:
            raise click.UsageError(f"--{needing[0].replace('_', '-')} needs --labels")
    if given["within_size"] and given["within_px"]:
        raise click.UsageError("give either --within-size or --within-px")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"--report needs a file that ends in .html, not {report}")
    check_output_file("--report", report)


def _read_labels(pictures: list[Path], given: dict[str, Any]) -> Labels:
    """Read the labels in any of their formats, and warn of pictures and files that are left out."""
    from lineament_tools.evaluation.labels import read_labels
    from lineament_tools.evaluation.yolo import read_yolo

    if given["labels"].is_dir():
        labels, unmatched = read_yolo(given["labels"], given["classes"], pictures)
        if unmatched:
            console.warn(
                f"left out {console.format_count(len(unmatched), 'text file')} with no picture, such as {unmatched[0]}"
            )
    elif given["classes"]:
        raise click.UsageError("--classes is for a folder of YOLO labels")
    else:
        labels = read_labels(given["labels"], pictures)
    unlabelled = [picture for picture in pictures if picture not in labels]
    if given["unlabelled_are_empty"]:
        return labels | {picture: [] for picture in unlabelled}
    if unlabelled:
        count = console.format_count(len(unlabelled), "picture")
        console.warn(f"left out {count} with no label, such as {unlabelled[0]}: --unlabelled-are-empty counts them")
    return labels


def _conditions(
    library: Path, folder: Path, search: dict[str, Any], tolerances: Tolerances, given: dict[str, Any]
) -> dict[str, str]:
    """Describe for the report what is tested, and how."""
    from lineament import Library

    def described(path: Path) -> str:
        models = Library(path)
        return f"{path}, {console.format_count(len(models.names()), 'model')}, fingerprint {models.fingerprint()}"

    reach = f"{tolerances.px:g} px" if tolerances.px else f"{tolerances.size_share:g} of the part's size"
    rates = {"at least {:g}% found": given["min_found"], "at most {:g}% wrong": given["max_wrong"]}
    options = {key: ", ".join(sorted(value)) if key == "models" else value for key, value in search.items()}
    conditions = {
        "Library": described(library),
        "Baseline": given["baseline"] and described(given["baseline"]),
        "Pictures": folder,
        "Labels": given["labels"],
        "Tolerance": given["labels"] and f"{reach}, and {tolerances.deg:g}° where a label has an angle",
        "Required": ", ".join(text.format(rate) for text, rate in rates.items() if rate is not None),
        "Calibration": given["calibration"] or (given["px_per_mm"] and f"{given['px_per_mm']:g} px/mm"),
        "Recipe": given["recipe"],
        "Search options": "; ".join(f"{key.replace('_', ' ')} {value}" for key, value in options.items()) or "defaults",
    }
    return {name: str(value) for name, value in conditions.items() if value}


def _print_results(results: dict[str, Any], as_json: bool) -> None:
    from lineament_tools.evaluation.tables import result_tables

    if as_json:
        click.echo(json.dumps(results))
        return
    for number, table in enumerate(result_tables(results)):
        click.echo("\n" * bool(number) + table.title)
        console.print_table(table.header, table.rows, table.align)
    if results.get("cut_short"):
        console.warn(f"the search was cut short in {console.format_count(results['cut_short'], 'picture')}")
