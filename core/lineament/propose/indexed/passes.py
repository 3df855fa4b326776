"""The default way to propose: sweeps over the contours that nothing explains yet, from coarse and sparse to fine."""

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

BROKEN_PX = 25  # of level 2: with less contour than this that hints at an overlap, there is none
HEAP_PX = 120  # with more a megapixel, the finer level is traced at once, on another core
CROWD_PX, MAX_THINNING = 3000, 3.0  # past so much unexplained contour a megapixel, faces do the work of plain models
TEXTURE_THINNING = 1.5  # at most, when there are models that faces cannot find
FACE_THINNING = 0.5  # as a power of the other sweeps'
CROWDED_VOTES = 1.0  # in a crowded frame, the fine sweep checks no proposal with fewer
# Past so much unexplained contour a megapixel, most of it is strangers', and these sweeps thin by up to so much.
FACE_EASE, FINE_EASE, LAST_EASE = (950, 1.4), (700, 1.7), (400, 3.0)
# A heap gets a last sweep when so many stretches a megapixel are left, of so many models, beside so many found parts.
SCRAPS, CROWDING_MODELS, KNOWN_PARTS = 19, 200, 2

_COARSE, _THOROUGH = range(3, MODEL_LEVELS), (1.0, 2.5)
GLANCE = SearchPass({2: (18, 0), **dict.fromkeys(_COARSE, (8, 16))}, 0.0, 1.5, 0.45, FailureBudget(3, 0.01))
SECOND_LOOK = SearchPass({2: (8, 14), **dict.fromkeys(_COARSE, (7, 0))}, 0.5, 0.5, 0.3, FailureBudget(3, 0.01))
COARSE = SearchPass({2: (3, 5), **dict.fromkeys(_COARSE, (3, 5))}, 0.5, 0.5, 0.0, FailureBudget(10, 0.06), _THOROUGH)
FACES = COARSE._replace(strides={1: (5, 0), 2: (3, 0), 3: (7, 0)}, phase=0.0)
LIFTED = SearchPass({1: (6, 0), 2: (4, 8), **dict.fromkeys(_COARSE, (4, 8))}, 0.0, 0.5, 0.3, FailureBudget(6, 0.03))
FINE = SearchPass({1: (3, 10)}, 0.0, 0.5, 0.0, FailureBudget(30, 0.06), _THOROUGH)
LAST = SearchPass({1: (3, 2), 2: (3, 1)}, 0.4, 0.5, 0.0, FailureBudget(40, 0.04), (2.5, 2.5))
FINEST = SearchPass({0: (5, 8)}, 0.0, 1.0, 0.0, FailureBudget(6, 0.03), _THOROUGH)
SMALL_AND_CLEAR = [
    SearchPass(strides, 0.0, 1.0, 0.35, FailureBudget(3, 0.02)) for strides in ({1: (6, 10)}, {0: (4, 6)})
]


def propose_by_index(search: Search, statistics: IndexStatistics) -> None:
    """A glance finds most parts that lie clear. How much more is done depends on what it leaves."""
    lookup = FeatureLookup(search, statistics, search.table.owners, search.timer)
    details = start_task(lookup.tracer()) if lookup.residual_px()[1] >= HEAP_PX * lookup.megapixels else None
    postponed = lookup.run(GLANCE, [lookup.proposals(GLANCE, lookup.votes(GLANCE))])
    if statistics.longest_small_px and not statistics.textured:
        small = replace(lookup, longest_px=statistics.longest_small_px)
        for search_pass in SMALL_AND_CLEAR:
            small.run(search_pass, [small.proposals(search_pass, small.votes(search_pass))])
    for height_mm in statistics.heights_mm if search.pattern.pyramid.plane.nearness else ():
        if lookup.residual_px()[0] >= BROKEN_PX:
            tops = lookup.without_walls(height_mm)
            lookup.run(LIFTED, [tops.proposals(LIFTED, tops.votes(LIFTED))])
    if not statistics.textured and lookup.residual_px()[1] < BROKEN_PX:
        # All that is left lies clear, so it is a stranger or a part that a second look will find.
        postponed = lookup.run(SECOND_LOOK, [lookup.proposals(SECOND_LOOK, lookup.votes(SECOND_LOOK)), postponed])
        if lookup.residual_px()[1] < BROKEN_PX:
            return
    for level in range(WHOLE_FRAME_LEVEL):  # so far they were traced only near short contours
        search.pattern.traced.pop(level, None)
    _search_heaps(lookup, postponed, details or start_task(lookup.tracer()))


def _search_heaps(lookup: FeatureLookup, postponed: Table, details: Callable[[], FineContours]) -> None:
    search, statistics = lookup.search, lookup.statistics
    crowd = lookup.thinning(CROWD_PX, MAX_THINNING)
    face_thinning = max(crowd**FACE_THINNING, lookup.thinning(*FACE_EASE))
    thinning = min(crowd, TEXTURE_THINNING) if statistics.textured else crowd
    by_faces = _faces_beside(lookup, FACES, details, face_thinning)
    postponed = lookup.run(COARSE, [lookup.proposals(COARSE, lookup.votes(COARSE, thinning)), postponed])
    fine = FINE if crowd == 1 else FINE._replace(least_votes=CROWDED_VOTES)
    search.pattern.traced[REGION_LEVEL] = details().contours
    thinning = thinning if statistics.textured else max(thinning, lookup.thinning(*FINE_EASE))
    proposals = [lookup.proposals(fine, lookup.votes(fine, thinning)), by_faces(), postponed]
    lookup.run(FINE, proposals)
    lookup.run(FINEST, [lookup.proposals(FINEST, lookup.votes(FINEST))])
    if crowd == 1 and not statistics.textured and _is_shredded(lookup):
        thinning = lookup.thinning(*LAST_EASE)
        by_faces = _faces_beside(lookup, LAST, details, thinning)
        lookup.run(LAST, [lookup.proposals(LAST, lookup.votes(LAST, thinning)), by_faces()])


def _faces_beside(
    lookup: FeatureLookup, search_pass: SearchPass, details: Callable[[], FineContours], thinning: float
) -> Callable[[], Table]:
    """Begin to look up, on another core, the faces that are unexplained now."""
    other = replace(lookup, owners=lookup.owners.copy(), timer=StageTimer())
    answer = start_task(
        lambda: other.proposals(search_pass, other.region_votes(search_pass, details().regions, thinning)),
        bool(other.statistics.polarities),
    )

    def proposals() -> Table:
        found = answer()
        lookup.timer.merge(other.timer)
        return found

    return proposals


def _is_shredded(lookup: FeatureLookup) -> bool:
    """Whether known parts may still hide in short stretches, which a large library offers too many matches for."""
    search = lookup.search
    known = np.count_nonzero(search.hypotheses["status"] == Status.ACCEPTED.value)
    crowded = search.model_count >= CROWDING_MODELS and known >= KNOWN_PARTS
    return bool(crowded and lookup.residual_chains() >= SCRAPS * lookup.megapixels)
