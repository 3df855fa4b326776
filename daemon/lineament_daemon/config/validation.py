"""Builds a settings record from nested maps, and refuses unknown keys and wrong types."""

from __future__ import annotations

import json
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from lineament.errors import LineamentError

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import ErrorDetails

Record = TypeVar("Record")

_MAX_REPORTED_ERRORS = 5  # A message names at most this many mistakes.


def validate(kind: type[Record], tables: object) -> Record:
    """Return the dataclass `kind` with the values of `tables`, or raise LineamentError."""
    from pydantic import ValidationError

    try:
        # Strict validation of JSON accepts a list for a tuple and a string for a path, but not `true` for a number.
        text = json.dumps([tables], default=lambda value: sorted(value) if isinstance(value, frozenset) else str(value))
        record: Record = _validator(kind).validate_json(text)[0]  # type: ignore[arg-type]
    except ValidationError as error:
        raise LineamentError("; ".join(map(_describe_error, error.errors()[:_MAX_REPORTED_ERRORS]))) from None
    except (TypeError, RecursionError):
        raise LineamentError("the settings are nested too deeply, or have a key that is not a text") from None
    return record


@cache
def _validator(kind: Any) -> TypeAdapter[Any]:
    """Return pydantic's strict validator for a list of one record."""
    from pydantic import ConfigDict, TypeAdapter

    # pydantic accepts these rules only for a container, and applies them to the dataclasses inside it.
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid", strict=True, allow_inf_nan=False))


def _describe_error(error: ErrorDetails) -> str:
    """Return one validation error as text that starts with its dotted key."""
    key = ".".join(map(str, error["loc"][1:]))
    if error["type"] == "unexpected_keyword_argument":
        return f"unknown key {key}"
    return f"{key}: {error['msg'].lower()}"
