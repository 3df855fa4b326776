"""The third algorithm: each long extended match predicts where the model's other features lie (section 3.9)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import length, scaled
from lineament.propose.clemens.features import Features
from lineament.propose.clemens.matches import (
    ExtendedMatches,
    Hypotheses,
    add_match,
    agrees_with_pose,
    are_alike,
    empty_hypotheses,
    longest_first,
)
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import kernel

CELL_PX = 8  # A feature is never looked for farther than this from its predicted position, in pixels of the level.
TOLERANCE_PX = 2.0  # A feature is looked for within this distance of its predicted position.
TOLERANCE_SHARE = 0.12  # This share of its distance from the matches is added, divided by the root of their number.


class FeatureGrid(NamedTuple):
    """A frame's features by grid cell. Those of cell k, in row order, are `numbers[starts[k]:starts[k + 1]]`."""

    numbers: Ints
    starts: Ints
    corner: complex
    columns: int


def grid_of(frame: Features) -> FeatureGrid:
    """Sort a frame's features into a grid. Two empty cells on every side give each feature all its neighbours."""
    position = frame.table["position"]
    corner = complex(position.real.min(initial=0), position.imag.min(initial=0)) - 2 * CELL_PX * (1 + 1j)
    x, y = ((side / CELL_PX).astype(np.int64) for side in ((position - corner).real, (position - corner).imag))
    columns, rows = int(x.max(initial=0)) + 3, int(y.max(initial=0)) + 3
    cells = y * columns + x
    return FeatureGrid(
        np.argsort(cells), np.r_[0, np.bincount(cells, minlength=rows * columns).cumsum()], corner, columns
    )


def verify(
    model: Features, frame: Features, grid: FeatureGrid, extended: ExtendedMatches, count: int
) -> tuple[Hypotheses, Ints]:
    """Return up to `count` different hypotheses from the longest extended matches, and the rank of each one's seed."""
    position = model.table["position"]
    by_distance = np.argsort(abs(position[:, None] - position), axis=1)
    hypotheses = empty_hypotheses(count, model)
    order = longest_first(extended, len(extended.starts))
    ranks = _verify(model.table, frame.table, grid, by_distance, extended, order, hypotheses)
    return Hypotheses(hypotheses.poses[: len(ranks)], hypotheses.mappings[: len(ranks)]), ranks


@kernel
def _verify(
    model: Table,
    frame: Table,
    grid: FeatureGrid,
    by_distance: Ints,
    extended: ExtendedMatches,
    order: Ints,
    hypotheses: Hypotheses,
) -> Ints:
    """Grow a hypothesis from each extended match whose seed is new, and return the ranks of those matches.

    Row k of `by_distance` lists the model's features by their distance from feature k.
    """
    ranks, used = np.empty(len(hypotheses.poses), np.int64), 0
    for rank in range(len(order)):
        if used == len(ranks):
            break
        first, last = extended.starts[order[rank]], extended.starts[order[rank] + 1]
        seed = extended.matches[first]
        is_duplicate = False
        for earlier in range(used):
            is_duplicate |= hypotheses.mappings[earlier, seed[0]] == seed[1]
        if is_duplicate:
            continue
        pose, mapping = hypotheses.poses[used], hypotheses.mappings[used]
        ranks[used] = rank
        used += 1
        for k in range(first, last):
            add_match(pose, mapping, model, frame, extended.matches[k, 0], extended.matches[k, 1])
        for model_index in by_distance[seed[0]]:  # A rotation error moves the nearest features least.
            position = pose.position + pose.rotation * model[model_index].position
            column, row = int((position - grid.corner).real / CELL_PX), int((position - grid.corner).imag / CELL_PX)
            inside = 0 < column < grid.columns - 1 and 0 < row < len(grid.starts) // grid.columns - 1
            if mapping[model_index] >= 0 or not inside:
                continue
            distance = length(model[model_index].position - scaled(pose.model_sum, 1 / pose.count))
            best = -1
            tolerance = min(TOLERANCE_PX + TOLERANCE_SHARE * distance / pose.count**0.5, CELL_PX)
            for cell in range((row - 1) * grid.columns + column, (row + 2) * grid.columns, grid.columns):
                for k in range(grid.starts[cell - 1], grid.starts[cell + 2]):
                    frame_feature = frame[grid.numbers[k]]
                    if are_alike(model[model_index], frame_feature) and agrees_with_pose(
                        pose, model[model_index], frame_feature, tolerance
                    ):
                        best, tolerance = grid.numbers[k], length(position - frame_feature.position)
            if best >= 0:
                add_match(pose, mapping, model, frame, model_index, best)
    return ranks[:used]
