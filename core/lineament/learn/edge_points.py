"""The edge points that a model keeps on each pyramid level, and how much each of them says."""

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
from lineament.refine.probes import new_scratch
from lineament.runtime.arrays import Flags, Floats, Ints, Table, concatenate_tables
from lineament.runtime.jit import kernel
from lineament.verify.gradient_check import CHECK_POINTS

WORK_POINTS, FINE_POINTS, FINEST_POINTS = 280, 120, 440  # at most: on the work level, on finer ones, and at full size
MIN_SPACING_PX, FINEST_SPACING_PX = 1.8, 1.2  # of the level
MIN_CONTOUR_POINTS = 4
LONGEST_OUTLINE_PX = 1600  # of the work level; a texture with more keeps its strongest contours
COLLINEAR_PX, COLLINEAR_COS = 1.0, 0.95
ARC_SLACK = 0.05  # for each pixel of a chord, by which its two normals may fail to mirror each other


def choose_points(template: Template, header: Table) -> tuple[Table, complex]:
    """The points of all rungs, and the centre that they are measured from. Fills in the header's account of them."""
    work, check = template.work_level, template.check_level
    position = template.contours(work).points["position"][template.strong(work)] * (1 << work)
    centre = complex(position.mean(dtype=np.complex128))  # a symmetric part turns about it
    radius = float(abs(position - centre).max()) + (2 << check)
    scratch = new_scratch()
    rungs, spacing = (
        [np.zeros(0, MODEL_POINT)] * (work > 0),
        0.0,
    )  # no fit is refined on a smoothed level 0 but a small one
    for level in range(work > 0, check + 1):
        most = WORK_POINTS if level == work else FINE_POINTS if level < work else COARSE_POINTS
        points, flags, step, chosen = _sample(template, level, most, level == work)
        centre_on_edges(template.pyramid.levels[level], points, False, scratch)
        information = np.zeros(len(points))
        if level == work:
            spacing = step * (1 << level)
            flags |= boundary_flags(template, level)[chosen] * np.uint8(ON_BOUNDARY) | _on_holes(
                template, points
            ) * np.uint8(ON_HOLE)
            information = step / np.sqrt(step * _redundancy(points, flags))
        rungs.append(_packed(points, float(1 << level), centre, radius, information, flags))
    points, flags, _, _ = _sample(template, 0, FINEST_POINTS, False)
    centre_on_edges(template.pyramid.frame, points, True, scratch)
    finest = _packed(points, 1.0, centre, radius, np.zeros(len(points)), flags)[points["strength"] > 0]
    checks = spread_subset(rungs[check])
    ends = np.cumsum([0, *map(len, rungs), len(checks), len(finest)]).tolist()
    header["levels"] = ends[:-2] + ends[-3:-2] * (MODEL_LEVELS - check - 1)
    header["check_points"], header["subpixel_points"] = ends[-3:-1], ends[-2:]
    header["radius"], header["spacing"], header["threshold"] = radius, spacing, template.threshold
    header["check_level"], header["work_level"] = check, work
    header["material"] = np.sign(template.intensities[1] - template.intensities[0]) if template.intensities else 0
    return concatenate_tables(*rungs, checks, finest), centre


def _sample(template: Template, level: int, most: int, all_contours: bool) -> tuple[Table, Ints, float, Ints]:
    contours = template.contours(level)
    chosen, flags, step = _spread(contours.starts, _learnt(template, level), most, all_contours)
    return contours.points.take(chosen), flags, step, chosen


def spread_subset(points: Table, most: int = CHECK_POINTS) -> Table:
    """Evenly chosen points, in an order that spreads each third of them over the whole model too."""
    count = min(most, len(points))
    order = np.argsort(np.arange(count) % 3, kind="stable")
    return points[order * len(points) // max(count, 1)]


def _on_holes(template: Template, points: Table) -> Flags:
    """Which work-level points have ground beside them that material closes in."""
    if not template.intensities:
        return np.zeros(len(points), np.bool_)
    (background, material), picture = template.intensities, template.pyramid.levels[template.work_level]
    middle = (background + material) / 2
    bare = (picture > middle if background > material else picture < middle).view(np.uint8)
    cv2.floodFill(bare, None, (0, 0), (2,))
    beside = points["position"] + points["normal"] * (1 if background > material else -1) + (0.5 + 0.5j)
    return np.asarray(bare[beside.imag.astype(np.intp), beside.real.astype(np.intp)] == 1)


def _learnt(template: Template, level: int) -> Flags:
    contours, strong = template.contours(level), template.strong(level)
    longest = LONGEST_OUTLINE_PX * 2.0 ** (template.work_level - level)
    if np.count_nonzero(strong) <= longest or template.intensities:
        return strong
    lengths = np.diff(contours.starts)
    worth = np.repeat(np.add.reduceat(contours.points["strength"], contours.starts[:-1]) / lengths**0.75, lengths)
    return np.asarray(strong & (worth >= np.sort(worth[strong])[-int(longest)]))


@kernel
def _spread(starts: Ints, learnt: Flags, most: int, all_contours: bool) -> tuple[Ints, Ints, float]:
    """About `most` of the learnt points, evenly apart; their flags; and how far apart they are."""
    total = 0
    for flag in learnt:
        total += flag
    spacing = max(total / most, FINEST_SPACING_PX if most == FINEST_POINTS else MIN_SPACING_PX)
    chosen, flags, count = np.empty(MAX_POINTS, np.int64), np.zeros(MAX_POINTS, np.uint8), 0
    due = spacing / 2
    for contour in range(len(starts) - 1):
        first, last, stride, fresh = starts[contour], starts[contour + 1], spacing, True
        if all_contours:  # even a small hole must be able to line up, or to be missed
            stride = (last - first) / max(round((last - first) / spacing), MIN_CONTOUR_POINTS)
            due = stride / 2
        for k in range(first, last):
            due -= learnt[k]
            fresh |= not learnt[k]
            if due < 0 and count < (MAX_POINTS if all_contours else most):
                chosen[count], flags[count] = k, STARTS_CONTOUR * fresh
                count, due, fresh = count + 1, due + stride, False
    return chosen[:count], flags[:count], spacing


@kernel
def _redundancy(points: Table, flags: Ints) -> Floats:
    """For each point, how many lie on the same straight line or arc. A long line or arc says little for its length."""
    counts = np.ones(len(points))
    x, y, nx, ny = np.empty(len(points)), np.empty(len(points)), np.empty(len(points)), np.empty(len(points))
    for i in range(len(points)):
        x[i], y[i], nx[i], ny[i] = (
            points[i].position.real,
            points[i].position.imag,
            points[i].normal.real,
            points[i].normal.imag,
        )
    for i in range(len(points)):
        collinear, arc = 0, 1
        for j in range(len(points)):
            off = nx[i] * (x[j] - x[i]) + ny[i] * (y[j] - y[i])
            collinear += (abs(off) < COLLINEAR_PX) & (nx[i] * nx[j] + ny[i] * ny[j] > COLLINEAR_COS)
        for way in (-1, 1):
            j = i + way
            while 0 <= j < len(points) and not flags[max(j, j - way)] & STARTS_CONTOUR:
                chord = points[j].position - points[i].position
                if abs(dot(points[i].normal + points[j].normal, chord)) > 0.5 + ARC_SLACK * length(chord):
                    break
                arc, j = arc + 1, j + way
        counts[i] = max(collinear, arc)
    return counts


@kernel
def _packed(points: Table, zoom: float, centre: complex, radius: float, information: Floats, flags: Ints) -> Table:
    packed = np.empty(len(points), MODEL_POINT)
    for k in range(len(points)):
        position, normal = scaled(scaled(points[k].position, zoom) - centre, POSITION_STEPS / radius), points[k].normal
        position = scaled(position, min(POSITION_STEPS / (length(position) + 1), 1.0))
        packed[k].x, packed[k].y = np.rint(position.real), np.rint(position.imag)
        packed[k].nx, packed[k].ny = np.rint(normal.real * NORMAL_STEPS), np.rint(normal.imag * NORMAL_STEPS)
        packed[k].information, packed[k].flags = min(np.rint(information[k] * INFORMATION_STEPS), 255.0), flags[k]
    return packed
