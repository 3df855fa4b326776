"""The orientation graph of each contour, and the features in it (sections 3.2 and 3.3)."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import clamp, cross, dot, scaled
from lineament.runtime.arrays import Floats, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, subroutine

# Lengths are in the pixels of the level, which is also the distance between contour points. Angles are in radians.
MIN_CONTOUR_PX = 10
# Tips and inflections are looked for twice: in a lightly smoothed graph, and in its gentle parts, smoothed more.
SMOOTHINGS_PX = (1.5, 4.0)
MIN_TIPS = (0.06, 0.015)  # curvature
MIN_INFLECTIONS = (0.008, 0.001)  # the change of curvature for each pixel
REACHES_PX = (3, 8)
TIP_PROMINENCE = 1.12  # a tip is this much sharper than the contour one reach to a side of it; a circle has none
GENTLE = 0.1  # curvature that is not passed within a reach
MIN_RAMP_PX = 12  # of an arc or a line
RAMP_ERROR = 0.07
RAMP_STEP_PX = 2  # between the points from which one is grown
SHARED_PX = 2  # that two may have in common
MIN_ARC = 0.008  # curvature; a straighter ramp is a line
_TAPS = np.exp(-0.5 * (np.arange(-10, 11) / np.array(SMOOTHINGS_PX)[:, None]) ** 2)
_TAPS /= _TAPS.sum(1, keepdims=True)


class Kind(IntEnum):
    """Contours are directed, so the two ends of an arc or a line differ."""

    TIP = 0  # its value is the curvature
    PEAK = 1  # the change of curvature
    VALLEY = 2
    ARC_START = 3  # the curvature
    ARC_END = 4
    LINE_START = 5  # the length
    LINE_END = 6


FEATURE = np.dtype(
    [
        ("position", np.complex128),
        ("heading", np.complex128),  # the contour's normal
        ("value", np.float64),  # discriminates between features of one kind
        ("along", np.float64),  # from the start of its contour
        ("kind", np.int32),
        ("first", np.int32),  # its contour's orientations are graph[first:first + size]
        ("size", np.int32),
        ("outer_intensity", np.int32, (2,)),  # the next and the previous feature on its contour, or -1
    ],
    align=True,
)


class Features(NamedTuple):
    table: Table  # in the order of the contours
    graph: Floats  # for each contour point, the smoothed direction of its normal


def find_features(points: Table, chains: Table) -> Features:
    chains = chains[chains["last"] - chains["first"] >= MIN_CONTOUR_PX]
    table, graph = _features(points, chains)
    table = table[np.lexsort((table["along"], table["first"]))]
    numbers = np.arange(len(table))
    firsts, lasts = (table["first"].searchsorted(table["first"], side) for side in ("left", "right"))
    closed = np.isin(table["first"], chains["first"][chains["closed"] > 0])
    table["outer_intensity"][:, 0] = np.where(numbers + 1 < lasts, numbers + 1, np.where(closed, firsts, -1))
    table["outer_intensity"][:, 1] = np.where(numbers > firsts, numbers - 1, np.where(closed, lasts - 1, -1))
    return Features(table, graph)


@subroutine
def _draw_graph(points: Table, chain: Row, raw: Floats, graphs: Floats) -> None:
    """Three laps of the unwrapped, smoothed orientation: of a loop, so that it has no ends; of others, level beyond."""
    size, angle = chain.last - chain.first, 0.0
    before = 1 + 0j
    for k in range(size + 1):
        normal = complex(points[chain.first + k % size].normal)
        angle += math.atan2(cross(before, normal), dot(before, normal))
        raw[size + k], before = angle, normal
    winding = raw[2 * size] - raw[size]
    for k in range(size):
        raw[k] = raw[size + k] - winding if chain.closed else raw[size]
        raw[2 * size + k] = raw[size + k] + winding if chain.closed else raw[2 * size - 1]
    half = _TAPS.shape[1] // 2
    for scale in range(len(_TAPS)):
        for k in range(3 * size):
            total = 0.0
            for tap in range(_TAPS.shape[1] if half <= k < 3 * size - half else 0):
                total += _TAPS[scale, tap] * raw[np.uint64(k + tap - half)]
            graphs[scale, k] = total if half <= k < 3 * size - half else raw[k]


@inline
def _curvature(angles: Floats, k: int) -> float:
    return float(angles[k + 1] - angles[k - 1]) / 2


@inline
def _bends_back(angles: Floats, k: int, least: float) -> bool:
    """Whether the curvature truly changes sign after a point, and does not just die away beside a corner."""
    before, after = _curvature(angles, k - 1), _curvature(angles, k + 2)
    return before * after < 0 and min(abs(before), abs(after)) > least


@subroutine
def _note(feature: Row, points: Table, chain: Row, angles: Floats, place: float, kind: int, value: float) -> None:
    size, whole = chain.last - chain.first, int(place)
    here, ahead = points[chain.first + whole % size].position, points[chain.first + (whole + 1) % size].position
    angle = angles[whole] + (place - whole) * (angles[whole + 1] - angles[whole])
    feature.position, feature.heading = (
        here + scaled(ahead - here, place - whole),
        complex(math.cos(angle), math.sin(angle)),
    )
    feature.kind, feature.value, feature.along = kind, value, place % size
    feature.first, feature.size = chain.first, size


@subroutine
def _ramp(angles: Floats, middle: int, low: int, high: int, longest: int) -> tuple[int, int]:
    """The ends of the straight piece of the graph around a point, grown both ways in turn."""
    first, last = middle - MIN_RAMP_PX // 2, middle + MIN_RAMP_PX // 2
    if first < low or last > high:
        return middle, middle
    slope, level = (angles[last] - angles[first]) / MIN_RAMP_PX, (angles[first] + angles[last] + angles[middle]) / 3
    for k in range(first, last + 1):
        if abs(angles[k] - level - slope * (k - middle)) > RAMP_ERROR:
            return middle, middle
    grown = True
    while grown and last - first < longest:
        inset = (last - first) // 8  # the ends may already be bending away
        slope = (angles[last - inset] - angles[first + inset]) / (last - first - 2 * inset)
        level = angles[first + inset] - slope * (first + inset)
        back = first > low and abs(angles[first - 1] - level - slope * (first - 1)) < RAMP_ERROR
        on = last < high and abs(angles[last + 1] - level - slope * (last + 1)) < RAMP_ERROR
        centre = (first + last) // 2
        grown = (back or on) and abs(angles[centre] - level - slope * centre) < RAMP_ERROR
        first, last = first - (grown and back), last + (grown and on)
    return first, last


@subroutine
def _note_bends(features: Table, points: Table, chain: Row, graphs: Floats, scale: int) -> int:
    """Tips, peaks and valleys. Returns their number."""
    size, count, angles, reach = chain.last - chain.first, 0, graphs[scale], REACHES_PX[scale]
    inset = 0 if chain.closed else reach + 1
    for k in range(size + inset, 2 * size - inset):
        before, here, after = _curvature(angles, k - 1), _curvature(angles, k), _curvature(angles, k + 1)
        beside = min(here * _curvature(angles, k - reach), here * _curvature(angles, k + reach))
        if abs(before) < abs(here) >= max(abs(after), MIN_TIPS[scale]) and here * here > TIP_PROMINENCE * beside:
            kind, value = Kind.TIP.value, here
            shift = clamp(0.5 * (after - before) / (2 * here - before - after), -0.5, 0.5)
        elif (here > 0) != (after > 0) and _bends_back(angles, k, MIN_INFLECTIONS[scale]):
            kind, value, shift = Kind.PEAK.value if here > 0 else Kind.VALLEY.value, after - here, here / (here - after)
        else:
            continue
        sharpest = 0.0
        for near in range(k - reach, k + reach + 1):
            sharpest = max(sharpest, abs(_curvature(graphs[0], near)))
        if scale == 0 or sharpest < GENTLE:
            _note(features[count], points, chain, angles, k + shift, kind, value)
            count += 1
    return count


@subroutine
def _note_ramps(features: Table, points: Table, chain: Row, angles: Floats, ramps: Ints) -> int:
    """The ends of arcs and lines; of those that overlap, the longest is kept. Returns their number."""
    size, count = chain.last - chain.first, 0
    low, high = (1, 3 * size - 2) if chain.closed else (size, 2 * size - 2)
    for k in range(size // RAMP_STEP_PX):
        ramps[k, 0], ramps[k, 1] = _ramp(angles, size + k * RAMP_STEP_PX, low, high, size)
    while True:
        first = last = 0
        for k in range(size // RAMP_STEP_PX):
            if ramps[k, 1] - ramps[k, 0] > last - first:
                first, last = ramps[k, 0], ramps[k, 1]
        if first == last:
            return count
        for k in range(size // RAMP_STEP_PX):
            start, end = ramps[k, 0], ramps[k, 1]
            if (start - first) % size < last - first - SHARED_PX or (first - start) % size < end - start - SHARED_PX:
                ramps[k, 1] = start
        slope = (angles[last] - angles[first]) / (last - first)
        kind = Kind.ARC_START.value if abs(slope) > MIN_ARC else Kind.LINE_START.value
        value = slope if kind == Kind.ARC_START.value else float(last - first)
        for end in range(2):
            _note(features[count], points, chain, angles, float(last if end else first), kind + end, value)
            count += 1


@kernel
def _features(points: Table, chains: Table) -> tuple[Table, Floats]:
    features, count, graph = np.empty(3 * len(points), FEATURE), 0, np.zeros(len(points))
    raw, graphs = np.empty(3 * len(points)), np.empty((len(_TAPS), 3 * len(points)))
    ramps = np.empty((len(points), 2), np.int64)
    for chain in chains:
        _draw_graph(points, chain, raw, graphs)
        for k in range(chain.first, chain.last):
            graph[k] = graphs[0, chain.last - 2 * chain.first + k]
        for scale in range(len(_TAPS)):
            count += _note_bends(features[count:], points, chain, graphs, scale)
        count += _note_ramps(features[count:], points, chain, graphs[0], ramps)
    return features[:count], graph
