"""The first algorithm: every match votes in an array of poses, whose peaks are then extended (sections 3.4 to 3.6)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.propose.clemens.features import Features
from lineament.propose.clemens.matches import (
    MAX_EXTENDED,
    Hypotheses,
    add_match,
    blank_hypotheses,
    extend_match,
    fits_pose,
    rotation_of,
)
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import inline, kernel, subroutine

ANGLE_BUCKETS = 36
BUCKET_SHARE, MIN_BUCKET_PX = 0.12, 4.0  # a bucket's side, as a share of the model's radius
HELIX_STEPS, HELIX_STEP_RAD = 3, math.radians(3.5)  # to each side of a match's own turn
MAX_GATHERED = 256  # matches around one peak
_ROW, _LAYER = 1 << 20, 1 << 40  # a bucket's key is x + y · _ROW + angle · _LAYER
_HELIX = np.exp(1j * HELIX_STEP_RAD * np.arange(-HELIX_STEPS, HELIX_STEPS + 1))

BUCKET = np.dtype([("key", np.int64), ("count", np.int32), ("newest", np.int32)])


class PoseArray(NamedTuple):
    """Nearly all buckets of a large frame are empty, so the array is a hash table of the others."""

    buckets: Table
    votes: Ints  # rows of (match, the vote before it in its bucket or -1)
    side: float  # of a bucket, in pixels of the level


@inline
def _place(buckets: Table, key: int) -> int:
    """Where a bucket is, or would be."""
    place = (key * 0x2545F4914F6CDD1D >> 24) & (len(buckets) - 1)
    while buckets[place].key != key and buckets[place].key != 0:
        place = (place + 1) & (len(buckets) - 1)
    return place


@subroutine
def _beside(buckets: Table, key: int, neighbour: int) -> int:
    """One of the 27 buckets around a key, its own included. Angles wrap round."""
    key += neighbour % 3 - 1 + (neighbour // 3 % 3 - 1) * _ROW + (neighbour // 9 - 1 + ANGLE_BUCKETS) * _LAYER
    return _place(buckets, key % (ANGLE_BUCKETS * _LAYER))


def fill(model: Features, frame: Features, matches: Ints) -> PoseArray:
    """A small error in a match's direction swings the model's origin round it: each votes along that helix."""
    most = len(matches) * len(_HELIX)
    side = max(BUCKET_SHARE * float(abs(model.table["position"]).max(initial=0)), MIN_BUCKET_PX)
    array = PoseArray(np.zeros(1 << (most + most // 4).bit_length(), BUCKET), np.empty((most, 2), np.int32), side)
    _fill(model.table, frame.table, matches, array)
    return array


@kernel
def _fill(model: Table, frame: Table, matches: Ints, array: PoseArray) -> None:
    count = 0
    for number in range(len(matches)):
        ours, theirs, last = model[matches[number, 0]], frame[matches[number, 1]], 0
        rotation = rotation_of(ours, theirs)
        angle = math.atan2(rotation.imag, rotation.real)
        for k in range(len(_HELIX)):
            position = theirs.position - rotation * _HELIX[k] * ours.position
            layer = int(((angle + (k - HELIX_STEPS) * HELIX_STEP_RAD) / (2 * math.pi) + 1) * ANGLE_BUCKETS)
            x, y = int(position.real / array.side + _ROW // 2), int(position.imag / array.side + _ROW // 2)
            key = x + y * _ROW + layer % ANGLE_BUCKETS * _LAYER
            if key != last:
                bucket, last = array.buckets[_place(array.buckets, key)], key
                array.votes[count, 0], array.votes[count, 1] = number, bucket.newest if bucket.count else -1
                bucket.key, bucket.newest, bucket.count, count = key, count, bucket.count + 1, count + 1


def climb(array: PoseArray, count: int, least_matches: int) -> Ints:
    """For up to `count` peaks, a row of the matches in and around it, those of the summit first, ended by -1."""
    counts = array.buckets["count"]
    full = np.flatnonzero(counts >= least_matches)
    return _climb(array, full[np.argsort(-counts[full], kind="stable")], count)


@kernel
def _climb(array: PoseArray, order: Ints, count: int) -> Ints:
    buckets, peaks, found = array.buckets, np.empty((count, MAX_GATHERED + 1), np.int32), 0
    for summit in order:
        if found == count:
            break
        if buckets[summit].count == 0:
            continue
        start = -1
        while start != summit:
            start = summit
            for neighbour in range(27):
                place = _beside(buckets, buckets[start].key, neighbour)
                summit = place if buckets[place].count > buckets[summit].count else summit
        gathered = 0
        for neighbour in range(13, 13 + 27):  # the thirteenth is the summit itself
            bucket = buckets[_beside(buckets, buckets[summit].key, neighbour % 27)]
            vote = bucket.newest if bucket.count else -1
            while vote >= 0 and gathered < MAX_GATHERED:
                peaks[found, gathered], vote, gathered = array.votes[vote, 0], array.votes[vote, 1], gathered + 1
            bucket.count = 0  # so that no peak is found twice
        peaks[found, gathered], found = -1, found + 1
    return peaks[:found]


def extend_peaks(model: Features, frame: Features, matches: Ints, peaks: Ints, side: float) -> Hypotheses:
    """Each peak's matches, and those beside them on their contours that the array lost to noise."""
    hypotheses = blank_hypotheses(len(peaks), model)
    _extend_peaks(model, frame, matches, peaks, side, hypotheses)
    return hypotheses


@kernel
def _extend_peaks(model: Features, frame: Features, matches: Ints, peaks: Ints, side: float, found: Hypotheses) -> None:
    run = np.empty((2 * MAX_EXTENDED + 1, 2), np.int32)
    for number in range(len(peaks)):
        pose, mapping = found.poses[number], found.mappings[number]
        for match in peaks[number]:
            if match < 0:
                break
            if mapping[matches[match, 0]] >= 0:
                continue
            for k in range(extend_match(model, frame, matches[match], run, 0)):
                ours, theirs = run[k, 0], run[k, 1]
                reach = side * (1 + 2 / max(pose.count, 1))  # a pose of few matches is rough
                if pose.count == 0 or fits_pose(pose, model.table[ours], frame.table[theirs], reach):
                    add_match(pose, mapping, model.table, frame.table, ours, theirs)
                elif k == 0:
                    break
