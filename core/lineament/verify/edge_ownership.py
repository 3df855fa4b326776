"""Listing the edges that hypotheses matched, and finding those that two hypotheses share."""

from __future__ import annotations

from typing import NamedTuple

from lineament.geometry.vectors import dot, length, scaled, unit
from lineament.model.bank import ModelBank, level_points, point_normal, point_offset
from lineament.runtime.arrays import ComplexArray, Flags, Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_sum
from lineament.runtime.simd_memory import load, store

SAME_EDGE_PX = 1.25  # Points lie on the same edge within this distance, in pixels of the coarser work level.
SAME_RIM_PX = 3.0  # The distance is this for a dark or bright rim, whose two sides different hypotheses may follow.
ALONG_EDGE_SPACINGS = 0.9  # Along its edge, a point reaches this share of the way to the next point.
MIN_NORMAL_COS = 0.8  # The normals of points on the same edge have at least this cosine.

RowRange = tuple[int, int]  # One hypothesis's matched edges start and stop at these rows.


class EdgeTolerance(NamedTuple):
    """How near a point must be to another to share its edge."""

    across_px: float
    along_px: float
    sign: float  # This is -1 to compare edges of opposite sign, and otherwise 1.


class MatchedEdges(NamedTuple):
    """The matched points of several hypotheses, one hypothesis after the other."""

    position: ComplexArray
    normal: ComplexArray
    shared: Flags  # This covers only the hypothesis under test. It marks the points whose edge another one has too.


@subroutine
def list_matched_edges(bank: ModelBank, hypothesis: Row, support: Grey, edges: MatchedEdges, start: int) -> int:
    """Write a hypothesis's matched points into `edges` from row `start` on, and return the row after the last."""
    model = bank.models[hypothesis.model]
    points = level_points(bank, model, model.work_level)
    heading = scaled(unit(hypothesis.rotation), hypothesis.sign)
    row = start
    for k in range(len(points)):
        offset = point_offset(points[k], model, hypothesis.rotation, hypothesis.flipped)
        opposite_sign = support[k] & 1
        edges.position[row] = hypothesis.position + offset
        edges.normal[row] = point_normal(points[k], -heading if opposite_sign else heading, hypothesis.flipped)
        row += support[k] > 0
    return int(row)


@subroutine
def mark_shared(edges: MatchedEdges, rows: RowRange, other_rows: RowRange, tolerance: EdgeTolerance) -> int:
    """Mark the points in `rows` that lie on an edge in `other_rows`, and return how many were not marked before."""
    across, along, sign = tolerance
    newly_marked = 0
    for k in range(rows[0], rows[1], VECTOR_WIDTH):
        position, normal = load(edges.position, k), load(edges.normal, k)
        shared = broadcast(False)
        for other in range(other_rows[0], other_rows[1]):
            offset = position - edges.position[other]
            other_normal = scaled(edges.normal[other], sign)
            near = (dot(offset, offset) < along * along + across * across) & (abs(dot(offset, other_normal)) < across)
            shared |= near & (dot(normal, other_normal) > MIN_NORMAL_COS)
        already_shared = load(edges.shared, k - rows[0])
        newly_marked += vector_sum(shared & ~already_shared & (k + lane_indices() < rows[1]))
        store(edges.shared, k - rows[0], shared | already_shared)
    return newly_marked


@inline
def edge_tolerance(model: Row, other_model: Row, other: Row, sign: float, rimmed: bool) -> EdgeTolerance:
    """Return the tolerance within which a point of `model` shares an edge with the hypothesis `other`."""
    across = (SAME_RIM_PX if rimmed else SAME_EDGE_PX) * (1 << max(model.work_level, other_model.work_level))
    along = max(ALONG_EDGE_SPACINGS * other_model.spacing * length(other.rotation), across)
    return EdgeTolerance(across, along, sign)
