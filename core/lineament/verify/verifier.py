"""The verifier accepts a refined hypothesis if its evidence is unlikely by chance and nothing contradicts it."""

from __future__ import annotations

import math

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import length
from lineament.model.bank import ModelBank, allows_rotation, level_points
from lineament.refine.edge_probes import FrameLevel, frame_level_for
from lineament.refine.hypotheses import Status
from lineament.refine.scratch import Scratch
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.verify.evidence import MIN_EVIDENCE, end_support, measure_support_of_points, remove_mean_offset
from lineament.verify.silhouette import verify_silhouette
from lineament.verify.texture import correlate

ANGLE_SLACK_RAD = math.radians(1)  # A part may lie this far outside its model's range of angles.
MIN_TAUGHT_SHARE = 0.25  # This share of the matched edges must have the taught sign.
MIN_SIMPLE_GLOSSY_TAUGHT_SHARE = 0.75  # A simple shape with no uniform intensity needs this share.
MIN_DISTINCT_TAUGHT_SHARE = 0.08  # A uniform silhouette that differs clearly from the background needs only this share.
CLEAR_CONTRAST = 30  # A silhouette differs clearly from the background by this many grey levels.

MIN_SHARP_SCORE = 0.7  # A textured hypothesis with a lower score is located by correlation and not by its edges.
MIN_CORRELATION_TO_ALIGN = 0.45  # It needs this correlation to be located that way.
# A dissimilarity is 1 minus a correlation.
MAX_DISSIMILARITY = 0.28  # A smaller dissimilarity is enough by itself.
MAX_TRIMMED_DISSIMILARITY = 0.17  # A partly occluded part needs a trimmed dissimilarity under this.
MAX_OCCLUDED_DISSIMILARITY = 0.42  # It also needs an overall dissimilarity under this.
THRESHOLD_EXPONENT = 0.15  # Those three limits shrink with this power of the evidence threshold.
DISTINCTIVE_THUMBNAIL_CELLS = 35  # They also shrink for a thumbnail with fewer cells across, which any blob resembles.
MIN_TRIMMED_CORRELATION = 0.65  # This trimmed correlation is enough when the edges give enough evidence.
TEXTURED_FACTOR = 2.9  # This multiplies a textured model's threshold, since no background can speak against it.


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
    """Return the status of a hypothesis whose probes were just measured at every point of its work level."""
    model = bank.models[hypothesis.model]
    count = len(level_points(bank, model, model.work_level))
    thumbnail = bank.thumbnails[model.thumbnail_start :]
    if model.material:
        remove_mean_offset(scratch.probes, count)
    hypothesis.glossy = hypothesis.rimmed = False
    measure_support_of_points(model, count, hypothesis, scratch.probes, support)
    hypothesis.threshold = threshold
    hypothesis.end_support = end_support(scratch.probes, count, support)
    taught_share = hypothesis.taught_polarity
    may_be_distinct = model.material != 0 and not math.isnan(background_intensity)
    if taught_share < (MIN_DISTINCT_TAUGHT_SHARE if may_be_distinct else MIN_TAUGHT_SHARE):
        return Status.WRONG_POLARITY.value
    frame = frame_level_for(pyramid, model.work_level if model.material else model.check_level, hypothesis)
    if model.material:
        status = verify_silhouette(frame, model, count, thumbnail, support, background_intensity, hypothesis, scratch)
        if status == Status.ACCEPTED:
            indistinct = hypothesis.simple_shape or hypothesis.glossy or abs(hypothesis.contrast) < CLEAR_CONTRAST
            if indistinct and taught_share < MIN_TAUGHT_SHARE:
                return Status.WRONG_POLARITY.value
            if hypothesis.simple_shape and hypothesis.glossy and taught_share < MIN_SIMPLE_GLOSSY_TAUGHT_SHARE:
                return Status.WRONG_POLARITY.value  # It is a hole of that shape, through which various things show.
    else:
        outline_px = count * model.spacing * length(hypothesis.rotation)
        status = _verify_textured(frame, model, outline_px, thumbnail, hypothesis, scratch)
    return status if allows_rotation(model, hypothesis.rotation, ANGLE_SLACK_RAD) else Status.OUT_OF_RANGE.value


@subroutine
def _verify_textured(
    frame: FrameLevel, model: Row, outline_px: float, thumbnail: Grey, hypothesis: Row, scratch: Scratch
) -> int:
    """Return the status of a textured hypothesis, which needs a high correlation, or a fair one with strong edges."""
    hypothesis.soft_edged = hypothesis.score < MIN_SHARP_SCORE
    min_to_align = MIN_CORRELATION_TO_ALIGN if hypothesis.soft_edged else math.inf
    correlate(frame, model, thumbnail, min_to_align, hypothesis, scratch)
    hypothesis.soft_edged &= hypothesis.correlation >= MIN_CORRELATION_TO_ALIGN
    if hypothesis.soft_edged:
        hypothesis.score = max(hypothesis.score, hypothesis.correlation)
    # The fourth power lets a higher correlation outweigh a longer outline.
    hypothesis.merit = outline_px * max(hypothesis.correlation, 0.0) ** 4

    relative_size = min(max(model.thumbnail_shape[0], model.thumbnail_shape[1]) / DISTINCTIVE_THUMBNAIL_CELLS, 1.0)
    tolerance = relative_size**2 * (MIN_EVIDENCE / hypothesis.threshold) ** THRESHOLD_EXPONENT
    dissimilarity = (1 - hypothesis.correlation) / tolerance
    trimmed_dissimilarity = (1 - hypothesis.trimmed_correlation) / tolerance
    similar = dissimilarity < MAX_DISSIMILARITY or (
        trimmed_dissimilarity < MAX_TRIMMED_DISSIMILARITY and dissimilarity < MAX_OCCLUDED_DISSIMILARITY
    )
    hypothesis.threshold *= TEXTURED_FACTOR
    min_trimmed = MIN_TRIMMED_CORRELATION * (1 - hypothesis.outside)
    edges_suffice = hypothesis.evidence >= hypothesis.threshold and hypothesis.trimmed_correlation >= min_trimmed
    return Status.ACCEPTED.value if similar or edges_suffice else Status.TOO_LITTLE_EVIDENCE.value
