"""Sub-pixel edge points, by Devernay's method: non-maximum suppression of the Scharr gradient, and a parabola."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.runtime.arrays import Floats, Grey, Ints, Table
from lineament.runtime.jit import inline, kernel, subroutine

TILE_PX = 16  # Edges are found only in chosen square tiles of this side.
SCHARR_GAIN = 32.0  # The Scharr filter gives this for a gradient of one grey level per pixel.
ROW_STRIDE = 1 << 16  # A pixel's number rises by this from row to row, so it also limits a picture's sides.

EDGE = np.dtype(
    [
        ("position", np.complex64),  # This is in the pixels of the edge's pyramid level.
        ("normal", np.complex64),  # This has unit length and points from dark to light.
        ("strength", np.float32),  # This is the gradient in grey levels per pixel.
        ("pixel", np.uint32),  # This is row · ROW_STRIDE + column.
    ]
)


class _Scratch(NamedTuple):
    """These are the scratch buffers for one row of tiles."""

    energy: Floats  # This is the squared gradient.
    marks: Grey  # This marks the pixels of one row that may lie on a ridge.
    words: Ints  # This is a view of the marks, eight at a time.
    spans: Ints  # These are the first and the end column of each run of chosen tiles.


def all_tiles(picture: Grey) -> Grey:
    """Return a tile mask that chooses the whole picture."""
    return np.ones([-(-side // TILE_PX) for side in picture.shape], np.uint8)


@inline
def _scharr(above: Grey, here: Grey, below: Grey, left: int) -> tuple[np.float32, np.float32]:
    """Return the Scharr filter's x and y responses at column `left` + 1 of the middle row."""
    a, b, c = np.float32(above[left]), np.float32(above[left + 1]), np.float32(above[left + 2])
    d, e, f = np.float32(below[left]), np.float32(below[left + 1]), np.float32(below[left + 2])
    outer, inner = np.float32(3), np.float32(10)
    dx = outer * (c - a + f - d) + inner * (np.float32(here[left + 2]) - np.float32(here[left]))
    return dx, outer * (d - a + f - c) + inner * (e - b)


@subroutine
def fill_energy(above: Grey, here: Grey, below: Grey, energy: Floats) -> None:
    """Fill `energy` with the squared Scharr response of the middle row, from its second column on."""
    for left in range(len(energy)):
        dx, dy = _scharr(above, here, below, left)
        energy[left] = dx * dx + dy * dy


@subroutine
def _mark_ridges(above: Floats, here: Floats, below: Floats, min_energy: np.float32, marks: Grey) -> None:
    """Mark the strong pixels that are a maximum along x or y. This has no branches, and leaves few to test exactly."""
    for left in range(len(marks)):
        energy = here[left + 1]
        along_x = (energy > here[left]) & (energy >= here[left + 2])
        along_y = (energy > above[left + 1]) & (energy >= below[left + 1])
        marks[left] = (energy >= min_energy) & (along_x | along_y)


@kernel
def find_edges(picture: Grey, tiles: Grey, threshold: float, max_count: int) -> Table:
    """Return up to `max_count` edge points in the nonzero tiles, in row order.

    Their gradient is at least `threshold` grey levels per pixel.
    """
    edges = np.empty(max_count, EDGE)
    energy = np.empty((TILE_PX + 2, picture.shape[1]), np.float32)
    marks = np.zeros((picture.shape[1] + 7) // 8 * 8, np.uint8)
    spans = np.empty((tiles.shape[1], 2), np.int64)
    scratch = _Scratch(energy, marks, marks.view(np.uint64), spans)
    return edges[: _scan_tiles(picture, tiles, threshold, scratch, edges)]


@subroutine
def _scan_tiles(picture: Grey, tiles: Grey, threshold: float, scratch: _Scratch, edges: Table) -> int:
    """Write the edge points of the nonzero tiles to `edges` until it is full, and return their count."""
    height, width = picture.shape
    energy, marks, words, spans = scratch
    count = 0
    min_energy = np.float32((threshold * SCHARR_GAIN) ** 2)
    for tile_row in range(tiles.shape[0]):
        top, bottom = max(tile_row * TILE_PX, 2), min((tile_row + 1) * TILE_PX, height - 2)
        runs = 0
        for tile in range(tiles.shape[1]):
            first, last = max(tile * TILE_PX, 2), min((tile + 1) * TILE_PX, width - 2)
            if tiles[tile_row, tile] and first < last:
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
                _mark_ridges(above[first:], here[first:], below[first:], min_energy, marks[first + 1 : last])
            for word in range(len(words)):
                if words[word] == 0:
                    continue
                for column in range(8 * word, 8 * word + 8):
                    if not marks[column]:
                        continue
                    dx, dy = _scharr(picture[row - 1], picture[row], picture[row + 1], column - 1)
                    along_x = abs(dx) >= abs(dy)
                    before = here[column - 1] if along_x else above[column]
                    after = here[column + 1] if along_x else below[column]
                    if before < here[column] >= after:
                        if count == len(edges):
                            return count
                        low, peak, high = math.sqrt(before), math.sqrt(here[column]), math.sqrt(after)
                        shift = 0.5 * (high - low) / (2 * peak - low - high + 1e-9)
                        edge = edges[count]
                        edge.position = complex(column + shift, row) if along_x else complex(column, row + shift)
                        edge.normal = complex(dx / peak, dy / peak)
                        edge.strength = peak / SCHARR_GAIN
                        edge.pixel = row * ROW_STRIDE + column
                        count += 1
                words[word] = 0
    return count
