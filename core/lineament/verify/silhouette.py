"""Judging a silhouette. Where its outline is missing, the greys must be those of a cover and not of another shape."""

from __future__ import annotations

from lineament.arrays import Grey, Row
from lineament.extract.sampling import length
from lineament.jit import step
from lineament.verify.evidence import GLOSSY_SHARE, WHOLE, features_of, weigh_support
from lineament.verify.excess import find_excess
from lineament.verify.fits import Fate
from lineament.verify.holes import find_hole
from lineament.verify.probes import Bench, Scene
from lineament.verify.tones import count_overruns, drop_foreign_edges, looks_like_ground, read_gaps, read_tones

# Shares of the contrast between material and ground.
MOST_BLOTCH = 0.38  # where the material varies more, as bare metal does, greys prove nothing,
TRUSTED = 0.7  # and this much of the outline must be in place if the rest looks absent
MOST_CLUTTER = 0.3  # where the ground varies more, things that lie under a part can pass for its own material
CLEAR_HOLE, STAIN_OF_BLOTCH = 0.6, 0.7  # the bareness of a hole that no stain could be; more in blotchy material
HOLE_BLOTCH = 0.3  # past this a glare may be on it
LEAST_SEAM, PLAIN_SEAM = 0.03, 0.12  # joined material that differs less in tone is taken for the object's own,
SEAM_OF_BLOTCH = 0.35  # and so much more for each share by which the material itself varies

NARROW_POINTS, JUNCTION_POINTS = 8, 18  # a joint too narrow to read a seam in; those that are lost around joints
PLAIN_FEATURES = 6.8  # a disc, washer or bar has fewer: joined seamlessly to more material, it is a lug or limb of that
PLAIN_INFORMATION = 30.0  # a cam has few too, but more information than this
LEAST_HOLE_PX = 4.5  # of outline on the frame's level: a hole with less may have been closed by blur
JOINED_INFORMATION, JOINED_SHARE = 13.5, 0.33  # of the bar; any joined fit's information times its visible share
LEAST_GRIP, SURE_GRIP = 0.25, 0.75  # of a slender model's ends: at all, and when anything is joined to it
THICK_ABSENT_POINTS = 5
NEARLY_ALL, WHOLE_SCORE = 0.985, 0.7

# Factors on the bar.
HOPELESS = 0.5  # under it no greys are read
LENIENT_BAR = 1.4  # where greys prove nothing
OVERRUN_BAR = 0.35  # added to 1 for each overrun
ASTRAY_BAR = 16.0  # added to 1, times the share of the outline that is near but out of place,
CHANCE_ASTRAY, GLOSSY_ASTRAY = 0.08, 0.15  # less what a cover's own edges account for, or the walls of bare metal
HOLE_BAR = 1.9  # times a suspected hole's bareness
STRAINED_BAR, STRAIN = 1.5, 1e-4  # for a fit this near the end of its sizes, which would go further if it could

MERGED_MERIT = 0.15  # what a pixel of outline costs where it lies in the part's own tone, as no cover is in evidence
FLAW_MERIT_PX = 10.0  # of the work level: what an unexplained hole costs


@step
def judge_silhouette(scene: Scene, model: Row, count: int, thumb: Grey, support: Grey, fit: Row, bench: Bench) -> int:
    if fit.evidence < HOPELESS * fit.bar and fit.visible < GLOSSY_SHARE:
        return Fate.TOO_LITTLE_EVIDENCE.value
    material = read_tones(model, count, support, fit, bench)
    even = fit.blotch < MOST_BLOTCH
    if even and fit.visible < (NEARLY_ALL if fit.blotch < HOLE_BLOTCH / 2 else WHOLE):
        drop_foreign_edges(count, material, fit, bench.probes)
    fit.glossy = not even
    if fit.visible < 1:
        weigh_support(model, count, fit, bench.probes, support)
    read_gaps(scene, model, count, support, material, fit, bench)
    strict = even and not model.inspected  # whether what the greys say is final
    if model.thick:  # it may have been fitted between its top and its foot
        fit.absent, fit.filled, fit.astray = fit.absent * (fit.absent > THICK_ABSENT_POINTS * model.spacing), 0.0, 0.0
    if fit.absent > 0 and (strict or fit.visible < TRUSTED):
        return Fate.LACKS_MATERIAL.value
    if strict and fit.filled * length(fit.turn) > LEAST_HOLE_PX * scene.zoom and fit.company == 0:
        return Fate.EXTRA_MATERIAL.value
    fit.hole = find_hole(scene, model, thumb, material, fit)
    if strict and fit.hole > CLEAR_HOLE + STAIN_OF_BLOTCH * fit.blotch and fit.blotch < HOLE_BLOTCH:
        return Fate.LACKS_MATERIAL.value
    fit.merit -= FLAW_MERIT_PX * scene.zoom * fit.hole + MERGED_MERIT * (fit.merged + fit.filled)
    fit.overruns = count_overruns(scene, model, count, support, fit, bench) if fit.merged > 0 else 0
    strained = min(length(fit.turn) - model.least_scale, model.most_scale - length(fit.turn)) < STRAIN
    fit.bar *= (1.0 if strict else LENIENT_BAR) * (1 + OVERRUN_BAR * fit.overruns) * max(HOLE_BAR * fit.hole, 1.0)
    fit.bar *= 1 + ASTRAY_BAR * max(fit.astray - (GLOSSY_ASTRAY if fit.glossy else CHANCE_ASTRAY), 0.0)
    fit.bar *= STRAINED_BAR if strained and even and model.most_scale > model.least_scale else 1.0
    whole = fit.visible >= WHOLE and fit.score >= WHOLE_SCORE
    if (not whole and fit.evidence < fit.bar) or fit.grip < LEAST_GRIP:
        return Fate.TOO_LITTLE_EVIDENCE.value
    fit.plain = fit.information < PLAIN_INFORMATION and features_of(model, bench.probes, count) < PLAIN_FEATURES
    if fit.plain and model.any_polarity and looks_like_ground(scene, material, fit.contrast):
        return Fate.WRONG_POLARITY.value  # it is a hole in something else
    if not strict or fit.joined == 0:
        return Fate.ACCEPTED.value
    return _judge_joints(scene, model, count, thumb, material, fit, bench)


@step
def _judge_joints(scene: Scene, model: Row, count: int, thumb: Grey, material: float, fit: Row, bench: Bench) -> int:
    """Where the outline runs into the part's own tone, is that another part, or is this another shape?"""
    plain = fit.plain or fit.grip < SURE_GRIP
    narrow = fit.merged < NARROW_POINTS * model.spacing
    seamless = narrow or fit.seam < (PLAIN_SEAM if plain else LEAST_SEAM) + SEAM_OF_BLOTCH * fit.blotch
    missing = (1 - fit.visible - fit.outside) * count * model.spacing
    crowded = max(fit.company, missing - fit.filled) > 2 * fit.joined + JUNCTION_POINTS * model.spacing
    if not seamless or (not plain and (crowded or fit.clutter > MOST_CLUTTER)):
        return Fate.ACCEPTED.value
    if not model.thick:
        find_excess(scene, model, thumb, count, material, plain, fit, bench)
    if fit.excess > 0 or fit.grip < SURE_GRIP:
        return Fate.EXTRA_MATERIAL.value
    slight = fit.information * fit.visible < max(JOINED_SHARE * fit.bar, JOINED_INFORMATION)
    return Fate.TOO_LITTLE_EVIDENCE.value if slight and fit.merged > 0 and fit.visible < WHOLE else Fate.ACCEPTED.value
