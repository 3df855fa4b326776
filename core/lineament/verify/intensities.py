"""The intensities beside a silhouette's outline, and what they say about the points that did not match.

A *relative intensity* is 0 for the part's material and 1 for the background that it lies on.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.sampling import intensity_at
from lineament.geometry.vectors import scaled
from lineament.model.model import ON_BOUNDARY, ON_HOLE, STARTS_CONTOUR
from lineament.refine.edge_probes import FrameLevel
from lineament.refine.scratch import GREY_LEVELS, Scratch
from lineament.runtime.arrays import Grey, Ints, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH
from lineament.runtime.simd_memory import load, store

# These are relative intensities, or differences between them.
INDISTINGUISHABLE = 0.08  # What is this near to 0 cannot be told from the material.
MATERIAL_TOLERANCE = 0.22  # Material is this near to 0.
BLURRED_MATERIAL_TOLERANCE = 2 * MATERIAL_TOLERANCE  # Material in a thin stroke or beside an edge is this near to 0.
NOT_MATERIAL = 0.3  # What is farther from 0 than this is surely not the material.
SIMILAR_TO_MATERIAL = 0.4  # What is this near to 0 could show through a hole and look like material.
MIN_FADED = 0.42  # An edge has faded into glare if its inner side exceeds this where the edge ends.
MIN_EXPOSED = 0.6  # A point of the outline with a higher value lies on background. On an edge it would have 0.5.
MIN_BACKGROUND = 0.7  # Background has at least this value, even in shadow.
MAX_BACKGROUND = 1.25  # Background has at most this value, even in more light.
GLARE_SLOPE = 0.3  # Background is flat across the outline, while glare that looks like it rises by this or more.
MAX_SMOOTH_STEP = 0.2  # A larger step from one point to the next is another object's edge.
MIN_HOLE_CONTRAST = 0.06  # A hole that blur has almost closed still differs from the material around it by this.

WORN_EDGE_WEIGHT = 0.25  # An exposed point counts this much when material lies just behind it, as on a worn part.
BACKGROUND_QUANTILE = 0.8  # This quantile of the outer intensities is background. Those before it may be other parts.
MIN_PREVAILING_SHARE = 0.25  # The frame's prevailing background borders a part if this share of the outline shows it.
PILE_REVERSED_SHARE = 0.58  # A part with a larger share of reversed edges lies on other objects.
MATERIAL_QUANTILES = (0.15, 0.85)  # The material's variation is measured between these quantiles.
BACKGROUND_QUANTILES = (0.12, 0.92)  # The background's variation is measured between these quantiles.
DEPTH_PX = 1.25  # Intensities are sampled this far on each side of a missing edge, in pixels of the work level.
DEPTH_PER_RMS = 2.0  # That depth grows by this multiple of the RMS residual.
PAST_WALL_DEPTHS = 2.4  # A side wall may hide the edge of a hole, but not this many depths into it.
NEIGHBOUR_RADII = 0.35  # Material that reaches this many radii past the outline is a neighbour's, and not a tab.
BORDER_SAMPLES = 12  # Each side of the frame is sampled at this many pixels.


class Shades(NamedTuple):
    """The grey levels that relative intensities refer to."""

    material: float
    contrast: float  # This is the background's grey level minus the material's.


@inline
def level_intensity(frame: FrameLevel, position: complex) -> float:
    """Return a pyramid level's interpolated intensity at a position in the plane."""
    return intensity_at(frame.picture, frame.plane, position, 1 / frame.pixel_size)


@inline
def relative_intensity(frame: FrameLevel, position: complex, shades: Shades) -> float:
    """Return the relative intensity at a position in the plane: 0 for material and 1 for background."""
    return (level_intensity(frame, position) - shades.material) / shades.contrast


@inline
def sampling_depth(frame: FrameLevel, model: Row, hypothesis: Row) -> float:
    """Return the signed distance along a model normal at which the material's intensity is sampled."""
    return float((DEPTH_PX + DEPTH_PER_RMS * hypothesis.rms_residual) * frame.pixel_size * model.material)


@inline
def quantile(histogram: Ints, total: int, share: float) -> float:
    """Return the grey level below which `share` of a histogram's `total` samples lie."""
    below = 0
    for intensity in range(GREY_LEVELS):
        below += histogram[intensity]
        if below > share * total:
            return float(intensity) + 0.5
    return GREY_LEVELS - 1.0


@inline
def _quantile_range(histogram: Ints, total: int, shares: tuple[float, float]) -> float:
    return quantile(histogram, total, shares[1]) - quantile(histogram, total, shares[0])


@inline
def _local_background(outer: Ints, total: int, material: float, prevailing: float, dark_part: bool) -> float:
    """Return the background's intensity, from the histogram of the intensities just outside an outline.

    If the frame's `prevailing` background is among them, intensities well beyond it are taken for other parts.
    """
    beyond_prevailing = near_prevailing = 0
    has_expected_polarity = prevailing > material if dark_part else prevailing < material
    if has_expected_polarity:
        for intensity in range(GREY_LEVELS):
            relative = (intensity - material) / (prevailing - material)
            beyond_prevailing += outer[intensity] * (relative > MAX_BACKGROUND)
            near_prevailing += outer[intensity] * (MIN_BACKGROUND < relative <= MAX_BACKGROUND)
    share = BACKGROUND_QUANTILE
    if near_prevailing > MIN_PREVAILING_SHARE * total:
        share *= 1 - beyond_prevailing / total
    return quantile(outer, total, share if dark_part else 1 - share)


@subroutine
def measure_intensities(
    frame: FrameLevel,
    model: Row,
    count: int,
    support: Grey,
    background_intensity: float,
    hypothesis: Row,
    scratch: Scratch,
) -> Shades:
    """Return the material's intensity and its contrast, and record how much material and background vary.

    `background_intensity` is the frame's prevailing grey level, or NaN.
    """
    probes = scratch.probes
    inner, outer = scratch.histograms.inner, scratch.histograms.outer
    inner[:].fill(0)
    outer[:].fill(0)
    dark_part = model.material * hypothesis.sign < 0
    # The edges of a part that lies on other objects say little about the background.
    on_pile = hypothesis.reversed_share > PILE_REVERSED_SHARE and not math.isnan(background_intensity)
    total = 0
    for k in range(count):
        if support[k] and probes.flags[k] & ON_BOUNDARY and (probes.strength[k] > 0 or on_pile):
            inner[np.uint8(probes.inner_intensity[k])] += 1
            outer[np.uint8(probes.outer_intensity[k])] += 1
            total += 1
    material = quantile(inner, total, 0.5)
    background = background_intensity
    if not on_pile:
        background = _local_background(outer, total, material, background_intensity, dark_part)
    contrast = max(background - material, 1.0) if dark_part else min(background - material, -1.0)
    hypothesis.contrast = abs(contrast)
    hypothesis.material_variation = _quantile_range(inner, total, MATERIAL_QUANTILES) / abs(contrast)
    hypothesis.background_variation = _quantile_range(outer, total, BACKGROUND_QUANTILES) / abs(contrast)
    if not math.isnan(background_intensity):
        hypothesis.prevailing_background = (background_intensity - material) / contrast
    hypothesis.border_share = _border_share(frame, material, contrast)
    return Shades(material, contrast)


@subroutine
def drop_foreign_edges(count: int, support: Grey, shades: Shades, probes: Row) -> None:
    """Discard the edges that belong to other objects, because their inner side does not have the material's intensity.

    An edge is kept if the intensity drifts to it smoothly along the outline, as it does in glare.
    """
    material, contrast = shades.material, abs(shades.contrast)
    own_edge, inner = probes.own_edge, probes.inner_intensity
    for k in range(0, count, VECTOR_WIDTH):
        on_boundary = load(probes.flags, k) & ON_BOUNDARY > 0
        foreign = (abs(load(inner, k) - material) > NOT_MATERIAL * contrast) & on_boundary
        store(own_edge, k, ~foreign)
    for start, stop, step in ((count - 2, -1, -1), (1, count, 1)):
        for k in range(start, stop, step):
            if not own_edge[k] and own_edge[k - step] and support[k] and support[k - step]:
                own_edge[k] = abs(inner[k] - inner[k - step]) < MAX_SMOOTH_STEP * contrast
    for k in range(0, count, VECTOR_WIDTH):
        store(probes.strength, k, load(probes.strength, k) * load(own_edge, k))


@inline
def _points_added(run_length: int) -> int:
    """Return how many points the last point of a run adds to a count. A single point is noise, and adds none."""
    return 2 if run_length == 2 else int(run_length > 2)


@subroutine
def classify_missing_outline(
    frame: FrameLevel, model: Row, count: int, support: Grey, shades: Shades, hypothesis: Row, probes: Row
) -> None:
    """Record how much of the unmatched outline lies on background or in material, and what borders the part."""
    depth = sampling_depth(frame, model, hypothesis)
    far_depth = NEIGHBOUR_RADII * hypothesis.radius * frame.pixel_size * model.material
    material, contrast = shades.material, abs(shades.contrast)
    absent = longest_absent = misplaced = merged = joined = far_joined = filled = shrunk = 0
    similar_neighbours = blended = occluded = in_glare = 0
    exposed = joint_difference = 0.0
    absent_run = merged_run = 0
    pending_absent = 0  # These points count unless the edge on either side of them fades into glare.
    faded = False
    for k in range(count):
        flags = probes.flags[k]
        if flags & STARTS_CONTOUR:
            absent += pending_absent
            absent_run = merged_run = pending_absent = 0
            faded = False
        is_absent = is_merged = False
        matched = support[k] and not (flags & ON_HOLE and abs(probes.strength[k]) < MIN_HOLE_CONTRAST * contrast)
        if matched:
            faded = probes.strength[k] > 0 and (probes.inner_intensity[k] - material) / shades.contrast > MIN_FADED
            absent += pending_absent * (not faded)
            pending_absent = 0
        elif probes.inside[k] and flags & ON_BOUNDARY:
            position = hypothesis.position + probes.offset[k]
            inwards = scaled(probes.normal[k], depth)
            probes.outer_intensity[k] = level_intensity(frame, position - inwards)
            outer = (probes.outer_intensity[k] - material) / shades.contrast
            middle = relative_intensity(frame, position, shades)
            inner = relative_intensity(frame, position + inwards, shades)
            is_absent = (
                MIN_BACKGROUND < middle < MAX_BACKGROUND
                and MIN_BACKGROUND < inner < MAX_BACKGROUND
                and outer < inner + GLARE_SLOPE
            )
            misplaced += abs(inner) < BLURRED_MATERIAL_TOLERANCE and MIN_BACKGROUND < outer < MAX_BACKGROUND
            exposed_weight = 1.0 if inner > SIMILAR_TO_MATERIAL else WORN_EDGE_WEIGHT
            exposed += (MIN_EXPOSED < middle < MAX_BACKGROUND) * exposed_weight
            blended += max(abs(inner), abs(outer)) < INDISTINGUISHABLE
            occluded += abs(middle) > INDISTINGUISHABLE and middle < MIN_BACKGROUND
            in_glare += middle > MAX_BACKGROUND
            is_merged = abs(middle) < MATERIAL_TOLERANCE and abs(outer) < MATERIAL_TOLERANCE
            if flags & ON_HOLE:
                past_wall = level_intensity(frame, position - scaled(inwards, PAST_WALL_DEPTHS))
                is_merged &= outer < inner + MIN_HOLE_CONTRAST
                open_further_in = abs(past_wall - material) >= MATERIAL_TOLERANCE * contrast
                shrunk += is_merged and open_further_in
                is_merged &= not open_further_in
            elif max(abs(middle), abs(outer)) < BLURRED_MATERIAL_TOLERANCE:
                beyond = relative_intensity(frame, position - scaled(probes.normal[k], far_depth), shades)
                joined += 1
                far_joined += beyond < MIN_BACKGROUND
                joint_difference += outer
        absent_run = (absent_run + 1) * is_absent
        longest_absent = max(longest_absent, absent_run)
        merged_run = (merged_run + 1) * is_merged
        if not faded:
            pending_absent += _points_added(absent_run)
        if flags & ON_HOLE:
            filled += _points_added(merged_run)
        elif flags & ON_BOUNDARY and probes.inside[k]:
            merged += _points_added(merged_run)
            similar_neighbours += abs(probes.outer_intensity[k] - material) < SIMILAR_TO_MATERIAL * contrast
    hypothesis.absent = (absent + pending_absent) * model.spacing
    hypothesis.merged = merged * model.spacing
    hypothesis.filled = filled * model.spacing
    hypothesis.shrunk = shrunk * model.spacing
    hypothesis.longest_absent = longest_absent * model.spacing
    hypothesis.similar_neighbours = similar_neighbours / count
    hypothesis.joined = joined / count
    hypothesis.far_joined = far_joined / max(joined, 1)
    hypothesis.joint_difference = abs(joint_difference) / max(joined, 1)
    hypothesis.misplaced = misplaced / count
    hypothesis.exposed = exposed / count
    hypothesis.blended = blended / count
    hypothesis.in_glare = in_glare / count
    hypothesis.occluded = occluded / count


@subroutine
def _border_share(frame: FrameLevel, material: float, contrast: float) -> float:
    """Return the share of the frame's border that has the intensity which a hypothesis takes for its material."""
    height, width = frame.picture.shape
    similar = 0
    for k in range(BORDER_SAMPLES):
        row, column = k * (height - 1) // BORDER_SAMPLES, k * (width - 1) // BORDER_SAMPLES
        for y, x in ((row, 0), (row, width - 1), (0, column), (height - 1, column)):
            similar += abs(frame.picture[y, x] - material) < SIMILAR_TO_MATERIAL * abs(contrast)
    return similar / (4 * BORDER_SAMPLES)
