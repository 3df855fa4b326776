"""Checking the colour of parts that their edges identify, so that a red part is not taken for a grey one."""

from __future__ import annotations

import numpy as np

from lineament.appearance.comparison import CropPose
from lineament.appearance.similarity import log_colours
from lineament.extract.crop_source import CropSource
from lineament.model.appearance import Appearance
from lineament.model.appearance_bank import AppearanceBank, Appearances
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Flags, Floats, Grey
from lineament.verify.search import Search
from lineament.verify.suppression import MIN_CANDIDATE_LOG_ODDS

OTHER_CHROMA = 0.3  # Two pixels have different colours when the logarithms of their channels differ by this.
SATURATION_CHANGE_RANGE = (-0.5, 1.0)  # Exposure and glare may change a colour's saturation by these shares.
MAX_REGION_CAST = 0.3  # Where no background was taught, a lamp is taken to change the chroma by at most this.
MAX_OTHER_SHARE = 0.25  # This share of a part may have another colour, in addition to its occluded share.


def colour_checks_of(bank: AppearanceBank, live: Flags) -> Appearances:
    """Return the appearances of the live models whose edges are exact and whose examples all have colour."""
    rows, checked = bank.rows, live.copy()
    checked[rows["owner"][~(rows["has_colour"] & (rows["crisp"] | rows["colour_only"]))]] = False
    return Appearances(bank, checked[rows["owner"]])


def check_colours(search: Search, appearances: Appearances) -> None:
    """Reject each hypothesis whose colour is that of none of its model's examples."""
    if search.colour is None or not appearances:
        return
    source, hypotheses = search.colour, search.hypotheses
    candidates = (hypotheses["status"] >= Status.LOW_CONFIDENCE.value) & (
        hypotheses["log_odds"] > MIN_CANDIDATE_LOG_ODDS
    )
    rejected = []
    for row in np.flatnonzero(candidates).tolist():
        hypothesis = hypotheses[row]
        if examples := appearances.of(int(hypothesis["model"])):
            allowed = MAX_OTHER_SHARE + 1 - hypothesis["visible"]
            if all(other_colour_share(source, each, CropPose.of(hypothesis, each)) > allowed for each in examples):
                hypothesis["log_odds"], hypothesis["status"] = MIN_CANDIDATE_LOG_ODDS, Status.WRONG_COLOUR.value
                rejected.append(row + 1)
    if rejected:  # Their edges belong to unknown objects after all.
        search.table.owners[np.isin(search.table.owners, rejected)] = 0


def other_colour_share(source: CropSource, appearance: Appearance, pose: CropPose) -> float:
    """Return the share of a part whose colour differs from the taught one, under the likeliest lamp."""
    seen: Grey = source.cut(pose.centroid, *pose.steps(appearance), len(appearance.mask))
    taught, inside = log_colours(appearance.crop), appearance.mask.ravel() > 127
    changes = log_colours(seen) - taught
    changes -= changes.mean(1, keepdims=True)
    if appearance.crisp:
        cast = np.median(changes[~inside], 0)
        weights = abs(taught[inside] - np.median(taught[~inside], 0)).sum(1) + 1e-3  # Holes count for nothing.
    else:
        cast = np.median(changes[inside], 0)
        cast, weights = cast * min(MAX_REGION_CAST / (np.linalg.norm(cast) + 1e-6), 1), None
    under_another_lamp = _beyond_saturation(
        changes[inside] - cast, taught[inside] - taught[inside].mean(1, keepdims=True)
    )
    on_another_belt = np.linalg.norm(changes[inside], axis=1)
    return min(
        float(np.average(each > OTHER_CHROMA, weights=weights)) for each in (under_another_lamp, on_another_belt)
    )


def _beyond_saturation(changes: Floats, chroma: Floats) -> Floats:
    """Return the size of each pixel's change of chroma, without what a change of its saturation explains."""
    gains = ((changes * chroma).sum(1) / ((chroma * chroma).sum(1) + 1e-6)).clip(*SATURATION_CHANGE_RANGE)
    return np.asarray(np.linalg.norm(changes - gains[:, None] * chroma, axis=1))
