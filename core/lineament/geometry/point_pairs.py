"""The pose that a set of matched points implies, kept up to date as points are added."""

from __future__ import annotations

import numpy as np

from lineament.geometry.vectors import dot, length, times, unit
from lineament.runtime.arrays import Row
from lineament.runtime.jit import step

PAIRS = np.dtype(
    [
        ("at", np.complex128),  # a model point p lies at `at + turn * p`
        ("turn", np.complex128),  # of unit length
        ("stretch", np.float64),  # the scale that would fit best
        ("count", np.int64),
        ("model_sum", np.complex128),
        ("frame_sum", np.complex128),
        ("products", np.complex128),
        ("squares", np.float64),
        ("lean", np.complex128),
    ]
)


@step
def add_pair(pairs: Row, p: complex, q: complex, lean: complex) -> None:
    """Model point p lies at q. `lean` is the turn that their directions imply, times a weight in square pixels.

    The pose is that of least squares, in which directions settle the turn until points far apart outweigh them.
    """
    pairs.count += 1
    pairs.model_sum += p
    pairs.frame_sum += q
    pairs.products += q * p.conjugate()
    pairs.squares += dot(p, p)
    pairs.lean += lean
    middle = times(pairs.model_sum, 1 / pairs.count)
    product = pairs.products - pairs.frame_sum * middle.conjugate()
    pairs.turn = unit(product + pairs.lean)
    pairs.at = times(pairs.frame_sum, 1 / pairs.count) - pairs.turn * middle
    weight = length(pairs.lean) + 1e-9
    pairs.stretch = (length(product) + weight) / (pairs.squares - dot(pairs.model_sum, middle) + weight)
