"""The five ways in which Huet corrupts a line pattern (his section 3.4). Each affects a given share of its lines."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator

from lineament.runtime.arrays import ComplexArray, Flags

END_ERROR_SHARE = 0.2  # An end point's noise along each axis has this share of its line's length as its sigma.
MIN_LINES = 2  # At least this many lines remain.

LineError = Callable[[ComplexArray, float, Generator], ComplexArray]


def _choose_lines(lines: ComplexArray, share: float, rng: Generator) -> Flags:
    """Flag a random share of the lines."""
    return np.asarray(rng.permutation(len(lines)) < round(share * len(lines)))


def extra(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    """Add lines anywhere in the pattern's bounding box, with lengths and angles drawn from its own lines."""
    count = round(share * len(lines))
    vectors = lines[:, 1] - lines[:, 0]
    x, y = (rng.uniform(coordinates.min(), coordinates.max(), count) for coordinates in (lines.real, lines.imag))
    halves = abs(rng.choice(vectors, count)) * np.exp(1j * np.angle(rng.choice(vectors, count))) / 2
    return np.concatenate([lines, (x + 1j * y)[:, None] + halves[:, None] * [-1, 1]])


def missing(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    """Remove random lines."""
    return lines[~_choose_lines(lines, min(share, 1 - MIN_LINES / len(lines)), rng)]


def split(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    """Remove an inner section of random length from random lines."""
    chosen = _choose_lines(lines, share, rng)
    starts, ends = lines[chosen].T
    lost = rng.uniform(0, 1, len(starts))
    before = rng.uniform(0, 1 - lost)
    cut, resumed = starts + before * (ends - starts), starts + (before + lost) * (ends - starts)
    return np.concatenate([lines[~chosen], np.c_[starts, cut], np.c_[resumed, ends]])


def displaced(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    """Add Gaussian noise to the end points of random lines."""
    spread = END_ERROR_SHARE * abs(lines[:, 1] - lines[:, 0]) * _choose_lines(lines, share, rng)
    return np.asarray(lines + spread[:, None] * (rng.normal(size=lines.shape) + 1j * rng.normal(size=lines.shape)))


def combined(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    """Apply each of the other four errors to a quarter of the share."""
    for error in (displaced, split, missing, extra):
        lines = error(lines, share / 4, rng)
    return lines


ERRORS: Mapping[str, LineError] = {
    "extra": extra,
    "missing": missing,
    "split": split,
    "displaced": displaced,
    "combined": combined,
}
