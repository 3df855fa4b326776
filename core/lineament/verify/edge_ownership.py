"""The edges that fits have found, and which of them two fits have in common."""

from __future__ import annotations

from typing import NamedTuple

from lineament.geometry.vectors import dot, length, scaled, unit
from lineament.model.bank import ModelBank, level_points, point_normal, point_offset
from lineament.model.model import INFORMATION_STEPS
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_sum
from lineament.runtime.simd_memory import load, store
from lineament.verify.evidence import FULL_SUPPORT

SAME_EDGE_PX = 1.25  # of the coarser work level of the two
SAME_RIM_PX = 3.0  # likewise, for the far side of a dark or bright rim, which another fit may follow
CLAIM_OF_SPACING, CLAIM_COS = 0.9, 0.8  # along the edge, and between the normals


Span = tuple[int, int]  # where one fit's claims start and end


class EdgeTolerance(NamedTuple):
    """How far a point's claim goes."""

    across: float
    along: float
    facing: float  # -1 for edges of the opposite sign


class MatchedEdges(NamedTuple):
    """The points that fits found, one fit after the other."""

    position: ComplexArray
    normal: ComplexArray
    information: Floats
    shared: Flags  # for one fit's points: whether a better fit has claimed their edge


@subroutine
def list_matched_edges(bank: ModelBank, hypothesis: Row, support: Grey, claims: MatchedEdges, first: int) -> int:
    """Write them down from `first` on, and return where they end."""
    model, last = bank.models[hypothesis.model], first
    points, outward = level_points(bank, model, model.work_level), scaled(unit(hypothesis.rotation), hypothesis.sign)
    for k in range(len(points)):
        claims.position[last] = hypothesis.position + point_offset(
            points[k], model, hypothesis.rotation, hypothesis.flipped
        )
        claims.normal[last] = point_normal(points[k], -outward if support[k] & 1 else outward, hypothesis.flipped)
        claims.information[last] = support[k] / FULL_SUPPORT * points[k].information / INFORMATION_STEPS
        last += support[k] > 0
    return int(last)


@subroutine
def mark_shared(claims: MatchedEdges, mine: Span, theirs: Span, reach: EdgeTolerance) -> int:
    """Mark my points that lie on one of their edges, and return how many were not marked before."""
    marked, (across, along, facing) = 0, reach
    for k in range(mine[0], mine[1], VECTOR_WIDTH):
        position, normal, shared = load(claims.position, k), load(claims.normal, k), broadcast(False)
        for row in range(theirs[0], theirs[1]):
            residual, their_normal = position - claims.position[row], scaled(claims.normal[row], facing)
            near = (dot(residual, residual) < along * along + across * across) & (
                abs(dot(residual, their_normal)) < across
            )
            shared |= near & (dot(normal, their_normal) > CLAIM_COS)
        before = load(claims.shared, k - mine[0])
        marked += vector_sum(shared & ~before & (k + lane_indices() < mine[1]))
        store(claims.shared, k - mine[0], shared | before)
    return marked


@inline
def edge_tolerance(mine: Row, theirs: Row, their_fit: Row, facing: float, rimmed: bool) -> EdgeTolerance:
    across = (SAME_RIM_PX if rimmed else SAME_EDGE_PX) * (1 << max(mine.work_level, theirs.work_level))
    return EdgeTolerance(across, max(CLAIM_OF_SPACING * theirs.spacing * length(their_fit.rotation), across), facing)
