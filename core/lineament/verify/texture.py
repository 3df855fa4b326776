"""The second way in, for soft and textured parts whose edges never quite repeat: compare whole thumbnails."""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.sampling import tone_at
from lineament.geometry.plane_maps import carried
from lineament.geometry.vectors import dot, length, times, unit
from lineament.model.bank import cell_steps
from lineament.refine.pose import FULL_WEIGHT_GRADIENT, solve
from lineament.refine.probes import GRID_CELLS, MOST_PROBES, Bench, Scene
from lineament.runtime.arrays import Floats, Grey, Row
from lineament.runtime.jit import inline, step
from lineament.runtime.simd import LANES, Lanes, greatest, lane_numbers, lanes_of, total, where
from lineament.runtime.simd_memory import load, read, store

BLOCKS, COVERED_SHARE = 6, 1 / 3  # along each side of a thumbnail; of them may be covered
CLIMBING_STEPS = 12
SLIP = 0.01  # of correlation, that a step may lose on the way up
DOUBTFUL = 0.6, 0.87  # between these correlations, places a hop away are tried too
HOP_PX, ARRIVED_PX = 2.0, 0.1  # of the check level
CLIMB_CUTOFF_PX = 4.0


@step
def _look(scene: Scene, model: Row, fit: Row, bench: Bench) -> None:
    """Fill the grid with the frame as it lies under the thumbnail."""
    first, across, along = cell_steps(model, fit)
    for row in range(model.thumb_shape[0]):
        for column in range(0, model.thumb_shape[1], LANES):
            at = first + times(along, row) + times(across, column + lane_numbers())
            store(bench.grid[row], column, tone_at(scene.picture, scene.plane, at, 1 / scene.zoom))


@inline
def _seen(grid: Floats, row: Lanes, column: Lanes) -> Lanes:
    return read(grid, (row * GRID_CELLS + column) * 4, np.float32)


@step
def _compare(scene: Scene, model: Row, thumb: Grey, fit: Row, bench: Bench) -> int:
    """Note the cosine between the two square-rooted gradient fields, and leave probes that say how to raise it."""
    _look(scene, model, fit, bench)
    first, across, along = cell_steps(model, fit)
    rows, columns, grid, probes = model.thumb_shape[0], model.thumb_shape[1], bench.grid, bench.probes
    sums, a_row = grid[GRID_CELLS - 1], max((columns - 2) // 2, 1)  # for each block: the product, and the two energies
    count = min((rows - 2) * a_row, MOST_PROBES)
    sums.fill(1e-9)
    for k in range(0, count, LANES):
        number = min(k + lane_numbers(), count - 1)
        row = int((number + 0.5) / a_row) + 1
        column = 2 * (number - (row - 1) * a_row) + 1 + (row & 1)  # neighbouring gradients say much the same
        cell = row * columns + column
        line, north = read(thumb, cell - 1, np.int32), read(thumb, cell - columns, np.int32) & 255
        west, east, south = line & 255, line >> 16 & 255, read(thumb, cell + columns - 3, np.int32) >> 24 & 255
        known = (min(min(west, east), min(north, south)) > 0) & (k + lane_numbers() < count)
        own = where(known, complex(east - west, south - north), 0j)
        dx = _seen(grid, row, column + 1) - _seen(grid, row, column - 1)
        found = where(known, complex(dx, _seen(grid, row + 1, column) - _seen(grid, row - 1, column)), 0j)
        store(probes.closeness, k, fit.sign * dot(own, found) / math.sqrt(length(own) * length(found) + 1e-9))
        store(probes.strength, k, length(own))
        store(probes.beside, k, length(found))
        store(probes.flags, k, int(row * (BLOCKS / rows)) * BLOCKS + int(column * (BLOCKS / columns)))
        store(probes.arm, k, first - fit.at + times(across, column) + times(along, row))
        store(probes.normal, k, unit(carried(own, across, along)))
        store(probes.gap, k, _seen(grid, row, column))
        store(probes.grey, k, line >> 8 & 255)
        store(probes.inside, k, known)
    for k in range(count):
        block = 3 * probes.flags[k]
        sums[block] += probes.closeness[k]
        sums[block + 1] += probes.strength[k]
        sums[block + 2] += probes.beside[k]
    fit.correlation, fit.clear_correlation = _cosines(sums[: 3 * BLOCKS**2])
    return int(count)


@step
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


@step
def _gaps_from_greys(count: int, probes: Row) -> None:
    """Turn each probe's difference in grey, after the best gain and offset, into a distance along its gradient."""
    owns = seens = own_squares = products = known = steepest = lanes_of(0.0)
    for k in range(0, count, LANES):
        inside = load(probes.inside, k) > 0
        grey = where(inside, load(probes.grey, k), 0.0)
        owns, seens, known = owns + grey, seens + where(inside, load(probes.gap, k), 0.0), known + inside
        own_squares, products = own_squares + grey * grey, products + grey * load(probes.gap, k)
        steepest = max(load(probes.strength, k), steepest)
    share, per_steepest = 1 / max(total(known), 1), 4 / (greatest(steepest) + 1e-9)
    own, seen = total(owns) * share, total(seens) * share
    gain = (total(products) * share - own * seen) / (total(own_squares) * share - own * own + 1e-9) + 1e-9
    for k in range(0, count, LANES):
        strength, misfit = load(probes.strength, k), load(probes.grey, k) - own - (load(probes.gap, k) - seen) / gain
        store(probes.gap, k, 2 * misfit / (strength + 2e-3))
        store(probes.strength, k, FULL_WEIGHT_GRADIENT * per_steepest**2 * strength * strength)


@step
def _climb(scene: Scene, model: Row, thumb: Grey, climb_from: float, fit: Row, bench: Bench) -> None:
    at, turn, best, clear = fit.at, fit.turn, -1.0, 0.0
    last_at, last_turn = at, turn
    for _ in range(CLIMBING_STEPS):
        count = _compare(scene, model, thumb, fit, bench)
        if fit.correlation < best - SLIP:
            break
        moved = length(fit.at - last_at) + length(fit.turn - last_turn) * model.radius
        arrived, last_at, last_turn = best > 0 and moved < ARRIVED_PX * scene.zoom, fit.at, fit.turn
        if fit.correlation > best:
            at, turn, best, clear = fit.at, fit.turn, fit.correlation, fit.clear_correlation
        if arrived or best < climb_from:
            break
        _gaps_from_greys(count, bench.probes)
        cell = (1 << model.check_level) * length(fit.turn)
        solve(count, cell, model, CLIMB_CUTOFF_PX, CLIMB_CUTOFF_PX, fit, bench)
    fit.at, fit.turn, fit.correlation, fit.clear_correlation = at, turn, best, clear


@step
def correlate(scene: Scene, model: Row, thumb: Grey, climb_from: float, fit: Row, bench: Bench) -> None:
    """Note the fit's correlation. If that reaches `climb_from`, move the fit for as long as it rises."""
    _climb(scene, model, thumb, climb_from, fit, bench)
    if not max(climb_from, DOUBTFUL[0]) < fit.correlation < DOUBTFUL[1]:
        return
    other, hop = bench.fits[-1], times(fit.turn, HOP_PX * (1 << model.check_level))  # a neighbouring edge may hold it
    for _ in range(4):
        hop *= 1j
        bench.fits[-1] = fit
        other.at += hop
        _climb(scene, model, thumb, fit.correlation - SLIP, other, bench)
        if other.correlation > fit.correlation:
            fit.at, fit.turn = other.at, other.turn
            fit.correlation, fit.clear_correlation = other.correlation, other.clear_correlation
