"""Poses at which much of a silhouette fits itself again, about whatever pivot: a rack or a sector, one tooth on."""

from __future__ import annotations

import numpy as np

from lineament.extract.descriptors import DESCRIPTOR_LENGTH, compute_features
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.geometry.vectors import dot
from lineament.learn.template import Template
from lineament.propose.indexed.index import VOTE, cluster_votes
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.runtime.arrays import Table
from lineament.runtime.jit import kernel

STRIDE_PX, MIN_SLIP_PX = 2, 5.0  # of the work level
ALIKE_CODES = 14.0  # the distance within which two windows are the same
MATCHES_PER_FEATURE = 3
MAX_FEATURES, MAX_SLIPS = 400, 6
MIN_VOTES = 0.06  # of the pieces


def find_self_matches(template: Template, headers: Table, centre: complex) -> Table:
    """Rough fits of a model to its own picture, away from where it was taught."""
    level = template.work_level
    contours = template.contours(level)
    chosen = np.zeros(len(contours.points), np.uint8)
    chosen[:: max(STRIDE_PX, len(chosen) // MAX_FEATURES)] = 1
    features = compute_features(template.pyramid.levels[level], IDENTITY_PLANE, contours, chosen, 0, len(chosen))
    clusters = cluster_votes(_own_votes(features, centre, MIN_SLIP_PX * 2**level), headers)
    best = clusters[np.argsort(-clusters["votes"], kind="stable")[:MAX_SLIPS]]
    best = best[best["votes"] > MIN_VOTES * len(features)]
    hypotheses = np.zeros(len(best), HYPOTHESIS)
    hypotheses["position"], hypotheses["rotation"], hypotheses["sign"] = (
        best["position"],
        best["rotation"] / abs(best["rotation"]),
        1,
    )
    return hypotheses


@kernel
def _own_votes(features: Table, centre: complex, least_slip: float) -> Table:
    """For each piece, the moves that lay it on the next few others like it, and back."""
    votes, count = np.zeros(2 * MATCHES_PER_FEATURE * len(features), VOTE), 0
    for i in range(len(features)):
        matches, last = 0, features[i].position
        for j in range(i + 1, len(features)):
            distance = 0
            for d in range(DESCRIPTOR_LENGTH):
                distance += (features[i].descriptor[d] - features[j].descriptor[d]) ** 2
            if (
                distance > ALIKE_CODES**2
                or dot(features[j].position - last, features[j].position - last) < least_slip**2
            ):
                continue
            for start, end in ((features[i], features[j]), (features[j], features[i])):
                votes[count].rotation, votes[count].weight = end.direction * np.conj(start.direction), 1
                votes[count].position, count = (
                    end.position + votes[count].rotation * (centre - start.position),
                    count + 1,
                )
            matches, last = matches + 1, features[j].position
            if matches == MATCHES_PER_FEATURE:
                break
    return votes[:count]
