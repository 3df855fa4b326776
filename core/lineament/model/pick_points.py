"""A model's pick points. Each is parsed from, and printed as, one short line of text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from lineament.errors import LineamentError
from lineament.model.criteria import distinctly_named
from lineament.records import Point

MAX_PICKS = 16  # Each view of a model may have this many pick points.
MAX_PICK_CHARACTERS = 300  # A longer pick point is refused before the regular expression reads it.

_SIZE = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNIT = r"\s*(px|mm)?"
_CLAUSE = re.compile(
    rf"\s*(?:(?P<position>origin|[-+]?{_SIZE}\s*,\s*[-+]?{_SIZE})|angle\s*(?P<angle>[-+]?{_SIZE})\s*(?:deg|°)?"
    rf"|(?P<footprint>(?:cup|box|jaws)(?:[\sx×]*{_SIZE}{_UNIT}(?![\d.,])){{1,3}})|(?P<reversible>reversible))"
)
_SIZE_COUNTS = {"cup": 1, "box": 2, "jaws": 3}
_FORM = "NAME=X,Y [angle DEG] [cup D | box LxW | jaws GAP LxW] [reversible]"


@dataclass(frozen=True, slots=True)
class PickPoint:
    """A pick point says where and how a gripper may take a part."""

    name: str
    at: Point | None = None  # This is in the whole picture's or the drawing's coordinates. None stands for the origin.
    angle: float = 0.0  # The gripper's axis lies this many degrees counter-clockwise from the model's x axis.
    gripper: str | None = None  # This is cup, box or jaws.
    # A cup has a diameter, a box a length and width, and jaws their gap and each jaw's length and width.
    sizes: tuple[float, ...] = ()
    unit: str = "px"
    reversible: bool = False  # The gripper may also be rotated by 180°.

    @classmethod
    def parse(cls, text: str) -> PickPoint:
        """Parse a pick point as `lineament teach` takes it. The clauses after the name may come in any order."""
        name, _, rule = (each.strip() for each in text.rpartition("="))
        rule = rule.lower()
        clauses: dict[str, str] = {}
        end = 0
        while len(text) <= MAX_PICK_CHARACTERS and (clause := _CLAUSE.match(rule, end)):
            kind = str(clause.lastgroup)
            if kind in clauses:
                break
            clauses[kind] = clause[kind]
            end = clause.end()
        if not name or not rule or end < len(rule):
            raise LineamentError(f"a pick point reads {_FORM}, not {text[:100]!r}")
        footprint = clauses.get("footprint", "")
        gripper = next((kind for kind in _SIZE_COUNTS if footprint.startswith(kind)), None)
        sizes = tuple(map(float, re.findall(_SIZE, footprint)))
        unit, *others = set(re.findall("px|mm", footprint)) or ["px"]
        if gripper and (len(sizes) != _SIZE_COUNTS[gripper] or others or min(sizes) <= 0):
            raise LineamentError(f"pick point {name!r} needs cup D, box LxW or jaws GAP LxW: positive, in one unit")
        position = None
        if clauses.get("position", "origin") != "origin":
            x, y = map(float, clauses["position"].split(","))
            position = x, y
        angle = float(clauses.get("angle", 0))
        if not all(map(math.isfinite, (*(position or ()), angle, *sizes))):
            raise LineamentError(f"pick point {name!r} needs finite numbers")
        return cls(name, position, angle, gripper, sizes, unit, "reversible" in clauses)

    def __str__(self) -> str:
        words = ["{:.12g},{:.12g}".format(*self.at) if self.at else "origin"]
        if self.angle:
            words.append(f"angle {self.angle:.12g}")
        if self.gripper:
            sizes = [f"{size:.12g}" for size in self.sizes]
            words += [self.gripper, *sizes[:-2], "x".join(sizes[-2:]) + self.unit]
        return f"{self.name}={' '.join(words + ['reversible'] * self.reversible)}"


def parse_picks(texts: Iterable[str]) -> tuple[PickPoint, ...]:
    """Parse all pick points of one view."""
    return distinctly_named(map(PickPoint.parse, texts), "pick points", MAX_PICKS)
