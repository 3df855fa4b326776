"""The way of a proposal through the tests, the cheapest first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import dot, length
from lineament.model.bank import Bank, allows_turn, arm_of, rung
from lineament.model.model import MOST_POINTS
from lineament.refine.hypotheses import SAME_POSE_PX, Fate, forget_verdict, pose_gap
from lineament.refine.pose import ROUGH_POINTS, settle
from lineament.refine.probes import BLANK_FIT, LONGEST_REACH, Bench, scene_of
from lineament.runtime.arrays import Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, lean_kernel, step
from lineament.runtime.simd_memory import draw
from lineament.verify.evidence import WHOLE, weigh_support
from lineament.verify.gradient_check import agreement, credit_of
from lineament.verify.holes import bare_share
from lineament.verify.hypothesis_table import Ledger, hold, holder_at, write_down
from lineament.verify.silhouette import SURE_GRIP
from lineament.verify.verifier import judge

OWN_CHECK = 0.6  # of the check that is asked for must come from unexplained edges
OWN_OF_CHECK = 0.5  # of a proposal's own check is asked for instead, when that is more
BETWEEN_CHECK = 0.45  # a proposal on the edges of several fits is tried if it checks this well
RIVAL_CHECK = 0.7  # of the holder's: a proposal on explained edges that checks worse is no rival,
RIVAL_SHARE_GAP = 0.12  # nor is one that lines up this much less
REFINED_REPEAT_PX = 0.4  # of the check level
SNUG_PX, STILL_PX = 0.33, 0.5  # of the work level: the spread of a fit that has arrived, and its last move
FIRST_POINTS = 32  # for the first look on a level
STEP_LENIENCE = 0.9  # of the least share, while refining is under way
SOFT_CHECK, SOFT_SHARE = 0.5, 0.6  # of it for a texture that checks so well, as its greys may yet place it
HOLLOW_SHARE = 0.1  # of a silhouette's material may lie over bare ground after the first look,
HOLLOW_TRUSTED, TURNABLE_SHARE = 0.75, 0.6  # unless this much of its outline lines up; this much if nearly symmetric
REFUSED_TURN_SHARE = 0.45  # of a refused fit's outline must line up for other turns of it to be tried
NEAR_MISS_SHARE = 0.85  # a fit that lines up so well costs no patience: its look-alike may be next
OTHER_TURNS = 5  # near-symmetric poses tried for each fit
TELLING_GAP = 0.08  # another turn is tried unless the telling points agree this much less with it
TURN_SLACK_RAD = 0.1
PLAIN_EXACT = 0.6  # a plain fit that is less exact may be the next size
STRAY_SHARE = 0.07  # of the outline: so may one with more that is near but out of place
LEAST_MEASURED_SHARE = 0.35


class Demands(NamedTuple):
    """What one round of proposals must meet."""

    check: float
    share: float  # of the points, which must line up after each step of refining
    bar: float  # the evidence
    information: float  # of a fit that is not whole: in a busy frame, a few strokes line up anywhere
    backdrop: float  # the prevailing grey of the frame, or NaN
    settling: float  # the visible share from which an accepted fit's edges are looked up no more
    patience: int  # failures in a row that end the round
    band: int  # of the ledger


@step
def _is_repeat(ledger: Ledger, band: int, model: Row, refined: bool, fit: Row) -> bool:
    """Whether a fit is bound to end where an earlier one did. A rough proposal defers only to a snug fit."""
    reach = (REFINED_REPEAT_PX if refined else SAME_POSE_PX) * (1 << model.check_level)
    for near_band in ledger.bands[max(band - 1, 0) : band + 2]:
        number = near_band.latest
        while number:
            other, number = ledger.fits[number - 1], ledger.fits[number - 1].earlier
            if other.model == fit.model and dot(fit.at - other.at, fit.at - other.at) < reach * reach:
                snug = other.fate > Fate.FAILED_REFINING and (other.soft or other.spread < SNUG_PX)
                if (
                    (refined or (snug and other.grip >= SURE_GRIP))
                    and other.sign == fit.sign
                    and pose_gap(model, fit, other) < reach
                ):
                    return True
    return False


@step
def _main_holder(bank: Bank, pyramid: Pyramid, ledger: Ledger, least_check: float, fit: Row, free: Table) -> int:
    """-1 when a proposal passes the check on unexplained edges alone; otherwise the fit that explains most of it."""
    model = bank.models[fit.model]
    points = bank.points[model.checks[0] : model.checks[1]]
    holder = lead = count = 0
    for k in range(len(points)):
        mark = holder_at(ledger.holders, pyramid.plane, fit.at + arm_of(points[k], model, fit.turn, fit.flipped))
        if mark:
            holder = mark if lead == 0 else holder
            lead += 1 if mark == holder else -1
        else:
            free[count], count = points[k], count + 1
    shared_out = 2 * lead < len(points) - count and fit.check > BETWEEN_CHECK  # it lies between close neighbours
    if count == len(points) or shared_out:
        return -1
    both = agreement(pyramid, model.check_level, model, free[:count], fit)
    own = credit_of(model, both, fit.sign) / len(points)
    return -1 if own >= OWN_CHECK * max(least_check, OWN_OF_CHECK * fit.check) else holder - 1


@step
def refine_roughly(bank: Bank, pyramid: Pyramid, least_share: float, fit: Row, bench: Bench) -> int:
    """On the check level. Returns the fit's fate: most wrong proposals end here, over bare ground."""
    model = bank.models[fit.model]
    turnable = model.turns[1] > model.turns[0]  # then the right turn may be found from a wrong one
    count = min(len(rung(bank, model, model.check_level)), FIRST_POINTS)
    fit.rough_share = settle(bank, pyramid, model.check_level, count, LONGEST_REACH, fit, bench)
    if fit.rough_share < STEP_LENIENCE**2 * least_share:
        return Fate.FAILED_REFINING.value
    if model.material and fit.rough_share < (TURNABLE_SHARE if turnable else HOLLOW_TRUSTED):
        scene, thumb = scene_of(pyramid, model.check_level, fit), bank.thumbs[model.thumb_start :]
        if bare_share(scene, model, thumb, fit, bench.probes, count) > HOLLOW_SHARE:
            return Fate.LACKS_MATERIAL.value
    fit.rough_share = settle(bank, pyramid, model.check_level, ROUGH_POINTS, 1, fit, bench)
    return Fate.PROPOSED.value if fit.rough_share >= least_share else Fate.FAILED_REFINING.value


@step
def refine_finely(bank: Bank, pyramid: Pyramid, least_share: float, fit: Row, bench: Bench) -> bool:
    """Down to the work level, where the last look is at every point."""
    model = bank.models[fit.model]
    for level in range(model.check_level - 1, model.work_level - 3, -1):
        at, turn, whole = fit.at, fit.turn, level < model.work_level
        most = MOST_POINTS if whole else FIRST_POINTS
        share = settle(bank, pyramid, max(level, model.work_level), most, 1, fit, bench)
        if share < STEP_LENIENCE * least_share:
            return False
        if whole and length(fit.at - at) + length(fit.turn - turn) * model.radius < STILL_PX * (1 << model.work_level):
            break
    return True


@step
def _queue_other_turns(bank: Bank, pyramid: Pyramid, lead: float, fit: Row, queue: Table) -> int:
    """A nearly symmetric part fits almost as well at a wrong turn: queue the turns that its telling points allow."""
    model = bank.models[fit.model]
    points = bank.points[model.telling[0] : model.telling[1]]
    other, queued, own = queue[OTHER_TURNS], 0, 0.0
    queue[OTHER_TURNS] = fit
    for number in range(model.turns[0] - 1, model.turns[1]):
        if number >= model.turns[0]:
            move = bank.turns[number]
            other.at = fit.at + fit.turn * (-np.conj(move.at) if fit.flipped else move.at)
            other.turn = fit.turn * (np.conj(move.turn) if fit.flipped else move.turn)
            other.flipped = fit.flipped ^ move.flipped
        both = agreement(pyramid, model.work_level, model, points, other)
        chosen = both.real + both.imag if model.material else both.real if fit.sign > 0 else both.imag
        other.score = chosen / max(len(points), 1)
        if number < model.turns[0]:
            own = other.score
        elif other.score >= own + lead and allows_turn(model, other.turn, TURN_SLACK_RAD):
            worst = min(queued, OTHER_TURNS - 1)
            for k in range(queued if queued == OTHER_TURNS else 0):
                worst = k if queue[k].score < queue[worst].score else worst
            if queued < OTHER_TURNS or other.score > queue[worst].score:
                queue[worst], queued = other, min(queued + 1, OTHER_TURNS)
    return queued


@inline
def _is_flawless(fit: Row) -> bool:
    """With a flaw that no cover accounts for, a fit may be a look-alike of a model that is still to be proposed."""
    loose = fit.exact < (PLAIN_EXACT if fit.plain else 0.0)
    strays = (fit.rimmed or fit.astray > STRAY_SHARE) and fit.covers < 2
    return bool(fit.hole == 0 and (fit.filled == 0 or fit.merged > fit.filled) and not loose and not strays)


@step
def _hear(
    bank: Bank, pyramid: Pyramid, demands: Demands, least_share: float, fit: Row, ledger: Ledger, bench: Bench
) -> None:
    """Refine a fit to the end, judge it, and write it down."""
    model, number = bank.models[fit.model], draw(ledger.used)
    fit.fate = Fate.FAILED_REFINING
    forget_verdict(fit)
    if refine_finely(bank, pyramid, least_share, fit, bench):
        fit.fate = judge(bank, pyramid, demands.bar, demands.backdrop, fit, ledger.support[number], bench)
    if fit.fate == Fate.ACCEPTED and model.material and fit.visible < WHOLE and fit.information < demands.information:
        fit.fate = Fate.TOO_LITTLE_EVIDENCE
    write_down(ledger, demands.band, number, fit)
    standing = fit.fate == Fate.ACCEPTED or (fit.excess > 0 and fit.plain)  # two that touch can excuse each other
    if standing and _is_flawless(fit) and fit.visible + fit.outside >= demands.settling:
        hold(bank, pyramid.plane, ledger, number)


@step
def _try_turns(
    bank: Bank, pyramid: Pyramid, demands: Demands, least_share: float, queue: Table, ledger: Ledger, bench: Bench
) -> bool:
    """Judge the first fit of the queue, then the other turns that could be taken for it. True if one is accepted."""
    queued, accepted = 1, False
    for attempt in range(1 + OTHER_TURNS):
        if attempt == queued:
            break
        fit, model = queue[attempt], bank.models[queue[attempt].model]
        if _is_repeat(ledger, demands.band, model, False, fit):
            continue
        if attempt and refine_roughly(bank, pyramid, least_share, fit, bench) != Fate.PROPOSED:
            continue
        if _is_repeat(ledger, demands.band, model, True, fit):
            continue
        _hear(bank, pyramid, demands, least_share, fit, ledger, bench)
        accepted |= fit.fate == Fate.ACCEPTED
        whole = fit.fate == Fate.ACCEPTED and fit.visible == 1
        promising = fit.visible > max(least_share, 0 if accepted else REFUSED_TURN_SHARE)
        if attempt == 0 and promising and not whole and model.turns[1] > model.turns[0]:
            queued += _queue_other_turns(bank, pyramid, -TELLING_GAP if accepted else TELLING_GAP / 2, fit, queue[1:])
    return accepted


@lean_kernel
def try_fits(
    bank: Bank, pyramid: Pyramid, proposals: Table, order: Ints, demands: Demands, ledger: Ledger, bench: Bench
) -> int:
    """Try checked proposals in order, until too many fail in a row. Returns how many were gone through."""
    queue, free, band = bench.fits, bench.points, ledger.bands[demands.band]
    for done in range(len(order)):
        if band.failures >= demands.patience or ledger.used[0] + (1 + OTHER_TURNS) * len(ledger.bands) > len(
            ledger.fits
        ):
            return done
        proposal, fit, least_share = proposals[order[done]], queue[0], demands.share
        queue[0], proposal.fate = queue[BLANK_FIT], Fate.REPEAT  # unless it fails here, the ledger has its story
        fit.model, fit.at, fit.turn, fit.flipped = proposal.model, proposal.at, proposal.turn, proposal.flipped
        fit.sign, fit.check = proposal.sign, proposal.check
        model = bank.models[fit.model]
        least_share *= SOFT_SHARE if fit.check > SOFT_CHECK and not model.material else 1.0
        if _is_repeat(ledger, demands.band, model, False, fit):
            continue
        holder = _main_holder(bank, pyramid, ledger, demands.check, fit, free)
        rival = holder >= 0 and (bank.models[ledger.fits[holder].model].material != 0) == (model.material != 0)
        if holder >= 0:  # then it matters only if it does about as well
            least_share = max(ledger.fits[holder].visible - RIVAL_SHARE_GAP, least_share)
            if fit.check < RIVAL_CHECK * ledger.fits[holder].check:
                proposal.fate = Fate.OUTDONE
                continue
        fate = refine_roughly(bank, pyramid, least_share, fit, bench)
        band.failures += not rival and fit.rough_share < NEAR_MISS_SHARE
        if fate != Fate.PROPOSED:
            proposal.fate = fate if holder < 0 else Fate.OUTDONE.value
        elif _try_turns(bank, pyramid, demands, least_share, queue, ledger, bench):
            band.failures = 0
    return len(order)


@kernel
def measure_fits(bank: Bank, pyramid: Pyramid, fits: Table, bench: Bench) -> Grey:
    """Refine fits that are nearly in place, and return the support of their points, without judging them."""
    support = np.zeros((len(fits), MOST_POINTS), np.uint8)
    for number in range(len(fits)):
        fit = fits[number]
        model = bank.models[fit.model]
        if not fit.check:  # a slip, which is rougher than the rest
            settle(bank, pyramid, model.check_level, ROUGH_POINTS, LONGEST_REACH, fit, bench)
        if refine_finely(bank, pyramid, LEAST_MEASURED_SHARE, fit, bench):
            weigh_support(model, len(rung(bank, model, model.work_level)), fit, bench.probes, support[number])
    return support
