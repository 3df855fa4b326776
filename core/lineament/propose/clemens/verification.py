"""The third algorithm: each long extended match predicts where the model's other features lie (section 3.9)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import length, scaled
from lineament.propose.clemens.features import Features
from lineament.propose.clemens.matches import (
    Extended,
    Hypotheses,
    add_match,
    are_alike,
    blank_hypotheses,
    fits_pose,
    longest_first,
)
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import kernel

CELL_PX = 8  # of the level; a feature is looked for no farther than this from where it is predicted
REACH_PX, REACH_SHARE = 2.0, 0.12  # and within this, plus a share of the way that shrinks as matches are found


class Grid(NamedTuple):
    """A frame's features by their cells. Those of cell k, in row order, are `numbers[starts[k]:starts[k + 1]]`."""

    numbers: Ints
    starts: Ints
    corner: complex
    columns: int


def grid_of(frame: Features) -> Grid:
    """With two empty cells all round, so that every feature's neighbours exist."""
    position = frame.table["position"]
    corner = complex(position.real.min(initial=0), position.imag.min(initial=0)) - 2 * CELL_PX * (1 + 1j)
    x, y = ((side / CELL_PX).astype(np.int64) for side in ((position - corner).real, (position - corner).imag))
    columns, rows = int(x.max(initial=0)) + 3, int(y.max(initial=0)) + 3
    cells = y * columns + x
    return Grid(np.argsort(cells), np.r_[0, np.bincount(cells, minlength=rows * columns).cumsum()], corner, columns)


def verify(model: Features, frame: Features, grid: Grid, extended: Extended, count: int) -> tuple[Hypotheses, Ints]:
    """Up to `count` different hypotheses, from the longest extended matches, and the rank of each one's seed."""
    position = model.table["position"]
    nearest = np.argsort(abs(position[:, None] - position), axis=1)
    poses, mappings = found = blank_hypotheses(count, model)
    ranks = _verify(
        model.table, frame.table, grid, nearest, extended, longest_first(extended, len(extended.starts)), found
    )
    return Hypotheses(poses[: len(ranks)], mappings[: len(ranks)]), ranks


@kernel
def _verify(
    model: Table, frame: Table, grid: Grid, nearest: Ints, extended: Extended, order: Ints, found: Hypotheses
) -> Ints:
    ranks, used = np.empty(len(found.poses), np.int64), 0
    for rank in range(len(order)):
        if used == len(ranks):
            break
        first, last = extended.starts[order[rank]], extended.starts[order[rank] + 1]
        seed, repeat = extended.matches[first], False
        for earlier in range(used):
            repeat |= found.mappings[earlier, seed[0]] == seed[1]
        if repeat:
            continue
        pose, mapping = found.poses[used], found.mappings[used]
        ranks[used], used = rank, used + 1
        for k in range(first, last):
            add_match(pose, mapping, model, frame, extended.matches[k, 0], extended.matches[k, 1])
        for ours in nearest[seed[0]]:  # the near ones first: an error in the turn moves them least
            position = pose.position + pose.rotation * model[ours].position
            column, row = int((position - grid.corner).real / CELL_PX), int((position - grid.corner).imag / CELL_PX)
            inside = 0 < column < grid.columns - 1 and 0 < row < len(grid.starts) // grid.columns - 1
            if mapping[ours] >= 0 or not inside:
                continue
            way = length(model[ours].position - scaled(pose.model_sum, 1 / pose.count))
            best, reach = -1, min(REACH_PX + REACH_SHARE * way / pose.count**0.5, CELL_PX)
            for cell in range((row - 1) * grid.columns + column, (row + 2) * grid.columns, grid.columns):
                for k in range(grid.starts[cell - 1], grid.starts[cell + 2]):
                    theirs = frame[grid.numbers[k]]
                    if are_alike(model[ours], theirs) and fits_pose(pose, model[ours], theirs, reach):
                        best, reach = grid.numbers[k], length(position - theirs.position)
            if best >= 0:
                add_match(pose, mapping, model, frame, ours, best)
    return ranks[:used]
