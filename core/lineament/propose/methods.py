"""Holds the methods of proposing that a user can choose between, and runs the chosen one."""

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

SMALL_SUBSET_SHARE = 0.25  # A subset of at most this share of the library gets its own index.
SUBSETS_KEPT = 16  # This many subsets are cached, because each camera may search its own.


class Proposers:
    """Holds what each method needs for one set of models. `live` flags those that are not replaced or removed."""

    def __init__(self, bank: ModelBank, live: Flags, index: Index, earlier: Proposers | None) -> None:
        self._bank = bank
        self.statistics = IndexStatistics.of(index, bank.models[live])
        # The weak proxy avoids a reference cycle.
        subset_statistics = partial(Proposers._subset_statistics, weakref.proxy(self))
        self._cached_subset_statistics = lru_cache(SUBSETS_KEPT)(subset_statistics)
        self.hierarchy: Hierarchy = Hierarchy(bank, live, earlier.hierarchy if earlier else None)
        self.clemens: ClemensProposer = ClemensProposer(bank, live, earlier.clemens if earlier else None)

    def statistics_for(self, allowed: Flags) -> IndexStatistics:
        """Return the index to search. A small subset gets its own, or the other models would crowd it out."""
        small = 0 < np.count_nonzero(allowed) <= SMALL_SUBSET_SHARE * len(allowed)
        return self._cached_subset_statistics(allowed.tobytes()) if small else self.statistics

    def _subset_statistics(self, allowed_bytes: bytes) -> IndexStatistics:
        """Build an index of the allowed models alone. Their flags come as bytes, which can be a cache key."""
        allowed = np.frombuffer(allowed_bytes, np.bool_)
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
