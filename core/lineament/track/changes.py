"""Where a camera's picture differs from what was last searched there."""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.line_pattern import INTEREST_PX
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import frame_to_plane, plane_to_frame
from lineament.geometry.vectors import length, scaled
from lineament.runtime.arrays import Flags, Grey, Table
from lineament.runtime.jit import kernel

LEVEL = 2  # of the pyramid: noise has shrunk to a seventh there, and a 3 px hole still shows
MIN_CHANGE, NOISE_MARGIN, MAX_CHANGE = 3, 2.5, 12  # grey levels; the margin is over the quieter cells' change
_CELL = INTEREST_PX >> LEVEL


@kernel
def find_changes(picture: Grey, reference: Grey) -> Grey:
    """The cells that differ by more than the noise."""
    height, width = picture.shape
    cells = np.zeros((-(-height // _CELL), -(-width // _CELL)), np.uint8)
    columns, counts = np.zeros(cells.shape[1] * _CELL, np.uint8), np.zeros(256, np.int64)
    for band in range(cells.shape[0]):
        columns.fill(0)
        for row in range(band * _CELL, min((band + 1) * _CELL, height)):
            now, before = picture[row], reference[row]
            for x in range(width):
                columns[x] = max(columns[x], np.uint8(max(now[x], before[x]) - min(now[x], before[x])))
        for cell in range(cells.shape[1]):
            for x in range(cell * _CELL, (cell + 1) * _CELL):
                cells[band, cell] = max(cells[band, cell], columns[x])
        for cell in range(0, cells.shape[1], 4):
            counts[cells[band, cell]] += 1
    quiet, below = 0, counts[0]
    while below < cells.size // 16:  # a quarter of those counted
        quiet += 1
        below += counts[quiet]
    threshold = min(max(NOISE_MARGIN * quiet + 1, MIN_CHANGE), MAX_CHANGE)
    for band in range(cells.shape[0]):
        for cell in range(cells.shape[1]):
            cells[band, cell] = cells[band, cell] > threshold
    return cells


@kernel
def raw_shift(plane: Plane, raw: complex, shift: complex) -> complex:
    """How a point of the raw frame moves when the plane does."""
    return plane_to_frame(plane, frame_to_plane(plane, raw)[0] + shift)[0] - raw


@kernel
def find_changes_after_shift(
    picture: Grey, reference: Grey, changes: Grey, plane: Plane, shift: complex, margin: float
) -> Grey:
    """The changed cells that are not the reference moved by `shift`, in the plane's pixels, as on a belt."""
    height, width = picture.shape
    novel = np.zeros(changes.shape, np.uint8)
    for band in range(changes.shape[0]):
        for cell in range(changes.shape[1]):
            if not changes[band, cell]:
                continue
            back = scaled(raw_shift(plane, scaled(complex(cell + 0.5, band + 0.5), INTEREST_PX), -shift), 1 / 2**LEVEL)
            dx, dy = math.floor(back.real), math.floor(back.imag)
            for row in range(band * _CELL, min((band + 1) * _CELL, height)):
                for column in range(cell * _CELL, min((cell + 1) * _CELL, width)):
                    y, x = row + dy, column + dx
                    if not (-1 <= y < height and -1 <= x < width):
                        novel[band, cell] = 1
                        continue
                    top, bottom, left, right = max(y, 0), min(y + 1, height - 1), max(x, 0), min(x + 1, width - 1)
                    near = (
                        reference[top, left],
                        reference[top, right],
                        reference[bottom, left],
                        reference[bottom, right],
                    )
                    novel[band, cell] |= not min(near) - margin <= picture[row, column] <= max(near) + margin
    return novel


@kernel
def update_reference(picture: Grey, changes: Grey, reference: Grey) -> None:
    """Copy only the changed cells, so that slow drift elsewhere adds up until it shows."""
    marks = np.empty(changes.shape[1] * _CELL, np.uint8)
    for band in range(changes.shape[0]):
        for column in range(len(marks)):
            marks[column] = changes[band, column // _CELL]
        for row in range(band * _CELL, min((band + 1) * _CELL, picture.shape[0])):
            now, before = picture[row], reference[row]
            for column in range(len(now)):
                new, old = now[column], before[column]
                before[column] = new if marks[column] else old


@kernel
def touched_by_changes(changes: Grey, plane: Plane, models: Table, hypotheses: Table) -> Flags:
    """Which fits have a changed cell within their radius."""
    marks = np.zeros(len(hypotheses), np.bool_)
    for number in range(len(hypotheses)):
        position, right, down = plane_to_frame(plane, hypotheses[number].position)
        reach = (
            models[hypotheses[number].model].radius
            * length(hypotheses[number].rotation)
            * max(length(right), length(down))
        )
        x, y, reach = position.real / INTEREST_PX, position.imag / INTEREST_PX, reach / INTEREST_PX + 1
        for row in range(max(int(y - reach), 0), min(int(y + reach) + 1, changes.shape[0])):
            for column in range(max(int(x - reach), 0), min(int(x + reach) + 1, changes.shape[1])):
                if changes[row, column] and (row + 0.5 - y) ** 2 + (column + 0.5 - x) ** 2 < reach**2:
                    marks[number] = True
    return marks
