"""Reads the arguments of a control request."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from lineament.errors import LineamentError


def _is_number(value: object) -> bool:
    """Return whether the value is a finite int or float, and not a bool."""
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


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
        value: str | None = self._get(key, "a text", lambda value: isinstance(value, str))
        return value

    def blob(self, key: str) -> bytes | None:
        value: bytes | None = self._get(key, "bytes", lambda value: isinstance(value, bytes))
        return value

    def flag(self, key: str) -> bool:
        """Return a boolean field. An absent key counts as false."""
        return bool(self._get(key, "true or false", lambda value: isinstance(value, bool)))

    def number(self, key: str, low: float, high: float) -> float | None:
        """Return a number that must lie between `low` and `high`."""
        expected = f"a number from {low} to {high}"
        value: float | None = self._get(key, expected, lambda value: _is_number(value) and low <= value <= high)
        return value

    def texts(self, key: str) -> list[str] | None:
        value: list[str] | None = self._get(
            key, "a list of texts", lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value)
        )
        return value

    def numbers(self, key: str, count: int) -> tuple[Any, ...] | None:
        """Return a list of exactly `count` numbers as a tuple."""

        def is_valid(value: Any) -> bool:
            return isinstance(value, list) and len(value) == count and all(map(_is_number, value))

        value = self._get(key, f"a list of {count} numbers", is_valid)
        return None if value is None else tuple(value)

    def whole_number(self, key: str, low: int, high: int) -> int | None:
        """Return a whole number that must lie between `low` and `high`."""
        expected = f"a whole number from {low} to {high}"
        value: int | None = self._get(key, expected, lambda value: _is_whole(value, low, high))
        return None if value is None else int(value)

    def whole_numbers(self, key: str, low: int, high: int) -> list[int] | None:
        """Return a list, of any length, of whole numbers between `low` and `high`."""

        def is_valid(value: Any) -> bool:
            return isinstance(value, list) and all(_is_whole(each, low, high) for each in value)

        value = self._get(key, f"a list of whole numbers from {low} to {high}", is_valid)
        return None if value is None else list(map(int, value))

    def points(self, key: str) -> list[complex] | None:
        """Return a list of pairs of x and y, each as x + iy."""

        def is_point(value: Any) -> bool:
            return isinstance(value, list) and len(value) == 2 and all(map(_is_number, value))

        value = self._get(key, "a list of [x, y]", lambda value: isinstance(value, list) and all(map(is_point, value)))
        return None if value is None else [complex(*each) for each in value]

    def text_or_number(self, key: str) -> str | float | None:
        value: str | float | None = self._get(
            key, "a text or a number", lambda value: isinstance(value, str) or _is_number(value)
        )
        return value

    def table(self, key: str) -> dict[str, Any] | None:
        value: dict[str, Any] | None = self._get(key, "a map", lambda value: isinstance(value, dict))
        return value

    def tables(self, key: str) -> list[dict[str, Any]] | None:
        value: list[dict[str, Any]] | None = self._get(
            key, "a list of maps", lambda value: isinstance(value, list) and all(isinstance(v, dict) for v in value)
        )
        return value

    def refuse_other_keys(self) -> None:
        """Raise LineamentError if the request has a key that no getter has read.

        A request that changes something calls this, so that a misspelt key is not ignored.
        """
        for key in self._fields.keys() - self._known_keys:
            raise LineamentError(f"unknown key {key!r:.60}")

    def _get(self, key: str, expected: str, is_valid: Callable[[Any], bool]) -> Any:
        """Return the key's value, and mark the key as known.

        `expected` describes a valid value for the error message.
        """
        self._known_keys.add(key)
        value = self._fields.get(key)
        if value is not None and not is_valid(value):
            raise LineamentError(f"{key} must be {expected}")
        return value
