"""Judging a silhouette. Where its outline is missing, the greys must be those of a cover and not of another shape."""

from __future__ import annotations

from lineament.geometry.vectors import length
from lineament.refine.hypotheses import Fate
from lineament.refine.probes import Bench, Scene
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import step
from lineament.verify.evidence import GLOSSY_SHARE, WHOLE, features_of, weigh_support
from lineament.verify.extra_material import find_excess
from lineament.verify.holes import find_hole
from lineament.verify.intensities import drop_foreign_edges, looks_like_ground, read_gaps, read_tones
from lineament.verify.junctions import read_junctions
from lineament.verify.rim import rim_of

# Shares of the contrast between material and ground.
MOST_BLOTCH = 0.38  # where the material varies more, as bare metal does, greys prove nothing,
TRUSTED = 0.7  # and this much of the outline must be in place if the rest looks absent
MOST_CLUTTER = 0.3  # where the ground varies more, things that lie under a part can pass for its own material
CLEAR_HOLE, STAIN_OF_BLOTCH = 0.6, 0.7  # the bareness of a hole that no stain could be; more in blotchy material
RIMMED_SHARE = 0.22  # of the seen points
HOLE_BLOTCH = 0.3  # past this a glare may be on it
LEAST_LEAKS = 0.3  # with fewer, whatever is joined to a part has another tone

HEAP_COVERS = 4  # with so many, it lies in a heap, where anything may be joined to it
JUNCTION_POINTS = 18  # that are lost around joints
PLAIN_FEATURES = 6.8  # a disc, washer or bar has fewer: joined seamlessly to more material, it is a lug or limb of that
PLAIN_INFORMATION = 30.0  # a cam has few too, but more information than this
LEAST_HOLE_PX = 4.5  # of outline on the frame's level: a hole with less may have been closed by blur
LEAST_GRIP, SURE_GRIP = 0.25, 0.75  # of a slender model's ends: at all, and when anything is joined to it
THICK_POINTS, UNSEEN_NOTCHES = 5, 2  # that a thick part may lack; that walls may have closed in its picture
NEARLY_ALL, WHOLE_SCORE = 0.985, 0.7

# Factors on the bar.
HOPELESS = 0.45  # under it no greys are read
THICK_BAR, THICK_TRUSTED = 1.8, 0.8  # with less in place than this, for a wall gives chance two edges to offer
LENIENT_BAR = 1.4  # where greys prove nothing
OVERRUN_BAR, COVER_BAR, MOST_COVERS = 1.3, 0.91, 8  # for each overrun; for each cover, up to so many
MERGED_BAR, BLENDED_BAR = 1.05, 1.6  # when any of the outline lies in its own tone; to the power of that share
EXACT_BAR, USUAL_EXACT = 0.55, 0.75  # to the power of the share by which more of it is exactly in place than usual
PLAIN_BAR = 1.15
ASTRAY_BAR = 16.0  # added to 1, times the share of the outline that is near but out of place,
CHANCE_ASTRAY, LENIENT_ASTRAY = 0.08, 0.15  # less what a cover's own edges account for, or walls and defects
HOLE_BAR = 1.9  # times a suspected hole's bareness
STRAINED_BAR, STRAIN = 1.5, 1e-4  # for a fit this near the end of its sizes, which would go further if it could

# What a pixel of missing outline costs on ground, and in the part's own tone, where no cover is in evidence.
EXPOSED_MERIT, BLENDED_MERIT = 2.0, 0.35
FLAW_MERIT_PX = 10.0  # of the work level: what an unexplained hole costs


@step
def judge_silhouette(
    scene: Scene, model: Row, count: int, thumb: Grey, support: Grey, backdrop: float, fit: Row, bench: Bench
) -> int:
    if fit.evidence < HOPELESS * fit.bar and fit.visible < GLOSSY_SHARE:
        return Fate.TOO_LITTLE_EVIDENCE.value
    material = read_tones(model, count, support, backdrop, fit, bench)
    fit.rimmed = rim_of(scene, model, thumb, count, support, fit, bench.probes) > RIMMED_SHARE
    even = fit.blotch < MOST_BLOTCH and not fit.rimmed
    if even and fit.visible < (NEARLY_ALL if fit.blotch < HOLE_BLOTCH / 2 else WHOLE):
        drop_foreign_edges(count, support, material, fit, bench.probes)
    fit.glossy = not even
    if fit.visible < 1:
        weigh_support(model, count, fit, bench.probes, support)
    read_gaps(scene, model, count, support, material, fit, bench)
    strict = even and not model.inspected  # whether what the greys say is final
    if model.height_mm:
        _allow_for_walls(scene, model, fit)
    if fit.absent > 0 and (strict or fit.visible < TRUSTED):
        return Fate.LACKS_MATERIAL.value
    if strict and fit.filled * length(fit.turn) > LEAST_HOLE_PX * scene.zoom and fit.company == 0:
        return Fate.EXTRA_MATERIAL.value
    fit.hole = find_hole(scene, model, thumb, material, fit)
    if strict and fit.hole > CLEAR_HOLE + STAIN_OF_BLOTCH * fit.blotch and fit.blotch < HOLE_BLOTCH:
        return Fate.LACKS_MATERIAL.value
    flaws = FLAW_MERIT_PX * scene.zoom * fit.hole + BLENDED_MERIT * fit.blended + EXPOSED_MERIT * fit.exposed * even
    fit.merit *= max(fit.merit, 0.0) / (abs(fit.merit) + flaws + 1e-6)  # about that much less, but never negative
    fit.plain = fit.information < PLAIN_INFORMATION and features_of(model, bench.probes, count) < PLAIN_FEATURES
    read_junctions(scene, model, count, support, fit, bench.probes)
    fit.bar *= _doubt(model, count, strict, fit)
    whole = fit.visible >= WHOLE and fit.score >= WHOLE_SCORE
    if (not whole and fit.evidence < fit.bar) or fit.grip < LEAST_GRIP:
        return Fate.TOO_LITTLE_EVIDENCE.value
    if fit.plain and model.any_polarity and looks_like_ground(scene, material, fit.contrast):
        return Fate.WRONG_POLARITY.value  # it is a hole in something else
    if not strict or fit.joined == 0:
        return Fate.ACCEPTED.value
    return _judge_joints(scene, model, count, thumb, material, fit, bench)


@step
def _doubt(model: Row, count: int, strict: bool, fit: Row) -> float:
    """The factor by which all that was seen raises or lowers the bar."""
    doubt = (1.0 if strict else LENIENT_BAR) * OVERRUN_BAR**fit.overruns * max(HOLE_BAR * fit.hole, 1.0)
    doubt *= 1 + ASTRAY_BAR * max(fit.astray - (CHANCE_ASTRAY if strict else LENIENT_ASTRAY), 0.0)
    if fit.glossy:
        return float(doubt * COVER_BAR ** (min(fit.covers, MOST_COVERS) / 2))
    strained = min(length(fit.turn) - model.least_scale, model.most_scale - length(fit.turn)) < STRAIN
    doubt *= STRAINED_BAR if strained and model.most_scale > model.least_scale else 1.0
    if fit.merged > 0:
        doubt *= MERGED_BAR * BLENDED_BAR ** (fit.blended / (count * model.spacing))
    if fit.merged > 0 or fit.covers > 0:
        doubt *= EXACT_BAR ** (fit.exact - USUAL_EXACT) * (PLAIN_BAR if fit.plain else 1.0)
    return float(doubt * COVER_BAR ** min(fit.covers, MOST_COVERS))


@step
def _allow_for_walls(scene: Scene, model: Row, fit: Row) -> None:
    """Unless the camera's place is known, a thick part may have been fitted anywhere between its top and its bottom."""
    slack, placed = THICK_POINTS * model.spacing, scene.plane.nearness > 0
    if placed and fit.visible < THICK_TRUSTED:
        fit.bar *= THICK_BAR
        return
    fit.absent *= fit.absent > slack + UNSEEN_NOTCHES * model.unseen_hole_px
    fit.filled *= placed and fit.filled > slack
    fit.astray *= placed


@step
def _judge_joints(scene: Scene, model: Row, count: int, thumb: Grey, material: float, fit: Row, bench: Bench) -> int:
    """Where the outline runs into the part's own tone, is that another part, or is this another shape?"""
    plain = fit.plain or fit.grip < SURE_GRIP
    seamless = fit.leaks > LEAST_LEAKS or fit.covers < 2
    missing = (1 - fit.visible - fit.outside) * count * model.spacing
    crowded = max(fit.company, missing - fit.filled) > 2 * fit.joined + JUNCTION_POINTS * model.spacing
    if not seamless or (not plain and (crowded or fit.covers >= HEAP_COVERS or fit.clutter > MOST_CLUTTER)):
        return Fate.ACCEPTED.value
    if not model.height_mm:
        find_excess(scene, model, thumb, count, material, plain, fit, bench)
    return Fate.EXTRA_MATERIAL.value if fit.excess > 0 or fit.grip < SURE_GRIP else Fate.ACCEPTED.value
