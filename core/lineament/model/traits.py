"""What a user says of a part besides its appearance. The recogniser needs none of it."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from lineament.errors import LineamentError
from lineament.model.criteria import Gauge, Tolerance, parse_gauges
from lineament.model.pick_points import PickPoint, parse_picks


@dataclass(frozen=True, slots=True)
class Traits:
    """A model's traits are its height, its pick points and its inspection criteria."""

    height_mm: float = 0.0  # The top face lies this far above the work plane.
    picks: tuple[PickPoint, ...] = ()
    tolerance: Tolerance | None = None
    gauges: tuple[Gauge, ...] = ()

    @classmethod
    def parse(
        cls,
        height_mm: float = 0.0,
        picks: Iterable[str] = (),
        tolerance: str | float | None = None,
        gauges: Iterable[str] = (),
    ) -> Traits:
        """Build the traits from the texts that `lineament teach` takes."""
        if not 0 <= height_mm < math.inf:
            raise LineamentError(f"a height must be 0 mm or more, not {height_mm}")
        picks, gauges = ([texts] if isinstance(texts, str) else texts for texts in (picks, gauges))
        limit = None if tolerance is None else Tolerance.parse(str(tolerance))
        return cls(float(height_mm), parse_picks(picks), limit, parse_gauges(gauges))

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
        }
        return json.dumps({key: value for key, value in fields.items() if value})

    @staticmethod
    @lru_cache(maxsize=1024)
    def from_json(text: str) -> Traits:
        """Read traits that `to_json` wrote."""
        return Traits.parse(**json.loads(text))
