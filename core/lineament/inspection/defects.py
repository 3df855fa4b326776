"""Classifying and measuring a part's defects."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lineament.geometry.nearest import nearest_points
from lineament.geometry.outline import Ring
from lineament.inspection.comparison import Comparison
from lineament.inspection.deviations import Deviations
from lineament.inspection.extra_holes import Surface, find_extra_holes
from lineament.inspection.holes import ModelDefect, hole_defect
from lineament.records import DefectKind
from lineament.runtime.arrays import Ints

WHOLE_HOLE_SHARE = 0.33  # A hole with more than this share of its edge out of place is measured as a whole.
NEAREST_MARGIN_CELLS = 0.3  # This is added to a distance to the nearest edge, so that one at the tolerance still fails.
MIN_NOTCH_CELLS = 1.0  # An edge that lies farther inwards than this can look like a spot on the top face.
NOTCH_RADIUS_CELLS = 2.5  # A spot within this distance of such an edge is no extra hole.


def find_defects(comparison: Comparison, deviations: Deviations, surface: Surface) -> list[ModelDefect]:
    """Return the defects, the largest first. A hole that is reported as a whole is cleared in `deviations`."""
    sampled = comparison.measurement.sampled
    defects: list[ModelDefect] = []
    extra_holes = find_extra_holes(surface)
    if not extra_holes and not deviations.defect_chains:
        return defects
    edge_points = sampled.samples.positions + sampled.samples.steps * deviations.offsets
    notch_points = edge_points[deviations.offsets < -MIN_NOTCH_CELLS]
    for ring, indices in zip(comparison.reference.outline.rings, sampled.outline.ring_indices, strict=True):
        defects += _ring_defects(comparison, deviations, ring, indices)
    openings = [defect for defect in defects if defect.kind in ("missing_material", "shifted_hole", "hole_size")]
    for hole in extra_holes:
        reported = any(abs(hole.position - other.position) < (other.extent + hole.extent) / 2 for other in openings)
        notch_distance = np.abs(notch_points - hole.position).min(initial=np.inf)
        if not reported and notch_distance > hole.size / 2 + NOTCH_RADIUS_CELLS * sampled.cell:
            defects.append(hole)
    return sorted(defects, key=lambda defect: -defect.size)


def _ring_defects(comparison: Comparison, deviations: Deviations, ring: Ring, indices: Ints) -> Iterator[ModelDefect]:
    """Yield the defects of the outer contour or of one hole. `indices` are those of its sample points."""
    samples = comparison.measurement.sampled.samples
    cell = comparison.measurement.sampled.cell
    chains = [chain for chain in deviations.defect_chains if indices[0] <= chain[0] <= indices[-1]]
    displaced = np.abs(deviations.offsets[indices]) > comparison.tolerance / 2
    if chains and ring.hole and displaced.mean() > WHOLE_HOLE_SHARE and not comparison.hidden[indices].any():
        defect = hole_defect(comparison, deviations, ring, indices)
        if defect.kind == "missing_hole" or defect.size > comparison.tolerance * cell:
            deviations.offsets[indices] = 0
            deviations.unseen[indices] = False
            yield defect
            return
        # Where a hole has slid along its own edge, a normal meets that edge far off, or misses it.
        offsets = deviations.offsets[indices] * deviations.measured[indices]
        distances = nearest_points(samples.positions[indices] + samples.steps[indices] * offsets, ring.positions)[1]
        max_offsets = distances / cell + NEAREST_MARGIN_CELLS
        deviations.offsets[indices] = np.sign(offsets) * np.minimum(np.abs(offsets), max_offsets)
        chains = [chain for chain in chains if np.abs(deviations.offsets[chain]).max() >= comparison.tolerance]
    for chain in chains:
        offsets = deviations.offsets[chain]
        midpoints = samples.positions[chain] + samples.steps[chain] * offsets / 2
        position = complex(midpoints[len(midpoints) // 2])
        size = float(np.abs(offsets).max()) * cell
        extent = max(size, 2 * float(np.abs(midpoints - position).max()))
        kind: DefectKind = "extra_material" if offsets.sum() > 0 else "missing_material"
        yield ModelDefect(kind, position, size, extent, size)
