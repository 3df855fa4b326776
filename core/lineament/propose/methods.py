"""The methods of proposing that a user can choose between."""

from __future__ import annotations

import weakref
from functools import lru_cache, partial

import numpy as np

from lineament.model.bank import ModelBank
from lineament.options import SearchOptions
from lineament.propose.clemens.method import ClemensProposer
from lineament.propose.huet.hierarchy import Hierarchy
from lineament.propose.huet.method import propose_by_hierarchy
from lineament.propose.indexed.index import Index, IndexBuilder
from lineament.propose.indexed.passes import propose_by_index
from lineament.propose.indexed.statistics import IndexStatistics
from lineament.records import Method, Unknown
from lineament.runtime.arrays import Flags
from lineament.unknown.detector import UnknownObjectDetector
from lineament.verify import edge_refit
from lineament.verify.search import Search

SMALL_SUBSET, SUBSETS_KEPT = 0.25, 16  # of the library; each camera may search its own
COURSES_KEPT = 256  # of about 40 KB each


class Proposers:
    """What the methods know of one set of models. `live` marks those of the bank that are not replaced or removed."""

    def __init__(
        self, bank: ModelBank, live: Flags, labels: list[str], index: Index, earlier: Proposers | None
    ) -> None:
        self.statistics, self._bank = IndexStatistics.of(index, bank.models[live]), bank
        self._narrowed = lru_cache(SUBSETS_KEPT)(partial(Proposers._stock_of, weakref.proxy(self)))  # makes no cycle
        self._courses = lru_cache(COURSES_KEPT)(partial(edge_refit.sampled_outline_of, bank))
        self.hierarchy: Hierarchy = Hierarchy(bank, live, earlier.hierarchy if earlier else None)
        self.clemens: ClemensProposer = ClemensProposer(bank, live, earlier.clemens if earlier else None)
        self.unknown_detector = UnknownObjectDetector(self.hierarchy, labels)

    def statistics_for(self, allowed: Flags) -> IndexStatistics:
        """A small subset gets an index of its own, or the rest of the library would crowd it out."""
        small = 0 < np.count_nonzero(allowed) <= SMALL_SUBSET * len(allowed)
        return self._narrowed(allowed.tobytes()) if small else self.statistics

    def _stock_of(self, marks: bytes) -> IndexStatistics:
        allowed = np.frombuffer(marks, np.bool_)
        return IndexStatistics.of(IndexBuilder().build(self.statistics.trees, allowed), self._bank.models[allowed])

    def run(self, method: Method, search: Search, known: tuple[Unknown, ...] = ()) -> tuple[Unknown, ...]:
        """Propose to the search, and return the objects that stay unexplained. `known` are those of the last frame."""
        if method == "auto":
            propose_by_index(search, self.statistics_for(search.allowed))
        elif method == "huet":
            propose_by_hierarchy(search, self.hierarchy)
        else:
            self.clemens.propose(search, method)
        edge_refit.refit_edges(search, self._courses)
        return self.unknown_detector.find(search, known, propose=method == "auto")


def warm_up(method: Method = "auto") -> None:
    """Compile or load every kernel that a method can need, so that no frame has to wait for one."""
    from lineament.learn.learn import learn
    from lineament.recogniser import Recogniser  # which imports this module

    picture = np.full((96, 192), 200, np.uint8)
    picture[20:70, 24:50] = picture[50:70, 24:80] = picture[30:60, 120:170] = 50  # a part, and an unknown one
    picture = np.vstack([picture, np.full((160, 192), 200, np.uint8)])
    picture[128:160] = picture[192:224] = 120  # bands that run out of the picture, so that faces are traced too
    recogniser = Recogniser([learn("sample", picture[:96, :96].copy())])
    recogniser.find(picture, SearchOptions(method))
    recogniser.proposers.hierarchy.warm_up()
    search = recogniser.begin(picture[:96, :96], SearchOptions())
    recogniser.proposers.run("auto", search)
    edge_refit.warm_up(search)
