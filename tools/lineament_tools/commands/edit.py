"""`lineament edit` changes a model's settings, and lists and drops its examples."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from lineament.errors import LineamentError
from lineament.options import MatchOptions
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import json_option, library_option, single_option
from lineament_tools.terminal.model_arguments import given_gauges, model_options

if TYPE_CHECKING:
    from lineament.library.edits import Edits, ExampleSummary
    from lineament.library.lessons import Lesson
    from lineament.model.criteria import Named

_DEFAULTS = MatchOptions()
# `--reset` gives a setting this value.
_RESET_VALUES: dict[str, Any] = {
    "angle": _DEFAULTS.angle,
    "scale": _DEFAULTS.scale,
    **dict.fromkeys(("origin", "mask", "min-confidence", "tolerance")),
    **dict.fromkeys(("picks", "gauges"), ()),
}
_MATCH_KEYS = ("angle", "scale", "polarity", "flip", "colour", "min_confidence")  # These are fields of MatchOptions.


@click.command("edit")
@library_option
@click.argument("name")
@model_options(show_defaults=False)
@click.option("--flip/--no-flip", default=None, help="Whether it may also lie face down.")
@click.option("--use-colour/--ignore-colour", "colour", default=None, help="Whether colour tells it from other parts.")
@single_option("--px-per-mm", type=float, metavar="F", help="A drawing's scale, when no calibration gives it.")
@single_option("--view", type=int, metavar="N", help="The view whose origin and pick points are meant.  [default: 0]")
@click.option("--drop-pick", metavar="NAME", multiple=True, help="Remove this pick point. Repeatable.")
@click.option("--drop-gauge", metavar="NAME", multiple=True, help="Remove this gauge. Repeatable.")
@click.option("--drop-example", type=int, metavar="N", multiple=True, help="Remove this example. Repeatable.")
@click.option(
    "--reset",
    type=click.Choice(list(_RESET_VALUES), case_sensitive=False),
    metavar="SETTING",
    multiple=True,
    help=f"Go back to the default of one of these: {', '.join(_RESET_VALUES)}. Repeatable.",
)
@json_option
def command(library: Path, name: str, as_json: bool, **given: Any) -> None:
    """Change a model's settings, or list them with its examples.

    What is not named stays as it is. A pick point or gauge is added, or replaces the one of the same name.
    A view's origin and pick points are in the pixels of the picture that its first example was taken from.
    """
    from lineament.library.edits import first_example_of
    from lineament.library.library import Library

    models = Library(library)
    revision = models.revision(name)
    with console.compile_progress():
        view = given["view"] or 0
        example = first_example_of(view, models.view_examples(name)) if view else 0
        if edits := _edits(models.lesson(name), view, example, given):
            if warning := models.edit(name, revision=revision, **edits).warning:
                console.warn(warning)
            click.echo(f"Changed {name!r} in {library}.", err=True)
        settings, examples = _settings(models.lesson(name), models.view_examples(name)), models.examples(name)
    if as_json:
        click.echo(json.dumps({"name": name, **settings, "examples": [each._asdict() for each in examples]}))
        return
    rows = _setting_rows({key: value for key, value in settings.items() if key != "further_views"})
    for number, view_settings in settings.get("further_views", {}).items():
        rows += [(f"view {number} {key}", text) for key, text in _setting_rows(view_settings)]
    console.print_table(("setting", "value"), rows, "<<")
    click.echo()
    console.print_table(("example", "shows", "taken from"), map(_example_row, examples), "><<")


def _edits(lesson: Lesson, view: int, example: int, given: dict[str, Any]) -> Edits:
    """Return the changes that the command's options ask for, given the chosen view and its first example."""
    from lineament.model.criteria import parse_gauges
    from lineament.model.pick_points import parse_picks

    edits = {key.replace("-", "_"): _RESET_VALUES[key] for key in given["reset"]}
    values = {key: given[key] for key in (*_MATCH_KEYS, "origin", "mask", "px_per_mm", "tolerance")}
    values |= {"height_mm": given["height"], "drop_examples": given["drop_example"] or None}
    edits |= {key: value for key, value in values.items() if value is not None}
    if given["picks"] or given["drop_pick"]:
        earlier_picks = edits.get("picks", lesson.traits.picks_of(example))
        edits["picks"] = _merged(earlier_picks, parse_picks(given["picks"]), given["drop_pick"], "pick point")
    if (gauges := given_gauges(given)) or given["drop_gauge"]:
        earlier_gauges = edits.get("gauges", lesson.traits.gauges)
        edits["gauges"] = _merged(earlier_gauges, parse_gauges(gauges), given["drop_gauge"], "gauge")
    if view and (first_view_only := edits.keys() & {"mask", "tolerance", "gauges"}):
        raise LineamentError(f"only view 0 takes --{min(first_view_only)}: leave out --view")
    if view and (of_view := {key: edits.pop(key) for key in ("origin", "picks") if key in edits}):
        edits["further_views"] = {view: of_view}
    return cast("Edits", edits)


def _merged(earlier: Iterable[Named], added: Iterable[Named], dropped: Iterable[str], noun: str) -> list[str]:
    """Return the texts of the earlier items without the dropped ones. An added one replaces its namesake."""
    by_name = {item.name: item for item in earlier}
    for name in dict.fromkeys(dropped):
        if by_name.pop(name, None) is None:
            raise LineamentError(f"the model has no {noun} {name!r}")
    return [str(item) for item in (by_name | {item.name: item for item in added}).values()]


def _settings(lesson: Lesson, view_examples: list[int]) -> dict[str, Any]:
    """Return all that can be edited of a model, as plain data."""
    from lineament.library.sources import DrawingSource

    source = lesson.source
    settings = {key: getattr(lesson.options, key) for key in _MATCH_KEYS}
    if isinstance(source, DrawingSource):
        settings |= {"origin": source.shape.anchor, "px_per_mm": source.px_per_mm}
    else:
        settings["origin"] = source.origin
    settings |= json.loads(lesson.traits.to_json())
    settings.pop("example_picks", None)
    views = {
        view: {
            "origin": lesson.examples[example - 1].source.origin,
            "picks": [*map(str, lesson.traits.picks_of(example))],
        }
        for view, example in enumerate(view_examples[1:], 1)
    }
    return settings | ({"further_views": views} if views else {})


def _setting_rows(settings: dict[str, Any]) -> list[tuple[str, str]]:
    return [(key.replace("_", " "), text) for key, value in settings.items() for text in _setting_texts(key, value)]


def _setting_texts(key: str, value: Any) -> list[str]:
    """Return a setting's value as the options take it. A list has one text for each item."""
    if isinstance(value, list):
        return value
    if isinstance(value, tuple):
        return [("," if key == "origin" else ":").join(f"{number:z.8g}" for number in value)]
    if isinstance(value, bool):
        return ["yes" if value else "no"]
    return [] if value is None else [str(value)]


def _example_row(example: ExampleSummary) -> tuple[str, str, str]:
    source = "region {},{},{},{}".format(*example.roi) if example.roi else "drawing"
    shows = "counter-example" if example.view is None else f"view {example.view}"
    return str(example.number), shows, source + ", masked" * example.masked
