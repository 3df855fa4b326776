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
from lineament.extract.descriptors import KINDS, WINDOW, describe_pieces
from lineament.extract.flat_regions import Faces, contours_of, find_faces
from lineament.propose.indexed.index import cast_votes, count_votes, tree_of
from lineament.propose.indexed.statistics import Stock
from lineament.propose.indexed.wall_erosion import lifted
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Grey, Ints, Table, joined
from lineament.runtime.jit import kernel
from lineament.runtime.parallel import shares, together
from lineament.runtime.stage_timer import Clock
from lineament.verify.residual_contours import free_lengths, tiles_near, unexplained
from lineament.verify.search import Patience, Search

WHOLE_FRAME_LEVEL = 2  # this and coarser levels are traced everywhere, finer ones only near unexplained edges
FACE_LEVEL = 1
PLAIN_PATCH_THINNING = 2  # in heaps, large silhouettes are found by their windows
PIECES_A_TASK = 400
LEAVES, NEIGHBOURS, LEAVES_POWER = (
    2,
    6,
    0.75,
)  # of a tree, for each piece; both grow with the effort, leaves by this power
FEW_PIECES = 300  # with fewer, each gets more effort
_NO_PROPOSALS = np.zeros(0, PROPOSAL)


class Sweep(NamedTuple):
    strides: dict[int, tuple[int, int]]  # by level: pixels of contour between windows, and between patches; 0 for none
    phase: float  # of a stride, so that a later sweep takes other pieces
    least_votes: float
    least_check: float
    patience: Patience
    efforts: tuple[float, float] = (1.0, 1.0)  # the least and the most


class Details(NamedTuple):
    contours: Contours
    faces: Faces


@dataclass
class Sweeper:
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

    def lifted(self, height_mm: float) -> Sweeper:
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
                votes += self._look_up(contours, window, patch, sweep)
        return votes

    def tracer(self) -> Callable[[], Details]:
        """For what lies near the edges that are unexplained now. Any thread may call it."""
        pattern, tiles = self.search.pattern, self._tiles(FACE_LEVEL)
        picture, least_span = pattern.pyramid.levels[FACE_LEVEL], self.stock.least_face_px / 2**FACE_LEVEL
        plain = tiles if self.stock.darks else 0 * tiles
        return lambda: Details(
            pattern.trace(FACE_LEVEL, tiles),
            find_faces(picture, FACE_LEVEL, pattern.flatness(FACE_LEVEL), plain, least_span),
        )

    def face_votes(self, sweep: Sweep, faces: Faces, thinning: float = 1.0) -> list[Table]:
        """Windows alone, along the outlines of faces."""
        self.clock.restart()
        pattern, votes = self.search.pattern, []
        for (level, (stride, _)), dark in product(sweep.strides.items(), self.stock.darks):
            if tree_of(level, WINDOW) in self.stock.trees and not self.search.out_of_time():
                contours = contours_of(faces, level, dark, pattern.pyramid.plane)
                self.clock.lap("faces", len(contours.points))
                votes += self._look_up(contours, round(stride * thinning), 0, sweep)
        return votes

    def leftover_px(self) -> tuple[int, int]:
        """The unexplained length of level 2's contours, and how much of that hints at things that overlap.

        That is any strong contour which is open, or partly explained, or longer than any model's outline.
        """
        contours = self._contours(WHOLE_FRAME_LEVEL)
        return free_lengths(contours, self._free(contours), self.stock.longest_px / 2**WHOLE_FRAME_LEVEL)

    def leftover_stretches(self) -> int:
        """The unexplained stretches of the finer level's contours."""
        contours = self._contours(FACE_LEVEL)
        free = self._free(contours)
        begins = free.copy()
        begins[1:] &= ~free[:-1]
        begins[contours.starts[:-1]] = free[contours.starts[:-1]]
        return int(np.count_nonzero(begins))

    def _free(self, contours: Contours) -> Flags:
        judged = int(self.search.ledger.used[0]) if self.holders is self.search.ledger.holders else 0
        earlier = self._last_free.get(contours.level)
        if not earlier or earlier[0] is not contours or earlier[1] != judged:
            free = unexplained(contours, self.search.pattern.pyramid.plane, self.holders, self.longest_px)
            earlier = self._last_free[contours.level] = contours, judged, free
        return earlier[2]

    def _look_up(self, contours: Contours, window_stride: int, patch_stride: int, sweep: Sweep) -> list[Table]:
        search, index, level = self.search, self.stock.trees, contours.level
        pyramid, chosen = (
            search.pattern.pyramid,
            _choose(self._free(contours), window_stride, patch_stride, sweep.phase),
        )

        def look_up(share: tuple[int, int]) -> list[Table]:
            if search.out_of_time():
                return []
            pieces = describe_pieces(pyramid.levels[level], pyramid.plane, contours, chosen, *share)
            trees = ((kind, index.get(tree_of(level, kind))) for kind in range(KINDS if patch_stride else 1))
            models = search.bank.models
            return [cast_votes(tree, kind, pieces, models, search.allowed, *reach) for kind, tree in trees if tree]

        count = int(np.count_nonzero(chosen))
        effort = min(max(FEW_PIECES / max(count, 1), sweep.efforts[0]), sweep.efforts[1])
        reach = int(LEAVES * effort**LEAVES_POWER), int(NEIGHBOURS * effort)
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
