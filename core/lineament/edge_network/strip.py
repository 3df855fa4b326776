"""The image unrolled along sample points, and the network's features that are computed from it.

A strip has one row for each sample point. The row holds adjacent intensity profiles across the edge, one for each cell
of the sample pitch. A profile runs from inside the material outwards, with the sample point at its middle.
"""

from __future__ import annotations

import math

import numpy as np

from lineament.edge_network.sample_points import SAMPLE_PITCH_CELLS, SamplePoints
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

PROFILE_CELLS = 2 * VECTOR_WIDTH  # A profile is this long.
STRIP_ROW_CELLS = SAMPLE_PITCH_CELLS * PROFILE_CELLS  # A row of the strip holds this many cells.
FIRST_SCALAR_FEATURE = STRIP_ROW_CELLS + PROFILE_CELLS  # The gradients and the mean profile come before this index.
FEATURE_COUNT = FIRST_SCALAR_FEATURE + 14  # The network has this many inputs for each sample point.
NOISE_FLOOR_GREYS = 3.0  # This is added to a profile's standard deviation, so that a flat one is not amplified.
GRADIENT_GAIN = 5.0  # Gradients are scaled this many times as much as intensities.
TWO_SAMPLES_CELL_PX = 1.5  # From this size on, a cell is the mean of 2 by 2 samples.
THREE_SAMPLES_CELL_PX = 4.5  # From this size on, a cell is the mean of 3 by 3 samples.


def sample_strip(image: ImageSampler, samples: SamplePoints, pose: Similarity) -> Floats:
    """Return the strip of a frame along sample points of a model that lies at a pose."""
    positions, steps = pose.map_points(samples.positions), pose.map_directions(samples.steps)
    return _unroll(image.frame, image.plane, positions, steps, pose.flipped)


@kernel
def _unroll(frame: Grey, plane: Plane, positions: ComplexArray, steps: ComplexArray, flipped: bool) -> Floats:
    """Return the mean intensity of each cell of a strip. A spare last row lets SIMD loads run past the end."""
    strip = np.zeros((len(positions) + 1, STRIP_ROW_CELLS), np.float32)
    for index in range(len(positions)):
        cell = length(steps[index])
        side_samples = 1 if cell < TWO_SAMPLES_CELL_PX else 2 if cell < THREE_SAMPLES_CELL_PX else 3
        position, right, down = plane_to_frame(plane, positions[index])
        normal = map_direction(steps[index], right, down)
        tangent = map_direction(steps[index] * (-1j if flipped else 1j), right, down)
        for first in range(0, STRIP_ROW_CELLS, VECTOR_WIDTH):
            total = broadcast(0.0)
            for sample in range(side_samples * side_samples):
                across = (sample // side_samples + 0.5) / side_samples + first % PROFILE_CELLS - PROFILE_CELLS / 2
                along = (sample % side_samples + 0.5) / side_samples + first // PROFILE_CELLS - SAMPLE_PITCH_CELLS / 2
                start = position + scaled(normal, across) + scaled(tangent, along)
                total += interpolate(frame, start + scaled(normal, lane_indices()))
            store(strip[index], first, total * (1 / side_samples**2))
    return strip


@inline
def _soft_clip(value: Vector) -> Vector:
    """Compress a value to within ±3, so that a faint step still counts beside a strong one."""
    return 3 * value / (1.5 + abs(value))


@kernel
def strip_features(strip: Floats, samples: SamplePoints, background: float, material: float) -> Floats:
    """Return each sample point's features: its gradients, its mean profile, intensities, and the model's local shape.

    The bare numbers bring each feature to about unit range. The weights were trained with them.
    """
    features = np.empty((len(samples.positions), FEATURE_COUNT), np.float32)
    for index in range(len(features)):
        intensities = strip[index]
        row = features[index]
        inner = outer = broadcast(0.0)  # These are the two halves of the mean profile.
        for first in range(0, STRIP_ROW_CELLS, PROFILE_CELLS):
            inner = inner + load(intensities, first) * (1 / SAMPLE_PITCH_CELLS)
            outer = outer + load(intensities, first + VECTOR_WIDTH) * (1 / SAMPLE_PITCH_CELLS)
        mean = vector_sum(inner + outer) / PROFILE_CELLS
        inner, outer = inner - mean, outer - mean
        spread = math.sqrt(vector_sum(inner * inner + outer * outer) / PROFILE_CELLS) + NOISE_FLOOR_GREYS
        for first in range(0, STRIP_ROW_CELLS, VECTOR_WIDTH):
            gradients = (load(intensities, first + 1) - load(intensities, first)) * (GRADIENT_GAIN / spread)
            in_profile = lane_indices() + first % PROFILE_CELLS < PROFILE_CELLS - 1
            store(row, first, where(in_profile, _soft_clip(gradients), 0.0))
        store(row, STRIP_ROW_CELLS, _soft_clip(inner * (1 / spread)))
        store(row, STRIP_ROW_CELLS + VECTOR_WIDTH, _soft_clip(outer * (1 / spread)))

        scalars = row[FIRST_SCALAR_FEATURE:]
        normal = unit(samples.steps[index])
        cell_ratio = samples.cell_ratios[index]
        scalars[0] = _soft_clip((background - mean) / spread)
        scalars[1] = _soft_clip((material - mean) / spread)
        scalars[2] = (mean - 128) / 48
        scalars[3] = 1.5 * math.log(spread / 20)
        scalars[4] = 2.0 * (cell_ratio > 0)  # This marks a query point.
        scalars[5] = min(math.log2(max(cell_ratio, 1.0)), 2.0)
        for side, neighbour in enumerate((samples.previous[index], samples.next[index])):
            rotation = unit(samples.steps[neighbour]) * normal.conjugate()
            scalars[6 + side] = 4 - min(samples.clearances[index, side], 24.0) / 6
            scalars[8 + side] = 3 * rotation.imag
            scalars[10 + side] = 2 - 2 * rotation.real
            scalars[12 + side] = 2.0 * (neighbour == index)  # This marks the end of a chain.
    return features
