"""The methods of proposing that a user can choose between."""

from __future__ import annotations

import weakref
from functools import lru_cache, partial

import numpy as np

from lineament.model.bank import ModelBank
from lineament.propose.clemens.method import ClemensProposer
from lineament.propose.huet.hierarchy import Hierarchy
from lineament.propose.huet.method import propose_by_hierarchy
from lineament.propose.indexed.index import Index, IndexBuilder
from lineament.propose.indexed.passes import propose_by_index
from lineament.propose.indexed.statistics import IndexStatistics
from lineament.runtime.arrays import Flags
from lineament.verify.search import Search

SMALL_SUBSET, SUBSETS_KEPT = 0.25, 16  # of the library; each camera may search its own


class Proposers:
    """What the methods know of one set of models. `live` marks those of the bank that are not replaced or removed."""

    def __init__(self, bank: ModelBank, live: Flags, index: Index, earlier: Proposers | None) -> None:
        self.statistics, self._bank = IndexStatistics.of(index, bank.models[live]), bank
        self._narrowed = lru_cache(SUBSETS_KEPT)(partial(Proposers._stock_of, weakref.proxy(self)))  # makes no cycle
        self.hierarchy: Hierarchy = Hierarchy(bank, live, earlier.hierarchy if earlier else None)
        self.clemens: ClemensProposer = ClemensProposer(bank, live, earlier.clemens if earlier else None)

    def statistics_for(self, allowed: Flags) -> IndexStatistics:
        """A small subset gets an index of its own, or the rest of the library would crowd it out."""
        small = 0 < np.count_nonzero(allowed) <= SMALL_SUBSET * len(allowed)
        return self._narrowed(allowed.tobytes()) if small else self.statistics

    def _stock_of(self, marks: bytes) -> IndexStatistics:
        allowed = np.frombuffer(marks, np.bool_)
        return IndexStatistics.of(IndexBuilder().build(self.statistics.trees, allowed), self._bank.models[allowed])

    def propose(self, search: Search) -> None:
        """Hand the search the proposals of the method that its options name."""
        method = search.options.method
        if method == "auto":
            propose_by_index(search, self.statistics_for(search.allowed))
        elif method == "huet":
            propose_by_hierarchy(search, self.hierarchy)
        else:
            self.clemens.propose(search, method)
