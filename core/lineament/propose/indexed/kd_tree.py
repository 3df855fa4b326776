"""A k-d tree over the codes of local pieces, searched best bin first."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.descriptors import DESCRIPTOR_LENGTH
from lineament.runtime.arrays import Flags, Ints, Table
from lineament.runtime.huge_pages import huge_page_zeros
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd_memory import CACHE_LINE_BYTES, prefetch

LEAF_ENTRIES = 40  # on average
BLOCK = 32  # entries whose distances are taken in one sweep of vector instructions
TRAINING_ENTRIES_PER_LEAF = 8
MAX_BLOCKS, MAX_BLOCKS_PER_LEAF = 16, 4  # for one query; many equal codes make a leaf of any size
SLOTS = MAX_BLOCKS * BLOCK
FAR = 1 << 30

PAYLOAD = np.dtype(
    [("model", np.int32), ("x", np.int8), ("y", np.int8), ("direction", np.uint8), ("variant", np.uint8)]
)


class KdTree(NamedTuple):
    splits: Ints  # (nodes, 2): the dimension and value at which node n parts into 2n and 2n + 1; the root is 1
    leaf_starts: Ints
    descriptors: Ints  # (blocks, DIMENSIONS, BLOCK) flattened, in the order of the leaves
    payloads: Table


def build_tree(descriptors: Ints, payloads: Table, onto: KdTree | None = None, keep: Flags | None = None) -> KdTree:
    """A tree of these entries, and of those in `onto` whose model is kept. Its splits are reused while they suit."""
    splits, leaves = None, np.zeros(0, np.int32)
    if onto is not None and keep is not None:
        kept = keep[onto.payloads["model"]]
        old_codes = (
            onto.descriptors.reshape(-1, DESCRIPTOR_LENGTH, BLOCK)
            .transpose(0, 2, 1)
            .copy()
            .reshape(-1, DESCRIPTOR_LENGTH)
            .view(f"V{DESCRIPTOR_LENGTH}")[: len(kept), 0][kept]
        )
        descriptors = np.concatenate([old_codes.view(np.int8).reshape(-1, DESCRIPTOR_LENGTH), descriptors])
        payloads = np.concatenate([onto.payloads.view(np.int64)[kept], payloads.view(np.int64)]).view(PAYLOAD)
        if LEAF_ENTRIES / 4 < len(descriptors) / len(onto.splits) < 2 * LEAF_ENTRIES:
            splits = onto.splits
            leaves = np.repeat(np.arange(len(splits), dtype=np.int32), np.diff(onto.leaf_starts))[kept]
    if splits is None:
        leaf_count = 1 << max(round(math.log2(len(descriptors) / LEAF_ENTRIES + 1)), 0)
        stride = max(len(descriptors) // (leaf_count * TRAINING_ENTRIES_PER_LEAF), 1)
        splits = _choose_splits(descriptors[::stride].copy(), leaf_count)
    blocks = huge_page_zeros(-(-len(descriptors) // BLOCK) * BLOCK * DESCRIPTOR_LENGTH, np.int8)
    tree = KdTree(splits, np.zeros(len(splits) + 2, np.int32), blocks, huge_page_zeros(len(descriptors), PAYLOAD))
    _sort_into_leaves(tree, descriptors, payloads, leaves)
    return tree._replace(leaf_starts=tree.leaf_starts[:-1])


@kernel
def _choose_splits(sample: Ints, leaf_count: int) -> Ints:
    """Part each node at the median of its widest dimension."""
    splits, bounds = np.zeros((leaf_count, 2), np.int8), np.zeros((2 * leaf_count, 2), np.int64)
    sums, squares = np.zeros(DESCRIPTOR_LENGTH, np.int64), np.zeros(DESCRIPTOR_LENGTH, np.int64)
    counts = np.zeros(256, np.int32)
    bounds[1, 1] = len(sample)
    for node in range(1, leaf_count):
        first, last = bounds[node, 0], bounds[node, 1]
        sums.fill(0)
        squares.fill(0)
        counts.fill(0)
        for row in range(first, last):
            for d in range(DESCRIPTOR_LENGTH):
                sums[d] += sample[row, d]
                squares[d] += sample[row, d] * sample[row, d]
        widest = 0
        for d in range(DESCRIPTOR_LENGTH):
            if (last - first) * (squares[d] - squares[widest]) > sums[d] ** 2 - sums[widest] ** 2:
                widest = d
        for row in range(first, last):
            counts[sample[row, widest] + 128] += 1
        value, below = -128, 0
        while value < 127 and 2 * below + counts[value + 128] < last - first:
            below += counts[value + 128]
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
    splits, ends = tree.splits, tree.leaf_starts
    leaf_count, leaves = len(splits), np.ones(len(descriptors), np.int32)
    for first in range(len(known_leaves), len(descriptors), BLOCK):
        while leaves[first] < leaf_count:  # a block descends abreast, so that its memory reads overlap
            for row in range(first, min(first + BLOCK, len(descriptors))):
                node = leaves[row]
                leaves[row] = 2 * node + (descriptors[row, splits[node, 0]] >= splits[node, 1])
    for row in range(len(descriptors)):
        leaves[row] = known_leaves[row] if row < len(known_leaves) else leaves[row] - leaf_count
        ends[leaves[row] + 2] += 1
    for leaf in range(leaf_count):
        ends[leaf + 2] += ends[leaf + 1]
    for row in range(len(descriptors)):
        place = ends[leaves[row] + 1]
        ends[leaves[row] + 1] += 1
        tree.payloads[place] = payloads[row]
        for d in range(DESCRIPTOR_LENGTH):
            tree.descriptors[(place // BLOCK * DESCRIPTOR_LENGTH + d) * BLOCK + place % BLOCK] = descriptors[row, d]


@inline
def _insert(ranking: Ints, distance: int, item: int) -> None:
    """Into rows of (distance, item), nearest first; the last row drops out."""
    place = len(ranking) - 1
    while place > 0 and ranking[place - 1, 0] > distance:
        ranking[place, 0], ranking[place, 1] = ranking[place - 1, 0], ranking[place - 1, 1]
        place -= 1
    ranking[place, 0], ranking[place, 1] = distance, item


@subroutine
def choose_blocks(tree: KdTree, descriptor: Ints, bins: Ints, blocks: Ints) -> int:
    """List the blocks of the leaves nearest to a code, as many leaves as `bins` has rows, and start to fetch them."""
    for k in range(len(bins)):
        bins[k, 0], bins[k, 1] = FAR if k else 0, 1
    leaf_count, count = len(tree.splits), 0
    for visit in range(len(bins)):
        bound, node, later = bins[visit, 0], bins[visit, 1], bins[visit + 1 :]
        if bound == FAR:
            break
        while node < leaf_count:
            residual = 2 * (np.int64(descriptor[tree.splits[node, 0]]) - tree.splits[node, 1]) + 1
            node = 2 * node + (residual > 0)
            if len(later) and bound + residual * residual < later[-1, 0]:
                _insert(later, bound + residual * residual, node ^ 1)
        first, last = tree.leaf_starts[node - leaf_count], tree.leaf_starts[node - leaf_count + 1]
        for block in range(first // BLOCK, min((last + BLOCK - 1) // BLOCK, first // BLOCK + MAX_BLOCKS_PER_LEAF)):
            fresh = count < len(blocks)
            for k in range(count):
                fresh &= blocks[k] != block
            if fresh:
                blocks[count], count = block, count + 1
                for offset in range(0, BLOCK * DESCRIPTOR_LENGTH, CACHE_LINE_BYTES):
                    prefetch(tree.descriptors, block * BLOCK * DESCRIPTOR_LENGTH + offset)
    return count


@subroutine
def measure_block(descriptors: Ints, block: int, descriptor: Ints, keys: Ints, first_slot: int) -> None:
    """A key is an entry's squared distance times SLOTS, plus its slot: the least key is the nearest entry."""
    for k in range(BLOCK):
        total = np.int32(0)
        for d in range(DESCRIPTOR_LENGTH):
            residual = np.int32(
                np.int32(descriptors[np.uint64((block * DESCRIPTOR_LENGTH + d) * BLOCK + k)]) - np.int32(descriptor[d])
            )
            total = np.int32(total + np.int32(residual * residual))
        keys[np.uint64(first_slot + k)] = np.int32(total * SLOTS + first_slot + k)


@subroutine
def next_key(keys: Ints, last: int) -> int:
    """The least key above `last`; huge when there is none. It has no branches, so it is quicker than a heap."""
    least = np.uint32(0xFFFFFFFF)
    for k in range(len(keys)):
        least = min(least, np.uint32(keys[k] - last - 1))
    return int(least + last + 1)
