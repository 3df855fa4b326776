"""Judging a silhouette. Where its outline is missing, the greys must be those of a cover and not of another shape."""

from __future__ import annotations

from lineament.geometry.vectors import length
from lineament.refine.hypotheses import Status
from lineament.refine.probes import FrameLevel, Scratch
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.verify.evidence import COMPLETE_SHARE, GLOSSY_SHARE, count_primitives, measure_support_of_points
from lineament.verify.extra_material import find_extra_material
from lineament.verify.holes import find_hole
from lineament.verify.intensities import (
    classify_missing_outline,
    drop_foreign_edges,
    matches_frame_border,
    measure_intensities,
)
from lineament.verify.junctions import count_junctions
from lineament.verify.rim import rim_share

# Shares of the contrast between material and ground.
MAX_BLOTCH = 0.38  # where the material varies more, as bare metal does, greys prove nothing,
TRUSTED = 0.7  # and this much of the outline must be in place if the rest looks absent
MAX_CLUTTER = 0.3  # where the ground varies more, things that lie under a part can pass for its own material
CLEAR_HOLE, STAIN_OF_BLOTCH = 0.6, 0.7  # the bareness of a hole that no stain could be; more in blotchy material
RIMMED_SHARE = 0.22  # of the seen points
HOLE_BLOTCH = 0.3  # past this a glare may be on it
MIN_LEAKS = 0.3  # with fewer, whatever is joined to a part has another tone

HEAP_COVERS = 4  # with so many, it lies in a heap, where anything may be joined to it
JUNCTION_POINTS = 18  # that are lost around joints
PLAIN_FEATURES = 6.8  # a disc, washer or bar has fewer: joined seamlessly to more material, it is a lug or limb of that
PLAIN_INFORMATION = 30.0  # a cam has few too, but more information than this
MIN_HOLE_PX = 4.5  # of outline on the frame's level: a hole with less may have been closed by blur
MIN_GRIP, SURE_GRIP = 0.25, 0.75  # of a slender model's ends: at all, and when anything is joined to it
THICK_POINTS, UNSEEN_NOTCHES = 5, 2  # that a thick part may lack; that walls may have closed in its picture
NEARLY_ALL, WHOLE_SCORE = 0.985, 0.7

# Factors on the bar.
HOPELESS = 0.45  # under it no greys are read
THICK_THRESHOLD, THICK_TRUSTED = 1.8, 0.8  # with less in place than this, for a wall gives chance two edges to offer
LENIENT_THRESHOLD = 1.4  # where greys prove nothing
OVERRUN_THRESHOLD, COVER_THRESHOLD, MAX_COVERS = 1.3, 0.91, 8  # for each overrun; for each cover, up to so many
MERGED_THRESHOLD, BLENDED_THRESHOLD = (
    1.05,
    1.6,
)  # when any of the outline lies in its own tone; to the power of that share
EXACT_THRESHOLD, USUAL_EXACT = (
    0.55,
    0.75,
)  # to the power of the share by which more of it is exactly in place than usual
PLAIN_THRESHOLD = 1.15
ASTRAY_THRESHOLD = 16.0  # added to 1, times the share of the outline that is near but out of place,
CHANCE_ASTRAY, LENIENT_ASTRAY = 0.08, 0.15  # less what a cover's own edges account for, or walls and defects
HOLE_THRESHOLD = 1.9  # times a suspected hole's bareness
STRAINED_THRESHOLD, STRAIN = 1.5, 1e-4  # for a fit this near the end of its sizes, which would go further if it could

# What a pixel of missing outline costs on ground, and in the part's own tone, where no cover is in evidence.
EXPOSED_MERIT, BLENDED_MERIT = 2.0, 0.35
FLAW_MERIT_PX = 10.0  # of the work level: what an unexplained hole costs


@subroutine
def verify_silhouette(
    frame: FrameLevel,
    model: Row,
    count: int,
    thumbnail: Grey,
    support: Grey,
    background_intensity: float,
    hypothesis: Row,
    scratch: Scratch,
) -> int:
    if hypothesis.evidence < HOPELESS * hypothesis.threshold and hypothesis.visible < GLOSSY_SHARE:
        return Status.TOO_LITTLE_EVIDENCE.value
    material = measure_intensities(model, count, support, background_intensity, hypothesis, scratch)
    hypothesis.rimmed = rim_share(frame, model, thumbnail, count, support, hypothesis, scratch.probes) > RIMMED_SHARE
    even = hypothesis.material_variation < MAX_BLOTCH and not hypothesis.rimmed
    if even and hypothesis.visible < (
        NEARLY_ALL if hypothesis.material_variation < HOLE_BLOTCH / 2 else COMPLETE_SHARE
    ):
        drop_foreign_edges(count, support, material, hypothesis, scratch.probes)
    hypothesis.glossy = not even
    if hypothesis.visible < 1:
        measure_support_of_points(model, count, hypothesis, scratch.probes, support)
    classify_missing_outline(frame, model, count, support, material, hypothesis, scratch)
    strict = even and not model.inspected  # whether what the greys say is final
    if model.height_mm:
        _allow_for_walls(frame, model, hypothesis)
    if hypothesis.absent > 0 and (strict or hypothesis.visible < TRUSTED):
        return Status.LACKS_MATERIAL.value
    if (
        strict
        and hypothesis.filled * length(hypothesis.rotation) > MIN_HOLE_PX * frame.pixel_size
        and hypothesis.similar_neighbours == 0
    ):
        return Status.EXTRA_MATERIAL.value
    hypothesis.hole = find_hole(frame, model, thumbnail, material, hypothesis)
    if (
        strict
        and hypothesis.hole > CLEAR_HOLE + STAIN_OF_BLOTCH * hypothesis.material_variation
        and hypothesis.material_variation < HOLE_BLOTCH
    ):
        return Status.LACKS_MATERIAL.value
    flaws = (
        FLAW_MERIT_PX * frame.pixel_size * hypothesis.hole
        + BLENDED_MERIT * hypothesis.blended
        + EXPOSED_MERIT * hypothesis.exposed * even
    )
    hypothesis.merit *= max(hypothesis.merit, 0.0) / (
        abs(hypothesis.merit) + flaws + 1e-6
    )  # about that much less, but never negative
    hypothesis.plain = (
        hypothesis.information < PLAIN_INFORMATION and count_primitives(model, scratch.probes, count) < PLAIN_FEATURES
    )
    count_junctions(frame, model, count, support, hypothesis, scratch.probes)
    hypothesis.threshold *= _doubt(model, count, strict, hypothesis)
    whole = hypothesis.visible >= COMPLETE_SHARE and hypothesis.score >= WHOLE_SCORE
    if (not whole and hypothesis.evidence < hypothesis.threshold) or hypothesis.end_support < MIN_GRIP:
        return Status.TOO_LITTLE_EVIDENCE.value
    if hypothesis.plain and model.any_polarity and matches_frame_border(frame, material, hypothesis.contrast):
        return Status.WRONG_POLARITY.value  # it is a hole in something else
    if not strict or hypothesis.joined == 0:
        return Status.ACCEPTED.value
    return _judge_joints(frame, model, count, thumbnail, material, hypothesis, scratch)


@subroutine
def _doubt(model: Row, count: int, strict: bool, hypothesis: Row) -> float:
    """The factor by which all that was seen raises or lowers the bar."""
    doubt = (
        (1.0 if strict else LENIENT_THRESHOLD)
        * OVERRUN_THRESHOLD**hypothesis.overruns
        * max(HOLE_THRESHOLD * hypothesis.hole, 1.0)
    )
    doubt *= 1 + ASTRAY_THRESHOLD * max(hypothesis.misplaced - (CHANCE_ASTRAY if strict else LENIENT_ASTRAY), 0.0)
    if hypothesis.glossy:
        return float(doubt * COVER_THRESHOLD ** (min(hypothesis.occlusions, MAX_COVERS) / 2))
    strained = (
        min(length(hypothesis.rotation) - model.min_scale, model.max_scale - length(hypothesis.rotation)) < STRAIN
    )
    doubt *= STRAINED_THRESHOLD if strained and model.max_scale > model.min_scale else 1.0
    if hypothesis.merged > 0:
        doubt *= MERGED_THRESHOLD * BLENDED_THRESHOLD ** (hypothesis.blended / (count * model.spacing))
    if hypothesis.merged > 0 or hypothesis.occlusions > 0:
        doubt *= EXACT_THRESHOLD ** (hypothesis.exact - USUAL_EXACT) * (PLAIN_THRESHOLD if hypothesis.plain else 1.0)
    return float(doubt * COVER_THRESHOLD ** min(hypothesis.occlusions, MAX_COVERS))


@subroutine
def _allow_for_walls(frame: FrameLevel, model: Row, hypothesis: Row) -> None:
    """Unless the camera's place is known, a thick part may have been fitted anywhere between its top and its bottom."""
    slack, placed = THICK_POINTS * model.spacing, frame.plane.nearness > 0
    if placed and hypothesis.visible < THICK_TRUSTED:
        hypothesis.threshold *= THICK_THRESHOLD
        return
    hypothesis.absent *= hypothesis.absent > slack + UNSEEN_NOTCHES * model.unseen_hole_px
    hypothesis.filled *= placed and hypothesis.filled > slack
    hypothesis.misplaced *= placed


@subroutine
def _judge_joints(
    frame: FrameLevel, model: Row, count: int, thumbnail: Grey, material: float, hypothesis: Row, scratch: Scratch
) -> int:
    """Where the outline runs into the part's own tone, is that another part, or is this another shape?"""
    plain = hypothesis.plain or hypothesis.end_support < SURE_GRIP
    seamless = hypothesis.seamless_junctions > MIN_LEAKS or hypothesis.occlusions < 2
    missing = (1 - hypothesis.visible - hypothesis.outside) * count * model.spacing
    crowded = (
        max(hypothesis.similar_neighbours, missing - hypothesis.filled)
        > 2 * hypothesis.joined + JUNCTION_POINTS * model.spacing
    )
    if not seamless or (
        not plain and (crowded or hypothesis.occlusions >= HEAP_COVERS or hypothesis.background_variation > MAX_CLUTTER)
    ):
        return Status.ACCEPTED.value
    if not model.height_mm:
        find_extra_material(frame, model, thumbnail, count, material, plain, hypothesis, scratch)
    return (
        Status.EXTRA_MATERIAL.value
        if hypothesis.extra_area > 0 or hypothesis.end_support < SURE_GRIP
        else Status.ACCEPTED.value
    )
