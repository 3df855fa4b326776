"""Groups the residual contours of one pyramid level into objects, and keeps those that could be parts."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.contours import Contours
from lineament.extract.objects import Objects, find_chains, group_objects
from lineament.records import Box
from lineament.runtime.arrays import Table
from lineament.unknown.containers import find_containers
from lineament.verify.footprints import points_outside_footprints
from lineament.verify.search import Search

MIN_SPAN_FACTOR = 0.35  # An object spans at least this multiple of the smallest model's diameter.
MAX_SPAN_FACTOR = 5.0  # An object's contours span at most this multiple of the largest model's diameter.
PILE_SPAN_FACTOR = 2.5  # An object that spans more than this multiple of the largest model's diameter is a pile.
GROUPING_GAP_PX = 6.0  # Chains this near each other, in pixels of the level, belong to one object.
MIN_OUTLINE_FACTOR = 1.3  # The total length of an object's contours is at least this multiple of its span.
MIN_CHAIN_SHARE = 0.4  # Its longest chain is at least this share of its span, or of the smallest model's if less.
MAX_MEAN_NORMAL = 0.7  # An object's mean normal is at most this long. It is 0.64 for half a circle, and 1 for a line.
STRONG_GRADIENT = 15.0  # An object with an edge of this many grey levels per pixel is no scratch.
MAX_UNKNOWN = 32  # At most this many objects are reported, the largest first.


class SpanLimits(NamedTuple):
    """The spans of objects that matter for one set of models, in full-size pixels."""

    smallest_model: float
    largest_model: float

    @classmethod
    def of(cls, headers: Table) -> SpanLimits:
        """Return the limits for the models with these headers."""
        smallest = float((headers["radius"] * headers["min_scale"]).min(initial=math.inf))
        return cls(2 * smallest, 2 * float((headers["radius"] * headers["max_scale"]).max(initial=0)))

    @property
    def min_object(self) -> float:
        return MIN_SPAN_FACTOR * self.smallest_model

    @property
    def min_pile(self) -> float:
        return PILE_SPAN_FACTOR * self.largest_model


class Candidate(NamedTuple):
    """A group of residual contours that looks like an object."""

    box: Box
    contours: Contours
    objects: Objects
    number: int  # This is its row in `objects`.
    is_container: bool  # Whatever lies inside it is an object of its own.

    @property
    def span(self) -> int:
        return max(self.box[2:])

    @property
    def is_faint(self) -> bool:
        """Whether all its edges are so faint that they may be scratches that cross."""
        chains = self.objects.chains
        return not (chains["strength"][chains["pattern"] == self.number] > STRONG_GRADIENT).any()


def find_candidates(search: Search, contours: Contours, limits: SpanLimits) -> list[Candidate]:
    """Return the objects that the contours outside the accepted parts' footprints form, the largest first."""
    residual = points_outside_footprints(search, contours)
    chains = find_chains(search.pattern, contours, residual, MAX_SPAN_FACTOR * limits.largest_model, solid=True)
    containers = find_containers(search, contours, chains, limits.min_object, limits.min_pile)
    candidates = []
    if containers:
        fixtures = [row for row, is_tray in containers.items() if not is_tray]
        candidates = _candidates_of(contours, chains[fixtures], limits, are_containers=True)
        chains = np.delete(chains, list(containers))
    return outermost(candidates + _candidates_of(contours, chains, limits, are_containers=False))


def outermost(candidates: list[Candidate]) -> list[Candidate]:
    """Return the largest candidates, without those whose box lies in that of another which is no container."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: -each.span)[:MAX_UNKNOWN]:
        if not any(_contains(larger.box, candidate.box) and not larger.is_container for larger in kept):
            kept.append(candidate)
    return kept


def _candidates_of(contours: Contours, chains: Table, limits: SpanLimits, *, are_containers: bool) -> list[Candidate]:
    """Group chains into objects, and return those that are large enough and enclose something."""
    objects, candidates = group_objects(contours, chains, GROUPING_GAP_PX), []
    for number, (bounds, outline_length, longest_chain, normal_sum) in enumerate(objects.table.tolist()):
        left, top, right, bottom = map(round, bounds.tolist())
        span = max(right - left, bottom - top)
        if (
            span >= limits.min_object
            and outline_length >= MIN_OUTLINE_FACTOR * span
            and longest_chain >= MIN_CHAIN_SHARE * min(span, limits.smallest_model)
            and abs(normal_sum) <= MAX_MEAN_NORMAL * outline_length
        ):
            box = left, top, right - left + 1, bottom - top + 1
            candidates.append(Candidate(box, contours, objects, number, are_containers))
    return candidates


def _contains(outer: Box, inner: Box) -> bool:
    return all(outer[k] <= inner[k] and inner[k] + inner[k + 2] <= outer[k] + outer[k + 2] for k in (0, 1))
