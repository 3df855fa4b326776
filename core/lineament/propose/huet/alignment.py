"""From the correspondences of level 3 to poses."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.geometry.point_pairs import POINT_PAIRS, add_pair
from lineament.geometry.vectors import dot, length, scaled, unit
from lineament.propose.huet.graph import Graphs
from lineament.runtime.arrays import ComplexArray, Ints, Table
from lineament.runtime.jit import kernel

AGREEMENT_SHARE = 0.2  # of a model's size: a matched segment agrees with a pose when it lies this near its place,
AGREEMENT_COS = math.cos(math.radians(20))  # and runs as it should
POSES = 3  # at most, from one correspondence
WHOLE_SLACK = 1.04  # a query within this factor of a model's sizes may be the whole of it


class Alignment(NamedTuple):
    """A model point p lies at `at + turn * p`."""

    position: complex
    rotation: complex
    votes: int


def alignments(query: Graphs, model: Graphs, labels: Ints, scales: tuple[float, float]) -> list[Alignment]:
    """The poses, within a range of scales, that the most matched segments agree on."""
    nodes, size = (labels >= 0).nonzero()[0], float(query.lines.sizes[0])
    ratio = size / float(model.lines.sizes[0])
    scale = min(max(ratio, scales[0]), scales[1])
    leeway = AGREEMENT_SHARE * scale * float(model.lines.sizes[0])
    agreed = _agreements(model.lines.segments[nodes] * scale, query.lines.segments[labels[nodes]], leeway)
    found: list[Alignment] = []
    for rotation, chain, votes, p_sum, q_sum in agreed[
        ["rotation", "stretch", "count", "model_sum", "frame_sum"]
    ].tolist():
        if 1 / WHOLE_SLACK < ratio / scale < WHOLE_SLACK:  # its centre is then surer than any segment, on a gear too
            # The attributes know no lengths, so they cannot tell a rectangle's sides apart.
            for quarter in (1,) if found else (1, -1, 1j, -1j):
                whole = rotation * scale * quarter
                found.append(Alignment(complex(query.lines.centres[0] - whole * model.lines.centres[0]), whole, votes))
        rotation *= min(max(chain * scale, scales[0]), scales[1])
        found.append(Alignment((q_sum - rotation * p_sum / scale) / votes, rotation, votes))
    return found


@kernel
def _agreements(ours: ComplexArray, theirs: ComplexArray, leeway: float) -> Table:
    """Each pair of matched segments implies two poses, for a segment has two ends.

    The pairs that agree with the best pose refine it. The rest are asked again: on a symmetric part they stand for
    another turn.
    """
    count, found = len(ours), np.zeros(2 * POSES, POINT_PAIRS)
    p, q, leans = np.empty(count, np.complex128), np.empty(count, np.complex128), np.empty(count, np.complex128)
    for k in range(count):
        p[k], q[k] = scaled(ours[k, 0] + ours[k, 1], 0.5), scaled(theirs[k, 0] + theirs[k, 1], 0.5)
        leans[k] = (theirs[k, 1] - theirs[k, 0]) * (ours[k, 1] - ours[k, 0]).conjugate()
    weights, headings = np.empty(count), np.empty(count, np.complex128)
    for k in range(count):
        weights[k], headings[k] = length(leans[k]) ** 0.25, unit(leans[k])
    for number in range(POSES):
        best, most, rough, fine = -1, 0.0, found[POSES + number], found[number]
        for trial in range(2 * count + 1):  # the last one repeats the best, and gathers its pairs
            choice = trial if trial < 2 * count else best
            if choice < 0:
                return found[:number]
            seed, total = choice >> 1, 0.0
            rotation = -headings[seed] if choice & 1 else headings[seed]
            for k in range(count if weights[seed] else 0):
                if weights[k] and abs(dot(headings[k], rotation)) > AGREEMENT_COS:
                    offset = p[k] - p[seed]
                    # A short segment's direction is rough, so the leeway grows with the distance from it.
                    if length(q[seed] + rotation * offset - q[k]) < leeway + AGREEMENT_SHARE * length(offset):
                        total += weights[k]
                        if trial == 2 * count:
                            add_pair(rough, p[k], q[k], scaled(leans[k], dot(headings[k], rotation)))
            if total > most:
                best, most = choice, total
        for k in range(count):
            along = dot(headings[k], rough.rotation)
            if abs(along) > AGREEMENT_COS and length(rough.position + rough.rotation * p[k] - q[k]) < leeway:
                add_pair(fine, p[k], q[k], scaled(leans[k], along))
                weights[k] = 0
        weights[best >> 1] = 0
        if fine.count == 0:
            found[number] = rough
    return found[:POSES]
