"""The records of a search. A proposal is one model at a rough pose, and a hypothesis is a proposal under test."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from lineament.geometry.vectors import length, unit
from lineament.refine.measurements import MEASUREMENTS
from lineament.runtime.arrays import Row, Table
from lineament.runtime.jit import subroutine

SAME_POSE_PX = 1.5  # Poses that differ by less than this, in pixels of the check level, are the same.


class Status(IntEnum):
    """How far a proposal or a hypothesis came through the cascade."""

    PROPOSED = 0
    FAILED_CHECK = 1  # Too few of the frame's gradients agree with the model's normals.
    FAILED_REFINEMENT = 2  # Too little of the outline matches, or background shows where material should be.
    DUPLICATE = 3  # It converged on the pose of an earlier hypothesis.
    OUT_OF_RANGE = 4  # Its rotation is outside the model's range of angles.
    WRONG_POLARITY = 5  # Light and dark are the wrong way round.
    WRONG_COLOUR = 6  # Its colour is that of none of the model's examples.
    LOW_CONFIDENCE = 7  # The scorer gives it too low a probability.
    SUPPRESSED = 8  # A better hypothesis explains its edges.
    ACCEPTED = 9


PROPOSAL = np.dtype(
    [
        ("position", np.complex64),  # This is the model's centre in the plane.
        # A model point p lies at `position + rotation * p`, so the length of `rotation` is the scale.
        ("rotation", np.complex64),
        ("model", np.int32),  # This is a row of the model bank.
        ("votes", np.float32),
        ("check", np.float32),  # This is the score of the gradient check, from 0 to 1.
        ("rank", np.float32),  # Higher ranks are tried first. It is 0 unless the gradient check passed.
        ("flipped", np.bool_),  # The x of each model point is negated before the rotation.
        ("sign", np.int8),  # This is -1 when light and dark are swapped, and 1 when they are as taught.
        ("status", np.int8),
    ],
    align=True,
)
# A field that PROPOSAL has too means the same here.
HYPOTHESIS = np.dtype(
    [
        ("position", np.complex128),
        ("rotation", np.complex128),
        ("model", np.int32),
        ("previous", np.int32),  # This is the row of the previous hypothesis in the same band of the table, plus 1.
        ("rival", np.int32),  # This is a model that fits the same edges about as well, plus 1. It is 0 for none.
        ("flipped", np.bool_),
        ("sign", np.int8),
        ("status", np.int8),
        ("rimmed", np.bool_),  # The part shows by a rim of side wall and shadow.
        ("soft_edged", np.bool_),  # Its edges match badly, so correlation or the edge network gave its pose.
        ("refit_considered", np.bool_),  # The edge refit has already looked at it.
        ("check", np.float32),
        ("coarse_inlier_share", np.float32),  # This share of the points matched on the check level.
        ("self_occluded", np.float32),  # A thick part's own body hides this share, which the other shares leave out.
        ("merit", np.float32),  # It explains this many pixels of outline, weighted by closeness.
        ("log_odds", np.float32),  # These are the log-odds that it, or a close rival, has the right model and pose.
        ("rival_odds", np.float32),  # Its close rivals together are this many times as likely as it is.
        *((name, np.float32) for name in MEASUREMENTS),
    ],
    align=True,
)


def proposals_from(hypotheses: Table) -> Table:
    """Return a proposal with one vote at the pose of each hypothesis."""
    proposals = np.zeros(len(hypotheses), PROPOSAL)
    for name in ("position", "rotation", "model", "flipped"):
        proposals[name] = hypotheses[name]
    proposals["votes"] = 1
    return proposals


@subroutine
def pose_distance(model: Row, hypothesis: Row, other: Row) -> float:
    """Return how far apart two poses put a model's farthest point, in pixels. Symmetric poses count as the same."""
    if hypothesis.flipped != other.flipped:
        return math.inf
    ratio = hypothesis.rotation * np.conj(other.rotation) / length(other.rotation) ** 2
    repeated_rotation = 1 + 0j  # A rotation that the symmetry hides ends as 1 when it is repeated.
    for _ in range(model.symmetry):
        repeated_rotation *= unit(ratio)
    shift_in_radii = length(repeated_rotation - 1) / max(model.symmetry, 1) + abs(length(ratio) - 1)
    return float(length(hypothesis.position - other.position) + shift_in_radii * model.radius)
