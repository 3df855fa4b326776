"""Converts a published result back into typed records."""

from __future__ import annotations

from dataclasses import dataclass, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from lineament.records import Detection, Result
from lineament_daemon.protocol import Map

_OPTIONAL = ("error", "encoder", "recipe")  # A message has these keys only when they have a value.


@dataclass(frozen=True, slots=True)
class Report(Result):
    """A search's result, and the frame that it belongs to."""

    camera: str | None = None
    seq: int | None = None
    time_ns: int | None = None
    status: Literal["ok", "error"] = "ok"
    error: str | None = None
    dropped: int = 0
    latency_ms: float = 0.0
    encoder: int | None = None
    recipe: str | None = None

    @classmethod
    def from_map(cls, message: Map) -> Report:
        """Build a report from a result message. Keys that this release does not know are ignored."""
        report: Report = _convert(cls, message)
        return report

    def as_map(self) -> Map:
        """Return the report as a result message."""
        result_map = Result(**{name: getattr(self, name) for name in _field_types(Result)}).as_map()
        fields = {name: getattr(self, name) for name in self.__slots__}
        return result_map | {
            name: value for name, value in fields.items() if value is not None or name not in _OPTIONAL
        }


@dataclass(frozen=True, slots=True)
class TakenPart(Detection):
    """A part from the queue. Its pose holds for the frame with this time and this encoder count."""

    time_ns: int | None = None
    encoder: int | None = None
    recipe: str | None = None

    @classmethod
    def from_map(cls, message: Map) -> TakenPart:
        part: TakenPart = _convert(cls, message)
        return part


_field_types = cache(get_type_hints)


@cache
def _optional_field_defaults(kind: type) -> dict[str, None]:
    """Return None for each optional field of a record type, because a message omits the keys whose value is None."""
    return {name: None for name, hint in _field_types(kind).items() if NoneType in get_args(hint)}


def _convert(kind: Any, value: Any) -> Any:
    """Convert a message's value to the annotated type `kind`: lists become tuples, and maps become dataclasses."""
    if not isinstance(value, list | dict):
        return value
    if get_origin(kind) in (UnionType, Union):
        kind = get_args(kind)[0]  # The union's other member is None.
    if isinstance(value, list):
        return tuple(_convert(get_args(kind)[0], item) for item in value)
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return value
    field_types = _field_types(kind)
    items = (("passed" if key == "pass" else key, item) for key, item in value.items())
    return kind(
        **_optional_field_defaults(kind)
        | {name: _convert(field_types[name], item) for name, item in items if name in field_types}
    )
