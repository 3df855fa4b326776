"""From fits, which are about a model's centre, to detections, which are about its origin."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence

from lineament.records import Detection, wrap_degrees
from lineament.runtime.arrays import Table

Motions = Sequence[tuple[int | None, complex | None]]


def detections_of(models: Table, labels: Sequence[str], hypotheses: Table, motions: Motions = ()) -> list[Detection]:
    """One for each fit, in order."""
    headers = models.take(hypotheses["model"])
    columns = [
        hypotheses[name].tolist() for name in ("model", "position", "rotation", "flipped", "score", "visible", "rival")
    ]
    rows = zip(*columns, headers["origin"].tolist(), headers["symmetry"].tolist(), strict=True)
    detections = []
    for row, (track, velocity) in zip(rows, motions or [(None, None)] * len(hypotheses), strict=True):
        model, position, rotation, flipped, score, visible, rival, origin, symmetry = row
        angle = _nearest_upright(wrap_degrees(-math.degrees(cmath.phase(rotation))), symmetry)
        place = position + cmath.rect(abs(rotation), -math.radians(angle)) * (
            -origin.conjugate() if flipped else origin
        )
        pose = place.real, place.imag, angle, abs(rotation), flipped
        doubt = bool(rival), labels[rival - 1] if rival else None
        motion = track, None if velocity is None else (velocity.real, velocity.imag)
        detections.append(Detection(labels[model], *pose, score, symmetry, visible, *doubt, *motion))
    return detections


def _nearest_upright(angle: float, symmetry: int) -> float:
    if symmetry == 0:
        return 0.0
    return wrap_degrees(angle * symmetry) / symmetry
