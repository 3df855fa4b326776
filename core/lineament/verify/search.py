"""One search of one frame. Every method hands its proposals to `verify`, so all share one judge."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.line_pattern import LinePattern
from lineament.model.bank import ModelBank
from lineament.options import SearchOptions
from lineament.records import Unknown
from lineament.refine.hypotheses import Status, proposals_from
from lineament.refine.pose import refine_at_full_resolution
from lineament.refine.probes import new_scratch
from lineament.runtime.arrays import Flags, Grey, Ints, Table
from lineament.runtime.parallel import CORES, parallel_map, split_range
from lineament.runtime.stage_timer import StageTimer
from lineament.verify.candidates import candidate_merits
from lineament.verify.cascade import Thresholds, run_cascade
from lineament.verify.evidence import evidence_threshold
from lineament.verify.gradient_check import check_proposals
from lineament.verify.hypothesis_table import HypothesisTable, add_accepted
from lineament.verify.suppression import suppress_non_maxima

TRIALS_BETWEEN_LOOKS = 200  # at the clock
SHARE_OF_THRESHOLD = 0.0088  # the least share of an outline that could meet the bar, for each unit of the bar
INFORMATION_OF_BUSY_THRESHOLD = 4.0  # for each unit by which a busy frame raises the bar
CHECK_OF_SHARE = 0.7  # a rough pose checks at about this times the share that is visible
CONFIRMED_SHARE = 0.98  # of an expected part's outline must be in place to spare it the index and its rivals
FULL_LEDGER = 0.99
CHECKS_PER_TASK, POLISHES_PER_TASK = 1500, 8
MAX_POSTPONED = 60


class FailureBudget(NamedTuple):
    failures: int  # in a row,
    per_proposal: float = 0.0  # and so many more for each proposal that passed the check

    def limit_for(self, proposals: int) -> int:
        return self.failures + int(proposals * self.per_proposal)


class Accepted(NamedTuple):
    hypotheses: Table
    support: Grey


class Search:
    def __init__(
        self,
        bank: ModelBank,
        pattern: LinePattern,
        table: HypothesisTable,
        allowed: Flags,
        models: int,
        options: SearchOptions,
        timer: StageTimer,
    ) -> None:
        """`allowed` marks the models that may be proposed, or is empty for all; `models` is their number."""
        self.bank, self.pattern, self.allowed, self.timer = bank, pattern, allowed, timer
        self.table, self.scratch = table, new_scratch()
        self.model_count, self.complete = models, True
        self.proposed: list[Table] = []  # all, as the check left them
        self.checked_proposals: list[Table] = []  # those that passed it, with their fate
        self.evidence_threshold, self.least_share = (
            evidence_threshold(models * pattern.edge_density()),
            SHARE_OF_THRESHOLD * evidence_threshold(models),
        )
        self._least_information = INFORMATION_OF_BUSY_THRESHOLD * (self.evidence_threshold - evidence_threshold(models))
        self.options = options
        self.accepted = Accepted(table.hypotheses[:0], table.support[:0])  # Non-maximum suppression fills this in.
        self.unknown: tuple[Unknown, ...] = ()

    @property
    def hypotheses(self) -> Table:
        """The fits that reached the work level."""
        return self.table.hypotheses[: self.table.used[0]]

    def out_of_time(self) -> bool:
        """Ask before each piece of work: a yes marks the search as cut short."""
        late = self.options.budget_ms is not None and self.timer.elapsed_ms > self.options.budget_ms
        if late:
            self.complete = False
        return late

    def verify(self, proposals: Table, least_votes: float, failure_budget: int) -> None:
        """Check the proposals, then try those that pass."""
        passed = self.check(proposals, least_votes)
        self.timer.lap("check", len(passed))
        self.verify_checked(passed, FailureBudget(failure_budget))

    def check(self, proposals: Table, least_votes: float) -> Table:
        """Copies of the proposals that pass the cheap test. Any thread may call it."""

        def check(share: tuple[int, int]) -> None:
            if not self.out_of_time():
                least_check = CHECK_OF_SHARE * self.least_share
                check_proposals(
                    self.bank, self.pattern.pyramid, proposals[slice(*share)], float(least_votes), least_check
                )

        parallel_map(check, split_range(len(proposals), len(proposals) // CHECKS_PER_TASK))
        self.proposed.append(proposals)
        return proposals.take(proposals["rank"].nonzero()[0])

    def verify_checked(
        self, proposals: Table, failure_budget: FailureBudget, least_check: float = 0.0, settling: float = 0.0
    ) -> Table:
        """Refine and judge proposals, the most promising first, until too many fail in a row.

        Returns the most promising of those not tried, among them any that checked under `least_check`.
        """
        if not len(proposals):
            return proposals
        table, order, before = self.table, (-proposals["rank"]).argsort(kind="stable"), len(self.hypotheses)
        due = order[proposals["check"][order] >= least_check] if least_check else order
        least = CHECK_OF_SHARE * self.least_share, self.least_share, self.evidence_threshold, self._least_information
        bands = len(table.bands)
        positions = (proposals["position"].imag[due] // table.band_px).clip(0, bands - 1) if bands > 1 else None
        table.bands["failures"] = 0

        def try_band(band: int) -> None:
            own, scratch = due if positions is None else due[positions == band], new_scratch() if band else self.scratch
            thresholds = Thresholds(
                *least,
                self.pattern.background_intensity,
                settling,
                failure_budget.limit_for(len(proposals) * len(own) // len(due)),
                band,
            )
            for first in range(0, len(own), TRIALS_BETWEEN_LOOKS):
                batch = own[first : first + TRIALS_BETWEEN_LOOKS]
                if self.out_of_time() or run_cascade(
                    self.bank, self.pattern.pyramid, proposals, batch, thresholds, table, scratch
                ) < len(batch):
                    return

        for parity in range(min(bands, 2) if len(due) else 0):
            parallel_map(try_band, range(parity, bands, 2))
        self.complete &= len(self.hypotheses) < FULL_LEDGER * len(table.hypotheses)
        self.checked_proposals.append(proposals)
        self.timer.lap("verify", len(self.hypotheses) - before)
        untried: Ints = order[proposals["status"][order] == Status.PROPOSED.value]
        return proposals.take(untried[: MAX_POSTPONED * bands])

    def confirm(self, expected: Table) -> None:
        """Try fits of an earlier frame where they are now expected."""
        self.verify_checked(
            self.check(proposals_from(expected), 0.0), FailureBudget(len(expected)), settling=CONFIRMED_SHARE
        )

    def adopt(self, winners: Accepted) -> None:
        """Take over the verdicts of an earlier frame that has not changed where they lie."""
        add_accepted(self.bank, self.pattern.pyramid.plane, winners.hypotheses, winners.support, self.table)

    def suppress_non_maxima(self) -> None:
        """Keep as `accepted` the verified hypotheses whose edges no better hypothesis explains."""
        plane = self.pattern.pyramid.plane
        merits = candidate_merits(self.bank, plane, self.table)
        order = (-merits).argsort(kind="stable")[: np.count_nonzero(merits)]
        numbers = suppress_non_maxima(self.bank, plane, self.table, order)
        self.accepted = Accepted(self.table.hypotheses.take(numbers), self.table.support[numbers])
        self.timer.lap("suppression", len(numbers))

    def refine_accepted(self) -> None:
        """Refine the poses of the accepted hypotheses on the frame's own pixels."""
        hypotheses = self.accepted.hypotheses

        def refine(rows: tuple[int, int]) -> None:
            scratch = new_scratch() if rows[0] else self.scratch
            refine_at_full_resolution(self.bank, self.pattern.pyramid, hypotheses[slice(*rows)], scratch)

        parallel_map(refine, split_range(len(hypotheses), min(len(hypotheses) // POLISHES_PER_TASK, CORES)))
        self.timer.lap("final_refinement", len(hypotheses))


def searched_models(live: Flags, search: Search) -> Flags:
    """The models that a search may propose."""
    return live & search.allowed if len(search.allowed) else live
