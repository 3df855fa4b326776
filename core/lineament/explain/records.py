"""The records that `explain` returns. Positions are x + iy in the raw frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from lineament.records import Stage
from lineament.runtime.arrays import ComplexArray, Flags

StageName = Literal["teaching", "contours", "proposals", "check", "verify", "suppression", "report"]


@dataclass(frozen=True, slots=True)
class Reason:
    """One reason why a part was not reported, with advice for the user."""

    cause: str  # This is one of the fixed words that docs/explain.md lists.
    stage: StageName
    text: str
    advice: str
    measured: float | None = None
    limit: float | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Finding:
    """What became of one part. With no reasons, it was reported."""

    model: str | None  # This is None when nothing in the library resembles the part.
    at: complex | None  # This is the part's centre, or None when the part is nowhere to be seen.
    reasons: tuple[Reason, ...] = ()
    score: float | None = None
    visible: float | None = None
    outline: ComplexArray = field(default_factory=lambda: np.zeros(0, complex))
    # These flags mark the outline's points that matched an edge.
    seen: Flags = field(default_factory=lambda: np.zeros(0, bool))

    @property
    def found(self) -> bool:
        return not self.reasons

    def as_map(self) -> dict[str, Any]:
        """Return the finding as plain data for JSON."""
        position = {} if self.at is None else {"x": self.at.real, "y": self.at.imag}
        facts = {"model": self.model, "found": self.found, "score": self.score, "visible": self.visible}
        return facts | position | {"reasons": [asdict(reason) for reason in self.reasons]}


@dataclass(frozen=True, slots=True, eq=False)
class Explanation:
    """The findings, and what each stage held. If a model was named, only its proposals and hypotheses are listed."""

    findings: tuple[Finding, ...]
    contours: ComplexArray
    proposed: ComplexArray
    checked: ComplexArray  # These proposals passed the gradient check.
    rejected: tuple[ComplexArray, ...]  # These are the outlines of the best hypotheses that were verified and rejected.
    accepted: tuple[ComplexArray, ...]
    stages: Mapping[str, Stage]

    def as_map(self) -> dict[str, Any]:
        """Return the findings and the stages' times and counts as plain data for JSON."""
        return {
            "findings": [finding.as_map() for finding in self.findings],
            "stages": {name: {"ms": 1000 * each.seconds, "count": each.count} for name, each in self.stages.items()},
        }
