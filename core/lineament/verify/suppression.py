"""One edge of the frame supports one part: the best fit claims its edges, and the others must stand without them."""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.vectors import length
from lineament.model.bank import Bank, rung
from lineament.model.model import MOST_POINTS
from lineament.refine.hypotheses import SAME_POSE_PX, Fate, pose_gap
from lineament.runtime.arrays import Ints, Row
from lineament.runtime.jit import inline, kernel, step
from lineament.runtime.simd import LANES
from lineament.verify.candidates import SAME_PLACE, excuse_is_gone
from lineament.verify.edge_ownership import Claims, Span, list_claims, mark_shared, reach_of
from lineament.verify.evidence import WHOLE, evidence_of
from lineament.verify.hypothesis_table import Ledger

MOST_CLAIMED = 0.5  # of a fit's supported points
CHANCE_CLAIMED = 0.1  # parts that merely cross share this much; past it, a fit must stand without what is claimed,
KEPT_EVIDENCE = 0.7  # or keep this share of its evidence
RIVAL_SPREAD_PX = 0.1  # of the work level: a rival may be twice as loose as the winner, and this much more
RIVAL_MERIT, TEXTURE_RIVAL_MERIT = 0.85, 0.93  # of the winner's
DECIDING_POINTS = 2.5  # a winner that alone explains so many more points is beyond doubt,
CHANCE_POINTS = 12.0  # and so many more times its hidden share, since a cover's edges line up here and there
LOOSE_EXACT, LOOSE_RIM = 0.7, 0.15  # for each share by which a winner is less exact than this (and more for a rim),
LOOSE_MERIT, LOOSE_POINTS = 0.6, 100.0  # a rival may have so much less merit, and so many fewer points


@inline
def _same_place(bank: Bank, ledger: Ledger, winners: Ints, fit: Row) -> int:
    """Which winner a soft fit lies on top of, or -1: few of its edges need line up, so claims cannot tell."""
    for place in range(len(winners)):
        winner = ledger.fits[winners[place]]
        if not (fit.soft or winner.soft) or (bank.models[fit.model].material and fit.visible > WHOLE):
            continue  # a small part may well lie on a soft one
        if length(winner.at - fit.at) < SAME_PLACE * min(
            bank.models[fit.model].radius, bank.models[winner.model].radius
        ):
            return place
    return -1


@step
def _lost_to(bank: Bank, claims: Claims, fit: Row, mine: Span, winner: Row, held: Span) -> int:
    """Mark the points of a fit that a winner has claimed, and return how many that adds."""
    model, theirs = bank.models[fit.model], bank.models[winner.model]
    if length(winner.at - fit.at) >= model.radius * length(fit.turn) + theirs.radius * length(winner.turn):
        return 0
    lost = mark_shared(claims, mine, held, reach_of(model, theirs, winner, 1.0, fit.rimmed or winner.rimmed))
    if fit.sign != winner.sign:
        lost += mark_shared(claims, mine, held, reach_of(model, theirs, winner, -1.0, True))
    return lost


@step
def _is_rival(bank: Bank, claims: Claims, fit: Row, mine: Span, lost: int, winner: Row, held: Span) -> bool:
    """Whether a fit that lost so many points to a winner is something else, and about as good."""
    model, theirs = bank.models[fit.model], bank.models[winner.model]
    if fit.model == winner.model and pose_gap(model, fit, winner) <= SAME_POSE_PX * (1 << model.check_level):
        return False
    if not (model.material and theirs.material):
        return bool(fit.merit > TEXTURE_RIVAL_MERIT * winner.merit)
    looseness = max(LOOSE_EXACT - winner.exact, 0.0) + LOOSE_RIM * winner.rimmed
    if fit.merit <= (RIVAL_MERIT - LOOSE_MERIT * looseness) * winner.merit:
        return False
    claims.shared.fill(False)
    alone = held[1] - held[0] - mark_shared(claims, held, mine, reach_of(theirs, model, fit, 1.0, False))
    lead = alone - (mine[1] - mine[0] - lost) * model.spacing / theirs.spacing
    deciding = DECIDING_POINTS + CHANCE_POINTS * (1 - winner.visible) + LOOSE_POINTS * looseness
    return bool(lead < deciding and fit.spread < 2 * winner.spread + RIVAL_SPREAD_PX)


@inline
def _stands_without(claims: Claims, fit: Row, mine: Span, lost: int) -> bool:
    information, share = fit.information, lost / max(mine[1] - mine[0], 1)
    for k in range(mine[0], mine[1]):
        information -= claims.shared[k - mine[0]] * claims.information[k]
    weak = evidence_of(fit, information, fit.visible * (1 - share)) < min(fit.bar, KEPT_EVIDENCE * fit.evidence)
    return bool(share <= MOST_CLAIMED and not (weak and share > CHANCE_CLAIMED))


@kernel
def compete(bank: Bank, plane: Plane, ledger: Ledger, order: Ints) -> Ints:
    """The winners among the accepted fits, which come best first. The others' fate becomes OUTDONE."""
    room = LANES
    for number in order:
        model = bank.models[ledger.fits[number].model]
        room += len(rung(bank, model, model.work_level))
    places = np.zeros((2, room), np.complex64)
    claims = Claims(places[0], places[1], np.empty(room, np.float32), np.zeros(MOST_POINTS, np.bool_))
    winners, starts, count = np.empty(len(order), np.int64), np.zeros(len(order) + 1, np.int64), 0
    for number in order:
        fit, lost, most_lost, taker = ledger.fits[number], 0, 0, 0
        mine = starts[count], list_claims(bank, fit, ledger.support[number], claims, starts[count])
        claims.shared.fill(False)
        for place in range(count):
            here = _lost_to(bank, claims, fit, mine, ledger.fits[winners[place]], (starts[place], starts[place + 1]))
            lost += here
            if here > most_lost:
                most_lost, taker = here, place
        twin = _same_place(bank, ledger, winners[:count], fit)
        if twin < 0 and _stands_without(claims, fit, mine, lost):
            winners[count], starts[count + 1], count = number, mine[1], count + 1
        elif fit.fate == Fate.ACCEPTED:
            taker = twin if twin >= 0 else taker
            fit.fate, winner, held = Fate.OUTDONE, ledger.fits[winners[taker]], (starts[taker], starts[taker + 1])
            if winner.rival == 0 and _is_rival(bank, claims, fit, mine, most_lost, winner, held):
                winner.rival = fit.model + 1
    accepted = 0
    for number in winners[:count]:
        fit, winners[accepted] = ledger.fits[number], number
        if fit.fate == Fate.ACCEPTED and fit.excess > 0 and excuse_is_gone(ledger, plane, number):
            fit.fate = Fate.EXTRA_MATERIAL
        accepted += ledger.fits[number].fate == Fate.ACCEPTED
    return winners[:accepted]
