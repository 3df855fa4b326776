"""The library's index: a tree for each pyramid level and kind of piece. A near entry votes for a model and pose."""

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
    ENTRY_STEPS,
    FLIPPED,
    INDEX_ENTRY,
    SCALE_BITS,
    SCALE_STEPS_PER_OCTAVE,
    UNIT_SCALE_CODE,
    Model,
)
from lineament.propose.indexed.kd_tree import (
    BLOCK,
    MAX_BLOCKS,
    PAYLOAD,
    SLOTS,
    KdTree,
    build_tree,
    choose_blocks,
    measure_block,
    next_key,
)
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Ints, Table
from lineament.runtime.jit import kernel, subroutine
from lineament.runtime.parallel import map_in_threads
from lineament.runtime.simd_memory import prefetch

Index = Mapping[int, KdTree]  # by level · KINDS + kind

REACH = (28, 42)  # the farthest code that still votes, for a window and for a patch
NEAR_RATIO, NEAR_SLACK = 1.2, 0.11  # an entry votes within this times the nearest one's distance, plus a share of reach
CROWDED_WEIGHT = 0.5  # of a vote from a piece that many models resemble equally
LAG = 4  # pieces
ANGLE_SLACK_RAD = 0.25  # a single piece's direction is rough
CLUSTER_SHARE, MIN_CLUSTER_PX = 0.2, 6.0  # votes agree within this share of the model's radius,
CLUSTER_COS = math.cos(math.radians(12))  # and within this angle
PLANTING_THREADS = 2  # more would raise the peak memory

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
_HEADINGS = np.exp(-2j * np.pi * np.arange(256) / 256)
_SCALES = 2 ** ((np.arange(SCALE_BITS + 1) - UNIT_SCALE_CODE) / SCALE_STEPS_PER_OCTAVE)


class IndexBuilder:
    """Gathers the entries of a stream of models, then plants them."""

    def __init__(self) -> None:
        self._entries: dict[int, bytearray] = defaultdict(bytearray)
        self._owners: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def add(self, number: int, model: Model) -> None:
        data, first = model.entries.tobytes(), 0
        for tree, count in enumerate(model.tree_sizes.tolist()):
            if count:
                self._entries[tree] += data[first * INDEX_ENTRY.itemsize : (first + count) * INDEX_ENTRY.itemsize]
                self._owners[tree].append((number, count))
                first += count

    def build(self, onto: Index, keep: Flags) -> Index:
        """The index `onto` with the new entries, and without the models that `keep` does not mark."""

        def grow(tree: int) -> KdTree:
            entries = np.frombuffer(self._entries.pop(tree, bytearray()), INDEX_ENTRY)
            payloads = np.empty(len(entries), PAYLOAD)
            payloads["model"] = np.repeat(*np.array(self._owners[tree], np.int32).reshape(-1, 2).T)
            payloads.view(np.int32)[1::2] = entries.view(np.int32)[3::4]  # x, y, direction and variant
            descriptors = np.array(entries["descriptor"])
            del entries
            return build_tree(descriptors, payloads, onto.get(tree), keep)

        trees = sorted({*onto, *self._entries})
        built = map_in_threads(grow, trees, ahead=PLANTING_THREADS)
        return {tree: grown for tree, grown in zip(trees, built, strict=True) if len(grown.payloads)}


def renumbered(index: Index, kept: Flags) -> Index:
    """For a bank of only the marked models. The trees must be newly planted, for they are changed in place."""
    numbers = np.cumsum(kept, dtype=np.int32) - 1
    for tree in index.values():
        tree.payloads["model"] = numbers[tree.payloads["model"]]
    return index


class _Lookups(NamedTuple):
    """Scratch space for one batch of pieces."""

    bins: Ints
    keys: Ints
    blocks: Ints  # for each piece, those to search
    found: Ints  # and its nearest entries
    counts: Ints  # of both


@subroutine
def _nearest(tree: KdTree, reach: int, keys: Ints, blocks: Ints, allowed: Flags, found: Ints) -> int:
    """Fill `found` with the entries that are about as near as the nearest allowed one, and return how many they are."""
    key, limit, count = -1, reach * reach, 0
    while count < len(found):
        key = next_key(keys, key)
        if key // SLOTS > limit:
            break
        entry = blocks[key % SLOTS // BLOCK] * BLOCK + key % BLOCK
        if entry < len(tree.payloads) and (len(allowed) == 0 or allowed[tree.payloads[entry].model]):
            prefetch(tree.payloads, entry)
            found[count], count = entry, count + 1
            limit = min(limit, int(NEAR_RATIO**2 * (key // SLOTS) + (NEAR_SLACK * reach) ** 2))
    return count


@kernel
def cast_votes(
    tree: KdTree, kind: int, features: Table, models: Table, allowed: Flags, leaves: int, neighbours: int
) -> Table:
    """The poses that the nearest entries imply, for the pieces of one kind."""
    bins, keys = np.empty((leaves, 2), np.int64), np.empty(SLOTS, np.int32)
    blocks, found = np.empty((len(features), MAX_BLOCKS), np.int32), np.empty((len(features), neighbours), np.int32)
    votes, lookups = (
        np.empty(len(features) * neighbours, VOTE),
        _Lookups(bins, keys, blocks, found, np.zeros((2, len(features)), np.int64)),
    )
    return votes[: _vote(tree, kind, features, models, allowed, lookups, votes)]


@subroutine
def _vote(
    tree: KdTree, kind: int, features: Table, models: Table, allowed: Flags, lookups: _Lookups, votes: Table
) -> int:
    """Each step runs some pieces behind the one before it, whose memory reads have by then come in."""
    bins, keys, blocks, found, _ = lookups
    block_counts, counts, neighbours, cast = lookups.counts[0], lookups.counts[1], found.shape[1], 0
    for ahead in range(len(features) + 3 * LAG):
        if ahead < len(features) and features[ahead].kind == kind:
            block_counts[ahead] = choose_blocks(tree, features[ahead].descriptor, bins, blocks[ahead])
        number = ahead - LAG
        if 0 <= number < len(features) and block_counts[number]:
            for k in range(block_counts[number]):
                measure_block(tree.descriptors, blocks[number, k], features[number].descriptor, keys, k * BLOCK)
            measured = keys[: block_counts[number] * BLOCK]
            counts[number] = _nearest(tree, REACH[kind], measured, blocks[number], allowed, found[number])
        number -= LAG
        for k in range(counts[number] if 0 <= number < len(features) else 0):
            prefetch(models, tree.payloads[found[number, k]].model)
        number -= LAG
        for k in range(counts[number] if number >= 0 else 0):
            feature, entry, vote = features[number], tree.payloads[found[number, k]], votes[cast]
            model = models[entry.model]
            vote.model, vote.flipped = entry.model, entry.variant & FLIPPED
            first, last = tree.payloads[found[number, 0]], tree.payloads[found[number, counts[number] - 1]]
            vote.weight = CROWDED_WEIGHT if counts[number] == neighbours and first.model != last.model else 1.0
            vote.rotation = scaled(feature.direction * _HEADINGS[entry.direction], _SCALES[entry.variant & SCALE_BITS])
            vote.position = feature.position - vote.rotation * scaled(
                complex(entry.x, entry.y), model.radius / ENTRY_STEPS
            )
            cast += allows_rotation(model, vote.rotation, ANGLE_SLACK_RAD)
    return cast


@kernel
def cluster_votes(votes: Table, models: Table) -> Table:
    """One fit for each cluster of votes that agree, at their mean pose."""
    hypotheses, count = np.zeros(len(votes), PROPOSAL), 0
    buckets, earlier = np.full(2 << int(math.log2(len(votes) + 1)), -1, np.int32), np.empty(len(votes), np.int32)
    for vote in votes:
        model = models[vote.model]
        reach = max(CLUSTER_SHARE * model.radius, MIN_CLUSTER_PX)
        cell = int(vote.position.real / (8 * reach)) * 7919 + int(vote.position.imag / (8 * reach)) * 104729
        bucket = (cell + vote.model * 1299709) & len(buckets) - 1
        number = buckets[bucket]
        while number >= 0:
            hypothesis = hypotheses[number]
            residual, size = vote.position - hypothesis.position, dot(hypothesis.rotation, hypothesis.rotation)
            alike = (
                model.symmetry == 0
                or dot(vote.rotation - hypothesis.rotation, vote.rotation - hypothesis.rotation)
                < 2 * (1 - CLUSTER_COS) * size
            )
            if (
                hypothesis.model == vote.model
                and hypothesis.flipped == vote.flipped
                and dot(residual, residual) < reach**2
                and alike
            ):
                break
            number = earlier[number]
        if number < 0:
            number, count = count, count + 1
            earlier[number], buckets[bucket] = buckets[bucket], number
        hypothesis = hypotheses[number]
        hypothesis.model, hypothesis.flipped = vote.model, vote.flipped
        hypothesis.votes += vote.weight
        hypothesis.position += scaled(vote.position - hypothesis.position, vote.weight / hypothesis.votes)
        if hypothesis.votes == vote.weight or model.symmetry:
            hypothesis.rotation += scaled(vote.rotation - hypothesis.rotation, vote.weight / hypothesis.votes)
    return hypotheses[:count]


def tree_of(level: int, kind: int) -> int:
    return level * FEATURE_KINDS + kind
