"""What a user says of a part besides its appearance. The recogniser needs none of it."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from lineament.errors import LineamentError
from lineament.model.criteria import Gauge, Tolerance, parse_gauges
from lineament.model.pick_points import PickPoint, parse_picks


@dataclass(frozen=True, slots=True)
class Traits:
    """A model's traits are its height, its pick points and its inspection criteria."""

    height_mm: float = 0.0  # The top face lies this far above the work plane.
    picks: tuple[PickPoint, ...] = ()  # These belong to the first view, as the tolerance and the gauges do.
    tolerance: Tolerance | None = None
    gauges: tuple[Gauge, ...] = ()
    # A further view's pick points lie in the picture of its first example, so they are paired with that one's number.
    example_picks: tuple[tuple[int, tuple[PickPoint, ...]], ...] = ()

    @classmethod
    def parse(
        cls,
        height_mm: float = 0.0,
        picks: Iterable[str] = (),
        tolerance: str | float | None = None,
        gauges: Iterable[str] = (),
        example_picks: Mapping[int, Iterable[str]] | None = None,
    ) -> Traits:
        """Build the traits from the texts that `lineament teach` takes."""
        if not 0 <= height_mm < math.inf:
            raise LineamentError(f"a height must be 0 mm or more, not {height_mm}")
        limit = None if tolerance is None else Tolerance.parse(str(tolerance))
        further = {int(number): parse_picks(_as_list(texts)) for number, texts in (example_picks or {}).items()}
        pairs = tuple((number, further[number]) for number in sorted(further) if further[number])
        return cls(float(height_mm), parse_picks(_as_list(picks)), limit, parse_gauges(_as_list(gauges)), pairs)

    @property
    def all_picks(self) -> tuple[PickPoint, ...]:
        """The pick points of all views, in the order of the views."""
        return sum((picks for _, picks in self.example_picks), self.picks)

    def picks_of(self, example: int) -> tuple[PickPoint, ...]:
        """Return the pick points that lie in the picture of the numbered example."""
        return dict(self.example_picks).get(example, ()) if example else self.picks

    @property
    def inspected(self) -> bool:
        """Whether the part has a tolerance or gauges."""
        return bool(self.tolerance or self.gauges)

    def to_json(self) -> str:
        """Return the traits as the library stores them, without those that are not set."""
        fields = {
            "height_mm": self.height_mm,
            "picks": [*map(str, self.picks)],
            "tolerance": self.tolerance and str(self.tolerance),
            "gauges": [*map(str, self.gauges)],
            "example_picks": {number: [*map(str, picks)] for number, picks in self.example_picks},
        }
        return json.dumps({key: value for key, value in fields.items() if value})

    @staticmethod
    @lru_cache(maxsize=1024)
    def from_json(text: str) -> Traits:
        """Read traits that `to_json` wrote."""
        return Traits.parse(**json.loads(text))


def _as_list(texts: Iterable[str]) -> Iterable[str]:
    """Let a single text stand for a list of one."""
    return [texts] if isinstance(texts, str) else texts
