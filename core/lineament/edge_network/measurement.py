"""One reading of a whole outline, and the pose that it suggests. Offsets are in cells, outwards."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import best_shift, middles, near
from lineament.edge_network.prediction import Odds, foregone
from lineament.edge_network.sampled_outline import Course
from lineament.edge_network.sampler import Gaze
from lineament.edge_network.step_edges import PLAIN_SPREAD, sharpen, stark_offsets
from lineament.geometry.least_squares import fit
from lineament.geometry.similarity import Placing
from lineament.runtime.arrays import Flags, Floats, median

FIT_POINTS = 150
WIDEST_CELLS, NARROWEST_CELLS = 4.0, 0.8  # within which an edge counts for the fit, at first and at last,
NARROWEST_SPREADS = 0.6  # or so many times the typical spread if that is less
CALM_CELLS, CALM_SHARE = 3.0, 0.9  # the pose is good enough when it puts that share of the readings so near their edge
STRAY_CHANCE = 0.01  # that any reading is simply wrong
NARROWING_CELLS = 2.0, 1.4, 1.0  # within which an edge counts for a new pose, round by round
FINE_SPREAD = 2.0  # an offset that is so certain is a finer measure than the stray


class Sight(NamedTuple):
    """From `shown` on, arrays run along the course's readings."""

    gaze: Gaze
    course: Course
    motion: Floats  # to the outline that fits best when it may be scaled, stretched and thickened
    shown: Flags  # within the frame
    odds: Odds
    offsets: Floats  # the medians of the odds of those names
    strays: Floats
    spreads: Floats  # of the offsets
    plain: Flags  # the offset is that of a plain step
    fitted: Floats  # the offsets of that outline

    @classmethod
    def of(cls, gaze: Gaze, course: Course, *, hasty: bool = False) -> Sight:
        """A `hasty` one does without the network where it can, and then leaves the gaze's pools empty."""
        gaze, shown, strip = gaze._replace(pools=[]), gaze.in_frame(course.trail), gaze.strip(course.trail)
        if hasty and (offsets := stark_offsets(strip, course, gaze)) is not None:
            odds, strays, spreads = foregone(len(shown)), np.zeros(len(shown)), np.full(len(shown), PLAIN_SPREAD)
            plain, weights = np.ones(len(shown), bool), shown * 1.0
        else:
            odds = gaze.read(course.trail, strip, shown)
            (offsets, spreads), (strays, doubts) = middles(odds.offsets), middles(odds.strays)
            plain = sharpen(strip, course, gaze, offsets, spreads)
            weights = shown * odds.covered[:, 0] / (np.maximum(spreads, 1) ** 2 * np.maximum(doubts, 1))
            weights /= 1 + strays**2
        # With its defect taken off, even a vague edge speaks for the pose. The fit can sort plain ones itself.
        some = slice(None, None, 1 + len(offsets) // FIT_POINTS)
        cutoffs = WIDEST_CELLS, min(NARROWEST_SPREADS * median(spreads), NARROWEST_CELLS)
        sound = offsets - strays * ~plain
        motion = fit(course.motions[some].copy(), sound[some].copy(), weights[some].copy(), *cutoffs)
        return cls(gaze, course, motion, shown, odds, offsets, strays, spreads, plain, course.motions @ motion)

    @property
    def calm(self) -> bool:
        off = np.maximum(np.abs(self.fitted), np.abs(self.offsets - self.strays))
        return bool(np.count_nonzero(self.shown & (off < CALM_CELLS)) >= CALM_SHARE * np.count_nonzero(self.shown))

    @property
    def in_view(self) -> Flags:
        """Within the frame, and under nothing else."""
        return np.asarray(self.shown & (self.odds.covered[:, 0] > 0.5))

    @property
    def residuals(self) -> Floats:
        """From the outline that fits best to each edge."""
        return np.where(self.spreads < FINE_SPREAD, self.offsets - self.fitted, self.strays)

    @property
    def placing(self) -> Placing:
        """Of the outline that fits best."""
        return self._moved(self.motion)

    def consensus(self) -> Placing:
        """Likewise from far off, as when the search has laid the outline on a shadow's edge."""
        some = np.flatnonzero(self.shown)[:: 1 + len(self.shown) // FIT_POINTS]
        odds, rows = self.odds.offsets[some], self.course.motions[some]
        shift = best_shift(np.log(odds + np.float32(STRAY_CHANCE)), self.course.read.normals[some])
        motion = np.array([shift.real, shift.imag, 0, 0, 0, 0])
        for width in NARROWING_CELLS:
            offsets, weights = near(odds, rows @ motion, width)
            motion += fit(rows, offsets, weights, 1.5, 1.5)
        return self._moved(motion)

    def calmed(self) -> Sight:
        """This one, or else another from a better pose."""
        return self if self.calm else Sight.of(self.gaze._replace(placing=self.consensus()), self.course)

    def _moved(self, motion: Floats) -> Placing:
        course, (right, down, turn, _, zoom, stretch) = self.course, motion.tolist()
        turn = cmath.rect(1 + (zoom + stretch / 2) / course.radius, turn / course.radius)
        return self.gaze.placing.after(course.centre, turn, complex(right, down) * course.cell)
