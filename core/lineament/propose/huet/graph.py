"""Line patterns as graphs, whose edges bear attributes that no shift, turn or scale changes (chapter 2)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.segments import Lines
from lineament.geometry.vectors import cross, dot
from lineament.runtime.arrays import ComplexArray, Floats, Ints
from lineament.runtime.jit import kernel

NEIGHBOURS = 6
PARALLEL_SINE = 1e-5
ABSENT = 1e4  # the position of an edge that a node lacks: far from every real one


class Graphs(NamedTuple):
    """One node for each segment of `lines`. The other arrays are (most edges of a node, nodes)."""

    lines: Lines
    neighbours: Ints  # counted within the node's own pattern; -1 for none
    angles: Floats  # the directed relative angle, -π to π
    positions: Floats  # the directed relative position, 0 to 1

    def pattern(self, number: int) -> Graphs:
        first, last = self.lines.starts[number : number + 2].tolist()
        segments, _, centres, sizes, lengths = self.lines
        one = slice(number, number + 1)
        lines = Lines(segments[first:last], np.array([0, last - first]), centres[one], sizes[one], lengths[one])
        nodes = np.s_[:, first:last]
        return Graphs(lines, self.neighbours[nodes].copy(), self.angles[nodes].copy(), self.positions[nodes].copy())

    def mirrored(self) -> Graphs:
        """With x negated."""
        lines = self.lines._replace(segments=-self.lines.segments[:, ::-1].conj(), centres=-self.lines.centres.conj())
        return Graphs(lines, self.neighbours, -self.angles, self.positions)

    @property
    def degrees(self) -> Ints:
        return np.asarray((self.neighbours >= 0).sum(0))


def nearest_graphs(lines: Lines, order: int = NEIGHBOURS) -> Graphs:
    """Each segment is joined to those whose middles are nearest. An order of all the segments gates nothing."""
    neighbours = _nearest(lines.segments, lines.starts, order)
    return Graphs(lines, neighbours, *_attributes(lines.segments, lines.starts, neighbours))


def complete_graphs(lines: Lines) -> Graphs:
    return nearest_graphs(lines, max(int(np.diff(lines.starts).max(initial=0)) - 1, 1))


def delaunay_graphs(lines: Lines) -> Graphs:
    from scipy.spatial import Delaunay  # slow to import, and no method needs it

    lists: list[Ints] = []
    for middles in np.split(lines.segments.mean(1), lines.starts[1:-1]):
        if len(middles) < 4:
            lists += [np.delete(np.arange(len(middles)), node) for node in range(len(middles))]
        else:  # joggled, so that middles on one line are no error
            firsts, others = Delaunay(np.c_[middles.real, middles.imag], qhull_options="QJ").vertex_neighbor_vertices
            lists += np.split(others, firsts[1:-1])
    neighbours = np.full((max([1, *map(len, lists)]), len(lists)), -1, np.int32)
    for node, joined in enumerate(lists):
        neighbours[: len(joined), node] = joined
    return Graphs(lines, neighbours, *_attributes(lines.segments, lines.starts, neighbours))


@kernel
def _nearest(segments: ComplexArray, starts: Ints, order: int) -> Ints:
    neighbours, distances = np.empty((order, len(segments)), np.int32), np.empty(order)
    for pattern in range(len(starts) - 1):
        first, count = starts[pattern], starts[pattern + 1] - starts[pattern]
        for node in range(first, first + count):
            for place in range(order):
                neighbours[place, node], distances[place] = -1, math.inf
            middle = segments[node, 0] + segments[node, 1]
            for rotation in range(1, count):  # outwards along the contour, where the nearest mostly are
                other = node - first + ((rotation + 1) >> 1 if rotation & 1 else count - (rotation >> 1))
                other -= count if other >= count else 0
                residual = segments[first + other, 0] + segments[first + other, 1] - middle
                distance, place = dot(residual, residual), order - 1
                if distance < distances[place]:
                    while place and distances[place - 1] > distance:
                        neighbours[place, node], distances[place] = neighbours[place - 1, node], distances[place - 1]
                        place -= 1
                    neighbours[place, node], distances[place] = other, distance
    return neighbours


@kernel
def _attributes(segments: ComplexArray, starts: Ints, neighbours: Ints) -> tuple[Floats, Floats]:
    """Both segments are directed away from the point where their lines cross (section 2.2).

    The angle runs from the node's own segment to the other, and is positive when that is clockwise on screen. The
    position is 1 / (1/2 + D), where D is the distance from the crossing to the own segment's far end, in its lengths.
    """
    angles, positions = np.empty(neighbours.shape, np.float32), np.empty(neighbours.shape, np.float32)
    for pattern in range(len(starts) - 1):
        for node in range(starts[pattern], starts[pattern + 1]):
            base = complex(segments[node, 1]) - segments[node, 0]
            for place in range(len(neighbours)):
                angles[place, node], positions[place, node] = 0.0, ABSENT if neighbours[place, node] < 0 else 0.0
                other = starts[pattern] + max(neighbours[place, node], 0)
                pair = complex(segments[other, 1]) - segments[other, 0]
                sine, cosine = cross(base, pair), dot(base, pair)
                if neighbours[place, node] >= 0 and abs(sine) > PARALLEL_SINE * abs(cosine):
                    residual = complex(segments[other, 0]) - segments[node, 0]
                    along_base, along_pair = cross(residual, pair) / sine - 0.5, cross(residual, base) / sine - 0.5
                    sign = -1.0 if along_base * along_pair < 0 else 1.0
                    angles[place, node] = math.atan2(sign * sine, sign * cosine)
                    positions[place, node] = 1 / (1 + abs(along_base))
    return angles, positions
