"""Which fits go into the competition. Other fits may overturn what the judge said of one alone."""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.vectors import length
from lineament.model.bank import ModelBank
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Floats, Row, Table
from lineament.runtime.jit import kernel, subroutine
from lineament.verify.hypothesis_table import HypothesisTable, owner_at, take_ownership

SPOILER_SHARE, SPOILER_MERIT = 0.9, 0.88  # the visible share from which a refuted fit competes; the share of its merit
# Where so many fits lie under others, material joined to a fit with so much information makes it merely ambiguous.
PILE_HYPOTHESES, PILE_INFORMATION = 2, 40.0
SAME_POSITION_RADII = 0.4  # of the smaller radius


@subroutine
def _excuser(table: HypothesisTable, plane: Plane, number: int) -> int:
    """The other fit whose outline is that of this one's extra material, or -1."""
    other = -1
    for position in table.hypotheses[number].extra_outline:
        owner = owner_at(table.owners, plane, complex(position)) - 1
        if owner < 0:
            return -1
        other = other if owner == number else owner
    return other


@subroutine
def extra_material_is_unexplained(table: HypothesisTable, plane: Plane, number: int) -> bool:
    """As when it was the same fit in another pose, or is itself no part."""
    other = _excuser(table, plane, number)
    return other < 0 or table.hypotheses[other].status != Status.ACCEPTED


@subroutine
def _beats_accepted_turn(models: Table, table: HypothesisTable, hypothesis: Row) -> bool:
    """Once a nearly symmetric part is accepted, its turn is a matter of merit alone."""
    model = models[hypothesis.model]
    for other in table.hypotheses[
        : table.used[0] if model.material and model.near_symmetries[1] > model.near_symmetries[0] else 0
    ]:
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
    """The merit of each accepted fit, and 0 for the rest. Extra material is excused if it proved to be another part.

    A refuted fit that is nearly whole competes too, though it cannot win: what fits those edges worse is no better.
    """
    merits, doubted, covered = np.zeros(table.used[0]), False, 0
    for hypothesis in table.hypotheses[: len(merits)]:
        doubted, covered = (
            doubted or hypothesis.extra_area > 0,
            covered + (hypothesis.status == Status.ACCEPTED and hypothesis.occlusions > 1),
        )
    for number in range(len(merits) if doubted else 0):  # those with a flaw hold nothing yet
        if table.hypotheses[number].status == Status.ACCEPTED:
            take_ownership(bank, plane, table, number)
    for number in range(len(merits)):
        hypothesis = table.hypotheses[number]
        if hypothesis.status == Status.EXTRA_MATERIAL and hypothesis.extra_area > 0:
            if _excuser(table, plane, number) >= 0:
                hypothesis.status = Status.ACCEPTED
            elif covered >= PILE_HYPOTHESES and hypothesis.information > PILE_INFORMATION:
                hypothesis.status, hypothesis.extra_area, hypothesis.rival = Status.ACCEPTED, 0, hypothesis.model + 1
        if hypothesis.status == Status.TOO_LITTLE_EVIDENCE and _beats_accepted_turn(bank.models, table, hypothesis):
            hypothesis.status = Status.ACCEPTED
        if hypothesis.status == Status.ACCEPTED:
            merits[number] = max(hypothesis.merit, 1.0)
        elif Status.LACKS_MATERIAL <= hypothesis.status <= Status.EXTRA_MATERIAL and hypothesis.visible > SPOILER_SHARE:
            merits[number] = max(SPOILER_MERIT * hypothesis.merit, 1.0)
    return merits
