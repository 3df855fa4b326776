"""Contours as straight line segments, by Lowe's recursive split with Huet's scale-invariant test (his section 2.4)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import cross, dot, length, scaled
from lineament.runtime.arrays import ComplexArray, Floats, Ints, Table
from lineament.runtime.jit import kernel, subroutine

# The sagitta is a contour's largest distance from its chord. Pixels are those of the chain's pyramid level.
SAGITTA_CHORD_SHARE = 0.07  # A contour is split when its sagitta exceeds this share of its chord.
SAGITTA_SIZE_SHARE = 0.04  # It is also split above this share of the pattern's size, so that long sides hide no notch.
MIN_SAGITTA_PX = 0.5  # A smaller sagitta is noise.
MIN_SEGMENT_SIZE_SHARE = 0.22  # No split makes a segment shorter than this share of the pattern's size.
MIN_SEGMENT_PX = 3  # No split makes a segment shorter than this.
HAIRPIN_FACTOR = 3  # A contour that is this many times as long as its chord is a hairpin or a loop.
MAX_SEGMENTS = 256  # A pattern has at most this many segments, which bounds the work of matching it.

CHAIN = np.dtype(
    [
        ("first", np.int32),  # A chain is points[first:last] of a table of contour points.
        ("last", np.int32),
        ("pattern", np.int32),  # This is the number of the model or object that the chain belongs to.
        ("closed", np.int32),
        ("pixel_size", np.float32),  # One of the chain's pixels is this many full-size pixels wide.
        ("strength", np.float32),  # This is the mean gradient in grey levels per pixel.
        ("mean_normal", np.complex64),  # This is 0 for a loop.
        ("box", np.float32, (4,)),  # This is left, top, right and bottom in the plane, in the chain's pixels.
        ("raw_box", np.float32, (4,)),  # This is the bounding box in the raw frame.
    ]
)


class LineSegments(NamedTuple):
    """These are the line segments of several patterns. Pattern k is `segments[starts[k]:starts[k + 1]]`."""

    segments: ComplexArray  # Each row is a start and an end in full-size pixels, with the light side on its left.
    starts: Ints
    centres: ComplexArray  # This is the centroid of each pattern's contours.
    sizes: Floats  # This is the RMS distance of each pattern's contours from their centroid.
    lengths: Floats  # This is the total length of each pattern's contours.


def line_segments_of(segments: ComplexArray) -> LineSegments:
    """Return one pattern that consists of the given segments, with its centroid, size and length."""
    lengths, middles = abs(segments[:, 1] - segments[:, 0]) + 1e-9, segments.mean(1)
    centre = middles @ lengths / lengths.sum()
    size = np.sqrt((abs(middles - centre) ** 2 + lengths**2 / 12) @ lengths / lengths.sum())
    measures = (np.array([value]) for value in (complex(centre), float(size), float(lengths.sum())))
    return LineSegments(segments.astype(np.complex64), np.array([0, len(segments)]), *measures)


@subroutine
def _farthest_point(path: ComplexArray, count: int, origin: complex) -> int:
    """Return the index of the one of a path's first `count` points that lies farthest from `origin`."""
    farthest = 0
    max_squared = 0.0
    for k in range(count):
        squared = dot(path[k] - origin, path[k] - origin)
        if squared > max_squared:
            farthest, max_squared = k, squared
    return farthest


@subroutine
def _split_point(path: ComplexArray, first: int, last: int, pattern_size: float) -> int:
    """Return the index at which the path between two of its points must be split, or -1 if it is straight enough."""
    chord = path[last] - path[first]
    chord_length = length(chord)
    min_points = max(int(MIN_SEGMENT_SIZE_SHARE * pattern_size + 0.5), MIN_SEGMENT_PX)
    # A hairpin's tip lies on the line of its short chord, and a loop has no chord at all.
    use_chord = HAIRPIN_FACTOR * chord_length > last - first
    farthest = -1
    sagitta = 0.0
    for k in range(first + min_points, last - min_points + 1):
        offset = path[k] - path[first]
        distance = abs(cross(chord, offset)) / chord_length if use_chord else length(offset)
        if distance > sagitta:
            farthest, sagitta = k, distance
    max_sagitta = max(min(SAGITTA_CHORD_SHARE * chord_length, SAGITTA_SIZE_SHARE * pattern_size), MIN_SAGITTA_PX)
    return farthest if sagitta > max_sagitta else -1


@subroutine
def _measure_patterns(points: Table, chains: Table, centres: ComplexArray, sizes: Floats, lengths: Floats) -> None:
    """Fill in the centroid, RMS radius and length of each pattern. The three arrays must start as zeros."""
    end = 0
    for pattern in range(len(centres)):
        first_moment = 0j
        second_moment = 0.0
        while end < len(chains) and chains[end].pattern == pattern:
            chain = chains[end]
            end += 1
            position_sum = 0j
            square_sum = 0.0
            for k in range(chain.first, chain.last):
                position = scaled(complex(points[k].position), chain.pixel_size)
                position_sum += position
                square_sum += dot(position, position)
            first_moment += scaled(position_sum, chain.pixel_size)
            second_moment += square_sum * chain.pixel_size
            lengths[pattern] += (chain.last - chain.first) * chain.pixel_size
        centres[pattern] = centre = scaled(first_moment, 1 / max(lengths[pattern], 1.0))
        sizes[pattern] = max(second_moment / max(lengths[pattern], 1.0) - dot(centre, centre), 0.0) ** 0.5


@kernel
def _polygonise(
    points: Table, chains: Table, patterns: int, max_size_px: float
) -> tuple[ComplexArray, Ints, ComplexArray, Floats, Floats]:
    """Split each chain recursively, and return the arrays of the record that `polygonise` returns."""
    centres, sizes, lengths = np.zeros(patterns, np.complex128), np.zeros(patterns), np.zeros(patterns)
    _measure_patterns(points, chains, centres, sizes, lengths)
    max_segments = longest = 0
    for chain in chains:
        max_segments += (chain.last - chain.first) // MIN_SEGMENT_PX
        longest = max(longest, chain.last - chain.first)
    segments = np.empty((max_segments, 2), np.complex64)
    starts = np.empty(patterns + 1, np.int64)
    path = np.empty(2 * longest + 1, np.complex128)  # This holds a chain twice, so that a loop can start anywhere.
    ends = np.empty(longest + 1, np.int64)  # This stack holds the ends of the pieces that are still to be tested.
    count = next_chain = starts[0] = 0
    for pattern in range(patterns):
        while next_chain < len(chains) and chains[next_chain].pattern == pattern:
            chain = chains[next_chain]
            next_chain += 1
            size = chain.last - chain.first
            pattern_size = min(sizes[pattern], max_size_px) / chain.pixel_size
            for k in range(size):
                path[k] = path[k + size] = points[chain.first + k].position
            # A loop is opened at a point that rotates with its pattern.
            first = _farthest_point(path, size, scaled(centres[pattern], 1 / chain.pixel_size)) if chain.closed else 0
            ends[0] = first + size - 1 + chain.closed
            depth = int(size > MIN_SEGMENT_PX)
            segment_start = -1
            while depth and count - starts[pattern] < MAX_SEGMENTS:
                last = ends[depth - 1]
                split = _split_point(path, first, last, pattern_size)
                if split >= 0:
                    ends[depth] = split
                    depth += 1
                    continue
                # A piece that continues the last segment in a straight line only extends that segment.
                if segment_start < 0 or _split_point(path, segment_start, last, pattern_size) >= 0:
                    segments[count, 0] = scaled(path[first], chain.pixel_size)
                    segment_start = first
                    count += 1
                segments[count - 1, 1] = scaled(path[last], chain.pixel_size)
                first = last
                depth -= 1
        starts[pattern + 1] = count
    return segments[:count], starts, centres, sizes, lengths


def polygonise(points: Table, chains: Table, patterns: int, max_size_px: float = np.inf) -> LineSegments:
    """Return the line segments of some chains, which must come in the order of their patterns.

    A pattern over `max_size_px` is split as finely as one of that size, because it is several parts that touch.
    A loop too small to be split becomes a segment of no length, which still marks its position in a graph.
    """
    return LineSegments(*_polygonise(points, chains, patterns, max_size_px))
