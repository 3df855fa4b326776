"""The edge points that a model keeps on each pyramid level, and how much each of them says."""

from __future__ import annotations

import cv2
import numpy as np

from lineament.geometry.vectors import dot, length, times
from lineament.learn.template import Portrait, rim_flags
from lineament.model.model import (
    INFORMATION_STEPS,
    MOST_POINTS,
    NORMAL_STEPS,
    ON_HOLE,
    ON_RIM,
    POINT,
    POSITION_STEPS,
    RUNGS,
    STARTS_CONTOUR,
)
from lineament.refine.pose import ROUGH_POINTS, centre_on_edges
from lineament.refine.probes import new_bench
from lineament.runtime.arrays import Flags, Floats, Ints, Table, joined
from lineament.runtime.jit import kernel
from lineament.verify.gradient_check import CHECK_POINTS

WORK_POINTS, FINE_POINTS, FINEST_POINTS = 280, 120, 440  # at most: on the work level, on finer ones, and at full size
LEAST_SPACING_PX, FINEST_SPACING_PX = 1.8, 1.2  # of the level
LEAST_CONTOUR_POINTS = 4
LONGEST_OUTLINE_PX = 1600  # of the work level; a texture with more keeps its strongest contours
COLLINEAR_PX, COLLINEAR_COS = 1.0, 0.95
ARC_SLACK = 0.05  # for each pixel of a chord, by which its two normals may fail to mirror each other


def choose_points(portrait: Portrait, header: Table) -> tuple[Table, complex]:
    """The points of all rungs, and the centre that they are measured from. Fills in the header's account of them."""
    work, check = portrait.work_level, portrait.check_level
    at = portrait.contours(work).points["at"][portrait.strong(work)] * (1 << work)
    centre = complex(at.mean(dtype=np.complex128))  # a symmetric part turns about it
    radius = float(abs(at - centre).max()) + (2 << check)
    bench = new_bench()
    rungs, spacing = [np.zeros(0, POINT)] * (work > 0), 0.0  # no fit is refined on a smoothed level 0 but a small one
    for level in range(work > 0, check + 1):
        most = WORK_POINTS if level == work else FINE_POINTS if level < work else ROUGH_POINTS
        points, flags, step, chosen = _sample(portrait, level, most, level == work)
        centre_on_edges(portrait.pyramid.levels[level], points, False, bench)
        information = np.zeros(len(points))
        if level == work:
            spacing = step * (1 << level)
            flags |= rim_flags(portrait, level)[chosen] * np.uint8(ON_RIM) | _on_holes(portrait, points) * np.uint8(
                ON_HOLE
            )
            information = step / np.sqrt(step * _redundancy(points, flags))
        rungs.append(_packed(points, float(1 << level), centre, radius, information, flags))
    points, flags, _, _ = _sample(portrait, 0, FINEST_POINTS, False)
    centre_on_edges(portrait.pyramid.sharp, points, True, bench)
    finest = _packed(points, 1.0, centre, radius, np.zeros(len(points)), flags)[points["strength"] > 0]
    checks = few_of(rungs[check])
    ends = np.cumsum([0, *map(len, rungs), len(checks), len(finest)]).tolist()
    header["rungs"] = ends[:-2] + ends[-3:-2] * (RUNGS - check - 1)
    header["checks"], header["finest"] = ends[-3:-1], ends[-2:]
    header["radius"], header["spacing"], header["threshold"] = radius, spacing, portrait.threshold
    header["check_level"], header["work_level"] = check, work
    header["material"] = np.sign(portrait.tones[1] - portrait.tones[0]) if portrait.tones else 0
    return joined(*rungs, checks, finest), centre


def _sample(portrait: Portrait, level: int, most: int, all_contours: bool) -> tuple[Table, Ints, float, Ints]:
    contours = portrait.contours(level)
    chosen, flags, step = _spread(contours.starts, _learnt(portrait, level), most, all_contours)
    return contours.points.take(chosen), flags, step, chosen


def few_of(points: Table, most: int = CHECK_POINTS) -> Table:
    """Evenly chosen points, in an order that spreads each third of them over the whole model too."""
    count = min(most, len(points))
    order = np.argsort(np.arange(count) % 3, kind="stable")
    return points[order * len(points) // max(count, 1)]


def _on_holes(portrait: Portrait, points: Table) -> Flags:
    """Which work-level points have ground beside them that material closes in."""
    if not portrait.tones:
        return np.zeros(len(points), np.bool_)
    (ground, material), picture = portrait.tones, portrait.pyramid.levels[portrait.work_level]
    middle = (ground + material) / 2
    bare = (picture > middle if ground > material else picture < middle).view(np.uint8)
    cv2.floodFill(bare, None, (0, 0), (2,))
    beside = points["at"] + points["normal"] * (1 if ground > material else -1) + (0.5 + 0.5j)
    return np.asarray(bare[beside.imag.astype(np.intp), beside.real.astype(np.intp)] == 1)


def _learnt(portrait: Portrait, level: int) -> Flags:
    contours, strong = portrait.contours(level), portrait.strong(level)
    longest = LONGEST_OUTLINE_PX * 2.0 ** (portrait.work_level - level)
    if np.count_nonzero(strong) <= longest or portrait.tones:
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
    spacing = max(total / most, FINEST_SPACING_PX if most == FINEST_POINTS else LEAST_SPACING_PX)
    chosen, flags, count = np.empty(MOST_POINTS, np.int64), np.zeros(MOST_POINTS, np.uint8), 0
    due = spacing / 2
    for contour in range(len(starts) - 1):
        first, last, stride, fresh = starts[contour], starts[contour + 1], spacing, True
        if all_contours:  # even a small hole must be able to line up, or to be missed
            stride = (last - first) / max(round((last - first) / spacing), LEAST_CONTOUR_POINTS)
            due = stride / 2
        for k in range(first, last):
            due -= learnt[k]
            fresh |= not learnt[k]
            if due < 0 and count < (MOST_POINTS if all_contours else most):
                chosen[count], flags[count] = k, STARTS_CONTOUR * fresh
                count, due, fresh = count + 1, due + stride, False
    return chosen[:count], flags[:count], spacing


@kernel
def _redundancy(points: Table, flags: Ints) -> Floats:
    """For each point, how many lie on the same straight line or arc. A long line or arc says little for its length."""
    counts = np.ones(len(points))
    x, y, nx, ny = np.empty(len(points)), np.empty(len(points)), np.empty(len(points)), np.empty(len(points))
    for i in range(len(points)):
        x[i], y[i], nx[i], ny[i] = points[i].at.real, points[i].at.imag, points[i].normal.real, points[i].normal.imag
    for i in range(len(points)):
        collinear, arc = 0, 1
        for j in range(len(points)):
            off = nx[i] * (x[j] - x[i]) + ny[i] * (y[j] - y[i])
            collinear += (abs(off) < COLLINEAR_PX) & (nx[i] * nx[j] + ny[i] * ny[j] > COLLINEAR_COS)
        for way in (-1, 1):
            j = i + way
            while 0 <= j < len(points) and not flags[max(j, j - way)] & STARTS_CONTOUR:
                chord = points[j].at - points[i].at
                if abs(dot(points[i].normal + points[j].normal, chord)) > 0.5 + ARC_SLACK * length(chord):
                    break
                arc, j = arc + 1, j + way
        counts[i] = max(collinear, arc)
    return counts


@kernel
def _packed(points: Table, zoom: float, centre: complex, radius: float, information: Floats, flags: Ints) -> Table:
    packed = np.empty(len(points), POINT)
    for k in range(len(points)):
        at, normal = times(times(points[k].at, zoom) - centre, POSITION_STEPS / radius), points[k].normal
        at = times(at, min(POSITION_STEPS / (length(at) + 1), 1.0))
        packed[k].x, packed[k].y = np.rint(at.real), np.rint(at.imag)
        packed[k].nx, packed[k].ny = np.rint(normal.real * NORMAL_STEPS), np.rint(normal.imag * NORMAL_STEPS)
        packed[k].information, packed[k].flags = min(np.rint(information[k] * INFORMATION_STEPS), 255.0), flags[k]
    return packed
