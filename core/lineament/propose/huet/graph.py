"""Turns line patterns into graphs, whose edge attributes are invariant to shift, rotation and scale (chapter 2)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.segments import LineSegments
from lineament.geometry.vectors import cross, dot
from lineament.runtime.arrays import ComplexArray, Floats, Ints
from lineament.runtime.jit import kernel

NEIGHBOURS = 6  # Each segment is joined to this many of its nearest segments.
PARALLEL_SINE = 1e-5  # Two segments are parallel when the sine of their angle is smaller than this.
ABSENT_POSITION = 1e4  # An edge that a node lacks gets this relative position, which is far from every real one.


class Graphs(NamedTuple):
    """The graphs of several patterns, with one node for each segment. The arrays have the shape (edges, nodes)."""

    lines: LineSegments
    neighbours: Ints  # These are node numbers within the node's own pattern, or -1 for no edge.
    angles: Floats  # These are the directed relative angles, from -π to π.
    positions: Floats  # These are the directed relative positions, from 0 to 1.

    def pattern(self, number: int) -> Graphs:
        """Return the graph of one pattern."""
        first, last = self.lines.starts[number : number + 2].tolist()
        segments, _, centres, sizes, lengths = self.lines
        one = slice(number, number + 1)
        lines = LineSegments(segments[first:last], np.array([0, last - first]), centres[one], sizes[one], lengths[one])
        nodes = np.s_[:, first:last]
        return Graphs(lines, self.neighbours[nodes].copy(), self.angles[nodes].copy(), self.positions[nodes].copy())

    def mirrored(self) -> Graphs:
        """Return the graphs of the patterns with x negated."""
        lines = self.lines._replace(segments=-self.lines.segments[:, ::-1].conj(), centres=-self.lines.centres.conj())
        return Graphs(lines, self.neighbours, -self.angles, self.positions)

    @property
    def degrees(self) -> Ints:
        """The number of edges of each node."""
        return np.asarray((self.neighbours >= 0).sum(0))


def nearest_graphs(lines: LineSegments, order: int = NEIGHBOURS) -> Graphs:
    """Return the graphs in which each segment is joined to the `order` segments with the nearest midpoints."""
    neighbours = _nearest_neighbours(lines.segments, lines.starts, order)
    return Graphs(lines, neighbours, *_edge_attributes(lines.segments, lines.starts, neighbours))


def complete_graphs(lines: LineSegments) -> Graphs:
    """Return the ungated graphs, in which each segment is joined to all others of its pattern."""
    return nearest_graphs(lines, max(int(np.diff(lines.starts).max(initial=0)) - 1, 1))


def delaunay_graphs(lines: LineSegments) -> Graphs:
    """Return the graphs in which segments are joined by the Delaunay triangulation of their midpoints."""
    from scipy.spatial import Delaunay  # It is slow to import, and only the study needs it.

    adjacency: list[Ints] = []
    for midpoints in np.split(lines.segments.mean(1), lines.starts[1:-1]):
        if len(midpoints) < 4:
            adjacency += [np.delete(np.arange(len(midpoints)), node) for node in range(len(midpoints))]
        else:  # The QJ option perturbs the input, so that collinear midpoints are no error.
            triangulation = Delaunay(np.c_[midpoints.real, midpoints.imag], qhull_options="QJ")
            firsts, others = triangulation.vertex_neighbor_vertices
            adjacency += np.split(others, firsts[1:-1])
    neighbours = np.full((max([1, *map(len, adjacency)]), len(adjacency)), -1, np.int32)
    for node, joined in enumerate(adjacency):
        neighbours[: len(joined), node] = joined
    return Graphs(lines, neighbours, *_edge_attributes(lines.segments, lines.starts, neighbours))


@kernel
def _nearest_neighbours(segments: ComplexArray, starts: Ints, order: int) -> Ints:
    """Return for each segment the `order` segments of its pattern with the nearest midpoints, the nearest first."""
    neighbours, distances = np.empty((order, len(segments)), np.int32), np.empty(order)
    for pattern in range(len(starts) - 1):
        first, count = starts[pattern], starts[pattern + 1] - starts[pattern]
        for node in range(first, first + count):
            for edge in range(order):
                neighbours[edge, node], distances[edge] = -1, math.inf
            doubled_midpoint = segments[node, 0] + segments[node, 1]
            for step in range(1, count):  # Go outwards along the contour, where the nearest mostly are.
                other = node - first + ((step + 1) >> 1 if step & 1 else count - (step >> 1))
                other -= count if other >= count else 0
                offset = segments[first + other, 0] + segments[first + other, 1] - doubled_midpoint
                distance = dot(offset, offset)
                edge = order - 1
                if distance < distances[edge]:
                    while edge and distances[edge - 1] > distance:
                        neighbours[edge, node], distances[edge] = neighbours[edge - 1, node], distances[edge - 1]
                        edge -= 1
                    neighbours[edge, node], distances[edge] = other, distance
    return neighbours


@kernel
def _edge_attributes(segments: ComplexArray, starts: Ints, neighbours: Ints) -> tuple[Floats, Floats]:
    """Return the directed relative angle and position of each edge (section 2.2).

    Both segments are directed away from the point where their lines cross. The angle runs from the node's own segment
    to the other, and is positive when that is clockwise on screen. The position is 1 / (1/2 + D), where D is the
    distance from the crossing to the own segment's far end, in lengths of that segment.
    """
    angles, positions = np.empty(neighbours.shape, np.float32), np.empty(neighbours.shape, np.float32)
    for pattern in range(len(starts) - 1):
        for node in range(starts[pattern], starts[pattern + 1]):
            base = complex(segments[node, 1]) - segments[node, 0]
            for edge in range(len(neighbours)):
                angles[edge, node] = 0.0
                positions[edge, node] = ABSENT_POSITION if neighbours[edge, node] < 0 else 0.0
                other = starts[pattern] + max(neighbours[edge, node], 0)
                pair = complex(segments[other, 1]) - segments[other, 0]
                sine, cosine = cross(base, pair), dot(base, pair)
                if neighbours[edge, node] >= 0 and abs(sine) > PARALLEL_SINE * abs(cosine):
                    offset = complex(segments[other, 0]) - segments[node, 0]
                    along_base, along_pair = cross(offset, pair) / sine - 0.5, cross(offset, base) / sine - 0.5
                    sign = -1.0 if along_base * along_pair < 0 else 1.0
                    angles[edge, node] = math.atan2(sign * sine, sign * cosine)
                    positions[edge, node] = 1 / (1 + abs(along_base))
    return angles, positions
