"""Builds the daemon's settings from a TOML file and the command-line options."""

from __future__ import annotations

import dataclasses
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast, get_type_hints

from lineament.errors import LineamentError
from lineament_daemon.config.settings import Config
from lineament_daemon.config.validation import validate
from lineament_daemon.protocol import Map

MAX_FILE_BYTES = 4 << 20  # A larger configuration file is refused.


def load_config(file: Path | None, flags: Mapping[str, Any]) -> Config:
    """Return the validated configuration from an optional file and the command-line options.

    `flags` is nested like the file, and overrides it. Relative paths in the file start at the file's folder.
    """
    if file is None:
        if "library" not in flags:
            raise LineamentError("no library is named: give --library FILE or --config FILE")
        return cast(Config, _build_from_flags(Config, flags))
    try:
        tables = _merge(read_toml(file), flags)
        if isinstance(cameras := tables.get("cameras"), dict):
            tables["cameras"] = {name: _merge(tables.get("defaults", {}), own) for name, own in cameras.items()}
        return cast(Config, _resolve_paths(validate(Config, tables), file.absolute().parent))
    except LineamentError as error:
        raise LineamentError(f"{file}: {error}") from None


def read_toml(file: Path) -> Map:
    """Return a configuration file's tables, without checking their keys."""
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


def _merge(base: Any, override: Any) -> Any:
    """Return the nested table `base` with the values of `override` laid over it."""
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return override
    # The expected counts are one value: a camera's replace the defaults', and do not add to them.
    return {**base, **{key: item if key == "expect" else _merge(base.get(key), item) for key, item in override.items()}}


def _build_from_flags(kind: Any, value: Any) -> Any:
    """Build the dataclass `kind` from nested options. They are typed already, which saves importing pydantic."""
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return value
    field_types = get_type_hints(kind)
    return kind(**{key: _build_from_flags(field_types[key], item) for key, item in value.items()})


def _resolve_paths(value: Any, folder: Path) -> Any:
    """Return a copy of the value in which every relative path, at any depth, starts at `folder`."""
    if isinstance(value, Path):
        return folder / value
    if isinstance(value, tuple):
        return tuple(_resolve_paths(item, folder) for item in value)
    if isinstance(value, dict):
        return {key: _resolve_paths(item, folder) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return dataclasses.replace(value, **{name: _resolve_paths(getattr(value, name), folder) for name in names})
    return value
