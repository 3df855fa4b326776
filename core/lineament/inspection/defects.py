"""Naming a part's defects."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lineament.geometry.nearest import nearest_points
from lineament.geometry.outline import Ring
from lineament.inspection.comparison import Comparison
from lineament.inspection.deviations import Deviations
from lineament.inspection.extra_holes import Surface, extra_holes
from lineament.inspection.holes import ModelDefect, hole_defect
from lineament.records import DefectKind
from lineament.runtime.arrays import Ints

WHOLE_HOLE_SHARE = 0.33  # of a hole's edge: with this much out of place, the hole is measured as a whole
NEAREST_SLACK = 0.3  # cells, lest a point at just the tolerance slip under it
BITE_CELLS, BITE_REACH = 1.0, 2.5  # an edge that strays so far inwards explains a spot within so many cells of it


def find_defects(seen: Comparison, strays: Deviations, face: Surface) -> list[ModelDefect]:
    """The largest first. Where a flaw stands for a whole hole, that hole's readings are cleared in `strays`."""
    sampled, found = seen.measurement.sampled, list[ModelDefect]()
    spots, bites = extra_holes(face), strays.offsets < -BITE_CELLS
    if not spots and not strays.defects:
        return found
    bitten = (sampled.samples.positions + sampled.samples.steps * strays.offsets)[bites]
    for ring, members in zip(seen.reference.outline.rings, sampled.outline.ring_indices, strict=True):
        found += _on_ring(seen, strays, ring, members)
    opened = [defect for defect in found if defect.kind in ("missing_material", "shifted_hole", "hole_size")]
    for spot in spots:
        known = any(abs(spot.position - defect.position) < (defect.extent + spot.extent) / 2 for defect in opened)
        if not known and np.abs(bitten - spot.position).min(initial=np.inf) > spot.size / 2 + BITE_REACH * sampled.cell:
            found.append(spot)
    return sorted(found, key=lambda defect: -defect.size)


def _on_ring(seen: Comparison, strays: Deviations, ring: Ring, members: Ints) -> Iterator[ModelDefect]:
    samples, cell = seen.measurement.sampled.samples, seen.measurement.sampled.cell
    runs = [run for run in strays.defects if members[0] <= run[0] <= members[-1]]
    amiss = np.abs(strays.offsets[members]) > seen.tolerance / 2
    if runs and ring.hole and amiss.mean() > WHOLE_HOLE_SHARE and not seen.hidden[members].any():
        defect = hole_defect(seen, strays, ring, members)
        if defect.kind == "missing_hole" or defect.size > seen.tolerance * cell:
            strays.offsets[members], strays.unseen[members] = 0, False
            yield defect
            return
        # Where a hole has slid along its own edge, a normal meets that far off, or misses it.
        offsets = strays.offsets[members] * strays.measured[members]
        apart = nearest_points(samples.positions[members] + samples.steps[members] * offsets, ring.positions)[1]
        strays.offsets[members] = np.sign(offsets) * np.minimum(np.abs(offsets), apart / cell + NEAREST_SLACK)
        runs = [run for run in runs if np.abs(strays.offsets[run]).max() >= seen.tolerance]
    for run in runs:
        offsets = strays.offsets[run]
        ends = samples.positions[run] + samples.steps[run] * offsets / 2
        size, place = float(np.abs(offsets).max()) * cell, complex(ends[len(ends) // 2])
        kind: DefectKind = "extra_material" if offsets.sum() > 0 else "missing_material"
        yield ModelDefect(kind, place, size, max(size, 2 * float(np.abs(ends - place).max())), size)
