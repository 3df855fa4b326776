"""The first algorithm: matches vote in an array of poses, a Hough transform, whose peaks are then extended.

This follows sections 3.4 to 3.6.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.propose.clemens.features import Features
from lineament.propose.clemens.matches import (
    MAX_MATCHES_PER_SIDE,
    Hypotheses,
    add_match,
    agrees_with_pose,
    empty_hypotheses,
    extend_match,
    implied_rotation,
)
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import inline, kernel, subroutine

ANGLE_BUCKETS = 36  # A full turn is divided into this many buckets.
BUCKET_SHARE = 0.12  # A bucket's width is this share of the model's radius.
MIN_BUCKET_PX = 4.0  # A bucket is at least this wide.
HELIX_STEPS = 3  # A match also votes at this many rotations on each side of its own.
HELIX_STEP_RAD = math.radians(3.5)  # Those rotations lie this far apart.
MAX_PEAK_MATCHES = 256  # At most this many matches are collected around one peak.
_ROW = 1 << 20  # A bucket's key is x + y * _ROW + angle * _LAYER.
_LAYER = 1 << 40
_OWN_BUCKET = 13  # This is the middle one of the 3 × 3 × 3 buckets around a key.
_HELIX = np.exp(1j * HELIX_STEP_RAD * np.arange(-HELIX_STEPS, HELIX_STEPS + 1))

# `newest` is the row in `PoseArray.votes` of the bucket's latest vote.
BUCKET = np.dtype([("key", np.int64), ("count", np.int32), ("newest", np.int32)])


class PoseArray(NamedTuple):
    """The accumulator of poses. It is a hash table, because nearly all buckets of a large frame are empty."""

    buckets: Table
    votes: Ints  # Each row holds a match, and the previous vote in its bucket or -1.
    bucket_px: float  # This is a bucket's width, in pixels of the level.


@inline
def _slot_of(buckets: Table, key: int) -> int:
    """Return the slot of the hash table that holds a key's bucket, or the free slot in which it belongs."""
    slot = (key * 0x2545F4914F6CDD1D >> 24) & (len(buckets) - 1)
    while buckets[slot].key != key and buckets[slot].key != 0:
        slot = (slot + 1) & (len(buckets) - 1)
    return slot


@subroutine
def _neighbour_slot(buckets: Table, key: int, neighbour: int) -> int:
    """Return the slot of one of the 27 buckets around a key, which include its own. Angles wrap round."""
    key += neighbour % 3 - 1 + (neighbour // 3 % 3 - 1) * _ROW + (neighbour // 9 - 1 + ANGLE_BUCKETS) * _LAYER
    return _slot_of(buckets, key % (ANGLE_BUCKETS * _LAYER))


def fill(model: Features, frame: Features, matches: Ints) -> PoseArray:
    """Return the pose array with the votes of all matches.

    An error in a match's direction swings the model's origin round the match, so each match votes along that helix.
    """
    max_votes = len(matches) * len(_HELIX)
    bucket_px = max(BUCKET_SHARE * float(abs(model.table["position"]).max(initial=0)), MIN_BUCKET_PX)
    array = PoseArray(
        np.zeros(1 << (max_votes + max_votes // 4).bit_length(), BUCKET), np.empty((max_votes, 2), np.int32), bucket_px
    )
    _fill(model.table, frame.table, matches, array)
    return array


@kernel
def _fill(model: Table, frame: Table, matches: Ints, array: PoseArray) -> None:
    """Cast one vote for each match in each bucket that its helix passes through."""
    count = 0
    for number in range(len(matches)):
        model_feature, frame_feature = model[matches[number, 0]], frame[matches[number, 1]]
        previous_key = 0
        rotation = implied_rotation(model_feature, frame_feature)
        angle = math.atan2(rotation.imag, rotation.real)
        for k in range(len(_HELIX)):
            position = frame_feature.position - rotation * _HELIX[k] * model_feature.position
            layer = int(((angle + (k - HELIX_STEPS) * HELIX_STEP_RAD) / (2 * math.pi) + 1) * ANGLE_BUCKETS)
            x, y = int(position.real / array.bucket_px + _ROW // 2), int(position.imag / array.bucket_px + _ROW // 2)
            key = x + y * _ROW + layer % ANGLE_BUCKETS * _LAYER
            if key != previous_key:
                previous_key = key
                bucket = array.buckets[_slot_of(array.buckets, key)]
                array.votes[count, 0] = number
                array.votes[count, 1] = bucket.newest if bucket.count else -1
                bucket.key = key
                bucket.newest = count
                bucket.count += 1
                count += 1


def climb(array: PoseArray, count: int, min_matches: int) -> Ints:
    """Return a row for each of up to `count` peaks. It lists the summit's matches, then its neighbours', then -1."""
    counts = array.buckets["count"]
    candidates = np.flatnonzero(counts >= min_matches)
    return _climb(array, candidates[np.argsort(-counts[candidates], kind="stable")], count)


@kernel
def _climb(array: PoseArray, order: Ints, count: int) -> Ints:
    """Climb from each bucket in `order` to its local maximum, and collect the matches in and around that."""
    buckets = array.buckets
    peaks = np.empty((count, MAX_PEAK_MATCHES + 1), np.int32)
    found = 0
    for summit in order:
        if found == count:
            break
        if buckets[summit].count == 0:
            continue
        start = -1
        while start != summit:
            start = summit
            for neighbour in range(27):
                slot = _neighbour_slot(buckets, buckets[start].key, neighbour)
                summit = slot if buckets[slot].count > buckets[summit].count else summit
        gathered = 0
        for neighbour in range(_OWN_BUCKET, _OWN_BUCKET + 27):
            bucket = buckets[_neighbour_slot(buckets, buckets[summit].key, neighbour % 27)]
            vote = bucket.newest if bucket.count else -1
            while vote >= 0 and gathered < MAX_PEAK_MATCHES:
                peaks[found, gathered] = array.votes[vote, 0]
                gathered += 1
                vote = array.votes[vote, 1]
            bucket.count = 0  # This prevents finding a peak twice.
        peaks[found, gathered] = -1
        found += 1
    return peaks[:found]


def extend_peaks(model: Features, frame: Features, matches: Ints, peaks: Ints, bucket_px: float) -> Hypotheses:
    """Return a hypothesis for each peak, with its matches and their neighbours that the array lost to noise."""
    hypotheses = empty_hypotheses(len(peaks), model)
    _extend_peaks(model, frame, matches, peaks, bucket_px, hypotheses)
    return hypotheses


@kernel
def _extend_peaks(
    model: Features, frame: Features, matches: Ints, peaks: Ints, bucket_px: float, hypotheses: Hypotheses
) -> None:
    """Extend each peak's matches along the contours, and add to its hypothesis those that agree with the pose."""
    extension = np.empty((2 * MAX_MATCHES_PER_SIDE + 1, 2), np.int32)
    for number in range(len(peaks)):
        pose, mapping = hypotheses.poses[number], hypotheses.mappings[number]
        for match in peaks[number]:
            if match < 0:
                break
            if mapping[matches[match, 0]] >= 0:
                continue
            for k in range(extend_match(model, frame, matches[match], extension, 0)):
                model_index, frame_index = extension[k, 0], extension[k, 1]
                tolerance = bucket_px * (1 + 2 / max(pose.count, 1))  # A pose from few matches is rough.
                if pose.count == 0 or agrees_with_pose(
                    pose, model.table[model_index], frame.table[frame_index], tolerance
                ):
                    add_match(pose, mapping, model.table, frame.table, model_index, frame_index)
                elif k == 0:
                    break
