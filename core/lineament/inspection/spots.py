"""The spots of a face that differ from their surround, and so may be holes."""

from __future__ import annotations

import numpy as np

from lineament.edge_network.sample_points import SamplePoints
from lineament.inspection.reference import PROBE_STEP_CELLS, Reference
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Ints
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, vector_max, vector_sum, where
from lineament.runtime.simd_memory import load, store

MIN_GREYS, GRAIN_FACTOR = 4.5, 2.5  # a spot differs from its surround by this, and by so many times the mean
FEW_PROBES = 40  # among so few, a hole would itself make the mean
MAX_SPOTS = 16, 8, 4, 4, 4, 4, 4  # of each size, which doubles from one to the next
ROOM_STEPS = 1.5  # of its own scale, from a spot to the model's nearest edge
RADIUS_CELLS = 4.0  # of the circle on which a spot is read, in cells of its own scale
_AROUND = np.array([(0, 3), (2, 2), (3, 0), (2, -2), (0, -3), (-2, -2), (-3, 0), (-2, 2)])
_MIDDLE = np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)])
_PAD = 3


def spots_on(reference: Reference, greys: Floats, least_greys: float = MIN_GREYS) -> tuple[ComplexArray, Floats]:
    """Each one's point of the model and the px in a cell at its scale, the plainest first. `greys` are the probes'."""
    probes = reference.probes
    positions, sizes = _spots(probes.grid, greys, probes.depths, least_greys)
    return probes.corner + positions * probes.step, sizes * (probes.step / PROBE_STEP_CELLS)


def circles(reference: Reference, points: ComplexArray, cells: Floats, rays: int) -> SamplePoints:
    return SamplePoints.on_circles(points, RADIUS_CELLS, rays, cells, cells / reference.cell)


@kernel
def _spots(probed: Flags, greys: Floats, depths: Floats, least_greys: float) -> tuple[ComplexArray, Floats]:
    """The place and the size of each, in probes. The grid is halved again and again for larger spots."""
    positions, sizes, scores = (
        np.empty(sum(MAX_SPOTS), np.complex128),
        np.empty(sum(MAX_SPOTS)),
        np.empty(sum(MAX_SPOTS)),
    )
    (height, width), count, size, next_grey = probed.shape, 0, 1, 0
    grid = np.zeros(
        (3, height + 2 * _PAD, width + 2 * _PAD + VECTOR_WIDTH), np.float32
    )  # grey, 1 where known, and score
    for row in range(height):
        for column in range(width):
            if probed[row, column]:
                grey, next_grey = greys[next_grey], next_grey + 1
                if grey == grey:
                    grid[0, row + _PAD, column + _PAD], grid[1, row + _PAD, column + _PAD] = grey, 1
    for most in MAX_SPOTS:
        least, first = max(least_greys, GRAIN_FACTOR * _score(grid, height, width)), count
        for y in range(_PAD, height + _PAD):
            for lane in range(_PAD, width + _PAD, VECTOR_WIDTH):
                for x in range(lane, lane + VECTOR_WIDTH if vector_max(load(grid[2, y], lane)) > least else 0):
                    score = grid[2, y, x]
                    if score > least and _is_peak(grid[2], y, x) and _has_room(depths, y - _PAD, x - _PAD, size):
                        slot = count if count < first + most else first + int(scores[first:count].argmin())
                        if slot == count or scores[slot] < score:
                            positions[slot] = (complex(x, y) + (0.5 - _PAD) * (1 + 1j)) * size - (0.5 + 0.5j)
                            sizes[slot], scores[slot], count = size, score, max(count, slot + 1)
        height, width, size = (height + 1) // 2, (width + 1) // 2, 2 * size
        finer, grid = grid, np.zeros((3, height + 2 * _PAD, width + 2 * _PAD + VECTOR_WIDTH), np.float32)
        _halve(finer, height, width, grid)
    order = np.zeros(count, np.int64)  # argsort takes a second to compile
    for rank in range(count):
        order[rank] = scores[:count].argmax()
        scores[order[rank]] = 0
    return positions[order], sizes[order]


@subroutine
def _score(grid: Floats, height: int, width: int) -> float:
    """Fill in by how much each probe's middle differs from its surround, and return the mean of that."""
    scores = known = broadcast(0.0)
    for y in range(_PAD, height + _PAD):
        for x in range(_PAD, width + _PAD, VECTOR_WIDTH):
            here = load(grid[1, y], x)
            if vector_sum(here) > 0:
                step_up = _mean(grid, y, x, _MIDDLE) - _mean(grid, y, x, _AROUND)
                score = where(step_up == step_up, abs(step_up) * here, 0.0)
                store(grid[2, y], x, score)
                scores, known = scores + score, known + here
    return float(vector_sum(scores) / (vector_sum(known) + FEW_PROBES))


@inline
def _mean(grid: Floats, y: int, x: int, steps: Ints) -> Vector:
    """Of the probes at some steps from each; NaN where there are none."""
    greys = known = broadcast(0.0)
    for k in range(len(steps)):
        position = (y + steps[k, 0]) * grid.shape[2] + x + steps[k, 1]
        greys, known = greys + load(grid[0], position), known + load(grid[1], position)
    return greys / known


@subroutine
def _halve(finer: Floats, height: int, width: int, grid: Floats) -> None:
    for row in range(height):
        for column in range(width):
            grey = known = np.float32(0)
            for k in range(4):
                y, x = np.uint64(2 * row + _PAD + k // 2), np.uint64(2 * column + _PAD + k % 2)
                grey, known = grey + finer[0, y, x], known + finer[1, y, x]
            if known:
                grid[0, row + _PAD, column + _PAD], grid[1, row + _PAD, column + _PAD] = grey / known, 1


@inline
def _has_room(depths: Floats, row: int, column: int, size: int) -> bool:
    row, column = row * size + size // 2, column * size + size // 2
    return bool(row < depths.shape[0] and column < depths.shape[1] and depths[row, column] > ROOM_STEPS * size)


@inline
def _is_peak(scores: Floats, y: int, x: int) -> bool:
    highest = 0.0
    for k in range(9):
        highest = max(highest, scores[y + k // 3 - 1, x + k % 3 - 1])
    return bool(scores[y, x] == highest)
