"""A proposal is one model at a rough pose. A fit is one that is being tried, with all that is known of it so far."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from lineament.geometry.vectors import length, unit
from lineament.runtime.arrays import Row, Table
from lineament.runtime.jit import inline, subroutine

SAME_POSE_PX = 1.5  # of the check level


class Status(IntEnum):
    """How far a fit came. The tests run in this order."""

    PROPOSED = 0
    FAILED_CHECK = 1  # too few edges run as the model's do
    FAILED_REFINEMENT = 2  # too little of the outline lines up
    DUPLICATE = 3  # it settled where an earlier fit had
    OUT_OF_RANGE = 4  # of the model's angles
    WRONG_POLARITY = 5
    LACKS_MATERIAL = 6  # ground shows where the model has material
    EXTRA_MATERIAL = 7  # material where the model has none, and nothing there could be another part
    TOO_LITTLE_EVIDENCE = 8
    SUPPRESSED = 9  # a better fit explains its edges
    ACCEPTED = 10


PROPOSAL = np.dtype(
    [
        ("position", np.complex64),  # of the model's centre, in the plane
        ("rotation", np.complex64),  # a model point p lies at `at + turn * p`, its x negated first when flipped
        ("model", np.int32),
        ("votes", np.float32),
        ("check", np.float32),  # the cheap test's agreement, 0 to 1
        ("rank", np.float32),  # its promise; 0 unless it passed that test
        ("flipped", np.bool_),
        ("sign", np.int8),  # -1 when light and dark are swapped
        ("status", np.int8),
    ],
    align=True,
)
HYPOTHESIS = np.dtype(
    [
        ("position", np.complex128),
        ("rotation", np.complex128),
        ("model", np.int32),
        ("previous", np.int32),  # in a ledger, the fit before it in its band, plus 1
        ("rival", np.int32),  # a model that fits the same edges about as well, plus 1; 0 for none
        ("flipped", np.bool_),
        ("sign", np.int8),
        ("status", np.int8),
        ("glossy", np.bool_),  # its material is too uneven for its greys to prove anything
        ("rimmed", np.bool_),  # it shows by a rim of wall and shadow
        ("plain", np.bool_),  # its model is too simple to be told from a piece of something larger
        ("soft", np.bool_),  # it was placed by its greys or by the reader, as its edges do not line up
        ("refit_considered", np.bool_),  # its appeal has been considered
        ("check", np.float32),
        ("coarse_share", np.float32),  # of the check points that lined up
        ("visible", np.float32),  # the share of the outline that lined up
        ("outside", np.float32),  # the share that is out of the frame
        ("hidden", np.float32),  # the share that a thick part's own body screens, which the others leave out
        ("score", np.float32),
        ("merit", np.float32),  # pixels of outline that lined up, each weighted by its closeness
        ("spread", np.float32),  # RMS distance of the edges that lined up, in pixels of the work level
        ("taught_polarity", np.float32),  # the share of those that have the taught sign
        ("exact", np.float32),  # the share of its information that lies all but exactly in place
        ("information", np.float32),
        ("evidence", np.float32),
        ("threshold", np.float32),  # the evidence that it needed
        ("correlation", np.float32),  # of a textured model's thumbnail with the frame
        ("clear_correlation", np.float32),  # the same without the third that fits worst
        ("absent", np.float32),  # pixels of outline with ground on both sides
        ("merged", np.float32),  # pixels of the outer outline with material on both sides
        ("exposed", np.float32),  # pixels of missing outline that lie on ground,
        ("blended", np.float32),  # and within the part's very tone
        ("misplaced", np.float32),  # the share of the outline whose edge is near, but out of place
        ("joined", np.float32),  # the same, counting thin joints and single points too
        ("end_support", np.float32),  # the share of a slender model's ends that lined up
        ("occlusions", np.float32),  # places where the outline passes under another tone
        ("seamless_junctions", np.float32),  # and those where it runs into its own
        ("overruns", np.float32),  # corners past which an edge runs straight on
        ("filled", np.float32),  # pixels of a hole's outline that have material on both sides
        ("similar_neighbours", np.float32),  # pixels of the outer outline beside which lies something like the material
        ("hole", np.float32),  # how like the ground the clearest spot within the material is, 0 to 1
        ("contrast", np.float32),  # grey levels from the material to the ground
        ("material_variation", np.float32),  # how much the material's tone varies, as a share of that
        ("background_variation", np.float32),  # and the ground's
        ("extra_area", np.float32),  # square pixels of material that the model lacks
        ("extra_outline", np.complex64, (4,)),  # places on its outline
    ],
    align=True,
)


def proposals_from(hypotheses: Table) -> Table:
    proposals = np.zeros(len(hypotheses), PROPOSAL)
    for name in ("position", "rotation", "model", "flipped"):
        proposals[name] = hypotheses[name]
    proposals["votes"] = 1
    return proposals


@inline
def reset_measurements(hypothesis: Row) -> None:
    """Clear what the judge adds to, or may not reach."""
    hypothesis.visible = hypothesis.hole = hypothesis.filled = hypothesis.extra_area = hypothesis.similar_neighbours = (
        hypothesis.occlusions
    ) = hypothesis.seamless_junctions = hypothesis.overruns = 0


@subroutine
def pose_distance(model: Row, hypothesis: Row, other: Row) -> float:
    """How far apart two fits of one model put its rim, in pixels. Symmetric poses are the same."""
    if hypothesis.flipped != other.flipped:
        return math.inf
    ratio, twist = hypothesis.rotation * np.conj(other.rotation) / length(other.rotation) ** 2, 1 + 0j
    for _ in range(model.symmetry):
        twist *= unit(ratio)
    turned = length(twist - 1) / max(model.symmetry, 1) + abs(length(ratio) - 1)
    return float(length(hypothesis.position - other.position) + turned * model.radius)
