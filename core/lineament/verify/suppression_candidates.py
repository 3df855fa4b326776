"""Choosing the candidates for non-maximum suppression. Its neighbours may overturn the verdict on a hypothesis."""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.vectors import length
from lineament.model.bank import ModelBank
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Floats, Row, Table
from lineament.runtime.jit import kernel, subroutine
from lineament.verify.hypothesis_table import HypothesisTable, owner_at, take_ownership

MIN_REJECTED_VISIBLE = 0.9  # A hypothesis that was rejected for its material may suppress others if this share matches.
REJECTED_MERIT_SHARE = 0.88  # Such a hypothesis takes part with this share of its merit.
MIN_PILE_PARTS = 2  # A frame shows a pile when this many accepted parts are occluded.
MIN_PILE_INFORMATION = 40.0  # In a pile, extra material makes a hypothesis with more information merely ambiguous.
SAME_POSITION_RADII = 0.4  # Two hypotheses are at the same position when their centres are within this many radii.


@subroutine
def _owner_of_extra_material(table: HypothesisTable, plane: Plane, number: int) -> int:
    """Return the row of another hypothesis that owns the outline of this one's extra material, or -1."""
    other = -1
    for position in table.hypotheses[number].extra_outline:
        owner = owner_at(table.owners, plane, complex(position)) - 1
        if owner < 0:
            return -1
        if owner != number:
            other = owner
    return other


@subroutine
def extra_material_is_unexplained(table: HypothesisTable, plane: Plane, number: int) -> bool:
    """Return whether no accepted part accounts for a hypothesis's extra material.

    Its owner may have been suppressed as the same part in another pose, or may have proved to be no part.
    """
    other = _owner_of_extra_material(table, plane, number)
    return other < 0 or table.hypotheses[other].status != Status.ACCEPTED


@subroutine
def _beats_accepted_rotation(models: Table, table: HypothesisTable, hypothesis: Row) -> bool:
    """Return whether a nearly symmetric silhouette is already accepted here, at a rotation that fits worse.

    The part is then known to be there, so the better rotation need not reach the threshold.
    """
    model = models[hypothesis.model]
    if not model.material or model.near_symmetries[1] <= model.near_symmetries[0]:
        return False
    for other in table.hypotheses[: table.used[0]]:
        same_part = (
            other.model == hypothesis.model
            and length(other.position - hypothesis.position) < SAME_POSITION_RADII * model.radius
        )
        if (
            same_part
            and other.status == Status.ACCEPTED
            and other.merit < hypothesis.merit
            and other.evidence < hypothesis.evidence
        ):
            return True
    return False


@kernel
def candidate_merits(bank: ModelBank, plane: Plane, table: HypothesisTable) -> Floats:
    """Return the merit of each candidate for non-maximum suppression, and 0 for the other hypotheses.

    A hypothesis whose extra material proved to be another part is accepted now. A rejected hypothesis that is nearly
    complete is a candidate too, though it cannot win: whatever fits its edges worse is no part either.
    """
    merits = np.zeros(table.used[0])
    any_extra_material = False
    occluded_parts = 0
    for hypothesis in table.hypotheses[: len(merits)]:
        any_extra_material |= hypothesis.extra_area > 0
        occluded_parts += hypothesis.status == Status.ACCEPTED and hypothesis.occlusions > 1
    if any_extra_material:  # The cascade gave no edges to accepted hypotheses with a flaw, and the owners matter now.
        for number in range(len(merits)):
            if table.hypotheses[number].status == Status.ACCEPTED:
                take_ownership(bank, plane, table, number)
    for number in range(len(merits)):
        hypothesis = table.hypotheses[number]
        if hypothesis.status == Status.EXTRA_MATERIAL and hypothesis.extra_area > 0:
            if _owner_of_extra_material(table, plane, number) >= 0:
                hypothesis.status = Status.ACCEPTED
            elif occluded_parts >= MIN_PILE_PARTS and hypothesis.information > MIN_PILE_INFORMATION:
                hypothesis.status = Status.ACCEPTED
                hypothesis.extra_area = 0
                hypothesis.rival = hypothesis.model + 1  # This marks it as ambiguous.
        if hypothesis.status == Status.TOO_LITTLE_EVIDENCE and _beats_accepted_rotation(bank.models, table, hypothesis):
            hypothesis.status = Status.ACCEPTED
        wrong_material = Status.LACKS_MATERIAL <= hypothesis.status <= Status.EXTRA_MATERIAL
        if hypothesis.status == Status.ACCEPTED:
            merits[number] = max(hypothesis.merit, 1.0)
        elif wrong_material and hypothesis.visible > MIN_REJECTED_VISIBLE:
            merits[number] = max(REJECTED_MERIT_SHARE * hypothesis.merit, 1.0)
    return merits
