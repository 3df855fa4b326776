"""The verifier measures a refined hypothesis once, scores the measurements, and accepts it if the odds are high."""

from __future__ import annotations

import math
from typing import NamedTuple

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import length
from lineament.model.bank import ModelBank, allows_rotation, level_points
from lineament.refine.edge_probes import FrameLevel, frame_level_for
from lineament.refine.hypotheses import Status
from lineament.refine.scratch import Scratch
from lineament.refine.thick_parts import shows_walls
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.verify.evidence import measure_outline, measure_support_of_points, remove_mean_offset
from lineament.verify.fine_outline import measure_fine_outline
from lineament.verify.holes import measure_interior
from lineament.verify.intensities import classify_missing_outline, drop_foreign_edges, measure_intensities
from lineament.verify.rim import rim_share
from lineament.verify.scorer import score_hypothesis, status_by_confidence
from lineament.verify.texture import measure_texture

ANGLE_SLACK_RAD = math.radians(1)  # A part may lie this far outside its model's range of angles.
MAX_REVERSED_SHARE = 0.92  # With a larger share of reversed edges, light and dark are swapped.
MAX_MATT_VARIATION = 0.38  # Material that varies by a larger share of the contrast is glossy, and keeps all its edges.
MIN_RIMMED_SHARE = 0.22  # A part shows by its rim when a larger share of its matched points has one.

# These three thresholds only save the time of measuring what the scorer would reject anyway.
MIN_SCORED_EVIDENCE_RATIO = 0.4  # A silhouette is scored only if it has this evidence ratio or the next share.
MIN_SCORED_VISIBLE = 0.6  # A silhouette with this share of its outline matched is always scored.
MAX_EXPOSED_SHARE = 0.15  # When a larger share of the outline lies on background, the interior is not measured.
UNSCORED_LOG_ODDS = -30.0  # A hypothesis that was rejected before it was scored has these log-odds.


class Verifier(NamedTuple):
    """What the verifier needs to know of one search."""

    scorer: Row
    min_log_odds: float  # A model without a minimum confidence of its own is accepted at these log-odds.
    chance_evidence: float
    clutter: float
    background_intensity: float  # This is the frame's prevailing grey level, or NaN.


@subroutine
def verify_hypothesis(
    bank: ModelBank, pyramid: Pyramid, verifier: Verifier, hypothesis: Row, support: Grey, scratch: Scratch
) -> int:
    """Return the status of a hypothesis whose probes were just measured at every point of its work level."""
    model = bank.models[hypothesis.model]
    count = len(level_points(bank, model, model.work_level))
    frame = frame_level_for(pyramid, model.work_level, hypothesis)
    _record_conditions(frame, model, verifier, hypothesis)
    if model.material:
        hypothesis.mean_offset = remove_mean_offset(scratch.probes, count) * model.material
    measure_support_of_points(model, count, hypothesis, scratch.probes, support)
    if hypothesis.reversed_share > MAX_REVERSED_SHARE:
        return Status.WRONG_POLARITY.value
    if not model.material:
        measure_outline(frame, model, count, support, hypothesis, scratch.probes)
        coarse_frame = frame_level_for(pyramid, model.check_level, hypothesis)
        measure_texture(coarse_frame, model, bank.thumbnails[model.thumbnail_start :], hypothesis, scratch)
    elif hypothesis.evidence_ratio < MIN_SCORED_EVIDENCE_RATIO and hypothesis.visible < MIN_SCORED_VISIBLE:
        return Status.LOW_CONFIDENCE.value
    else:
        _measure_silhouette(bank, pyramid, count, verifier.background_intensity, hypothesis, support, scratch)
    score_hypothesis(verifier.scorer, hypothesis, scratch)
    if not allows_rotation(model, hypothesis.rotation, ANGLE_SLACK_RAD):
        return Status.OUT_OF_RANGE.value
    return status_by_confidence(model, hypothesis, verifier.min_log_odds)


@subroutine
def _record_conditions(frame: FrameLevel, model: Row, verifier: Verifier, hypothesis: Row) -> None:
    """Record the measurements that describe the model and the frame."""
    scale = length(hypothesis.rotation)
    hypothesis.textured = model.material == 0
    hypothesis.inspected = model.inspected
    hypothesis.any_polarity = model.any_polarity
    hypothesis.thick = shows_walls(frame.plane, model, hypothesis)
    hypothesis.radius = model.radius * scale / frame.pixel_size
    hypothesis.pixel_size = frame.pixel_size
    hypothesis.near_symmetries = model.near_symmetries[1] - model.near_symmetries[0]
    hypothesis.scale_range = model.max_scale - model.min_scale
    hypothesis.scale_deviation = abs(2 * scale - model.min_scale - model.max_scale) / (hypothesis.scale_range + 1e-3)
    hypothesis.chance_evidence = verifier.chance_evidence
    hypothesis.clutter = verifier.clutter


@subroutine
def _measure_silhouette(
    bank: ModelBank,
    pyramid: Pyramid,
    count: int,
    background_intensity: float,
    hypothesis: Row,
    support: Grey,
    scratch: Scratch,
) -> None:
    """Measure the intensities, which tell whether missing outline is occluded or belongs to another shape."""
    model, probes = bank.models[hypothesis.model], scratch.probes
    frame = frame_level_for(pyramid, model.work_level, hypothesis)
    thumbnail = bank.thumbnails[model.thumbnail_start :]
    shades = measure_intensities(frame, model, count, support, background_intensity, hypothesis, scratch)
    hypothesis.rim_share = rim_share(frame, model, thumbnail, count, support, shades, hypothesis, probes)
    hypothesis.rimmed = hypothesis.rim_share > MIN_RIMMED_SHARE
    if hypothesis.visible < 1:
        visible = hypothesis.visible
        if not (hypothesis.rimmed or hypothesis.material_variation > MAX_MATT_VARIATION):
            drop_foreign_edges(count, support, shades, probes)
        measure_support_of_points(model, count, hypothesis, probes, support)
        hypothesis.foreign_share = max(visible - hypothesis.visible, 0.0)
    measure_outline(frame, model, count, support, hypothesis, probes)
    hypothesis.sharpness = hypothesis.edge_strength / hypothesis.contrast
    classify_missing_outline(frame, model, count, support, shades, hypothesis, probes)
    if hypothesis.exposed < MAX_EXPOSED_SHARE or model.inspected:
        measure_interior(frame, model, thumbnail, shades, hypothesis)
        points = bank.points[model.subpixel_points[0] : model.subpixel_points[1]]
        measure_fine_outline(pyramid, model, points, shades, hypothesis, probes)
