"""The greys beside a silhouette's fit, and what they say of the outline that did not line up.

A tone's *bareness* runs from 0, the part's material, to 1, the ground that it lies on.
"""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.sampling import intensity_at
from lineament.geometry.vectors import scaled
from lineament.model.model import ON_BOUNDARY, ON_HOLE, STARTS_CONTOUR
from lineament.refine.probes import FrameLevel, Scratch
from lineament.runtime.arrays import Grey, Ints, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH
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

BACKGROUND_QUANTILE = 0.8  # of the tones beside the outline, from the material's side: the rest may be other parts
MIN_BACKGROUND = 0.25  # of them
HEAPED_SIGN = 0.42  # a fit with fewer of its edges of the taught sign lies on other things
BLOTCH_QUANTILES, CLUTTER_QUANTILES = (0.15, 0.85), (0.12, 0.92)
DEPTH_PX, DEPTH_OF_SPREAD = 1.25, 2.0  # of the work level: how far from a missing edge its two tones are read
PAST_WALL = 2.4  # times as deep: a side wall may hide a hole's rim, but not this much of it
BORDER_SAMPLES, BACKGROUND_BORDER = 12, 0.7  # on each side of the frame; the share of them


@inline
def level_intensity(frame: FrameLevel, position: complex) -> float:
    return intensity_at(frame.picture, frame.plane, position, 1 / frame.pixel_size)


@inline
def sampling_depth(frame: FrameLevel, model: Row, hypothesis: Row) -> float:
    """How far along a normal the material's tone is read."""
    return float((DEPTH_PX + DEPTH_OF_SPREAD * hypothesis.spread) * frame.pixel_size * model.material)


@inline
def quantile(counts: Ints, total: int, share: float) -> float:
    below = 0
    for intensity in range(256):
        below += counts[intensity]
        if below > share * total:
            return float(intensity) + 0.5
    return 255.0


@inline
def _range_of(counts: Ints, total: int, shares: tuple[float, float]) -> float:
    return quantile(counts, total, shares[1]) - quantile(counts, total, shares[0])


@inline
def _ground(counts: Ints, total: int, material: float, background_intensity: float, darker: bool) -> float:
    """Among the tones beside an outline. Those well past the backdrop's are other parts, if it shows there too."""
    share, past, near = BACKGROUND_QUANTILE, 0, 0
    for intensity in range(
        256 if (background_intensity > material if darker else background_intensity < material) else 0
    ):
        bareness = (intensity - material) / (background_intensity - material)
        past, near = (
            past + counts[intensity] * (bareness > PAST_BARE),
            near + counts[intensity] * (BARE < bareness <= PAST_BARE),
        )
    if near > MIN_BACKGROUND * total:
        share *= 1 - past / total
    return quantile(counts, total, share if darker else 1 - share)


@subroutine
def measure_intensities(
    model: Row, count: int, support: Grey, background_intensity: float, hypothesis: Row, scratch: Scratch
) -> float:
    """Return the material's grey, and note in the fit the ground's contrast to it and how even both are.

    `backdrop` is the prevailing grey of the frame, or NaN.
    """
    inner, outer, probes, total = scratch.counts[:256], scratch.counts[256:512], scratch.probes, 0
    scratch.counts[:512].fill(0)
    darker = model.material * hypothesis.sign < 0
    heaped = hypothesis.taught_polarity < HEAPED_SIGN and not math.isnan(
        background_intensity
    )  # then its edges say little of the ground
    for k in range(count):
        if support[k] and probes.flags[k] & ON_BOUNDARY and (probes.strength[k] > 0 or heaped):
            inner[np.uint8(probes.inner_intensity[k])] += 1
            outer[np.uint8(probes.outer_intensity[k])] += 1
            total += 1
    material = quantile(inner, total, 0.5)
    background = background_intensity if heaped else _ground(outer, total, material, background_intensity, darker)
    hypothesis.contrast = max(background - material, 1.0) if darker else min(background - material, -1.0)
    hypothesis.material_variation = _range_of(inner, total, BLOTCH_QUANTILES) / abs(hypothesis.contrast)
    hypothesis.background_variation = _range_of(outer, total, CLUTTER_QUANTILES) / abs(hypothesis.contrast)
    return material


@subroutine
def drop_foreign_edges(count: int, support: Grey, material: float, hypothesis: Row, probes: Row) -> None:
    """An edge with another tone on its inner side is something else's, unless the tone drifted there, as in glare."""
    contrast, own = abs(hypothesis.contrast), probes.joined
    for k in range(0, count, VECTOR_WIDTH):
        foreign = (abs(load(probes.inner_intensity, k) - material) > FOREIGN * contrast) & (
            load(probes.flags, k) & ON_BOUNDARY > 0
        )
        store(own, k, ~foreign)
    for way in range(-1, 2, 2):
        for k in range(1 if way > 0 else count - 2, count if way > 0 else -1, way):
            if not own[k] and own[k - way] and support[k] and support[k - way]:
                own[k] = abs(probes.inner_intensity[k] - probes.inner_intensity[k - way]) < SMOOTH_STEP * contrast
    for k in range(0, count, VECTOR_WIDTH):
        store(probes.strength, k, load(probes.strength, k) * load(own, k))


@subroutine
def classify_missing_outline(
    frame: FrameLevel, model: Row, count: int, support: Grey, material: float, hypothesis: Row, scratch: Scratch
) -> None:
    """Note how much of the missing outline is absent, merged or filled, and what company the part has."""
    depth, contrast = sampling_depth(frame, model, hypothesis), abs(hypothesis.contrast)
    absent = astray = merged = joined = filled = company = blended = absent_run = merged_run = 0
    probes, exposed, lately_absent, faded = scratch.probes, 0.0, 0, False
    for k in range(count):
        flags = probes.flags[k]
        if flags & STARTS_CONTOUR:
            absent, absent_run, merged_run, lately_absent, faded = absent + lately_absent, 0, 0, 0, False
        is_absent = is_merged = probes.joined[k] = False
        seen = support[k] and not (flags & ON_HOLE and abs(probes.strength[k]) < FAINTEST_HOLE * contrast)
        if seen:
            faded = probes.strength[k] > 0 and (probes.inner_intensity[k] - material) / hypothesis.contrast > FADED
            absent, lately_absent = absent + lately_absent * (not faded), 0
        elif probes.inside[k] and flags & ON_BOUNDARY:
            position, inwards = hypothesis.position + probes.offset[k], scaled(probes.normal[k], depth)
            probes.outer_intensity[k] = level_intensity(frame, position - inwards)
            on, without = (
                (level_intensity(frame, position) - material) / hypothesis.contrast,
                (probes.outer_intensity[k] - material) / hypothesis.contrast,
            )
            within = (level_intensity(frame, position + inwards) - material) / hypothesis.contrast
            is_absent = BARE < on < PAST_BARE and BARE < within < PAST_BARE and without < within + GLARE_SLOPE
            astray += abs(within) < 2 * SOLID and BARE < without < PAST_BARE
            exposed += (EXPOSED < on < PAST_BARE) * (1.0 if within > COMPANY else SHAVED)
            blended += max(abs(within), abs(without)) < BLENDED
            is_merged = abs(on) < SOLID and abs(without) < SOLID
            if flags & ON_HOLE:
                is_merged &= without < within + FAINTEST_HOLE
                is_merged &= (
                    abs(level_intensity(frame, position - scaled(inwards, PAST_WALL)) - material) < SOLID * contrast
                )
            else:  # a thin stroke never gets quite solid
                probes.joined[k] = abs(on) < 2 * SOLID and abs(without) < 2 * SOLID
        absent_run, merged_run = (absent_run + 1) * is_absent, (merged_run + 1) * is_merged
        lately_absent += 0 if faded else 2 if absent_run == 2 else absent_run > 2  # a point alone is noise
        gained = 2 if merged_run == 2 else merged_run > 2
        if flags & ON_HOLE:
            filled += gained
        elif flags & ON_BOUNDARY and probes.inside[k]:
            merged += gained
            joined, company = (
                joined + probes.joined[k],
                company + (abs(probes.outer_intensity[k] - material) < COMPANY * contrast),
            )
    absent += lately_absent
    hypothesis.absent, hypothesis.merged, hypothesis.filled = (
        absent * model.spacing,
        merged * model.spacing,
        filled * model.spacing,
    )
    hypothesis.similar_neighbours, hypothesis.joined = (
        company * model.spacing if company > 1 else 0.0,
        joined * model.spacing,
    )
    hypothesis.misplaced, hypothesis.exposed, hypothesis.blended = (
        astray / count,
        exposed * model.spacing,
        blended * model.spacing,
    )


@subroutine
def matches_frame_border(frame: FrameLevel, material: float, contrast: float) -> bool:
    """Whether nearly all along the frame's border lies the tone that a fit takes for its material."""
    height, width = frame.picture.shape
    alike = 0
    for k in range(BORDER_SAMPLES):
        row, column = k * (height - 1) // BORDER_SAMPLES, k * (width - 1) // BORDER_SAMPLES
        for r, c in ((row, 0), (row, width - 1), (0, column), (height - 1, column)):
            alike += abs(frame.picture[r, c] - material) < COMPANY * abs(contrast)
    return alike > BACKGROUND_BORDER * 4 * BORDER_SAMPLES
