"""Edges that are one plain step of grey. Those are measured directly, several times more finely than they are read.

The reader may also put an edge short of such a step, and take the rest for a wall or a shadow in the face's very tone.
A part that is too large looks just the same, so that counts only where its holes are narrowed likewise.
"""

from __future__ import annotations

import numpy as np

from lineament.edge_network.sample_points import BEARINGS, PITCH, bearings
from lineament.edge_network.sampled_outline import Course
from lineament.edge_network.sampler import Gaze
from lineament.edge_network.strip import AREA, WIDTH
from lineament.geometry.vectors import clamp
from lineament.runtime.arrays import Flags, Floats, Table
from lineament.runtime.jit import inline, kernel
from lineament.runtime.simd import LANES, Lanes, greatest, lane_numbers, lanes_of, total, where
from lineament.runtime.simd_memory import load, store

# Lengths are in cells.
MOST_SPREAD, MOST_MOVE = 2.2, 0.9  # of a reading that is sure of its edge, and from there to the step
STEP_REACH, SURROUND_REACH = 2.8, 6.0  # to each side: of the step, and of what must be calm beside it
LEAST_GREYS, LEAST_SHARE = 30.0, 0.72  # of the step; and its share of all the change in grey within that reach
SEAM_REACH, SEAM_GREYS = 1.5, 5.0  # a smaller change so near to where an edge was read is no edge
HALVING_REACH = 8.0  # a step so far from where the edge was read counts half
FACE_SHARE, ENDLESS = 0.15, WIDTH / 2  # of the contrast: the face's own tone; and the offset when that does not end
PLAIN_SPREAD = 0.5  # stands for such a measure's
STARK_GREYS, STARK_SHARE, STARK_REACH = 60.0, 0.6, 1.2  # of contrast; of that in each step; from its place
LEAST_SKIRT, BROAD_SHARE = 3, 0.5  # readings; and of those that face one way: with fewer, it is dust or a burr
LEAST_VOTES, VAGUE_VOTE = 0.3, 0.5  # by which the holes' readings that face roughly that way must bear it out

STEP = np.dtype([("offset", "f8"), ("rise", "f8"), ("alone", "?"), ("seamless", "?")], align=True)
_ALIKE = np.cos(np.subtract.outer(*[np.arange(BEARINGS) * (2 * np.pi / BEARINGS)] * 2)).clip(0) ** 2


def stark_offsets(strip: Floats, course: Course, gaze: Gaze) -> Floats | None:
    """When every edge is in its place and goes straight from the face to the ground, there is nothing to read."""
    contrast = gaze.ground - gaze.face
    if abs(contrast) < STARK_GREYS:
        return None
    steps = _steps(strip, course.trail.rooms, np.zeros(len(course.motions)), gaze.face, gaze.ground)
    stark = steps["alone"] & (np.abs(steps["offset"]) < STARK_REACH) & (steps["rise"] / contrast > STARK_SHARE)
    return steps["offset"].copy() if stark.all() else None


def sharpen(strip: Floats, course: Course, gaze: Gaze, offsets: Floats, spreads: Floats) -> Flags:
    """Move each offset that belongs at a plain step onto the step's middle, and tell which those are."""
    steps = _steps(strip, course.trail.rooms, offsets, gaze.face, gaze.ground)
    short = steps["offset"] - offsets
    plain = steps["alone"] & (np.abs(short) < MOST_MOVE) & (spreads < MOST_SPREAD)
    skirted = steps["alone"] & steps["seamless"] & (short > -MOST_MOVE) & ~plain
    if np.count_nonzero(skirted) >= LEAST_SKIRT:
        belonging, outer = bearings(course.trail.strides, ~course.in_holes)
        ending = steps["offset"] < ENDLESS
        narrowed = ending & (short > MOST_MOVE)
        vague = ~steps["alone"] & (course.trail.rooms[:, 1] > 2 * STEP_REACH)
        votes = np.where(plain, -1, np.where(narrowed, 1, VAGUE_VOTE * vague)) * course.in_holes
        witnessed = ending & (belonging @ (votes @ belonging @ _ALIKE) > LEAST_VOTES)
        plain |= skirted & (belonging @ (outer @ skirted) > BROAD_SHARE) & ~witnessed
    offsets[plain], spreads[plain] = steps["offset"][plain], PLAIN_SPREAD
    return np.asarray(plain)


@kernel
def _steps(strip: Floats, rooms: Floats, offsets: Floats, face: float, ground: float) -> Table:
    """The strongest step near each offset, or beyond it. Where the face's tone runs on, it is at the row's end."""
    found, rises = np.empty(len(offsets), STEP), np.zeros(WIDTH + 2 * LANES, np.float32)  # padded by LANES at each end
    for index in range(len(offsets)):
        read, step, behind, before = offsets[index], found[index], rooms[index, 0], rooms[index, 1]
        middle, strongest = read, 0.0
        for first in range(0, WIDTH, LANES):
            steps, places = lanes_of(0.0), float(lane_numbers() + (first + 1 - WIDTH // 2))
            for row in range(first, AREA, WIDTH):
                steps += (load(strip[index], row + 1) - load(strip[index], row)) * (1 / PITCH)
            steps = where(places < WIDTH // 2, steps, 0.0)
            store(rises, LANES + first, steps)
            near = (places > read - min(behind / 2, SURROUND_REACH)) & (places < read + before / 2)
            strengths = where(near, abs(steps) / (1 + abs(places - read) / HALVING_REACH), 0.0)
            if greatest(strengths) > strongest:
                strongest = greatest(strengths)
                middle = greatest(where(strengths == strongest, places, -WIDTH))
        steps, places = _about(rises, middle)
        rise = 0.0
        for _ in range(2):
            within = steps * min(max(STEP_REACH - abs(places - middle), 0.0), 1.0)
            rise = total(within)
            middle = total(within * places) / rise
        behind, before = min(behind - STEP_REACH, SURROUND_REACH), min(before - STEP_REACH, SURROUND_REACH)
        change = total(where((places > middle - behind) & (places < middle + before), abs(steps), 0.0))
        step.alone = min(behind, before) > STEP_REACH and abs(rise) > max(LEAST_GREYS, LEAST_SHARE * change)
        unlike = greatest(
            abs(load(strip[index], WIDTH + LANES - 4) - face)
        )  # in the middle row, from 4 cells in to 12 out
        if rooms[index, 1] > LANES and unlike < FACE_SHARE * abs(ground - face) and abs(ground - face) > LEAST_GREYS:
            middle, step.alone = ENDLESS, True
        steps, places = _about(rises, read)
        seam = total(where((abs(places - read) < SEAM_REACH) & (places < middle - STEP_REACH), steps, 0.0))
        step.offset, step.rise, step.seamless = middle, rise, abs(seam) < SEAM_GREYS
    return found


@inline
def _about(rises: Floats, offset: float) -> tuple[Lanes, Lanes]:
    """The steps from cell to cell around an offset, and where they lie."""
    first = int(clamp(offset, -WIDTH / 2, WIDTH / 2) + (WIDTH + LANES) // 2)
    return load(rises, first), float(lane_numbers() + (first + 1 - LANES - WIDTH // 2))
