"""Reading greys, measuring edges finely, and fitting. Places are complex numbers in the plane."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.arrays import Floats, Grey, Ints, Places, Table
from lineament.extract.plane import Plane
from lineament.extract.sampling import carried, dot, grey_at, is_inside, local_frame, times
from lineament.jit import inline, kernel
from lineament.lanes import LANES, lanes_of, where
from lineament.memory import load, store

EDGE = np.dtype(
    [
        ("offset", "f8"),  # px along the normal
        ("strength", "f8"),  # grey levels a pixel; 0 when there is no edge
        ("spread", "f8"),  # px²: the variance of the edge's blur
    ]
)
FILTER_SPREAD = 1.0  # px²: what the gradient's own filter adds to a blur, as judged by the curve of its peak
STRAY_WEIGHT = 0.65  # of an edge that is not near
SWAPPED_WEIGHT = 0.5  # of an edge whose light and dark are swapped, as over a changing ground
HALVING_PX = 60.0  # an edge this far off counts half, so that the nearer of two equals wins
SHADOW_SLOPE = 0.3  # of an edge's gradient: anything steeper 3 px away is another edge
SHADOW_GAIN = 1.5  # the fitted Gaussian has itself absorbed about a third of such a slope
FIT_STEPS, SETTLED_PX = 20, 0.003


class Search(NamedTuple):
    """How to choose among the edges along a normal."""

    reach: float  # px to each side
    near: float  # px: an edge beyond this has to be clearly stronger than one within
    sign: float  # 1 when the ground is brighter than the material, else -1


@kernel
def tones(frame: Grey, plane: Plane, places: Places, margin: float, width: float) -> Floats:
    """The grey at each place, over a square of about that width, or NaN within `margin` px of the frame's border."""
    points, found = np.zeros(len(places) + LANES, np.complex64), np.empty(len(places) + LANES, np.float32)
    for index in range(len(places)):
        points[index] = places[index]
    for first in range(0, len(places), LANES):
        at = load(points, first)
        if plane.to_frame.shape[0]:
            at = local_frame(plane, at)[0]
        grey = lanes_of(0.0)
        for corner in range(4 if width else 1):
            grey += grey_at(frame, at + complex(corner // 2 - 0.5, corner % 2 - 0.5) * (width / 2))
        store(found, first, where(is_inside(frame, at, margin), grey * (0.25 if width else 1.0), np.nan))
    return found[: len(places)]


@inline
def _shadow_pull(slope: Floats, peak: int, fraction: float, spread: float) -> float:
    """How far a slope of grey on one side of an edge, such as a shadow's, has drawn the peak towards itself."""
    outer = slope[peak + 3] / slope[peak] - math.exp((6 * fraction - 9) / (2 * spread))
    inner = slope[peak - 3] / slope[peak] - math.exp((-6 * fraction - 9) / (2 * spread))
    if max(abs(outer), abs(inner)) > SHADOW_SLOPE:
        return 0.0
    return float(SHADOW_GAIN * (outer - inner) * math.sqrt(spread / math.tau))


@kernel
def find_edges(frame: Grey, plane: Plane, places: Places, normals: Places, search: Search, edges: Table) -> None:
    """Fill in the most believable edge along each normal, as the peak of a Gaussian through its gradients."""
    first = -int(search.reach + 0.5) - 5
    count = 1 - 2 * first
    profile, slope = np.empty(count), np.empty(count)
    for index in range(len(places)):
        at, right, down = local_frame(plane, places[index])
        along = carried(normals[index], right, down)
        for k in range(count):
            profile[k] = grey_at(frame, at + times(along, first + k))
        for k in range(2, count - 2):
            slope[k] = (2 * (profile[k + 1] - profile[k - 1]) + profile[k + 2] - profile[k - 2]) * search.sign / 8
        edge, best, peak = edges[index], 0.0, 0
        edge.offset = edge.strength = edge.spread = 0.0
        for k in range(5, count - 5):
            strength = abs(slope[k])
            if strength <= best:
                continue
            side = 1.0 if slope[k] > 0 else -1.0
            before, after = side * slope[k - 1], side * slope[k + 1]
            if before >= strength or after > strength:
                continue
            rise, fall = math.log(max(before / strength, 0.02)), math.log(max(after / strength, 0.02))
            spread = -1 / (rise + fall)
            offset = first + k + (fall - rise) * spread / 2
            if abs(offset) <= search.near:
                score = strength if side > 0 else strength * SWAPPED_WEIGHT
            else:
                score = strength * STRAY_WEIGHT if side > 0 else 0.0
            score /= 1 + abs(offset) / HALVING_PX
            if score > best:
                best, peak = score, k
                edge.offset, edge.strength, edge.spread = offset, strength, spread - FILTER_SPREAD
        if best > 0:
            edge.offset -= _shadow_pull(slope, peak, edge.offset - first - peak, edge.spread + FILTER_SPREAD)


@kernel
def fit(rows: Floats, offsets: Floats, weights: Floats, widest: float, narrowest: float) -> Floats:
    """The amounts of some motions that explain most of the offsets. A row holds what one of each adds to its offset.

    The weights (Geman-McClure) narrow until strays count for nothing.
    """
    size = rows.shape[1]
    motion, sums = np.zeros(size), np.empty((size, size + 1))
    for step in range(FIT_STEPS):
        width = max(narrowest, widest * 0.6**step)
        for i in range(size):
            for j in range(size + 1):
                sums[i, j] = 1e-3 if i == j else 0.0  # holds still what the outline leaves free: a disc's turn
        for index in range(len(rows)):
            rest = offsets[index]
            for i in range(size):
                rest -= motion[i] * rows[index, i]
            weight = weights[index] / (1 + (rest / width) ** 2) ** 2
            for i in range(size):
                for j in range(size):
                    sums[i, j] += weight * rows[index, i] * rows[index, j]
                sums[i, size] += weight * rows[index, i] * rest
        for i in range(size):  # Gauss-Jordan: np.linalg would add seconds of compiling
            for k in range(size):
                factor = sums[k, i] / sums[i, i] if k != i else 0.0
                for j in range(size + 1):
                    sums[k, j] -= factor * sums[i, j]
        moved = 0.0
        for i in range(size):
            motion[i] += sums[i, size] / sums[i, i]
            moved = max(moved, abs(sums[i, size] / sums[i, i]))
        if width == narrowest and moved < SETTLED_PX:
            break
    return motion


@kernel
def nearest(points: Places, others: Places) -> tuple[Ints, Floats]:
    """Which of the others lies nearest to each point, and how far; infinitely far when there are none."""
    found, squares = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    for index in range(len(points)):
        for other in range(len(others)):
            gap = others[other] - points[index]
            if dot(gap, gap) < squares[index]:
                found[index], squares[index] = other, dot(gap, gap)
    return found, np.sqrt(squares)


def motions(arms: Places, normals: Places) -> Floats:
    """Rows for `fit`: a shift right and down, a turn in radians about the arms' zero, and an even growth."""
    rows = np.ones((len(arms), 4))
    rows[:, 0], rows[:, 1], rows[:, 2] = normals.real, normals.imag, (arms.conj() * normals).imag
    return rows
