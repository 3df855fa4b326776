"""One reading of a whole outline, and the pose that it suggests. Offsets are in cells, outwards."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import best_shift, medians_and_spreads, offsets_near
from lineament.edge_network.prediction import EdgeProbabilities, certain_probabilities
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.edge_network.sampler import EdgeSampler
from lineament.edge_network.step_edges import PLAIN_SPREAD, snap_to_steps, step_edge_offsets
from lineament.geometry.least_squares import fit_robustly
from lineament.geometry.similarity import Similarity
from lineament.runtime.arrays import Flags, Floats, finite_median

FIT_POINTS = 150
WIDEST_CELLS, NARROWEST_CELLS = 4.0, 0.8  # within which an edge counts for the fit, at first and at last,
NARROWEST_SPREADS = 0.6  # or so many times the typical spread if that is less
CALM_CELLS, CALM_SHARE = 3.0, 0.9  # the pose is good enough when it puts that share of the readings so near their edge
STRAY_CHANCE = 0.01  # that any reading is simply wrong
NARROWING_CELLS = 2.0, 1.4, 1.0  # within which an edge counts for a new pose, round by round
FINE_SPREAD = 2.0  # an offset that is so certain is a finer measure than the stray


class EdgeMeasurement(NamedTuple):
    """From `shown` on, arrays run along the course's readings."""

    sampler: EdgeSampler
    sampled: SampledOutline
    motion: Floats  # to the outline that fits best when it may be scaled, stretched and thickened
    in_frame: Flags  # within the frame
    probabilities: EdgeProbabilities
    offsets: Floats  # the medians of the odds of those names
    deviations: Floats
    spreads: Floats  # of the offsets
    is_step: Flags  # the offset is that of a plain step
    fitted: Floats  # the offsets of that outline

    @classmethod
    def of(cls, sampler: EdgeSampler, sampled: SampledOutline, *, hasty: bool = False) -> EdgeMeasurement:
        """A `hasty` one does without the network where it can, and then leaves the gaze's pools empty."""
        sampler, shown, strip = (
            sampler._replace(pools=[]),
            sampler.in_frame(sampled.samples),
            sampler.strip(sampled.samples),
        )
        if hasty and (offsets := step_edge_offsets(strip, sampled, sampler)) is not None:
            probabilities, strays, spreads = (
                certain_probabilities(len(shown)),
                np.zeros(len(shown)),
                np.full(len(shown), PLAIN_SPREAD),
            )
            plain, weights = np.ones(len(shown), bool), shown * 1.0
        else:
            probabilities = sampler.predict_strip(sampled.samples, strip, shown)
            (offsets, spreads), (strays, doubts) = (
                medians_and_spreads(probabilities.offsets),
                medians_and_spreads(probabilities.deviations),
            )
            plain = snap_to_steps(strip, sampled, sampler, offsets, spreads)
            weights = shown * probabilities.occluded[:, 0] / (np.maximum(spreads, 1) ** 2 * np.maximum(doubts, 1))
            weights /= 1 + strays**2
        # With its defect taken off, even a vague edge speaks for the pose. The fit can sort plain ones itself.
        some = slice(None, None, 1 + len(offsets) // FIT_POINTS)
        cutoffs = WIDEST_CELLS, min(NARROWEST_SPREADS * finite_median(spreads), NARROWEST_CELLS)
        sound = offsets - strays * ~plain
        motion = fit_robustly(sampled.jacobian[some], sound[some], weights[some], *cutoffs)
        return cls(
            sampler, sampled, motion, shown, probabilities, offsets, strays, spreads, plain, sampled.jacobian @ motion
        )

    @property
    def is_aligned(self) -> bool:
        off = np.maximum(np.abs(self.fitted), np.abs(self.offsets - self.deviations))
        return bool(
            np.count_nonzero(self.in_frame & (off < CALM_CELLS)) >= CALM_SHARE * np.count_nonzero(self.in_frame)
        )

    @property
    def unoccluded(self) -> Flags:
        """Within the frame, and under nothing else."""
        return np.asarray(self.in_frame & (self.probabilities.occluded[:, 0] > 0.5))

    @property
    def residuals(self) -> Floats:
        """From the outline that fits best to each edge."""
        return np.where(self.spreads < FINE_SPREAD, self.offsets - self.fitted, self.deviations)

    @property
    def fitted_pose(self) -> Similarity:
        """Of the outline that fits best."""
        return self._moved(self.motion)

    def consensus_pose(self) -> Similarity:
        """Likewise from far off, as when the search has laid the outline on a shadow's edge."""
        some = np.flatnonzero(self.in_frame)[:: 1 + len(self.in_frame) // FIT_POINTS]
        probabilities, rows = self.probabilities.offsets[some], self.sampled.jacobian[some]
        shift = best_shift(np.log(probabilities + np.float32(STRAY_CHANCE)), self.sampled.outline.normals[some])
        motion = np.array([shift.real, shift.imag, 0, 0, 0, 0])
        for width in NARROWING_CELLS:
            offsets, weights = offsets_near(probabilities, rows @ motion, width)
            motion += fit_robustly(rows, offsets, weights, 1.5, 1.5)
        return self._moved(motion)

    def realigned(self) -> EdgeMeasurement:
        """This one, or else another from a better pose."""
        return (
            self
            if self.is_aligned
            else EdgeMeasurement.of(self.sampler._replace(pose=self.consensus_pose()), self.sampled)
        )

    def _moved(self, motion: Floats) -> Similarity:
        sampled, (right, down, turn, _, zoom, chain) = self.sampled, motion.tolist()
        turn = cmath.rect(1 + (zoom + chain / 2) / sampled.radius, turn / sampled.radius)
        return self.sampler.pose.composed(sampled.centre, turn, complex(right, down) * sampled.cell)
