"""The Gaussian pyramid of a frame. Pixel (x, y) of level n lies at (x, y) · 2ⁿ in the frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.runtime.arrays import Grey, Ints, read_only
from lineament.runtime.jit import kernel, subroutine
from lineament.runtime.parallel import CORES, parallel_map, split_range, start_task

LEVELS = 9  # The coarsest level shows a part of 4,000 px as 16 px.
PIXELS_PER_TASK = 1_000_000  # Fewer pixels are not worth waking another core for.
MIN_SIDE_PX = 4  # A level that would be smaller is left blank.


class Pyramid(NamedTuple):
    """A pyramid always has `LEVELS` read-only pictures, so that kernels are compiled for one type only."""

    levels: tuple[Grey, ...]
    frame: Grey  # This is the frame without smoothing.
    plane: Plane


@subroutine
def _sum_rows(a: Grey, b: Grey, c: Grey, d: Grey, e: Grey, sums: Ints) -> None:
    """Filter five rows vertically with the weights 1, 4, 6, 4, 1."""
    for x in range(len(sums)):
        sums[x] = np.uint16(a[x]) + np.uint16(e[x]) + 4 * (np.uint16(b[x]) + np.uint16(d[x])) + 6 * np.uint16(c[x])


@subroutine
def _sum_columns(pairs: Ints, row: Grey) -> None:
    """Filter the vertical sums horizontally with the same weights, and write every second result to `row`.

    Each of `pairs` holds the sums of an even and an odd column, which saves the SIMD instructions a shuffle.
    """
    for x in range(len(row)):
        evens, odds = np.uint32(pairs[x] + 6 * pairs[x + 1] + pairs[x + 2]), np.uint32(pairs[x] + pairs[x + 1])
        row[x] = np.uint32(evens + 4 * (odds >> 16) + 128) >> 8


@kernel
def _halve_rows(picture: Grey, first: int, last: int, half: Grey) -> None:
    """Fill a band of rows of the half-size picture, exactly as OpenCV's `pyrDown` does, in two thirds of its time."""
    bottom, width = picture.shape[0] - 1, picture.shape[1]
    sums = np.zeros(width + 4 + width % 2, np.uint16)
    pairs = sums.view(np.uint32)
    for row in range(first, last):
        y = 2 * row
        below, lowest = picture[bottom - abs(bottom - y - 1)], picture[bottom - abs(bottom - y - 2)]
        _sum_rows(picture[abs(y - 2)], picture[abs(y - 1)], picture[y], below, lowest, sums[2 : width + 2])
        sums[0], sums[1], sums[width + 2], sums[width + 3] = sums[4], sums[3], sums[width], sums[width - 1]
        _sum_columns(pairs, half[row])


@subroutine
def _smooth_row(above: Grey, here: Grey, below: Grey, sums: Ints, row: Grey) -> None:
    """Write one row that is filtered with the weights 1, 2, 1 in both directions. `sums` is a scratch buffer."""
    for x in range(len(row)):
        sums[x + 1] = np.uint16(above[x]) + 2 * np.uint16(here[x]) + np.uint16(below[x])
    sums[0], sums[len(row) + 1] = sums[2], sums[len(row) - 1]
    for x in range(len(row)):
        row[x] = np.uint16(sums[x] + 2 * sums[x + 1] + sums[x + 2] + 8) >> 4


@kernel
def _smooth_rows(picture: Grey, first: int, last: int, smooth: Grey) -> None:
    """Fill a band of rows of the smoothed picture, exactly as OpenCV's 3×3 `GaussianBlur` does."""
    bottom = picture.shape[0] - 1
    sums = np.empty(picture.shape[1] + 2, np.uint16)
    for y in range(first, last):
        _smooth_row(picture[abs(y - 1)], picture[y], picture[bottom - abs(bottom - y - 1)], sums, smooth[y])


def _filtered(fill_rows: Callable[[Grey, int, int, Grey], None], picture: Grey, step_px: int) -> Grey:
    """Return a picture that is filtered and subsampled by `step_px`. Bands of rows are shared among the cores."""
    result = np.empty([-(-side // step_px) for side in picture.shape], np.uint8)
    bands = split_range(len(result), min(picture.size // PIXELS_PER_TASK, CORES))
    parallel_map(lambda rows: fill_rows(picture, *rows, result), bands)
    return read_only(result)


_BLANK = read_only(np.zeros((MIN_SIDE_PX, MIN_SIDE_PX), np.uint8))


def build_pyramid(
    image: Grey, coarsest: int = LEVELS - 1, plane: Plane = IDENTITY_PLANE, *, smooth_first: bool = True
) -> Pyramid:
    """Return a frame's pyramid, in which the levels past `coarsest` are blank.

    `smooth_first` smooths level 0 too. That is slow, and only small models need it.
    """
    frame = read_only(image) if min(image.shape) >= MIN_SIDE_PX else _BLANK
    smoothing = None
    if smooth_first:
        smoothing = start_task(lambda: _filtered(_smooth_rows, frame, 1), frame.size > PIXELS_PER_TASK / 2)
    levels = [frame]
    while len(levels) <= min(coarsest, LEVELS - 1) and min(levels[-1].shape) >= 2 * MIN_SIDE_PX:
        levels.append(_filtered(_halve_rows, levels[-1], 2))
    if smoothing:
        levels[0] = smoothing()
    return Pyramid((*levels, *[_BLANK] * (LEVELS - len(levels))), frame, plane)
