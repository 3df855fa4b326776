"""Finds self-matches: poses at which much of a silhouette matches itself, such as a rack shifted by one tooth."""

from __future__ import annotations

import numpy as np

from lineament.extract.descriptors import DESCRIPTOR_LENGTH, WINDOW_BIT, compute_features
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.geometry.vectors import dot
from lineament.learn.index_entries import FEATURE_STEP_PX
from lineament.learn.template import Template
from lineament.propose.indexed.index import VOTE, cluster_votes
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.runtime.arrays import Table
from lineament.runtime.jit import kernel

MIN_SHIFT_PX = 5.0  # A feature's match lies at least this far from it and from its previous match, on the work level.
MAX_DESCRIPTOR_DISTANCE = 14.0  # Two contour windows match when their descriptors are this near, in descriptor steps.
MATCHES_PER_FEATURE = 3  # Each feature is paired with at most this many later ones.
MAX_FEATURES = 400  # A long outline is sampled more sparsely, to give about this many features.
MAX_SELF_MATCHES = 6  # This many clusters of votes are kept, the largest first.
MIN_VOTES_SHARE = 0.06  # A self-match needs more votes than this share of the features.


def find_self_matches(template: Template, headers: Table, centre: complex) -> Table:
    """Return rough hypotheses of a model in its own template image, away from the taught pose."""
    level = template.work_level
    contours = template.contours(level)
    chosen = np.zeros(len(contours.points), np.uint8)
    chosen[:: max(FEATURE_STEP_PX, len(chosen) // MAX_FEATURES)] = WINDOW_BIT
    features = compute_features(template.pyramid.levels[level], IDENTITY_PLANE, contours, chosen, 0, len(chosen))
    clusters = cluster_votes(_self_match_votes(features, centre, MIN_SHIFT_PX * 2**level), headers)
    best = clusters[np.argsort(-clusters["votes"], kind="stable")[:MAX_SELF_MATCHES]]
    best = best[best["votes"] > MIN_VOTES_SHARE * len(features)]
    hypotheses = np.zeros(len(best), HYPOTHESIS)
    hypotheses["position"] = best["position"]
    hypotheses["rotation"] = best["rotation"] / abs(best["rotation"])
    hypotheses["sign"] = 1
    return hypotheses


@kernel
def _self_match_votes(features: Table, centre: complex, min_shift: float) -> Table:
    """Return votes for the poses that map each feature onto the next few similar ones, and for their inverses."""
    votes = np.zeros(2 * MATCHES_PER_FEATURE * len(features), VOTE)
    count = 0
    for i in range(len(features)):
        matches = 0
        previous = features[i].position
        for j in range(i + 1, len(features)):
            squared_distance = 0
            for d in range(DESCRIPTOR_LENGTH):
                squared_distance += (features[i].descriptor[d] - features[j].descriptor[d]) ** 2
            shift = features[j].position - previous
            if squared_distance > MAX_DESCRIPTOR_DISTANCE**2 or dot(shift, shift) < min_shift**2:
                continue
            for start, end in ((features[i], features[j]), (features[j], features[i])):
                votes[count].rotation = end.direction * np.conj(start.direction)
                votes[count].position = end.position + votes[count].rotation * (centre - start.position)
                votes[count].weight = 1
                count += 1
            matches += 1
            previous = features[j].position
            if matches == MATCHES_PER_FEATURE:
                break
    return votes[:count]
