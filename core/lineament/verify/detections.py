"""Turning hypotheses, whose position is a model's centre, into detections, whose position is its origin."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence

from lineament.records import Detection, angle_offset, wrap_degrees
from lineament.runtime.arrays import Table
from lineament.verify.scorer import probability_of

Motions = Sequence[tuple[int | None, complex | None]]  # These are the track id and the velocity of each hypothesis.

_REPORTED_FIELDS = ("model", "position", "rotation", "flipped", "score", "visible", "rival", "rival_odds", "log_odds")


def detections_of(models: Table, labels: Sequence[str], hypotheses: Table, motions: Motions = ()) -> list[Detection]:
    """Return one detection for each hypothesis, in the same order."""
    headers = models.take(hypotheses["model"])
    columns = [hypotheses[name].tolist() for name in _REPORTED_FIELDS]
    rows = zip(*columns, *(headers[name].tolist() for name in ("origin", "reported_symmetry", "view")), strict=True)
    detections = []
    for row, (track, velocity) in zip(rows, motions or [(None, None)] * len(hypotheses), strict=True):
        model, centre, rotation, flipped, score, visible, rival, rival_odds, log_odds, origin, symmetry, view = row
        angle = angle_offset(0.0, wrap_degrees(-math.degrees(cmath.phase(rotation))), symmetry)
        origin_offset = -origin.conjugate() if flipped else origin
        position = centre + cmath.rect(abs(rotation), -math.radians(angle)) * origin_offset
        pose = position.real, position.imag, angle, abs(rotation), flipped
        ambiguity = bool(rival), labels[rival - 1] if rival else None
        motion = track, None if velocity is None else (velocity.real, velocity.imag)
        quality = score, symmetry, visible, *ambiguity
        confidence, side = probability_of(log_odds) / (1 + rival_odds), view - 1 if view else None
        detections.append(Detection(labels[model], *pose, *quality, *motion, confidence=confidence, view=side))
    return detections
