"""One search of one frame. Every method hands its proposals to `verify`, so all share one judge."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.line_pattern import Pattern
from lineament.model.bank import Bank
from lineament.refine.hypotheses import Fate, proposals_like
from lineament.refine.pose import polish
from lineament.refine.probes import new_bench
from lineament.runtime.arrays import Flags, Grey, Ints, Table
from lineament.runtime.parallel import CORES, shares, together
from lineament.runtime.stage_timer import Clock
from lineament.verify.candidates import contenders
from lineament.verify.cascade import Demands, try_fits
from lineament.verify.evidence import bar_for
from lineament.verify.gradient_check import check_proposals
from lineament.verify.hypothesis_table import Ledger, enter
from lineament.verify.suppression import compete

TRIALS_BETWEEN_LOOKS = 200  # at the clock
SHARE_OF_BAR = 0.0088  # the least share of an outline that could meet the bar, for each unit of the bar
INFORMATION_OF_BUSY_BAR = 4.0  # for each unit by which a busy frame raises the bar
CHECK_OF_SHARE = 0.7  # a rough pose checks at about this times the share that is visible
CONFIRMED_SHARE = 0.98  # of an expected part's outline must be in place to spare it the index and its rivals
FULL_LEDGER = 0.99
CHECKS_A_TASK, POLISHES_A_TASK = 1500, 8
MOST_POSTPONED = 60


class Patience(NamedTuple):
    failures: int  # in a row,
    persistence: float = 0.0  # and so many more for each proposal that passed the check

    def among(self, proposals: int) -> int:
        return self.failures + int(proposals * self.persistence)


class Winners(NamedTuple):
    fits: Table
    support: Grey


class Search:
    def __init__(
        self,
        bank: Bank,
        pattern: Pattern,
        ledger: Ledger,
        allowed: Flags,
        models: int,
        budget_ms: float | None,
        clock: Clock,
    ) -> None:
        """`allowed` marks the models that may be proposed, or is empty for all; `models` is their number."""
        self.bank, self.pattern, self.allowed, self.clock = bank, pattern, allowed, clock
        self.ledger, self.bench = ledger, new_bench()
        self.models, self.complete = models, True
        self.proposed: list[Table] = []  # all, as the check left them
        self.trials: list[Table] = []  # those that passed it, with their fate
        self.bar, self.least_share = bar_for(models * pattern.busyness()), SHARE_OF_BAR * bar_for(models)
        self._budget_ms, self._least_information = budget_ms, INFORMATION_OF_BUSY_BAR * (self.bar - bar_for(models))

    @property
    def tried(self) -> Table:
        """The fits that reached the work level."""
        return self.ledger.fits[: self.ledger.used[0]]

    def out_of_time(self) -> bool:
        """Ask before each piece of work: a yes marks the search as cut short."""
        late = self._budget_ms is not None and self.clock.elapsed_ms > self._budget_ms
        if late:
            self.complete = False
        return late

    def verify(self, proposals: Table, least_votes: float, patience: int) -> None:
        """Check the proposals, then try those that pass."""
        passed = self.checked(proposals, least_votes)
        self.clock.lap("check", len(passed))
        self.try_checked(passed, Patience(patience))

    def checked(self, proposals: Table, least_votes: float) -> Table:
        """Copies of the proposals that pass the cheap test. Any thread may call it."""

        def check(share: tuple[int, int]) -> None:
            if not self.out_of_time():
                least_check = CHECK_OF_SHARE * self.least_share
                check_proposals(
                    self.bank, self.pattern.pyramid, proposals[slice(*share)], float(least_votes), least_check
                )

        together(check, shares(len(proposals), len(proposals) // CHECKS_A_TASK))
        self.proposed.append(proposals)
        return proposals.take(proposals["rank"].nonzero()[0])

    def try_checked(
        self, proposals: Table, patience: Patience, least_check: float = 0.0, settling: float = 0.0
    ) -> Table:
        """Refine and judge proposals, the most promising first, until too many fail in a row.

        Returns the most promising of those not tried, among them any that checked under `least_check`.
        """
        if not len(proposals):
            return proposals
        ledger, order, before = self.ledger, (-proposals["rank"]).argsort(kind="stable"), len(self.tried)
        due = order[proposals["check"][order] >= least_check] if least_check else order
        least = CHECK_OF_SHARE * self.least_share, self.least_share, self.bar, self._least_information
        bands = len(ledger.bands)
        places = (proposals["at"].imag[due] // ledger.band_px).clip(0, bands - 1) if bands > 1 else None
        ledger.bands["failures"] = 0

        def try_band(band: int) -> None:
            own, bench = due if places is None else due[places == band], new_bench() if band else self.bench
            demands = Demands(
                *least, self.pattern.backdrop, settling, patience.among(len(proposals) * len(own) // len(due)), band
            )
            for first in range(0, len(own), TRIALS_BETWEEN_LOOKS):
                batch = own[first : first + TRIALS_BETWEEN_LOOKS]
                if self.out_of_time() or try_fits(
                    self.bank, self.pattern.pyramid, proposals, batch, demands, ledger, bench
                ) < len(batch):
                    return

        for parity in range(min(bands, 2) if len(due) else 0):
            together(try_band, range(parity, bands, 2))
        self.complete &= len(self.tried) < FULL_LEDGER * len(ledger.fits)
        self.trials.append(proposals)
        self.clock.lap("judge", len(self.tried) - before)
        untried: Ints = order[proposals["fate"][order] == Fate.PROPOSED.value]
        return proposals.take(untried[: MOST_POSTPONED * bands])

    def confirm(self, expected: Table) -> None:
        """Try fits of an earlier frame where they are now expected."""
        self.try_checked(self.checked(proposals_like(expected), 0.0), Patience(len(expected)), settling=CONFIRMED_SHARE)

    def adopt(self, winners: Winners) -> None:
        """Take over the verdicts of an earlier frame that has not changed where they lie."""
        enter(self.bank, self.pattern.pyramid.plane, winners.fits, winners.support, self.ledger)

    def winners(self) -> Winners:
        """The accepted fits that keep their edges in competition, polished at full size."""
        merits = contenders(self.bank, self.pattern.pyramid.plane, self.ledger)
        order = (-merits).argsort(kind="stable")[: np.count_nonzero(merits)]
        numbers = compete(self.bank, self.pattern.pyramid.plane, self.ledger, order)
        winners = Winners(self.ledger.fits.take(numbers), self.ledger.support[numbers])
        self.clock.lap("compete", len(numbers))

        def polish_share(share: tuple[int, int]) -> None:
            polish(
                self.bank, self.pattern.pyramid, winners.fits[slice(*share)], new_bench() if share[0] else self.bench
            )

        together(polish_share, shares(len(numbers), min(len(numbers) // POLISHES_A_TASK, CORES)))
        self.clock.lap("polish", len(numbers))
        return winners


def searched(live: Flags, search: Search) -> Flags:
    """The models that a search may propose."""
    return live & search.allowed if len(search.allowed) else live
