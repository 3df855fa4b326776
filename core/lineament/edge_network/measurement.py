"""The measured edges of a whole outline, and the pose that fits them."""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from lineament.edge_network.distributions import best_shift, medians_and_spreads, offsets_near
from lineament.edge_network.prediction import EdgeProbabilities, certain_probabilities
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.edge_network.sampler import EdgeSampler
from lineament.edge_network.step_edges import STEP_SPREAD_CELLS, snap_to_steps, step_edge_offsets
from lineament.geometry.least_squares import fit_robustly
from lineament.geometry.similarity import Similarity
from lineament.runtime.arrays import Flags, Floats, finite_median

MAX_FIT_POINTS = 150  # A longer outline is subsampled for the pose fit.
INITIAL_INLIER_CELLS = 4.0  # The robust fit starts with this inlier width.
FINAL_INLIER_CELLS = 0.8  # The robust fit ends with at most this inlier width.
FINAL_INLIER_SPREADS = 0.6  # The final inlier width is also at most this many median spreads.
ALIGNED_CELLS = 3.0  # A sample point that lies this near to its edge is aligned.
MIN_ALIGNED_SHARE = 0.9  # A pose is good enough when it aligns this share of the sample points.
OUTLIER_PROBABILITY = 0.01  # The consensus search allows this probability that any one prediction is wrong.
CONSENSUS_SIGMAS_CELLS = 2.0, 1.4, 1.0  # The rounds of the consensus fit look for edges in windows of these widths.
CONSENSUS_INLIER_CELLS = 1.5  # This is the inlier width in each of those rounds.
PRECISE_SPREAD_CELLS = 2.0  # An offset with a smaller spread is more precise than the predicted deviation.


class EdgeMeasurement(NamedTuple):
    """The edges of one part in one frame. From `in_frame` on, each array has one entry for each sample point."""

    sampler: EdgeSampler
    sampled: SampledOutline
    motion: Floats  # These parameters of the outline's Jacobian shift, rotate, thicken, scale and stretch it to fit.
    in_frame: Flags
    probabilities: EdgeProbabilities
    offsets: Floats  # This is the median of `probabilities.offsets`, or the position of a step edge.
    deviations: Floats  # This is the median of `probabilities.deviations`.
    spreads: Floats  # This is the uncertainty of the offset.
    is_step: Flags  # This is true where the offset was measured directly, at a step edge.
    fitted_offsets: Floats  # This is the offset of the fitted outline.

    @classmethod
    def of(cls, sampler: EdgeSampler, sampled: SampledOutline, *, try_step_edges: bool = False) -> EdgeMeasurement:
        """Measure the edges at the sampler's pose, and fit the outline to them.

        With `try_step_edges`, the network is skipped when every edge is a strong step edge in its place.
        """
        sampler = sampler._replace(contexts=[])
        in_frame = sampler.in_frame(sampled.samples)
        strip = sampler.strip(sampled.samples)
        if try_step_edges and (offsets := step_edge_offsets(strip, sampled, sampler)) is not None:
            count = len(in_frame)
            probabilities = certain_probabilities(count)
            deviations = np.zeros(count)
            spreads = np.full(count, STEP_SPREAD_CELLS)
            is_step = np.ones(count, bool)
            weights = in_frame * 1.0
        else:
            probabilities = sampler.predict_strip(sampled.samples, strip, in_frame)
            offsets, spreads = medians_and_spreads(probabilities.offsets)
            deviations, deviation_spreads = medians_and_spreads(probabilities.deviations)
            is_step = snap_to_steps(strip, sampled, sampler, offsets, spreads)
            uncertainty = np.maximum(spreads, 1) ** 2 * np.maximum(deviation_spreads, 1)
            weights = in_frame * probabilities.occluded[:, 0] / uncertainty
            weights /= 1 + deviations**2
        # With its defect subtracted, even a vague edge constrains the pose. Step edges are left to the robust fit.
        corrected = offsets - deviations * ~is_step
        subset = slice(None, None, 1 + len(offsets) // MAX_FIT_POINTS)
        inlier_widths = INITIAL_INLIER_CELLS, min(FINAL_INLIER_SPREADS * finite_median(spreads), FINAL_INLIER_CELLS)
        motion = fit_robustly(sampled.jacobian[subset], corrected[subset], weights[subset], *inlier_widths)
        fitted = sampled.jacobian @ motion
        return cls(sampler, sampled, motion, in_frame, probabilities, offsets, deviations, spreads, is_step, fitted)

    @property
    def is_aligned(self) -> bool:
        """Return whether the sampler's pose puts most sample points near their edges, defects aside."""
        distances = np.maximum(np.abs(self.fitted_offsets), np.abs(self.offsets - self.deviations))
        aligned = self.in_frame & (distances < ALIGNED_CELLS)
        return bool(np.count_nonzero(aligned) >= MIN_ALIGNED_SHARE * np.count_nonzero(self.in_frame))

    @property
    def unoccluded(self) -> Flags:
        """Return which sample points lie within the frame and are probably not occluded."""
        return np.asarray(self.in_frame & (self.probabilities.occluded[:, 0] > 0.5))

    @property
    def residuals(self) -> Floats:
        """Return the offset of each edge from the fitted outline."""
        return np.where(self.spreads < PRECISE_SPREAD_CELLS, self.offsets - self.fitted_offsets, self.deviations)

    @property
    def fitted_pose(self) -> Similarity:
        """Return the pose of the fitted outline."""
        return self._pose_after(self.motion)

    def consensus_pose(self) -> Similarity:
        """Return the pose that most offset distributions agree on, even when the sampler's pose is far off.

        That happens, for example, when the search has laid the outline on the edge of a shadow.
        """
        subset = np.flatnonzero(self.in_frame)[:: 1 + len(self.in_frame) // MAX_FIT_POINTS]
        probabilities = self.probabilities.offsets[subset]
        jacobian = self.sampled.jacobian[subset]
        scores = np.log(probabilities + np.float32(OUTLIER_PROBABILITY))
        shift = best_shift(scores, self.sampled.outline.normals[subset])
        motion = np.array([shift.real, shift.imag, 0, 0, 0, 0])
        for sigma in CONSENSUS_SIGMAS_CELLS:
            residuals, weights = offsets_near(probabilities, jacobian @ motion, sigma)
            motion += fit_robustly(jacobian, residuals, weights, CONSENSUS_INLIER_CELLS, CONSENSUS_INLIER_CELLS)
        return self._pose_after(motion)

    def realigned(self) -> EdgeMeasurement:
        """Return this measurement if it is aligned, and otherwise a new one from the consensus pose."""
        if self.is_aligned:
            return self
        return EdgeMeasurement.of(self.sampler._replace(pose=self.consensus_pose()), self.sampled)

    def _pose_after(self, motion: Floats) -> Similarity:
        """Return the sampler's pose after a motion. Half of the stretch counts as scale, and thickening is ignored."""
        sampled = self.sampled
        right, down, angle, _, scaling, stretch = motion.tolist()
        rotation = cmath.rect(1 + (scaling + stretch / 2) / sampled.radius, angle / sampled.radius)
        return self.sampler.pose.composed(sampled.centre, rotation, complex(right, down) * sampled.cell)
