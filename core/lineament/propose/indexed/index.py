"""The library's index, and voting with it as in the generalised Hough transform (Ballard, 1981).

There is one k-d tree for each pyramid level and kind of local feature. Each entry that is near a frame's feature
votes for a model and a pose, and votes that agree are clustered into proposals.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lineament.extract.descriptors import FEATURE_KINDS
from lineament.geometry.vectors import dot, scaled
from lineament.model.bank import allows_rotation
from lineament.model.model import (
    ENTRY_POSITION_STEPS,
    FLIPPED_BIT,
    INDEX_ENTRY,
    SCALE_CODE_MASK,
    SCALE_STEPS_PER_OCTAVE,
    UNIT_SCALE_CODE,
    Model,
)
from lineament.propose.indexed.kd_tree import (
    BLOCK_ENTRIES,
    MAX_BLOCKS,
    PAYLOAD,
    SLOTS,
    KdTree,
    block_distance_keys,
    build_tree,
    choose_blocks,
    next_larger_key,
)
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Ints, Table
from lineament.runtime.jit import kernel, subroutine
from lineament.runtime.parallel import map_in_threads
from lineament.runtime.simd_memory import prefetch

Index = Mapping[int, KdTree]  # The key is `tree_number(level, kind)`.

MAX_DESCRIPTOR_DISTANCES = (28, 42)  # An entry votes only within this distance, for a contour window and for a patch.
NEAR_RATIO = 1.2  # An entry votes only within this multiple of the nearest entry's distance.
NEAR_SLACK_SHARE = 0.11  # This share of the largest descriptor distance is added to that limit, in quadrature.
CROWDED_WEIGHT = 0.5  # A vote has this weight when many models resemble its feature equally.
PIPELINE_LAG = 4  # Each step of a lookup runs this many features behind the step before it.
ANGLE_SLACK_RAD = 0.25  # A vote may lie this far outside a model's angle range, as one feature's direction is rough.
CLUSTER_SHARE = 0.2  # The positions of a cluster's votes agree within this share of the model's radius.
MIN_CLUSTER_PX = 6.0  # That tolerance is never less than this.
CLUSTER_COS = math.cos(math.radians(12))  # The rotations of a cluster's votes agree to at least this cosine.
CLUSTER_CELL_TOLERANCES = 8  # Clusters are hashed by grid cells that are this many position tolerances wide.
BUILD_THREADS = 2  # This many trees are built at once. More would raise the peak memory.

VOTE = np.dtype(
    [
        ("model", np.int32),
        ("weight", np.float32),
        ("flipped", np.bool_),
        ("position", np.complex64),
        ("rotation", np.complex64),
    ],
    align=True,
)
_INVERSE_DIRECTIONS = np.exp(-2j * np.pi * np.arange(256) / 256)
_SCALES = 2 ** ((np.arange(SCALE_CODE_MASK + 1) - UNIT_SCALE_CODE) / SCALE_STEPS_PER_OCTAVE)


class IndexBuilder:
    """Collects the index entries of a stream of models, and then builds the trees."""

    def __init__(self) -> None:
        self._entries: dict[int, bytearray] = defaultdict(bytearray)
        self._entry_counts: dict[int, list[tuple[int, int]]] = defaultdict(list)  # Each item is (model, count).

    def add(self, number: int, model: Model) -> None:
        """Collect the entries of the model that has this row in the bank."""
        data, first = model.entries.tobytes(), 0
        for tree, count in enumerate(model.tree_sizes.tolist()):
            if count:
                self._entries[tree] += data[first * INDEX_ENTRY.itemsize : (first + count) * INDEX_ENTRY.itemsize]
                self._entry_counts[tree].append((number, count))
                first += count

    def build(self, onto: Index, keep: Flags) -> Index:
        """Return the index `onto` with the collected entries added, and only the models that are flagged in `keep`."""

        def build_one(number: int) -> KdTree:
            entries = np.frombuffer(self._entries.pop(number, bytearray()), INDEX_ENTRY)
            payloads = np.empty(len(entries), PAYLOAD)
            payloads["model"] = np.repeat(*np.array(self._entry_counts[number], np.int32).reshape(-1, 2).T)
            payloads.view(np.int32)[1::2] = entries.view(np.int32)[3::4]  # This copies x, y, direction and variant.
            descriptors = np.array(entries["descriptor"])
            del entries
            return build_tree(descriptors, payloads, onto.get(number), keep)

        numbers = sorted({*onto, *self._entries})
        built = map_in_threads(build_one, numbers, ahead=BUILD_THREADS)
        return {number: tree for number, tree in zip(numbers, built, strict=True) if len(tree.payloads)}


def renumbered(index: Index, kept: Flags) -> Index:
    """Renumber the index for a bank of only the kept models. It is changed in place, so it must be newly built."""
    numbers = np.cumsum(kept, dtype=np.int32) - 1
    for tree in index.values():
        tree.payloads["model"] = numbers[tree.payloads["model"]]
    return index


class _LookupScratch(NamedTuple):
    """The scratch buffers for looking up one batch of features."""

    bins: Ints  # This is the priority queue of the best-bin-first search.
    keys: Ints  # These are the distance keys of the current feature.
    blocks: Ints  # Each row lists the blocks to search for one feature.
    entries: Ints  # Each row lists the nearest entries of one feature.
    counts: Ints  # Row 0 holds the number of blocks of each feature, and row 1 its number of entries.


@subroutine
def _nearest_entries(tree: KdTree, max_distance: int, keys: Ints, blocks: Ints, found: Ints) -> int:
    """Fill `found` with the entries that are about as near as the nearest one, and return their number."""
    key = -1
    max_squared = max_distance * max_distance
    count = 0
    while count < len(found):
        key = next_larger_key(keys, key)
        squared_distance = key // SLOTS
        if squared_distance > max_squared:
            break
        entry = blocks[key % SLOTS // BLOCK_ENTRIES] * BLOCK_ENTRIES + key % BLOCK_ENTRIES
        if entry < len(tree.payloads):
            prefetch(tree.payloads, entry)
            found[count] = entry
            count += 1
            near_squared = int(NEAR_RATIO**2 * squared_distance + (NEAR_SLACK_SHARE * max_distance) ** 2)
            max_squared = min(max_squared, near_squared)
    return count


@kernel
def cast_votes(tree: KdTree, kind: int, features: Table, models: Table, leaves: int, neighbours: int) -> Table:
    """Return the votes of the features of one kind. Each searches `leaves` leaves for up to `neighbours` entries."""
    scratch = _LookupScratch(
        np.empty((leaves, 2), np.int64),
        np.empty(SLOTS, np.int32),
        np.empty((len(features), MAX_BLOCKS), np.int32),
        np.empty((len(features), neighbours), np.int32),
        np.zeros((2, len(features)), np.int64),
    )
    votes = np.empty(len(features) * neighbours, VOTE)
    return votes[: _fill_votes(tree, kind, features, models, scratch, votes)]


@subroutine
def _fill_votes(tree: KdTree, kind: int, features: Table, models: Table, scratch: _LookupScratch, votes: Table) -> int:
    """Write the features' votes, and return their number.

    The four steps form a software pipeline: each runs some features behind the last, whose prefetches have arrived.
    """
    bins, keys, blocks, entries, _ = scratch
    block_counts, entry_counts = scratch.counts[0], scratch.counts[1]
    neighbours = entries.shape[1]
    vote_count = 0
    for newest in range(len(features) + 3 * PIPELINE_LAG):
        # Descend the tree.
        if newest < len(features) and features[newest].kind == kind:
            block_counts[newest] = choose_blocks(tree, features[newest].descriptor, bins, blocks[newest])
        # Find the nearest entries in the chosen blocks.
        i = newest - PIPELINE_LAG
        if 0 <= i < len(features) and block_counts[i]:
            for k in range(block_counts[i]):
                block_distance_keys(tree.descriptors, blocks[i, k], features[i].descriptor, keys, k * BLOCK_ENTRIES)
            used_keys = keys[: block_counts[i] * BLOCK_ENTRIES]
            entry_counts[i] = _nearest_entries(tree, MAX_DESCRIPTOR_DISTANCES[kind], used_keys, blocks[i], entries[i])
        # Prefetch the headers of their models.
        i -= PIPELINE_LAG
        if 0 <= i < len(features):
            for k in range(entry_counts[i]):
                prefetch(models, tree.payloads[entries[i, k]].model)
        # Turn each entry into a vote.
        i -= PIPELINE_LAG
        if i < 0:
            continue
        for k in range(entry_counts[i]):
            feature, entry, vote = features[i], tree.payloads[entries[i, k]], votes[vote_count]
            model = models[entry.model]
            vote.model = entry.model
            vote.flipped = entry.variant & FLIPPED_BIT
            first, last = tree.payloads[entries[i, 0]], tree.payloads[entries[i, entry_counts[i] - 1]]
            vote.weight = CROWDED_WEIGHT if entry_counts[i] == neighbours and first.model != last.model else 1.0
            rotation = feature.direction * _INVERSE_DIRECTIONS[entry.direction]
            vote.rotation = scaled(rotation, _SCALES[entry.variant & SCALE_CODE_MASK])
            offset = scaled(complex(entry.x, entry.y), model.radius / ENTRY_POSITION_STEPS)
            vote.position = feature.position - vote.rotation * offset
            vote_count += allows_rotation(model, vote.rotation, ANGLE_SLACK_RAD)
    return vote_count


@kernel
def cluster_votes(votes: Table, models: Table) -> Table:
    """Return one proposal for each cluster of votes that agree, at their weighted mean pose."""
    proposals = np.zeros(len(votes), PROPOSAL)
    count = 0
    # The proposals are kept in a chained hash table, keyed by their model and grid cell.
    buckets = np.full(2 << int(math.log2(len(votes) + 1)), -1, np.int32)
    next_in_bucket = np.empty(len(votes), np.int32)
    for vote in votes:
        model = models[vote.model]
        tolerance = max(CLUSTER_SHARE * model.radius, MIN_CLUSTER_PX)
        cell_px = CLUSTER_CELL_TOLERANCES * tolerance
        cell_hash = int(vote.position.real / cell_px) * 7919 + int(vote.position.imag / cell_px) * 104729
        bucket = (cell_hash + vote.model * 1299709) & (len(buckets) - 1)
        number = buckets[bucket]
        while number >= 0:
            proposal = proposals[number]
            shift = vote.position - proposal.position
            rotation_error = vote.rotation - proposal.rotation
            max_squared_error = 2 * (1 - CLUSTER_COS) * dot(proposal.rotation, proposal.rotation)
            rotations_agree = model.symmetry == 0 or dot(rotation_error, rotation_error) < max_squared_error
            if (
                proposal.model == vote.model
                and proposal.flipped == vote.flipped
                and dot(shift, shift) < tolerance**2
                and rotations_agree
            ):
                break
            number = next_in_bucket[number]
        if number < 0:
            number = count
            count += 1
            next_in_bucket[number] = buckets[bucket]
            buckets[bucket] = number
        proposal = proposals[number]
        proposal.model, proposal.flipped = vote.model, vote.flipped
        proposal.votes += vote.weight
        proposal.position += scaled(vote.position - proposal.position, vote.weight / proposal.votes)
        if proposal.votes == vote.weight or model.symmetry:  # A round part keeps the rotation of its first vote.
            proposal.rotation += scaled(vote.rotation - proposal.rotation, vote.weight / proposal.votes)
    return proposals[:count]


def tree_number(level: int, kind: int) -> int:
    """Return the index's key for the tree of one pyramid level and kind of feature."""
    return level * FEATURE_KINDS + kind
