"""Comparing a silhouette's outline with the frame at full resolution, where no small feature is blurred away."""

from __future__ import annotations

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import interpolate, is_inside
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import scaled, unit
from lineament.model.bank import load_points, point_normal, point_offset
from lineament.runtime.arrays import Grey, Row, Table
from lineament.runtime.jit import kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_sum, where
from lineament.runtime.simd_memory import load, store
from lineament.verify.intensities import NOT_MATERIAL, Shades

SIDE_PX = 2.0  # Intensities are sampled this far on each side of the outline, plus the RMS residual.
CENTRED_TOLERANCE = 0.35  # Where the outline lies on its edge, the relative intensity is this near to a half.
ABSENT = 1  # This marks a point with background on both sides.
MERGED = 2  # This marks a point with material on both sides.


@subroutine
def measure_fine_outline(
    pyramid: Pyramid, model: Row, points: Table, shades: Shades, hypothesis: Row, probes: Row
) -> None:
    """Record how much of the outline the frame's own pixels contradict, and mark those points in `contradiction`."""
    count, heading = len(points), unit(hypothesis.rotation)
    side_px = SIDE_PX + hypothesis.rms_residual * hypothesis.pixel_size
    per_contrast = 1 / shades.contrast
    shifted = broadcast(0)
    for k in range(0, count, VECTOR_WIDTH):
        point = load_points(points, k)
        offset = point_offset(point, model, hypothesis.rotation, hypothesis.flipped)
        position, right, down = plane_to_frame(pyramid.plane, hypothesis.position + offset)
        step = map_direction(scaled(point_normal(point, heading, hypothesis.flipped), side_px), right, down)
        middle = (interpolate(pyramid.frame, position) - shades.material) * per_contrast
        before = (interpolate(pyramid.frame, position - step) - shades.material) * per_contrast
        after = (interpolate(pyramid.frame, position + step) - shades.material) * per_contrast
        lowest, highest = min(middle, min(before, after)), max(middle, max(before, after))
        inside = is_inside(pyramid.frame, position, side_px) & (k + lane_indices() < count)
        absent = inside & (lowest > 1 - NOT_MATERIAL) & (highest < 1 + NOT_MATERIAL)
        merged = inside & (lowest > -NOT_MATERIAL) & (highest < NOT_MATERIAL)
        shifted += inside & (abs(middle - 0.5) > CENTRED_TOLERANCE) & (highest - lowest > 0.5)
        store(probes.contradiction, k, where(absent, ABSENT, where(merged, MERGED, 0)))
    probes.contradiction[count] = 0
    absent_pairs = merged_pairs = broadcast(0)
    for k in range(0, count, VECTOR_WIDTH):  # A single point is noise, so pairs of neighbours are counted.
        pair = where(k + lane_indices() < count, load(probes.contradiction, k) & load(probes.contradiction, k + 1), 0)
        absent_pairs += pair == ABSENT
        merged_pairs += pair == MERGED
    spacing_px = hypothesis.outline_length * hypothesis.pixel_size / max(count, 1)
    hypothesis.fine_absent = vector_sum(absent_pairs) * spacing_px
    hypothesis.fine_merged = vector_sum(merged_pairs) * spacing_px
    hypothesis.fine_shifted = vector_sum(shifted) / max(count, 1)


@kernel
def fine_contradictions(
    pyramid: Pyramid, model: Row, points: Table, shades: Shades, hypotheses: Table, probes: Row
) -> Grey:
    """Return a row for each pose of one model, which is nonzero at the points that the frame contradicts."""
    marks = np.empty((len(hypotheses), len(points)), np.uint8)
    for number in range(len(hypotheses)):
        measure_fine_outline(pyramid, model, points, shades, hypotheses[number], probes)
        for k in range(len(points)):
            marks[number, k] = probes.contradiction[k]
    return marks
