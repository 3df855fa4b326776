"""Looking up the pieces of a frame that nothing explains yet, and handing the proposals to the judge."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from lineament.extract.contours import Contours
from lineament.extract.descriptors import FEATURE_KINDS, WINDOW, compute_features
from lineament.extract.flat_regions import FlatRegions, find_flat_regions, region_contours
from lineament.propose.indexed.index import cast_votes, cluster_votes, tree_of
from lineament.propose.indexed.statistics import IndexStatistics
from lineament.propose.indexed.wall_erosion import erode_walls
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Grey, Ints, Table, concatenate_tables
from lineament.runtime.jit import kernel
from lineament.runtime.parallel import parallel_map, split_range
from lineament.runtime.stage_timer import StageTimer
from lineament.verify.residual_contours import tiles_near, unexplained_lengths, unexplained_points
from lineament.verify.search import FailureBudget, Search

WHOLE_FRAME_LEVEL = 2  # this and coarser levels are traced everywhere, finer ones only near unexplained edges
REGION_LEVEL = 1
PLAIN_PATCH_THINNING = 2  # in heaps, large silhouettes are found by their windows
FEATURES_PER_TASK = 400
LEAVES, NEIGHBOURS, LEAVES_POWER = (
    2,
    6,
    0.75,
)  # of a tree, for each piece; both grow with the effort, leaves by this power
FEW_FEATURES = 300  # with fewer, each gets more effort
_NO_PROPOSALS = np.zeros(0, PROPOSAL)


class SearchPass(NamedTuple):
    strides: dict[int, tuple[int, int]]  # by level: pixels of contour between windows, and between patches; 0 for none
    phase: float  # of a stride, so that a later sweep takes other pieces
    least_votes: float
    least_check: float
    failure_budget: FailureBudget
    efforts: tuple[float, float] = (1.0, 1.0)  # the least and the most


class FineContours(NamedTuple):
    contours: Contours
    regions: FlatRegions


@dataclass
class FeatureLookup:
    """Looks up the contours that `holders` leaves unexplained. One thread uses it at a time."""

    search: Search
    statistics: IndexStatistics
    owners: Ints
    timer: StageTimer
    longest_px: float = math.inf  # a longer contour is left alone
    _last_free: dict[int, tuple[Contours, int, Flags]] = field(default_factory=dict, init=False)  # by level

    @property
    def megapixels(self) -> float:
        return max(self.search.pattern.pyramid.frame.size / 1e6, 1)

    def thinning(self, usual_px: float, most: float) -> float:
        return min(max(self.residual_px()[0] / (usual_px * self.megapixels), 1.0), most)

    def without_walls(self, height_mm: float) -> FeatureLookup:
        """One that proposes and checks as if parts of that height had no side walls."""
        search = copy.copy(self.search)
        search.pattern = erode_walls(search.pattern, self._tiles(1), height_mm)
        return replace(self, search=search)

    def run(self, search_pass: SearchPass, proposals: list[Table]) -> Table:
        """Try checked proposals, and return those that there was no patience for."""
        return self.search.verify_checked(
            concatenate_tables(*proposals), search_pass.failure_budget, search_pass.least_check
        )

    def proposals(self, search_pass: SearchPass, votes: list[Table]) -> Table:
        """The clusters of votes that pass the check."""
        if not votes:
            return _NO_PROPOSALS
        clusters = cluster_votes(concatenate_tables(*votes), self.search.bank.models)
        self.timer.lap("votes", len(clusters))
        passed = self.search.check(clusters, search_pass.least_votes)
        self.timer.lap("check", len(passed))
        return passed

    def votes(self, search_pass: SearchPass, thinning: float = 1.0) -> list[Table]:
        votes = []
        for level, strides in search_pass.strides.items():
            indexed = [tree_of(level, kind) in self.statistics.trees for kind in range(FEATURE_KINDS)]
            if any(indexed) and not self.search.out_of_time():
                contours = self._contours(level)
                self.timer.lap("contours", len(contours.points))
                if not search_pass.least_check and not (self.statistics.textured or self.statistics.longest_small_px):
                    strides = strides[0], strides[1] * PLAIN_PATCH_THINNING
                window, patch = (round(stride * thinning) * has for stride, has in zip(strides, indexed, strict=True))
                votes += self._look_up(contours, window, patch, search_pass)
        return votes

    def tracer(self) -> Callable[[], FineContours]:
        """For what lies near the edges that are unexplained now. Any thread may call it."""
        pattern, tiles = self.search.pattern, self._tiles(REGION_LEVEL)
        picture, least_span = pattern.pyramid.levels[REGION_LEVEL], self.statistics.min_region_px / 2**REGION_LEVEL
        plain = tiles if self.statistics.polarities else 0 * tiles
        return lambda: FineContours(
            pattern.trace(REGION_LEVEL, tiles),
            find_flat_regions(picture, REGION_LEVEL, pattern.flat_gradient(REGION_LEVEL), plain, least_span),
        )

    def region_votes(self, search_pass: SearchPass, faces: FlatRegions, thinning: float = 1.0) -> list[Table]:
        """Windows alone, along the outlines of faces."""
        self.timer.restart()
        pattern, votes = self.search.pattern, []
        for (level, (stride, _)), dark in product(search_pass.strides.items(), self.statistics.polarities):
            if tree_of(level, WINDOW) in self.statistics.trees and not self.search.out_of_time():
                contours = region_contours(faces, level, dark, pattern.pyramid.plane)
                self.timer.lap("flat_regions", len(contours.points))
                votes += self._look_up(contours, round(stride * thinning), 0, search_pass)
        return votes

    def residual_px(self) -> tuple[int, int]:
        """The unexplained length of level 2's contours, and how much of that hints at things that overlap.

        That is any strong contour which is open, or partly explained, or longer than any model's outline.
        """
        contours = self._contours(WHOLE_FRAME_LEVEL)
        return unexplained_lengths(contours, self._free(contours), self.statistics.longest_px / 2**WHOLE_FRAME_LEVEL)

    def residual_chains(self) -> int:
        """The unexplained stretches of the finer level's contours."""
        contours = self._contours(REGION_LEVEL)
        free = self._free(contours)
        begins = free.copy()
        begins[1:] &= ~free[:-1]
        begins[contours.starts[:-1]] = free[contours.starts[:-1]]
        return int(np.count_nonzero(begins))

    def _free(self, contours: Contours) -> Flags:
        judged = int(self.search.table.used[0]) if self.owners is self.search.table.owners else 0
        earlier = self._last_free.get(contours.level)
        if not earlier or earlier[0] is not contours or earlier[1] != judged:
            free = unexplained_points(contours, self.search.pattern.pyramid.plane, self.owners, self.longest_px)
            earlier = self._last_free[contours.level] = contours, judged, free
        return earlier[2]

    def _look_up(
        self, contours: Contours, window_stride: int, patch_stride: int, search_pass: SearchPass
    ) -> list[Table]:
        search, index, level = self.search, self.statistics.trees, contours.level
        pyramid, chosen = (
            search.pattern.pyramid,
            _choose(self._free(contours), window_stride, patch_stride, search_pass.phase),
        )

        def look_up(share: tuple[int, int]) -> list[Table]:
            if search.out_of_time():
                return []
            features = compute_features(pyramid.levels[level], pyramid.plane, contours, chosen, *share)
            trees = ((kind, index.get(tree_of(level, kind))) for kind in range(FEATURE_KINDS if patch_stride else 1))
            models = search.bank.models
            return [cast_votes(tree, kind, features, models, search.allowed, *reach) for kind, tree in trees if tree]

        count = int(np.count_nonzero(chosen))
        effort = min(max(FEW_FEATURES / max(count, 1), search_pass.efforts[0]), search_pass.efforts[1])
        reach = int(LEAVES * effort**LEAVES_POWER), int(NEIGHBOURS * effort)
        votes = [
            part
            for parts in parallel_map(look_up, split_range(len(chosen), count // FEATURES_PER_TASK))
            for part in parts
        ]
        self.timer.lap("lookup", count)
        return votes

    def _contours(self, level: int) -> Contours:
        pattern = self.search.pattern
        return pattern.contours(
            level, None if level >= WHOLE_FRAME_LEVEL or level in pattern.traced else self._tiles(level)
        )

    def _tiles(self, level: int) -> Grey:
        """Those near the unexplained edges of the next coarser level."""
        coarser, pyramid = self._contours(level + 1), self.search.pattern.pyramid
        return tiles_near(pyramid, coarser, self._free(coarser))


@kernel
def _choose(free: Flags, window_stride: int, patch_stride: int, phase: float) -> Grey:
    chosen = np.zeros(len(free), np.uint8)
    for kind, stride in enumerate((window_stride, patch_stride)):
        for k in range(int(phase * stride), len(free) if stride else 0, max(stride, 1)):
            chosen[k] |= free[k] << kind
    return chosen
