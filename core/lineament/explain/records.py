"""What `explain` answers. Places are x + iy in the raw frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from lineament.records import Stage
from lineament.runtime.arrays import ComplexArray, Flags

Step = Literal["teaching", "contours", "proposals", "check", "verify", "suppression", "report"]


@dataclass(frozen=True, slots=True)
class Reason:
    """One thing that stood between a part and its report."""

    cause: str  # a fixed word, listed in docs/explain.md
    stage: Step
    text: str
    advice: str
    measured: float | None = None
    limit: float | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Finding:
    """What became of one part. With no reasons, it was reported."""

    model: str | None  # None when nothing in the library resembles it
    at: complex | None  # its middle; None when it is nowhere to be seen
    reasons: tuple[Reason, ...] = ()
    score: float | None = None
    visible: float | None = None
    outline: ComplexArray = field(default_factory=lambda: np.zeros(0, complex))
    seen: Flags = field(default_factory=lambda: np.zeros(0, bool))  # which of those points met an edge

    @property
    def found(self) -> bool:
        return not self.reasons

    def as_map(self) -> dict[str, Any]:
        place = {} if self.at is None else {"x": self.at.real, "y": self.at.imag}
        facts = {"model": self.model, "found": self.found, "score": self.score, "visible": self.visible}
        return facts | place | {"reasons": [asdict(reason) for reason in self.reasons]}


@dataclass(frozen=True, slots=True, eq=False)
class Explanation:
    """The findings, and what each stage held. With a model, the proposals and fits are that model's alone."""

    findings: tuple[Finding, ...]
    contours: ComplexArray
    proposed: ComplexArray
    checked: ComplexArray  # the proposals that passed the cheap check
    rejected: tuple[ComplexArray, ...]  # the outlines of the best fits that were judged and did not win
    accepted: tuple[ComplexArray, ...]
    stages: Mapping[str, Stage]

    def as_map(self) -> dict[str, Any]:
        return {
            "findings": [finding.as_map() for finding in self.findings],
            "stages": {name: {"ms": 1000 * each.seconds, "count": each.count} for name, each in self.stages.items()},
        }
