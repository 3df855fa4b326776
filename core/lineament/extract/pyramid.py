"""A frame at every power of two. Pixel (x, y) of level n lies at (x, y) · 2ⁿ in the frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.runtime.arrays import Grey, Ints
from lineament.runtime.jit import kernel, subroutine
from lineament.runtime.parallel import CORES, parallel_map, split_range, start_task

LEVELS = 9  # the coarsest shows a part of 4,000 px as 16
PIXELS_PER_TASK = 1_000_000  # less is not worth waking another core for
MIN_SIDE_PX = 4  # a level that would be smaller is blank


class Pyramid(NamedTuple):
    """Its pictures are read-only and always as many, so that kernels see one type."""

    levels: tuple[Grey, ...]
    frame: Grey  # the frame as it came
    plane: Plane


def _frozen(picture: np.ndarray) -> Grey:
    view = np.ascontiguousarray(picture).view()
    view.setflags(write=False)
    return view


@subroutine
def _sum_rows(a: Grey, b: Grey, c: Grey, d: Grey, e: Grey, sums: Ints) -> None:
    for x in range(len(sums)):
        sums[x] = np.uint16(a[x]) + np.uint16(e[x]) + 4 * (np.uint16(b[x]) + np.uint16(d[x])) + 6 * np.uint16(c[x])


@subroutine
def _sum_columns(pairs: Ints, row: Grey) -> None:
    """Each of `pairs` holds the sums of an even and an odd column, which spares vector instructions a shuffle."""
    for x in range(len(row)):
        evens, odds = np.uint32(pairs[x] + 6 * pairs[x + 1] + pairs[x + 2]), np.uint32(pairs[x] + pairs[x + 1])
        row[x] = np.uint32(evens + 4 * (odds >> 16) + 128) >> 8


@kernel
def _halve_rows(picture: Grey, first: int, last: int, half: Grey) -> None:
    """OpenCV's `pyrDown` to the bit, in two thirds of its time, and for a band of rows that a core can take."""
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
    for x in range(len(row)):
        sums[x + 1] = np.uint16(above[x]) + 2 * np.uint16(here[x]) + np.uint16(below[x])
    sums[0], sums[len(row) + 1] = sums[2], sums[len(row) - 1]
    for x in range(len(row)):
        row[x] = np.uint16(sums[x] + 2 * sums[x + 1] + sums[x + 2] + 8) >> 4


@kernel
def _smooth_rows(picture: Grey, first: int, last: int, smooth: Grey) -> None:
    """Likewise its 3×3 `GaussianBlur`."""
    bottom, sums = picture.shape[0] - 1, np.empty(picture.shape[1] + 2, np.uint16)
    for y in range(first, last):
        _smooth_row(picture[abs(y - 1)], picture[y], picture[bottom - abs(bottom - y - 1)], sums, smooth[y])


def _filtered(fill_rows: Callable[[Grey, int, int, Grey], None], picture: Grey, step_px: int) -> Grey:
    result = np.empty([-(-side // step_px) for side in picture.shape], np.uint8)
    bands = split_range(len(result), min(picture.size // PIXELS_PER_TASK, CORES))
    parallel_map(lambda rows: fill_rows(picture, *rows, result), bands)
    return _frozen(result)


_BLANK = _frozen(np.zeros((MIN_SIDE_PX, MIN_SIDE_PX), np.uint8))


def build_pyramid(
    image: Grey, coarsest: int = LEVELS - 1, plane: Plane = IDENTITY_PLANE, *, smooth_first: bool = True
) -> Pyramid:
    """Levels past `coarsest` are blank. Smoothing the first level is dear, and only small models need it."""
    sharp = image = _frozen(image) if min(image.shape) >= MIN_SIDE_PX else _BLANK
    first = (
        start_task(lambda: _filtered(_smooth_rows, sharp, 1), sharp.size > PIXELS_PER_TASK / 2)
        if smooth_first
        else None
    )
    levels = [sharp]
    while len(levels) <= min(coarsest, LEVELS - 1) and min(image.shape) >= 2 * MIN_SIDE_PX:
        image = _filtered(_halve_rows, image, 2)
        levels.append(image)
    levels[0] = first() if first else sharp
    return Pyramid((*levels, *[_BLANK] * (LEVELS - len(levels))), sharp, plane)
