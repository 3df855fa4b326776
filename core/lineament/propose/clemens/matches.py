"""Matches between features: screened by their values (section 3.6.1), and extended along contours (section 3.7)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.geometry.point_pairs import POINT_PAIRS, add_pair
from lineament.geometry.vectors import dot, scaled
from lineament.model.bank import allows_rotation
from lineament.propose.clemens.features import Features, Kind
from lineament.runtime.arrays import Ints, Row, Table
from lineament.runtime.jit import inline, kernel, subroutine

VALUE_RATIOS = (1.5, 2.2, 2.2, 1.25, 1.25)  # by which two values may differ, for each kind but the ends of a line
LONGER_LINE_PX = 5.0  # a frame's line may be any amount shorter than the model's, as when it is covered
ANGLE_SLACK_RAD = 0.3  # one feature's direction is rough
ALONG_PX, ALONG_SHARE = 2.5, 0.06  # two features are neck and neck when their distances from the seed differ less,
TURN_COS = math.cos(0.4)  # and their directions too
MAX_ERROR_RAD = 1.0  # summed since the last match
MISS_RAD = 0.1  # is added for each feature that finds no match, which ends a race on two plain lines too
MAX_EXTENDED = 48  # matches on each side of a seed
DIRECTION_PX2 = 40.0  # one feature's direction weighs as much as a point this many square pixels from the centre


class Extended(NamedTuple):
    """Extended match k is `matches[starts[k]:starts[k + 1]]`, its seed first."""

    matches: Ints  # rows of (model feature, frame feature)
    starts: Ints


class Hypotheses(NamedTuple):
    poses: Table  # of PAIRS
    mappings: Ints  # for each pose and each model feature, the frame's feature or -1

    def best(self, count: int, least_matches: int = 1) -> Hypotheses:
        order = np.argsort(-self.poses["count"], kind="stable")[:count]
        order = order[self.poses["count"][order] >= least_matches]
        return Hypotheses(self.poses[order], self.mappings[order])


def blank_hypotheses(count: int, model: Features) -> Hypotheses:
    return Hypotheses(np.zeros(count, POINT_PAIRS), np.full((count, len(model.table)), -1, np.int32))


@inline
def rotation_of(ours: Row, theirs: Row) -> complex:
    return complex(theirs.heading * ours.heading.conjugate())


@inline
def are_alike(ours: Row, theirs: Row) -> bool:
    """The same kind, and curving the same way."""
    return bool(ours.kind == theirs.kind and ours.value * theirs.value > 0)


@subroutine
def fits_pose(pose: Row, ours: Row, theirs: Row, reach: float) -> bool:
    residual = pose.position + pose.rotation * ours.position - theirs.position
    return dot(residual, residual) < reach * reach and dot(rotation_of(ours, theirs), pose.rotation) > TURN_COS


@subroutine
def add_match(pose: Row, mapping: Ints, model: Table, frame: Table, ours: int, theirs: int) -> None:
    """Add a match to a hypothesis, unless it has either feature already."""
    taken = mapping[ours] >= 0
    for k in range(len(mapping)):
        taken |= mapping[k] == theirs
    if not taken:
        mapping[ours] = theirs
        add_pair(
            pose,
            model[ours].position,
            frame[theirs].position,
            scaled(rotation_of(model[ours], frame[theirs]), DIRECTION_PX2),
        )


@kernel
def initial_matches(model: Table, frame: Table, header: Table, most: int) -> Ints:
    """Rows of (model feature, frame feature) whose values are close, and whose turn the model's header allows."""
    matches, count = np.empty((min(len(model) * len(frame), most), 2), np.int32), 0
    for theirs in range(len(frame)):
        for ours in range(len(model)):
            if are_alike(model[ours], frame[theirs]) and count < most:
                kind, mine, seen = model[ours].kind, abs(model[ours].value), abs(frame[theirs].value)
                if kind >= Kind.LINE_START.value:
                    close = seen < mine + LONGER_LINE_PX
                else:
                    close = max(mine, seen) < VALUE_RATIOS[kind] * min(mine, seen)
                if close and allows_rotation(header[0], rotation_of(model[ours], frame[theirs]), ANGLE_SLACK_RAD):
                    matches[count, 0], matches[count, 1], count = ours, theirs, count + 1
    return matches[:count]


@inline
def _ahead(table: Table, seed: int, number: int, way: int) -> float:
    """How far along its contour a feature lies from the seed."""
    distance = (table[number].along - table[seed].along) * (1 - 2 * way)
    return float(distance + table[seed].size if distance < 0 else distance)


@inline
def _turned(features: Features, seed: int, distance: float) -> float:
    """The orientation graph at a distance from a feature, taken from its value there."""
    one = features.table[seed]
    there = int(one.along + distance + one.size + 0.5) % one.size
    return float(features.graph[one.first + there] - features.graph[one.first + int(one.along + 0.5) % one.size])


@subroutine
def extend_match(model: Features, frame: Features, seed: Ints, matches: Ints, count: int) -> int:
    """Append the seed, and the matches beside it that the neck-and-neck search finds. Returns the new count."""
    ours, theirs = model.table, frame.table
    matches[count, 0], matches[count, 1], count = seed[0], seed[1], count + 1
    rotation, room = rotation_of(ours[seed[0]], theirs[seed[1]]), math.inf
    for way in range(2):
        a, b, error, most = (
            ours[seed[0]].outer_intensity[way],
            theirs[seed[1]].outer_intensity[way],
            0.0,
            count + MAX_EXTENDED,
        )
        reached = 0.0
        while min(a, b) >= 0 and a != seed[0] and b != seed[1] and error < MAX_ERROR_RAD and count < most:
            mine, seen = _ahead(ours, seed[0], a, way), _ahead(theirs, seed[1], b, way)
            if mine >= room:  # round a loop, it has met the race the other way
                break
            level = abs(mine - seen) < ALONG_PX + ALONG_SHARE * mine
            if level and are_alike(ours[a], theirs[b]) and dot(rotation_of(ours[a], theirs[b]), rotation) > TURN_COS:
                matches[count, 0], matches[count, 1], count, error, reached = a, b, count + 1, 0.0, mine
                a, b = ours[a].outer_intensity[way], theirs[b].outer_intensity[way]
                continue
            nearer = min(mine, seen) * (1 - 2 * way)
            swing = _turned(model, seed[0], nearer) - _turned(frame, seed[1], nearer)
            error += MISS_RAD + abs((swing + math.pi) % (2 * math.pi) - math.pi)
            a, b = (ours[a].outer_intensity[way], b) if mine < seen else (a, theirs[b].outer_intensity[way])
        room = ours[seed[0]].size - reached - 1e-6
    return count


@kernel
def _extend(model: Features, frame: Features, seeds: Ints) -> tuple[Ints, Ints]:
    matches = np.empty((len(seeds) * (2 * MAX_EXTENDED + 1), 2), np.int32)
    starts = np.zeros(len(seeds) + 1, np.int64)
    for number in range(len(seeds)):
        starts[number + 1] = extend_match(model, frame, seeds[number], matches, starts[number])
    return matches[: starts[-1]], starts


def extend(model: Features, frame: Features, seeds: Ints) -> Extended:
    return Extended(*_extend(model, frame, seeds))


def longest_first(extended: Extended, count: int) -> Ints:
    return np.argsort(-np.diff(extended.starts), kind="stable")[:count]
