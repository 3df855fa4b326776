"""The options that `teach` and `edit` share, and the table of the models that a command has added."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, get_args

import click

from lineament.options import Polarity
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import PATH, POINT, RANGE, single_option, with_options

if TYPE_CHECKING:
    from lineament.library.learnt import Learnt

MAX_ROWS = 40  # A larger batch of pictures prints only its count.


def model_options(*, show_defaults: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that adds the options which describe a model."""

    def option(name: str, text: str, default: str | None = None, **settings: Any) -> Callable[..., Any]:
        return single_option(
            name, help=f"{text}  [default: {default}]" if default and show_defaults else text, **settings
        )

    polarity = click.Choice(get_args(Polarity), case_sensitive=False)
    options = (
        option("--mask", "A picture: white where to learn, black where to ignore.", type=PATH, metavar="FILE"),
        option("--origin", "The point whose position is reported.", "the centre", type=POINT),
        option("--angle", "Degrees at which the part may lie.", "the full turn", type=RANGE),
        option("--scale", "Sizes at which it may appear.", "0.98:1.02", type=RANGE),
        option("--polarity", "With 'any', light and dark may swap.", "taught; for a drawing, any", type=polarity),
        option(
            "--min-confidence",
            "The confidence that this model needs to be reported.",
            "that of the search",
            type=float,
            metavar="0..1",
        ),
        option("--height", "The top face's height above the work plane.", type=float, metavar="MM"),
        click.option(
            "--pick", "picks", metavar="TEXT", multiple=True, help="Such as 'grip=10,20 cup 8mm'. Repeatable."
        ),
        option("--tolerance", "Inspect each detection: how far an edge may deviate, as 2 or 0.5mm.", metavar="PX"),
        click.option(
            "--gauge", metavar="TEXT", multiple=True, help="Such as 'bore=diameter hole@10,30 7.9:8.1mm'. Repeatable."
        ),
        option("--gauges", "Gauges in a TOML file.", type=PATH, metavar="FILE"),
    )
    return lambda command: with_options(options, command)


def given_gauges(given: dict[str, Any]) -> list[str]:
    """Return the texts of the gauges that --gauge and --gauges give."""
    from lineament.model.criteria import read_gauges

    return [*given["gauge"], *map(str, read_gauges(given["gauges"]) if given["gauges"] else ())]


def print_learnt(learnt: Sequence[Learnt]) -> None:
    """Print the warnings about new models, and a table of their sizes and symmetries."""
    for model in learnt:
        if model.warning:
            console.warn(model.warning)
    # A drawing's size is always shown, because nothing else reveals a wrong unit.
    shown = [model for model in learnt if len(learnt) <= MAX_ROWS or model.size_mm]
    if rows := [(model.name, console.format_size(model.size, model.size_mm), str(model.symmetry)) for model in shown]:
        console.print_table(("model", "size", "symmetry"), rows, "<>>")
