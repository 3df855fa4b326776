"""The cascade: each proposal goes through a sequence of tests, the cheapest first, until one rejects it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MAX_POINTS
from lineament.refine.edge_probes import MAX_SEARCH_STEPS
from lineament.refine.hypotheses import Status
from lineament.refine.pose import COARSE_POINTS, refine_on_level
from lineament.refine.scratch import MAX_ALTERNATIVE_POSES, Scratch
from lineament.runtime.arrays import Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, nonallocating_kernel, subroutine
from lineament.runtime.simd_memory import atomic_increment
from lineament.verify.alternative_poses import queue_alternative_poses
from lineament.verify.coarse_to_fine import refine_coarse, refine_fine
from lineament.verify.duplicates import is_duplicate, main_edge_owner
from lineament.verify.evidence import measure_support_of_points
from lineament.verify.hypothesis_table import HypothesisTable, store_hypothesis, take_ownership
from lineament.verify.verifier import UNSCORED_LOG_ODDS, Verifier, verify_hypothesis

MIN_RIVAL_CHECK_SHARE = 0.7  # A proposal on an owner's edges needs this share of the owner's gradient check score.
MAX_RIVAL_SHORTFALL = 0.12  # Its matched share of the outline may fall short of the owner's by this.
GOOD_TEXTURE_CHECK = 0.5  # Correlation may still locate a textured model whose gradient check score is higher.
GOOD_TEXTURE_INLIER_FACTOR = 0.6  # The share of inliers that such a model needs is multiplied by this.
NEAR_MISS_SHARE = 0.85  # With this share of inliers, a rejection spends no budget, as a look-alike may follow.
MIN_VISIBLE_FOR_ALTERNATIVES = 0.45  # A rejected hypothesis needs this matched share for other poses to be tried.
ALTERNATIVE_MARGIN = 0.08  # An accepted pose rules out alternatives whose discriminative points score this much less.
MIN_MEASURED_SHARE = 0.35  # `measure_support` gives up on a pose with a smaller share of inliers.
MIN_OWNING_LOG_ODDS = 3.0  # With lower log-odds, a hypothesis owns no edges, since a better one may still come.


class Thresholds(NamedTuple):
    """What one batch of proposals must meet."""

    min_check: float  # This is the score that the gradient check requires.
    min_inlier_share: float  # This share of the points must match after each refinement step.
    verifier: Verifier
    failure_budget: int  # This many failures in a row end the batch.
    band: int  # The proposals lie in this band of the hypothesis table.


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
    """Try checked proposals in order, until too many fail in a row or the table is full. Return how many were tried."""
    band = table.bands[thresholds.band]
    reserved_rows = (1 + MAX_ALTERNATIVE_POSES) * len(table.bands)  # Other threads may be adding rows too.
    for tried in range(len(order)):
        if band.failures >= thresholds.failure_budget or table.used[0] + reserved_rows > len(table.hypotheses):
            return tried
        proposal = proposals[order[tried]]
        proposal.status = Status.DUPLICATE  # It keeps this status if a row of the table holds its pose.
        scratch.queue[0] = scratch.blank_hypothesis
        hypothesis = scratch.queue[0]
        _copy_proposal(proposal, hypothesis)
        model = bank.models[hypothesis.model]
        if is_duplicate(table, thresholds.band, model, False, hypothesis):
            continue

        min_share = thresholds.min_inlier_share
        if hypothesis.check > GOOD_TEXTURE_CHECK and not model.material:
            min_share *= GOOD_TEXTURE_INLIER_FACTOR
        owner_row = main_edge_owner(bank, pyramid, table, thresholds.min_check, hypothesis, scratch.unowned_points)
        is_rival = False
        if owner_row >= 0:  # A proposal on another's edges goes on only if it matches about as well.
            owner = table.hypotheses[owner_row]
            if hypothesis.check < MIN_RIVAL_CHECK_SHARE * owner.check:
                proposal.status = Status.SUPPRESSED
                continue
            is_rival = (bank.models[owner.model].material != 0) == (model.material != 0)
            min_share = max(owner.visible - MAX_RIVAL_SHORTFALL, min_share)

        refined = refine_coarse(bank, pyramid, min_share, hypothesis, scratch)
        band.failures += not is_rival and hypothesis.coarse_inlier_share < NEAR_MISS_SHARE
        if not refined:
            proposal.status = Status.FAILED_REFINEMENT if owner_row < 0 else Status.SUPPRESSED
        elif _verify_with_alternatives(bank, pyramid, thresholds, min_share, table, scratch):
            band.failures = 0
    return len(order)


@inline
def _copy_proposal(proposal: Row, hypothesis: Row) -> None:
    hypothesis.model = proposal.model
    hypothesis.position = proposal.position
    hypothesis.rotation = proposal.rotation
    hypothesis.flipped = proposal.flipped
    hypothesis.sign = proposal.sign
    hypothesis.check = proposal.check


@subroutine
def _verify_with_alternatives(
    bank: ModelBank,
    pyramid: Pyramid,
    thresholds: Thresholds,
    min_share: float,
    table: HypothesisTable,
    scratch: Scratch,
) -> bool:
    """Verify the first hypothesis of `scratch.queue` and then its alternative poses. Return whether any is accepted."""
    queued = 1
    any_accepted = False
    for attempt in range(len(scratch.queue)):
        if attempt == queued:
            break
        hypothesis = scratch.queue[attempt]
        model = bank.models[hypothesis.model]
        if is_duplicate(table, thresholds.band, model, False, hypothesis):
            continue
        if attempt > 0 and not refine_coarse(bank, pyramid, min_share, hypothesis, scratch):
            continue
        if is_duplicate(table, thresholds.band, model, True, hypothesis):
            continue
        _refine_and_verify(bank, pyramid, thresholds, min_share, hypothesis, table, scratch)
        any_accepted |= hypothesis.status == Status.ACCEPTED
        contradicted = hypothesis.fine_absent + hypothesis.fine_merged > 0
        perfect = hypothesis.status == Status.ACCEPTED and hypothesis.visible == 1 and not contradicted
        promising = hypothesis.visible > max(min_share, 0 if any_accepted else MIN_VISIBLE_FOR_ALTERNATIVES)
        nearly_symmetric = model.near_symmetries[1] > model.near_symmetries[0]
        if attempt == 0 and promising and not perfect and nearly_symmetric:
            min_lead = -ALTERNATIVE_MARGIN if any_accepted else ALTERNATIVE_MARGIN / 2
            queued += queue_alternative_poses(bank, pyramid, min_lead, hypothesis, scratch)
    return any_accepted


@subroutine
def _refine_and_verify(
    bank: ModelBank,
    pyramid: Pyramid,
    thresholds: Thresholds,
    min_share: float,
    hypothesis: Row,
    table: HypothesisTable,
    scratch: Scratch,
) -> None:
    """Refine a hypothesis down to its work level, verify it, and store it in the table."""
    number = atomic_increment(table.used)
    hypothesis.status = Status.FAILED_REFINEMENT
    hypothesis.log_odds = UNSCORED_LOG_ODDS
    if refine_fine(bank, pyramid, min_share, hypothesis, scratch):
        support = table.support[number]
        hypothesis.status = verify_hypothesis(bank, pyramid, thresholds.verifier, hypothesis, support, scratch)
    store_hypothesis(table, thresholds.band, number, hypothesis)
    if hypothesis.status == Status.ACCEPTED and hypothesis.log_odds >= MIN_OWNING_LOG_ODDS:
        take_ownership(bank, pyramid.plane, table, number)


@kernel
def measure_support(bank: ModelBank, pyramid: Pyramid, hypotheses: Table, scratch: Scratch) -> Grey:
    """Refine hypotheses that are nearly in place, and return the support of their points, without verifying them."""
    support = np.zeros((len(hypotheses), MAX_POINTS), np.uint8)
    for number in range(len(hypotheses)):
        hypothesis = hypotheses[number]
        model = bank.models[hypothesis.model]
        if not hypothesis.check:  # A self-match has had no gradient check, and its pose is rougher than the others.
            refine_on_level(bank, pyramid, model.check_level, COARSE_POINTS, MAX_SEARCH_STEPS, hypothesis, scratch)
        if refine_fine(bank, pyramid, MIN_MEASURED_SHARE, hypothesis, scratch):
            count = len(level_points(bank, model, model.work_level))
            measure_support_of_points(model, count, hypothesis, scratch.probes, support[number])
    return support
