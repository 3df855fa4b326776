"""The evidence of a hypothesis's edges: which points match, how well, and how unlikely that is by chance."""

from __future__ import annotations

import math

from lineament.geometry.vectors import clamp, dot, length, scaled, unit
from lineament.model.model import INFORMATION_STEPS, SLENDER_MEAN_NORMAL, STARTS_CONTOUR
from lineament.refine.edge_probes import MATCHED_PX, FrameLevel
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_sum, where
from lineament.runtime.simd_memory import load, store

MIN_CHANCE_EVIDENCE = 19.0  # A chance match of one model in a frame with a few parts may reach this evidence.
EVIDENCE_PER_LOG_TRIAL = 2.8  # That evidence rises by this with the natural logarithm of the number of trials.
FULL_SUPPORT = 254  # This is the support of a point that matches perfectly.

# These lengths are in pixels of the work level.
RIMMED_MATCHED_PX = 1.5  # This replaces MATCHED_PX for a part that shows by its rim.
EXACT_PX = 0.4  # A point with a smaller residual matches exactly.
SMALL_RADIUS_PX = 24.0  # A smaller model has smaller tolerances in proportion, or any blob would fit it.
TIGHT_RMS_PX = 0.3  # With a smaller RMS residual, the evidence counts in full.
CHANCE_RMS_PX = 0.51  # Edges that match by chance lie anywhere within the tolerance, and have this RMS residual.
MAX_MEAN_OFFSET_PX = 0.5  # More or less light makes a silhouette thinner or fatter all round by up to this.

CLEAR_EDGE_FACTOR = 1.3  # An edge under this multiple of the model's threshold may be noise, and counts in proportion.
MISSING_SHARE_OFFSET = 0.15  # This is added to the missing share, so that a complete outline's evidence is finite.
EXACT_MERIT_SHARE = 0.5  # A point earns this share of its merit only by matching exactly.
MISSING_PENALTY = 0.2  # A pixel of missing outline costs this much merit, where a matched one earns 1.
FULL_MERIT_STRENGTH_SHARE = 0.3  # An edge under this share of the mean strength earns less, so noise decides nothing.


def best_chance_evidence(trials: float) -> float:
    """Return the evidence that a chance match may reach, given how many opportunities there are for one.

    One model in a frame with a few parts is one trial. The best chance match grows with the logarithm of the trials.
    """
    return MIN_CHANCE_EVIDENCE + EVIDENCE_PER_LOG_TRIAL * math.log(max(trials, 1))


@subroutine
def measure_support_of_points(model: Row, count: int, hypothesis: Row, probes: Row, support: Grey) -> None:
    """Fill in each point's support, and the hypothesis's visible share, score, merit, evidence and related sums.

    Support runs from 0 to FULL_SUPPORT, and is odd where the edge has the opposite sign.
    """
    strictness = max(SMALL_RADIUS_PX * (1 << model.work_level) / model.radius, 1.0)
    per_tolerance = strictness / (RIMMED_MATCHED_PX if hypothesis.rimmed else MATCHED_PX)
    strengths = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        residual = load(probes.residual, k) * per_tolerance
        strength = abs(load(probes.strength, k))
        clarity = min(strength * (1 / (CLEAR_EDGE_FACTOR * model.threshold)), 1)
        store(probes.closeness, k + 1, max(1 - residual * residual, 0.0) * clarity)
        strengths += strength
    probes.closeness[count + 1] = 0
    per_full_strength = count / (FULL_MERIT_STRENGTH_SHARE * vector_sum(strengths) + 1e-9)

    matched = inside = taught_sign = broadcast(0)
    total_closeness = squares = information = exact_information = merit = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        # A point counts no more than its better neighbour on the contour, because a single match is chance.
        before = where(load(probes.flags, k) & STARTS_CONTOUR == 0, load(probes.closeness, k), 0.0)
        after = where(load(probes.flags, k + 1) & STARTS_CONTOUR == 0, load(probes.closeness, k + 2), 0.0)
        closeness = min(load(probes.closeness, k + 1), max(before, after))
        residual, strength = load(probes.residual, k), load(probes.strength, k)
        even_support = FULL_SUPPORT - 2 * int(FULL_SUPPORT // 2 * (1 - closeness))
        store(support, k, where(closeness > 0, even_support + (strength < 0), 0))
        inside += load(probes.inside, k)
        matched += closeness > 0
        taught_sign += closeness * strength > 0
        total_closeness += closeness
        squares += where(closeness > 0, residual * residual, 0.0)
        exactness = closeness * max(1 - residual * residual * (strictness / EXACT_PX) ** 2, 0.0)
        merit += (closeness + EXACT_MERIT_SHARE * (exactness - closeness)) * min(abs(strength) * per_full_strength, 1)
        exact_information += exactness * load(probes.information, k)
        information += closeness * load(probes.information, k)

    matched_count = max(vector_sum(matched), 1)
    expected_count = max(count - int(hypothesis.self_occluded * count + 0.5), 1)
    hypothesis.visible = vector_sum(matched) / expected_count
    hypothesis.outside = float(expected_count - vector_sum(inside)) / expected_count
    hypothesis.score = vector_sum(total_closeness) / expected_count
    hypothesis.rms_residual = math.sqrt(vector_sum(squares) / matched_count)
    hypothesis.information = vector_sum(information) / INFORMATION_STEPS
    hypothesis.reversed_share = float(matched_count - vector_sum(taught_sign)) / matched_count
    hypothesis.exact_share = vector_sum(exact_information) / (vector_sum(information) + 1e-6)
    hypothesis.missing = max(1 - hypothesis.visible - hypothesis.outside, 0.0)
    merit_in_points = vector_sum(merit) - MISSING_PENALTY * hypothesis.missing * expected_count
    hypothesis.merit = merit_in_points * model.spacing * length(hypothesis.rotation)
    # The evidence is the matched information divided by the missing share, less if the residuals look like chance.
    tightness = clamp((CHANCE_RMS_PX - hypothesis.rms_residual) / (CHANCE_RMS_PX - TIGHT_RMS_PX), 0.0, 1.0)
    evidence = max(tightness, hypothesis.visible**2) * hypothesis.information
    evidence /= MISSING_SHARE_OFFSET + hypothesis.missing + hypothesis.outside / 2
    hypothesis.evidence_ratio = evidence / max(hypothesis.chance_evidence, MIN_CHANCE_EVIDENCE)


@subroutine
def remove_mean_offset(probes: Row, count: int) -> float:
    """Subtract the mean residual from all residuals, and return it. Exposure makes a part look thinner or fatter."""
    residual_sum = broadcast(0.0)
    near_count = broadcast(0)
    for k in range(0, count, VECTOR_WIDTH):
        residual = load(probes.residual, k)
        near = (load(probes.strength, k) > 0) & (abs(residual) < MATCHED_PX + MAX_MEAN_OFFSET_PX)
        residual_sum += where(near, residual, 0.0)
        near_count += near
    mean_offset = clamp(vector_sum(residual_sum) / count, -MAX_MEAN_OFFSET_PX, MAX_MEAN_OFFSET_PX)
    correction = mean_offset * vector_sum(near_count) / count
    for k in range(0, count, VECTOR_WIDTH):
        store(probes.residual, k, load(probes.residual, k) - correction)
    return float(correction)


@subroutine
def measure_outline(frame: FrameLevel, model: Row, count: int, support: Grey, hypothesis: Row, probes: Row) -> None:
    """Record how long and how complex the outline is, and how its matched and unmatched runs are distributed."""
    information = strength = 0.0
    matched_run = unmatched_run = longest_match = longest_gap = gaps = 0
    for k in range(count):
        continues = probes.flags[k] & STARTS_CONTOUR == 0
        matched_run = (matched_run * continues + 1) * (support[k] > 0)
        unmatched_run = (unmatched_run * continues + 1) * (support[k] == 0) * probes.inside[k]
        longest_match, longest_gap = max(longest_match, matched_run), max(longest_gap, unmatched_run)
        gaps += unmatched_run == 2
        information += probes.information[k]
        strength += abs(probes.strength[k]) * (support[k] > 0)
    spacing_px = model.spacing * length(hypothesis.rotation)
    hypothesis.outline_length = count * spacing_px / frame.pixel_size
    hypothesis.primitives = (information / INFORMATION_STEPS) ** 2 * (1 << model.work_level) / (count * model.spacing)
    hypothesis.gaps = gaps
    hypothesis.longest_gap = longest_gap * spacing_px
    hypothesis.longest_match = longest_match / count
    hypothesis.edge_strength = strength / max(hypothesis.visible * count, 1.0)
    hypothesis.missing_ends = 1 - _end_support(probes, count, support)


@subroutine
def _end_support(probes: Row, count: int, support: Grey) -> float:
    """Return the matched share of a slender model's ends, which alone locate it lengthways. Other models get 1."""
    squared_normals = broadcast(0j)  # Squaring doubles a normal's angle, so that opposite normals add up.
    for k in range(0, count, VECTOR_WIDTH):
        squared_normals += where(k + lane_indices() < count, load(probes.normal, k) * load(probes.normal, k), 0j)
    mean = scaled(complex(vector_sum(squared_normals.real), vector_sum(squared_normals.imag)), 1 / count)
    if length(mean) < SLENDER_MEAN_NORMAL:
        return 1.0
    squared_axis = -unit(mean)
    ends, matched_ends = 1e-9, 0.0
    for k in range(count):
        lengthways = max(dot(probes.normal[k] * probes.normal[k], squared_axis), 0.0) * probes.inside[k]
        ends += lengthways
        matched_ends += lengthways * (support[k] > 0)
    return clamp(matched_ends / ends, 0.0, 1.0)
