"""The way of a proposal through the tests, the cheapest first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import dot, length
from lineament.model.bank import ModelBank, allows_rotation, level_points, point_offset
from lineament.model.model import MAX_POINTS
from lineament.refine.hypotheses import SAME_POSE_PX, Status, pose_distance, reset_measurements
from lineament.refine.pose import COARSE_POINTS, refine_on_level
from lineament.refine.probes import BLANK_HYPOTHESIS, MAX_SEARCH_STEPS, Scratch, frame_level_for
from lineament.runtime.arrays import Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, nonallocating_kernel, subroutine
from lineament.runtime.simd_memory import atomic_increment
from lineament.verify.evidence import COMPLETE_SHARE, measure_support_of_points
from lineament.verify.gradient_check import gradient_agreement, signed_agreement
from lineament.verify.holes import background_share
from lineament.verify.hypothesis_table import HypothesisTable, owner_at, store_hypothesis, take_ownership
from lineament.verify.silhouette import SURE_GRIP
from lineament.verify.verifier import verify_hypothesis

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
MIN_MEASURED_SHARE = 0.35


class Thresholds(NamedTuple):
    """What one round of proposals must meet."""

    check: float
    share: float  # of the points, which must line up after each step of refining
    evidence: float  # the evidence
    information: float  # of a fit that is not whole: in a busy frame, a few strokes line up anywhere
    background_intensity: float  # the prevailing grey of the frame, or NaN
    owning_share: float  # the visible share from which an accepted fit's edges are looked up no more
    failure_budget: int  # failures in a row that end the round
    band: int  # of the ledger


@subroutine
def _is_repeat(table: HypothesisTable, band: int, model: Row, refined: bool, hypothesis: Row) -> bool:
    """Whether a fit is bound to end where an earlier one did. A rough proposal defers only to a snug fit."""
    reach = (REFINED_REPEAT_PX if refined else SAME_POSE_PX) * (1 << model.check_level)
    for near_band in table.bands[max(band - 1, 0) : band + 2]:
        number = near_band.latest
        while number:
            other, number = table.hypotheses[number - 1], table.hypotheses[number - 1].previous
            if (
                other.model == hypothesis.model
                and dot(hypothesis.position - other.position, hypothesis.position - other.position) < reach * reach
            ):
                snug = other.status > Status.FAILED_REFINEMENT and (other.soft or other.spread < SNUG_PX)
                if (
                    (refined or (snug and other.end_support >= SURE_GRIP))
                    and other.sign == hypothesis.sign
                    and pose_distance(model, hypothesis, other) < reach
                ):
                    return True
    return False


@subroutine
def _main_holder(
    bank: ModelBank, pyramid: Pyramid, table: HypothesisTable, least_check: float, hypothesis: Row, free: Table
) -> int:
    """-1 when a proposal passes the check on unexplained edges alone; otherwise the fit that explains most of it."""
    model = bank.models[hypothesis.model]
    points = bank.points[model.check_points[0] : model.check_points[1]]
    owner = lead = count = 0
    for k in range(len(points)):
        mark = owner_at(
            table.owners,
            pyramid.plane,
            hypothesis.position + point_offset(points[k], model, hypothesis.rotation, hypothesis.flipped),
        )
        if mark:
            owner = mark if lead == 0 else owner
            lead += 1 if mark == owner else -1
        else:
            free[count], count = points[k], count + 1
    shared_out = 2 * lead < len(points) - count and hypothesis.check > BETWEEN_CHECK  # it lies between close neighbours
    if count == len(points) or shared_out:
        return -1
    both = gradient_agreement(pyramid, model.check_level, model, free[:count], hypothesis)
    own = signed_agreement(model, both, hypothesis.sign) / len(points)
    return -1 if own >= OWN_CHECK * max(least_check, OWN_OF_CHECK * hypothesis.check) else owner - 1


@subroutine
def refine_coarse(bank: ModelBank, pyramid: Pyramid, least_share: float, hypothesis: Row, scratch: Scratch) -> int:
    """On the check level. Returns the fit's fate: most wrong proposals end here, over bare ground."""
    model = bank.models[hypothesis.model]
    turnable = model.near_symmetries[1] > model.near_symmetries[0]  # then the right turn may be found from a wrong one
    count = min(len(level_points(bank, model, model.check_level)), FIRST_POINTS)
    hypothesis.coarse_share = refine_on_level(
        bank, pyramid, model.check_level, count, MAX_SEARCH_STEPS, hypothesis, scratch
    )
    if hypothesis.coarse_share < STEP_LENIENCE**2 * least_share:
        return Status.FAILED_REFINEMENT.value
    if model.material and hypothesis.coarse_share < (TURNABLE_SHARE if turnable else HOLLOW_TRUSTED):
        frame, thumbnail = (
            frame_level_for(pyramid, model.check_level, hypothesis),
            bank.thumbnails[model.thumbnail_start :],
        )
        if background_share(frame, model, thumbnail, hypothesis, scratch.probes, count) > HOLLOW_SHARE:
            return Status.LACKS_MATERIAL.value
    hypothesis.coarse_share = refine_on_level(bank, pyramid, model.check_level, COARSE_POINTS, 1, hypothesis, scratch)
    return Status.PROPOSED.value if hypothesis.coarse_share >= least_share else Status.FAILED_REFINEMENT.value


@subroutine
def refine_fine(bank: ModelBank, pyramid: Pyramid, least_share: float, hypothesis: Row, scratch: Scratch) -> bool:
    """Down to the work level, where the last look is at every point."""
    model = bank.models[hypothesis.model]
    for level in range(model.check_level - 1, model.work_level - 3, -1):
        position, rotation, whole = hypothesis.position, hypothesis.rotation, level < model.work_level
        most = MAX_POINTS if whole else FIRST_POINTS
        share = refine_on_level(bank, pyramid, max(level, model.work_level), most, 1, hypothesis, scratch)
        if share < STEP_LENIENCE * least_share:
            return False
        if whole and length(hypothesis.position - position) + length(
            hypothesis.rotation - rotation
        ) * model.radius < STILL_PX * (1 << model.work_level):
            break
    return True


@subroutine
def _queue_other_turns(bank: ModelBank, pyramid: Pyramid, lead: float, hypothesis: Row, queue: Table) -> int:
    """A nearly symmetric part fits almost as well at a wrong turn: queue the turns that its telling points allow."""
    model = bank.models[hypothesis.model]
    points = bank.points[model.discriminative_points[0] : model.discriminative_points[1]]
    other, queued, own = queue[OTHER_TURNS], 0, 0.0
    queue[OTHER_TURNS] = hypothesis
    for number in range(model.near_symmetries[0] - 1, model.near_symmetries[1]):
        if number >= model.near_symmetries[0]:
            move = bank.near_symmetries[number]
            other.position = hypothesis.position + hypothesis.rotation * (
                -np.conj(move.position) if hypothesis.flipped else move.position
            )
            other.rotation = hypothesis.rotation * (np.conj(move.rotation) if hypothesis.flipped else move.rotation)
            other.flipped = hypothesis.flipped ^ move.flipped
        both = gradient_agreement(pyramid, model.work_level, model, points, other)
        chosen = both.real + both.imag if model.material else both.real if hypothesis.sign > 0 else both.imag
        other.score = chosen / max(len(points), 1)
        if number < model.near_symmetries[0]:
            own = other.score
        elif other.score >= own + lead and allows_rotation(model, other.rotation, TURN_SLACK_RAD):
            worst = min(queued, OTHER_TURNS - 1)
            for k in range(queued if queued == OTHER_TURNS else 0):
                worst = k if queue[k].score < queue[worst].score else worst
            if queued < OTHER_TURNS or other.score > queue[worst].score:
                queue[worst], queued = other, min(queued + 1, OTHER_TURNS)
    return queued


@inline
def _is_flawless(hypothesis: Row) -> bool:
    """With a flaw that no cover accounts for, a fit may be a look-alike of a model that is still to be proposed."""
    loose = hypothesis.exact < (PLAIN_EXACT if hypothesis.plain else 0.0)
    strays = (hypothesis.rimmed or hypothesis.misplaced > STRAY_SHARE) and hypothesis.occlusions < 2
    return bool(
        hypothesis.hole == 0
        and (hypothesis.filled == 0 or hypothesis.merged > hypothesis.filled)
        and not loose
        and not strays
    )


@subroutine
def _refine_and_verify(
    bank: ModelBank,
    pyramid: Pyramid,
    thresholds: Thresholds,
    least_share: float,
    hypothesis: Row,
    table: HypothesisTable,
    scratch: Scratch,
) -> None:
    """Refine a fit to the end, judge it, and write it down."""
    model, number = bank.models[hypothesis.model], atomic_increment(table.used)
    hypothesis.status = Status.FAILED_REFINEMENT
    reset_measurements(hypothesis)
    if refine_fine(bank, pyramid, least_share, hypothesis, scratch):
        hypothesis.status = verify_hypothesis(
            bank,
            pyramid,
            thresholds.evidence,
            thresholds.background_intensity,
            hypothesis,
            table.support[number],
            scratch,
        )
    if (
        hypothesis.status == Status.ACCEPTED
        and model.material
        and hypothesis.visible < COMPLETE_SHARE
        and hypothesis.information < thresholds.information
    ):
        hypothesis.status = Status.TOO_LITTLE_EVIDENCE
    store_hypothesis(table, thresholds.band, number, hypothesis)
    standing = hypothesis.status == Status.ACCEPTED or (
        hypothesis.extra_area > 0 and hypothesis.plain
    )  # two that touch can excuse each other
    if standing and _is_flawless(hypothesis) and hypothesis.visible + hypothesis.outside >= thresholds.owning_share:
        take_ownership(bank, pyramid.plane, table, number)


@subroutine
def _try_turns(
    bank: ModelBank,
    pyramid: Pyramid,
    thresholds: Thresholds,
    least_share: float,
    queue: Table,
    table: HypothesisTable,
    scratch: Scratch,
) -> bool:
    """Judge the first fit of the queue, then the other turns that could be taken for it. True if one is accepted."""
    queued, accepted = 1, False
    for attempt in range(1 + OTHER_TURNS):
        if attempt == queued:
            break
        hypothesis, model = queue[attempt], bank.models[queue[attempt].model]
        if _is_repeat(table, thresholds.band, model, False, hypothesis):
            continue
        if attempt and refine_coarse(bank, pyramid, least_share, hypothesis, scratch) != Status.PROPOSED:
            continue
        if _is_repeat(table, thresholds.band, model, True, hypothesis):
            continue
        _refine_and_verify(bank, pyramid, thresholds, least_share, hypothesis, table, scratch)
        accepted |= hypothesis.status == Status.ACCEPTED
        whole = hypothesis.status == Status.ACCEPTED and hypothesis.visible == 1
        promising = hypothesis.visible > max(least_share, 0 if accepted else REFUSED_TURN_SHARE)
        if attempt == 0 and promising and not whole and model.near_symmetries[1] > model.near_symmetries[0]:
            queued += _queue_other_turns(
                bank, pyramid, -TELLING_GAP if accepted else TELLING_GAP / 2, hypothesis, queue[1:]
            )
    return accepted


@nonallocating_kernel
def run_cascade(
    bank: ModelBank,
    pyramid: Pyramid,
    proposals: Table,
    order: Ints,
    thresholds: Thresholds,
    table: HypothesisTable,
    scratch: Scratch,
) -> int:
    """Try checked proposals in order, until too many fail in a row. Returns how many were gone through."""
    queue, free, band = scratch.hypotheses, scratch.points, table.bands[thresholds.band]
    for done in range(len(order)):
        if band.failures >= thresholds.failure_budget or table.used[0] + (1 + OTHER_TURNS) * len(table.bands) > len(
            table.hypotheses
        ):
            return done
        proposal, hypothesis, least_share = proposals[order[done]], queue[0], thresholds.share
        queue[0], proposal.status = (
            queue[BLANK_HYPOTHESIS],
            Status.DUPLICATE,
        )  # unless it fails here, the ledger has its story
        hypothesis.model, hypothesis.position, hypothesis.rotation, hypothesis.flipped = (
            proposal.model,
            proposal.position,
            proposal.rotation,
            proposal.flipped,
        )
        hypothesis.sign, hypothesis.check = proposal.sign, proposal.check
        model = bank.models[hypothesis.model]
        least_share *= SOFT_SHARE if hypothesis.check > SOFT_CHECK and not model.material else 1.0
        if _is_repeat(table, thresholds.band, model, False, hypothesis):
            continue
        owner = _main_holder(bank, pyramid, table, thresholds.check, hypothesis, free)
        rival = owner >= 0 and (bank.models[table.hypotheses[owner].model].material != 0) == (model.material != 0)
        if owner >= 0:  # then it matters only if it does about as well
            least_share = max(table.hypotheses[owner].visible - RIVAL_SHARE_GAP, least_share)
            if hypothesis.check < RIVAL_CHECK * table.hypotheses[owner].check:
                proposal.status = Status.SUPPRESSED
                continue
        status = refine_coarse(bank, pyramid, least_share, hypothesis, scratch)
        band.failures += not rival and hypothesis.coarse_share < NEAR_MISS_SHARE
        if status != Status.PROPOSED:
            proposal.status = status if owner < 0 else Status.SUPPRESSED.value
        elif _try_turns(bank, pyramid, thresholds, least_share, queue, table, scratch):
            band.failures = 0
    return len(order)


@kernel
def measure_support(bank: ModelBank, pyramid: Pyramid, hypotheses: Table, scratch: Scratch) -> Grey:
    """Refine fits that are nearly in place, and return the support of their points, without judging them."""
    support = np.zeros((len(hypotheses), MAX_POINTS), np.uint8)
    for number in range(len(hypotheses)):
        hypothesis = hypotheses[number]
        model = bank.models[hypothesis.model]
        if not hypothesis.check:  # a slip, which is rougher than the rest
            refine_on_level(bank, pyramid, model.check_level, COARSE_POINTS, MAX_SEARCH_STEPS, hypothesis, scratch)
        if refine_fine(bank, pyramid, MIN_MEASURED_SHARE, hypothesis, scratch):
            measure_support_of_points(
                model, len(level_points(bank, model, model.work_level)), hypothesis, scratch.probes, support[number]
            )
    return support
