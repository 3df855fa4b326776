"""Finding a configuration's files and secrets, and reading and setting them in its TOML tables."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

Key: TypeAlias = Sequence[str | int]  # A key leads through tables and lists to one value.

OUTPUT_KEYS = (("state",), ("recorder", "folder"), ("history", "file"))  # The daemon writes to these paths.


def paths_and_secrets(value: object, key: tuple[str | int, ...] = ()) -> Iterator[tuple[Key, Path | None]]:
    """Yield the key of each path in a configuration with that path, and the key of each secret text with None.

    A field is a secret if it is kept out of its record's `repr`.
    """
    if isinstance(value, Path):
        yield key, value
    elif isinstance(value, dict | tuple):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_and_secrets(item, (*key, step))
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if field.repr:
                yield from paths_and_secrets(getattr(value, field.name), (*key, field.name))
            else:
                yield (*key, field.name), None


def value_at(tables: Any, key: Key) -> Any:
    """Return the value that TOML tables have under a key, or None."""
    try:
        for step in key:
            tables = tables[step]
    except (LookupError, TypeError):
        return None
    return tables


def set_value(tables: Any, key: Key, value: object) -> None:
    value_at(tables, key[:-1])[key[-1]] = value


def key_text(key: Key) -> str:
    return ".".join(map(str, key))
