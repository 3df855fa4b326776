"""Inspection criteria: a tolerance and gauges. Each is parsed from, and printed as, one short line of text."""

from __future__ import annotations

import math
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from lineament.errors import LineamentError
from lineament.records import Point

MAX_TOLERANCE_PX = 50.0  # A larger tolerance is refused.
MAX_GAUGES = 200  # A model may have this many gauges.
MAX_GAUGE_FILE_KB = 100  # A larger file of gauges is refused.
MAX_GAUGE_CHARACTERS = 500  # A longer gauge is refused before the regular expressions read it.

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_LENGTH = re.compile(rf"({_NUMBER})\s*(px|mm)?")
_FEATURE = re.compile(rf"(hole|edge)\s*@\s*({_NUMBER})\s*,\s*({_NUMBER})")
_LIMITS = re.compile(rf"({_NUMBER})\s*(px|mm|deg|°)?\s*(:|±|\+-|\+/-)\s*({_NUMBER})\s*(px|mm|deg|°)?")
_FEATURE_COUNTS = {"diameter": 1, "distance": 2, "angle": 2}
_EXAMPLE = "bore=diameter hole@10,30 7.9:8.1mm"


class _HasName(Protocol):
    @property
    def name(self) -> str: ...


Named = TypeVar("Named", bound=_HasName)


def px_per_unit(unit: str, px_per_mm: float | None, what: str) -> float:
    """Return the pixels in one px or mm. `what` names the quantity in the error for mm without a scale."""
    if unit != "mm":
        return 1.0
    if px_per_mm is None:
        raise LineamentError(f"{what} in mm needs a drawing or a calibration; a bare number is pixels")
    return px_per_mm


class Tolerance(NamedTuple):
    """A tolerance is how far an edge may deviate from the model's, to either side."""

    value: float
    unit: str = "px"

    @classmethod
    def parse(cls, text: str) -> Tolerance:
        """Parse a length such as `2` or `0.5mm`."""
        match = _LENGTH.fullmatch(text.strip().lower()[:100])
        if not match or not 0 < float(match[1]) < math.inf:
            raise LineamentError(f"the tolerance must be a positive length such as 2 (pixels) or 0.5mm, not {text!r}")
        return cls(float(match[1]), match[2] or "px")

    def pixels(self, px_per_mm: float | None) -> float:
        """Return the tolerance in pixels, and refuse one that is out of range."""
        pixels = self.value * px_per_unit(self.unit, px_per_mm, "a tolerance")
        if not 0 < pixels <= MAX_TOLERANCE_PX:
            raise LineamentError(f"a tolerance of {self} is {pixels:g} px, outside 0 to {MAX_TOLERANCE_PX:g} px")
        return pixels

    def __str__(self) -> str:
        return f"{self.value:.12g}{self.unit}"


class GaugeFeature(NamedTuple):
    """A gauge measures the hole or edge nearest to a point, in the whole picture's or the drawing's coordinates."""

    kind: str
    near: Point

    def __str__(self) -> str:
        return f"{self.kind}@{self.near[0]:.12g},{self.near[1]:.12g}"


@dataclass(frozen=True, slots=True)
class Gauge:
    """A gauge is a named measurement with its limits."""

    name: str
    kind: str  # This is diameter, distance or angle.
    features: tuple[GaugeFeature, ...]
    low: float
    high: float
    unit: str  # This is px, mm or deg.

    @classmethod
    def parse(cls, text: str) -> Gauge:
        """Parse `NAME=KIND FEATURE [FEATURE] LIMITS`, where the limits are `LOW:HIGH` or `NOMINAL+-SLACK`."""
        name, _, rule = (each.strip() for each in text.rpartition("="))
        if not name or not rule or len(text) > MAX_GAUGE_CHARACTERS:
            raise LineamentError(f"a gauge reads like {_EXAMPLE!r}, not {text[:100]!r}")
        kind, rest = [*rule.lower().split(maxsplit=1), ""][:2]
        features = tuple(GaugeFeature(each, (float(x), float(y))) for each, x, y in _FEATURE.findall(rest))
        limits = _LIMITS.fullmatch(_FEATURE.sub("", rest).strip())

        def refuse(cause: str) -> LineamentError:
            return LineamentError(f"gauge {name!r} {cause}, as in {_EXAMPLE!r}")

        if kind not in _FEATURE_COUNTS:
            raise refuse("must begin with diameter, distance or angle")
        if len(features) != _FEATURE_COUNTS[kind] or (
            kind == "angle" and any(each.kind == "hole" for each in features)
        ):
            wanted = "edge@X,Y" if kind == "angle" else "hole@X,Y or edge@X,Y"
            raise refuse(f"needs {_FEATURE_COUNTS[kind]} of {wanted}")
        if not limits:
            raise refuse("must end in limits, LOW:HIGH or NOMINAL+-SLACK")
        first, second = float(limits[1]), float(limits[4])
        low, high = (first, second) if limits[3] == ":" else (first - second, first + second)
        allowed = ("deg",) if kind == "angle" else ("px", "mm")
        unit, *others = {each.replace("°", "deg") for each in limits.group(2, 5) if each} or allowed[:1]
        if others or unit not in allowed:
            raise refuse(f"needs one unit, {' or '.join(allowed)}")
        if low > high or not all(map(math.isfinite, (low, high, *(xy for each in features for xy in each.near)))):
            raise refuse("needs finite numbers and rising limits")
        return cls(name, kind, features, round(low, 9), round(high, 9), unit)

    def __str__(self) -> str:
        features = " ".join(map(str, self.features))
        return f"{self.name}={self.kind} {features} {self.low:.12g}:{self.high:.12g}{self.unit}"


def distinctly_named(items: Iterable[Named], nouns: str, max_count: int) -> tuple[Named, ...]:
    """Return the items, and refuse repeated names or too many items. `nouns` names the items in the error."""
    by_name: dict[str, Named] = {}
    for item in items:
        if by_name.setdefault(item.name, item) is not item:
            raise LineamentError(f"two {nouns} are named {item.name!r}")
        if len(by_name) > max_count:
            raise LineamentError(f"a model may have at most {max_count} {nouns}")
    return tuple(by_name.values())


def parse_gauges(texts: Iterable[str]) -> tuple[Gauge, ...]:
    """Parse all gauges of one model."""
    return distinctly_named(map(Gauge.parse, texts), "gauges", MAX_GAUGES)


def read_gauges(path: str | Path) -> tuple[Gauge, ...]:
    """Read a TOML file of lines such as `bore = "diameter hole@10,30 7.9:8.1mm"`, optionally under `[gauges]`."""
    try:
        if Path(path).stat().st_size > MAX_GAUGE_FILE_KB << 10:
            raise LineamentError(f"the file is larger than the limit of {MAX_GAUGE_FILE_KB} KB")
        table = tomllib.loads(Path(path).read_text("utf-8-sig"))
        if list(table) == ["gauges"] and isinstance(table["gauges"], dict):
            table = table["gauges"]
        if not table or not all(isinstance(rule, str) for rule in table.values()):
            raise LineamentError('each line must read like bore = "diameter hole@10,30 7.9:8.1mm"')
        return parse_gauges(f"{name}={rule}" for name, rule in table.items())
    except OSError as error:
        raise LineamentError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise LineamentError(f"{path}: not TOML in UTF-8 ({error})") from error
    except LineamentError as error:
        raise LineamentError(f"{path}: {error}") from error
