"""One edge of the frame supports one part: the best fit claims its edges, and the others must stand without them."""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.vectors import length
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MAX_POINTS
from lineament.refine.hypotheses import SAME_POSE_PX, Status, pose_distance
from lineament.runtime.arrays import Ints, Row
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH
from lineament.verify.candidates import SAME_POSITION_RADII, extra_material_is_unexplained
from lineament.verify.edge_ownership import MatchedEdges, Span, edge_tolerance, list_matched_edges, mark_shared
from lineament.verify.evidence import COMPLETE_SHARE, evidence_of
from lineament.verify.hypothesis_table import HypothesisTable

MAX_CLAIMED = 0.5  # of a fit's supported points
CHANCE_CLAIMED = 0.1  # parts that merely cross share this much; past it, a fit must stand without what is claimed,
KEPT_EVIDENCE = 0.7  # or keep this share of its evidence
RIVAL_SPREAD_PX = 0.1  # of the work level: a rival may be twice as loose as the winner, and this much more
RIVAL_MERIT, TEXTURE_RIVAL_MERIT = 0.85, 0.93  # of the winner's
DECIDING_POINTS = 2.5  # a winner that alone explains so many more points is beyond doubt,
CHANCE_POINTS = 12.0  # and so many more times its hidden share, since a cover's edges line up here and there
LOOSE_EXACT, LOOSE_RIM = 0.7, 0.15  # for each share by which a winner is less exact than this (and more for a rim),
LOOSE_MERIT, LOOSE_POINTS = 0.6, 100.0  # a rival may have so much less merit, and so many fewer points


@inline
def _same_place(bank: ModelBank, table: HypothesisTable, winners: Ints, hypothesis: Row) -> int:
    """Which winner a soft fit lies on top of, or -1: few of its edges need line up, so claims cannot tell."""
    for place in range(len(winners)):
        winner = table.hypotheses[winners[place]]
        if not (hypothesis.soft or winner.soft) or (
            bank.models[hypothesis.model].material and hypothesis.visible > COMPLETE_SHARE
        ):
            continue  # a small part may well lie on a soft one
        if length(winner.position - hypothesis.position) < SAME_POSITION_RADII * min(
            bank.models[hypothesis.model].radius, bank.models[winner.model].radius
        ):
            return place
    return -1


@subroutine
def _lost_to(bank: ModelBank, claims: MatchedEdges, hypothesis: Row, mine: Span, winner: Row, held: Span) -> int:
    """Mark the points of a fit that a winner has claimed, and return how many that adds."""
    model, theirs = bank.models[hypothesis.model], bank.models[winner.model]
    if length(winner.position - hypothesis.position) >= model.radius * length(
        hypothesis.rotation
    ) + theirs.radius * length(winner.rotation):
        return 0
    lost = mark_shared(
        claims, mine, held, edge_tolerance(model, theirs, winner, 1.0, hypothesis.rimmed or winner.rimmed)
    )
    if hypothesis.sign != winner.sign:
        lost += mark_shared(claims, mine, held, edge_tolerance(model, theirs, winner, -1.0, True))
    return lost


@subroutine
def _is_rival(
    bank: ModelBank, claims: MatchedEdges, hypothesis: Row, mine: Span, lost: int, winner: Row, held: Span
) -> bool:
    """Whether a fit that lost so many points to a winner is something else, and about as good."""
    model, theirs = bank.models[hypothesis.model], bank.models[winner.model]
    if hypothesis.model == winner.model and pose_distance(model, hypothesis, winner) <= SAME_POSE_PX * (
        1 << model.check_level
    ):
        return False
    if not (model.material and theirs.material):
        return bool(hypothesis.merit > TEXTURE_RIVAL_MERIT * winner.merit)
    looseness = max(LOOSE_EXACT - winner.exact, 0.0) + LOOSE_RIM * winner.rimmed
    if hypothesis.merit <= (RIVAL_MERIT - LOOSE_MERIT * looseness) * winner.merit:
        return False
    claims.shared.fill(False)
    alone = held[1] - held[0] - mark_shared(claims, held, mine, edge_tolerance(theirs, model, hypothesis, 1.0, False))
    lead = alone - (mine[1] - mine[0] - lost) * model.spacing / theirs.spacing
    deciding = DECIDING_POINTS + CHANCE_POINTS * (1 - winner.visible) + LOOSE_POINTS * looseness
    return bool(lead < deciding and hypothesis.spread < 2 * winner.spread + RIVAL_SPREAD_PX)


@inline
def _stands_without(claims: MatchedEdges, hypothesis: Row, mine: Span, lost: int) -> bool:
    information, share = hypothesis.information, lost / max(mine[1] - mine[0], 1)
    for k in range(mine[0], mine[1]):
        information -= claims.shared[k - mine[0]] * claims.information[k]
    weak = evidence_of(hypothesis, information, hypothesis.visible * (1 - share)) < min(
        hypothesis.threshold, KEPT_EVIDENCE * hypothesis.evidence
    )
    return bool(share <= MAX_CLAIMED and not (weak and share > CHANCE_CLAIMED))


@kernel
def suppress_non_maxima(bank: ModelBank, plane: Plane, table: HypothesisTable, order: Ints) -> Ints:
    """The winners among the accepted fits, which come best first. The others' fate becomes OUTDONE."""
    room = VECTOR_WIDTH
    for number in order:
        model = bank.models[table.hypotheses[number].model]
        room += len(level_points(bank, model, model.work_level))
    positions = np.zeros((2, room), np.complex64)
    claims = MatchedEdges(positions[0], positions[1], np.empty(room, np.float32), np.zeros(MAX_POINTS, np.bool_))
    winners, starts, count = np.empty(len(order), np.int64), np.zeros(len(order) + 1, np.int64), 0
    for number in order:
        hypothesis, lost, most_lost, taker = table.hypotheses[number], 0, 0, 0
        mine = starts[count], list_matched_edges(bank, hypothesis, table.support[number], claims, starts[count])
        claims.shared.fill(False)
        for place in range(count):
            here = _lost_to(
                bank, claims, hypothesis, mine, table.hypotheses[winners[place]], (starts[place], starts[place + 1])
            )
            lost += here
            if here > most_lost:
                most_lost, taker = here, place
        twin = _same_place(bank, table, winners[:count], hypothesis)
        if twin < 0 and _stands_without(claims, hypothesis, mine, lost):
            winners[count], starts[count + 1], count = number, mine[1], count + 1
        elif hypothesis.status == Status.ACCEPTED:
            taker = twin if twin >= 0 else taker
            hypothesis.status, winner, held = (
                Status.SUPPRESSED,
                table.hypotheses[winners[taker]],
                (starts[taker], starts[taker + 1]),
            )
            if winner.rival == 0 and _is_rival(bank, claims, hypothesis, mine, most_lost, winner, held):
                winner.rival = hypothesis.model + 1
    accepted = 0
    for number in winners[:count]:
        hypothesis, winners[accepted] = table.hypotheses[number], number
        if (
            hypothesis.status == Status.ACCEPTED
            and hypothesis.extra_area > 0
            and extra_material_is_unexplained(table, plane, number)
        ):
            hypothesis.status = Status.EXTRA_MATERIAL
        accepted += table.hypotheses[number].status == Status.ACCEPTED
    return winners[:accepted]
