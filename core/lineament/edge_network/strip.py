"""The picture along a trail, unrolled: rows of greys across the edge at each reading. Lengths are in cells."""

from __future__ import annotations

import math

import numpy as np

from lineament.edge_network.sample_points import SAMPLE_PITCH, SamplePoints
from lineament.extract.image_sampler import ImageSampler
from lineament.extract.sampling import interpolate
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.similarity import Similarity
from lineament.geometry.vectors import length, scaled, unit
from lineament.runtime.arrays import ComplexArray, Floats, Grey
from lineament.runtime.jit import inline, kernel
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_sum, where
from lineament.runtime.simd_memory import load, store

WIDTH = 2 * VECTOR_WIDTH  # cells in a row, from within the material outwards; the reading lies in the middle
AREA = SAMPLE_PITCH * WIDTH
CONTEXT = AREA + WIDTH  # where the features that are not greys begin
FEATURES = CONTEXT + 14
MIN_SPREAD = 3.0  # greys: flatter rows are not stretched further
STEP_GAIN = 5.0  # of a step from cell to cell, beside a grey


def strip_of(image: ImageSampler, samples: SamplePoints, pose: Similarity) -> Floats:
    """Return the strip of a frame along sample points of a model that lies at a pose."""
    positions, steps = pose.map_points(samples.positions), pose.map_directions(samples.steps)
    return _unroll(image.frame, image.plane, positions, steps, pose.flipped)


@kernel
def _unroll(frame: Grey, plane: Plane, positions: ComplexArray, strides: ComplexArray, flipped: bool) -> Floats:
    """The mean grey of each cell, by reading, with one spare row at the end."""
    strip = np.zeros((len(positions) + 1, AREA), np.float32)
    for index in range(len(positions)):
        cell = length(strides[index])
        fine = 1 if cell < 1.5 else 2 if cell < 4.5 else 3  # samples along each side of a cell
        position, right, down = plane_to_frame(plane, positions[index])
        along = map_direction(strides[index], right, down)
        aside = map_direction(strides[index] * (-1j if flipped else 1j), right, down)
        for first in range(0, AREA, VECTOR_WIDTH):
            greys = broadcast(0.0)
            for sample in range(fine * fine):
                out = (sample // fine + 0.5) / fine + first % WIDTH - WIDTH / 2
                on = (sample % fine + 0.5) / fine + first // WIDTH - SAMPLE_PITCH / 2
                greys += interpolate(
                    frame, position + scaled(along, out) + scaled(aside, on) + scaled(along, lane_indices())
                )
            store(strip[index], first, greys * (1 / fine**2))
    return strip


@inline
def _squashed(value: Vector) -> Vector:
    """So that a faint step counts beside a strong one."""
    return 3 * value / (1.5 + abs(value))


@kernel
def strip_features(strip: Floats, samples: SamplePoints, background: float, face: float) -> Floats:
    """What the reader is told of each reading: its steps of grey, its mean row, the tones, and the model's shape."""
    features = np.empty((len(samples.positions), FEATURES), np.float32)
    for index in range(len(features)):
        greys, out = strip[index], features[index]
        inner = outer = broadcast(0.0)
        for first in range(0, AREA, WIDTH):
            inner, outer = (
                inner + load(greys, first) * (1 / SAMPLE_PITCH),
                outer + load(greys, first + VECTOR_WIDTH) * (1 / SAMPLE_PITCH),
            )
        mean = vector_sum(inner + outer) / WIDTH
        inner, outer = inner - mean, outer - mean
        spread = math.sqrt(vector_sum(inner * inner + outer * outer) / WIDTH) + MIN_SPREAD
        for first in range(0, AREA, VECTOR_WIDTH):
            steps = (load(greys, first + 1) - load(greys, first)) * (STEP_GAIN / spread)
            store(out, first, where(lane_indices() + first % WIDTH < WIDTH - 1, _squashed(steps), 0.0))
        store(out, AREA, _squashed(inner * (1 / spread)))
        store(out, AREA + VECTOR_WIDTH, _squashed(outer * (1 / spread)))
        context, normal, zoom = out[CONTEXT:], unit(samples.steps[index]), samples.zooms[index]
        context[0], context[1] = _squashed((background - mean) / spread), _squashed((face - mean) / spread)
        context[2], context[3] = (mean - 128) / 48, 1.5 * math.log(spread / 20)
        context[4], context[5] = 2.0 * (zoom > 0), min(math.log2(max(zoom, 1.0)), 2.0)
        for side, neighbour in enumerate((samples.previous[index], samples.next[index])):
            turn = unit(samples.steps[neighbour]) * normal.conjugate()
            context[6 + side] = 4 - min(samples.clearances[index, side], 24.0) / 6
            context[8 + side], context[10 + side] = 3 * turn.imag, 2 - 2 * turn.real
            context[12 + side] = 2.0 * (neighbour == index)
    return features
