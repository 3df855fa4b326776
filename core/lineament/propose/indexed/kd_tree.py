"""A k-d tree over the descriptors of local features, searched best bin first (Beis and Lowe, 1997)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.descriptors import DESCRIPTOR_LENGTH
from lineament.runtime.arrays import Flags, Ints, Table
from lineament.runtime.huge_pages import huge_page_zeros
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd_memory import CACHE_LINE_BYTES, prefetch

LEAF_ENTRIES = 40  # A leaf holds about this many entries on average.
BLOCK_ENTRIES = 32  # The distances to this many entries are computed together, with SIMD instructions.
TRAINING_ENTRIES_PER_LEAF = 8  # The splits are chosen on a sample of this many entries for each leaf.
MAX_BLOCKS = 16  # One query searches at most this many blocks.
MAX_BLOCKS_PER_LEAF = 4  # It takes at most this many from one leaf, because equal descriptors make a leaf of any size.
SLOTS = MAX_BLOCKS * BLOCK_ENTRIES  # One query is compared with at most this many entries.
_EMPTY_BIN = 1 << 30  # This distance marks an unused row of the queue of bins.

# A payload is an index entry's model number, followed by the entry's fields other than its descriptor.
PAYLOAD = np.dtype(
    [("model", np.int32), ("x", np.int8), ("y", np.int8), ("direction", np.uint8), ("variant", np.uint8)]
)


class KdTree(NamedTuple):
    """A complete k-d tree in flat arrays. The root is node 1, and the children of node n are 2n and 2n + 1."""

    splits: Ints  # Row n holds the dimension and the value at which node n is split.
    leaf_starts: Ints  # Leaf k holds the entries from `leaf_starts[k]` up to `leaf_starts[k + 1]`.
    descriptors: Ints  # This is (blocks, DESCRIPTOR_LENGTH, BLOCK_ENTRIES) flattened, in the order of the leaves.
    payloads: Table  # These are in the same order.


def build_tree(descriptors: Ints, payloads: Table, onto: KdTree | None = None, keep: Flags | None = None) -> KdTree:
    """Return a tree of these entries, and of those in `onto` whose model is flagged in `keep`.

    The splits of `onto` are reused while its leaves stay near their usual size.
    """
    splits, leaves = None, np.zeros(0, np.int32)
    if onto is not None and keep is not None:
        kept = keep[onto.payloads["model"]]
        old_descriptors = (
            onto.descriptors.reshape(-1, DESCRIPTOR_LENGTH, BLOCK_ENTRIES)
            .transpose(0, 2, 1)
            .copy()
            .reshape(-1, DESCRIPTOR_LENGTH)
            .view(f"V{DESCRIPTOR_LENGTH}")[: len(kept), 0][kept]
        )
        descriptors = np.concatenate([old_descriptors.view(np.int8).reshape(-1, DESCRIPTOR_LENGTH), descriptors])
        payloads = np.concatenate([onto.payloads.view(np.int64)[kept], payloads.view(np.int64)]).view(PAYLOAD)
        if LEAF_ENTRIES / 4 < len(descriptors) / len(onto.splits) < 2 * LEAF_ENTRIES:
            splits = onto.splits
            leaves = np.repeat(np.arange(len(splits), dtype=np.int32), np.diff(onto.leaf_starts))[kept]
    if splits is None:
        leaf_count = 1 << max(round(math.log2(len(descriptors) / LEAF_ENTRIES + 1)), 0)
        stride = max(len(descriptors) // (leaf_count * TRAINING_ENTRIES_PER_LEAF), 1)
        splits = _choose_splits(descriptors[::stride].copy(), leaf_count)
    blocks = huge_page_zeros(-(-len(descriptors) // BLOCK_ENTRIES) * BLOCK_ENTRIES * DESCRIPTOR_LENGTH, np.int8)
    tree = KdTree(splits, np.zeros(len(splits) + 2, np.int32), blocks, huge_page_zeros(len(descriptors), PAYLOAD))
    _sort_into_leaves(tree, descriptors, payloads, leaves)
    return tree._replace(leaf_starts=tree.leaf_starts[:-1])


@kernel
def _choose_splits(sample: Ints, leaf_count: int) -> Ints:
    """Split each node at the median of its dimension of largest variance. This reorders `sample`."""
    splits, bounds = np.zeros((leaf_count, 2), np.int8), np.zeros((2 * leaf_count, 2), np.int64)
    sums, squares = np.zeros(DESCRIPTOR_LENGTH, np.int64), np.zeros(DESCRIPTOR_LENGTH, np.int64)
    histogram = np.zeros(256, np.int32)
    bounds[1, 1] = len(sample)
    for node in range(1, leaf_count):
        first, last = bounds[node, 0], bounds[node, 1]
        sums.fill(0)
        squares.fill(0)
        histogram.fill(0)
        for row in range(first, last):
            for d in range(DESCRIPTOR_LENGTH):
                sums[d] += sample[row, d]
                squares[d] += sample[row, d] * sample[row, d]
        widest = 0
        for d in range(DESCRIPTOR_LENGTH):
            if (last - first) * (squares[d] - squares[widest]) > sums[d] ** 2 - sums[widest] ** 2:
                widest = d
        for row in range(first, last):
            histogram[sample[row, widest] + 128] += 1
        value, below = -128, 0
        while value < 127 and 2 * below + histogram[value + 128] < last - first:
            below += histogram[value + 128]
            value += 1
        middle = first
        for row in range(first, last):
            if sample[row, widest] < value:
                for d in range(DESCRIPTOR_LENGTH):
                    sample[row, d], sample[middle, d] = sample[middle, d], sample[row, d]
                middle += 1
        splits[node, 0], splits[node, 1] = widest, value
        bounds[2 * node, 0], bounds[2 * node, 1] = first, middle
        bounds[2 * node + 1, 0], bounds[2 * node + 1, 1] = middle, last
    return splits


@kernel
def _sort_into_leaves(tree: KdTree, descriptors: Ints, payloads: Table, known_leaves: Ints) -> None:
    """Fill the tree with the entries by a counting sort. `known_leaves` gives the leaves of the first ones."""
    splits, ends = tree.splits, tree.leaf_starts
    leaf_count, leaves = len(splits), np.ones(len(descriptors), np.int32)
    for first in range(len(known_leaves), len(descriptors), BLOCK_ENTRIES):
        while leaves[first] < leaf_count:  # A block descends together, so that its memory reads overlap.
            for row in range(first, min(first + BLOCK_ENTRIES, len(descriptors))):
                node = leaves[row]
                leaves[row] = 2 * node + (descriptors[row, splits[node, 0]] >= splits[node, 1])
    for row in range(len(descriptors)):
        leaves[row] = known_leaves[row] if row < len(known_leaves) else leaves[row] - leaf_count
        ends[leaves[row] + 2] += 1
    for leaf in range(leaf_count):
        ends[leaf + 2] += ends[leaf + 1]
    for row in range(len(descriptors)):
        slot = ends[leaves[row] + 1]
        ends[leaves[row] + 1] += 1
        tree.payloads[slot] = payloads[row]
        for d in range(DESCRIPTOR_LENGTH):
            tree.descriptors[(slot // BLOCK_ENTRIES * DESCRIPTOR_LENGTH + d) * BLOCK_ENTRIES + slot % BLOCK_ENTRIES] = (
                descriptors[row, d]
            )


@inline
def _insert_sorted(ranking: Ints, distance: int, item: int) -> None:
    """Insert an item into rows of (distance, item) that are sorted nearest first. The last row drops out."""
    row = len(ranking) - 1
    while row > 0 and ranking[row - 1, 0] > distance:
        ranking[row, 0], ranking[row, 1] = ranking[row - 1, 0], ranking[row - 1, 1]
        row -= 1
    ranking[row, 0], ranking[row, 1] = distance, item


@subroutine
def choose_blocks(tree: KdTree, descriptor: Ints, bins: Ints, blocks: Ints) -> int:
    """List the blocks of the leaves nearest to a descriptor, prefetch them, and return their number.

    `bins` is the priority queue, in rows of (distance bound, node). One leaf is visited for each of its rows.
    """
    for k in range(len(bins)):
        bins[k, 0], bins[k, 1] = _EMPTY_BIN if k else 0, 1
    leaf_count, count = len(tree.splits), 0
    for visit in range(len(bins)):
        bound, node = bins[visit, 0], bins[visit, 1]
        queue = bins[visit + 1 :]
        if bound == _EMPTY_BIN:
            break
        while node < leaf_count:
            to_split = 2 * (np.int64(descriptor[tree.splits[node, 0]]) - tree.splits[node, 1]) + 1
            node = 2 * node + (to_split > 0)
            if len(queue) and bound + to_split * to_split < queue[-1, 0]:
                _insert_sorted(queue, bound + to_split * to_split, node ^ 1)
        first, last = tree.leaf_starts[node - leaf_count], tree.leaf_starts[node - leaf_count + 1]
        for block in range(
            first // BLOCK_ENTRIES,
            min((last + BLOCK_ENTRIES - 1) // BLOCK_ENTRIES, first // BLOCK_ENTRIES + MAX_BLOCKS_PER_LEAF),
        ):
            is_new = count < len(blocks)
            for k in range(count):
                is_new &= blocks[k] != block
            if is_new:
                blocks[count] = block
                count += 1
                for offset in range(0, BLOCK_ENTRIES * DESCRIPTOR_LENGTH, CACHE_LINE_BYTES):
                    prefetch(tree.descriptors, block * BLOCK_ENTRIES * DESCRIPTOR_LENGTH + offset)
    return count


@subroutine
def block_distance_keys(descriptors: Ints, block: int, descriptor: Ints, keys: Ints, first_slot: int) -> None:
    """Write a key for each entry of a block: its squared distance times SLOTS, plus its slot.

    The smallest key therefore identifies the nearest entry.
    """
    for k in range(BLOCK_ENTRIES):
        total = np.int32(0)
        for d in range(DESCRIPTOR_LENGTH):
            difference = np.int32(
                np.int32(descriptors[np.uint64((block * DESCRIPTOR_LENGTH + d) * BLOCK_ENTRIES + k)])
                - np.int32(descriptor[d])
            )
            total = np.int32(total + np.int32(difference * difference))
        keys[np.uint64(first_slot + k)] = np.int32(total * SLOTS + first_slot + k)


@subroutine
def next_larger_key(keys: Ints, last: int) -> int:
    """Return the smallest key above `last`, or a huge one if there is none. With no branches, this beats a heap."""
    smallest = np.uint32(0xFFFFFFFF)
    for k in range(len(keys)):
        smallest = min(smallest, np.uint32(keys[k] - last - 1))
    return int(smallest + last + 1)
