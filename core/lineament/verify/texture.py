"""The second way in, for soft and textured parts whose edges never quite repeat: compare whole thumbnails."""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.sampling import intensity_at
from lineament.geometry.plane_maps import map_direction
from lineament.geometry.vectors import dot, length, scaled, unit
from lineament.model.bank import thumbnail_grid
from lineament.refine.pose import FULL_WEIGHT_GRADIENT, solve_pose
from lineament.refine.probes import GRID_CELLS, MAX_PROBES, FrameLevel, Scratch
from lineament.runtime.arrays import Floats, Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import gather, load, store

BLOCKS, COVERED_SHARE = 6, 1 / 3  # along each side of a thumbnail; of them may be covered
CLIMBING_STEPS = 12
SLIP = 0.01  # of correlation, that a step may lose on the way up
DOUBTFUL = 0.6, 0.87  # between these correlations, places a hop away are tried too
HOP_PX, ARRIVED_PX = 2.0, 0.1  # of the check level
CLIMB_CUTOFF_PX = 4.0


@subroutine
def _look(frame: FrameLevel, model: Row, hypothesis: Row, scratch: Scratch) -> None:
    """Fill the grid with the frame as it lies under the thumbnail."""
    first, across, along = thumbnail_grid(model, hypothesis)
    for row in range(model.thumbnail_shape[0]):
        for column in range(0, model.thumbnail_shape[1], VECTOR_WIDTH):
            position = first + scaled(along, row) + scaled(across, column + lane_indices())
            store(scratch.grid[row], column, intensity_at(frame.picture, frame.plane, position, 1 / frame.pixel_size))


@inline
def _seen(grid: Floats, row: Vector, column: Vector) -> Vector:
    return gather(grid, (row * GRID_CELLS + column) * 4, np.float32)


@subroutine
def _compare(frame: FrameLevel, model: Row, thumbnail: Grey, hypothesis: Row, scratch: Scratch) -> int:
    """Note the cosine between the two square-rooted gradient fields, and leave probes that say how to raise it."""
    _look(frame, model, hypothesis, scratch)
    first, across, along = thumbnail_grid(model, hypothesis)
    rows, columns, grid, probes = model.thumbnail_shape[0], model.thumbnail_shape[1], scratch.grid, scratch.probes
    sums, a_row = grid[GRID_CELLS - 1], max((columns - 2) // 2, 1)  # for each block: the product, and the two energies
    count = min((rows - 2) * a_row, MAX_PROBES)
    sums.fill(1e-9)
    for k in range(0, count, VECTOR_WIDTH):
        number = min(k + lane_indices(), count - 1)
        row = int((number + 0.5) / a_row) + 1
        column = 2 * (number - (row - 1) * a_row) + 1 + (row & 1)  # neighbouring gradients say much the same
        cell = row * columns + column
        line, north = gather(thumbnail, cell - 1, np.int32), gather(thumbnail, cell - columns, np.int32) & 255
        west, east, south = line & 255, line >> 16 & 255, gather(thumbnail, cell + columns - 3, np.int32) >> 24 & 255
        known = (min(min(west, east), min(north, south)) > 0) & (k + lane_indices() < count)
        own = where(known, complex(east - west, south - north), 0j)
        dx = _seen(grid, row, column + 1) - _seen(grid, row, column - 1)
        found = where(known, complex(dx, _seen(grid, row + 1, column) - _seen(grid, row - 1, column)), 0j)
        store(probes.closeness, k, hypothesis.sign * dot(own, found) / math.sqrt(length(own) * length(found) + 1e-9))
        store(probes.strength, k, length(own))
        store(probes.outer_intensity, k, length(found))
        store(probes.flags, k, int(row * (BLOCKS / rows)) * BLOCKS + int(column * (BLOCKS / columns)))
        store(probes.offset, k, first - hypothesis.position + scaled(across, column) + scaled(along, row))
        store(probes.normal, k, unit(map_direction(own, across, along)))
        store(probes.residual, k, _seen(grid, row, column))
        store(probes.inner_intensity, k, line >> 8 & 255)
        store(probes.inside, k, known)
    for k in range(count):
        block = 3 * probes.flags[k]
        sums[block] += probes.closeness[k]
        sums[block + 1] += probes.strength[k]
        sums[block + 2] += probes.outer_intensity[k]
    hypothesis.correlation, hypothesis.clear_correlation = _cosines(sums[: 3 * BLOCKS**2])
    return int(count)


@subroutine
def _cosines(sums: Floats) -> tuple[float, float]:
    """Over all blocks, and over what is left when the worst are taken for covered."""
    product = own = seen = 0.0
    for block in range(0, len(sums), 3):
        product, own, seen = product + sums[block], own + sums[block + 1], seen + sums[block + 2]
    whole, gain, least_own = product / math.sqrt(own * seen), math.sqrt(own / seen), (1 - COVERED_SHARE) * own
    for _ in range(int(COVERED_SHARE * BLOCKS**2)):
        worst, largest = 0, -1.0
        for block in range(0, len(sums), 3):
            misfit = sums[block + 1] + gain * gain * sums[block + 2] - 2 * gain * sums[block]
            worst, largest = (block, misfit) if misfit > largest else (worst, largest)
        if own - sums[worst + 1] < least_own:
            break
        product, own, seen = product - sums[worst], own - sums[worst + 1], seen - sums[worst + 2]
        sums[worst] = sums[worst + 1] = sums[worst + 2] = 0
    return whole, product / math.sqrt(max(own * seen, 1e-9))


@subroutine
def _gaps_from_greys(count: int, probes: Row) -> None:
    """Turn each probe's difference in grey, after the best gain and offset, into a distance along its gradient."""
    owns = seens = own_squares = products = known = steepest = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        inside = load(probes.inside, k) > 0
        grey = where(inside, load(probes.inner_intensity, k), 0.0)
        owns, seens, known = owns + grey, seens + where(inside, load(probes.residual, k), 0.0), known + inside
        own_squares, products = own_squares + grey * grey, products + grey * load(probes.residual, k)
        steepest = max(load(probes.strength, k), steepest)
    share, per_steepest = 1 / max(vector_sum(known), 1), 4 / (vector_max(steepest) + 1e-9)
    own, seen = vector_sum(owns) * share, vector_sum(seens) * share
    gain = (vector_sum(products) * share - own * seen) / (vector_sum(own_squares) * share - own * own + 1e-9) + 1e-9
    for k in range(0, count, VECTOR_WIDTH):
        strength, misfit = (
            load(probes.strength, k),
            load(probes.inner_intensity, k) - own - (load(probes.residual, k) - seen) / gain,
        )
        store(probes.residual, k, 2 * misfit / (strength + 2e-3))
        store(probes.strength, k, FULL_WEIGHT_GRADIENT * per_steepest**2 * strength * strength)


@subroutine
def _climb(
    frame: FrameLevel, model: Row, thumbnail: Grey, climb_from: float, hypothesis: Row, scratch: Scratch
) -> None:
    position, rotation, best, clear = hypothesis.position, hypothesis.rotation, -1.0, 0.0
    last_at, last_turn = position, rotation
    for _ in range(CLIMBING_STEPS):
        count = _compare(frame, model, thumbnail, hypothesis, scratch)
        if hypothesis.correlation < best - SLIP:
            break
        moved = length(hypothesis.position - last_at) + length(hypothesis.rotation - last_turn) * model.radius
        arrived, last_at, last_turn = (
            best > 0 and moved < ARRIVED_PX * frame.pixel_size,
            hypothesis.position,
            hypothesis.rotation,
        )
        if hypothesis.correlation > best:
            position, rotation, best, clear = (
                hypothesis.position,
                hypothesis.rotation,
                hypothesis.correlation,
                hypothesis.clear_correlation,
            )
        if arrived or best < climb_from:
            break
        _gaps_from_greys(count, scratch.probes)
        cell = (1 << model.check_level) * length(hypothesis.rotation)
        solve_pose(count, cell, model, CLIMB_CUTOFF_PX, CLIMB_CUTOFF_PX, hypothesis, scratch)
    hypothesis.position, hypothesis.rotation, hypothesis.correlation, hypothesis.clear_correlation = (
        position,
        rotation,
        best,
        clear,
    )


@subroutine
def correlate(
    frame: FrameLevel, model: Row, thumbnail: Grey, climb_from: float, hypothesis: Row, scratch: Scratch
) -> None:
    """Note the fit's correlation. If that reaches `climb_from`, move the fit for as long as it rises."""
    _climb(frame, model, thumbnail, climb_from, hypothesis, scratch)
    if not max(climb_from, DOUBTFUL[0]) < hypothesis.correlation < DOUBTFUL[1]:
        return
    other, hop = (
        scratch.hypotheses[-1],
        scaled(hypothesis.rotation, HOP_PX * (1 << model.check_level)),
    )  # a neighbouring edge may hold it
    for _ in range(4):
        hop *= 1j
        scratch.hypotheses[-1] = hypothesis
        other.position += hop
        _climb(frame, model, thumbnail, hypothesis.correlation - SLIP, other, scratch)
        if other.correlation > hypothesis.correlation:
            hypothesis.position, hypothesis.rotation = other.position, other.rotation
            hypothesis.correlation, hypothesis.clear_correlation = other.correlation, other.clear_correlation
