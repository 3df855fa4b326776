"""The five ways in which Huet spoils a line pattern (his section 3.4). Each affects a given share of its lines."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from numpy.random import Generator

from lineament.runtime.arrays import ComplexArray, Flags

END_ERROR = 0.2  # the standard deviation of an end point's move along each axis, as a share of its line's length
MIN_LINES = 2  # that are left

Error = Callable[[ComplexArray, float, Generator], ComplexArray]


def _chosen(lines: ComplexArray, share: float, rng: Generator) -> Flags:
    return np.asarray(rng.permutation(len(lines)) < round(share * len(lines)))


def extra(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    """Anywhere in the pattern's box, with the lengths and angles of its own lines."""
    count, runs = round(share * len(lines)), lines[:, 1] - lines[:, 0]
    x, y = (rng.uniform(side.min(), side.max(), count) for side in (lines.real, lines.imag))
    halves = abs(rng.choice(runs, count)) * np.exp(1j * np.angle(rng.choice(runs, count))) / 2
    return np.concatenate([lines, (x + 1j * y)[:, None] + halves[:, None] * [-1, 1]])


def missing(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    return lines[~_chosen(lines, min(share, 1 - MIN_LINES / len(lines)), rng)]


def split(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    """An inner piece of any length is taken out."""
    chosen = _chosen(lines, share, rng)
    starts, ends = lines[chosen].T
    lost = rng.uniform(0, 1, len(starts))
    before = rng.uniform(0, 1 - lost)
    cut, resumed = starts + before * (ends - starts), starts + (before + lost) * (ends - starts)
    return np.concatenate([lines[~chosen], np.c_[starts, cut], np.c_[resumed, ends]])


def displaced(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    spread = END_ERROR * abs(lines[:, 1] - lines[:, 0]) * _chosen(lines, share, rng)
    return np.asarray(lines + spread[:, None] * (rng.normal(size=lines.shape) + 1j * rng.normal(size=lines.shape)))


def combined(lines: ComplexArray, share: float, rng: Generator) -> ComplexArray:
    for error in (displaced, split, missing, extra):
        lines = error(lines, share / 4, rng)
    return lines


ERRORS: Mapping[str, Error] = {
    "extra": extra,
    "missing": missing,
    "split": split,
    "displaced": displaced,
    "combined": combined,
}
