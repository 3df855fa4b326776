"""The second algorithm: extended matches that imply the same pose grow into groups (section 3.8)."""

from __future__ import annotations

import math

import numpy as np

from lineament.geometry.point_pairs import POINT_PAIRS, add_pair
from lineament.geometry.vectors import dot, length, scaled
from lineament.propose.clemens.features import Features
from lineament.propose.clemens.matches import (
    DIRECTION_WEIGHT_PX2,
    ExtendedMatches,
    Hypotheses,
    add_match,
    empty_hypotheses,
    implied_rotation,
    longest_first,
)
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import inline, kernel

BOUND_PX = 2.5  # A match joins a group whose pose predicts its position to within this distance.
BOUND_SHARE = 0.08  # That tolerance grows by this share of the distance between the match and the group.
BOUND_COS = math.cos(math.radians(14))  # Their rotations must also agree to at least this cosine.
MIN_CELL_PX = 16.0  # Groups are hashed by their position, in cells as wide as the model's radius but at least this.
_OWN_CELL = 4  # This is the middle one of the 3 × 3 cells around a position.


def group(model: Features, frame: Features, extended: ExtendedMatches, count: int) -> Hypotheses:
    """Group the `count` longest extended matches by pose. The long ones go first, as their poses are the surest."""
    order = longest_first(extended, count)
    groups = empty_hypotheses(len(order), model)
    cell_px = max(float(abs(model.table["position"]).max(initial=0)), MIN_CELL_PX)
    used = _grow_groups(model.table, frame.table, extended, order, cell_px, groups)
    return Hypotheses(groups.poses[:used], groups.mappings[:used])


@inline
def _bucket_of(position: complex, cell_px: float, neighbour: int, bucket_count: int) -> int:
    """Return the hash bucket of one of the 3 × 3 cells around a position."""
    column = math.floor(position.real / cell_px) + neighbour % 3
    row = math.floor(position.imag / cell_px) + neighbour // 3
    return (column * 7919 + row * 104729) % bucket_count


@kernel
def _grow_groups(
    model: Table, frame: Table, extended: ExtendedMatches, order: Ints, cell_px: float, groups: Hypotheses
) -> int:
    """Add each extended match to the oldest group that agrees with it, or to a new one. Return the number of groups."""
    match_poses = np.zeros(len(order), POINT_PAIRS)
    used = 0
    buckets = np.full(4 * len(order), -1, np.int64)
    next_in_bucket = np.empty(len(order), np.int64)
    for rank in range(len(order)):
        pose = match_poses[rank]
        first, last = extended.starts[order[rank]], extended.starts[order[rank] + 1]
        for k in range(first, last):
            model_feature, frame_feature = model[extended.matches[k, 0]], frame[extended.matches[k, 1]]
            direction = scaled(implied_rotation(model_feature, frame_feature), DIRECTION_WEIGHT_PX2)
            add_pair(pose, model_feature.position, frame_feature.position, direction)
        # Poses are compared at the match itself, where an error in its rotation does not move it.
        model_centroid = scaled(pose.model_sum, 1 / pose.count)
        frame_centroid = scaled(pose.frame_sum, 1 / pose.count)
        chosen = used
        for neighbour in range(9):
            number = buckets[_bucket_of(pose.position, cell_px, neighbour, len(buckets))]
            while number >= 0:
                other = groups.poses[number]
                if number < chosen and dot(other.rotation, pose.rotation) > BOUND_COS:
                    distance = length(model_centroid - scaled(other.model_sum, 1 / other.count))
                    residual = length(other.position + other.rotation * model_centroid - frame_centroid)
                    if residual < BOUND_PX + BOUND_SHARE * distance:
                        chosen = number
                number = next_in_bucket[number]
        if chosen == used:
            bucket = _bucket_of(pose.position, cell_px, _OWN_CELL, len(buckets))
            next_in_bucket[used] = buckets[bucket]
            buckets[bucket] = used
            used += 1
        for k in range(first, last):
            match = extended.matches[k]
            add_match(groups.poses[chosen], groups.mappings[chosen], model, frame, match[0], match[1])
    return used
