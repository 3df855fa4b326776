"""The second algorithm: extended matches that imply the same pose grow into groups (section 3.8)."""

from __future__ import annotations

import math

import numpy as np

from lineament.geometry.point_pairs import POINT_PAIRS, add_pair
from lineament.geometry.vectors import dot, length, scaled
from lineament.propose.clemens.features import Features
from lineament.propose.clemens.matches import (
    DIRECTION_PX2,
    Extended,
    Hypotheses,
    add_match,
    blank_hypotheses,
    longest_first,
    rotation_of,
)
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import inline, kernel

BOUND_PX, BOUND_SHARE = 2.5, 0.08  # a match joins a group that puts it this near its place, plus a share of the way,
BOUND_COS = math.cos(math.radians(14))  # and whose turn is this near its own
MIN_CELL_PX = 16.0  # groups are filed by where they put the model, in cells as wide as its radius


def group(model: Features, frame: Features, extended: Extended, count: int) -> Hypotheses:
    """Groups of the `count` longest extended matches. The long ones come first, as their poses are the surest."""
    order = longest_first(extended, count)
    poses, mappings = groups = blank_hypotheses(len(order), model)
    cell = max(float(abs(model.table["position"]).max(initial=0)), MIN_CELL_PX)
    used = _accrete(model.table, frame.table, extended, order, cell, groups)
    return Hypotheses(poses[:used], mappings[:used])


@inline
def _file_of(position: complex, cell: float, neighbour: int, files: int) -> int:
    """Of one of the nine cells around a place; the fifth is its own."""
    column, row = math.floor(position.real / cell) + neighbour % 3, math.floor(position.imag / cell) + neighbour // 3
    return (column * 7919 + row * 104729) % files


@kernel
def _accrete(model: Table, frame: Table, extended: Extended, order: Ints, cell: float, groups: Hypotheses) -> int:
    own, used = np.zeros(len(order), POINT_PAIRS), 0
    newest, earlier = np.full(4 * len(order), -1, np.int64), np.empty(len(order), np.int64)
    for place in range(len(order)):
        pose, first, last = own[place], extended.starts[order[place]], extended.starts[order[place] + 1]
        for k in range(first, last):
            ours, theirs = model[extended.matches[k, 0]], frame[extended.matches[k, 1]]
            add_pair(pose, ours.position, theirs.position, scaled(rotation_of(ours, theirs), DIRECTION_PX2))
        # Poses are compared at the match itself, where an error in its turn does not move it.
        middle, seen, chosen = scaled(pose.model_sum, 1 / pose.count), scaled(pose.frame_sum, 1 / pose.count), used
        for neighbour in range(9):
            number = newest[_file_of(pose.position, cell, neighbour, len(newest))]
            while number >= 0:
                other = groups.poses[number]
                if number < chosen and dot(other.rotation, pose.rotation) > BOUND_COS:
                    way = length(middle - scaled(other.model_sum, 1 / other.count))
                    if length(other.position + other.rotation * middle - seen) < BOUND_PX + BOUND_SHARE * way:
                        chosen = number
                number = earlier[number]
        if chosen == used:
            file = _file_of(pose.position, cell, 4, len(newest))
            earlier[used], newest[file], used = newest[file], used, used + 1
        for k in range(first, last):
            match = extended.matches[k]
            add_match(groups.poses[chosen], groups.mappings[chosen], model, frame, match[0], match[1])
    return used
