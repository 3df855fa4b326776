"""Finding holes that the model does not have.

The edge network tells them from dust, glare and zinc spangles. A region that clearly shows the background within a
sharp edge is a hole whatever the network says. Positions and sizes are in the pixels of the model.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from lineament.edge_network.distributions import OUT_OF_RANGE_CELLS, medians_and_spreads
from lineament.edge_network.measurement import EdgeMeasurement
from lineament.edge_network.sample_points import SAMPLE_PITCH_CELLS, SamplePoints
from lineament.edge_network.sampler import EdgeSampler
from lineament.inspection.comparison import MAX_RELIABLE_SPREAD_CELLS, Comparison
from lineament.inspection.holes import ModelDefect, fit_opening
from lineament.inspection.reference import MARGIN_LEVEL, Reference
from lineament.inspection.spots import MIN_SPOT_GREYS, SPOT_RADIUS_CELLS, find_spots, spot_query_points
from lineament.runtime.arrays import ComplexArray, Floats, finite_median

MIN_HOLE_PROBABILITY = 0.6  # A spot with a higher probability is measured as a hole.
MIN_SPOT_CONTRAST_SHARE = 0.15  # On a part with only strong step edges, a hole has this share of the part's contrast.
MIN_CIRCLE_PROBABILITY = 0.35  # A circle that fits a spot with a lower probability is not used.
MIN_CIRCLE_POINTS = 7  # A spot is measured with at least this many query points.
MAX_DUST_CELLS = 4.4  # A spot that is no wider than this is dust.
MAX_SPECK_CELLS = 8.0  # A speck is narrower than this. It is dust too, unless it shows the background.
MAX_SPECK_RADIUS_SHARE = 0.024  # A speck is also narrower than this share of the part's radius.

MAX_TRUSTED_CELL_RATIO = 3.0  # In cells that are over this many times the outline's, glare can look like a hole.
MIN_SHARP_SHARE = 0.5  # Such a large spot needs a sharp edge at this share of its query points.
INTERIOR_RADIUS_SHARE = 0.6  # A large spot's interior is sampled at this share of the way to its edge.
INTERIOR_CONTRAST_SHARE = 0.45  # One of those samples must be within this share of the contrast from the background.

MAX_DARK_HOLE_SHARE = 0.4  # On a darker background, a hole is somewhere within this share of the contrast from it.
SURROUND_RADIUS_SHARE = 1.6  # The face around a spot is sampled at this multiple of its radius.

MIN_CONTRAST_TO_NOISE = 12.0  # Background regions are sought when the contrast is this many times the top face's noise.
CONTRAST_THRESHOLD_RANGE_GREYS = 20, 60  # That threshold on the contrast is clipped to this range.
BACKGROUND_CONTRAST_SHARE = 0.2  # An intensity within this share of the contrast from the background's is background.
MATERIAL_CONTRAST_SHARE = 0.25  # A relative intensity below this is material.
MIN_REGION_PROBES = 12  # A background region with fewer connected probes is left to the network.
MAX_REGIONS = 4  # Only this many of the largest background regions are measured.
REGION_MARGIN_CELLS = 16  # A region's edge is sought up to this far beyond its probes.
EDGE_WIDTH_CELLS = 2  # A sharp edge has background this far to one side, and material this far to the other.
MIN_ENCLOSED_SHARE = 0.7  # A region is a hole when more than this share of the rays from its centre meet a sharp edge.
_RAY_DIRECTIONS = 1j ** np.arange(0, 4, 0.25)


class Surface(NamedTuple):
    """The intensities of a part's top face, and the spots on it that may be holes."""

    sampler: EdgeSampler  # This sampler has the fitted pose.
    reference: Reference
    intensities: Floats  # There is one for each of the reference's probes. It is NaN where the probe is hidden.
    spots: ComplexArray
    cells: Floats  # This is the cell size at each spot's scale, in pixels.
    probabilities: Floats  # This is the probability that each spot is a hole.

    @classmethod
    def of(cls, comparison: Comparison) -> Surface:
        """Sample the top face, find its spots, and classify them with the edge network."""
        measurement, reference = comparison.measurement, comparison.reference
        sampler = measurement.sampler._replace(pose=measurement.fitted_pose)
        positions = sampler.pose.map_points(reference.probes.positions)
        intensities = sampler.image.intensities(positions, width=reference.probes.step)
        for occluder in comparison.occluders:
            intensities[occluder.reference.mask_levels(occluder.pose.unmap_points(positions)) > MARGIN_LEVEL] = np.nan
        min_contrast = MIN_SPOT_GREYS if sampler.has_context else MIN_SPOT_CONTRAST_SHARE * abs(sampler.contrast)
        spots, cells = find_spots(reference, intensities, min_contrast)
        if not len(spots):
            return cls(sampler, reference, intensities, spots, cells, np.zeros(0))
        if not sampler.has_context:
            sampler = EdgeMeasurement.of(sampler, measurement.sampled).sampler
        is_hole = sampler.predict(spot_query_points(reference, spots, cells, sampler.architecture.spot_points)).is_hole
        probabilities = is_hole[:, 1].reshape(-1, sampler.architecture.spot_points).mean(axis=1)
        return cls(sampler, reference, intensities, spots, cells, probabilities)


def find_extra_holes(surface: Surface) -> list[ModelDefect]:
    """Return a defect for each hole in the top face that the model does not have."""
    holes = [ModelDefect("extra_hole", centre, size, size, size) for centre, size in _background_regions(surface)]
    likely = np.flatnonzero(surface.probabilities > MIN_HOLE_PROBABILITY)
    # The largest come first, because the corners of a large hole look like small holes.
    for index in likely[np.lexsort((-surface.probabilities[likely], -surface.cells[likely]))]:
        spot = complex(surface.spots[index])
        cell = float(surface.cells[index])
        if not any(abs(spot - hole.position) < hole.extent + 2 * cell for hole in holes):
            centre, size = _measure_spot(surface, spot, cell)
            if _is_extra_hole(surface, centre, size) and not _is_stain(surface.sampler, centre, size):
                holes.append(ModelDefect("extra_hole", centre, size, size, size))
    return holes


def _background_regions(surface: Surface) -> Iterator[tuple[complex, float]]:
    """Yield the centre and diameter of each extra hole that clearly shows the background within a sharp edge."""
    sampler = surface.sampler
    probes = surface.reference.probes
    cell = surface.reference.cell
    is_background = np.abs(surface.intensities - sampler.background) < BACKGROUND_CONTRAST_SHARE * abs(sampler.contrast)
    if np.count_nonzero(is_background) < MIN_REGION_PROBES:
        return
    noise = finite_median(np.abs(surface.intensities[~is_background] - sampler.material))
    if abs(sampler.contrast) < np.clip(MIN_CONTRAST_TO_NOISE * noise, *CONTRAST_THRESHOLD_RANGE_GREYS):
        return
    mask = np.zeros(probes.grid.shape, np.uint8)
    mask[probes.grid] = is_background
    _, _, statistics, centroids = cv2.connectedComponentsWithStats(mask)
    areas = statistics[1:, cv2.CC_STAT_AREA]
    rays = np.arange(len(_RAY_DIRECTIONS))
    for index in np.argsort(-areas)[: min(MAX_REGIONS, np.count_nonzero(areas >= MIN_REGION_PROBES))].tolist():
        centre = probes.corner + complex(*centroids[index + 1]) * probes.step
        diagonal = np.hypot(*statistics[index + 1, 2:4])
        radii = np.arange(int(diagonal * probes.step / cell) + REGION_MARGIN_CELLS)
        for _ in range(2):  # The first pass finds the centre, and the second measures from there.
            intensities = sampler.intensities(centre + _RAY_DIRECTIONS[:, None] * cell * radii)
            relative = (intensities - sampler.material) / sampler.contrast  # This is 0 on material, 1 on background.
            ends = (relative < 0.5).argmax(axis=1).clip(0, len(radii) - 1 - EDGE_WIDTH_CELLS)
            centre += complex(np.mean(_RAY_DIRECTIONS * ends)) * 2 * cell
        inner = relative[rays, (ends - 1 - EDGE_WIDTH_CELLS).clip(0)]
        outer = relative[rays, ends + EDGE_WIDTH_CELLS]
        sharp = (np.abs(inner - 1) < BACKGROUND_CONTRAST_SHARE) & (outer < MATERIAL_CONTRAST_SHARE)
        before, after = relative[rays, ends - 1], relative[rays, ends]
        crossings = ends - np.nan_to_num((0.5 - after) / (before - after + 1e-9)).clip(0, 1)
        diameter = 2 * float(np.mean(crossings)) * cell
        enclosed = sharp.mean() > MIN_ENCLOSED_SHARE
        if enclosed and 2 * ends.min() > MAX_DUST_CELLS and _is_extra_hole(surface, centre, diameter):
            yield centre, diameter


def _is_extra_hole(surface: Surface, centre: complex, diameter: float) -> bool:
    """Return whether a hole is larger than dust, and is none of the model's own."""
    reference, sampler = surface.reference, surface.sampler
    probes = reference.probes
    large_enough = diameter > MAX_DUST_CELLS * reference.cell
    if diameter < min(MAX_SPECK_CELLS * reference.cell, MAX_SPECK_RADIUS_SHARE * reference.radius):
        intensity = sampler.intensities(np.array([centre]))[0]
        large_enough &= bool(abs(intensity - sampler.background) < BACKGROUND_CONTRAST_SHARE * abs(sampler.contrast))
    return large_enough and bool(np.abs(probes.positions - centre).min() < probes.step + diameter / 4)


def _is_stain(sampler: EdgeSampler, centre: complex, diameter: float) -> bool:
    """Return whether a spot is too light to show a dark background. A shadow in a hole would only darken it."""
    interior = centre + np.outer([0, 0.5, 1], _RAY_DIRECTIONS).ravel() * INTERIOR_RADIUS_SHARE * diameter / 2
    face = float(np.median(sampler.intensities(centre + _RAY_DIRECTIONS * SURROUND_RADIUS_SHARE * diameter / 2)))
    # Glare veils a hole by the same share of the way to white as it does the face around it.
    veil = max(face - sampler.material, 0) / (256 - sampler.material)
    background = sampler.background + veil * (256 - sampler.background)
    darkest = sampler.intensities(interior).min()
    return bool(sampler.contrast < 0 and darkest - background > MAX_DARK_HOLE_SHARE * -sampler.contrast)


def _measure_spot(surface: Surface, centre: complex, spot_cell: float) -> tuple[complex, float]:
    """Return a spot's centre and diameter.

    The diameter is 0 for a large spot that shows no background or has no sharp edge, such as glare.
    """
    sampler = surface.sampler
    outline_cell = surface.reference.cell
    radius = SPOT_RADIUS_CELLS * spot_cell
    for _ in range(2):
        opening = fit_opening(sampler, _query_circle(centre, radius, spot_cell, outline_cell))
        plausible = radius - opening.shrinkage > spot_cell and abs(opening.shift) < 2 * radius
        if opening.probability > MIN_CIRCLE_PROBABILITY and plausible:
            centre += opening.shift
            radius -= opening.shrinkage
        if spot_cell == outline_cell:
            return centre, 2 * radius

    # Locate the edge in the spot's coarse cells, and then again in the outline's finer ones.
    coarse = _query_circle(centre, radius, spot_cell, outline_cell)
    ratio = spot_cell / outline_cell
    edge = coarse.positions + coarse.steps * medians_and_spreads(sampler.predict(coarse).offsets)[0]
    steps = coarse.steps / ratio
    fine = coarse._replace(
        positions=edge, steps=steps, clearances=coarse.clearances * ratio, cell_ratios=coarse.cell_ratios / ratio
    )
    offsets, spreads = medians_and_spreads(sampler.predict(fine).offsets)
    sharp = (np.abs(offsets) < OUT_OF_RANGE_CELLS) & (spreads < MAX_RELIABLE_SPREAD_CELLS)
    interior = sampler.intensities(centre + (edge - centre) * INTERIOR_RADIUS_SHARE)
    is_background = np.abs(interior - sampler.background) < INTERIOR_CONTRAST_SHARE * abs(sampler.contrast)
    if ratio > MAX_TRUSTED_CELL_RATIO and (sharp.mean() < MIN_SHARP_SHARE or not is_background.any()):
        return centre, 0.0
    return centre, 2 * float(np.abs(edge + steps * offsets * sharp - centre).mean())


def _query_circle(centre: complex, radius: float, cell: float, outline_cell: float) -> SamplePoints:
    """Return query points on a circle, about one sample pitch apart. All lengths are in pixels."""
    count = max(MIN_CIRCLE_POINTS, math.ceil(2 * math.pi * radius / (cell * SAMPLE_PITCH_CELLS)))
    cells = np.array([cell])
    return SamplePoints.on_circles(np.array([centre]), radius / cell, count, cells, cells / outline_cell)
