"""Makes the daemon's settings from a TOML file and the command line's flags."""

from __future__ import annotations

import dataclasses
import json
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_type_hints

from lineament.errors import LineamentError
from lineament_daemon.config.settings import Config
from lineament_daemon.protocol import Map

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails

MAX_FILE_BYTES = 4 << 20


def load_config(file: Path | None, flags: Mapping[str, Any]) -> Config:
    """`flags` is nested like the file, and wins over it. Paths in the file are taken from its folder."""
    if file is None:
        if "library" not in flags:
            raise LineamentError("no library is named: give --library FILE or --config FILE")
        return cast(Config, _built(Config, flags))
    try:
        tables = _merged(_read(file), flags)
        if isinstance(cameras := tables.get("cameras"), dict):
            tables["cameras"] = {name: _merged(tables.get("defaults", {}), own) for name, own in cameras.items()}
        return cast(Config, _anchored(_validated(tables), file.absolute().parent))
    except LineamentError as error:
        raise LineamentError(f"{file}: {error}") from None


def _read(file: Path) -> Map:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise LineamentError(f"a configuration may hold at most {MAX_FILE_BYTES >> 20} MB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise LineamentError(error.strerror) from None
    except (ValueError, RecursionError) as error:
        raise LineamentError(f"not TOML in UTF-8: {error}") from None


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, Mapping) and isinstance(over, Mapping)):
        return over
    # The expected counts are one value: a camera's replace the defaults', and do not add to them.
    return {**under, **{key: item if key == "expect" else _merged(under.get(key), item) for key, item in over.items()}}


def _built(kind: Any, value: Any) -> Any:
    """Flags are typed already, so a start without a file saves pydantic's time and memory."""
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return value
    kinds = get_type_hints(kind)
    return kind(**{key: _built(kinds[key], item) for key, item in value.items()})


@cache
def _validator() -> TypeAdapter[list[Config]]:
    from pydantic import ConfigDict, TypeAdapter

    # pydantic takes these rules for a container only, and hands them down to the records in it.
    return TypeAdapter(list[Config], config=ConfigDict(extra="forbid", strict=True, allow_inf_nan=False))


def _validated(tables: Map) -> Config:
    from pydantic import ValidationError

    # Strict checking of JSON lets a list be a tuple and a text a path, but not `true` a number.
    text = json.dumps([tables], default=lambda value: sorted(value) if isinstance(value, frozenset) else str(value))
    try:
        return _validator().validate_json(text)[0]
    except ValidationError as error:
        raise LineamentError("; ".join(map(_complaint, error.errors()[:5]))) from None


def _complaint(error: ErrorDetails) -> str:
    key = ".".join(map(str, error["loc"][1:]))
    if error["type"] == "unexpected_keyword_argument":
        return f"unknown key {key}"
    return f"{key}: {error['msg'].lower()}"


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        return folder / value
    if isinstance(value, tuple):
        return tuple(_anchored(item, folder) for item in value)
    if isinstance(value, dict):
        return {key: _anchored(item, folder) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return dataclasses.replace(value, **{name: _anchored(getattr(value, name), folder) for name in names})
    return value
