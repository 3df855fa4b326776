"""Sub-pixel edge points: the ridges of the Scharr gradient, placed by a parabola (Devernay's method)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.runtime.arrays import Floats, Grey, Ints, Table
from lineament.runtime.jit import inline, kernel, subroutine

TILE_PX = 16  # edges are looked for in chosen tiles of this size
SCHARR_GAIN = 32.0
ROW_STRIDE = 1 << 16  # also the longest side of a picture

EDGE = np.dtype(
    [
        ("position", np.complex64),  # in the pixels of its level
        ("normal", np.complex64),  # of unit length, from dark to light
        ("strength", np.float32),  # grey levels a pixel
        ("pixel", np.uint32),  # row · ROW_STRIDE + column
    ]
)


class _Band(NamedTuple):
    """Scratch space for one row of tiles."""

    energy: Floats  # the squared gradient
    marks: Grey  # the pixels of one row that may lie on a ridge
    words: Ints  # the same, eight at a time
    spans: Ints  # the first and last column of each run of chosen tiles


def all_tiles(picture: Grey) -> Grey:
    return np.ones([-(-side // TILE_PX) for side in picture.shape], np.uint8)


@inline
def _scharr(above: Grey, here: Grey, below: Grey, left: int) -> tuple[np.float32, np.float32]:
    a, b, c = np.float32(above[left]), np.float32(above[left + 1]), np.float32(above[left + 2])
    d, e, f = np.float32(below[left]), np.float32(below[left + 1]), np.float32(below[left + 2])
    outer, inner = np.float32(3), np.float32(10)
    dx = outer * (c - a + f - d) + inner * (np.float32(here[left + 2]) - np.float32(here[left]))
    return dx, outer * (d - a + f - c) + inner * (e - b)


@subroutine
def fill_energy(above: Grey, here: Grey, below: Grey, energy: Floats) -> None:
    for left in range(len(energy)):
        dx, dy = _scharr(above, here, below, left)
        energy[left] = dx * dx + dy * dy


@subroutine
def _mark_ridges(above: Floats, here: Floats, below: Floats, floor: np.float32, marks: Grey) -> None:
    """A loop without branches, which leaves few pixels for the exact test."""
    for left in range(len(marks)):
        energy = here[left + 1]
        sideways = (energy > here[left]) & (energy >= here[left + 2])
        upright = (energy > above[left + 1]) & (energy >= below[left + 1])
        marks[left] = (energy >= floor) & (sideways | upright)


@kernel
def find_edges(picture: Grey, tiles: Grey, threshold: float, most: int) -> Table:
    """The first `most` edge points of at least `threshold` grey levels a pixel in the nonzero tiles, in row order."""
    edges, energy = np.empty(most, EDGE), np.empty((TILE_PX + 2, picture.shape[1]), np.float32)
    marks, spans = np.zeros((picture.shape[1] + 7) // 8 * 8, np.uint8), np.empty((tiles.shape[1], 2), np.int64)
    return edges[: _scan(picture, tiles, threshold, _Band(energy, marks, marks.view(np.uint64), spans), edges)]


@subroutine
def _scan(picture: Grey, tiles: Grey, threshold: float, scratch: _Band, edges: Table) -> int:
    (height, width), (energy, marks, words, spans), count = picture.shape, scratch, 0
    floor = np.float32((threshold * SCHARR_GAIN) ** 2)
    for band in range(tiles.shape[0]):
        top, bottom, runs = max(band * TILE_PX, 2), min((band + 1) * TILE_PX, height - 2), 0
        for tile in range(tiles.shape[1]):
            first, last = max(tile * TILE_PX, 2), min((tile + 1) * TILE_PX, width - 2)
            if tiles[band, tile] and first < last:
                if runs == 0 or spans[runs - 1, 1] != first:
                    spans[runs, 0] = first
                    runs += 1
                spans[runs - 1, 1] = last
        if runs == 0 or top >= bottom:
            continue
        for row in range(top - 1, bottom + 1):
            for run in range(runs):
                first, last = spans[run, 0] - 2, spans[run, 1]
                rows = picture[row - 1][first:], picture[row][first:], picture[row + 1][first:]
                fill_energy(rows[0], rows[1], rows[2], energy[row - top + 1][first + 1 : last + 1])
        for row in range(top, bottom):
            above, here, below = energy[row - top], energy[row - top + 1], energy[row - top + 2]
            for run in range(runs):
                first, last = spans[run, 0] - 1, spans[run, 1]
                _mark_ridges(above[first:], here[first:], below[first:], floor, marks[first + 1 : last])
            for word in range(len(words)):
                if words[word] == 0:
                    continue
                for column in range(8 * word, 8 * word + 8):
                    if not marks[column]:
                        continue
                    dx, dy = _scharr(picture[row - 1], picture[row], picture[row + 1], column - 1)
                    sideways = abs(dx) >= abs(dy)
                    before = here[column - 1] if sideways else above[column]
                    after = here[column + 1] if sideways else below[column]
                    if before < here[column] >= after:
                        if count == len(edges):
                            return count
                        low, peak, high = math.sqrt(before), math.sqrt(here[column]), math.sqrt(after)
                        shift = 0.5 * (high - low) / (2 * peak - low - high + 1e-9)
                        edge = edges[count]
                        edge.position = complex(column + shift, row) if sideways else complex(column, row + shift)
                        edge.normal, edge.strength = complex(dx / peak, dy / peak), peak / SCHARR_GAIN
                        edge.pixel = row * ROW_STRIDE + column
                        count += 1
                words[word] = 0
    return count
