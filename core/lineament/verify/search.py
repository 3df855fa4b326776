"""The state of one search of one frame. Every method hands its proposals to it, so all share one verifier."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.crop_source import CropSource
from lineament.extract.line_pattern import LinePattern
from lineament.model.bank import ModelBank
from lineament.options import SearchOptions
from lineament.records import Unknown
from lineament.refine.hypotheses import HYPOTHESIS, Status, proposals_from
from lineament.refine.pose import refine_at_full_resolution
from lineament.refine.scratch import new_scratch
from lineament.runtime.arrays import Flags, Grey, Ints, Table, select_rows
from lineament.runtime.parallel import CORES, parallel_map, split_range
from lineament.runtime.stage_timer import StageTimer
from lineament.verify.cascade import Thresholds, run_cascade
from lineament.verify.evidence import best_chance_evidence
from lineament.verify.gradient_check import check_proposals
from lineament.verify.hypothesis_table import HypothesisTable, add_verified
from lineament.verify.scorer import fitted_scorer, log_odds_of
from lineament.verify.suppression import suppress_non_maxima
from lineament.verify.verifier import Verifier

PROPOSALS_PER_BATCH = 200  # The time budget is tested after the cascade has tried this many proposals.
INLIER_SHARE_PER_EVIDENCE = 0.0088  # The required share of inliers is this multiple of the chance evidence.
CHECK_PER_VISIBLE_SHARE = 0.7  # The gradient check scores a rough pose at about this multiple of its visible share.
FULL_TABLE_SHARE = 0.99  # A search that fills this share of the hypothesis table counts as incomplete.
CHECKS_PER_TASK = 1500  # A thread's task is to check at least this many proposals.
REFINEMENTS_PER_TASK = 8  # A thread's task is to refine at least this many accepted hypotheses.
MAX_POSTPONED_PER_BAND = 60  # At most this many untried proposals are handed back for a later pass.


class FailureBudget(NamedTuple):
    """How many proposals may fail in a row before the cascade stops."""

    failures: int
    per_proposal: float = 0.0  # Each proposal that passed the gradient check adds this many failures.

    def limit_for(self, proposals: int) -> int:
        """Return the number of failures that is allowed among this many proposals."""
        return self.failures + int(proposals * self.per_proposal)


class Accepted(NamedTuple):
    """Accepted hypotheses, and the support of each of their points."""

    hypotheses: Table
    support: Grey

    def subset(self, rows: Ints | Flags) -> Accepted:
        """Return the rows with these numbers or flags."""
        return Accepted(select_rows(self.hypotheses, rows), self.support[rows])


class Parts(NamedTuple):
    """What a search has decided in the end."""

    named: Table
    doubtful: Table  # Each of these hypotheses resembles an object, but not enough to name it.

    @classmethod
    def none(cls) -> Parts:
        """Return a decision that names nothing."""
        return cls(np.zeros(0, HYPOTHESIS), np.zeros(0, HYPOTHESIS))


class Search:
    """One search of one frame: its thresholds, its hypotheses so far, and the stages that add to them."""

    def __init__(
        self,
        bank: ModelBank,
        pattern: LinePattern,
        table: HypothesisTable,
        model_count: int,
        options: SearchOptions,
        timer: StageTimer,
    ) -> None:
        self.bank = bank
        self.pattern = pattern
        self.table = table
        self.model_count = model_count
        self.options = options
        self.timer = timer
        self.scratch = new_scratch()
        self.complete = True  # This is cleared when the time budget or the table runs out.
        self.proposed: list[Table] = []  # These are all proposals, as the gradient check left them.
        self.checked_proposals: list[Table] = []  # These passed the gradient check, and have their later status.
        self.accepted = Accepted(table.hypotheses[:0], table.support[:0])  # Non-maximum suppression fills this in.
        self.parts = Parts.none()  # The last stage fills this in.
        self.unknown: tuple[Unknown, ...] = ()
        self.colour: CropSource | None = None  # This is the frame in BGR, if it and some model have colour.

        self.verifier = Verifier(
            fitted_scorer(),
            log_odds_of(options.min_confidence),
            best_chance_evidence(model_count * pattern.edge_density()),
            pattern.edge_density() - 1,
            pattern.background_intensity,
        )
        self._min_inlier_share = INLIER_SHARE_PER_EVIDENCE * best_chance_evidence(model_count)
        self._min_check = CHECK_PER_VISIBLE_SHARE * self._min_inlier_share

    @property
    def hypotheses(self) -> Table:
        """The hypotheses that have passed coarse refinement, whatever their status is now."""
        return self.table.hypotheses[: self.table.used[0]]

    def out_of_time(self) -> bool:
        """Return whether the time budget is spent. Call it only before more work, as it marks the search incomplete."""
        late = self.options.budget_ms is not None and self.timer.elapsed_ms > self.options.budget_ms
        if late:
            self.complete = False
        return late

    def verify(self, proposals: Table, failure_budget: int) -> None:
        """Run the gradient check on the proposals, and the cascade on those that pass."""
        passed = self.check(proposals)
        self.timer.lap("check", len(passed))
        self.verify_checked(passed, FailureBudget(failure_budget))

    def check(self, proposals: Table, min_votes: float = 1.0) -> Table:
        """Return copies of the proposals that pass the gradient check. Any thread may call this."""

        def check_rows(rows: tuple[int, int]) -> None:
            if not self.out_of_time():
                batch = proposals[slice(*rows)]
                check_proposals(self.bank, self.pattern.pyramid, batch, float(min_votes), self._min_check)

        parallel_map(check_rows, split_range(len(proposals), len(proposals) // CHECKS_PER_TASK))
        self.proposed.append(proposals)
        return proposals.take(proposals["rank"].nonzero()[0])

    def verify_checked(self, proposals: Table, failure_budget: FailureBudget, min_check: float = 0.0) -> Table:
        """Run the cascade on checked proposals, the highest rank first, until too many fail in a row.

        Return the best of those that were not tried, which include any with a check score under `min_check`.
        """
        if not len(proposals):
            return proposals
        table, pyramid = self.table, self.pattern.pyramid
        rows_before = len(self.hypotheses)
        order = (-proposals["rank"]).argsort(kind="stable")
        eligible = order[proposals["check"][order] >= min_check] if min_check else order
        bands = len(table.bands)
        band_of = (proposals["position"].imag[eligible] // table.band_px).clip(0, bands - 1) if bands > 1 else None
        table.bands["failures"] = 0

        def verify_band(band: int) -> None:
            in_band = eligible if band_of is None else eligible[band_of == band]
            scratch = new_scratch() if band else self.scratch
            thresholds = Thresholds(
                min_check=self._min_check,
                min_inlier_share=self._min_inlier_share,
                verifier=self.verifier,
                failure_budget=failure_budget.limit_for(len(proposals) * len(in_band) // len(eligible)),
                band=band,
            )
            for start in range(0, len(in_band), PROPOSALS_PER_BATCH):
                if self.out_of_time():
                    return
                batch = in_band[start : start + PROPOSALS_PER_BATCH]
                if run_cascade(self.bank, pyramid, proposals, batch, thresholds, table, scratch) < len(batch):
                    return

        if len(eligible):
            for parity in range(min(bands, 2)):  # Neighbouring bands share edges, so they must not run at once.
                parallel_map(verify_band, range(parity, bands, 2))
        self.complete &= len(self.hypotheses) < FULL_TABLE_SHARE * len(table.hypotheses)
        self.checked_proposals.append(proposals)
        self.timer.lap("verify", len(self.hypotheses) - rows_before)
        untried: Ints = order[proposals["status"][order] == Status.PROPOSED.value]
        return proposals.take(untried[: MAX_POSTPONED_PER_BAND * bands])

    def confirm(self, expected: Table) -> None:
        """Verify hypotheses of an earlier frame at the poses where they are now expected, and fill `accepted`."""
        passed = self.check(proposals_from(expected))
        self.verify_checked(passed, FailureBudget(len(expected)))
        self.suppress_non_maxima()

    def adopt(self, accepted: Accepted) -> None:
        """Accept hypotheses of an earlier frame without verifying them, because the frame is unchanged around them."""
        add_verified(self.bank, self.pattern.pyramid.plane, accepted.hypotheses, accepted.support, self.table)

    def suppress_non_maxima(self) -> None:
        """Keep as `accepted` the hypotheses that win their edges and reach the minimum confidence."""
        statuses = self.hypotheses["status"]
        were_accepted = statuses == Status.ACCEPTED.value
        winners = suppress_non_maxima(self.bank, self.verifier, self.table, self.scratch)
        confident = statuses[winners] == Status.ACCEPTED.value
        if len(refused := winners[were_accepted[winners] & ~confident]):  # Their edges belong to unknown objects.
            self.table.owners[np.isin(self.table.owners, refused + 1)] = 0
        numbers = winners[confident]
        self.accepted = Accepted(self.table.hypotheses.take(numbers), self.table.support[numbers])
        self.timer.lap("suppression", len(numbers))

    def refine_accepted(self) -> None:
        """Refine the poses of the accepted hypotheses on the frame's own pixels."""
        hypotheses = self.accepted.hypotheses

        def refine(rows: tuple[int, int]) -> None:
            scratch = new_scratch() if rows[0] else self.scratch
            refine_at_full_resolution(self.bank, self.pattern.pyramid, hypotheses[slice(*rows)], scratch)

        parallel_map(refine, split_range(len(hypotheses), min(len(hypotheses) // REFINEMENTS_PER_TASK, CORES)))
        self.timer.lap("final_refinement", len(hypotheses))
