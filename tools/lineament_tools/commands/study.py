"""`lineament study`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament.errors import LineamentError
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH

if TYPE_CHECKING:
    from lineament_tools.output.study_report import StudyReport

HUET_MODELS = 2500


@click.group("study")
def command() -> None:
    """Repeat the experiments of a thesis, and write their tables and plots."""


def _shared(function: Callable[..., Any]) -> Callable[..., Any]:
    options = (
        click.option("--library", type=PATH, metavar="FILE", help="Study these models.  [default: built-in parts]"),
        click.option("--out", type=PATH, default="study", metavar="FOLDER", show_default=True, help="For the files."),
        click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks parts and trials."),
    )
    for option in reversed(options):
        option(function)
    return function


@command.command("huet")
@_shared
@click.option("--models", type=click.IntRange(2, 100_000), help=f"Built-in parts to rank.  [default: {HUET_MODELS}]")
@click.option("--queries", type=click.IntRange(1, 100_000), default=50, show_default=True, help="Models to ask for.")
def huet(library: Path | None, out: Path, seed: int, models: int | None, queries: int) -> None:
    """Retrieval accuracy of each level and variant, under extra, missing, split and displaced lines."""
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
    own = Library(library) if library else None
    names = own.names() if own else []
    count = len(names) if own else models or HUET_MODELS
    out.mkdir(parents=True, exist_ok=True)

    def picture_of(number: int) -> Grey:
        return (
            own.lesson(names[number]).sample().picture
            if own
            else simulation.teach_picture(simulation.part(number, seed))
        )

    with console.compiling():
        learnt = (
            own.models(names) if own else map_in_threads(lambda number: learn("", picture_of(number)), range(count))
        )
        bank = pack_models(console.progress(learnt, count, "Learning", "models"))
        live = Hierarchy(bank, bank.models["threshold"] > 0).live.nonzero()[0]
        _report(study(bank, live, picture_of, queries, seed), out)


@command.command("clemens")
@_shared
@click.option("--piles", type=click.IntRange(1, 100_000), default=10, show_default=True, help="Pictures to search.")
def clemens(library: Path | None, out: Path, seed: int, piles: int) -> None:
    """Tables 3.1 to 3.3: the features, success and times of the three algorithms, on piles with four models."""
    import itertools
    import random

    from lineament.library.library import Library
    from lineament_tools import simulation
    from lineament_tools.studies.clemens import MODELS, run_trials, silhouette_part
    from lineament_tools.studies.clemens_tables import findings_of

    own = Library(library) if library else None
    out.mkdir(parents=True, exist_ok=True)
    with console.compiling():
        if own:
            names = own.names()
            random.Random(seed).shuffle(names)
            flat = (model for model in own.models(names) if model.findable and model.header["material"][0])
            parts = [
                silhouette_part(model.name, own.lesson(model.name).sample().picture, model.symmetry)
                for model in itertools.islice(flat, MODELS)
            ]
        else:
            parts = simulation.parts(MODELS, seed, first=MODELS * seed)
        _report(findings_of(run_trials(parts, piles, seed)), out)


def _report(findings: StudyReport, out: Path) -> None:
    from lineament_tools.output.study_report import show, write

    show(findings)
    write(findings, out)
    click.echo(f"Tables and plots are in {out}", err=True)
