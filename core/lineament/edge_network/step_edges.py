"""Edges that are one plain step of grey. Those are measured directly, several times more finely than they are read.

The reader may also put an edge short of such a step, and take the rest for a wall or a shadow in the face's very tone.
A part that is too large looks just the same, so that counts only where its holes are narrowed likewise.
"""

from __future__ import annotations

import numpy as np

from lineament.edge_network.sample_points import DIRECTION_BINS, SAMPLE_PITCH, direction_weights
from lineament.edge_network.sampled_outline import SampledOutline
from lineament.edge_network.sampler import EdgeSampler
from lineament.edge_network.strip import AREA, WIDTH
from lineament.geometry.vectors import clamp
from lineament.runtime.arrays import Flags, Floats, Table
from lineament.runtime.jit import inline, kernel
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import load, store

# Lengths are in cells.
MAX_SPREAD, MAX_MOVE = 2.2, 0.9  # of a reading that is sure of its edge, and from there to the step
STEP_REACH, SURROUND_REACH = 2.8, 6.0  # to each side: of the step, and of what must be calm beside it
MIN_GREYS, MIN_SHARE = 30.0, 0.72  # of the step; and its share of all the change in grey within that reach
SEAM_REACH, SEAM_GREYS = 1.5, 5.0  # a smaller change so near to where an edge was read is no edge
HALVING_REACH = 8.0  # a step so far from where the edge was read counts half
FACE_SHARE, ENDLESS = 0.15, WIDTH / 2  # of the contrast: the face's own tone; and the offset when that does not end
PLAIN_SPREAD = 0.5  # stands for such a measure's
STARK_GREYS, STARK_SHARE, STARK_REACH = 60.0, 0.6, 1.2  # of contrast; of that in each step; from its place
MIN_SKIRT, BROAD_SHARE = 3, 0.5  # readings; and of those that face one way: with fewer, it is dust or a burr
MIN_VOTES, VAGUE_VOTE = 0.3, 0.5  # by which the holes' readings that face roughly that way must bear it out

STEP = np.dtype([("offset", "f8"), ("rise", "f8"), ("alone", "?"), ("seamless", "?")], align=True)
_ALIKE = np.cos(np.subtract.outer(*[np.arange(DIRECTION_BINS) * (2 * np.pi / DIRECTION_BINS)] * 2)).clip(0) ** 2


def step_edge_offsets(strip: Floats, sampled: SampledOutline, sampler: EdgeSampler) -> Floats | None:
    """When every edge is in its place and goes straight from the face to the ground, there is nothing to read."""
    contrast = sampler.background - sampler.material
    if abs(contrast) < STARK_GREYS:
        return None
    steps = _steps(
        strip, sampled.samples.clearances, np.zeros(len(sampled.jacobian)), sampler.material, sampler.background
    )
    stark = steps["alone"] & (np.abs(steps["offset"]) < STARK_REACH) & (steps["rise"] / contrast > STARK_SHARE)
    return steps["offset"].copy() if stark.all() else None


def snap_to_steps(
    strip: Floats, sampled: SampledOutline, sampler: EdgeSampler, offsets: Floats, spreads: Floats
) -> Flags:
    """Move each offset that belongs at a plain step onto the step's middle, and tell which those are."""
    steps = _steps(strip, sampled.samples.clearances, offsets, sampler.material, sampler.background)
    short = steps["offset"] - offsets
    plain = steps["alone"] & (np.abs(short) < MAX_MOVE) & (spreads < MAX_SPREAD)
    skirted = steps["alone"] & steps["seamless"] & (short > -MAX_MOVE) & ~plain
    if np.count_nonzero(skirted) >= MIN_SKIRT:
        belonging, outer = direction_weights(sampled.samples.steps, ~sampled.in_holes)
        ending = steps["offset"] < ENDLESS
        narrowed = ending & (short > MAX_MOVE)
        vague = ~steps["alone"] & (sampled.samples.clearances[:, 1] > 2 * STEP_REACH)
        votes = np.where(plain, -1, np.where(narrowed, 1, VAGUE_VOTE * vague)) * sampled.in_holes
        witnessed = ending & (belonging @ (votes @ belonging @ _ALIKE) > MIN_VOTES)
        plain |= skirted & (belonging @ (outer @ skirted) > BROAD_SHARE) & ~witnessed
    offsets[plain], spreads[plain] = steps["offset"][plain], PLAIN_SPREAD
    return np.asarray(plain)


@kernel
def _steps(strip: Floats, rooms: Floats, offsets: Floats, face: float, background: float) -> Table:
    """The strongest step near each offset, or beyond it. Where the face's tone runs on, it is at the row's end."""
    found, rises = (
        np.empty(len(offsets), STEP),
        np.zeros(WIDTH + 2 * VECTOR_WIDTH, np.float32),
    )  # padded by LANES at each end
    for index in range(len(offsets)):
        read, step, behind, before = offsets[index], found[index], rooms[index, 0], rooms[index, 1]
        middle, strongest = read, 0.0
        for first in range(0, WIDTH, VECTOR_WIDTH):
            steps, positions = broadcast(0.0), float(lane_indices() + (first + 1 - WIDTH // 2))
            for row in range(first, AREA, WIDTH):
                steps += (load(strip[index], row + 1) - load(strip[index], row)) * (1 / SAMPLE_PITCH)
            steps = where(positions < WIDTH // 2, steps, 0.0)
            store(rises, VECTOR_WIDTH + first, steps)
            near = (positions > read - min(behind / 2, SURROUND_REACH)) & (positions < read + before / 2)
            strengths = where(near, abs(steps) / (1 + abs(positions - read) / HALVING_REACH), 0.0)
            if vector_max(strengths) > strongest:
                strongest = vector_max(strengths)
                middle = vector_max(where(strengths == strongest, positions, -WIDTH))
        steps, positions = _about(rises, middle)
        rise = 0.0
        for _ in range(2):
            within = steps * min(max(STEP_REACH - abs(positions - middle), 0.0), 1.0)
            rise = vector_sum(within)
            middle = vector_sum(within * positions) / rise
        behind, before = min(behind - STEP_REACH, SURROUND_REACH), min(before - STEP_REACH, SURROUND_REACH)
        change = vector_sum(where((positions > middle - behind) & (positions < middle + before), abs(steps), 0.0))
        step.alone = min(behind, before) > STEP_REACH and abs(rise) > max(MIN_GREYS, MIN_SHARE * change)
        unlike = vector_max(
            abs(load(strip[index], WIDTH + VECTOR_WIDTH - 4) - face)
        )  # in the middle row, from 4 cells in to 12 out
        if (
            rooms[index, 1] > VECTOR_WIDTH
            and unlike < FACE_SHARE * abs(background - face)
            and abs(background - face) > MIN_GREYS
        ):
            middle, step.alone = ENDLESS, True
        steps, positions = _about(rises, read)
        seam = vector_sum(where((abs(positions - read) < SEAM_REACH) & (positions < middle - STEP_REACH), steps, 0.0))
        step.offset, step.rise, step.seamless = middle, rise, abs(seam) < SEAM_GREYS
    return found


@inline
def _about(rises: Floats, offset: float) -> tuple[Vector, Vector]:
    """The steps from cell to cell around an offset, and where they lie."""
    first = int(clamp(offset, -WIDTH / 2, WIDTH / 2) + (WIDTH + VECTOR_WIDTH) // 2)
    return load(rises, first), float(lane_indices() + (first + 1 - VECTOR_WIDTH - WIDTH // 2))
