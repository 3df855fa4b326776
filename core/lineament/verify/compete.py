"""One edge of the frame supports one part: the best fit claims its edges, and the others must stand without them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.arrays import Flags, Floats, Grey, Ints, Places, Row, Table
from lineament.extract.plane import Plane
from lineament.extract.sampling import dot, length, times, unit
from lineament.jit import inline, kernel, step
from lineament.lanes import LANES, lane_numbers, lanes_of, total
from lineament.memory import load, store
from lineament.model.bank import Bank, arm_of, normal_of, rung
from lineament.model.model import INFORMATION_STEPS, MOST_POINTS
from lineament.verify.evidence import FULL_SUPPORT, WHOLE, evidence_of
from lineament.verify.fits import SAME_POSE_PX, Fate, pose_gap
from lineament.verify.ledger import Ledger, hold, holder_at

CLAIM_PX = 1.25  # of the coarser work level of the two
RIM_CLAIM_PX = 3.0  # likewise, for the far side of a dark or bright rim, which another fit may follow
CLAIM_OF_SPACING, CLAIM_COS = 0.9, 0.8  # along the edge, and between the normals
RIVAL_SPREAD_PX = 0.1  # of the work level: a rival may be twice as loose as the winner, and this much more
MOST_CLAIMED = 0.5  # of a fit's supported points
CHANCE_CLAIMED = 0.1  # parts that merely cross share this much; past it, a fit must stand without what is claimed,
KEPT_EVIDENCE = 0.7  # or keep this share of its evidence
SPOILER_SHARE, SPOILER_MERIT = 0.9, 0.88  # the visible share from which a refuted fit competes; the share of its merit
# Where so many fits lie under others, material joined to a fit with so much information makes it merely ambiguous.
PILE_FITS, PILE_INFORMATION = 2, 40.0
SAME_PLACE = 0.4  # of the smaller radius
RIVAL_MERIT, TEXTURE_RIVAL_MERIT = 0.85, 0.93  # of the winner's
DECIDING_POINTS = 2.5  # a winner that alone explains so many more points is beyond doubt,
CHANCE_POINTS = 12.0  # and so many more times its hidden share, since a cover's edges line up here and there
LOOSE_EXACT, LOOSE_RIM = 0.7, 0.15  # for each share by which a winner is less exact than this (and more for a rim),
LOOSE_MERIT, LOOSE_POINTS = 0.6, 100.0  # a rival may have so much less merit, and so many fewer points


class _Reach(NamedTuple):
    """How far a point's claim goes."""

    across: float
    along: float
    facing: float  # -1 for edges of the opposite sign


class _Claims(NamedTuple):
    """The points that fits found, one fit after the other."""

    at: Places
    normal: Places
    information: Floats
    shared: Flags  # for one fit's points: whether a better fit has claimed their edge


@step
def _list_claims(bank: Bank, fit: Row, support: Grey, claims: _Claims, first: int) -> int:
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
def _mark_shared(claims: _Claims, mine: tuple[int, int], theirs: tuple[int, int], reach: _Reach) -> int:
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
def _reach(mine: Row, theirs: Row, their_fit: Row, facing: float, rimmed: bool) -> _Reach:
    across = (RIM_CLAIM_PX if rimmed else CLAIM_PX) * (1 << max(mine.work_level, theirs.work_level))
    return _Reach(across, max(CLAIM_OF_SPACING * theirs.spacing * length(their_fit.turn), across), facing)


@step
def _excuser(ledger: Ledger, plane: Plane, number: int) -> int:
    """The other fit whose outline is that of this one's extra material, or -1."""
    other = -1
    for at in ledger.fits[number].excess_at:
        holder = holder_at(ledger.holders, plane, complex(at)) - 1
        if holder < 0:
            return -1
        other = other if holder == number else holder
    return other


@step
def _excuse_is_gone(ledger: Ledger, plane: Plane, number: int) -> bool:
    """As when it was the same fit in another pose."""
    other = _excuser(ledger, plane, number)
    return other < 0 or ledger.fits[other].fate == Fate.OUTDONE


@step
def _beats_accepted_turn(models: Table, ledger: Ledger, fit: Row) -> bool:
    """Once a nearly symmetric part is accepted, its turn is a matter of merit alone."""
    model = models[fit.model]
    for other in ledger.fits[: ledger.used[0] if model.material and model.turns[1] > model.turns[0] else 0]:
        same_part = other.model == fit.model and length(other.at - fit.at) < SAME_PLACE * model.radius
        if same_part and other.fate == Fate.ACCEPTED and other.merit < fit.merit and other.evidence < fit.evidence:
            return True
    return False


@kernel
def contenders(bank: Bank, plane: Plane, ledger: Ledger) -> Floats:
    """The merit of each accepted fit, and 0 for the rest. Extra material is excused if it proved to be another part.

    A refuted fit that is nearly whole competes too, though it cannot win: what fits those edges worse is no better.
    """
    merits, models, doubted = np.zeros(ledger.used[0]), bank.models, False
    covered = 0
    for fit in ledger.fits[: len(merits)]:
        doubted, covered = doubted or fit.excess > 0, covered + (fit.fate == Fate.ACCEPTED and fit.covers > 1)
    for number in range(len(merits) if doubted else 0):  # those with a flaw hold nothing yet
        if ledger.fits[number].fate == Fate.ACCEPTED:
            hold(bank, plane, ledger, number)
    for number in range(len(merits)):
        fit = ledger.fits[number]
        if fit.fate == Fate.EXTRA_MATERIAL and fit.excess > 0:
            fit.fate = Fate.ACCEPTED if _excuser(ledger, plane, number) >= 0 else Fate.EXTRA_MATERIAL
        if (
            fit.fate == Fate.EXTRA_MATERIAL
            and fit.excess > 0
            and covered >= PILE_FITS
            and fit.information > PILE_INFORMATION
        ):
            fit.fate, fit.excess, fit.rival = Fate.ACCEPTED, 0, fit.model + 1
        if fit.fate == Fate.TOO_LITTLE_EVIDENCE and _beats_accepted_turn(models, ledger, fit):
            fit.fate = Fate.ACCEPTED
        if fit.fate == Fate.ACCEPTED:
            merits[number] = max(fit.merit, 1.0)
        elif Fate.LACKS_MATERIAL <= fit.fate <= Fate.EXTRA_MATERIAL and fit.visible > SPOILER_SHARE:
            merits[number] = max(SPOILER_MERIT * fit.merit, 1.0)
    return merits


@kernel
def compete(bank: Bank, plane: Plane, ledger: Ledger, order: Ints) -> Ints:
    """The winners among the accepted fits, which come best first. The others' fate becomes OUTDONE."""
    room = LANES
    for number in order:
        room += len(
            rung(bank, bank.models[ledger.fits[number].model], bank.models[ledger.fits[number].model].work_level)
        )
    taken, places = np.zeros(MOST_POINTS, np.bool_), np.zeros((2, room), np.complex64)
    claims = _Claims(places[0], places[1], np.empty(room, np.float32), taken)
    winners, starts, count = np.empty(len(order), np.int64), np.zeros(len(order) + 1, np.int64), 0
    for number in order:
        fit = ledger.fits[number]
        model, first = bank.models[fit.model], starts[count]
        mine = first, _list_claims(bank, fit, ledger.support[number], claims, first)
        found = mine[1] - first
        taken.fill(False)
        lost, most_lost, taker = 0, 0, 0
        for place in range(count):
            winner = ledger.fits[winners[place]]
            theirs = bank.models[winner.model]
            if length(winner.at - fit.at) < model.radius * length(fit.turn) + theirs.radius * length(winner.turn):
                held = starts[place], starts[place + 1]
                lost_here = _mark_shared(
                    claims, mine, held, _reach(model, theirs, winner, 1.0, fit.rimmed or winner.rimmed)
                )
                if fit.sign != winner.sign:
                    lost_here += _mark_shared(claims, mine, held, _reach(model, theirs, winner, -1.0, True))
                lost += lost_here
                if lost_here > most_lost:
                    most_lost, taker = lost_here, place
        information, share = fit.information, lost / max(found, 1)
        for k in range(found):
            information -= taken[k] * claims.information[first + k]
        weak = evidence_of(fit, information, fit.visible * (1 - share)) < min(fit.bar, KEPT_EVIDENCE * fit.evidence)
        twin = _same_place(bank, ledger, winners[:count], fit)
        if share <= MOST_CLAIMED and twin < 0 and not (weak and share > CHANCE_CLAIMED):
            winners[count], starts[count + 1], count = number, mine[1], count + 1
            continue
        taker = twin if twin >= 0 else taker
        if fit.fate != Fate.ACCEPTED:
            continue
        fit.fate, winner = Fate.OUTDONE, ledger.fits[winners[taker]]
        looseness = (max(LOOSE_EXACT - winner.exact, 0.0) + LOOSE_RIM * winner.rimmed) * (
            bank.models[winner.model].material != 0
        )
        if winner.rival == 0 and fit.merit > (RIVAL_MERIT - LOOSE_MERIT * looseness) * winner.merit:
            best, theirs = (starts[taker], starts[taker + 1]), bank.models[winner.model]
            taken.fill(False)
            lead = (
                best[1] - best[0] - _mark_shared(claims, best, mine, _reach(theirs, model, fit, 1.0, False))
            ) * theirs.spacing
            lead -= (found - most_lost) * model.spacing
            if model.material and theirs.material:
                deciding = DECIDING_POINTS + CHANCE_POINTS * (1 - winner.visible) + LOOSE_POINTS * looseness
                close = lead < deciding * theirs.spacing and fit.spread < 2 * winner.spread + RIVAL_SPREAD_PX
            else:
                close = fit.merit > TEXTURE_RIVAL_MERIT * winner.merit
            winner.rival = (fit.model + 1) * (close and _differ(bank, fit, winner))
    accepted = 0
    for number in winners[:count]:
        fit, winners[accepted] = ledger.fits[number], number
        if fit.fate == Fate.ACCEPTED and fit.excess > 0 and _excuse_is_gone(ledger, plane, number):
            fit.fate = Fate.EXTRA_MATERIAL
        accepted += ledger.fits[number].fate == Fate.ACCEPTED
    return winners[:accepted]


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


@inline
def _differ(bank: Bank, fit: Row, other: Row) -> bool:
    model = bank.models[fit.model]
    return bool(fit.model != other.model or pose_gap(model, fit, other) > SAME_POSE_PX * (1 << model.check_level))
