"""The default way to propose: sweeps over the contours that nothing explains yet, from coarse and sparse to fine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lineament.model.model import RUNGS
from lineament.propose.indexed.lookup import FACE_LEVEL, WHOLE_FRAME_LEVEL, Details, Sweep, Sweeper
from lineament.propose.indexed.statistics import Stock
from lineament.refine.hypotheses import Fate
from lineament.runtime.arrays import Table
from lineament.runtime.parallel import begun
from lineament.runtime.stage_timer import Clock
from lineament.verify.search import Patience, Search

BROKEN_PX = 25  # of level 2: with less contour than this that hints at an overlap, there is none
HEAP_PX = 120  # with more a megapixel, the finer level is traced at once, on another core
CROWD_PX, MOST_THINNING = 3000, 3.0  # past so much unexplained contour a megapixel, faces do the work of plain models
TEXTURE_THINNING = 1.5  # at most, when there are models that faces cannot find
FACE_THINNING = 0.5  # as a power of the other sweeps'
CROWDED_VOTES = 1.0  # in a crowded frame, the fine sweep checks no proposal with fewer
# Past so much unexplained contour a megapixel, most of it is strangers', and these sweeps thin by up to so much.
FACE_EASE, FINE_EASE, LAST_EASE = (950, 1.4), (700, 1.7), (400, 3.0)
# A heap gets a last sweep when so many stretches a megapixel are left, of so many models, beside so many found parts.
SCRAPS, CROWDING_MODELS, KNOWN_PARTS = 19, 200, 2

_COARSE, _THOROUGH = range(3, RUNGS), (1.0, 2.5)
GLANCE = Sweep({2: (18, 0), **dict.fromkeys(_COARSE, (8, 16))}, 0.0, 1.5, 0.45, Patience(3, 0.01))
SECOND_LOOK = Sweep({2: (8, 14), **dict.fromkeys(_COARSE, (7, 0))}, 0.5, 0.5, 0.3, Patience(3, 0.01))
COARSE = Sweep({2: (3, 5), **dict.fromkeys(_COARSE, (3, 5))}, 0.5, 0.5, 0.0, Patience(10, 0.06), _THOROUGH)
FACES = COARSE._replace(strides={1: (5, 0), 2: (3, 0), 3: (7, 0)}, phase=0.0)
LIFTED = Sweep({1: (6, 0), 2: (4, 8), **dict.fromkeys(_COARSE, (4, 8))}, 0.0, 0.5, 0.3, Patience(6, 0.03))
FINE = Sweep({1: (3, 10)}, 0.0, 0.5, 0.0, Patience(30, 0.06), _THOROUGH)
LAST = Sweep({1: (3, 2), 2: (3, 1)}, 0.4, 0.5, 0.0, Patience(40, 0.04), (2.5, 2.5))
FINEST = Sweep({0: (5, 8)}, 0.0, 1.0, 0.0, Patience(6, 0.03), _THOROUGH)
SMALL_AND_CLEAR = [Sweep(strides, 0.0, 1.0, 0.35, Patience(3, 0.02)) for strides in ({1: (6, 10)}, {0: (4, 6)})]


def propose_by_index(search: Search, stock: Stock) -> None:
    """A glance finds most parts that lie clear. How much more is done depends on what it leaves."""
    sweeper = Sweeper(search, stock, search.ledger.holders, search.clock)
    details = begun(sweeper.tracer()) if sweeper.leftover_px()[1] >= HEAP_PX * sweeper.megapixels else None
    postponed = sweeper.run(GLANCE, [sweeper.proposals(GLANCE, sweeper.votes(GLANCE))])
    if stock.longest_small_px and not stock.textured:
        small = replace(sweeper, longest_px=stock.longest_small_px)
        for sweep in SMALL_AND_CLEAR:
            small.run(sweep, [small.proposals(sweep, small.votes(sweep))])
    for height_mm in stock.heights_mm if search.pattern.pyramid.plane.nearness else ():
        if sweeper.leftover_px()[0] >= BROKEN_PX:
            tops = sweeper.lifted(height_mm)
            sweeper.run(LIFTED, [tops.proposals(LIFTED, tops.votes(LIFTED))])
    if not stock.textured and sweeper.leftover_px()[1] < BROKEN_PX:
        # All that is left lies clear, so it is a stranger or a part that a second look will find.
        postponed = sweeper.run(SECOND_LOOK, [sweeper.proposals(SECOND_LOOK, sweeper.votes(SECOND_LOOK)), postponed])
        if sweeper.leftover_px()[1] < BROKEN_PX:
            return
    for level in range(WHOLE_FRAME_LEVEL):  # so far they were traced only near short contours
        search.pattern.traced.pop(level, None)
    _search_heaps(sweeper, postponed, details or begun(sweeper.tracer()))


def _search_heaps(sweeper: Sweeper, postponed: Table, details: Callable[[], Details]) -> None:
    search, stock = sweeper.search, sweeper.stock
    crowd = sweeper.thinning(CROWD_PX, MOST_THINNING)
    face_thinning = max(crowd**FACE_THINNING, sweeper.thinning(*FACE_EASE))
    thinning = min(crowd, TEXTURE_THINNING) if stock.textured else crowd
    by_faces = _faces_beside(sweeper, FACES, details, face_thinning)
    postponed = sweeper.run(COARSE, [sweeper.proposals(COARSE, sweeper.votes(COARSE, thinning)), postponed])
    fine = FINE if crowd == 1 else FINE._replace(least_votes=CROWDED_VOTES)
    search.pattern.traced[FACE_LEVEL] = details().contours
    thinning = thinning if stock.textured else max(thinning, sweeper.thinning(*FINE_EASE))
    proposals = [sweeper.proposals(fine, sweeper.votes(fine, thinning)), by_faces(), postponed]
    sweeper.run(FINE, proposals)
    sweeper.run(FINEST, [sweeper.proposals(FINEST, sweeper.votes(FINEST))])
    if crowd == 1 and not stock.textured and _is_shredded(sweeper):
        thinning = sweeper.thinning(*LAST_EASE)
        by_faces = _faces_beside(sweeper, LAST, details, thinning)
        sweeper.run(LAST, [sweeper.proposals(LAST, sweeper.votes(LAST, thinning)), by_faces()])


def _faces_beside(
    sweeper: Sweeper, sweep: Sweep, details: Callable[[], Details], thinning: float
) -> Callable[[], Table]:
    """Begin to look up, on another core, the faces that are unexplained now."""
    other = replace(sweeper, holders=sweeper.holders.copy(), clock=Clock())
    answer = begun(
        lambda: other.proposals(sweep, other.face_votes(sweep, details().faces, thinning)), bool(other.stock.darks)
    )

    def proposals() -> Table:
        found = answer()
        sweeper.clock.merge(other.clock)
        return found

    return proposals


def _is_shredded(sweeper: Sweeper) -> bool:
    """Whether known parts may still hide in short stretches, which a large library offers too many matches for."""
    search = sweeper.search
    known = np.count_nonzero(search.tried["fate"] == Fate.ACCEPTED.value)
    crowded = search.models >= CROWDING_MODELS and known >= KNOWN_PARTS
    return bool(crowded and sweeper.leftover_stretches() >= SCRAPS * sweeper.megapixels)
