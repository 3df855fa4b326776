"""A set of models in flat arrays, with their index and histograms: all that takes long to build for a large library."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from lineament.model.appearance_bank import NO_APPEARANCES, AppearanceBank, AppearancePacker, Appearances
from lineament.model.bank import ModelBank, pack_models, select_models
from lineament.model.model import Model
from lineament.propose.huet.hierarchy import ModelHistograms, model_histograms
from lineament.propose.indexed.index import Index, IndexBuilder, renumbered
from lineament.runtime.arrays import Flags

MAX_STALE_SHARE = 0.25  # The bank is packed again when more than this share of it is replaced or removed models.


@dataclass(frozen=True, eq=False)
class IndexedModels:
    """A model's number is its row in the bank. A replaced or removed model keeps its row, but is no longer `live`."""

    labels: list[str]  # These are the names by number.
    numbers: dict[str, int]  # This has the first row of each live model.
    live: Flags
    bank: ModelBank
    appearances: AppearanceBank
    histograms: ModelHistograms
    index: Index
    # These trees are mapped from a file. They never change, so they may hold models that are no longer live.
    mapped_index: Index

    @classmethod
    def empty(cls) -> IndexedModels:
        bank = pack_models([])
        return cls([], {}, np.zeros(0, np.bool_), bank, NO_APPEARANCES, model_histograms(bank), {}, {})

    def updated(self, added: Iterable[Model], removed: Collection[str] = ()) -> IndexedModels:
        """Return a copy without the removed models and with the added ones, which replace those of the same name."""
        labels, numbers = list(self.labels), dict(self.numbers)
        for name in removed:
            numbers.pop(name, None)
        builder, packer = IndexBuilder(), AppearancePacker(self.appearances)

        def numbered() -> Iterator[Model]:
            for model in added:
                numbers[model.name] = len(labels)
                for each in (model, *(other for other in model.others if other.findable)):
                    builder.add(len(labels), each)
                    packer.add(len(labels), each.appearances)
                    labels.append(model.name)
                    yield each

        bank = pack_models(numbered(), self.bank)
        live = _live_rows(bank, numbers)
        index, histograms = builder.build(self.index, live), model_histograms(bank, self.histograms)
        models = IndexedModels(labels, numbers, live, bank, packer.pack(), histograms, index, self.mapped_index)
        is_stale = np.count_nonzero(~live) > MAX_STALE_SHARE * len(live)
        return models._compacted() if is_stale and not self.mapped_index else models

    def _compacted(self) -> IndexedModels:
        """Return only the live models, with new numbers. The index must be newly built, because it is changed."""
        live, bank = self.live, select_models(self.bank, self.live)
        new_numbers = (np.cumsum(live) - 1).tolist()
        packer, appearances = AppearancePacker(), Appearances(self.appearances, live[self.appearances.rows["owner"]])
        for number, owner in enumerate(appearances.owners.tolist()):
            packer.add(new_numbers[owner], [appearances[number]])
        labels = list(compress(self.labels, live))
        numbers = {name: new_numbers[number] for name, number in self.numbers.items()}
        index = renumbered(self.index, live)
        return IndexedModels(labels, numbers, live[live], bank, packer.pack(), model_histograms(bank), index, {})


def _live_rows(bank: ModelBank, numbers: Mapping[str, int]) -> Flags:
    """Flag the rows of these models, with those of their further views and counter-examples."""
    is_first = np.zeros(len(bank.models), np.bool_)
    is_first[np.fromiter(numbers.values(), np.int64, len(numbers))] = True
    return np.asarray(is_first[np.arange(len(is_first)) - bank.models["rows_after_first"]])
