"""Change detection: the cells in which a camera's frame differs from what was last searched there."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lineament.extract.crop_source import CropSource
from lineament.extract.line_pattern import CELL_PX
from lineament.extract.pyramid import Pyramid
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import frame_to_plane, plane_to_frame
from lineament.geometry.vectors import length, scaled
from lineament.runtime.arrays import Flags, Grey, Table
from lineament.runtime.jit import kernel, subroutine

# Frames are compared on this pyramid level, where noise is a seventh as strong and a 3 px hole still shows.
CHANGE_LEVEL = 2
MIN_CHANGE_GREYS = 3  # A difference of up to this never counts as a change.
MAX_CHANGE_GREYS = 12  # A larger difference always counts, however noisy the frame is.
EDGE_WIDTH_PX = 3.0  # The faintest part that can be found has a contrast of about this width times the edge threshold.
NOISE_MARGIN = 1.5  # Between those limits, a change must be this many times the noise's range within a cell.
INTERPOLATION_ERROR_SHARE = 0.3  # A shifted pixel may also differ by this share of the range around its source.
# The margin is this much wider after a shift, because uneven light does not move with a belt.
SHIFT_MARGIN_FACTOR = 1.4
BORDER_PX = 2  # The border affects this many pixels of the level.
STATIC_MARGIN_FACTOR = 2.0  # A pixel that has not changed in place may be fixed texture, and gets a wider margin.

# These are the bits of a cell after the reference has been shifted.
DIFFERS = 1  # The cell differs from the reference. `find_changes` sets this bit too.
ENTERED = 2  # Its content comes from outside the frame.

_LEVEL_CELL_PX = CELL_PX >> CHANGE_LEVEL  # This is the side of a cell on that level.


def coarse_channels(pyramid: Pyramid, colour: CropSource | None) -> list[Grey]:
    """Return the pictures that are compared: the grey frame on CHANGE_LEVEL, and each colour channel if given."""
    channels = [pyramid.levels[CHANGE_LEVEL]]
    if colour is not None:
        for channel in cv2.split(colour.level(CHANGE_LEVEL)):
            channel.flags.writeable = channels[0].flags.writeable  # The kernels should need one signature.
            channels.append(np.asarray(channel, np.uint8))
    return channels


def max_unnoticed_difference(edge_threshold: float) -> float:
    """Return the largest difference, in grey levels, that cannot be a part which the search would find."""
    return min(EDGE_WIDTH_PX * edge_threshold, float(MAX_CHANGE_GREYS))


@kernel
def find_changes(picture: Grey, reference: Grey, max_threshold: float) -> Grey:
    """Return a mask of the cells in which some pixel differs from the reference by more than the noise.

    The noise is the lower quartile of the differences' range within a cell, which a change of exposure does not raise.
    """
    height, width = picture.shape
    cells = np.zeros((-(-height // _LEVEL_CELL_PX), -(-width // _LEVEL_CELL_PX)), np.uint8)
    column_maxima, histogram = np.zeros(cells.shape[1] * _LEVEL_CELL_PX, np.uint8), np.zeros(511, np.int64)
    samples = 0
    for cell_row in range(cells.shape[0]):
        top, bottom = cell_row * _LEVEL_CELL_PX, min((cell_row + 1) * _LEVEL_CELL_PX, height)
        column_maxima.fill(0)
        for row in range(top, bottom):
            now, before = picture[row], reference[row]
            for x in range(width):
                column_maxima[x] = max(column_maxima[x], np.uint8(max(now[x], before[x]) - min(now[x], before[x])))
        for cell_column in range(cells.shape[1]):
            for x in range(cell_column * _LEVEL_CELL_PX, (cell_column + 1) * _LEVEL_CELL_PX):
                cells[cell_row, cell_column] = max(cells[cell_row, cell_column], column_maxima[x])
        for left in range(0, width, 8 * _LEVEL_CELL_PX):  # Every eighth cell is enough to measure the noise.
            lowest, highest = 255, -255
            for row in range(top, bottom):
                for x in range(left, min(left + _LEVEL_CELL_PX, width)):
                    difference = int(np.int64(picture[row, x]) - np.int64(reference[row, x]))
                    lowest, highest = min(lowest, difference), max(highest, difference)
            histogram[highest - lowest] += 1
            samples += 1
    quartile, below = 0, histogram[0]
    while below < samples // 4:
        quartile += 1
        below += histogram[quartile]
    threshold = max(min(NOISE_MARGIN * quartile + 1, max_threshold), MIN_CHANGE_GREYS)
    for cell_row in range(cells.shape[0]):
        for cell_column in range(cells.shape[1]):
            cells[cell_row, cell_column] = cells[cell_row, cell_column] > threshold
    return cells


@kernel
def frame_shift(plane: Plane, raw: complex, shift: complex) -> complex:
    """Return how far a point of the raw frame moves when the plane moves by `shift`."""
    return plane_to_frame(plane, frame_to_plane(plane, raw)[0] + shift)[0] - raw


@kernel
def view_corners(plane: Plane, rows: int, columns: int) -> tuple[complex, complex]:
    """Return where the frame's top left and bottom right corners lie in the plane."""
    return frame_to_plane(plane, 0j)[0], frame_to_plane(plane, complex(columns, rows))[0]


@kernel
def find_changes_after_shift(
    picture: Grey, reference: Grey, changes: Grey, plane: Plane, shift: complex, margin: float
) -> Grey:
    """Return the bits DIFFERS and ENTERED for each cell, after the reference is moved as a belt would move it.

    `shift` is in the plane's pixels, and `margin` in grey levels. A cell is tested if it has changed, or if its
    content should have come from a changed cell: a hole that fails to arrive changes nothing where it is missing.
    """
    unexplained = np.zeros(changes.shape, np.uint8)
    for cell_row in range(changes.shape[0]):
        for cell_column in range(changes.shape[1]):
            centre = scaled(complex(cell_column + 0.5, cell_row + 0.5), CELL_PX)
            back = frame_shift(plane, centre, -shift)
            source = scaled(centre + back, 1 / CELL_PX)
            in_frame = 0 <= source.imag < changes.shape[0] and 0 <= source.real < changes.shape[1]
            if changes[cell_row, cell_column] or (in_frame and changes[int(source.imag), int(source.real)]):
                corner = cell_row * _LEVEL_CELL_PX, cell_column * _LEVEL_CELL_PX
                level_back = scaled(back, 1 / 2**CHANGE_LEVEL)
                unexplained[cell_row, cell_column] = _compare_cell(
                    picture, reference, corner, level_back, SHIFT_MARGIN_FACTOR * margin
                )
    return unexplained


@subroutine
def _compare_cell(picture: Grey, reference: Grey, corner: tuple[int, int], offset: complex, margin: float) -> int:
    """Return the bits of the cell at a row and column. The reference is interpolated at an offset from it."""
    height, width = picture.shape
    dx, dy = math.floor(offset.real), math.floor(offset.imag)
    right_weight, lower_weight = offset.real - dx, offset.imag - dy
    bits = 0
    for row in range(corner[0], min(corner[0] + _LEVEL_CELL_PX, height)):
        for column in range(corner[1], min(corner[1] + _LEVEL_CELL_PX, width)):
            y, x = row + dy, column + dx
            if not (-1 <= y < height and -1 <= x < width):
                bits |= ENTERED
                continue
            top, bottom, left, right = max(y, 0), min(y + 1, height - 1), max(x, 0), min(x + 1, width - 1)
            top_left, top_right = float(reference[top, left]), float(reference[top, right])
            bottom_left, bottom_right = float(reference[bottom, left]), float(reference[bottom, right])
            upper = top_left + right_weight * (top_right - top_left)
            lower = bottom_left + right_weight * (bottom_right - bottom_left)
            difference = abs(picture[row, column] - (upper + lower_weight * (lower - upper)))
            if difference > margin:
                near = top_left, top_right, bottom_left, bottom_right
                is_static = abs(float(picture[row, column]) - reference[row, column]) <= margin
                own_margin = STATIC_MARGIN_FACTOR * margin if is_static else margin
                if difference > own_margin + INTERPOLATION_ERROR_SHARE * (max(near) - min(near)):
                    # The pyramid's smoothing is one-sided at the border, so a source there proves nothing.
                    at_border = min(x, y, width - 2 - x, height - 2 - y) < BORDER_PX
                    bits |= ENTERED if at_border else DIFFERS
    return bits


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
