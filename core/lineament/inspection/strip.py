"""The picture along an outline, unrolled: a row of greys across the edge for each point. Lengths are in cells."""

from __future__ import annotations

import math

import numpy as np

from lineament.arrays import Floats, Grey, Ints, Places
from lineament.extract.plane import Plane
from lineament.extract.sampling import carried, grey_at, length, local_frame, times
from lineament.jit import kernel
from lineament.lanes import LANES, lane_numbers, lanes_of
from lineament.memory import store

WIDTH = 24  # cells in a row, from within the material outwards; the outline lies in the middle
FLANK_FROM, FLANK_TO = 4, 13  # rows before and after a point, which show how the edge goes on
CONTEXT = 4  # the ground's grey, the face's, the cells of material behind the point, and of gap before it
FEATURES = 4 * WIDTH + CONTEXT + 3
ECHO_FROM, ECHO_TO, FARTHEST_ECHO = 10, 14, 8  # rows to the flanks that a row is compared with, and cells across
LEAST_LIKENESS = 0.62  # the cosine between their steps
LEAST_SPREAD = 3.0  # greys: a flatter row is not stretched further


@kernel
def unroll(frame: Grey, plane: Plane, places: Places, strides: Places) -> Floats:
    """The mean grey of each cell. A stride is a normal that is one cell long."""
    cell = length(strides[0])
    fine = 1 if cell < 1.5 else 2 if cell < 4.5 else 3  # samples along each side of a cell
    strip = np.empty(len(places) * WIDTH, np.float32)
    for index in range(len(places)):
        at, right, down = local_frame(plane, places[index])
        along = carried(strides[index], right, down)
        for first in (0, WIDTH - LANES):
            greys = lanes_of(0.0)
            for sample in range(fine * fine):
                within = complex((sample // fine + 0.5) / fine + first - WIDTH / 2, (sample % fine + 0.5) / fine - 0.5)
                greys += grey_at(frame, at + along * within + times(along, lane_numbers()))
            store(strip, index * WIDTH + first, greys * (1 / fine**2))
    return strip.reshape(len(places), WIDTH)


@kernel
def describe(strip: Floats, rows: Ints, context: Floats, placed: bool, features: Floats) -> None:
    """What the reader is told of some rows: the greys at each and on its flanks, their roughness, and the context.

    `placed` says that the pose is already known.
    """
    sums = np.zeros((len(strip) + 1, WIDTH), np.float32)
    for row in range(len(strip)):
        for k in range(WIDTH):
            sums[row + 1, k] = sums[row, k] + strip[row, k] - np.float32(128)
    for index in range(len(rows)):
        row, last, out = rows[index], len(strip) - 1, features[index]
        for channel, (near, far) in enumerate(((-1, 1), (-FLANK_TO, -FLANK_FROM), (FLANK_FROM, FLANK_TO))):
            low, high = min(max(row + near, 0), last), max(min(row + far, last), 0) + 1
            share = np.float32(1 / (high - low))
            for k in range(WIDTH):
                out[channel * WIDTH + k] = (sums[high, k] - sums[low, k]) * share
        a, b, c, d = max(row - 3, 0), max(row - 1, 0), min(row + 1, last), min(row + 3, last)
        total = squares = np.float32(0)
        for k in range(WIDTH):
            bends = abs(strip[a, k] - strip[b, k]) + abs(strip[b, k] - strip[c, k]) + abs(strip[c, k] - strip[d, k])
            out[3 * WIDTH + k] = bends
            total, squares = total + out[k], squares + out[k] * out[k]
        mean = total / np.float32(WIDTH)
        spread = np.float32(math.sqrt(max(np.float64(squares / WIDTH - mean * mean), 0.0)) + LEAST_SPREAD)
        gain = np.float32(1) / spread
        for channel in range(3):  # steps from cell to cell, after the first cell's own grey
            for k in range(WIDTH - 1, 0, -1):
                out[channel * WIDTH + k] = (out[channel * WIDTH + k] - out[channel * WIDTH + k - 1]) * np.float32(3)
            out[channel * WIDTH] -= mean
        for k in range(2):
            out[4 * WIDTH + k] = context[index, k] - 128 - mean
        for k in range(4 * WIDTH + 2):  # squashed, so that a faint step counts beside a strong one
            value = out[k] * gain
            out[k] = np.float32(3) * value / (np.float32(1.5) + abs(value))
        for k in range(2, CONTEXT):
            out[4 * WIDTH + k] = 4 - min(context[index, k], WIDTH) * (4 / WIDTH)
        out[FEATURES - 3], out[FEATURES - 2], out[FEATURES - 1] = mean / 64, math.log(spread / 20), 2.0 * placed - 1


@kernel
def displacements(strip: Floats, rows: Ints) -> Floats:
    """How far outwards each row repeats the steps of grey that both its flanks show; 0 if it does not.

    A notch or a tab carries rim, wall and shadow along with it, whichever of the steps is the face's edge.
    """
    found, steps, likeness = np.zeros(len(rows)), np.empty((3, WIDTH - 1)), np.empty(2 * FARTHEST_ECHO + 1)
    for index in range(len(rows)):
        for channel, (near, far) in enumerate(((-1, 1), (-ECHO_TO, -ECHO_FROM), (ECHO_FROM, ECHO_TO))):
            squares = 1e-6
            for k in range(WIDTH - 1):
                steps[channel, k] = 0
                for each in range(rows[index] + near, rows[index] + far + 1):
                    row = min(max(each, 0), len(strip) - 1)
                    steps[channel, k] += strip[row, k + 1] - strip[row, k]
                squares += steps[channel, k] ** 2
            for k in range(WIDTH - 1):
                steps[channel, k] /= math.sqrt(squares)
        for shift in range(-FARTHEST_ECHO, FARTHEST_ECHO + 1):
            before = after = 0.0
            for k in range(max(shift, 0), WIDTH - 1 + min(shift, 0)):
                before, after = before + steps[0, k] * steps[1, k - shift], after + steps[0, k] * steps[2, k - shift]
            likeness[shift + FARTHEST_ECHO] = min(before, after)
        best = LEAST_LIKENESS
        for k in range(1, len(likeness) - 1):
            lower, here, upper = likeness[k - 1], likeness[k], likeness[k + 1]
            if here > max(best, lower, upper):
                best, found[index] = here, k - FARTHEST_ECHO + (upper - lower) / (4 * here - 2 * (lower + upper))
    return found
