"""Reads the arguments of a control request."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from lineament.errors import LineamentError

Value = TypeVar("Value")


def _is_number(value: object) -> bool:
    """Return whether the value is a finite int or float, and not a bool."""
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _are_numbers(value: object, count: int) -> bool:
    return isinstance(value, list) and len(value) == count and all(map(_is_number, value))


def _is_whole(value: Any, low: int, high: int) -> bool:
    return _is_number(value) and value == int(value) and low <= value <= high


class Request:
    """The fields of one request. A getter returns None for an absent or nil key, and refuses a wrong type."""

    def __init__(self, fields: Mapping[Any, Any], controller: str | None = None) -> None:
        self.controller = controller  # This identifies the robot or PLC that has sent the request through a gateway.
        self._fields = fields
        self._known_keys = {"op", "id"}

    @property
    def id(self) -> int | str | None:
        """The id that the reply echoes, if the request has one."""
        value = self._fields.get("id")
        return value if isinstance(value, int | str) else None

    def has(self, key: str) -> bool:
        """Return whether the request has this key, even with the value nil."""
        return key in self._fields

    def text(self, key: str) -> str | None:
        return self._get(key, str, "a text")

    def blob(self, key: str) -> bytes | None:
        return self._get(key, bytes, "bytes")

    def flag(self, key: str) -> bool:
        """Return a boolean field. An absent key counts as false."""
        return bool(self._get(key, bool, "true or false"))

    def table(self, key: str) -> dict[str, Any] | None:
        return self._get(key, dict, "a map")

    def number(self, key: str, low: float, high: float) -> float | None:
        """Return a number that must lie between `low` and `high`."""
        expected = f"a number from {low} to {high}"
        value = self._get(key, object, expected, lambda value: _is_number(value) and low <= value <= high)
        return cast(float | None, value)

    def whole_number(self, key: str, low: int, high: int) -> int | None:
        """Return a whole number that must lie between `low` and `high`."""
        value: Any = self._get(key, object, f"a whole number from {low} to {high}", lambda v: _is_whole(v, low, high))
        return None if value is None else int(value)

    def text_or_number(self, key: str) -> str | float | None:
        value = self._get(key, object, "a text or a number", lambda value: isinstance(value, str) or _is_number(value))
        return cast(str | float | None, value)

    def texts(self, key: str) -> list[str] | None:
        return self._list(key, "texts", lambda item: isinstance(item, str))

    def tables(self, key: str) -> list[dict[str, Any]] | None:
        return self._list(key, "maps", lambda item: isinstance(item, dict))

    def whole_numbers(self, key: str, low: int, high: int) -> list[int] | None:
        """Return a list, of any length, of whole numbers between `low` and `high`."""
        value = self._list(key, f"whole numbers from {low} to {high}", lambda item: _is_whole(item, low, high))
        return None if value is None else list(map(int, value))

    def numbers(self, key: str, count: int) -> tuple[Any, ...] | None:
        """Return a list of exactly `count` numbers as a tuple."""
        value = self._get(key, list, f"a list of {count} numbers", lambda value: _are_numbers(value, count))
        return None if value is None else tuple(value)

    def points(self, key: str) -> list[complex] | None:
        """Return a list of pairs of x and y, each as x + iy."""
        value = self._list(key, "[x, y]", lambda item: _are_numbers(item, 2))
        return None if value is None else [complex(*each) for each in value]

    def refuse_other_keys(self) -> None:
        """Raise LineamentError if the request has a key that no getter has read.

        A request that changes something calls this, so that a misspelt key is not ignored.
        """
        for key in self._fields.keys() - self._known_keys:
            raise LineamentError(f"unknown key {key!r:.60}")

    def _list(self, key: str, items: str, is_valid: Callable[[Any], bool]) -> list[Any] | None:
        return self._get(key, list, f"a list of {items}", lambda value: all(map(is_valid, value)))

    def _get(
        self, key: str, kind: type[Value], expected: str, is_valid: Callable[[Any], bool] = lambda _: True
    ) -> Value | None:
        """Return the key's value, and mark the key as known. `expected` describes a valid value for the error."""
        self._known_keys.add(key)
        value = self._fields.get(key)
        if value is None or (isinstance(value, kind) and is_valid(value)):
            return value
        raise LineamentError(f"{key} must be {expected}")
