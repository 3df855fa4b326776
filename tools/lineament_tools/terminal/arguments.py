"""Options and value types that several commands share."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import click

from lineament.errors import LineamentError
from lineament.inspection.verdict import parse_expected
from lineament.options import DEFAULT_MIN_CONFIDENCE, Job, Order, SearchOptions
from lineament.records import Method

# The path is not checked here, because the code that opens it gives a better message.
PATH = click.Path(path_type=Path, readable=False)


class NumberTuple(click.ParamType[tuple[Any, ...]]):
    """An option's value that is a fixed count of numbers, written like `form`: "X,Y" or "MIN:MAX"."""

    def __init__(self, form: str, number: type[int] | type[float] = float) -> None:
        self.name = form
        self._number_type = number
        self._count = len(re.split("[,:x]", form))
        # In a range, a comma can only be a decimal separator.
        self._is_range = ":" in form

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[Any, ...]:
        if isinstance(value, tuple):
            return value
        text = value.strip("()[] ").replace("\N{MINUS SIGN}", "-")
        words = text.replace(",", ".").split(":") if self._is_range else re.split(r"\s*[,;xX×]\s*|\s+", text)
        try:
            numbers = tuple(map(self._number_type, words))
        except ValueError:
            numbers = ()
        if len(numbers) != self._count or not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not {self.name}{' in whole numbers' * (self._number_type is int)}", param, ctx)
        return numbers


class NumberRange(click.FloatRange):
    """A range of floats that refuses "nan", which click's own range accepts."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value!r} is not a number", param, ctx)
        return number


def _only_value(context: click.Context, parameter: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Return an option's value, or None if it was not given. Refuse two different values."""
    if len(set(values)) > 1:
        raise click.UsageError(f"{parameter.opts[0]} can be given only once", context)
    return values[0] if values else None


# click's own options keep the last of several values, and say nothing of the others.
single_option = functools.partial(click.option, multiple=True, callback=_only_value)

BOX = NumberTuple("X,Y,W,H", int)
POINT = NumberTuple("X,Y")
RANGE = NumberTuple("MIN:MAX")

library_option = single_option("--library", type=PATH, required=True, metavar="FILE", help="The library of models.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print lines of JSON in place of a table.")

calibration_option = single_option("--calibration", type=PATH, metavar="FILE", help="The camera's calibration.")
scale_option = single_option(
    "--px-per-mm", type=float, metavar="F", help="The scale of drawings, when no calibration gives it."
)

recipe_option = single_option("--recipe", metavar="NAME", help="Search as this recipe of the library does.")
workers_option = single_option(
    "--workers", type=click.IntRange(1), metavar="N", help="Search this many at once.  [default: one for each core]"
)
cluster_option = single_option("--cluster", metavar="ADDRESS", help="Search on the workers of this Dask scheduler.")

_JOB_OPTIONS = (
    click.option("--expect", metavar="MODEL[=N]", multiple=True, help="Parts that a frame needs to pass. Repeatable."),
    single_option(
        "--order",
        type=click.Choice(get_args(Order), case_sensitive=False),
        help="With 'pick', parts that a robot may take come first.  [default: score]",
    ),
    single_option("--wrist", "wrist_deg", type=float, metavar="DEG", help="The gripper's rest angle.  [default: 0]"),
)
_SEARCH_OPTIONS = (
    single_option(
        "--method", type=click.Choice(get_args(Method), case_sensitive=False), help="How to search.  [default: auto]"
    ),
    single_option("--region", type=BOX, help="Report only parts whose centre lies here."),
    click.option("--model", "models", metavar="NAME", multiple=True, help="Report only this model. Repeatable."),
    single_option("--max-detections", type=int, metavar="N", help="Report at most the N best parts."),
    single_option("--min-score", type=float, metavar="0..1", help="The minimum score to report."),
    single_option("--min-visible", type=float, metavar="0..1", help="The share of an outline that must be visible."),
    single_option(
        "--min-confidence",
        type=float,
        metavar="0..1",
        help=f"The confidence that a part needs to be reported.  [default: {DEFAULT_MIN_CONFIDENCE}]",
    ),
    single_option("--budget-ms", type=float, metavar="MS", help="Cut a search short after this time."),
)


def with_options(options: Sequence[Callable[..., Any]], command: Callable[..., Any]) -> Callable[..., Any]:
    """Apply click options to a command as if they stood above it as decorators, in the given order."""
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _pop_given_fields(record: type[SearchOptions | Job], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Remove the record's fields from `kwargs`, and return those that the user gave."""
    values = {field.name: kwargs.pop(field.name, None) for field in fields(record)}
    return {name: value for name, value in values.items() if value is not None}


def search_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the search options. The command gets those that were given as `search`, a dict of SearchOptions' fields."""

    @functools.wraps(command)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        kwargs["models"] = frozenset(kwargs["models"]) or None
        search = _pop_given_fields(SearchOptions, kwargs)
        SearchOptions(**search)  # refuse bad values before any slow work
        return command(*args, search=search, **kwargs)

    return with_options(_SEARCH_OPTIONS, wrapper)


def job_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the job options. The command gets those that were given as `job`, a dict of Job's fields."""

    @functools.wraps(command)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        kwargs["expect"] = parse_expected(kwargs["expect"]) or None
        job = _pop_given_fields(Job, kwargs)
        return command(*args, job=job, **kwargs)

    return with_options(_JOB_OPTIONS, wrapper)


def expand_folders(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Return the paths, with each folder replaced by the files below it that have these suffixes and are not hidden."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in suffixes
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
            and file.is_file()
        ]
        if not inside:
            raise LineamentError(f"the folder {path} holds no {', '.join(sorted(suffixes))} file")
        files += inside
    return files


def check_output_file(option: str, out: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse an output file before any slow work, if its folder is missing or it is one of the inputs."""
    if out and not out.parent.is_dir():
        raise LineamentError(f"cannot write {out}: its folder does not exist")
    if out and out.exists() and any(each and each.exists() and out.samefile(each) for each in inputs):
        raise LineamentError(f"{option} would overwrite {out}")
