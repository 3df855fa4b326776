"""The picture along a trail, unrolled: rows of greys across the edge at each reading. Lengths are in cells."""

from __future__ import annotations

import math

import numpy as np

from lineament.edge_network.sample_points import PITCH, Trail
from lineament.extract.sampling import grey_at
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import carried, local_frame
from lineament.geometry.vectors import length, times, unit
from lineament.runtime.arrays import Floats, Grey, Places
from lineament.runtime.jit import inline, kernel
from lineament.runtime.simd import LANES, Lanes, lane_numbers, lanes_of, total, where
from lineament.runtime.simd_memory import load, store

WIDTH = 2 * LANES  # cells in a row, from within the material outwards; the reading lies in the middle
AREA = PITCH * WIDTH
CONTEXT = AREA + WIDTH  # where the features that are not greys begin
FEATURES = CONTEXT + 14
LEAST_SPREAD = 3.0  # greys: flatter rows are not stretched further
STEP_GAIN = 5.0  # of a step from cell to cell, beside a grey


@kernel
def unroll(frame: Grey, plane: Plane, places: Places, strides: Places, flipped: bool) -> Floats:
    """The mean grey of each cell, by reading, with one spare row at the end."""
    strip = np.zeros((len(places) + 1, AREA), np.float32)
    for index in range(len(places)):
        cell = length(strides[index])
        fine = 1 if cell < 1.5 else 2 if cell < 4.5 else 3  # samples along each side of a cell
        at, right, down = local_frame(plane, places[index])
        along = carried(strides[index], right, down)
        aside = carried(strides[index] * (-1j if flipped else 1j), right, down)
        for first in range(0, AREA, LANES):
            greys = lanes_of(0.0)
            for sample in range(fine * fine):
                out = (sample // fine + 0.5) / fine + first % WIDTH - WIDTH / 2
                on = (sample % fine + 0.5) / fine + first // WIDTH - PITCH / 2
                greys += grey_at(frame, at + times(along, out) + times(aside, on) + times(along, lane_numbers()))
            store(strip[index], first, greys * (1 / fine**2))
    return strip


@inline
def _squashed(value: Lanes) -> Lanes:
    """So that a faint step counts beside a strong one."""
    return 3 * value / (1.5 + abs(value))


@kernel
def describe(strip: Floats, trail: Trail, ground: float, face: float) -> Floats:
    """What the reader is told of each reading: its steps of grey, its mean row, the tones, and the model's shape."""
    features = np.empty((len(trail.places), FEATURES), np.float32)
    for index in range(len(features)):
        greys, out = strip[index], features[index]
        inner = outer = lanes_of(0.0)
        for first in range(0, AREA, WIDTH):
            inner, outer = inner + load(greys, first) * (1 / PITCH), outer + load(greys, first + LANES) * (1 / PITCH)
        mean = total(inner + outer) / WIDTH
        inner, outer = inner - mean, outer - mean
        spread = math.sqrt(total(inner * inner + outer * outer) / WIDTH) + LEAST_SPREAD
        for first in range(0, AREA, LANES):
            steps = (load(greys, first + 1) - load(greys, first)) * (STEP_GAIN / spread)
            store(out, first, where(lane_numbers() + first % WIDTH < WIDTH - 1, _squashed(steps), 0.0))
        store(out, AREA, _squashed(inner * (1 / spread)))
        store(out, AREA + LANES, _squashed(outer * (1 / spread)))
        context, normal, zoom = out[CONTEXT:], unit(trail.strides[index]), trail.zooms[index]
        context[0], context[1] = _squashed((ground - mean) / spread), _squashed((face - mean) / spread)
        context[2], context[3] = (mean - 128) / 48, 1.5 * math.log(spread / 20)
        context[4], context[5] = 2.0 * (zoom > 0), min(math.log2(max(zoom, 1.0)), 2.0)
        for side, neighbour in enumerate((trail.before[index], trail.after[index])):
            turn = unit(trail.strides[neighbour]) * normal.conjugate()
            context[6 + side] = 4 - min(trail.rooms[index, side], 24.0) / 6
            context[8 + side], context[10 + side] = 3 * turn.imag, 2 - 2 * turn.real
            context[12 + side] = 2.0 * (neighbour == index)
    return features
