"""Reads the arguments of a control request."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from lineament.errors import LineamentError


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


class Request:
    """Each getter gives None for a key that is absent or nil, and refuses a value of another kind."""

    def __init__(self, fields: Mapping[Any, Any]) -> None:
        self._fields = fields
        self._asked = {"op", "id"}

    def text(self, key: str) -> str | None:
        value: str | None = self._get(key, "a text", lambda value: isinstance(value, str))
        return value

    def blob(self, key: str) -> bytes | None:
        value: bytes | None = self._get(key, "bytes", lambda value: isinstance(value, bytes))
        return value

    def flag(self, key: str) -> bool:
        return bool(self._get(key, "true or false", lambda value: isinstance(value, bool)))

    def number(self, key: str, low: float, high: float) -> float | None:
        wanted = f"a number from {low} to {high}"
        value: float | None = self._get(key, wanted, lambda value: _is_number(value) and low <= value <= high)
        return value

    def texts(self, key: str) -> list[str] | None:
        value: list[str] | None = self._get(
            key, "a list of texts", lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value)
        )
        return value

    def numbers(self, key: str, count: int) -> tuple[Any, ...] | None:
        def fits(value: Any) -> bool:
            return isinstance(value, list) and len(value) == count and all(map(_is_number, value))

        value = self._get(key, f"a list of {count} numbers", fits)
        return None if value is None else tuple(value)

    def refuse_other_keys(self) -> None:
        """For a request that changes something, where a misspelt key must not pass unseen."""
        for key in self._fields.keys() - self._asked:
            raise LineamentError(f"unknown key {key!r:.60}")

    def _get(self, key: str, wanted: str, fits: Callable[[Any], bool]) -> Any:
        self._asked.add(key)
        value = self._fields.get(key)
        if value is not None and not fits(value):
            raise LineamentError(f"{key} must be {wanted}")
        return value
