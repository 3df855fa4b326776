"""Chooses the edge points that a model keeps on each pyramid level, and weighs the information of each."""

from __future__ import annotations

import cv2
import numpy as np

from lineament.geometry.vectors import dot, length, scaled
from lineament.learn.template import Template, boundary_flags
from lineament.model.model import (
    INFORMATION_STEPS,
    MAX_POINTS,
    MODEL_LEVELS,
    MODEL_POINT,
    NORMAL_STEPS,
    ON_BOUNDARY,
    ON_HOLE,
    POSITION_STEPS,
    STARTS_CONTOUR,
)
from lineament.refine.pose import COARSE_POINTS, centre_on_edges
from lineament.refine.scratch import new_scratch
from lineament.runtime.arrays import Flags, Floats, Ints, Table, concatenate_tables
from lineament.runtime.jit import kernel
from lineament.verify.gradient_check import CHECK_POINTS

MAX_WORK_POINTS = 280  # The work level's spacing is chosen to give no more than about this many points.
MAX_FINE_POINTS = 120  # A level that is finer than the work level keeps at most this many points.
MAX_SUBPIXEL_POINTS = 440  # The final refinement, at full resolution, uses at most this many points.
MIN_SPACING_PX = 1.8  # Points lie at least this far apart, in pixels of their level.
MIN_SUBPIXEL_SPACING_PX = 1.2  # The final refinement's points lie at least this far apart.
MIN_CONTOUR_POINTS = 4  # On the work level, even the shortest contour gets this many points.
MAX_OUTLINE_PX = 1600  # A textured model with more contour on the work level keeps only its strongest contours.
LENGTH_DISCOUNT_POWER = 0.75  # Those are ranked by their summed gradient over their length to this power.
COLLINEAR_PX = 1.0  # A collinear point lies within this distance of the other point's tangent.
COLLINEAR_COS = 0.95  # The normals of collinear points agree to at least this cosine.
# The normals at the ends of a circular arc mirror each other, so their sum has no component along the chord.
ARC_SLACK_PX = 0.5  # The product of that sum and the chord may be this large.
ARC_SLACK_SHARE = 0.05  # It may be larger by this share of the chord's length.


def choose_points(template: Template, header: Table, centre: complex | None) -> tuple[Table, complex]:
    """Return the packed points of all levels and the centre that they are measured from, and fill in the header."""
    work_level, check_level = template.work_level, template.check_level
    positions = template.contours(work_level).points["position"][template.strong(work_level)] * (1 << work_level)
    centre = centre or complex(positions.mean(dtype=np.complex128))  # A symmetric part rotates about its centroid.
    radius = float(abs(positions - centre).max()) + (2 << check_level)
    scratch = new_scratch()
    first_level = min(work_level, 1)  # Only a small model is refined on the smoothed level 0.
    by_level = [np.zeros(0, MODEL_POINT)] * first_level
    work_spacing = 0.0
    for level in range(first_level, check_level + 1):
        is_work_level = level == work_level
        max_points = MAX_WORK_POINTS if is_work_level else MAX_FINE_POINTS if level < work_level else COARSE_POINTS
        points, flags, spacing, chosen = _sample_contours(template, level, max_points, is_work_level)
        centre_on_edges(template.pyramid.levels[level], points, False, scratch)
        information = np.zeros(len(points))
        if is_work_level:
            work_spacing = spacing * (1 << level)
            flags |= boundary_flags(template, level)[chosen] * np.uint8(ON_BOUNDARY)
            flags |= _on_holes(template, points) * np.uint8(ON_HOLE)
            information = spacing / np.sqrt(spacing * _redundancy(points, flags))
        by_level.append(_pack_points(points, float(1 << level), centre, radius, information, flags))
    points, flags, _, _ = _sample_contours(template, 0, MAX_SUBPIXEL_POINTS, False)
    centre_on_edges(template.pyramid.frame, points, True, scratch)
    subpixel_points = _pack_points(points, 1.0, centre, radius, np.zeros(len(points)), flags)[points["strength"] > 0]
    check_points = spread_subset(by_level[check_level])
    ends = np.cumsum([0, *map(len, by_level), len(check_points), len(subpixel_points)]).tolist()
    header["levels"] = ends[:-2] + ends[-3:-2] * (MODEL_LEVELS - check_level - 1)
    header["check_points"] = ends[-3:-1]
    header["subpixel_points"] = ends[-2:]
    header["radius"] = radius
    header["spacing"] = work_spacing
    header["threshold"] = template.threshold
    header["check_level"], header["work_level"] = check_level, work_level
    header["material"] = np.sign(template.intensities[1] - template.intensities[0]) if template.intensities else 0
    return concatenate_tables(*by_level, check_points, subpixel_points), centre


def _sample_contours(
    template: Template, level: int, max_points: int, all_contours: bool
) -> tuple[Table, Ints, float, Ints]:
    """Return evenly spaced contour points of a level, their flags, their spacing and their indices in the contours."""
    contours = template.contours(level)
    chosen, flags, spacing = _space_evenly(contours.starts, _usable_points(template, level), max_points, all_contours)
    return contours.points.take(chosen), flags, spacing, chosen


def spread_subset(points: Table, max_points: int = CHECK_POINTS) -> Table:
    """Return an even subset of the points, ordered so that each third of it also covers the whole model."""
    count = min(max_points, len(points))
    order = np.argsort(np.arange(count) % 3, kind="stable")
    return points[order * len(points) // max(count, 1)]


def _on_holes(template: Template, points: Table) -> Flags:
    """Flag the work-level points that border on a hole, which is background that material encloses."""
    if not template.intensities:
        return np.zeros(len(points), np.bool_)
    background, material = template.intensities
    picture = template.pyramid.levels[template.work_level]
    middle = (background + material) / 2
    regions = (picture > middle if background > material else picture < middle).view(np.uint8)
    cv2.floodFill(regions, None, (0, 0), (2,))  # Material is now 0, holes are 1, and the outer background is 2.
    outside = points["position"] + points["normal"] * (1 if background > material else -1) + (0.5 + 0.5j)
    return np.asarray(regions[outside.imag.astype(np.intp), outside.real.astype(np.intp)] == 1)


def _usable_points(template: Template, level: int) -> Flags:
    """Flag a level's strong contour points. A textured model with too many keeps those of its best contours."""
    contours, strong = template.contours(level), template.strong(level)
    max_length = MAX_OUTLINE_PX * 2.0 ** (template.work_level - level)
    if np.count_nonzero(strong) <= max_length or template.intensities:
        return strong
    lengths = np.diff(contours.starts)
    gradient_sums = np.add.reduceat(contours.points["strength"], contours.starts[:-1])
    merits = np.repeat(gradient_sums / lengths**LENGTH_DISCOUNT_POWER, lengths)
    return np.asarray(strong & (merits >= np.sort(merits[strong])[-int(max_length)]))


@kernel
def _space_evenly(starts: Ints, usable: Flags, max_points: int, all_contours: bool) -> tuple[Ints, Ints, float]:
    """Choose about `max_points` evenly spaced usable points, and return their indices, flags and spacing."""
    total = 0
    for flag in usable:
        total += flag
    min_spacing = MIN_SUBPIXEL_SPACING_PX if max_points == MAX_SUBPIXEL_POINTS else MIN_SPACING_PX
    spacing = max(total / max_points, min_spacing)
    chosen = np.empty(MAX_POINTS, np.int64)
    flags = np.zeros(MAX_POINTS, np.uint8)
    count = 0
    to_next = spacing / 2
    for contour in range(len(starts) - 1):
        first, last = starts[contour], starts[contour + 1]
        stride = spacing
        starts_contour = True
        if all_contours:  # Even a small hole needs enough points to be matched, or to be found missing.
            stride = (last - first) / max(round((last - first) / spacing), MIN_CONTOUR_POINTS)
            to_next = stride / 2
        for k in range(first, last):
            to_next -= usable[k]
            starts_contour |= not usable[k]
            if to_next < 0 and count < (MAX_POINTS if all_contours else max_points):
                chosen[count] = k
                flags[count] = STARTS_CONTOUR * starts_contour
                count += 1
                to_next += stride
                starts_contour = False
    return chosen[:count], flags[:count], spacing


@kernel
def _redundancy(points: Table, flags: Ints) -> Floats:
    """Count for each point how many lie on the same line or arc. Such points add little information to each other."""
    counts = np.ones(len(points))
    x, y, nx, ny = np.empty(len(points)), np.empty(len(points)), np.empty(len(points)), np.empty(len(points))
    for i in range(len(points)):
        x[i], y[i] = points[i].position.real, points[i].position.imag
        nx[i], ny[i] = points[i].normal.real, points[i].normal.imag
    for i in range(len(points)):
        on_line = 0
        for j in range(len(points)):
            distance = nx[i] * (x[j] - x[i]) + ny[i] * (y[j] - y[i])
            on_line += (abs(distance) < COLLINEAR_PX) & (nx[i] * nx[j] + ny[i] * ny[j] > COLLINEAR_COS)
        on_arc = 1
        for step in (-1, 1):
            j = i + step
            while 0 <= j < len(points) and not flags[max(j, j - step)] & STARTS_CONTOUR:
                chord = points[j].position - points[i].position
                asymmetry = abs(dot(points[i].normal + points[j].normal, chord))
                if asymmetry > ARC_SLACK_PX + ARC_SLACK_SHARE * length(chord):
                    break
                on_arc += 1
                j += step
        counts[i] = max(on_line, on_arc)
    return counts


@kernel
def _pack_points(points: Table, zoom: float, centre: complex, radius: float, information: Floats, flags: Ints) -> Table:
    """Quantise the contour points of a level, whose pixels are `zoom` wide, into `MODEL_POINT` rows."""
    packed = np.empty(len(points), MODEL_POINT)
    for k in range(len(points)):
        offset = scaled(scaled(points[k].position, zoom) - centre, POSITION_STEPS / radius)
        offset = scaled(offset, min(POSITION_STEPS / (length(offset) + 1), 1.0))
        normal = points[k].normal
        packed[k].x, packed[k].y = np.rint(offset.real), np.rint(offset.imag)
        packed[k].nx, packed[k].ny = np.rint(normal.real * NORMAL_STEPS), np.rint(normal.imag * NORMAL_STEPS)
        packed[k].information = min(np.rint(information[k] * INFORMATION_STEPS), 255.0)
        packed[k].flags = flags[k]
    return packed
