"""The default way to propose: sweeps over the contours that nothing explains yet, from coarse and sparse to fine."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from lineament.arrays import Flags, Grey, Ints, Table, joined
from lineament.clock import Clock
from lineament.cores import begun, shares, together
from lineament.extract.contours import Contours
from lineament.extract.faces import Faces, contours_of, find_faces
from lineament.jit import kernel
from lineament.model.model import RUNGS
from lineament.propose.index import cast_votes, count_votes, tree_of
from lineament.propose.lifted import lifted
from lineament.propose.pieces import KINDS, WINDOW, describe_pieces
from lineament.propose.stock import Stock
from lineament.verify.fits import PROPOSAL
from lineament.verify.search import Patience, Search
from lineament.verify.unexplained import free_lengths, tiles_near, unexplained

WHOLE_FRAME_LEVEL = 2  # this and coarser levels are traced everywhere, finer ones only near unexplained edges
FACE_LEVEL = 1
FACE_STRIDES = {1: 5, 2: 3, 3: 7}  # by level: pixels of outline between windows
BROKEN_PX = 25  # of level 2: with less contour than this that hints at an overlap, there is none
HEAP_PX = 120  # with more a megapixel, the finer level is traced at once, on another core
CROWD_PX, MOST_THINNING = 3000, 3.0  # past so much unexplained contour a megapixel, faces do the work of plain models
TEXTURE_THINNING = 1.5  # at most, when there are models that faces cannot find
PLAIN_PATCH_THINNING = 2  # in heaps, large silhouettes are found by their windows
FACE_THINNING = 0.5  # as a power of the other sweeps'
CROWDED_VOTES = 1.0  # in a crowded frame, the fine sweep checks no proposal with fewer
# Past so much unexplained contour a megapixel, most of it is strangers', and these sweeps thin by up to so much.
FACE_EASE, FINE_EASE = (950, 1.4), (700, 1.7)
PIECES_A_TASK = 400


class Sweep(NamedTuple):
    strides: dict[int, tuple[int, int]]  # by level: pixels of contour between windows, and between patches; 0 for none
    phase: float  # of a stride, so that a later sweep takes other pieces
    least_votes: float
    least_check: float
    patience: Patience


class _Details(NamedTuple):
    contours: Contours
    faces: Faces


_COARSE = range(3, RUNGS)
GLANCE = Sweep({2: (18, 0), **dict.fromkeys(_COARSE, (8, 16))}, 0.0, 1.5, 0.45, Patience(3, 0.01))
SECOND_LOOK = Sweep({2: (8, 14), **dict.fromkeys(_COARSE, (7, 0))}, 0.5, 0.5, 0.3, Patience(3, 0.01))
COARSE = Sweep({2: (3, 5), **dict.fromkeys(_COARSE, (3, 5))}, 0.5, 0.5, 0.0, Patience(10, 0.06))
LIFTED = Sweep({1: (6, 0), 2: (4, 8), **dict.fromkeys(_COARSE, (4, 8))}, 0.0, 0.5, 0.3, Patience(6, 0.03))
FINE = Sweep({1: (3, 10)}, 0.0, 0.5, 0.0, Patience(36, 0.06))
FINEST = Sweep({0: (5, 8)}, 0.0, 1.0, 0.0, Patience(6, 0.03))
SMALL_AND_CLEAR = [Sweep(strides, 0.0, 1.0, 0.35, Patience(3, 0.02)) for strides in ({1: (6, 10)}, {0: (4, 6)})]
# Leaves of a tree and entries of them, for each piece: the fewer pieces there are, the more of both each can have.
LEAVES, NEIGHBOURS = 2, 6
FEW_PIECES, MOST_EFFORT = 400, 2.5
_NO_PROPOSALS = np.zeros(0, PROPOSAL)


def propose_by_index(search: Search, stock: Stock) -> None:
    """A glance finds most parts that lie clear. How much more is done depends on what it leaves."""
    sweeper = _Sweeper(search, stock, search.ledger.holders, search.clock)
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


def _search_heaps(sweeper: _Sweeper, postponed: Table, details: Callable[[], _Details]) -> None:
    """The faces are looked up on another core while the sweeps over the contours run."""
    search, stock = sweeper.search, sweeper.stock
    crowd = sweeper.thinning(CROWD_PX, MOST_THINNING)
    face_thinning = max(crowd**FACE_THINNING, sweeper.thinning(*FACE_EASE))
    thinning = min(crowd, TEXTURE_THINNING) if stock.textured else crowd
    faces = _Sweeper(search, stock, search.ledger.holders.copy(), Clock())
    by_faces = begun(
        lambda: faces.proposals(COARSE, faces.face_votes(details().faces, face_thinning)), bool(stock.darks)
    )
    postponed = sweeper.run(COARSE, [sweeper.proposals(COARSE, sweeper.votes(COARSE, thinning)), postponed])
    fine = FINE if crowd == 1 else FINE._replace(least_votes=CROWDED_VOTES)
    search.pattern.traced[FACE_LEVEL] = details().contours
    thinning = thinning if stock.textured else max(thinning, sweeper.thinning(*FINE_EASE))
    proposals = [sweeper.proposals(fine, sweeper.votes(fine, thinning)), by_faces(), postponed]
    search.clock.merge(faces.clock)
    sweeper.run(FINE, proposals)
    sweeper.run(FINEST, [sweeper.proposals(FINEST, sweeper.votes(FINEST))])


@dataclass
class _Sweeper:
    """Looks up the contours that `holders` leaves unexplained. One thread uses it at a time."""

    search: Search
    stock: Stock
    holders: Ints
    clock: Clock
    longest_px: float = math.inf  # a longer contour is left alone
    _last_free: dict[int, tuple[Contours, int, Flags]] = field(default_factory=dict, init=False)  # by level

    @property
    def megapixels(self) -> float:
        return max(self.search.pattern.pyramid.sharp.size / 1e6, 1)

    def thinning(self, usual_px: float, most: float) -> float:
        return min(max(self.leftover_px()[0] / (usual_px * self.megapixels), 1.0), most)

    def lifted(self, height_mm: float) -> _Sweeper:
        """One that proposes and checks as if parts of that height had no side walls."""
        search = copy.copy(self.search)
        search.pattern = lifted(search.pattern, self._tiles(1), height_mm)
        return replace(self, search=search)

    def run(self, sweep: Sweep, proposals: list[Table]) -> Table:
        """Try checked proposals, and return those that there was no patience for."""
        return self.search.try_checked(joined(*proposals), sweep.patience, sweep.least_check)

    def proposals(self, sweep: Sweep, votes: list[Table]) -> Table:
        """The clusters of votes that pass the check."""
        if not votes:
            return _NO_PROPOSALS
        clusters = count_votes(joined(*votes), self.search.bank.models)
        self.clock.lap("votes", len(clusters))
        passed = self.search.checked(clusters, sweep.least_votes)
        self.clock.lap("check", len(passed))
        return passed

    def votes(self, sweep: Sweep, thinning: float = 1.0) -> list[Table]:
        votes = []
        for level, strides in sweep.strides.items():
            indexed = [tree_of(level, kind) in self.stock.trees for kind in range(KINDS)]
            if any(indexed) and not self.search.out_of_time():
                contours = self._contours(level)
                self.clock.lap("contours", len(contours.points))
                if not sweep.least_check and not (self.stock.textured or self.stock.longest_small_px):
                    strides = strides[0], strides[1] * PLAIN_PATCH_THINNING
                window, patch = (round(stride * thinning) * has for stride, has in zip(strides, indexed, strict=True))
                votes += self._look_up(contours, window, patch, sweep.phase, not sweep.least_check)
        return votes

    def tracer(self) -> Callable[[], _Details]:
        """For what lies near the edges that are unexplained now. Any thread may call it."""
        pattern, tiles = self.search.pattern, self._tiles(FACE_LEVEL)
        picture, least_span = pattern.pyramid.levels[FACE_LEVEL], self.stock.least_face_px / 2**FACE_LEVEL
        plain = tiles if self.stock.darks else 0 * tiles
        return lambda: _Details(
            pattern.trace(FACE_LEVEL, tiles),
            find_faces(picture, FACE_LEVEL, pattern.flatness(FACE_LEVEL), plain, least_span),
        )

    def face_votes(self, faces: Faces, thinning: float) -> list[Table]:
        self.clock.restart()
        pattern, votes = self.search.pattern, []
        for (level, stride), dark in product(FACE_STRIDES.items(), self.stock.darks):
            if tree_of(level, WINDOW) in self.stock.trees and not self.search.out_of_time():
                contours = contours_of(faces, level, dark, pattern.pyramid.plane)
                self.clock.lap("faces", len(contours.points))
                votes += self._look_up(contours, round(stride * thinning), 0, 0.0, True)
        return votes

    def leftover_px(self) -> tuple[int, int]:
        """The unexplained length of level 2's contours, and how much of that hints at things that overlap.

        That is any strong contour which is open, or partly explained, or longer than any model's outline.
        """
        contours = self._contours(WHOLE_FRAME_LEVEL)
        return free_lengths(contours, self._free(contours), self.stock.longest_px / 2**WHOLE_FRAME_LEVEL)

    def _free(self, contours: Contours) -> Flags:
        judged = int(self.search.ledger.used[0]) if self.holders is self.search.ledger.holders else 0
        earlier = self._last_free.get(contours.level)
        if not earlier or earlier[0] is not contours or earlier[1] != judged:
            free = unexplained(contours, self.search.pattern.pyramid.plane, self.holders, self.longest_px)
            earlier = self._last_free[contours.level] = contours, judged, free
        return earlier[2]

    def _look_up(
        self, contours: Contours, window_stride: int, patch_stride: int, phase: float, thorough: bool
    ) -> list[Table]:
        search, index, level = self.search, self.stock.trees, contours.level
        pyramid, chosen = search.pattern.pyramid, _choose(self._free(contours), window_stride, patch_stride, phase)

        def look_up(share: tuple[int, int]) -> list[Table]:
            if search.out_of_time():
                return []
            pieces = describe_pieces(pyramid.levels[level], pyramid.plane, contours, chosen, *share)
            trees = ((kind, index.get(tree_of(level, kind))) for kind in range(KINDS if patch_stride else 1))
            models = search.bank.models
            return [
                cast_votes(
                    tree, kind, pieces, models, search.allowed, int(LEAVES * effort**0.75), int(NEIGHBOURS * effort)
                )
                for kind, tree in trees
                if tree
            ]

        count = int(np.count_nonzero(chosen))
        effort = min(max(FEW_PIECES / max(count, 1), 1.0), MOST_EFFORT) if thorough else 1.0
        votes = [part for parts in together(look_up, shares(len(chosen), count // PIECES_A_TASK)) for part in parts]
        self.clock.lap("lookup", count)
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
