"""Finding the spots on a top face that may be holes, by a centre-surround filter on a pyramid of the probe grid."""

from __future__ import annotations

import numpy as np

from lineament.edge_network.sample_points import SamplePoints
from lineament.inspection.reference import PROBE_STEP_CELLS, Reference
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Ints
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, vector_max, vector_sum, where
from lineament.runtime.simd_memory import load, store

MIN_SPOT_GREYS = 4.5  # A spot differs from its surround by more than this.
MIN_SPOT_TO_NOISE = 2.5  # A spot's response is also this many times the mean response of its pyramid level.
PRIOR_PROBES = 40  # That mean includes this many zeros, because among few probes a hole would set the mean itself.
MAX_SPOTS_PER_LEVEL = 16, 8, 4, 4, 4, 4, 4  # Each pyramid level keeps this many, from the finest level on.
MIN_DEPTH_STEPS = 1.5  # A spot lies more than this many grid steps of its level from the model's nearest edge.
SPOT_RADIUS_CELLS = 4.0  # A spot's query points lie on a circle of this radius, in cells of its own scale.

_SURROUND_OFFSETS = np.array([(0, 3), (2, 2), (3, 0), (2, -2), (0, -3), (-2, -2), (-3, 0), (-2, 2)])
_CENTRE_OFFSETS = np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)])
_PADDING = 3  # A pyramid level has this many empty nodes on each side, for the surround.

# These are the channels of a pyramid level.
_INTENSITY = 0
_VALID = 1  # This channel is 1 where the intensity is known, and 0 elsewhere.
_RESPONSE = 2


def find_spots(
    reference: Reference, intensities: Floats, min_contrast: float = MIN_SPOT_GREYS
) -> tuple[ComplexArray, Floats]:
    """Return each spot's position on the model and the cell size at its scale in pixels, the strongest spot first.

    `intensities` are those at the reference's probes.
    """
    probes = reference.probes
    positions, scales = _detect_spots(probes.grid, intensities, probes.depths, min_contrast)
    return probes.corner + positions * probes.step, scales * (probes.step / PROBE_STEP_CELLS)


def spot_query_points(reference: Reference, spots: ComplexArray, cells: Floats, count: int) -> SamplePoints:
    """Return `count` query points on a circle around each spot, at the spot's own cell size."""
    return SamplePoints.on_circles(spots, SPOT_RADIUS_CELLS, count, cells, cells / reference.cell)


@kernel
def _detect_spots(
    has_probe: Flags, intensities: Floats, depths: Floats, min_contrast: float
) -> tuple[ComplexArray, Floats]:
    """Return the position and the scale of the strongest response peaks of each pyramid level, in grid steps."""
    capacity = sum(MAX_SPOTS_PER_LEVEL)
    positions = np.empty(capacity, np.complex128)
    scales = np.empty(capacity)
    responses = np.empty(capacity)
    height, width = has_probe.shape
    level = np.zeros((3, height + 2 * _PADDING, width + 2 * _PADDING + VECTOR_WIDTH), np.float32)
    probe = 0
    for row in range(height):
        for column in range(width):
            if has_probe[row, column]:
                intensity = intensities[probe]
                probe += 1
                if intensity == intensity:  # A hidden probe is NaN.
                    level[_INTENSITY, row + _PADDING, column + _PADDING] = intensity
                    level[_VALID, row + _PADDING, column + _PADDING] = 1
    count = 0
    scale = 1
    for max_spots in MAX_SPOTS_PER_LEVEL:
        threshold = max(min_contrast, MIN_SPOT_TO_NOISE * _fill_responses(level, height, width))
        first = count
        for y in range(_PADDING, height + _PADDING):
            for first_x in range(_PADDING, width + _PADDING, VECTOR_WIDTH):
                if vector_max(load(level[_RESPONSE, y], first_x)) <= threshold:
                    continue
                for x in range(first_x, first_x + VECTOR_WIDTH):
                    response = level[_RESPONSE, y, x]
                    if (
                        response > threshold
                        and _is_peak(level[_RESPONSE], y, x)
                        and _is_clear_of_edges(depths, y - _PADDING, x - _PADDING, scale)
                    ):
                        # When the level's slots are full, a stronger spot replaces the weakest.
                        slot = count if count < first + max_spots else first + int(responses[first:count].argmin())
                        if slot == count or responses[slot] < response:
                            positions[slot] = (complex(x, y) + (0.5 - _PADDING) * (1 + 1j)) * scale - (0.5 + 0.5j)
                            scales[slot] = scale
                            responses[slot] = response
                            count = max(count, slot + 1)
        height, width = (height + 1) // 2, (width + 1) // 2
        scale *= 2
        finer = level
        level = np.zeros((3, height + 2 * _PADDING, width + 2 * _PADDING + VECTOR_WIDTH), np.float32)
        _downsample(finer, height, width, level)
    order = np.zeros(count, np.int64)  # This is a selection sort, because argsort takes a second to compile.
    for rank in range(count):
        order[rank] = responses[:count].argmax()
        responses[order[rank]] = 0
    return positions[order], scales[order]


@subroutine
def _fill_responses(level: Floats, height: int, width: int) -> float:
    """Fill in how much the centre differs from the surround at each node of a level, and return the mean of that."""
    total = count = broadcast(0.0)
    for y in range(_PADDING, height + _PADDING):
        for x in range(_PADDING, width + _PADDING, VECTOR_WIDTH):
            valid = load(level[_VALID, y], x)
            if vector_sum(valid) > 0:
                difference = _mean_at(level, y, x, _CENTRE_OFFSETS) - _mean_at(level, y, x, _SURROUND_OFFSETS)
                response = where(difference == difference, abs(difference) * valid, 0.0)
                store(level[_RESPONSE, y], x, response)
                total = total + response
                count = count + valid
    return float(vector_sum(total) / (vector_sum(count) + PRIOR_PROBES))


@inline
def _mean_at(level: Floats, y: int, x: int, offsets: Ints) -> Vector:
    """Return the mean of the known intensities at some offsets from each lane's node, or NaN where there are none."""
    total = count = broadcast(0.0)
    for k in range(len(offsets)):
        index = (y + offsets[k, 0]) * level.shape[2] + x + offsets[k, 1]
        total = total + load(level[_INTENSITY], index)
        count = count + load(level[_VALID], index)
    return total / count


@subroutine
def _downsample(finer: Floats, height: int, width: int, coarser: Floats) -> None:
    """Fill each node of a level of the given size with the mean of the known ones among four finer nodes."""
    for row in range(height):
        for column in range(width):
            total = count = np.float32(0)
            for k in range(4):
                y, x = np.uint64(2 * row + _PADDING + k // 2), np.uint64(2 * column + _PADDING + k % 2)
                total += finer[_INTENSITY, y, x]
                count += finer[_VALID, y, x]
            if count:
                coarser[_INTENSITY, row + _PADDING, column + _PADDING] = total / count
                coarser[_VALID, row + _PADDING, column + _PADDING] = 1


@inline
def _is_clear_of_edges(depths: Floats, row: int, column: int, scale: int) -> bool:
    """Return whether a node of the level with this scale lies far enough from the model's edges to be a spot."""
    row, column = row * scale + scale // 2, column * scale + scale // 2
    return bool(row < depths.shape[0] and column < depths.shape[1] and depths[row, column] > MIN_DEPTH_STEPS * scale)


@inline
def _is_peak(responses: Floats, y: int, x: int) -> bool:
    """Return whether a response is the maximum of its 3 by 3 neighbourhood."""
    highest = 0.0
    for k in range(9):
        highest = max(highest, responses[y + k // 3 - 1, x + k % 3 - 1])
    return bool(responses[y, x] == highest)
