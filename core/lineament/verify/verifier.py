"""Is a refined fit a part? Its evidence must be unlikely by chance, and nothing in the picture may contradict it."""

from __future__ import annotations

import math

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import length
from lineament.model.bank import ModelBank, allows_rotation, level_points
from lineament.refine.hypotheses import Status
from lineament.refine.probes import FrameLevel, Scratch, frame_level_for
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.verify.evidence import MIN_EVIDENCE, end_support, measure_support_of_points, remove_mean_offset
from lineament.verify.silhouette import verify_silhouette
from lineament.verify.texture import correlate

ANGLE_SLACK_RAD = math.radians(1)
MIN_TAUGHT_SIGN, PLAIN_TAUGHT_SIGN = 0.25, 0.75  # of the edges that line up; for a plain fit of no one tone
SILHOUETTE_SIGN, CLEAR_CONTRAST = 0.08, 30  # so few do for a part of one tone, so many grey levels from the backdrop
SHARP_SCORE = 0.7  # a textured fit that scores less is placed by its greys and not by its edges,
CLIMB_FROM = 0.45  # if they correlate this well
MAX_UNLIKE = 0.28  # 1 less the correlation: a closer likeness is enough alone
MAX_CLEAR_UNLIKE, MAX_COVERED_UNLIKE = 0.17, 0.42  # for a part that is partly covered
LEEWAY_POWER = 0.15  # of the bar, by which those shrink
TELLING_CELLS = 35  # across a thumbnail
SHARP_CORRELATION = 0.65  # without the worst third, when the edges are evidence enough
TEXTURE_THRESHOLD = 2.9  # times the bar, since no ground can speak against a textured model


@subroutine
def _verify_texture(
    frame: FrameLevel, model: Row, outline_px: float, thumbnail: Grey, hypothesis: Row, scratch: Scratch
) -> int:
    hypothesis.soft = hypothesis.score < SHARP_SCORE
    correlate(frame, model, thumbnail, CLIMB_FROM if hypothesis.soft else math.inf, hypothesis, scratch)
    hypothesis.soft &= hypothesis.correlation >= CLIMB_FROM
    hypothesis.score = max(hypothesis.score, hypothesis.correlation) if hypothesis.soft else hypothesis.score
    hypothesis.merit = (
        outline_px * max(hypothesis.correlation, 0.0) ** 4
    )  # a closer likeness outweighs a longer outline
    # How unlike the two may be: less for a thumbnail so small that any blob resembles it, and among more chances.
    leeway = (
        min(max(model.thumbnail_shape[0], model.thumbnail_shape[1]) / TELLING_CELLS, 1.0) ** 2
        * (MIN_EVIDENCE / hypothesis.threshold) ** LEEWAY_POWER
    )
    unlike, clear_unlike = (1 - hypothesis.correlation) / leeway, (1 - hypothesis.clear_correlation) / leeway
    alike = unlike < MAX_UNLIKE or (clear_unlike < MAX_CLEAR_UNLIKE and unlike < MAX_COVERED_UNLIKE)
    hypothesis.threshold *= TEXTURE_THRESHOLD
    borne_out = hypothesis.evidence >= hypothesis.threshold and hypothesis.clear_correlation >= SHARP_CORRELATION * (
        1 - hypothesis.outside
    )
    return Status.ACCEPTED.value if alike or borne_out else Status.TOO_LITTLE_EVIDENCE.value


@subroutine
def verify_hypothesis(
    bank: ModelBank,
    pyramid: Pyramid,
    threshold: float,
    background_intensity: float,
    hypothesis: Row,
    support: Grey,
    scratch: Scratch,
) -> int:
    """The fate of a fit whose probes are fresh from the work level."""
    model = bank.models[hypothesis.model]
    count, thumbnail = len(level_points(bank, model, model.work_level)), bank.thumbnails[model.thumbnail_start :]
    if model.material:
        remove_mean_offset(scratch.probes, count)
    hypothesis.glossy = hypothesis.rimmed = False
    measure_support_of_points(model, count, hypothesis, scratch.probes, support)
    taught_sign = hypothesis.taught_polarity
    hypothesis.threshold, hypothesis.end_support = threshold, end_support(scratch.probes, count, support)
    if taught_sign < (SILHOUETTE_SIGN if model.material and not math.isnan(background_intensity) else MIN_TAUGHT_SIGN):
        return Status.WRONG_POLARITY.value
    frame = frame_level_for(pyramid, model.work_level if model.material else model.check_level, hypothesis)
    if model.material:
        status = verify_silhouette(frame, model, count, thumbnail, support, background_intensity, hypothesis, scratch)
        faint = hypothesis.plain or hypothesis.glossy or abs(hypothesis.contrast) < CLEAR_CONTRAST
        if status == Status.ACCEPTED and faint and taught_sign < MIN_TAUGHT_SIGN:
            return Status.WRONG_POLARITY.value
        if status == Status.ACCEPTED and hypothesis.plain and hypothesis.glossy and taught_sign < PLAIN_TAUGHT_SIGN:
            return Status.WRONG_POLARITY.value  # a hole of that shape, through which various things show
    else:
        status = _verify_texture(
            frame, model, count * model.spacing * length(hypothesis.rotation), thumbnail, hypothesis, scratch
        )
    return status if allows_rotation(model, hypothesis.rotation, ANGLE_SLACK_RAD) else Status.OUT_OF_RANGE.value
