"""Looks up the local features on a frame's residual contours in the index, and hands the proposals to the verifier."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from lineament.extract.contours import Contours
from lineament.extract.descriptors import PATCH, WINDOW, compute_features
from lineament.extract.flat_regions import FlatRegions, find_flat_regions, region_contours
from lineament.propose.indexed.index import cast_votes, cluster_votes, tree_number
from lineament.propose.indexed.statistics import IndexStatistics
from lineament.propose.indexed.wall_erosion import erode_walls
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Grey, Ints, Table, concatenate_tables
from lineament.runtime.jit import kernel
from lineament.runtime.parallel import parallel_map, split_range
from lineament.runtime.stage_timer import StageTimer
from lineament.verify.residual_contours import tiles_near, unexplained_lengths, unexplained_points
from lineament.verify.search import FailureBudget, Search

WHOLE_FRAME_LEVEL = 2  # This and coarser levels are traced everywhere, and finer ones only near unexplained edges.
REGION_LEVEL = 1  # Flat regions are found on this pyramid level.
# Large silhouettes in piles are found by windows, so the stride between patches is multiplied by this.
SILHOUETTE_PATCH_STRIDE_FACTOR = 2
FEATURES_PER_TASK = 400  # A lookup is split into parallel tasks of at least this many features.
LEAVES = 2  # At an effort of 1, each feature searches this many leaves of a tree.
LEAVES_POWER = 0.75  # The number of leaves grows with this power of the effort.
NEIGHBOURS = 6  # At an effort of 1, up to this many entries vote for each feature. It grows in proportion.
FEW_FEATURES = 300  # With fewer features than this, the effort for each grows in inverse proportion.
_NO_PROPOSALS = np.zeros(0, PROPOSAL)


class SearchPass(NamedTuple):
    """The settings of one pass over the residual contours."""

    strides: dict[int, tuple[int, int]]  # For each level, these are the pixels between windows and patches; 0 is none.
    phase: float  # The first feature lies at this share of a stride, so that a later pass takes other features.
    min_votes: float  # A proposal with fewer votes gets no gradient check.
    min_check: float  # A proposal with a lower score in the gradient check is postponed.
    failure_budget: FailureBudget
    effort_range: tuple[float, float] = (1.0, 1.0)  # The effort for each feature stays within this range.


class FineContours(NamedTuple):
    """The contours and flat regions of REGION_LEVEL."""

    contours: Contours
    regions: FlatRegions


class ResidualLengths(NamedTuple):
    """The lengths of unexplained contour on WHOLE_FRAME_LEVEL, in its pixels."""

    total_px: int
    # Strong contours hint at overlapping parts when they are open, partly explained or longer than any model's outline.
    overlap_px: int


@dataclass
class FeatureLookup:
    """Looks up the contours that have no owner in `owners`. One thread uses it at a time."""

    search: Search
    statistics: IndexStatistics
    owners: Ints
    timer: StageTimer
    longest_px: float = math.inf  # A longer contour is skipped.
    # For each level, this holds the contours, the number of hypotheses and the flags of the last `_unexplained` call.
    _unexplained_cache: dict[int, tuple[Contours, int, Flags]] = field(default_factory=dict, init=False)

    def stride_factor(self, usual_px: float, max_stride_factor: float) -> float:
        """Return the factor on the strides: the residual contour per megapixel over `usual_px`, but at least 1."""
        crowding = self.residual_lengths().total_px / (usual_px * self.search.pattern.megapixels)
        return min(max(crowding, 1.0), max_stride_factor)

    def without_walls(self, height_mm: float) -> FeatureLookup:
        """Return a lookup that proposes and checks as if parts of that height had no side walls."""
        search = copy.copy(self.search)
        search.pattern = erode_walls(search.pattern, self._residual_tiles(1), height_mm)
        return replace(self, search=search)

    def verify(self, search_pass: SearchPass, proposals: list[Table]) -> Table:
        """Verify checked proposals within the pass's failure budget, and return the best of those left untried."""
        return self.search.verify_checked(
            concatenate_tables(*proposals), search_pass.failure_budget, search_pass.min_check
        )

    def contour_proposals(self, search_pass: SearchPass, stride_factor: float = 1.0) -> Table:
        """Return the checked proposals from the windows and patches along the residual contours."""
        statistics, votes = self.statistics, []
        only_large_silhouettes = not (statistics.textured or statistics.longest_small_px)
        for level, (window_stride, patch_stride) in search_pass.strides.items():
            has_windows, has_patches = (tree_number(level, kind) in statistics.trees for kind in (WINDOW, PATCH))
            if (has_windows or has_patches) and not self.search.out_of_time():
                contours = self._contours(level)
                self.timer.lap("contours", len(contours.points))
                if only_large_silhouettes and not search_pass.min_check:
                    patch_stride *= SILHOUETTE_PATCH_STRIDE_FACTOR
                window_stride = round(window_stride * stride_factor) if has_windows else 0
                patch_stride = round(patch_stride * stride_factor) if has_patches else 0
                votes += self._look_up(contours, window_stride, patch_stride, search_pass)
        return self._cluster_and_check(search_pass, votes)

    def region_proposals(self, search_pass: SearchPass, regions: FlatRegions, stride_factor: float) -> Table:
        """Return the checked proposals from the windows along the outlines of flat regions."""
        self.timer.restart()
        pattern, votes = self.search.pattern, []
        for (level, (stride, _)), dark in product(search_pass.strides.items(), self.statistics.polarities):
            if tree_number(level, WINDOW) in self.statistics.trees and not self.search.out_of_time():
                contours = region_contours(regions, level, dark, pattern.pyramid.plane)
                self.timer.lap("flat_regions", len(contours.points))
                votes += self._look_up(contours, round(stride * stride_factor), 0, search_pass)
        return self._cluster_and_check(search_pass, votes)

    def fine_tracer(self) -> Callable[[], FineContours]:
        """Return a function that traces REGION_LEVEL near the edges that are unexplained now, on any thread."""
        pattern = self.search.pattern
        picture = pattern.pyramid.levels[REGION_LEVEL]
        min_span = self.statistics.min_region_px / 2**REGION_LEVEL
        tiles = self._residual_tiles(REGION_LEVEL)
        region_tiles = tiles if self.statistics.polarities else np.zeros_like(tiles)
        return lambda: FineContours(
            pattern.trace(REGION_LEVEL, tiles),
            find_flat_regions(picture, REGION_LEVEL, pattern.flat_gradient(REGION_LEVEL), region_tiles, min_span),
        )

    def residual_lengths(self) -> ResidualLengths:
        """Return how much contour is unexplained, and how much of that hints at overlapping parts."""
        contours = self._contours(WHOLE_FRAME_LEVEL)
        longest = self.statistics.longest_px / 2**WHOLE_FRAME_LEVEL
        return ResidualLengths(*unexplained_lengths(contours, self._unexplained(contours), longest))

    def trace_long_contours_too(self) -> None:
        """Trace the fine levels again if the passes for small parts left out a contour, which may be an object."""
        pattern, contours = self.search.pattern, self._contours(WHOLE_FRAME_LEVEL)
        finest = min(pattern.traced)
        if finest >= WHOLE_FRAME_LEVEL:
            return
        short = unexplained_points(contours, pattern.pyramid.plane, self.owners, self.statistics.longest_small_px)
        if np.count_nonzero(short) < np.count_nonzero(self._unexplained(contours)):
            for level in range(finest, WHOLE_FRAME_LEVEL):
                pattern.traced.pop(level, None)
            self._contours(finest)

    def residual_chain_count(self) -> int:
        """Return the number of unexplained chains on REGION_LEVEL."""
        contours = self._contours(REGION_LEVEL)
        unexplained = self._unexplained(contours)
        starts_chain = unexplained.copy()
        starts_chain[1:] &= ~unexplained[:-1]
        starts_chain[contours.starts[:-1]] = unexplained[contours.starts[:-1]]
        return int(np.count_nonzero(starts_chain))

    def _cluster_and_check(self, search_pass: SearchPass, votes: list[Table]) -> Table:
        """Return the clusters of votes that pass the gradient check."""
        if not votes:
            return _NO_PROPOSALS
        clusters = cluster_votes(concatenate_tables(*votes), self.search.bank.models)
        if self.statistics.live is not None:
            clusters = clusters[self.statistics.live[clusters["model"]]]
        self.timer.lap("votes", len(clusters))
        passed = self.search.check(clusters, search_pass.min_votes)
        self.timer.lap("check", len(passed))
        return passed

    def _unexplained(self, contours: Contours) -> Flags:
        """Flag the contour points that have no owner. The flags are cached until another hypothesis is verified."""
        hypothesis_count = int(self.search.table.used[0]) if self.owners is self.search.table.owners else 0
        cached = self._unexplained_cache.get(contours.level)
        if not cached or cached[0] is not contours or cached[1] != hypothesis_count:
            flags = unexplained_points(contours, self.search.pattern.pyramid.plane, self.owners, self.longest_px)
            cached = self._unexplained_cache[contours.level] = contours, hypothesis_count, flags
        return cached[2]

    def _look_up(
        self, contours: Contours, window_stride: int, patch_stride: int, search_pass: SearchPass
    ) -> list[Table]:
        """Compute features at these strides along the unexplained points, on all cores, and return their votes."""
        search, index, level = self.search, self.statistics.trees, contours.level
        pyramid = search.pattern.pyramid
        chosen = _choose_feature_points(self._unexplained(contours), window_stride, patch_stride, search_pass.phase)
        count = int(np.count_nonzero(chosen))
        min_effort, max_effort = search_pass.effort_range
        effort = min(max(FEW_FEATURES / max(count, 1), min_effort), max_effort)
        leaves = int(LEAVES * effort**LEAVES_POWER)
        neighbours = int(NEIGHBOURS * effort)
        kinds = (WINDOW, PATCH) if patch_stride else (WINDOW,)

        def look_up(point_range: tuple[int, int]) -> list[Table]:
            if search.out_of_time():
                return []
            features = compute_features(pyramid.levels[level], pyramid.plane, contours, chosen, *point_range)
            return [
                cast_votes(tree, kind, features, search.bank.models, leaves, neighbours)
                for kind in kinds
                for tree in index.get(tree_number(level, kind), ())
            ]

        by_task = parallel_map(look_up, split_range(len(chosen), count // FEATURES_PER_TASK))
        votes = [table for tables in by_task for table in tables]
        self.timer.lap("lookup", count)
        return votes

    def _contours(self, level: int) -> Contours:
        """Return a level's contours. A fine level is traced only near the coarser level's unexplained edges."""
        pattern = self.search.pattern
        tiles = None if level >= WHOLE_FRAME_LEVEL or level in pattern.traced else self._residual_tiles(level)
        return pattern.contours(level, tiles)

    def _residual_tiles(self, level: int) -> Grey:
        """Flag the tiles of a level that lie near the unexplained edges of the next coarser level."""
        coarser = self._contours(level + 1)
        return tiles_near(self.search.pattern.pyramid, coarser, self._unexplained(coarser))


@kernel
def _choose_feature_points(unexplained: Flags, window_stride: int, patch_stride: int, phase: float) -> Grey:
    """Return a byte for each contour point, in which bit 0 asks for a window and bit 1 for a patch."""
    chosen = np.zeros(len(unexplained), np.uint8)
    for kind, stride in enumerate((window_stride, patch_stride)):
        if stride:
            for k in range(int(phase * stride), len(unexplained), stride):
                chosen[k] |= unexplained[k] << kind
    return chosen
