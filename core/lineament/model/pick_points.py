"""A model's pick points. Each reads from, and prints as, one short line of text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from lineament.errors import LineamentError
from lineament.model.criteria import distinctly_named
from lineament.records import Point

MAX_PICKS = 16

_SIZE = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNIT = r"\s*(px|mm)?"
_CLAUSE = re.compile(
    rf"\s*(?:(?P<place>origin|[-+]?{_SIZE}\s*,\s*[-+]?{_SIZE})|angle\s*(?P<angle>[-+]?{_SIZE})\s*(?:deg|°)?"
    rf"|(?P<footprint>(?:cup|box|jaws)(?:[\sx×]*{_SIZE}{_UNIT}(?![\d.,])){{1,3}})|(?P<reversible>reversible))"
)
_SIZES_OF = {"cup": 1, "box": 2, "jaws": 3}
_FORM = "NAME=X,Y [angle DEG] [cup D | box LxW | jaws GAP LxW] [reversible]"


@dataclass(frozen=True, slots=True)
class PickPoint:
    name: str
    at: Point | None = None  # like `--origin`, in the whole picture's or the drawing's own terms; None for the origin
    angle: float = 0.0  # of the gripper's axis, counter-clockwise from the model's x axis
    gripper: str | None = None  # cup, box or jaws
    sizes: tuple[float, ...] = ()  # a diameter; a length and width; the gap, and each jaw's length and width
    unit: str = "px"
    reversible: bool = False  # the gripper may as well be turned by half a turn

    @classmethod
    def parse(cls, text: str) -> PickPoint:
        name, _, rule = (each.strip() for each in text.rpartition("="))
        rule, said, end = rule.lower(), dict[str, str](), 0
        while len(text) <= 300 and (clause := _CLAUSE.match(rule, end)) and clause.lastgroup not in said:
            said[str(clause.lastgroup)], end = clause[str(clause.lastgroup)], clause.end()
        if not name or not rule or end < len(rule):
            raise LineamentError(f"a pick point reads {_FORM}, not {text[:100]!r}")
        footprint = said.get("footprint", "")
        gripper = next((kind for kind in _SIZES_OF if footprint.startswith(kind)), None)
        sizes = tuple(map(float, re.findall(_SIZE, footprint)))
        unit, *others = set(re.findall("px|mm", footprint)) or ["px"]
        if gripper and (len(sizes) != _SIZES_OF[gripper] or others or min(sizes) <= 0):
            raise LineamentError(f"pick point {name!r} needs cup D, box LxW or jaws GAP LxW: positive, in one unit")
        place = [float(each) for each in said["place"].split(",")] if "," in said.get("place", "") else []
        angle = float(said.get("angle", 0))
        if not all(map(math.isfinite, (*place, angle, *sizes))):
            raise LineamentError(f"pick point {name!r} needs finite numbers")
        return cls(name, (place[0], place[1]) if place else None, angle, gripper, sizes, unit, "reversible" in said)

    def __str__(self) -> str:
        words = ["{:.12g},{:.12g}".format(*self.at) if self.at else "origin"]
        if self.angle:
            words.append(f"angle {self.angle:.12g}")
        if self.gripper:
            sizes = [f"{size:.12g}" for size in self.sizes]
            words += [self.gripper, *sizes[:-2], "x".join(sizes[-2:]) + self.unit]
        return f"{self.name}={' '.join(words + ['reversible'] * self.reversible)}"


def parse_picks(texts: Iterable[str]) -> tuple[PickPoint, ...]:
    return distinctly_named(map(PickPoint.parse, texts), "pick points", MAX_PICKS)
