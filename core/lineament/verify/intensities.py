"""The greys beside a silhouette's fit, and what they say of the outline that did not line up.

A tone's *bareness* runs from 0, the part's material, to 1, the ground that it lies on.
"""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.sampling import tone_at
from lineament.geometry.vectors import times
from lineament.model.model import ON_HOLE, ON_RIM, STARTS_CONTOUR
from lineament.refine.probes import Bench, Scene
from lineament.runtime.arrays import Grey, Ints, Row
from lineament.runtime.jit import inline, step
from lineament.runtime.simd import LANES
from lineament.runtime.simd_memory import load, store

# Barenesses.
SOLID = 0.22  # material is within this of 0
BLENDED = 0.08  # and cannot be told from it
FOREIGN = 0.3  # surely not the material's
COMPANY = 0.4  # something of this or less could show through a hole and look like material
EXPOSED = 0.6  # on the outline itself, where an edge would read 0.5
SHAVED = 0.25  # such a point counts this much when material lies just behind it, as on a worn part
BARE, PAST_BARE = 0.7, 1.25  # ground, in shadow or in more light
GLARE_SLOPE = 0.3  # across the outline: ground is flat, and a glare that looks like it is not
SMOOTH_STEP = 0.2  # from one point to the next: a larger step is another thing's edge
FADED = 0.42  # an edge that ends with so bare a tone inside it is lost in glare
FAINTEST_HOLE = 0.06  # between a hole that blur has all but closed and its wall

GROUND_QUANTILE = 0.8  # of the tones beside the outline, from the material's side: the rest may be other parts
LEAST_BACKDROP = 0.25  # of them
HEAPED_SIGN = 0.42  # a fit with fewer of its edges of the taught sign lies on other things
BLOTCH_QUANTILES, CLUTTER_QUANTILES = (0.15, 0.85), (0.12, 0.92)
DEPTH_PX, DEPTH_OF_SPREAD = 1.25, 2.0  # of the work level: how far from a missing edge its two tones are read
PAST_WALL = 2.4  # times as deep: a side wall may hide a hole's rim, but not this much of it
BORDER_SAMPLES, GROUND_BORDER = 12, 0.7  # on each side of the frame; the share of them


@inline
def tone_of(scene: Scene, at: complex) -> float:
    return tone_at(scene.picture, scene.plane, at, 1 / scene.zoom)


@inline
def depth_of(scene: Scene, model: Row, fit: Row) -> float:
    """How far along a normal the material's tone is read."""
    return float((DEPTH_PX + DEPTH_OF_SPREAD * fit.spread) * scene.zoom * model.material)


@inline
def quantile(counts: Ints, total: int, share: float) -> float:
    below = 0
    for tone in range(256):
        below += counts[tone]
        if below > share * total:
            return float(tone) + 0.5
    return 255.0


@inline
def _range_of(counts: Ints, total: int, shares: tuple[float, float]) -> float:
    return quantile(counts, total, shares[1]) - quantile(counts, total, shares[0])


@inline
def _ground(counts: Ints, total: int, material: float, backdrop: float, darker: bool) -> float:
    """Among the tones beside an outline. Those well past the backdrop's are other parts, if it shows there too."""
    share, past, near = GROUND_QUANTILE, 0, 0
    for tone in range(256 if (backdrop > material if darker else backdrop < material) else 0):
        bareness = (tone - material) / (backdrop - material)
        past, near = past + counts[tone] * (bareness > PAST_BARE), near + counts[tone] * (BARE < bareness <= PAST_BARE)
    if near > LEAST_BACKDROP * total:
        share *= 1 - past / total
    return quantile(counts, total, share if darker else 1 - share)


@step
def read_tones(model: Row, count: int, support: Grey, backdrop: float, fit: Row, bench: Bench) -> float:
    """Return the material's grey, and note in the fit the ground's contrast to it and how even both are.

    `backdrop` is the prevailing grey of the frame, or NaN.
    """
    inner, outer, probes, total = bench.counts[:256], bench.counts[256:512], bench.probes, 0
    bench.counts[:512].fill(0)
    darker = model.material * fit.sign < 0
    heaped = fit.taught < HEAPED_SIGN and not math.isnan(backdrop)  # then its edges say little of the ground
    for k in range(count):
        if support[k] and probes.flags[k] & ON_RIM and (probes.strength[k] > 0 or heaped):
            inner[np.uint8(probes.grey[k])] += 1
            outer[np.uint8(probes.beside[k])] += 1
            total += 1
    material = quantile(inner, total, 0.5)
    ground = backdrop if heaped else _ground(outer, total, material, backdrop, darker)
    fit.contrast = max(ground - material, 1.0) if darker else min(ground - material, -1.0)
    fit.blotch = _range_of(inner, total, BLOTCH_QUANTILES) / abs(fit.contrast)
    fit.clutter = _range_of(outer, total, CLUTTER_QUANTILES) / abs(fit.contrast)
    return material


@step
def drop_foreign_edges(count: int, support: Grey, material: float, fit: Row, probes: Row) -> None:
    """An edge with another tone on its inner side is something else's, unless the tone drifted there, as in glare."""
    contrast, own = abs(fit.contrast), probes.joined
    for k in range(0, count, LANES):
        foreign = (abs(load(probes.grey, k) - material) > FOREIGN * contrast) & (load(probes.flags, k) & ON_RIM > 0)
        store(own, k, ~foreign)
    for way in range(-1, 2, 2):
        for k in range(1 if way > 0 else count - 2, count if way > 0 else -1, way):
            if not own[k] and own[k - way] and support[k] and support[k - way]:
                own[k] = abs(probes.grey[k] - probes.grey[k - way]) < SMOOTH_STEP * contrast
    for k in range(0, count, LANES):
        store(probes.strength, k, load(probes.strength, k) * load(own, k))


@step
def read_gaps(scene: Scene, model: Row, count: int, support: Grey, material: float, fit: Row, bench: Bench) -> None:
    """Note how much of the missing outline is absent, merged or filled, and what company the part has."""
    depth, contrast = depth_of(scene, model, fit), abs(fit.contrast)
    absent = astray = merged = joined = filled = company = blended = absent_run = merged_run = 0
    probes, exposed, lately_absent, faded = bench.probes, 0.0, 0, False
    for k in range(count):
        flags = probes.flags[k]
        if flags & STARTS_CONTOUR:
            absent, absent_run, merged_run, lately_absent, faded = absent + lately_absent, 0, 0, 0, False
        is_absent = is_merged = probes.joined[k] = False
        seen = support[k] and not (flags & ON_HOLE and abs(probes.strength[k]) < FAINTEST_HOLE * contrast)
        if seen:
            faded = probes.strength[k] > 0 and (probes.grey[k] - material) / fit.contrast > FADED
            absent, lately_absent = absent + lately_absent * (not faded), 0
        elif probes.inside[k] and flags & ON_RIM:
            at, inwards = fit.at + probes.arm[k], times(probes.normal[k], depth)
            probes.beside[k] = tone_of(scene, at - inwards)
            on, without = (tone_of(scene, at) - material) / fit.contrast, (probes.beside[k] - material) / fit.contrast
            within = (tone_of(scene, at + inwards) - material) / fit.contrast
            is_absent = BARE < on < PAST_BARE and BARE < within < PAST_BARE and without < within + GLARE_SLOPE
            astray += abs(within) < 2 * SOLID and BARE < without < PAST_BARE
            exposed += (EXPOSED < on < PAST_BARE) * (1.0 if within > COMPANY else SHAVED)
            blended += max(abs(within), abs(without)) < BLENDED
            is_merged = abs(on) < SOLID and abs(without) < SOLID
            if flags & ON_HOLE:
                is_merged &= without < within + FAINTEST_HOLE
                is_merged &= abs(tone_of(scene, at - times(inwards, PAST_WALL)) - material) < SOLID * contrast
            else:  # a thin stroke never gets quite solid
                probes.joined[k] = abs(on) < 2 * SOLID and abs(without) < 2 * SOLID
        absent_run, merged_run = (absent_run + 1) * is_absent, (merged_run + 1) * is_merged
        lately_absent += 0 if faded else 2 if absent_run == 2 else absent_run > 2  # a point alone is noise
        gained = 2 if merged_run == 2 else merged_run > 2
        if flags & ON_HOLE:
            filled += gained
        elif flags & ON_RIM and probes.inside[k]:
            merged += gained
            joined, company = (
                joined + probes.joined[k],
                company + (abs(probes.beside[k] - material) < COMPANY * contrast),
            )
    absent += lately_absent
    fit.absent, fit.merged, fit.filled = absent * model.spacing, merged * model.spacing, filled * model.spacing
    fit.company, fit.joined = company * model.spacing if company > 1 else 0.0, joined * model.spacing
    fit.astray, fit.exposed, fit.blended = astray / count, exposed * model.spacing, blended * model.spacing


@step
def looks_like_ground(scene: Scene, material: float, contrast: float) -> bool:
    """Whether nearly all along the frame's border lies the tone that a fit takes for its material."""
    height, width = scene.picture.shape
    alike = 0
    for k in range(BORDER_SAMPLES):
        row, column = k * (height - 1) // BORDER_SAMPLES, k * (width - 1) // BORDER_SAMPLES
        for r, c in ((row, 0), (row, width - 1), (0, column), (height - 1, column)):
            alike += abs(scene.picture[r, c] - material) < COMPANY * abs(contrast)
    return alike > GROUND_BORDER * 4 * BORDER_SAMPLES
