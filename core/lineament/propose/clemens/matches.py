"""Matches features by their values (section 3.6.1), and extends the matches along the contours (section 3.7)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.geometry.point_pairs import POINT_PAIRS, add_pair
from lineament.geometry.vectors import dot, scaled
from lineament.model.bank import allows_rotation
from lineament.propose.clemens.features import FeatureKind, Features
from lineament.runtime.arrays import Ints, Row, Table
from lineament.runtime.jit import inline, kernel, subroutine

# The values of two matched features differ by less than this factor. There is one for each `FeatureKind` but lines.
MAX_VALUE_RATIOS = (1.5, 2.2, 2.2, 1.25, 1.25)
LONGER_LINE_PX = 5.0  # A frame's line may be this much longer than the model's. Occlusion may shorten it by any amount.
ANGLE_SLACK_RAD = 0.3  # A match may lie this far outside a model's angle range, as one feature's direction is rough.
ALONG_PX = 2.5  # Two features are neck and neck when their distances from the seed differ by less than this.
ALONG_SHARE = 0.06  # That tolerance grows by this share of the distance.
ROTATION_AGREEMENT_COS = math.cos(0.4)  # The rotations of consistent matches agree to at least this cosine.
MAX_ERROR_RAD = 1.0  # An extension ends when the orientation errors since its last match add up to this.
MISS_RAD = 0.1  # Each unmatched feature adds this error, so that an extension along two straight lines also ends.
MAX_MATCHES_PER_SIDE = 48  # A seed is extended by at most this many matches on each side.
DIRECTION_WEIGHT_PX2 = 40.0  # A feature's direction weighs as much as a point at this squared distance from the centre.


class ExtendedMatches(NamedTuple):
    """Extended match k is `matches[starts[k]:starts[k + 1]]`, its seed first."""

    matches: Ints  # Each row is (model feature, frame feature).
    starts: Ints


class Hypotheses(NamedTuple):
    """Sets of consistent matches, each with its pose."""

    poses: Table  # These are `POINT_PAIRS` rows, whose `count` is the number of matches.
    mappings: Ints  # For each pose and each model feature, this is the matched frame feature or -1.

    def best(self, count: int, min_matches: int = 1) -> Hypotheses:
        """Return up to `count` hypotheses that have at least `min_matches` matches, the most matches first."""
        order = np.argsort(-self.poses["count"], kind="stable")[:count]
        order = order[self.poses["count"][order] >= min_matches]
        return Hypotheses(self.poses[order], self.mappings[order])


def empty_hypotheses(count: int, model: Features) -> Hypotheses:
    """Return `count` hypotheses that have no matches yet."""
    return Hypotheses(np.zeros(count, POINT_PAIRS), np.full((count, len(model.table)), -1, np.int32))


@inline
def implied_rotation(model_feature: Row, frame_feature: Row) -> complex:
    """Return the rotation that takes a model feature's direction to a frame feature's."""
    return complex(frame_feature.heading * model_feature.heading.conjugate())


@inline
def are_alike(model_feature: Row, frame_feature: Row) -> bool:
    """Return whether two features are of the same kind and curve the same way."""
    return bool(model_feature.kind == frame_feature.kind and model_feature.value * frame_feature.value > 0)


@subroutine
def agrees_with_pose(pose: Row, model_feature: Row, frame_feature: Row, tolerance: float) -> bool:
    """Return whether a pose maps a model feature onto a frame feature, in position and in direction."""
    residual = pose.position + pose.rotation * model_feature.position - frame_feature.position
    return (
        dot(residual, residual) < tolerance * tolerance
        and dot(implied_rotation(model_feature, frame_feature), pose.rotation) > ROTATION_AGREEMENT_COS
    )


@subroutine
def add_match(pose: Row, mapping: Ints, model: Table, frame: Table, model_index: int, frame_index: int) -> None:
    """Add a match to a hypothesis and update its pose, unless the hypothesis already uses either feature."""
    taken = mapping[model_index] >= 0
    for k in range(len(mapping)):
        taken |= mapping[k] == frame_index
    if not taken:
        mapping[model_index] = frame_index
        direction = scaled(implied_rotation(model[model_index], frame[frame_index]), DIRECTION_WEIGHT_PX2)
        add_pair(pose, model[model_index].position, frame[frame_index].position, direction)


@kernel
def initial_matches(model: Table, frame: Table, header: Table, max_matches: int) -> Ints:
    """Return rows of (model feature, frame feature) whose values are close and whose rotation the model allows."""
    matches = np.empty((min(len(model) * len(frame), max_matches), 2), np.int32)
    count = 0
    for j in range(len(frame)):
        for i in range(len(model)):
            if are_alike(model[i], frame[j]) and count < max_matches:
                kind = model[i].kind
                model_value, frame_value = abs(model[i].value), abs(frame[j].value)
                if kind >= FeatureKind.LINE_START.value:
                    close = frame_value < model_value + LONGER_LINE_PX
                else:
                    close = max(model_value, frame_value) < MAX_VALUE_RATIOS[kind] * min(model_value, frame_value)
                if close and allows_rotation(header[0], implied_rotation(model[i], frame[j]), ANGLE_SLACK_RAD):
                    matches[count, 0], matches[count, 1] = i, j
                    count += 1
    return matches[:count]


@inline
def _distance_from_seed(table: Table, seed: int, number: int, side: int) -> float:
    """Return the arc length from the seed to a feature, going forwards for side 0 and backwards for side 1."""
    distance = (table[number].arc_length - table[seed].arc_length) * (1 - 2 * side)
    return float(distance + table[seed].size if distance < 0 else distance)


@inline
def _orientation_change(features: Features, seed: int, distance: float) -> float:
    """Return how much the contour's orientation changes over a signed distance from the seed."""
    feature = features.table[seed]
    start = int(feature.arc_length + 0.5) % feature.size
    end = int(feature.arc_length + distance + feature.size + 0.5) % feature.size
    return float(features.graph[feature.first + end] - features.graph[feature.first + start])


@subroutine
def extend_match(model: Features, frame: Features, seed: Ints, matches: Ints, count: int) -> int:
    """Append the seed and the matches that the neck-and-neck search finds beside it, and return the new count.

    The search walks along both contours from the seed, and always advances on the one that is behind.
    """
    model_table, frame_table = model.table, frame.table
    matches[count, 0], matches[count, 1] = seed[0], seed[1]
    count += 1
    rotation = implied_rotation(model_table[seed[0]], frame_table[seed[1]])
    max_distance = math.inf
    for side in range(2):
        i, j = model_table[seed[0]].neighbours[side], frame_table[seed[1]].neighbours[side]
        max_count = count + MAX_MATCHES_PER_SIDE
        error = 0.0
        reached = 0.0
        while min(i, j) >= 0 and i != seed[0] and j != seed[1] and error < MAX_ERROR_RAD and count < max_count:
            model_distance = _distance_from_seed(model_table, seed[0], i, side)
            frame_distance = _distance_from_seed(frame_table, seed[1], j, side)
            if model_distance >= max_distance:  # The search has gone round a loop and met the other side's matches.
                break
            if (
                abs(model_distance - frame_distance) < ALONG_PX + ALONG_SHARE * model_distance
                and are_alike(model_table[i], frame_table[j])
                and dot(implied_rotation(model_table[i], frame_table[j]), rotation) > ROTATION_AGREEMENT_COS
            ):
                matches[count, 0], matches[count, 1] = i, j
                count += 1
                error = 0.0
                reached = model_distance
                i, j = model_table[i].neighbours[side], frame_table[j].neighbours[side]
                continue
            nearer = min(model_distance, frame_distance) * (1 - 2 * side)
            difference = _orientation_change(model, seed[0], nearer) - _orientation_change(frame, seed[1], nearer)
            error += MISS_RAD + abs((difference + math.pi) % (2 * math.pi) - math.pi)
            if model_distance < frame_distance:
                i = model_table[i].neighbours[side]
            else:
                j = frame_table[j].neighbours[side]
        max_distance = model_table[seed[0]].size - reached - 1e-6
    return count


@kernel
def _extend(model: Features, frame: Features, seeds: Ints) -> tuple[Ints, Ints]:
    """Extend each seed, and return the two arrays of `ExtendedMatches`."""
    matches = np.empty((len(seeds) * (2 * MAX_MATCHES_PER_SIDE + 1), 2), np.int32)
    starts = np.zeros(len(seeds) + 1, np.int64)
    for number in range(len(seeds)):
        starts[number + 1] = extend_match(model, frame, seeds[number], matches, starts[number])
    return matches[: starts[-1]], starts


def extend(model: Features, frame: Features, seeds: Ints) -> ExtendedMatches:
    """Return the extended match that grows from each seed."""
    return ExtendedMatches(*_extend(model, frame, seeds))


def longest_first(extended: ExtendedMatches, count: int) -> Ints:
    """Return the numbers of the `count` longest extended matches, the longest first."""
    return np.argsort(-np.diff(extended.starts), kind="stable")[:count]
