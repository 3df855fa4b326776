"""Computes each contour's orientation graph, and finds the features in it (sections 3.2 and 3.3).

The graph is the contour's direction against its arc length. A tip is a maximum of curvature. Peaks and valleys of the
graph are inflections of the contour. A ramp is a straight run of the graph, so it is an arc or a line of the contour.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import clamp, cross, dot, scaled
from lineament.runtime.arrays import Floats, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, subroutine

# Lengths are in pixels of the level, which is also the spacing of contour points. Curvatures are in radians per pixel.
MIN_CONTOUR_PX = 10  # A shorter chain gets no features.
# Tips and inflections are looked for twice: in a lightly smoothed graph, and in its gentle parts, smoothed more.
# The pairs below hold one value for each of these two scales.
SMOOTHINGS_PX = (1.5, 4.0)  # These are the standard deviations of the Gaussian smoothing.
MIN_TIP_CURVATURES = (0.06, 0.015)  # A tip has at least this curvature.
MIN_INFLECTION_CURVATURES = (0.008, 0.001)  # The curvature exceeds this on both sides of an inflection.
NEIGHBOURHOODS_PX = (3, 8)  # A feature's neighbourhood extends this far to each side.
TIP_PROMINENCE = 1.12  # A tip is this many times as sharp as one end of its neighbourhood, so a circle has no tip.
MAX_GENTLE_CURVATURE = 0.1  # The coarse scale is used only where the whole neighbourhood curves less than this.
MIN_RAMP_PX = 12  # An arc or a line is at least this long.
RAMP_TOLERANCE_RAD = 0.07  # The graph deviates from a ramp by no more than this.
RAMP_STEP_PX = 2  # Ramps are grown from points that lie this far apart.
RAMP_OVERLAP_PX = 2  # Two ramps may overlap by this much.
MIN_ARC_CURVATURE = 0.008  # A straighter ramp is a line.
_GAUSSIAN_TAPS = np.exp(-0.5 * (np.arange(-10, 11) / np.array(SMOOTHINGS_PX)[:, None]) ** 2)
_GAUSSIAN_TAPS /= _GAUSSIAN_TAPS.sum(1, keepdims=True)


class FeatureKind(IntEnum):
    """The kinds of feature. Contours are directed, so the two ends of an arc or a line differ."""

    TIP = 0  # A tip's value is its curvature.
    PEAK = 1  # The value of a peak or a valley is its change of curvature.
    VALLEY = 2
    ARC_START = 3  # An arc's value is its curvature.
    ARC_END = 4
    LINE_START = 5  # A line's value is its length.
    LINE_END = 6


FEATURE = np.dtype(
    [
        ("position", np.complex128),
        ("heading", np.complex128),  # This is the contour's unit normal.
        ("value", np.float64),  # This discriminates between features of one kind. See `FeatureKind`.
        ("arc_length", np.float64),  # This is the distance from the start of the feature's contour.
        ("kind", np.int32),
        ("first", np.int32),  # The contour's orientations are `graph[first : first + size]`.
        ("size", np.int32),
        ("neighbours", np.int32, (2,)),  # These are the next and the previous feature on the contour, or -1.
    ],
    align=True,
)


class Features(NamedTuple):
    """The features of a model or a frame, and the orientation graph in which they were found."""

    table: Table  # These are `FEATURE` rows, in the order of the contours.
    graph: Floats  # This is the smoothed direction of each contour point's normal, in radians.


def find_features(points: Table, chains: Table) -> Features:
    """Return the features of the chains, each linked to its neighbours on its contour."""
    chains = chains[chains["last"] - chains["first"] >= MIN_CONTOUR_PX]
    table, graph = _find_unsorted(points, chains)
    table = table[np.lexsort((table["arc_length"], table["first"]))]
    numbers = np.arange(len(table))
    firsts, lasts = (table["first"].searchsorted(table["first"], side) for side in ("left", "right"))
    closed = np.isin(table["first"], chains["first"][chains["closed"] > 0])
    table["neighbours"][:, 0] = np.where(numbers + 1 < lasts, numbers + 1, np.where(closed, firsts, -1))
    table["neighbours"][:, 1] = np.where(numbers > firsts, numbers - 1, np.where(closed, lasts - 1, -1))
    return Features(table, graph)


@subroutine
def _compute_graphs(points: Table, chain: Row, raw: Floats, graphs: Floats) -> None:
    """Write a chain's unwrapped orientation into `raw`, and smooth it at each scale into `graphs`.

    The chain is the middle one of three laps. A loop repeats in the other two, and an open chain stays constant there.
    """
    size = chain.last - chain.first
    angle = 0.0
    previous = 1 + 0j
    for k in range(size + 1):
        normal = complex(points[chain.first + k % size].normal)
        angle += math.atan2(cross(previous, normal), dot(previous, normal))
        raw[size + k] = angle
        previous = normal
    winding = raw[2 * size] - raw[size]
    for k in range(size):
        raw[k] = raw[size + k] - winding if chain.closed else raw[size]
        raw[2 * size + k] = raw[size + k] + winding if chain.closed else raw[2 * size - 1]
    half = _GAUSSIAN_TAPS.shape[1] // 2
    for scale in range(len(_GAUSSIAN_TAPS)):
        for k in range(3 * size):
            if half <= k < 3 * size - half:
                total = 0.0
                for tap in range(_GAUSSIAN_TAPS.shape[1]):
                    total += _GAUSSIAN_TAPS[scale, tap] * raw[np.uint64(k + tap - half)]
                graphs[scale, k] = total
            else:
                graphs[scale, k] = raw[k]


@inline
def _curvature(angles: Floats, k: int) -> float:
    """Return the slope of the orientation graph at point k, by central differences."""
    return float(angles[k + 1] - angles[k - 1]) / 2


@inline
def _is_inflection(angles: Floats, k: int, min_curvature: float) -> bool:
    """Return whether the curvature truly changes sign after point k, and does not just die away beside a corner."""
    before, after = _curvature(angles, k - 1), _curvature(angles, k + 2)
    return before * after < 0 and min(abs(before), abs(after)) > min_curvature


@subroutine
def _set_feature(feature: Row, points: Table, chain: Row, angles: Floats, at: float, kind: int, value: float) -> None:
    """Fill in a feature, interpolating its position and direction at the fractional index `at` of the graph."""
    size = chain.last - chain.first
    index = int(at)
    fraction = at - index
    here, ahead = points[chain.first + index % size].position, points[chain.first + (index + 1) % size].position
    angle = angles[index] + fraction * (angles[index + 1] - angles[index])
    feature.position = here + scaled(ahead - here, fraction)
    feature.heading = complex(math.cos(angle), math.sin(angle))
    feature.kind, feature.value = kind, value
    feature.arc_length = at % size
    feature.first, feature.size = chain.first, size


@subroutine
def _grow_ramp(angles: Floats, middle: int, low: int, high: int, max_length: int) -> tuple[int, int]:
    """Return the ends of the straight run of the graph around `middle`, within `low` and `high`. It may be empty."""
    first, last = middle - MIN_RAMP_PX // 2, middle + MIN_RAMP_PX // 2
    if first < low or last > high:
        return middle, middle
    slope = (angles[last] - angles[first]) / MIN_RAMP_PX
    middle_angle = (angles[first] + angles[last] + angles[middle]) / 3
    for k in range(first, last + 1):
        if abs(angles[k] - middle_angle - slope * (k - middle)) > RAMP_TOLERANCE_RAD:
            return middle, middle
    grown = True
    while grown and last - first < max_length:
        inset = (last - first) // 8  # The ends may already be bending away.
        slope = (angles[last - inset] - angles[first + inset]) / (last - first - 2 * inset)
        intercept = angles[first + inset] - slope * (first + inset)
        fits_before = first > low and abs(angles[first - 1] - intercept - slope * (first - 1)) < RAMP_TOLERANCE_RAD
        fits_after = last < high and abs(angles[last + 1] - intercept - slope * (last + 1)) < RAMP_TOLERANCE_RAD
        centre = (first + last) // 2
        grown = (fits_before or fits_after) and abs(angles[centre] - intercept - slope * centre) < RAMP_TOLERANCE_RAD
        first, last = first - (grown and fits_before), last + (grown and fits_after)
    return first, last


@subroutine
def _add_tips_and_inflections(features: Table, points: Table, chain: Row, graphs: Floats, scale: int) -> int:
    """Write a chain's tips, peaks and valleys at one scale into `features`, and return their number."""
    size = chain.last - chain.first
    angles, reach = graphs[scale], NEIGHBOURHOODS_PX[scale]
    inset = 0 if chain.closed else reach + 1
    count = 0
    for k in range(size + inset, 2 * size - inset):
        before, here, after = _curvature(angles, k - 1), _curvature(angles, k), _curvature(angles, k + 1)
        flank_product = min(here * _curvature(angles, k - reach), here * _curvature(angles, k + reach))
        is_maximum = abs(before) < abs(here) >= max(abs(after), MIN_TIP_CURVATURES[scale])
        if is_maximum and here * here > TIP_PROMINENCE * flank_product:
            kind, value = FeatureKind.TIP.value, here
            shift = clamp(0.5 * (after - before) / (2 * here - before - after), -0.5, 0.5)
        elif (here > 0) != (after > 0) and _is_inflection(angles, k, MIN_INFLECTION_CURVATURES[scale]):
            kind = FeatureKind.PEAK.value if here > 0 else FeatureKind.VALLEY.value
            value = after - here
            shift = here / (here - after)
        else:
            continue
        sharpest = 0.0
        for near in range(k - reach, k + reach + 1):
            sharpest = max(sharpest, abs(_curvature(graphs[0], near)))
        if scale == 0 or sharpest < MAX_GENTLE_CURVATURE:
            _set_feature(features[count], points, chain, angles, k + shift, kind, value)
            count += 1
    return count


@subroutine
def _add_arcs_and_lines(features: Table, points: Table, chain: Row, angles: Floats, ramps: Ints) -> int:
    """Write the ends of a chain's arcs and lines, and return their number. Of overlapping ramps the longest stays."""
    size, count = chain.last - chain.first, 0
    low, high = (1, 3 * size - 2) if chain.closed else (size, 2 * size - 2)
    for k in range(size // RAMP_STEP_PX):
        ramps[k, 0], ramps[k, 1] = _grow_ramp(angles, size + k * RAMP_STEP_PX, low, high, size)
    while True:
        first = last = 0
        for k in range(size // RAMP_STEP_PX):
            if ramps[k, 1] - ramps[k, 0] > last - first:
                first, last = ramps[k, 0], ramps[k, 1]
        if first == last:
            return count
        for k in range(size // RAMP_STEP_PX):
            start, end = ramps[k, 0], ramps[k, 1]
            starts_in_longest = (start - first) % size < last - first - RAMP_OVERLAP_PX
            if starts_in_longest or (first - start) % size < end - start - RAMP_OVERLAP_PX:
                ramps[k, 1] = start
        slope = (angles[last] - angles[first]) / (last - first)
        kind = FeatureKind.ARC_START.value if abs(slope) > MIN_ARC_CURVATURE else FeatureKind.LINE_START.value
        value = slope if kind == FeatureKind.ARC_START.value else float(last - first)
        for end in range(2):
            _set_feature(features[count], points, chain, angles, float(last if end else first), kind + end, value)
            count += 1


@kernel
def _find_unsorted(points: Table, chains: Table) -> tuple[Table, Floats]:
    """Return the features of all chains, not yet sorted or linked, and the lightly smoothed orientation graph."""
    features = np.empty(3 * len(points), FEATURE)
    count = 0
    graph = np.zeros(len(points))
    raw = np.empty(3 * len(points))
    graphs = np.empty((len(_GAUSSIAN_TAPS), 3 * len(points)))
    ramps = np.empty((len(points), 2), np.int64)
    for chain in chains:
        _compute_graphs(points, chain, raw, graphs)
        for k in range(chain.first, chain.last):
            graph[k] = graphs[0, chain.last - 2 * chain.first + k]
        for scale in range(len(_GAUSSIAN_TAPS)):
            count += _add_tips_and_inflections(features[count:], points, chain, graphs, scale)
        count += _add_arcs_and_lines(features[count:], points, chain, graphs[0], ramps)
    return features[:count], graph
