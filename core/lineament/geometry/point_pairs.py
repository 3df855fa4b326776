"""The pose that a set of matched points implies, kept up to date as points are added."""

from __future__ import annotations

import numpy as np

from lineament.geometry.vectors import dot, length, scaled, unit
from lineament.runtime.arrays import Row
from lineament.runtime.jit import subroutine

POINT_PAIRS = np.dtype(
    [
        ("position", np.complex128),  # a model point p lies at `at + turn * p`
        ("rotation", np.complex128),  # of unit length
        ("stretch", np.float64),  # the scale that would fit best
        ("count", np.int64),
        ("model_sum", np.complex128),
        ("frame_sum", np.complex128),
        ("products", np.complex128),
        ("squares", np.float64),
        ("direction_sum", np.complex128),
    ]
)


@subroutine
def add_pair(pairs: Row, p: complex, q: complex, lean: complex) -> None:
    """Model point p lies at q. `lean` is the turn that their directions imply, times a weight in square pixels.

    The pose is that of least squares, in which directions settle the turn until points far apart outweigh them.
    """
    pairs.count += 1
    pairs.model_sum += p
    pairs.frame_sum += q
    pairs.products += q * p.conjugate()
    pairs.squares += dot(p, p)
    pairs.direction_sum += lean
    middle = scaled(pairs.model_sum, 1 / pairs.count)
    product = pairs.products - pairs.frame_sum * middle.conjugate()
    pairs.rotation = unit(product + pairs.direction_sum)
    pairs.position = scaled(pairs.frame_sum, 1 / pairs.count) - pairs.rotation * middle
    weight = length(pairs.direction_sum) + 1e-9
    pairs.stretch = (length(product) + weight) / (pairs.squares - dot(pairs.model_sum, middle) + weight)
