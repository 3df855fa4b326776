"""Classifying junctions, the points where a silhouette's outline stops matching.

Where an occluder covers the outline, the intensity changes. Where the part merely has another shape, it does not.
"""

from __future__ import annotations

import math

from lineament.extract.edge_search import model_edge_criteria
from lineament.geometry.vectors import cross, dot, length, scaled, unit
from lineament.model.model import STARTS_CONTOUR
from lineament.refine.edge_probes import FrameLevel, measure_probes
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH
from lineament.verify.intensities import SIMILAR_TO_MATERIAL, Shades, level_intensity, sampling_depth

MATCHED_POINTS = 3  # A junction has this many matched points before it.
UNMATCHED_POINTS = 3  # A junction has this many unmatched points after it.
MIN_OCCLUDER_STEP = 6.0  # An occluder differs from a noise-free material by at least this many grey levels.
OCCLUDER_STEP_PER_NOISE = 4.0  # That step grows by this multiple of the material's noise.
MAX_NOISE_STEP = 8.0  # A step of more grey levels between nearby points is the edge of a stain, not noise.
SEAMLESS_STEP_SHARE = 0.75  # An intensity that differs by this share of the step may as well be the part's own as not.

# An overrun is an edge that runs straight past a corner of the model. The lengths are in pixels of the work level.
OVERRUN_BACK_PX = 3.0  # The edge's direction is taken this far before the junction.
OVERRUN_AHEAD_PX = (2.5, 4.5)  # The edge must still be there at these distances past the junction.
OVERRUN_TOLERANCE_PX = 0.5  # It must lie this near to the straight line.
OVERRUN_STRENGTH_SHARE = 0.7  # It must keep this share of its strength.


@inline
def _material_noise(probes: Row, count: int, support: Grey) -> float:
    """Return the mean difference in grey levels between the inner intensities of nearby matched points."""
    total = 0.0
    pairs = 0
    for k in range(count - MATCHED_POINTS):
        both_matched = (support[k] > 0) & (support[k + MATCHED_POINTS] > 0)
        difference = abs(probes.inner_intensity[k] - probes.inner_intensity[k + MATCHED_POINTS])
        total += both_matched * min(difference, MAX_NOISE_STEP)
        pairs += both_matched
    return total / max(pairs, 1)


@inline
def _is_junction(probes: Row, count: int, support: Grey, k: int, step: int) -> bool:
    """Return whether a matched run ends at point `k`, and an unmatched one follows in the direction of `step`."""
    behind, ahead = k - step * (MATCHED_POINTS - 1), k + step * UNMATCHED_POINTS
    first, last = min(behind, ahead), max(behind, ahead)
    if first < 0 or last >= count or not probes.inside[ahead]:
        return False
    for j in range(first, last + 1):
        should_match = (j - k) * step <= 0
        if (support[j] > 0) != should_match or (j > first and probes.flags[j] & STARTS_CONTOUR):
            return False
    return True


@subroutine
def _is_overrun(
    frame: FrameLevel, model: Row, count: int, support: Grey, k: int, step: int, hypothesis: Row, probes: Row
) -> bool:
    """Return whether the frame's edge runs straight past a model corner at point `k`, which occluders seldom cause."""
    points_back = int(OVERRUN_BACK_PX * frame.pixel_size / (model.spacing * length(hypothesis.rotation))) + 1
    behind, ahead = k - step * points_back, k + step * (points_back + 1)
    if min(behind, ahead) < 0 or max(behind, ahead) >= count:
        return False
    if support[ahead] or not support[behind] or not probes.inside[ahead]:
        return False
    normal = probes.normal[behind]
    to_junction = probes.offset[k] - probes.offset[behind]
    tangent = unit(cross(normal, to_junction) * 1j * normal)
    edge_behind = probes.offset[behind] + scaled(normal, probes.residual[behind] * frame.pixel_size)
    edge = edge_behind + scaled(tangent, dot(to_junction, tangent))
    if abs(dot(probes.offset[ahead] - edge, normal)) < OVERRUN_BACK_PX * frame.pixel_size / 2:
        return False  # The model has no corner here.
    start = count + VECTOR_WIDTH  # The extra probes follow the last SIMD vector of the model's own.
    stop = start + len(OVERRUN_AHEAD_PX)
    for j, distance in enumerate(OVERRUN_AHEAD_PX):
        probes.offset[start + j] = edge + scaled(tangent, distance * frame.pixel_size)
        probes.normal[start + j] = normal
    criteria = model_edge_criteria(float(hypothesis.sign), 0, OVERRUN_STRENGTH_SHARE * abs(probes.strength[behind]))
    measure_probes(frame, hypothesis.position, 1, criteria, probes, start, stop)
    edge_continues = True
    for j in range(start, stop):
        edge_continues &= probes.strength[j] > 0 and abs(probes.residual[j]) < OVERRUN_TOLERANCE_PX
    return edge_continues


@subroutine
def count_junctions(
    frame: FrameLevel, model: Row, count: int, support: Grey, shades: Shades, hypothesis: Row, probes: Row
) -> None:
    """Record a hypothesis's occlusions, seamless junctions and overruns, and its material's noise."""
    noise = _material_noise(probes, count, support)
    hypothesis.noise = noise / hypothesis.contrast
    occluder_step = MIN_OCCLUDER_STEP + OCCLUDER_STEP_PER_NOISE * noise
    depth = sampling_depth(frame, model, hypothesis)
    for pair in range(count - 1):
        if (support[pair] > 0) == (support[pair + 1] > 0):
            continue
        k, step = (pair, 1) if support[pair] else (pair + 1, -1)  # The step leads from matched to unmatched points.
        if hypothesis.merged > 0:
            hypothesis.overruns += _is_overrun(frame, model, count, support, k, step, hypothesis, probes)
        if _is_junction(probes, count, support, k, step):
            material = (probes.inner_intensity[k - step] + probes.inner_intensity[k - 2 * step]) / 2
            unmatched = k + step * UNMATCHED_POINTS
            position = hypothesis.position + probes.offset[unmatched]
            inwards = scaled(probes.normal[unmatched], depth)
            inner_change = level_intensity(frame, position + inwards) - material
            outer_change = level_intensity(frame, position - inwards) - material
            both_changed = min(abs(inner_change), abs(outer_change)) > occluder_step
            hypothesis.occlusions += both_changed and inner_change / shades.contrast < SIMILAR_TO_MATERIAL
            larger_change = max(abs(inner_change), abs(outer_change))
            hypothesis.seamless_junctions += math.exp(-((larger_change / (SEAMLESS_STEP_SHARE * occluder_step)) ** 2))
