"""Which fits go into the competition. Other fits may overturn what the judge said of one alone."""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.vectors import length
from lineament.model.bank import Bank
from lineament.refine.hypotheses import Fate
from lineament.runtime.arrays import Floats, Row, Table
from lineament.runtime.jit import kernel, step
from lineament.verify.hypothesis_table import Ledger, hold, holder_at

SPOILER_SHARE, SPOILER_MERIT = 0.9, 0.88  # the visible share from which a refuted fit competes; the share of its merit
# Where so many fits lie under others, material joined to a fit with so much information makes it merely ambiguous.
PILE_FITS, PILE_INFORMATION = 2, 40.0
SAME_PLACE = 0.4  # of the smaller radius


@step
def _excuser(ledger: Ledger, plane: Plane, number: int) -> int:
    """The other fit whose outline is that of this one's extra material, or -1."""
    other = -1
    for at in ledger.fits[number].excess_at:
        holder = holder_at(ledger.holders, plane, complex(at)) - 1
        if holder < 0:
            return -1
        other = other if holder == number else holder
    return other


@step
def excuse_is_gone(ledger: Ledger, plane: Plane, number: int) -> bool:
    """As when it was the same fit in another pose, or is itself no part."""
    other = _excuser(ledger, plane, number)
    return other < 0 or ledger.fits[other].fate != Fate.ACCEPTED


@step
def _beats_accepted_turn(models: Table, ledger: Ledger, fit: Row) -> bool:
    """Once a nearly symmetric part is accepted, its turn is a matter of merit alone."""
    model = models[fit.model]
    for other in ledger.fits[: ledger.used[0] if model.material and model.turns[1] > model.turns[0] else 0]:
        same_part = other.model == fit.model and length(other.at - fit.at) < SAME_PLACE * model.radius
        if same_part and other.fate == Fate.ACCEPTED and other.merit < fit.merit and other.evidence < fit.evidence:
            return True
    return False


@kernel
def contenders(bank: Bank, plane: Plane, ledger: Ledger) -> Floats:
    """The merit of each accepted fit, and 0 for the rest. Extra material is excused if it proved to be another part.

    A refuted fit that is nearly whole competes too, though it cannot win: what fits those edges worse is no better.
    """
    merits, doubted, covered = np.zeros(ledger.used[0]), False, 0
    for fit in ledger.fits[: len(merits)]:
        doubted, covered = doubted or fit.excess > 0, covered + (fit.fate == Fate.ACCEPTED and fit.covers > 1)
    for number in range(len(merits) if doubted else 0):  # those with a flaw hold nothing yet
        if ledger.fits[number].fate == Fate.ACCEPTED:
            hold(bank, plane, ledger, number)
    for number in range(len(merits)):
        fit = ledger.fits[number]
        if fit.fate == Fate.EXTRA_MATERIAL and fit.excess > 0:
            if _excuser(ledger, plane, number) >= 0:
                fit.fate = Fate.ACCEPTED
            elif covered >= PILE_FITS and fit.information > PILE_INFORMATION:
                fit.fate, fit.excess, fit.rival = Fate.ACCEPTED, 0, fit.model + 1
        if fit.fate == Fate.TOO_LITTLE_EVIDENCE and _beats_accepted_turn(bank.models, ledger, fit):
            fit.fate = Fate.ACCEPTED
        if fit.fate == Fate.ACCEPTED:
            merits[number] = max(fit.merit, 1.0)
        elif Fate.LACKS_MATERIAL <= fit.fate <= Fate.EXTRA_MATERIAL and fit.visible > SPOILER_SHARE:
            merits[number] = max(SPOILER_MERIT * fit.merit, 1.0)
    return merits
