"""`lineament list` prints a library's models."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

import click

from lineament.errors import LineamentError
from lineament.library.rows import ModelSummary
from lineament.options import MatchOptions
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import json_option, library_option


@click.command("list")
@library_option
@json_option
def command(library: Path, as_json: bool) -> None:
    """List a library's models and their settings."""
    from lineament.library.store import Store

    store = Store(library)
    models, damaged = store.summaries()
    if as_json:
        for model in models:
            click.echo(json.dumps(_as_map(model)))
    else:
        columns = ("model", "source", "size", "symmetry", "examples", "views", "notes")
        console.print_table(columns, map(_as_row, models), "<<>>>><")
    if damaged:
        others = f" (and {console.format_count(len(damaged) - 1, 'more model')})" * (len(damaged) > 1)
        raise LineamentError(f"{store.damaged_error(damaged[0])}{others}")


def _as_map(model: ModelSummary) -> dict[str, Any]:
    """Return a model's fields for JSON."""
    fields = model._asdict() | {"findable": bool(model.findable), "options": json.loads(model.options)}
    placing, traits = json.loads(model.placing), json.loads(model.traits)
    del fields["placing"], fields["traits"]
    return {**fields, **{key: placing[key] for key in ("size_mm", "px_per_mm") if key in placing}, **traits}


def _as_row(model: ModelSummary) -> tuple[str, ...]:
    """Return a model's cells for the table."""
    size_mm = json.loads(model.placing)["size_mm"] if model.kind == "drawing" else None
    size = console.format_size((model.width, model.height), size_mm)
    notes = _notes(model.kind, model.options, model.traits, model.findable, model.counter_examples)
    return model.name, model.kind, size, str(model.symmetry), str(model.examples), str(model.views), notes


@cache
def _notes(kind: str, options: str, traits: str, findable: bool, counter_examples: int) -> str:
    """Describe a model's traits and its options that differ from the defaults. Both are given as JSON."""
    notes = [] if findable else ["too few edges"]
    if counter_examples:
        notes.append(console.format_count(counter_examples, "counter-example"))
    defaults = MatchOptions(polarity="any" if kind == "drawing" else "taught")
    for key, value in json.loads(options).items():
        if isinstance(value, list):
            if tuple(value) != getattr(defaults, key, None):
                notes.append("{} {:g}:{:g}".format(key, *value))
        elif key == "colour":
            notes += [] if value else ["ignores colour"]
        elif key not in ("inspected", "height_mm") and value != getattr(defaults, key, None):
            notes.append(key if value is True else f"{key.replace('_', ' ')} {value}")
    for key, value in json.loads(traits).items():
        if key == "example_picks":
            notes.append(f"picks in {console.format_count(len(value), 'further view')}")
        elif isinstance(value, list):
            notes.append(f"{key} {' '.join(text.rpartition('=')[0] for text in value)}")
        else:
            notes.append(f"height {value:g}mm" if key == "height_mm" else f"{key} {value}")
    return ", ".join(notes)
