"""Holds the methods of proposing that a user can choose between, and runs the chosen one."""

from __future__ import annotations

from collections.abc import Sequence

from lineament.model.bank import ModelBank
from lineament.propose.clemens.method import ClemensProposer
from lineament.propose.huet.hierarchy import Hierarchy, ModelHistograms
from lineament.propose.huet.method import propose_by_hierarchy
from lineament.propose.indexed.index import Index
from lineament.propose.indexed.passes import propose_by_index
from lineament.propose.indexed.statistics import IndexStatistics
from lineament.runtime.arrays import Flags
from lineament.verify.search import Search


class Proposers:
    """Holds what each method needs for one set of models. `live` flags those that are not replaced or removed."""

    def __init__(
        self,
        bank: ModelBank,
        live: Flags,
        indexes: Sequence[Index],
        histograms: ModelHistograms,
        earlier: Proposers | None,
    ) -> None:
        """`earlier` served models with the same numbers, and hands on what it has cached."""
        self.statistics = IndexStatistics.of(indexes, bank.models, live)
        self.hierarchy = Hierarchy(bank, live, histograms)
        self.clemens: ClemensProposer = ClemensProposer(bank, live, earlier.clemens if earlier else None)

    def propose(self, search: Search) -> None:
        """Hand the search the proposals of the method that its options name."""
        method = search.options.method
        if method == "auto":
            propose_by_index(search, self.statistics)
        elif method == "huet":
            propose_by_hierarchy(search, self.hierarchy)
        else:
            self.clemens.propose(search, method)
