"""Holes where there should be none. Probes find spots that differ from their surround, and a network judges them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from lineament.arrays import Floats, Ints, Places
from lineament.inspection.course import DEEPEST
from lineament.inspection.gaze import Gaze
from lineament.inspection.holes import Flaw, opening
from lineament.inspection.network import blank, chances
from lineament.inspection.reference import SURROUND, Reference
from lineament.inspection.survey import Survey
from lineament.inspection.view import Placing, median
from lineament.jit import inline, kernel

LEAST_GREYS, GRAIN_FACTOR = 3.0, 2.5  # a spot differs from its surround by this, and by so many times the mean
FEW_PROBES = 40  # among so few, a hole would itself make the mean
MOST_SPOTS = 16  # of the smallest size; half as many of each larger one
PATCH, PATCH_STEP = 12, 0.7  # samples along each side of a spot's picture, and the probes from one to the next
FEATURES = PATCH**2 + 8
RADIUS_PROBES = 2.2  # of the hole that a spot most likely is
EVIDENCE, ROUND_EVIDENCE = 0.7, 7.0  # log odds that a round hole needs, and more for any other shape, as of a spangle
CIRCLE_CHANCE = 0.35  # with less, a spot is not measured as a circle
DUST_CELLS = 4.6  # across
LIT_CELLS, LIT_SHARE, SHADED_SHARE = 16, 0.7, 0.3  # of the ground's grey shows in a wider hole, and in any
GROUND_GREYS = 15  # by which a ground may be brighter in one place
OPEN_GREYS, OPEN_SHARE = 60, 0.2  # with so much contrast, a probe within this share of it from the ground is open
WALL_CELLS, WALL_SHARE = 2, 0.25  # so far past the edge of such a spot, the tone is so near the face's,
WALLED_SHARE = 0.7  # on this share of its sides
MOST_OPEN = 4  # spots that are measured
_RAYS = 1j ** np.arange(0, 4, 0.25)
_AROUND = np.array([(0, 3), (2, 2), (3, 0), (2, -2), (0, -3), (-2, -2), (-3, 0), (-2, 2)])
_MIDDLE = np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)])
_SQUARE = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
_WITHIN = np.r_[0, 0.25 * 1j ** np.arange(0, 4, 0.5)]
_PAD = 3
_SIDE = (np.arange(PATCH) - (PATCH - 1) / 2) * PATCH_STEP
_PATCH = (_SIDE[:, None] + 1j * _SIDE).ravel()


class Spots(NamedTuple):
    points: Places  # of the model
    steps: Floats  # px between the probes of the grid that showed each
    features: Floats


def probed(survey: Survey) -> Floats:
    """The grey at each of the reference's probes, or NaN where that is hidden."""
    places = survey.placing.placed(survey.reference.probes.places)
    greys = survey.gaze.view.tones(places, width=survey.reference.probes.step)
    for other, at in survey.covers:
        greys[other.body(at.taken_back(places)) > SURROUND] = np.nan
    return greys


def extra_holes(survey: Survey, greys: Floats) -> Iterator[Flaw]:
    spots, found = spots_on(survey.gaze, survey.reference, survey.placing, greys), list[Flaw]()
    plain, hole = chances("spots", spots.features)[: len(spots.points)].T
    evidence = np.log(hole / plain)
    for index in sorted(np.flatnonzero(evidence > EVIDENCE), key=lambda index: -evidence[index]):
        place, step = complex(survey.placing.placed(spots.points[index : index + 1])[0]), float(spots.steps[index])
        if any(abs(place - flaw.place) < flaw.extent + step for flaw in found):
            continue
        place, size, roundness = _measured(survey, place, step)
        if evidence[index] > EVIDENCE + ROUND_EVIDENCE * (1 - roundness) and _may_be_hole(survey, place, size):
            found.append(Flaw("extra_hole", place, size, size, size))
    for place, size in _open_spots(survey, greys):
        if not any(abs(place - flaw.place) < (flaw.extent + size) / 2 for flaw in found):
            found.append(Flaw("extra_hole", place, size, size, size))
    yield from found


def _open_spots(survey: Survey, greys: Floats) -> Iterator[tuple[complex, float]]:
    """The centres and sizes of spots that plainly show the ground within a sharp wall, whatever the network says."""
    gaze, probes, cell = survey.gaze, survey.reference.probes, survey.course.cell
    contrast = gaze.ground - gaze.face
    bare = np.abs(greys - gaze.ground) < OPEN_SHARE * abs(contrast)
    if abs(contrast) < OPEN_GREYS or not bare.any():
        return
    marks = np.zeros(probes.grid.shape, np.uint8)
    marks[probes.grid] = bare
    _, _, regions, middles = cv2.connectedComponentsWithStats(marks)
    areas = regions[1:, cv2.CC_STAT_AREA]
    for index in np.argsort(-areas)[:MOST_OPEN].tolist():
        point = probes.corner + middles[index + 1 : index + 2] @ (1, 1j) * probes.step
        place, rays = complex(survey.placing.placed(point)[0]), np.arange(len(_RAYS))
        for _ in range(2):  # once to find the middle, and again from there
            bareness = (gaze.view.tones(place + _RAYS[:, None] * cell * np.arange(DEEPEST)) - gaze.face) / contrast
            ends = (bareness < 0.5).argmax(axis=1).clip(0, DEEPEST - 1 - WALL_CELLS)
            place += complex(np.mean(_RAYS * ends)) * 2 * cell
        inner, outer = bareness[rays, (ends - 1 - WALL_CELLS).clip(0)], bareness[rays, ends + WALL_CELLS]
        walled = (np.abs(inner - 1) < OPEN_SHARE) & (outer < WALL_SHARE)
        size = (2 * float(ends.mean()) - 1) * cell
        if walled.mean() > WALLED_SHARE and 2 * ends.min() > DUST_CELLS and _may_be_hole(survey, place, size):
            yield place, size


def _may_be_hole(survey: Survey, place: complex, size: float) -> bool:
    """Whether a spot is wider than dust, is none of the model's own holes, and shows ground, if only in shadow."""
    gaze, probes, cells = survey.gaze, survey.reference.probes, size / survey.course.cell
    point = survey.placing.taken_back(np.array([place]))
    if cells < DUST_CELLS or np.abs(probes.places - point).min() > probes.step + size / 4:
        return False
    greys = gaze.view.tones(place + size * _WITHIN)
    if gaze.face > gaze.ground:
        veiled = median(gaze.view.tones(place + 3 * size * _WITHIN[1:])) - GROUND_GREYS  # glare lifts both
        return bool(greys.min() < max(veiled, (gaze.face + 3 * gaze.ground) / 4 + GROUND_GREYS))
    return bool(greys.max() > gaze.ground * (LIT_SHARE if cells > LIT_CELLS else SHADED_SHARE))


def _measured(survey: Survey, place: complex, step: float) -> tuple[complex, float, float]:
    """A spot's centre and diameter, and the chance that its edge lies on that circle."""
    radius = RADIUS_PROBES * step
    for cell in (max(step / 2, survey.course.cell), survey.course.cell):  # first at its own scale
        rays = np.exp(-2j * np.pi * np.linspace(0, 1, math.ceil(math.pi * radius / cell) + 2, endpoint=False))
        found = opening(survey.gaze, place + rays * radius, -rays * cell, np.array([DEEPEST, 2 * radius / cell]))
        if (
            found.chance > CIRCLE_CHANCE
            and radius - found.shrinkage * cell > cell
            and abs(found.shift) * cell < 2 * radius
        ):
            place, radius = place + found.shift * cell, radius - found.shrinkage * cell
    return place, 2 * radius, found.chance


def spots_on(gaze: Gaze, reference: Reference, placing: Placing, greys: Floats) -> Spots:
    """`greys` are those of the reference's probes."""
    probes = reference.probes
    grid = np.full(probes.grid.shape, np.nan, np.float32)
    grid[probes.grid] = greys
    found = _spots(grid)
    points, steps = probes.corner + (found[:, 0] + 1j * found[:, 1]) * probes.step, found[:, 2] * probes.step
    patches, features = points[:, None] + steps[:, None] * _PATCH, blank(len(points), FEATURES)
    pictures = gaze.view.tones(placing.placed(patches), width=reference.cell - 1)
    pictures[~reference.solid(patches)] = np.nan
    _describe(pictures, steps / reference.cell, found[:, 3:].copy(), gaze.ground, gaze.face, features)
    return Spots(points, steps, features)


@kernel
def _spots(probes: Floats) -> Floats:
    """The column, row and step of each spot, in probes, how far it stands out, and how far the mean probe does.

    The grid is halved again and again for larger spots.
    """
    found, count, step, most = np.empty((4 * MOST_SPOTS, 5)), 0, 1, MOST_SPOTS
    height, width = probes.shape
    grid = np.zeros((2, height + 2 * _PAD, width + 2 * _PAD), np.float32)  # the grey, and 1 where there is one
    scores = np.zeros(grid.shape[1:])
    for row in range(height):
        for column in range(width):
            if probes[row, column] == probes[row, column]:
                grid[0, row + _PAD, column + _PAD], grid[1, row + _PAD, column + _PAD] = probes[row, column], 1
    while max(height, width) > 3 and count + most <= len(found):
        total, known, first = 0.0, 0, count
        for y in range(_PAD, height + _PAD):
            for x in range(_PAD, width + _PAD):
                if grid[1, y, x] > 0:
                    difference = abs(_mean(grid, y, x, _MIDDLE) - _mean(grid, y, x, _AROUND))
                    scores[y, x] = difference if difference == difference else 0.0
                    total, known = total + scores[y, x], known + 1
        least = max(LEAST_GREYS, GRAIN_FACTOR * total / (known + FEW_PROBES))
        for y in range(_PAD, height + _PAD):
            for x in range(_PAD, width + _PAD):
                if scores[y, x] > least and _is_peak(scores, y, x):
                    slot = count if count < first + most else first
                    for other in range(first, count if slot < count else 0):
                        slot = other if found[other, 3] < found[slot, 3] else slot
                    if slot == count or found[slot, 3] < scores[y, x]:
                        found[slot, 0], found[slot, 1] = (x - _PAD + 0.5) * step - 0.5, (y - _PAD + 0.5) * step - 0.5
                        found[slot, 2], found[slot, 3], found[slot, 4] = step, scores[y, x], total / known
                        count = max(count, slot + 1)
        for row in range(height):  # in place: each probe is written after the four that it is made of were read
            for column in range(width):
                within = 2 * row < height and 2 * column < width
                grey = _mean(grid, 2 * row + _PAD, 2 * column + _PAD, _SQUARE) if within else np.nan
                y, x = row + _PAD, column + _PAD
                grid[0, y, x], grid[1, y, x], scores[y, x] = grey if grey == grey else 0.0, grey == grey, 0.0
        height, width, step, most = (height + 1) // 2, (width + 1) // 2, 2 * step, max(most // 2, MOST_SPOTS // 4)
    return found[:count]


@inline
def _mean(grid: Floats, y: int, x: int, steps: Ints) -> float:
    """Of the probes at some steps from one; NaN when there are none."""
    total = known = np.float32(0)
    for k in range(len(steps)):
        row, column = np.uint64(y + steps[k, 0]), np.uint64(x + steps[k, 1])
        total, known = total + grid[0, row, column], known + grid[1, row, column]
    return float(total / known)


@inline
def _is_peak(scores: Floats, y: int, x: int) -> bool:
    highest = 0.0
    for k in range(9):
        highest = max(highest, scores[y + k // 3 - 1, x + k % 3 - 1])
    return bool(scores[y, x] == highest)


@kernel
def _describe(pictures: Floats, steps: Floats, scores: Floats, ground: float, face: float, features: Floats) -> None:
    """Greys from their mean, in units of their spread, and then the context. `steps` are in cells."""
    for index in range(len(pictures)):
        total = squares = 0.0
        known = 1e-3
        for grey in pictures[index]:
            if grey == grey:
                total, squares, known = total + grey, squares + grey * grey, known + 1
        mean, out = total / known, features[index]
        spread = math.sqrt(max(squares / known - mean * mean, 0.0)) + 2
        for k in range(PATCH**2 + 2):
            grey = pictures[index, k] if k < PATCH**2 else ground if k == PATCH**2 else face
            value = (grey - mean) / spread if grey == grey else 0.0
            out[k] = 4 * value / (3 + abs(value))
        score, usual = scores[index, 0], scores[index, 1] + 0.3
        out[-6], out[-5], out[-4] = math.log(score / usual / 5), math.log(score / 15), math.log(usual / 4)
        out[-3], out[-2], out[-1] = (mean - 128) / 64, math.log(spread / 10), min(math.log2(steps[index]), 3) - 2
