"""Contours as straight line segments, by Lowe's recursive split with Huet's scale-invariant test (his section 2.4)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import cross, dot, length, scaled
from lineament.runtime.arrays import ComplexArray, Floats, Ints, Table
from lineament.runtime.jit import kernel, subroutine

SAGITTA_SHARE = 0.07  # of a chord's length: a contour that strays farther from it is split
SAGITTA_SIZE = 0.04  # of the pattern's size: so is one that strays farther than this, or a long side would hide a notch
MIN_SAGITTA_PX = 0.5  # of the level; less is noise
MIN_SEGMENT_SIZE, MIN_SEGMENT_PX = 0.22, 3  # of the pattern's size, and of the level
MAX_SEGMENTS = 256  # of one pattern, which bounds the work of matching it

CHAIN = np.dtype(
    [
        ("first", np.int32),  # it is points[first:last] of a table of contour points
        ("last", np.int32),
        ("pattern", np.int32),  # the model or object that it belongs to
        ("closed", np.int32),
        ("pixel_size", np.float32),  # full-size pixels for each of its own
        ("strength", np.float32),  # grey levels a pixel
        ("mean_normal", np.complex64),  # the mean of its normals, which is 0 for a loop
        ("box", np.float32, (4,)),  # left, top, right, bottom, in its own pixels
        ("raw_box", np.float32, (4,)),  # the same in the raw frame
    ]
)


class Lines(NamedTuple):
    """Line patterns. Pattern k is `segments[starts[k]:starts[k + 1]]`."""

    segments: ComplexArray  # (n, 2): each from its start to its end, in full-size pixels, light on its left
    starts: Ints
    centres: ComplexArray  # of each pattern's contours
    sizes: Floats  # their RMS distance from there
    lengths: Floats  # and their length


def lines_of(segments: ComplexArray) -> Lines:
    """One pattern of the given segments."""
    lengths, middles = abs(segments[:, 1] - segments[:, 0]) + 1e-9, segments.mean(1)
    centre = middles @ lengths / lengths.sum()
    size = np.sqrt((abs(middles - centre) ** 2 + lengths**2 / 12) @ lengths / lengths.sum())
    measures = (np.array([value]) for value in (complex(centre), float(size), float(lengths.sum())))
    return Lines(segments.astype(np.complex64), np.array([0, len(segments)]), *measures)


@subroutine
def _farthest(path: ComplexArray, count: int, origin: complex) -> int:
    best, most = 0, 0.0
    for k in range(count):
        distance = dot(path[k] - origin, path[k] - origin)
        if distance > most:
            best, most = k, distance
    return best


@subroutine
def _corner(path: ComplexArray, first: int, last: int, size: float) -> int:
    """Where the path between two of its points must be split, or -1."""
    chord, best, most = path[last] - path[first], -1, 0.0
    span, least = length(chord), max(int(MIN_SEGMENT_SIZE * size + 0.5), MIN_SEGMENT_PX)
    for k in range(first + least, last - least + 1):
        arm = path[k] - path[first]
        # A hairpin's tip lies on the line of its short chord, and a loop has no chord at all.
        off = abs(cross(chord, arm)) / span if 3 * span > last - first else length(arm)
        if off > most:
            best, most = k, off
    return best if most > max(min(SAGITTA_SHARE * span, SAGITTA_SIZE * size), MIN_SAGITTA_PX) else -1


@kernel
def _polygonise(
    points: Table, chains: Table, patterns: int, largest: float
) -> tuple[ComplexArray, Ints, ComplexArray, Floats, Floats]:
    centres, sizes, lengths = np.zeros(patterns, np.complex128), np.zeros(patterns), np.zeros(patterns)
    room = longest = 0
    for chain in chains:
        total, squares, size = 0j, 0.0, chain.last - chain.first
        for k in range(chain.first, chain.last):
            position = scaled(complex(points[k].position), chain.pixel_size)
            total, squares = total + position, squares + dot(position, position)
        centres[chain.pattern] += scaled(total, chain.pixel_size)
        sizes[chain.pattern] += squares * chain.pixel_size
        lengths[chain.pattern] += size * chain.pixel_size
        room, longest = room + size // MIN_SEGMENT_PX, max(longest, size)
    segments, starts = np.empty((room, 2), np.complex64), np.empty(patterns + 1, np.int64)
    path, ends = np.empty(2 * longest + 1, np.complex128), np.empty(longest + 1, np.int64)
    count = number = starts[0] = 0
    for pattern in range(patterns):
        centres[pattern] = centre = scaled(centres[pattern], 1 / max(lengths[pattern], 1.0))
        sizes[pattern] = max(sizes[pattern] / max(lengths[pattern], 1.0) - dot(centre, centre), 0.0) ** 0.5
        while number < len(chains) and chains[number].pattern == pattern:
            chain, number = chains[number], number + 1
            size, zoom, scale = (
                chain.last - chain.first,
                chain.pixel_size,
                min(sizes[pattern], largest) / chain.pixel_size,
            )
            for k in range(size):
                path[k] = path[k + size] = points[chain.first + k].position
            # A loop is opened at a point that turns with its pattern.
            first = _farthest(path, size, scaled(centre, 1 / zoom)) if chain.closed else 0
            ends[0], depth, kept = first + size - 1 + chain.closed, int(size > MIN_SEGMENT_PX), -1
            while depth and count - starts[pattern] < MAX_SEGMENTS:
                last = ends[depth - 1]
                corner = _corner(path, first, last, scale)
                if corner >= 0:
                    ends[depth], depth = corner, depth + 1
                    continue
                if kept < 0 or _corner(path, kept, last, scale) >= 0:  # else the two are one side
                    segments[count, 0], kept, count = scaled(path[first], zoom), first, count + 1
                segments[count - 1, 1], first, depth = scaled(path[last], zoom), last, depth - 1
        starts[pattern + 1] = count
    return segments[:count], starts, centres, sizes, lengths


def polygonise(points: Table, chains: Table, patterns: int, largest: float = np.inf) -> Lines:
    """The line segments of stretches of contour, which come in the order of their patterns.

    A pattern whose size is over `largest` is cut as finely as one of that size, for it is several parts that touch.
    A loop too small to be split becomes a segment of no length, which still marks its place in a graph.
    """
    return Lines(*_polygonise(points, chains, patterns, largest))
