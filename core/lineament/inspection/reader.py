"""Where the face of a part ends in each row of a strip, as odds.

Rims, side walls, shadows and sharpening all make steps of grey beside the face's edge, and often stronger ones.
A network that was trained on simulated parts tells them apart.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from lineament.arrays import Floats, Ints
from lineament.inspection.network import blank, chances
from lineament.inspection.strip import FEATURES, describe

REACH = 8  # cells to each side of the outline
OFFSETS = np.arange(-REACH - 1, REACH + 2)  # the first stands for no material within reach, the last for no end to it
COMPANY = -4, -2, -1, 0, 1, 2, 4  # the readings along the outline that each is joined with


@lru_cache(maxsize=256)
def company(count: int, *, placed: bool) -> Ints:
    readings = np.arange(len(blank(count, 0)))[:, None]
    return np.asarray((readings + np.multiply(COMPANY, placed)).clip(0, count - 1))


def read(strip: Floats, rows: Ints, context: Floats, *, placed: bool) -> Floats:
    """The chance of each of OFFSETS for each of the rows. The arguments are those of `describe`.

    Rows that are `placed` must be every other one of the strip. Others may lie far apart.
    """
    describe(strip, rows, context, placed, features := blank(len(rows), FEATURES))
    return chances("edges", features, company(len(rows), placed=placed))[: len(rows)]
