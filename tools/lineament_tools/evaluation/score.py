"""The counts of one library over all labelled pictures."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from lineament_tools.evaluation.labels import Label
from lineament_tools.evaluation.matching import (
    Error,
    Matching,
    Tolerances,
    angle_error_deg,
    distance_px,
    match,
    pair_up,
)
from lineament_tools.evaluation.searching import Part, Searched

CONFIDENCE_LEVEL = 0.95  # The true rates lie within their one-sided bounds with this probability.


@dataclass
class Counts:
    """An ambiguous report is counted as such, and also as found if it fits a label. It is never counted as wrong."""

    found: int = 0
    missed: int = 0
    wrong: int = 0
    ambiguous: int = 0

    @property
    def labelled(self) -> int:
        return self.found + self.missed

    @property
    def found_pct(self) -> float | None:
        return 100 * self.found / self.labelled if self.labelled else None

    @property
    def wrong_pct(self) -> float | None:
        """The wrong reports for every hundred labels."""
        return 100 * self.wrong / self.labelled if self.labelled else None

    @property
    def found_lower_bound_pct(self) -> float:
        """The rate that further pictures of the same kind will reach, by Clopper and Pearson's one-sided bound."""
        return 100 * float(betaincinv(self.found, self.missed + 1, 1 - CONFIDENCE_LEVEL)) if self.found else 0.0

    def as_map(self) -> dict[str, Any]:
        return asdict(self) | {"found_pct": self.found_pct, "wrong_pct": self.wrong_pct}


class PictureError(NamedTuple):
    """An error in one picture. `found_at` is a lower minimum confidence at which a missed part is found."""

    file: str
    error: Error
    found_at: float | None = None

    def as_map(self) -> dict[str, Any]:
        cause, text, label, part, _ = self.error
        fields = {"file": self.file, "cause": cause, "text": text, "wrong": self.error.wrong}
        reported = part and {key: getattr(part.detection, key) for key in ("model", "x", "y", "angle", "confidence")}
        return fields | {"missed": label and label_map(label), "reported": reported}


def label_map(label: Label) -> dict[str, Any]:
    return {"model": label.model, "x": label.position.real, "y": label.position.imag}


class Score:
    """Adds up how one library does on each picture."""

    def __init__(self, taught: frozenset[str], tolerances: Tolerances, min_confidence: float) -> None:
        self._taught, self._tolerances, self.min_confidence = taught, tolerances, min_confidence
        self.total = Counts()
        self.models: dict[str, Counts] = defaultdict(Counts)
        self.confusions = Counter[tuple[str, str]]()  # The key is the labelled model and the reported one.
        self.errors: list[PictureError] = []
        self.thresholds: dict[float, Counts] = defaultdict(Counts)
        self.cut_short = 0
        self._seconds: list[float] = []
        self._distances_px: list[float] = []
        self._angle_errors_deg: list[float] = []

    def add(self, file: str, labels: Sequence[Label], searched: Searched) -> Matching:
        """Count one picture, whose labels are in pixels, and return its outcome."""
        found, errors = match(labels, searched.parts, self._tolerances, self._taught)
        self._seconds.append(searched.seconds)
        self.cut_short += not searched.complete
        for index, label in enumerate(labels):
            for counts in (self.total, self.models[label.model]):
                counts.found += index in found
                counts.missed += index not in found
        for part in searched.parts:
            for counts in (self.total, self.models[part.detection.model]):
                counts.ambiguous += part.detection.ambiguous
        for index, part in found.items():
            self._distances_px.append(distance_px(labels[index], part))
            if (turned := angle_error_deg(labels[index], part)) is not None:
                self._angle_errors_deg.append(turned)
        found_at = self._add_thresholds(labels, searched.by_threshold)
        for error in errors:
            self._add_error(file, error, found_at)
        return Matching(found, errors)

    def _add_error(self, file: str, error: Error, found_at: Mapping[Label, float]) -> None:
        if error.part and error.wrong:
            self.total.wrong += 1
            self.models[error.part.detection.model].wrong += 1
            if error.cause == "confused" and error.labelled_model:
                self.confusions[error.labelled_model, error.part.detection.model] += 1
        unreported = error.missed if error.cause == "not_reported" else None
        self.errors.append(PictureError(file, error, found_at.get(unreported) if unreported else None))

    def _add_thresholds(self, labels: Sequence[Label], by_threshold: Mapping[float, list[Part]]) -> dict[Label, float]:
        """Count what other minimum confidences give. Return the highest below the tested one that finds each label."""
        found_at: dict[Label, float] = {}
        for threshold, parts in by_threshold.items():
            pairs = pair_up(labels, parts, self._tolerances)
            unpaired = set(range(len(parts))).difference(pairs.values())
            counts = self.thresholds[threshold]
            counts.found += len(pairs)
            counts.missed += len(labels) - len(pairs)
            counts.wrong += sum(not parts[index].detection.ambiguous for index in unpaired)
            counts.ambiguous += sum(part.detection.ambiguous for part in parts)
            if threshold < self.min_confidence:
                found_at |= {labels[index]: threshold for index in pairs}
        return found_at

    def as_map(self) -> dict[str, Any]:
        """Return the score as plain data for JSON and for the report."""
        fields = self.total.as_map() | {
            "found_lower_bound_pct": self.total.found_lower_bound_pct,
            "min_confidence": self.min_confidence,
            "cut_short": self.cut_short,
            "models": {name: counts.as_map() for name, counts in sorted(self.models.items())},
            "confusions": [
                {"labelled": labelled, "reported": reported, "count": count}
                for (labelled, reported), count in self.confusions.most_common()
            ],
            "time_ms": _spread([1000 * seconds for seconds in self._seconds]),
            "position_error_px": _spread(self._distances_px),
            "angle_error_deg": _spread(self._angle_errors_deg),
            "errors": [error.as_map() for error in self.errors],
        }
        if self.thresholds:
            fields["thresholds"] = [{"min_confidence": key} | each.as_map() for key, each in self.thresholds.items()]
        return fields


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    return dict(zip(("median", "p95", "max"), np.percentile(values, (50, 95, 100)).tolist(), strict=True))
