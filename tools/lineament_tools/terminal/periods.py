"""The options that choose a period of time. Days and times are local."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from typing import Any

import click

_DAYS_AGO = {"today": 0, "yesterday": 1}
_UNIT_S = {"m": 60, "h": 3600, "d": 86_400}


class Day(click.ParamType[tuple[float, float]]):
    """A day, which becomes the Unix times of its start and its end."""

    name = "DAY"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, float]:
        try:
            day = _parse_day(value)
            return _start_of(day), _start_of(day + timedelta(days=1))
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not today, yesterday or a date such as 2026-03-31", param, ctx)


class Moment(click.ParamType[float]):
    """A point in time, which becomes Unix time."""

    name = "TIME"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = value.strip()
        try:
            if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([mhd])", text, re.IGNORECASE):
                return max(datetime.now().timestamp() - float(ago[1]) * _UNIT_S[ago[2].lower()], 0)
            if re.fullmatch(r"\d\d?:\d\d", text):
                return datetime.combine(date.today(), time.fromisoformat(text.zfill(5))).timestamp()
            if text.lower() in _DAYS_AGO:
                return _start_of(_parse_day(text))
            return datetime.fromisoformat(text).timestamp()
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not a time such as 2026-03-31, '2026-03-31 14:00', 14:00 or 8h", param, ctx)


def _parse_day(text: str) -> date:
    word = text.strip().lower()
    return date.today() - timedelta(days=_DAYS_AGO[word]) if word in _DAYS_AGO else date.fromisoformat(word)


def _start_of(day: date) -> float:
    return datetime.combine(day, time.min).timestamp()
