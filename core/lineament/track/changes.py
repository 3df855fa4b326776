"""Change detection: the cells in which a camera's frame differs from what was last searched there."""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.line_pattern import CELL_PX
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import frame_to_plane, plane_to_frame
from lineament.geometry.vectors import length, scaled
from lineament.runtime.arrays import Flags, Grey, Table
from lineament.runtime.jit import kernel

# Frames are compared on this pyramid level, where noise is a seventh as strong and a 3 px hole still shows.
CHANGE_LEVEL = 2
MIN_CHANGE_GREYS = 3  # A difference of up to this never counts as a change.
MAX_CHANGE_GREYS = 12  # A larger difference always counts, however noisy the frame is.
NOISE_MARGIN = 2.5  # Between those limits, a change must be this many times the lower quartile of the differences.
_LEVEL_CELL_PX = CELL_PX >> CHANGE_LEVEL  # This is the side of a cell on that level.


@kernel
def find_changes(picture: Grey, reference: Grey) -> Grey:
    """Return a mask of the cells in which some pixel differs from the reference by more than the noise."""
    height, width = picture.shape
    cells = np.zeros((-(-height // _LEVEL_CELL_PX), -(-width // _LEVEL_CELL_PX)), np.uint8)
    column_maxima, histogram = np.zeros(cells.shape[1] * _LEVEL_CELL_PX, np.uint8), np.zeros(256, np.int64)
    for cell_row in range(cells.shape[0]):
        column_maxima.fill(0)
        for row in range(cell_row * _LEVEL_CELL_PX, min((cell_row + 1) * _LEVEL_CELL_PX, height)):
            now, before = picture[row], reference[row]
            for x in range(width):
                column_maxima[x] = max(column_maxima[x], np.uint8(max(now[x], before[x]) - min(now[x], before[x])))
        for cell_column in range(cells.shape[1]):
            for x in range(cell_column * _LEVEL_CELL_PX, (cell_column + 1) * _LEVEL_CELL_PX):
                cells[cell_row, cell_column] = max(cells[cell_row, cell_column], column_maxima[x])
        for cell_column in range(0, cells.shape[1], 4):
            histogram[cells[cell_row, cell_column]] += 1
    quartile, below = 0, histogram[0]
    while below < cells.size // 16:  # Every fourth cell was counted, so this finds the lower quartile.
        quartile += 1
        below += histogram[quartile]
    threshold = min(max(NOISE_MARGIN * quartile + 1, MIN_CHANGE_GREYS), MAX_CHANGE_GREYS)
    for cell_row in range(cells.shape[0]):
        for cell_column in range(cells.shape[1]):
            cells[cell_row, cell_column] = cells[cell_row, cell_column] > threshold
    return cells


@kernel
def frame_shift(plane: Plane, raw: complex, shift: complex) -> complex:
    """Return how far a point of the raw frame moves when the plane moves by `shift`."""
    return plane_to_frame(plane, frame_to_plane(plane, raw)[0] + shift)[0] - raw


@kernel
def find_changes_after_shift(
    picture: Grey, reference: Grey, changes: Grey, plane: Plane, shift: complex, margin: float
) -> Grey:
    """Return the changed cells that are not explained by moving the reference, as a belt would.

    `shift` is in the plane's pixels. A pixel is explained when it lies within `margin` grey levels of the range of the
    four reference pixels from which it may have come.
    """
    height, width = picture.shape
    unexplained = np.zeros(changes.shape, np.uint8)
    for cell_row in range(changes.shape[0]):
        for cell_column in range(changes.shape[1]):
            if not changes[cell_row, cell_column]:
                continue
            centre = scaled(complex(cell_column + 0.5, cell_row + 0.5), CELL_PX)
            back = scaled(frame_shift(plane, centre, -shift), 1 / 2**CHANGE_LEVEL)
            dx, dy = math.floor(back.real), math.floor(back.imag)
            for row in range(cell_row * _LEVEL_CELL_PX, min((cell_row + 1) * _LEVEL_CELL_PX, height)):
                for column in range(cell_column * _LEVEL_CELL_PX, min((cell_column + 1) * _LEVEL_CELL_PX, width)):
                    y, x = row + dy, column + dx
                    if not (-1 <= y < height and -1 <= x < width):
                        unexplained[cell_row, cell_column] = 1
                        continue
                    top, bottom, left, right = max(y, 0), min(y + 1, height - 1), max(x, 0), min(x + 1, width - 1)
                    near = (
                        reference[top, left],
                        reference[top, right],
                        reference[bottom, left],
                        reference[bottom, right],
                    )
                    explained = min(near) - margin <= picture[row, column] <= max(near) + margin
                    unexplained[cell_row, cell_column] |= not explained
    return unexplained


@kernel
def update_reference(picture: Grey, changes: Grey, reference: Grey) -> None:
    """Copy only the changed cells into the reference, so that slow drift elsewhere adds up until it shows."""
    marks = np.empty(changes.shape[1] * _LEVEL_CELL_PX, np.uint8)
    for cell_row in range(changes.shape[0]):
        for column in range(len(marks)):
            marks[column] = changes[cell_row, column // _LEVEL_CELL_PX]
        for row in range(cell_row * _LEVEL_CELL_PX, min((cell_row + 1) * _LEVEL_CELL_PX, picture.shape[0])):
            now, before = picture[row], reference[row]
            for column in range(len(now)):
                new, old = now[column], before[column]
                before[column] = new if marks[column] else old


@kernel
def touched_by_changes(changes: Grey, plane: Plane, models: Table, hypotheses: Table) -> Flags:
    """Return which hypotheses have a changed cell within their radius."""
    marks = np.zeros(len(hypotheses), np.bool_)
    for index in range(len(hypotheses)):
        hypothesis = hypotheses[index]
        position, right, down = plane_to_frame(plane, hypothesis.position)
        radius_px = models[hypothesis.model].radius * length(hypothesis.rotation) * max(length(right), length(down))
        x, y = position.real / CELL_PX, position.imag / CELL_PX
        radius = radius_px / CELL_PX + 1
        for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, changes.shape[0])):
            for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, changes.shape[1])):
                if changes[row, column] and (row + 0.5 - y) ** 2 + (column + 0.5 - x) ** 2 < radius**2:
                    marks[index] = True
    return marks
