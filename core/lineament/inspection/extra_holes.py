"""Holes where there should be none: the reader tells them from dust, glare and the spangles of zinc."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from lineament.edge_network.distributions import OUT_OF_RANGE_CELLS, medians_and_spreads
from lineament.edge_network.measurement import EdgeMeasurement
from lineament.edge_network.sample_points import SAMPLE_PITCH, SamplePoints
from lineament.edge_network.sampler import EdgeSampler
from lineament.inspection.comparison import CLEAR_SPREAD, Comparison
from lineament.inspection.holes import ModelDefect, fit_opening
from lineament.inspection.reference import SURROUND, Reference
from lineament.inspection.spots import MIN_GREYS, RADIUS_CELLS, circles, spots_on
from lineament.runtime.arrays import ComplexArray, Floats, finite_median

HOLE_CHANCE = 0.6
FAINT_SHARE = 0.15  # of the contrast: on a part whose edges are all stark, a fainter spot is no hole
CIRCLE_CHANCE = 0.35  # with less, a spot is not measured as a circle
DUST_CELLS = 4.4  # across
SPECK_CELLS, SPECK_SHARE = 8.0, 0.024  # of the radius: a spot that is smaller than both is dust too, unless it is open
MIN_RAYS = 7  # on which a spot is measured
SURE_ZOOM = 3.0  # in coarser cells a glare can look like a hole. Then a spot must have
SHARP_SHARE = 0.5  # a sharp edge on so many rays,
BARE_SHARE, BARE_REACH = 0.45, 0.6  # and a tone this much of the contrast from the ground's, that far along one
OPEN_OF_GRAIN, OPEN_GREYS = 12.0, (20, 60)  # with a contrast of so many times the face's grain, within these bounds,
OPEN_SHARE = 0.2  # a probe within this share of it from the ground is open
MIN_OPEN_PROBES = 12  # side by side: a smaller spot is left to the reader
WALL_CELLS, WALL_SHARE = 2, 0.25  # so far past the edge of such a spot, the tone is so near the face's,
WALLED_SHARE = 0.7  # on this share of its sides
PAST_PROBES_CELLS = 16  # so far may it reach beyond its probes
MAX_OPEN = 4  # spots that are measured
_RAYS = 1j ** np.arange(0, 4, 0.25)


class Surface(NamedTuple):
    sampler: EdgeSampler  # in the pose that fits best
    reference: Reference
    intensities: Floats  # at the reference's probes; NaN where they are hidden
    spots: ComplexArray
    cells: Floats  # px, at each spot's scale
    probabilities: Floats  # that each is a hole

    @classmethod
    def of(cls, comparison: Comparison) -> Surface:
        sampler, reference = (
            comparison.measurement.sampler._replace(pose=comparison.measurement.fitted_pose),
            comparison.reference,
        )
        positions = sampler.pose.map_points(reference.probes.positions)
        greys = sampler.image.intensities(positions, width=reference.probes.step)
        for other, position in comparison.occluders:
            greys[other.body(position.unmap_points(positions)) > SURROUND] = np.nan
        spots, cells = spots_on(
            reference, greys, MIN_GREYS if sampler.pools else FAINT_SHARE * abs(sampler.background - sampler.material)
        )
        if not len(spots):
            return cls(sampler, reference, greys, spots, cells, np.zeros(0))
        if not sampler.pools:
            sampler = EdgeMeasurement.of(sampler, comparison.measurement.sampled).sampler
        opened = sampler.predict(circles(reference, spots, cells, sampler.architecture.rays)).is_hole
        probabilities = opened[:, 1].reshape(-1, sampler.architecture.rays).mean(axis=1)
        return cls(sampler, reference, greys, spots, cells, probabilities)


def extra_holes(face: Surface) -> list[ModelDefect]:
    found = [ModelDefect("extra_hole", place, size, size, size) for place, size in _open_spots(face)]
    likely = np.flatnonzero(face.probabilities > HOLE_CHANCE)
    # The largest first, for the corners of a large hole look like small ones.
    for index in likely[np.lexsort((-face.probabilities[likely], -face.cells[likely]))]:
        place, cell = complex(face.spots[index]), float(face.cells[index])
        if not any(abs(place - defect.position) < defect.extent + 2 * cell for defect in found):
            place, size = _measured(face, place, cell)
            if _is_extra(face, place, size):
                found.append(ModelDefect("extra_hole", place, size, size, size))
    return found


def _open_spots(face: Surface) -> Iterator[tuple[complex, float]]:
    """The centres and sizes of spots that plainly show the ground within a sharp wall, whatever the network says."""
    sampler, probes, cell = face.sampler, face.reference.probes, face.reference.cell
    contrast = sampler.background - sampler.material
    bare = np.abs(face.intensities - sampler.background) < OPEN_SHARE * abs(contrast)
    if np.count_nonzero(bare) < MIN_OPEN_PROBES:
        return
    if abs(contrast) < np.clip(
        OPEN_OF_GRAIN * finite_median(np.abs(face.intensities[~bare] - sampler.material)), *OPEN_GREYS
    ):
        return
    marks = np.zeros(probes.grid.shape, np.uint8)
    marks[probes.grid] = bare
    _, _, regions, middles = cv2.connectedComponentsWithStats(marks)
    areas = regions[1:, cv2.CC_STAT_AREA]
    for index in np.argsort(-areas)[: min(MAX_OPEN, np.count_nonzero(areas >= MIN_OPEN_PROBES))].tolist():
        place, rays = probes.corner + complex(*middles[index + 1]) * probes.step, np.arange(len(_RAYS))
        reach = np.arange(int(np.hypot(*regions[index + 1, 2:4]) * probes.step / cell) + PAST_PROBES_CELLS)
        for _ in range(2):  # once to find the middle, and again from there
            bareness = (sampler.intensities(place + _RAYS[:, None] * cell * reach) - sampler.material) / contrast
            ends = (bareness < 0.5).argmax(axis=1).clip(0, len(reach) - 1 - WALL_CELLS)
            place += complex(np.mean(_RAYS * ends)) * 2 * cell
        inner, outer = bareness[rays, (ends - 1 - WALL_CELLS).clip(0)], bareness[rays, ends + WALL_CELLS]
        walled = (np.abs(inner - 1) < OPEN_SHARE) & (outer < WALL_SHARE)
        last, past = bareness[rays, ends - 1], bareness[rays, ends]
        size = 2 * float(np.mean(ends - np.nan_to_num((0.5 - past) / (last - past + 1e-9)).clip(0, 1))) * cell
        if walled.mean() > WALLED_SHARE and 2 * ends.min() > DUST_CELLS and _is_extra(face, place, size):
            yield place, size


def _is_extra(face: Surface, place: complex, size: float) -> bool:
    """Whether a hole is wider than dust, and is none of the model's own."""
    reference, sampler, probes = face.reference, face.sampler, face.reference.probes
    wide = size > DUST_CELLS * reference.cell
    if size < min(SPECK_CELLS * reference.cell, SPECK_SHARE * reference.radius):
        wide &= bool(
            abs(sampler.intensities(np.array([place]))[0] - sampler.background)
            < OPEN_SHARE * abs(sampler.material - sampler.background)
        )
    return wide and bool(np.abs(probes.positions - place).min() < probes.step + size / 4)


def _measured(face: Surface, place: complex, coarse: float) -> tuple[complex, float]:
    """A spot's centre and diameter, or 0 for a large one that shows no ground or has no sharp edge, such as a glare."""
    sampler, fine, radius = face.sampler, face.reference.cell, RADIUS_CELLS * coarse
    for _ in range(2):
        found = fit_opening(sampler, _circle(place, radius, coarse, fine))
        if found.probability > CIRCLE_CHANCE and radius - found.shrinkage > coarse and abs(found.shift) < 2 * radius:
            place, radius = place + found.shift, radius - found.shrinkage
        if coarse == fine:
            return place, 2 * radius
    ring, zoom = _circle(place, radius, coarse, fine), coarse / fine
    ends, strides = (
        ring.positions + ring.steps * medians_and_spreads(sampler.predict(ring).offsets)[0],
        ring.steps / zoom,
    )
    close = ring._replace(positions=ends, steps=strides, clearances=ring.clearances * zoom, zooms=ring.zooms / zoom)
    offsets, spreads = medians_and_spreads(sampler.predict(close).offsets)
    sharp = (np.abs(offsets) < OUT_OF_RANGE_CELLS) & (spreads < CLEAR_SPREAD)
    greys = sampler.intensities(place + (ends - place) * BARE_REACH)
    bare = np.abs(greys - sampler.background) < BARE_SHARE * abs(sampler.material - sampler.background)
    if zoom > SURE_ZOOM and (sharp.mean() < SHARP_SHARE or not bare.any()):
        return place, 0.0
    return place, 2 * float(np.abs(ends + strides * offsets * sharp - place).mean())


def _circle(place: complex, radius: float, cell: float, fine: float) -> SamplePoints:
    count = max(MIN_RAYS, math.ceil(2 * math.pi * radius / (cell * SAMPLE_PITCH)))
    return SamplePoints.on_circles(np.array([place]), radius / cell, count, np.array([cell]), np.array([cell / fine]))
