"""The numbers by which controllers know models."""

from __future__ import annotations

import re
from collections.abc import Mapping

from lineament_daemon.config.gateways import MAX_MODEL_NUMBER


def number_in(text: str) -> int | None:
    """The number that a text spells in the plain way, so that no two texts spell the same one."""
    return int(text) if re.fullmatch("[1-9][0-9]{0,4}", text) and int(text) <= MAX_MODEL_NUMBER else None


def number_of(model: str, numbers: Mapping[str, int]) -> int:
    """The configured number, or else a name that is a free number itself, or else 0."""
    if model in numbers:
        return numbers[model]
    own = number_in(model)
    return 0 if own is None or own in numbers.values() else own


def model_of(word: str, numbers: Mapping[str, int]) -> str:
    """The name of the model that a number or a name stands for."""
    wanted = number_in(word)
    return next((name for name, number in numbers.items() if number == wanted), word)
