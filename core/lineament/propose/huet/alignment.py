"""Estimates poses from the segment correspondences of level 3, by consensus and least squares."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.geometry.point_pairs import POINT_PAIRS, add_pair
from lineament.geometry.vectors import dot, length, scaled, unit
from lineament.propose.huet.graph import Graphs
from lineament.runtime.arrays import ComplexArray, Ints, Table
from lineament.runtime.jit import kernel

AGREEMENT_SHARE = 0.2  # A pair agrees with a pose that predicts its position within this share of the model's size.
AGREEMENT_COS = math.cos(math.radians(20))  # The pose must also predict its direction to at least this cosine.
MAX_POSES = 3  # One correspondence gives at most this many consensus poses.
WHOLE_PART_FACTOR = 1.04  # A query whose size is within this factor of a model's may be the whole part.


class Alignment(NamedTuple):
    """A pose that maps a model point p to `position + rotation * p`, and the number of segments that agree with it."""

    position: complex
    rotation: complex
    votes: int


def alignments(query: Graphs, model: Graphs, labels: Ints, scales: tuple[float, float]) -> list[Alignment]:
    """Return the poses, within a range of scales, on which the most matched segments agree."""
    nodes = (labels >= 0).nonzero()[0]
    model_size = float(model.lines.sizes[0])
    size_ratio = float(query.lines.sizes[0]) / model_size
    scale = min(max(size_ratio, scales[0]), scales[1])
    tolerance = AGREEMENT_SHARE * scale * model_size
    poses = _consensus_poses(model.lines.segments[nodes] * scale, query.lines.segments[labels[nodes]], tolerance)
    rows = poses[["rotation", "best_scale", "count", "model_sum", "frame_sum"]].tolist()
    found: list[Alignment] = []
    for rotation, relative_scale, votes, model_sum, query_sum in rows:
        # The centre of a whole part is surer than any segment, even on a gear.
        if 1 / WHOLE_PART_FACTOR < size_ratio / scale < WHOLE_PART_FACTOR:
            # The attributes hold no lengths, so they cannot tell a rectangle's sides apart.
            for quarter_turns in (1,) if found else (1, -1, 1j, -1j):
                whole_rotation = rotation * scale * quarter_turns
                position = complex(query.lines.centres[0] - whole_rotation * model.lines.centres[0])
                found.append(Alignment(position, whole_rotation, votes))
        rotation *= min(max(relative_scale * scale, scales[0]), scales[1])
        found.append(Alignment((query_sum - rotation * model_sum / scale) / votes, rotation, votes))
    return found


@kernel
def _consensus_poses(model: ComplexArray, query: ComplexArray, tolerance: float) -> Table:
    """Return the poses on which the most pairs of matched segments agree, as `POINT_PAIRS` rows.

    Each pair implies two poses, because a segment has two ends. The pairs that agree with the best pose refine it.
    The search then repeats on the remaining pairs, which on a symmetric part stand for another rotation.
    """
    count = len(model)
    poses, rough_poses = np.zeros(MAX_POSES, POINT_PAIRS), np.zeros(MAX_POSES, POINT_PAIRS)
    p, q = np.empty(count, np.complex128), np.empty(count, np.complex128)  # These are the midpoints of each pair.
    products = np.empty(count, np.complex128)  # Each is a pair's rotation, times the lengths of its two segments.
    for k in range(count):
        p[k], q[k] = scaled(model[k, 0] + model[k, 1], 0.5), scaled(query[k, 0] + query[k, 1], 0.5)
        products[k] = (query[k, 1] - query[k, 0]) * (model[k, 1] - model[k, 0]).conjugate()
    weights, rotations = np.empty(count), np.empty(count, np.complex128)
    for k in range(count):
        weights[k] = length(products[k]) ** 0.25
        rotations[k] = unit(products[k])
    for number in range(MAX_POSES):
        best, best_support = -1, 0.0
        rough, refined = rough_poses[number], poses[number]
        for attempt in range(2 * count + 1):  # The last attempt repeats the best candidate, and collects its pairs.
            candidate = attempt if attempt < 2 * count else best
            if candidate < 0:
                return poses[:number]
            seed = candidate >> 1
            if not weights[seed]:
                continue
            rotation = -rotations[seed] if candidate & 1 else rotations[seed]
            support = 0.0
            for k in range(count):
                if weights[k] and abs(dot(rotations[k], rotation)) > AGREEMENT_COS:
                    offset = p[k] - p[seed]
                    # A short segment's direction is rough, so the tolerance grows with the distance from it.
                    if length(q[seed] + rotation * offset - q[k]) < tolerance + AGREEMENT_SHARE * length(offset):
                        support += weights[k]
                        if attempt == 2 * count:
                            add_pair(rough, p[k], q[k], scaled(products[k], dot(rotations[k], rotation)))
            if support > best_support:
                best, best_support = candidate, support
        for k in range(count):
            cosine = dot(rotations[k], rough.rotation)
            if abs(cosine) > AGREEMENT_COS and length(rough.position + rough.rotation * p[k] - q[k]) < tolerance:
                add_pair(refined, p[k], q[k], scaled(products[k], cosine))
                weights[k] = 0
        weights[best >> 1] = 0
        if refined.count == 0:
            poses[number] = rough
    return poses
