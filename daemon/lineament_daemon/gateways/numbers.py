"""Converts between model names and the numbers by which controllers know the models."""

from __future__ import annotations

from collections.abc import Mapping

from lineament_daemon.config.gateways import parse_number


def model_number(model: str, numbers: Mapping[str, int]) -> int:
    """Return a model's configured number. Otherwise return its name if that is an unused number, and otherwise 0."""
    if model in numbers:
        return numbers[model]
    name_as_number = parse_number(model)
    return 0 if name_as_number is None or name_as_number in numbers.values() else name_as_number


def model_name(word: str, numbers: Mapping[str, int]) -> str:
    """Return the name of the model that a controller's word stands for. The word is a number or a name."""
    wanted = parse_number(word)
    return next((name for name, number in numbers.items() if number == wanted), word)
