"""The appearances of many models, packed into a few flat arrays. Each is unpacked when it is first needed."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, partial
from typing import NamedTuple

import msgpack
import numpy as np

from lineament.model.appearance import Appearance
from lineament.runtime.arrays import Flags, Floats, Grey, Table
from lineament.runtime.mapped_arrays import appended

UNPACKED_KEPT = 1024  # This many unpacked appearances are cached, at about 20 KB each.

APPEARANCE_ROW = np.dtype(
    [
        ("owner", np.int64),  # This is the model's row in its bank. It never falls from one row to the next.
        ("start", np.int64),  # The packed appearance lies in this range of the data.
        ("end", np.int64),
        ("embedding", np.int64),  # This is its row among the embeddings, unless it is `colour_only`.
        ("radius", np.float64),
        ("elongation", np.float64),
        ("has_colour", np.bool_),
        ("crisp", np.bool_),
        ("colour_only", np.bool_),
    ],
    align=True,
)


class AppearanceBank(NamedTuple):
    """A bank has one row for each appearance, with all that is needed to choose among them."""

    rows: Table
    data: Grey
    embeddings: Floats


NO_APPEARANCES = AppearanceBank(np.zeros(0, APPEARANCE_ROW), np.zeros(0, np.uint8), np.zeros(0, np.float32))


class AppearancePacker:
    """Collects the appearances of a stream of models, for the end of a bank."""

    def __init__(self, onto: AppearanceBank = NO_APPEARANCES) -> None:
        self._onto = onto
        self._rows: list[tuple[object, ...]] = []
        self._data = bytearray()
        self._embeddings: list[Floats] = []

    def add(self, owner: int, appearances: Iterable[Appearance]) -> None:
        for each in appearances:
            start = len(self._onto.data) + len(self._data)
            embedding = len(self._onto.embeddings) + len(self._embeddings)
            self._data += msgpack.packb(each.packed())
            facts = each.radius, each.elongation, each.crop.ndim == 3, each.crisp, each.colour_only
            self._rows.append((owner, start, len(self._onto.data) + len(self._data), embedding, *facts))
            if not each.colour_only:
                self._embeddings.append(each.embeddings.copy())

    def pack(self) -> AppearanceBank:
        added = np.array(self._rows, APPEARANCE_ROW), np.frombuffer(self._data, np.uint8), np.array(self._embeddings)
        return AppearanceBank(*map(appended, self._onto, added))


class Appearances:
    """The flagged appearances of a bank, numbered from 0. Threads may share it."""

    def __init__(self, bank: AppearanceBank, chosen: Flags | None = None) -> None:
        self.rows = bank.rows if chosen is None else bank.rows[chosen]
        self.owners = self.rows["owner"].copy()
        self._bank = bank
        self._unpacked = lru_cache(UNPACKED_KEPT)(partial(_unpack, self.rows, bank.data))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: int) -> Appearance:
        return self._unpacked(number)

    def numbers_of(self, owner: int) -> range:
        """Return the numbers of one model's appearances."""
        return range(*np.searchsorted(self.owners, (owner, owner + 1)).tolist())

    def of(self, owner: int) -> list[Appearance]:
        return [self[number] for number in self.numbers_of(owner)]

    def embeddings(self) -> Floats:
        """Return the embeddings of all these appearances, of which none may be `colour_only`."""
        stored = self._bank.embeddings
        return stored if len(stored) == len(self.rows) else stored[self.rows["embedding"]]


def _unpack(rows: Table, data: Grey, number: int) -> Appearance:
    return Appearance.unpacked(msgpack.unpackb(data[rows["start"][number] : rows["end"][number]].tobytes()))
