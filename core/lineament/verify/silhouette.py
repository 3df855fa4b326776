"""The acceptance rules for a silhouette.

Where its outline is missing, the intensities must be those of an occluder and not those of another shape.
"""

from __future__ import annotations

from lineament.geometry.vectors import length
from lineament.refine.edge_probes import FrameLevel
from lineament.refine.hypotheses import Status
from lineament.refine.scratch import Scratch
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.verify.evidence import COMPLETE_SHARE, GLOSSY_MIN_VISIBLE, count_primitives, measure_support_of_points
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

# These are shares of the contrast between material and background.
MAX_MATERIAL_VARIATION = 0.38  # Where the material varies more, as bare metal does, intensities prove nothing.
GLARE_VARIATION = 0.3  # Where the material varies more, what looks like a hole may be glare.
UNIFORM_VARIATION = GLARE_VARIATION / 2  # Material that varies less is uniform.
MAX_BACKGROUND_VARIATION = 0.3  # Where the background varies more, objects under a part can pass for its own material.
CLEAR_HOLE_INTENSITY = 0.6  # No stain on uniform material has so high a relative intensity.
STAIN_PER_VARIATION = 0.7  # That limit rises by this multiple of the material's variation.

# These are shares of the outline.
TRUSTED_VISIBLE = 0.7  # Even where intensities prove nothing, this much must match if some of the rest looks absent.
THICK_TRUSTED_VISIBLE = 0.8  # A thick part with less matched needs more evidence.
NEARLY_ALL_VISIBLE = 0.985  # A uniform part with this much matched is not tested for other objects' edges.
MIN_RIMMED_SHARE = 0.22  # A part shows by its rim when more of its matched points have one.
EXPECTED_MISPLACED = 0.08  # An occluder's own edges account for this much outline that is near but out of place.
LENIENT_MISPLACED = 0.15  # Where intensities prove nothing, side walls and defects account for this much.

MIN_COMPLETE_SCORE = 0.7  # A complete outline needs this score to be accepted whatever its evidence.
MIN_SEAMLESS_JUNCTIONS = 0.3  # With fewer seamless junctions, whatever is joined to a part has another intensity.
PILE_OCCLUSIONS = 4  # A part with this many occlusions lies in a pile, where anything may be joined to it.
JOINT_POINTS = 18  # This many points go unmatched around the joints with extra material.
# A simple shape, such as a disc, washer or bar, that is joined seamlessly to more material is a lug or limb of that.
MAX_SIMPLE_PRIMITIVES = 6.8  # A simple shape has fewer lines and arcs than this.
MAX_SIMPLE_INFORMATION = 30.0  # A cam has few lines and arcs too, but more information than this.
MIN_HOLE_OUTLINE_PX = 4.5  # Blur may have closed a hole with a shorter outline, in pixels of the frame's level.
MIN_END_SUPPORT = 0.25  # This share of a slender model's ends must match.
SURE_END_SUPPORT = 0.75  # This share of its ends must match when anything is joined to it.
THICK_MISSING_POINTS = 5  # A thick part may have this many points absent or filled.
CLOSED_NOTCHES = 2  # Side walls may have closed this many notches in a thick part's taught picture.
SCALE_LIMIT_TOLERANCE = 1e-4  # A scale this near to an end of its range would go further if it could.

# These are factors on the evidence threshold.
HOPELESS_FACTOR = 0.45  # A hypothesis with less evidence is rejected before any intensity is measured.
THICK_FACTOR = 1.8  # This applies to an incomplete thick part, since each wall offers two edges for a chance match.
LENIENT_FACTOR = 1.4  # This applies where intensities prove nothing.
OVERRUN_FACTOR = 1.3  # This applies once for each overrun.
OCCLUSION_FACTOR = 0.91  # This applies once for each occlusion, which explains some missing outline.
MAX_COUNTED_OCCLUSIONS = 8  # Further occlusions do not lower the threshold.
MERGED_FACTOR = 1.05  # This applies when any of the outer outline has material on both sides.
BLENDED_FACTOR = 1.6  # This is raised to the power of the blended share of the outline.
EXACT_FACTOR = 0.55  # This is raised to the power of the exact share minus the usual one.
USUAL_EXACT_SHARE = 0.75  # This exact share neither raises nor lowers the threshold.
SIMPLE_SHAPE_FACTOR = 1.15  # This applies to a simple shape that is merged with something, or occluded.
MISPLACED_FACTOR = 16.0  # The factor is 1 plus this multiple of the misplaced share that nothing accounts for.
HOLE_FACTOR = 1.9  # The factor is this multiple of a suspected hole's relative intensity, and at least 1.
SCALE_LIMIT_FACTOR = 1.5  # This applies when the scale is at an end of its range.

EXPOSED_PENALTY = 2.0  # A pixel of missing outline that lies on background costs this much merit.
BLENDED_PENALTY = 0.35  # A pixel of missing outline in the part's own intensity, with no occluder, costs this much.
HOLE_PENALTY_PX = 10.0  # An unexplained hole costs the merit of this much outline, in pixels of the work level.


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
    """Apply the acceptance rules to a silhouette whose support has been measured, and return its status."""
    probes = scratch.probes
    if hypothesis.evidence < HOPELESS_FACTOR * hypothesis.threshold and hypothesis.visible < GLOSSY_MIN_VISIBLE:
        return Status.TOO_LITTLE_EVIDENCE.value

    material = measure_intensities(model, count, support, background_intensity, hypothesis, scratch)
    variation = hypothesis.material_variation
    hypothesis.rimmed = rim_share(frame, model, thumbnail, count, support, hypothesis, probes) > MIN_RIMMED_SHARE
    matt = variation < MAX_MATERIAL_VARIATION and not hypothesis.rimmed
    if matt and hypothesis.visible < (NEARLY_ALL_VISIBLE if variation < UNIFORM_VARIATION else COMPLETE_SHARE):
        drop_foreign_edges(count, support, material, hypothesis, probes)
    hypothesis.glossy = not matt
    if hypothesis.visible < 1:
        measure_support_of_points(model, count, hypothesis, probes, support)

    classify_missing_outline(frame, model, count, support, material, hypothesis, probes)
    strict = matt and not model.inspected  # Intensities alone may then reject the hypothesis.
    if model.height_mm:
        _allow_for_walls(frame, model, hypothesis)
    if hypothesis.absent > 0 and (strict or hypothesis.visible < TRUSTED_VISIBLE):
        return Status.LACKS_MATERIAL.value
    hole_is_filled = hypothesis.filled * length(hypothesis.rotation) > MIN_HOLE_OUTLINE_PX * frame.pixel_size
    if strict and hole_is_filled and hypothesis.similar_neighbours == 0:
        return Status.EXTRA_MATERIAL.value
    hypothesis.hole = find_hole(frame, model, thumbnail, material, hypothesis)
    has_extra_hole = hypothesis.hole > CLEAR_HOLE_INTENSITY + STAIN_PER_VARIATION * variation
    if strict and has_extra_hole and variation < GLARE_VARIATION:
        return Status.LACKS_MATERIAL.value

    penalty = (
        HOLE_PENALTY_PX * frame.pixel_size * hypothesis.hole
        + BLENDED_PENALTY * hypothesis.blended
        + EXPOSED_PENALTY * hypothesis.exposed * matt
    )
    # This takes off about the penalty, but never makes the merit negative.
    hypothesis.merit *= max(hypothesis.merit, 0.0) / (abs(hypothesis.merit) + penalty + 1e-6)
    hypothesis.simple_shape = (
        hypothesis.information < MAX_SIMPLE_INFORMATION
        and count_primitives(model, probes, count) < MAX_SIMPLE_PRIMITIVES
    )
    count_junctions(frame, model, count, support, hypothesis, probes)
    hypothesis.threshold *= _threshold_factor(model, count, strict, hypothesis)
    complete = hypothesis.visible >= COMPLETE_SHARE and hypothesis.score >= MIN_COMPLETE_SCORE
    if (not complete and hypothesis.evidence < hypothesis.threshold) or hypothesis.end_support < MIN_END_SUPPORT:
        return Status.TOO_LITTLE_EVIDENCE.value
    if hypothesis.simple_shape and model.any_polarity and matches_frame_border(frame, material, hypothesis.contrast):
        return Status.WRONG_POLARITY.value  # It is a hole in something else.
    if not strict or hypothesis.joined == 0:
        return Status.ACCEPTED.value
    return _verify_joints(frame, model, count, thumbnail, material, hypothesis, scratch)


@subroutine
def _threshold_factor(model: Row, count: int, strict: bool, hypothesis: Row) -> float:
    """Return the factor by which a hypothesis's flaws raise its evidence threshold, and its occlusions lower it."""
    factor = 1.0 if strict else LENIENT_FACTOR
    factor *= OVERRUN_FACTOR**hypothesis.overruns
    factor *= max(HOLE_FACTOR * hypothesis.hole, 1.0)
    expected_misplaced = EXPECTED_MISPLACED if strict else LENIENT_MISPLACED
    factor *= 1 + MISPLACED_FACTOR * max(hypothesis.misplaced - expected_misplaced, 0.0)
    occlusions = min(hypothesis.occlusions, MAX_COUNTED_OCCLUSIONS)
    if hypothesis.glossy:
        return float(factor * OCCLUSION_FACTOR ** (occlusions / 2))
    scale = length(hypothesis.rotation)
    at_scale_limit = min(scale - model.min_scale, model.max_scale - scale) < SCALE_LIMIT_TOLERANCE
    if at_scale_limit and model.max_scale > model.min_scale:
        factor *= SCALE_LIMIT_FACTOR
    if hypothesis.merged > 0:
        factor *= MERGED_FACTOR * BLENDED_FACTOR ** (hypothesis.blended / (count * model.spacing))
    if hypothesis.merged > 0 or hypothesis.occlusions > 0:
        factor *= EXACT_FACTOR ** (hypothesis.exact_share - USUAL_EXACT_SHARE)
        if hypothesis.simple_shape:
            factor *= SIMPLE_SHAPE_FACTOR
    return float(factor * OCCLUSION_FACTOR**occlusions)


@subroutine
def _allow_for_walls(frame: FrameLevel, model: Row, hypothesis: Row) -> None:
    """Discount the flaws that a thick part's side walls may cause, or raise its threshold if too little matches.

    Unless the camera's position is known, the pose may lie anywhere between the part's top and its bottom.
    """
    camera_known = frame.plane.inverse_camera_height > 0
    if camera_known and hypothesis.visible < THICK_TRUSTED_VISIBLE:
        hypothesis.threshold *= THICK_FACTOR
        return
    allowance_px = THICK_MISSING_POINTS * model.spacing
    if hypothesis.absent <= allowance_px + CLOSED_NOTCHES * model.unseen_hole_px:
        hypothesis.absent = 0
    if not camera_known or hypothesis.filled <= allowance_px:
        hypothesis.filled = 0
    if not camera_known:
        hypothesis.misplaced = 0


@subroutine
def _verify_joints(
    frame: FrameLevel, model: Row, count: int, thumbnail: Grey, material: float, hypothesis: Row, scratch: Scratch
) -> int:
    """Return the status of a part whose outline runs into its own intensity, as with a neighbour or another shape."""
    simple = hypothesis.simple_shape or hypothesis.end_support < SURE_END_SUPPORT
    seamless = hypothesis.seamless_junctions > MIN_SEAMLESS_JUNCTIONS or hypothesis.occlusions < 2
    missing_px = (1 - hypothesis.visible - hypothesis.outside) * count * model.spacing
    disturbed_px = max(hypothesis.similar_neighbours, missing_px - hypothesis.filled)
    crowded = (
        disturbed_px > 2 * hypothesis.joined + JOINT_POINTS * model.spacing
        or hypothesis.occlusions >= PILE_OCCLUSIONS
        or hypothesis.background_variation > MAX_BACKGROUND_VARIATION
    )
    if not seamless or (crowded and not simple):
        return Status.ACCEPTED.value
    if not model.height_mm:
        find_extra_material(frame, model, thumbnail, count, material, simple, hypothesis, scratch)
    if hypothesis.extra_area > 0 or hypothesis.end_support < SURE_END_SUPPORT:
        return Status.EXTRA_MATERIAL.value
    return Status.ACCEPTED.value
