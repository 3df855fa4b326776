"""Step edges: isolated changes of intensity, whose centroid is several times more precise than the network.

The network may also put an edge short of such a step, and take the band between them for a wall or a shadow with the
material's own intensity. An oversized part looks just the same, so the network is believed only where the part's
holes are narrowed by such a band too.
"""

from __future__ import annotations

import numpy as np

from lineament.edge_network.sample_points import DIRECTION_BINS, SAMPLE_PITCH_CELLS, direction_weights
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.edge_network.sampler import EdgeSampler
from lineament.edge_network.strip import PROFILE_CELLS, STRIP_ROW_CELLS
from lineament.geometry.vectors import clamp
from lineament.runtime.arrays import Flags, Floats, Table
from lineament.runtime.jit import inline, kernel
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import load, store

MAX_SNAP_SPREAD_CELLS = 2.2  # Only a predicted offset with a smaller spread is snapped to a step.
MAX_SNAP_CELLS = 0.9  # Such an offset is moved by less than this distance.
STEP_SPREAD_CELLS = 0.5  # An offset that was measured at a step is given this spread.
STEP_RADIUS_CELLS = 2.8  # A step extends this far to each side of its centroid.
SURROUND_RADIUS_CELLS = 6.0  # A step is compared with all changes of intensity within this distance.
MIN_STEP_GREYS = 30.0  # An isolated step is higher than this.
MIN_STEP_SHARE = 0.72  # An isolated step makes more than this share of the changes around it.
SEAM_RADIUS_CELLS = 1.5  # A faint edge is sought within this distance of the predicted offset.
MIN_SEAM_GREYS = 5.0  # A smaller change of intensity there is no edge.
HALF_STRENGTH_CELLS = 8.0  # A step that lies this far from the predicted offset counts half.
MATERIAL_CONTRAST_SHARE = 0.15  # An intensity within this share of the contrast from the material's is material.
MATERIAL_CHECK_DEPTH_CELLS = 4  # The test for material without an end begins this far inside the sample point.
NO_END_CELLS = PROFILE_CELLS / 2  # This offset stands for material that does not end within the profile.

MIN_STRONG_CONTRAST_GREYS = 60.0  # The network is skipped only for a part with at least this contrast.
MIN_STRONG_STEP_SHARE = 0.6  # The network is skipped only if every step makes more than this share of the contrast.
MAX_STRONG_OFFSET_CELLS = 1.2  # The network is skipped only if every step lies this near to its sample point.

MIN_BAND_POINTS = 3  # A band at fewer sample points is dust or a burr.
MIN_BAND_SHARE = 0.5  # A band along a smaller share of the outer points that face one way is dust or a burr too.
MIN_SHADOW_VOTES = 0.3  # A band is a wall or a shadow when the holes' points that face about its way vote this much.
VAGUE_EDGE_VOTE = 0.5  # A hole's point without an isolated step casts this vote. A narrowed one casts 1.

STEP_EDGE = np.dtype(
    [
        ("offset", "f8"),  # This is the centroid of the step, in cells.
        ("rise", "f8"),  # This is the change of intensity outwards, in grey levels.
        ("isolated", "?"),  # This is true when no other large change lies beside the step.
        ("seamless", "?"),  # This is true when no faint edge lies at the predicted offset, short of the step.
    ],
    align=True,
)
_BIN_ANGLES = np.arange(DIRECTION_BINS) * (2 * np.pi / DIRECTION_BINS)
_BIN_SIMILARITY = np.cos(np.subtract.outer(_BIN_ANGLES, _BIN_ANGLES)).clip(0) ** 2


def step_edge_offsets(strip: Floats, sampled: SampledOutline, sampler: EdgeSampler) -> Floats | None:
    """Return the offsets if every edge is in its place and steps straight from material to background, or else None."""
    if abs(sampler.contrast) < MIN_STRONG_CONTRAST_GREYS:
        return None
    expected = np.zeros(len(sampled.jacobian))
    steps = _find_steps(strip, sampled.samples.clearances, expected, sampler.material, sampler.background)
    in_place = np.abs(steps["offset"]) < MAX_STRONG_OFFSET_CELLS
    strong = steps["rise"] / sampler.contrast > MIN_STRONG_STEP_SHARE
    return steps["offset"].copy() if (steps["isolated"] & in_place & strong).all() else None


def snap_to_steps(
    strip: Floats, sampled: SampledOutline, sampler: EdgeSampler, offsets: Floats, spreads: Floats
) -> Flags:
    """Overwrite the offsets and spreads of the points whose edge is a step edge, and return which those are."""
    steps = _find_steps(strip, sampled.samples.clearances, offsets, sampler.material, sampler.background)
    shortfalls = steps["offset"] - offsets
    is_step = steps["isolated"] & (np.abs(shortfalls) < MAX_SNAP_CELLS) & (spreads < MAX_SNAP_SPREAD_CELLS)
    has_band = steps["isolated"] & steps["seamless"] & (shortfalls > -MAX_SNAP_CELLS) & ~is_step
    if np.count_nonzero(has_band) >= MIN_BAND_POINTS:
        memberships, outer_weights = direction_weights(sampled.samples.steps, ~sampled.in_holes)
        has_end = steps["offset"] < NO_END_CELLS
        narrowed = has_end & (shortfalls > MAX_SNAP_CELLS)
        vague = ~steps["isolated"] & (sampled.samples.clearances[:, 1] > 2 * STEP_RADIUS_CELLS)
        votes = np.where(is_step, -1, np.where(narrowed, 1, VAGUE_EDGE_VOTE * vague)) * sampled.in_holes
        is_shadow = has_end & (memberships @ (votes @ memberships @ _BIN_SIMILARITY) > MIN_SHADOW_VOTES)
        is_long = memberships @ (outer_weights @ has_band) > MIN_BAND_SHARE
        is_step |= has_band & is_long & ~is_shadow
    offsets[is_step] = steps["offset"][is_step]
    spreads[is_step] = STEP_SPREAD_CELLS
    return np.asarray(is_step)


@kernel
def _find_steps(strip: Floats, clearances: Floats, offsets: Floats, material: float, background: float) -> Table:
    """Return the strongest step near or beyond each offset. Endless material gets one at the end of the profile."""
    steps = np.empty(len(offsets), STEP_EDGE)
    profile_gradients = np.zeros(PROFILE_CELLS + 2 * VECTOR_WIDTH, np.float32)  # Each end is padded by a SIMD vector.
    contrast = abs(background - material)
    for index in range(len(offsets)):
        predicted = offsets[index]
        step = steps[index]
        inner_clearance, outer_clearance = clearances[index, 0], clearances[index, 1]

        # Find the strongest gradient of the mean profile, short of the model's other edges.
        centre = predicted
        strongest = 0.0
        for first in range(0, PROFILE_CELLS, VECTOR_WIDTH):
            positions = float(lane_indices() + (first + 1 - PROFILE_CELLS // 2))
            gradients = broadcast(0.0)
            for start in range(first, STRIP_ROW_CELLS, PROFILE_CELLS):
                gradients += (load(strip[index], start + 1) - load(strip[index], start)) * (1 / SAMPLE_PITCH_CELLS)
            gradients = where(positions < PROFILE_CELLS // 2, gradients, 0.0)
            store(profile_gradients, VECTOR_WIDTH + first, gradients)
            min_position = predicted - min(inner_clearance / 2, SURROUND_RADIUS_CELLS)
            in_range = (positions > min_position) & (positions < predicted + outer_clearance / 2)
            strengths = where(in_range, abs(gradients) / (1 + abs(positions - predicted) / HALF_STRENGTH_CELLS), 0.0)
            if vector_max(strengths) > strongest:
                strongest = vector_max(strengths)
                centre = vector_max(where(strengths == strongest, positions, -PROFILE_CELLS))

        # Move to the centroid of the gradients around it, and test whether they stand alone.
        gradients, positions = _gradients_around(profile_gradients, centre)
        rise = 0.0
        for _ in range(2):
            windowed = gradients * min(max(STEP_RADIUS_CELLS - abs(positions - centre), 0.0), 1.0)
            rise = vector_sum(windowed)
            centre = vector_sum(windowed * positions) / rise
        inner_radius = min(inner_clearance - STEP_RADIUS_CELLS, SURROUND_RADIUS_CELLS)
        outer_radius = min(outer_clearance - STEP_RADIUS_CELLS, SURROUND_RADIUS_CELLS)
        in_surround = (positions > centre - inner_radius) & (positions < centre + outer_radius)
        variation = vector_sum(where(in_surround, abs(gradients), 0.0))
        min_rise = max(MIN_STEP_GREYS, MIN_STEP_SHARE * variation)
        step.isolated = min(inner_radius, outer_radius) > STEP_RADIUS_CELLS and abs(rise) > min_rise

        # The material has no end if one SIMD vector of the middle profile shows nothing else.
        intensities = load(strip[index], PROFILE_CELLS + VECTOR_WIDTH - MATERIAL_CHECK_DEPTH_CELLS)
        all_material = vector_max(abs(intensities - material)) < MATERIAL_CONTRAST_SHARE * contrast
        if outer_clearance > VECTOR_WIDTH and all_material and contrast > MIN_STEP_GREYS:
            centre = NO_END_CELLS
            step.isolated = True

        gradients, positions = _gradients_around(profile_gradients, predicted)
        in_seam = (abs(positions - predicted) < SEAM_RADIUS_CELLS) & (positions < centre - STEP_RADIUS_CELLS)
        step.seamless = abs(vector_sum(where(in_seam, gradients, 0.0))) < MIN_SEAM_GREYS
        step.offset = centre
        step.rise = rise
    return steps


@inline
def _gradients_around(profile_gradients: Floats, offset: float) -> tuple[Vector, Vector]:
    """Return one SIMD vector of a padded profile's gradients, centred on an offset, and the offset of each."""
    first = int(clamp(offset, -PROFILE_CELLS / 2, PROFILE_CELLS / 2) + (PROFILE_CELLS + VECTOR_WIDTH) // 2)
    return load(profile_gradients, first), float(lane_indices() + (first + 1 - VECTOR_WIDTH - PROFILE_CELLS // 2))
