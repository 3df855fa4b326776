"""Runs the default method's passes over the residual contours, from coarse and sparse to fine and dense.

1. A sparse pass over the coarse levels finds most parts that lie alone. Small models are sought near short contours.
2. If all residual contours are closed and lie apart, a second pass ends the search.
3. Otherwise objects overlap, and features are taken densely. Flat regions are looked up too, because a contour breaks
   where its contrast changes sign, while a grey part's flat region stays whole on lighter and darker clutter.
4. If many short contours remain among the found parts, and the library is large, a last pass searches those.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lineament.model.model import MODEL_LEVELS
from lineament.propose.indexed.lookup import REGION_LEVEL, WHOLE_FRAME_LEVEL, FeatureLookup, FineContours, SearchPass
from lineament.propose.indexed.statistics import IndexStatistics
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Table
from lineament.runtime.parallel import start_task
from lineament.runtime.stage_timer import StageTimer
from lineament.verify.search import FailureBudget, Search

# Lengths of contour are in pixels of WHOLE_FRAME_LEVEL.
MIN_OVERLAP_PX = 25  # No parts overlap if less contour than this hints at an overlap.
PILE_PX_PER_MEGAPIXEL = 120  # With this much such contour, another core traces the finer level at once.
CROWDED_PX_PER_MEGAPIXEL = 3000  # A frame with more residual contour is crowded, and flat regions find its silhouettes.
MAX_STRIDE_FACTOR = 3.0  # In a crowded frame, the strides along contours grow by up to this factor.
# The factor is at most this when there are textured models, because flat regions do not find those.
MAX_TEXTURED_STRIDE_FACTOR = 1.5
REGION_STRIDE_FACTOR_POWER = 0.5  # The strides along flat regions grow by this power of the contours' factor.
CROWDED_MIN_VOTES = 1.0  # In a crowded frame, the fine pass checks no proposal with fewer votes.
# Each of the next three pairs holds a length of residual contour per megapixel, and a largest stride factor. Past that
# length most contour belongs to unknown objects, so the pass's strides grow in proportion, up to that factor.
REGION_PASS_STRIDE_GROWTH = (950, 1.4)
FINE_PASS_STRIDE_GROWTH = (700, 1.7)
LAST_PASS_STRIDE_GROWTH = (400, 3.0)
LAST_PASS_MIN_CHAINS_PER_MEGAPIXEL = 19  # The last pass runs only when this many chains are still unexplained.
LAST_PASS_MIN_MODELS = 200  # It runs only when the library has this many models.
LAST_PASS_MIN_ACCEPTED = 2  # It runs only when this many parts have already been found.

_COARSE_LEVELS = range(3, MODEL_LEVELS)
_THOROUGH_EFFORT = (1.0, 2.5)

# The first pass finds most parts that lie clear of others.
FIRST_PASS = SearchPass(
    strides={2: (18, 0), **dict.fromkeys(_COARSE_LEVELS, (8, 16))},
    phase=0.0,
    min_votes=1.5,
    min_check=0.45,
    failure_budget=FailureBudget(3, 0.01),
)
# These passes find small silhouettes that lie clear, on level 1 and then on level 0.
SMALL_PART_PASSES = [
    SearchPass(strides, phase=0.0, min_votes=1.0, min_check=0.35, failure_budget=FailureBudget(3, 0.02))
    for strides in ({1: (6, 10)}, {0: (4, 6)})
]
# This pass finds thick parts, in a frame whose side walls have been eroded.
ERODED_WALLS_PASS = SearchPass(
    strides={1: (6, 0), 2: (4, 8), **dict.fromkeys(_COARSE_LEVELS, (4, 8))},
    phase=0.0,
    min_votes=0.5,
    min_check=0.3,
    failure_budget=FailureBudget(6, 0.03),
)
# The second pass finds the clear parts that the first one missed.
SECOND_PASS = SearchPass(
    strides={2: (8, 14), **dict.fromkeys(_COARSE_LEVELS, (7, 0))},
    phase=0.5,
    min_votes=0.5,
    min_check=0.3,
    failure_budget=FailureBudget(3, 0.01),
)
# The remaining passes find occluded parts.
COARSE_PASS = SearchPass(
    strides={2: (3, 5), **dict.fromkeys(_COARSE_LEVELS, (3, 5))},
    phase=0.5,
    min_votes=0.5,
    min_check=0.0,
    failure_budget=FailureBudget(10, 0.06),
    effort_range=_THOROUGH_EFFORT,
)
REGION_PASS = COARSE_PASS._replace(strides={1: (5, 0), 2: (3, 0), 3: (7, 0)}, phase=0.0)
FINE_PASS = COARSE_PASS._replace(strides={1: (3, 10)}, phase=0.0, failure_budget=FailureBudget(30, 0.06))
FINEST_PASS = FINE_PASS._replace(strides={0: (5, 8)}, min_votes=1.0, failure_budget=FailureBudget(6, 0.03))
LAST_PASS = SearchPass(
    strides={1: (3, 2), 2: (3, 1)},
    phase=0.4,
    min_votes=0.5,
    min_check=0.0,
    failure_budget=FailureBudget(40, 0.04),
    effort_range=(2.5, 2.5),
)


def propose_by_index(search: Search, statistics: IndexStatistics) -> None:
    """Find the parts that lie clear with a quick pass, and run further passes as the residual contours require."""
    lookup = FeatureLookup(search, statistics, search.table.owners, search.timer)
    looks_piled = lookup.residual_lengths().overlap_px >= PILE_PX_PER_MEGAPIXEL * search.pattern.megapixels
    await_fine_contours = start_task(lookup.fine_tracer()) if looks_piled else None
    postponed = lookup.verify(FIRST_PASS, [lookup.contour_proposals(FIRST_PASS)])
    if statistics.longest_small_px and not statistics.textured:
        short_contours = replace(lookup, longest_px=statistics.longest_small_px)
        for search_pass in SMALL_PART_PASSES:
            short_contours.verify(search_pass, [short_contours.contour_proposals(search_pass)])
    if search.pattern.pyramid.plane.inverse_camera_height:
        for height_mm in statistics.heights_mm:
            if lookup.residual_lengths().total_px >= MIN_OVERLAP_PX:
                top_faces = lookup.without_walls(height_mm)
                lookup.verify(ERODED_WALLS_PASS, [top_faces.contour_proposals(ERODED_WALLS_PASS)])
    if not statistics.textured and lookup.residual_lengths().overlap_px < MIN_OVERLAP_PX:
        # All that is left lies clear, so it is an unknown object or a part that the second pass will find.
        postponed = lookup.verify(SECOND_PASS, [lookup.contour_proposals(SECOND_PASS), postponed])
        if lookup.residual_lengths().overlap_px < MIN_OVERLAP_PX:
            lookup.trace_long_contours_too()
            return
    for level in range(WHOLE_FRAME_LEVEL):  # So far, these levels were traced only near short contours.
        search.pattern.traced.pop(level, None)
    _search_piles(lookup, postponed, await_fine_contours or start_task(lookup.fine_tracer()))


def _search_piles(lookup: FeatureLookup, postponed: Table, await_fine_contours: Callable[[], FineContours]) -> None:
    """Run the dense passes that find occluded parts. The proposals that earlier passes postponed are verified too."""
    search, statistics = lookup.search, lookup.statistics
    crowding = lookup.stride_factor(CROWDED_PX_PER_MEGAPIXEL, MAX_STRIDE_FACTOR)
    is_crowded = crowding > 1
    region_stride_factor = max(crowding**REGION_STRIDE_FACTOR_POWER, lookup.stride_factor(*REGION_PASS_STRIDE_GROWTH))
    await_regions = _start_region_lookup(lookup, REGION_PASS, await_fine_contours, region_stride_factor)

    stride_factor = min(crowding, MAX_TEXTURED_STRIDE_FACTOR) if statistics.textured else crowding
    postponed = lookup.verify(COARSE_PASS, [lookup.contour_proposals(COARSE_PASS, stride_factor), postponed])

    search.pattern.traced[REGION_LEVEL] = await_fine_contours().contours
    fine_pass = FINE_PASS._replace(min_votes=CROWDED_MIN_VOTES) if is_crowded else FINE_PASS
    if not statistics.textured:
        stride_factor = max(stride_factor, lookup.stride_factor(*FINE_PASS_STRIDE_GROWTH))
    lookup.verify(fine_pass, [lookup.contour_proposals(fine_pass, stride_factor), await_regions(), postponed])
    lookup.verify(FINEST_PASS, [lookup.contour_proposals(FINEST_PASS)])

    if not is_crowded and not statistics.textured and _needs_last_pass(lookup):
        stride_factor = lookup.stride_factor(*LAST_PASS_STRIDE_GROWTH)
        await_regions = _start_region_lookup(lookup, LAST_PASS, await_fine_contours, stride_factor)
        lookup.verify(LAST_PASS, [lookup.contour_proposals(LAST_PASS, stride_factor), await_regions()])


def _start_region_lookup(
    lookup: FeatureLookup,
    search_pass: SearchPass,
    await_fine_contours: Callable[[], FineContours],
    stride_factor: float,
) -> Callable[[], Table]:
    """Look up the unexplained flat regions on another core, and return a function that waits for their proposals."""
    snapshot = replace(lookup, owners=lookup.owners.copy(), timer=StageTimer())
    await_task = start_task(
        lambda: snapshot.region_proposals(search_pass, await_fine_contours().regions, stride_factor),
        bool(snapshot.statistics.polarities),
    )

    def await_proposals() -> Table:
        proposals = await_task()
        lookup.timer.merge(snapshot.timer)
        return proposals

    return await_proposals


def _needs_last_pass(lookup: FeatureLookup) -> bool:
    """Return whether taught parts may still show only as short chains, for which a large library has many matches."""
    search = lookup.search
    accepted = np.count_nonzero(search.hypotheses["status"] == Status.ACCEPTED.value)
    return bool(
        search.model_count >= LAST_PASS_MIN_MODELS
        and accepted >= LAST_PASS_MIN_ACCEPTED
        and lookup.residual_chain_count() >= LAST_PASS_MIN_CHAINS_PER_MEGAPIXEL * search.pattern.megapixels
    )
