"""`lineament study` repeats the experiments of Huet's and Clemens's theses."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, with_options

if TYPE_CHECKING:
    from lineament_tools.output.study_report import StudyReport

HUET_MODELS = 2500  # By default, Huet's study ranks this many built-in parts.


@click.group("study")
def command() -> None:
    """Repeat the experiments of Huet's or Clemens's thesis."""


def _study_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that both studies take."""
    options = (
        click.option("--library", type=PATH, metavar="FILE", help="Study these models.  [default: built-in parts]"),
        click.option(
            "--out", type=PATH, default="study", metavar="FOLDER", show_default=True, help="The output folder."
        ),
        click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="The random seed."),
    )
    return with_options(options, function)


@command.command("huet")
@_study_options
@click.option("--models", type=click.IntRange(2, 100_000), help=f"Built-in parts to rank.  [default: {HUET_MODELS}]")
@click.option("--queries", type=click.IntRange(1, 100_000), default=50, show_default=True, help="Models to query.")
def huet(library: Path | None, out: Path, seed: int, models: int | None, queries: int) -> None:
    """Measure retrieval accuracy by level and variant, with extra, missing, split and displaced lines.

    A query is one model's line pattern, rotated, scaled and corrupted in one of Huet's five ways. A "new picture" is
    the taught picture rotated, scaled by 0.8 to 1.25, given noise and segmented again. Level 2 reorders the best 100,
    and level 3 the best 20, by shape alone. Accuracy is the mean of 1/rank.
    """
    from lineament.learn.learn import learn
    from lineament.library.library import Library
    from lineament.model.bank import pack_models
    from lineament.propose.huet.hierarchy import Hierarchy
    from lineament.runtime.arrays import Grey
    from lineament.runtime.parallel import map_in_threads
    from lineament_tools import simulation
    from lineament_tools.studies.huet import study

    if library and models:
        raise LineamentError("--models is for built-in parts, and cannot go with --library")
    user_library = Library(library) if library else None
    names = user_library.names() if user_library else []
    count = len(names) if user_library else models or HUET_MODELS
    out.mkdir(parents=True, exist_ok=True)

    def picture_of(number: int) -> Grey:
        return (
            user_library.lesson(names[number]).sample().picture
            if user_library
            else simulation.teach_picture(simulation.part(number, seed))
        )

    with console.compile_progress():
        learnt = (
            user_library.models(names)
            if user_library
            else map_in_threads(lambda number: learn("", picture_of(number)), range(count))
        )
        bank = pack_models(console.progress(learnt, count, "Learning", "models"))
        live = Hierarchy(bank, bank.models["threshold"] > 0).live.nonzero()[0]
        _show_and_write(study(bank, live, picture_of, queries, seed), out)


@command.command("clemens")
@_study_options
@click.option("--piles", type=click.IntRange(1, 100_000), default=10, show_default=True, help="Pictures to search.")
def clemens(library: Path | None, out: Path, seed: int, piles: int) -> None:
    """Measure the features, success and times of the three algorithms on piles (tables 3.1 to 3.3).

    Each pile holds four models, a decoy that is one of them stretched by 15%, and two other parts. A trial is one model
    in one pile. It succeeds if most matches of the hypothesis with the most matches are correct. No verifier is used.
    """
    import itertools
    import random

    from lineament.library.library import Library
    from lineament_tools import simulation
    from lineament_tools.studies.clemens import MODELS, run_trials, silhouette_part
    from lineament_tools.studies.clemens_tables import build_report

    user_library = Library(library) if library else None
    out.mkdir(parents=True, exist_ok=True)
    with console.compile_progress():
        if user_library:
            names = user_library.names()
            random.Random(seed).shuffle(names)
            silhouettes = (
                model for model in user_library.models(names) if model.findable and model.header["material"][0]
            )
            parts = [
                silhouette_part(model.name, user_library.lesson(model.name).sample().picture, model.symmetry)
                for model in itertools.islice(silhouettes, MODELS)
            ]
        else:
            parts = simulation.parts(MODELS, seed, first=MODELS * seed)
        _show_and_write(build_report(run_trials(parts, piles, seed)), out)


def _show_and_write(report: StudyReport, out: Path) -> None:
    from lineament_tools.output.study_report import print_tables, write_report_files

    print_tables(report)
    write_report_files(report, out)
    click.echo(f"Tables and plots are in {out}", err=True)
