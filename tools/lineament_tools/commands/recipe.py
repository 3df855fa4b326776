"""`lineament recipe` sets up and switches the recipes of a running daemon."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from lineament.errors import LineamentError
from lineament.options import Face
from lineament_daemon.protocol import Map
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import (
    BOX,
    PATH,
    POINT,
    job_options,
    json_option,
    search_options,
    single_option,
)
from lineament_tools.terminal.daemon_arguments import control_option, key_options, slow_request

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

Ask = Callable[..., Map]

_camera_option = single_option("--camera", metavar="NAME", help="The camera, if the daemon has several.")
_picture_option = single_option(
    "--picture", type=PATH, metavar="FILE", help="Use this and not the camera's last frame."
)


def _asks_daemon(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that reach the daemon. The function gets `ask`, which sends a request."""

    @control_option
    @key_options
    @functools.wraps(function)
    def wrapper(control: str, keys: ClientKeys | None, **options: Any) -> None:
        function(functools.partial(slow_request, control, keys), **options)

    return wrapper


@click.group("recipe")
def command() -> None:
    """Set up and switch the recipes of a running daemon. A recipe holds a camera's settings for one product."""


@command.command("list")
@json_option
@_asks_daemon
def list_recipes(ask: Ask, as_json: bool) -> None:
    """List the recipes, and the cameras that use them."""
    reply = ask("recipes")
    for entry in reply["recipes"]:
        cameras = [camera for camera, name in reply["active"].items() if name == entry["name"]]
        active = f"  (active on {', '.join(cameras)})" if cameras else ""
        click.echo(json.dumps(entry | {"cameras": cameras}) if as_json else _summary(entry) + active)


@command.command()
@click.argument("name")
@_asks_daemon
def show(ask: Ask, name: str) -> None:
    """Print a recipe as JSON, which `save --from` reads."""
    if (table := _table_of(ask, name)) is None:
        raise LineamentError(f"there is no recipe {name!r}")
    click.echo(json.dumps(table, indent=2))


@command.command()
@click.argument("name")
@single_option("--from", "file", type=PATH, metavar="FILE", help="Replace the recipe by this TOML or JSON file.")
@single_option("--number", type=int, metavar="N", help="The number by which a PLC knows the recipe.")
@single_option("--face", type=click.Choice(get_args(Face), case_sensitive=False), help="Offer only such parts.")
@single_option("--pick", metavar="NAME", help="Offer only this pick point.")
@single_option("--clearance", metavar="LENGTH", help="The gap that a part needs around it, such as 2mm.")
@click.option("--zone", "searched", type=(str, BOX), metavar="NAME X,Y,W,H", multiple=True, help="Search here.")
@click.option("--ignore", "ignored", type=(str, BOX), metavar="NAME X,Y,W,H", multiple=True, help="Ignore this.")
@single_option("--reach", metavar="LENGTH", help="How far downstream of the picture's centre a robot reaches.")
@job_options
@search_options
@_asks_daemon
def save(
    ask: Ask,
    name: str,
    file: Path | None,
    number: int | None,
    searched: tuple[tuple[str, tuple[int, ...]], ...],
    ignored: tuple[tuple[str, tuple[int, ...]], ...],
    reach: str | None,
    search: Map,
    job: Map,
) -> None:
    """Create a recipe in the library, or change the given keys of one."""
    from lineament_daemon.config.recipes import RecipeConfig, overlaid
    from lineament_daemon.config.validation import validate

    table = _read_file(file) if file else _table_of(ask, name) or {}
    validate(RecipeConfig, table)
    if searched or ignored:
        job["zones"] = [{"name": zone, "box": box} for zone, box in searched]
        job["zones"] += [{"name": zone, "box": box, "ignore": True} for zone, box in ignored]
    if reach:
        job["conveyor"] = (table.get("job", {}).get("conveyor") or {}) | {"reach": reach}
    if "models" in search:
        search["models"] = sorted(search["models"])
    changes = {"search": search, "job": job} | ({} if number is None else {"number": number})
    table = {key: value for key, value in overlaid(table, changes).items() if value != {}}
    click.echo(_summary(ask("save_recipe", name=name, recipe=table)))


@command.command()
@click.argument("name")
@_asks_daemon
def remove(ask: Ask, name: str) -> None:
    """Remove a recipe from the library, with its empty scene."""
    ask("remove_recipe", name=name)


@command.command()
@click.argument("recipe")
@_camera_option
@_asks_daemon
def switch(ask: Ask, recipe: str, camera: str | None) -> None:
    """Switch a camera to the recipe with this name or number, or with 0 to none."""
    is_number = recipe.isdecimal() and _table_of(ask, recipe) is None
    reply = ask("recipe", camera=camera, **{"number": int(recipe[:9])} if is_number else {"name": recipe})
    if "warning" in reply:
        console.warn(reply["warning"])
    click.echo(f"{reply['camera']}: {reply['name'] or 'no recipe'}")


@command.command("teach-anchor")
@click.argument("name")
@click.option("--model", "models", metavar="NAME", multiple=True, help="The anchor's model. Give two for fiducials.")
@click.option("--at", type=POINT, multiple=True, help="A point on the anchor, in place of --model. Repeatable.")
@single_option("--tolerance", metavar="LENGTH", help="Of the distance between two fiducials.  [default: 3px]")
@_camera_option
@_picture_option
@_asks_daemon
def teach_anchor(
    ask: Ask, name: str, models: tuple[str, ...], at: tuple[Any, ...], tolerance: str | None, **source: Any
) -> None:
    """Make one part, or two fiducial marks, the anchor that zones and slots follow."""
    _teach(ask, "teach_anchor", name=name, models=models or None, at=at or None, tolerance=tolerance, **source)


@command.command("teach-empty")
@click.argument("name")
@click.option("--remove", is_flag=True, help="Forget the empty scene instead.")
@_camera_option
@_picture_option
@_asks_daemon
def teach_empty(ask: Ask, name: str, remove: bool, **source: Any) -> None:
    """Teach how the scene looks without parts, so that pockets and clamps are not reported."""
    _teach(ask, "teach_empty_scene", name=name, **{"remove": True} if remove else source)


@command.command("teach-slots")
@click.argument("name")
@single_option("--tolerance", metavar="LENGTH", help="How far a part may lie from its place.  [default: 10px]")
@single_option("--tolerance-deg", type=float, metavar="DEG", help="How far it may be rotated.  [default: 10]")
@_camera_option
@_picture_option
@_asks_daemon
def teach_slots(ask: Ask, name: str, **options: Any) -> None:
    """Make a slot of each part of a good kit."""
    for slot in _teach(ask, "teach_slots", name=name, **options)["recipe"]["job"]["slots"]:
        click.echo(f"  slot {slot['name']}: {slot['model']} at {slot['x']:.0f},{slot['y']:.0f}, {slot['angle']:.0f}°")


def _teach(ask: Ask, op: str, picture: Path | None = None, **fields: Any) -> Map:
    """Send a request that teaches from a picture file or the camera's last frame, and print the recipe's summary."""
    if picture:
        fields["still"] = ask("upload", filename=picture.name, data=picture.read_bytes())["still"]
    click.echo(_summary(entry := ask(op, **fields)))
    return entry


def _table_of(ask: Ask, name: str) -> Map | None:
    return next((entry["recipe"] for entry in ask("recipes")["recipes"] if entry["name"] == name), None)


def _read_file(file: Path) -> Map:
    from lineament_daemon.config.file import read_toml

    try:
        table: Map = json.loads(file.read_bytes()) if file.suffix.lower() == ".json" else read_toml(file)
    except (LineamentError, ValueError, RecursionError) as error:
        raise LineamentError(f"{file}: {error}") from None
    return table


def _summary(entry: Map) -> str:
    """Describe a recipe in one line."""
    search, job = entry["recipe"].get("search", {}), entry["recipe"].get("job", {})
    facts = [
        ", ".join(search.get("models") or ["all models"]),
        *(f"{len(job[key])} {key}" for key in ("zones", "slots") if job.get(key)),
        *(key for key in ("anchor", "conveyor") if job.get(key)),
        *(["empty scene"] if entry["empty_scene"] else ()),
        *([f"PROBLEM: {entry['problem']}"] if entry["problem"] else ()),
    ]
    return f"{entry['number'] or '-':>5}  {entry['name']}: {'; '.join(facts)}"
