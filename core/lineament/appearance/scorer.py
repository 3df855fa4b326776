"""The scorer of matches: two fitted linear functions of their measurements.

The *ranking* says which of an object's rival matches is right, as a multinomial logit. The *acceptance* gives the
log-odds that the best match is a taught part at all. They differ because a change of specimen or lamp affects all
rivals alike, so a measurement can tell rivals apart and yet say little on its own.
"""

from __future__ import annotations

import json
from functools import cache

import numpy as np

from lineament.appearance.backend import WEIGHTS
from lineament.appearance.measuring import MEASUREMENTS
from lineament.runtime.arrays import Floats

SCORER_FILE = WEIGHTS / "scorer.json"
MAX_CORRELATION = 0.985  # A higher correlation says no more.
# A perfect outline must not outweigh another colour or fill, so the acceptance's terms for the outline level off.
SURE_LOGIT = 2.0  # The comparator's log-odds level off here.
SURE_SILHOUETTE = 0.75  # The overlap of the silhouettes levels off here.
# The fit penalises all weights alike, so the terms have units that give them similar spreads.
LIKENESS_UNIT = 0.25  # Cosines and overlaps are counted in this.
SIZE_ERROR_UNIT = 0.125  # An error of size is counted in this share.
LIKENESS_POWER = 4  # The gradients' correlation to this power says how closely two crops agree.


def terms_of(measurements: Floats) -> dict[str, Floats]:
    """Return the terms that the scorer weighs, for rows of measurements. In each, more speaks for the match."""
    values = dict(zip(MEASUREMENTS, measurements.astype(np.float64).reshape(-1, len(MEASUREMENTS)).T, strict=True))
    terms = {name: values[name] for name in ("comparator", "object_fit", "edges")}
    terms["close_edges"] = np.arctanh(values["edges"].clip(0, MAX_CORRELATION))  # This is Fisher's transformation.
    terms["limited_comparator"] = -np.logaddexp(0, SURE_LOGIT - values["comparator"])
    terms["cosine"] = values["cosine"] / LIKENESS_UNIT
    terms["limited_silhouette"] = np.minimum(values["silhouette"], SURE_SILHOUETTE) / LIKENESS_UNIT
    terms["size_error"] = -((values["size_error"] / SIZE_ERROR_UNIT) ** 2)
    differences = {name: values[name] for name in ("missing_marks", "texture", "hue")}
    differences["silhouette"] = (1 - values["silhouette"]) / LIKENESS_UNIT
    likeness = np.maximum(values["edges"], 0) ** LIKENESS_POWER  # Between close crops, a small difference is telling.
    for name, difference in differences.items():
        terms[name], terms[f"{name}_when_alike"] = -difference, -difference * likeness
        terms[f"squared_{name}_when_alike"] = -(difference**2) * likeness
    return {**terms, "bias": np.ones_like(likeness)}


def scores_of(measurements: Floats, weights: dict[str, dict[str, float]] | None = None) -> tuple[Floats, Floats]:
    """Return the ranking and the acceptance of each row of measurements, by default with the fitted weights."""
    terms, weights = terms_of(measurements), weights or _fitted_weights()
    ranking, acceptance = (
        np.sum([weight * terms[name] for name, weight in weights[head].items()], 0)
        for head in ("ranking", "acceptance")
    )
    return ranking, acceptance


@cache
def _fitted_weights() -> dict[str, dict[str, float]]:
    return dict(json.loads(SCORER_FILE.read_bytes()))
