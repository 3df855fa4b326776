"""Pairing one picture's reported parts with its labels, and naming the cause of each that is left over."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from lineament.records import angle_offset
from lineament_tools.evaluation.labels import Label
from lineament_tools.evaluation.searching import Part

SAME_OBJECT_SHARE = 0.5  # A wrong report within this share of a part's size from a label is about that part.
_FORBIDDEN_COST = 1e6  # This outweighs the costs of all allowed pairs in a picture, so the most pairs win.

Cause = Literal["not_reported", "not_taught", "confused", "position", "angle", "flipped", "duplicate", "no_label"]


@dataclass(frozen=True)
class Tolerances:
    """How far a report may lie from its label."""

    size_share: float
    px: float | None  # This replaces the share of the part's size.
    deg: float

    def reach_px(self, label: Label, part: Part) -> float:
        return self.px or self.size_share * _size(label, part)


class Error(NamedTuple):
    """A label that was missed, a report that fits no label, or both where they are about the same part."""

    cause: Cause
    text: str
    missed: Label | None
    part: Part | None
    labelled_model: str | None  # The label at this place names this model, whether it was missed or not.

    @property
    def wrong(self) -> bool:
        """Whether a report is wrong. An ambiguous one is not, because it says that it must not be acted on."""
        return self.part is not None and not self.part.detection.ambiguous


class Matching(NamedTuple):
    """The outcome for one picture."""

    found: dict[int, Part]  # The key is the label's index.
    errors: list[Error]


def _size(label: Label, part: Part) -> float:
    return label.size or max(part.rotated.size, 1.0)


def distance_px(label: Label, part: Part) -> float:
    """Return how far a report lies from a label. Of a symmetric part's equivalent poses, the nearest counts."""
    if label.corners:  # A box says nothing of the origin, which may lie anywhere on the part.
        box = part.rotated if label.oriented else part.upright
        return min(abs(label.position - part.origin), abs(label.position - box.centre))
    symmetry, offset = part.detection.symmetry, part.origin - part.centre
    if symmetry == 0:
        return abs(abs(label.position - part.centre) - abs(offset))
    turns = (cmath.rect(1, math.tau * step / symmetry) for step in range(symmetry))
    return min(abs(label.position - part.centre - offset * turn) for turn in turns)


def angle_error_deg(label: Label, part: Part) -> float | None:
    """Return how far a report is turned from a label, or None if the label has no direction."""
    if label.axis_deg is not None and part.rotated.axis_deg is not None:
        return abs(angle_offset(label.axis_deg, part.rotated.axis_deg, 2))
    if label.angle is None:
        return None
    return abs(angle_offset(label.angle, part.detection.angle, part.detection.symmetry))


def _disagreement(label: Label, part: Part, tolerances: Tolerances) -> tuple[Cause, str] | None:
    """Return the first way in which a report does not fit a label, or None if it fits."""
    if label.model != part.detection.model:
        return "confused", f"The label says {label.model}, and the report says {part.detection.model}."
    if label.flipped is not None and label.flipped != part.detection.flipped:
        return "flipped", f"The report has the part face {'down' if part.detection.flipped else 'up'}."
    if (turned := angle_error_deg(label, part) or 0) > tolerances.deg:
        return "angle", f"The angle is {turned:.1f}° off, and {tolerances.deg:g}° are allowed."
    if (distance := distance_px(label, part)) > (reach := tolerances.reach_px(label, part)):
        return "position", f"The position is {distance:.1f} px off, and {reach:.1f} px are allowed."
    return None


def _near_pairs(labels: Sequence[Label], parts: Sequence[Part], tolerances: Tolerances) -> Iterator[tuple[int, int]]:
    """Yield the indices of each label and each report that may lie within its reach. This spares testing all pairs."""
    if not parts:
        return
    centres = np.array([part.centre for part in parts])
    # `distance_px` measures to one of these points, or to one that is equally far from the part's centre.
    spread_px = max(
        abs(point - part.centre) for part in parts for point in (part.origin, part.upright.centre, part.rotated.centre)
    )
    largest = max(parts, key=lambda part: part.rotated.size)
    for row, label in enumerate(labels):
        near = np.abs(centres - label.position) <= spread_px + tolerances.reach_px(label, largest)
        yield from ((row, column) for column in np.flatnonzero(near).tolist())


def pair_up(labels: Sequence[Label], parts: Sequence[Part], tolerances: Tolerances) -> dict[int, int]:
    """Map the indices of as many labels as possible to those of reports that fit them. A sure report goes first."""
    costs = np.full((len(labels), len(parts)), _FORBIDDEN_COST)
    for row, column in _near_pairs(labels, parts, tolerances):
        label, part = labels[row], parts[column]
        if label.model == part.detection.model and not _disagreement(label, part, tolerances):
            costs[row, column] = distance_px(label, part) / tolerances.reach_px(label, part) + part.detection.ambiguous
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return {int(row): int(column) for row, column in pairs if costs[row, column] < _FORBIDDEN_COST}


def match(labels: Sequence[Label], parts: Sequence[Part], tolerances: Tolerances, taught: frozenset[str]) -> Matching:
    """Judge one picture. `taught` has the names of the library's models."""
    pairs = pair_up(labels, parts, tolerances)
    unexplained = [index for index in range(len(labels)) if index not in pairs]
    errors = []
    for column in sorted(set(range(len(parts))).difference(pairs.values())):
        part = parts[column]
        index = _label_at(part, labels, unexplained)
        if index is None:
            index = _label_at(part, labels, range(len(labels)))
        if index is None:
            errors.append(Error("no_label", "No part is labelled here.", None, part, None))
            continue
        label, missed = labels[index], index in unexplained
        cause, text = _disagreement(label, part, tolerances) or ("duplicate", "The part is reported twice.")
        errors.append(Error(cause, text, label if missed else None, part, label.model))
        if missed:
            unexplained.remove(index)
    for label in (labels[index] for index in unexplained):
        if label.model in taught:
            errors.append(Error("not_reported", "Nothing is reported here.", label, None, label.model))
        else:
            errors.append(Error("not_taught", f"The library has no model {label.model}.", label, None, label.model))
    return Matching({row: parts[column] for row, column in pairs.items()}, errors)


def _relative_distance(label: Label, part: Part) -> float:
    """Return how far a report lies from a label, as a share of the part's size. Its model may be another."""
    return min(abs(label.position - part.origin), abs(label.position - part.centre)) / _size(label, part)


def _label_at(part: Part, labels: Sequence[Label], indices: Sequence[int]) -> int | None:
    """Return that one of the indices whose label is about the same object as a report, or None."""
    share, index = min(
        ((_relative_distance(labels[index], part), index) for index in indices), default=(math.inf, None)
    )
    return index if share <= SAME_OBJECT_SHARE else None
