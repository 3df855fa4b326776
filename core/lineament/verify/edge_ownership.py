"""The edges that fits have found, and which of them two fits have in common."""

from __future__ import annotations

from typing import NamedTuple

from lineament.geometry.vectors import dot, length, times, unit
from lineament.model.bank import Bank, arm_of, normal_of, rung
from lineament.model.model import INFORMATION_STEPS
from lineament.runtime.arrays import Flags, Floats, Grey, Places, Row
from lineament.runtime.jit import inline, step
from lineament.runtime.simd import LANES, lane_numbers, lanes_of, total
from lineament.runtime.simd_memory import load, store
from lineament.verify.evidence import FULL_SUPPORT

CLAIM_PX = 1.25  # of the coarser work level of the two
RIM_CLAIM_PX = 3.0  # likewise, for the far side of a dark or bright rim, which another fit may follow
CLAIM_OF_SPACING, CLAIM_COS = 0.9, 0.8  # along the edge, and between the normals


Span = tuple[int, int]  # where one fit's claims start and end


class Reach(NamedTuple):
    """How far a point's claim goes."""

    across: float
    along: float
    facing: float  # -1 for edges of the opposite sign


class Claims(NamedTuple):
    """The points that fits found, one fit after the other."""

    at: Places
    normal: Places
    information: Floats
    shared: Flags  # for one fit's points: whether a better fit has claimed their edge


@step
def list_claims(bank: Bank, fit: Row, support: Grey, claims: Claims, first: int) -> int:
    """Write them down from `first` on, and return where they end."""
    model, last = bank.models[fit.model], first
    points, outward = rung(bank, model, model.work_level), times(unit(fit.turn), fit.sign)
    for k in range(len(points)):
        claims.at[last] = fit.at + arm_of(points[k], model, fit.turn, fit.flipped)
        claims.normal[last] = normal_of(points[k], -outward if support[k] & 1 else outward, fit.flipped)
        claims.information[last] = support[k] / FULL_SUPPORT * points[k].information / INFORMATION_STEPS
        last += support[k] > 0
    return int(last)


@step
def mark_shared(claims: Claims, mine: Span, theirs: Span, reach: Reach) -> int:
    """Mark my points that lie on one of their edges, and return how many were not marked before."""
    marked, (across, along, facing) = 0, reach
    for k in range(mine[0], mine[1], LANES):
        at, normal, shared = load(claims.at, k), load(claims.normal, k), lanes_of(False)
        for row in range(theirs[0], theirs[1]):
            gap, their_normal = at - claims.at[row], times(claims.normal[row], facing)
            near = (dot(gap, gap) < along * along + across * across) & (abs(dot(gap, their_normal)) < across)
            shared |= near & (dot(normal, their_normal) > CLAIM_COS)
        before = load(claims.shared, k - mine[0])
        marked += total(shared & ~before & (k + lane_numbers() < mine[1]))
        store(claims.shared, k - mine[0], shared | before)
    return marked


@inline
def reach_of(mine: Row, theirs: Row, their_fit: Row, facing: float, rimmed: bool) -> Reach:
    across = (RIM_CLAIM_PX if rimmed else CLAIM_PX) * (1 << max(mine.work_level, theirs.work_level))
    return Reach(across, max(CLAIM_OF_SPACING * theirs.spacing * length(their_fit.turn), across), facing)
