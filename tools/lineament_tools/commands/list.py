"""`lineament list` prints a library's models."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path

import click

from lineament.options import MatchOptions
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import json_option, library_option


@click.command("list")
@library_option
@json_option
def command(library: Path, as_json: bool) -> None:
    """List a library's models, with the options that they were taught with."""
    from lineament.library.store import Store

    models = Store(library).summaries()
    if as_json:
        for model in models:
            fields = model._asdict() | {"findable": bool(model.findable), "options": json.loads(model.options)}
            placing = json.loads(model.placing)
            traits = json.loads(model.traits)
            del fields["placing"], fields["traits"]
            fields |= {key: placing[key] for key in ("size_mm", "px_per_mm") if key in placing} | traits
            click.echo(json.dumps(fields))
        return
    rows = []
    for model in models:
        size_mm = json.loads(model.placing)["size_mm"] if model.kind == "drawing" else None
        size = console.format_size((model.width, model.height), size_mm)
        notes = _notes(model.kind, model.options, model.traits, model.findable)
        rows.append((model.name, model.kind, size, str(model.symmetry), notes))
    console.print_table(("model", "source", "size", "symmetry", "notes"), rows, "<<>><")


@cache
def _notes(kind: str, options: str, traits: str, findable: bool) -> str:
    """Describe a model's traits and its options that differ from the defaults. Both are given as JSON."""
    notes = [] if findable else ["too few edges"]
    defaults = MatchOptions(polarity="any" if kind == "drawing" else "taught")
    for key, value in json.loads(options).items():
        if isinstance(value, list):
            if tuple(value) != getattr(defaults, key, None):
                notes.append("{} {:g}:{:g}".format(key, *value))
        elif key not in ("inspected", "height_mm") and value != getattr(defaults, key, None):
            notes.append(key if value is True else f"{key} {value}")
    for key, value in json.loads(traits).items():
        if isinstance(value, list):
            notes.append(f"{key} {' '.join(text.rpartition('=')[0] for text in value)}")
        else:
            notes.append(f"height {value:g}mm" if key == "height_mm" else f"{key} {value}")
    return ", ".join(notes)
