"""Recognising proposals that would only repeat an earlier hypothesis, before time is spent on refining them."""

from __future__ import annotations

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import dot
from lineament.model.bank import ModelBank, point_offset
from lineament.refine.hypotheses import SAME_POSE_PX, Status, pose_distance
from lineament.runtime.arrays import Row, Table
from lineament.runtime.jit import subroutine
from lineament.verify.gradient_check import gradient_agreement, signed_agreement
from lineament.verify.hypothesis_table import HypothesisTable, owner_at

REFINED_SAME_POSE_PX = 0.4  # Refined poses that differ by less than this, in pixels of the check level, are the same.
CONVERGED_RMS_PX = 0.33  # A hypothesis with a smaller RMS residual, in pixels of the work level, has converged.
MAX_MISSING_ENDS = 0.25  # A slender model has converged only if at most this share of its ends is unmatched.
MIN_UNOWNED_SHARE = 0.6  # Edges without an owner must give this share of the required gradient check score.
REQUIRED_CHECK_SHARE = 0.5  # The required score is raised to this share of the proposal's own, when that is more.
MIN_CHECK_AMONG_OWNERS = 0.45  # A proposal on the edges of several owners is tried if its check score is higher.


@subroutine
def is_duplicate(table: HypothesisTable, band: int, model: Row, refined: bool, hypothesis: Row) -> bool:
    """Return whether a hypothesis would converge on the pose of an earlier one.

    One that is not `refined` yet is a duplicate only of a hypothesis that converged well.
    """
    tolerance = (REFINED_SAME_POSE_PX if refined else SAME_POSE_PX) * (1 << model.check_level)
    for nearby_band in table.bands[max(band - 1, 0) : band + 2]:
        link = nearby_band.latest
        while link:
            other = table.hypotheses[link - 1]
            link = other.previous
            if other.model != hypothesis.model:
                continue
            offset = hypothesis.position - other.position
            if dot(offset, offset) < tolerance * tolerance:
                converged = (
                    other.status > Status.FAILED_REFINEMENT
                    and (other.soft_edged or other.rms_residual < CONVERGED_RMS_PX)
                    and other.missing_ends <= MAX_MISSING_ENDS
                )
                if (
                    (refined or converged)
                    and other.sign == hypothesis.sign
                    and pose_distance(model, hypothesis, other) < tolerance
                ):
                    return True
    return False


@subroutine
def main_edge_owner(
    bank: ModelBank, pyramid: Pyramid, table: HypothesisTable, min_check: float, hypothesis: Row, unowned_points: Table
) -> int:
    """Return the row of the hypothesis that owns most of this one's edges, or -1 if this one has enough of its own."""
    model = bank.models[hypothesis.model]
    points = bank.points[model.check_points[0] : model.check_points[1]]
    majority = lead = unowned = 0  # The Boyer-Moore majority vote finds the main owner in one pass.
    for k in range(len(points)):
        offset = point_offset(points[k], model, hypothesis.rotation, hypothesis.flipped)
        owner = owner_at(table.owners, pyramid.plane, hypothesis.position + offset)
        if owner:
            if lead == 0:
                majority = owner
            lead += 1 if owner == majority else -1
        else:
            unowned_points[unowned] = points[k]
            unowned += 1
    between_neighbours = 2 * lead < len(points) - unowned and hypothesis.check > MIN_CHECK_AMONG_OWNERS
    if unowned == len(points) or between_neighbours:
        return -1
    agreement = gradient_agreement(pyramid, model.check_level, model, unowned_points[:unowned], hypothesis)
    unowned_check = signed_agreement(model, agreement, hypothesis.sign) / len(points)
    required_check = max(min_check, REQUIRED_CHECK_SHARE * hypothesis.check)
    return -1 if unowned_check >= MIN_UNOWNED_SHARE * required_check else majority - 1
