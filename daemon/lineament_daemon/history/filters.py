"""Turns the filters of a request into an SQL condition on the table `records`."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import get_args

from lineament.errors import LineamentError
from lineament_daemon.config.history import RecordKind
from lineament_daemon.control.requests import Request
from lineament_daemon.history.file import FAILED

DEFAULT_PERIOD_S = 86_400  # A request without `since` covers this time.
MAX_TIME_S = 32_503_680_000  # This is the year 3000. A larger time was given in another unit than seconds.
_TEXT_FILTERS = ("kind", "camera", "recipe", "serial", "model")


@dataclass(frozen=True)
class RecordFilter:
    """Selects records by their period, by the exact values of some columns, and by failure."""

    since_ms: int
    until_ms: int  # This time is no longer included.
    columns: dict[str, str]
    only_failed: bool = False

    @classmethod
    def read(cls, request: Request) -> RecordFilter:
        """Return the filter of a request. A serial number without `since` is looked for in the whole history."""
        columns = {key: value for key in _TEXT_FILTERS if (value := request.text(key)) is not None}
        if columns.get("kind") not in (None, *get_args(RecordKind)):
            raise LineamentError(f"kind must be {' or '.join(get_args(RecordKind))}")
        since, until = (request.number(key, 0, MAX_TIME_S) for key in ("since", "until"))
        if until is None:
            until = max(time.time(), since or 0) + 0.001
        if since is None:
            since = 0 if "serial" in columns else max(until - DEFAULT_PERIOD_S, 0)
        if since > until:
            raise LineamentError("since must not be later than until")
        return cls(round(since * 1000), round(until * 1000), columns, request.flag("failed"))

    @property
    def condition(self) -> str:
        """Return the SQL condition, whose named parameters are in `parameters`."""
        terms = ["time_ms >= :since_ms", "time_ms < :until_ms", *(f"records.{key} = :{key}" for key in self.columns)]
        return " AND ".join([*terms, FAILED] if self.only_failed else terms)

    @property
    def parameters(self) -> dict[str, object]:
        return {"since_ms": self.since_ms, "until_ms": self.until_ms, **self.columns}


def read_cursor(request: Request, min_numbers: int) -> list[int] | None:
    """Return the numbers in a request's `cursor`, which `format_cursor` made for an earlier reply."""
    if (text := request.text("cursor")) is None:
        return None
    words = text.split(":")
    if len(words) < min_numbers or not all(word.isdecimal() and len(word) < len(str(2**63)) for word in words):
        raise LineamentError("cursor must come from the previous reply")
    return list(map(int, words))


def format_cursor(*numbers: int) -> str:
    return ":".join(map(str, numbers))
