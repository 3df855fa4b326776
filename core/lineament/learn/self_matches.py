"""Poses at which much of a silhouette fits itself again, about whatever pivot: a rack or a sector, one tooth on."""

from __future__ import annotations

import numpy as np

from lineament.extract.descriptors import DIMENSIONS, describe_pieces
from lineament.geometry.plane import FLAT
from lineament.geometry.vectors import dot
from lineament.learn.template import Portrait
from lineament.propose.indexed.index import VOTE, count_votes
from lineament.refine.hypotheses import FIT
from lineament.runtime.arrays import Table
from lineament.runtime.jit import kernel

STRIDE_PX, LEAST_SLIP_PX = 2, 5.0  # of the work level
ALIKE_CODES = 14.0  # the distance within which two windows are the same
MATCHES_A_PIECE = 3
MOST_PIECES, MOST_SLIPS = 400, 6
LEAST_VOTES = 0.06  # of the pieces


def likely_slips(portrait: Portrait, headers: Table, centre: complex) -> Table:
    """Rough fits of a model to its own picture, away from where it was taught."""
    level = portrait.work_level
    contours = portrait.contours(level)
    chosen = np.zeros(len(contours.points), np.uint8)
    chosen[:: max(STRIDE_PX, len(chosen) // MOST_PIECES)] = 1
    pieces = describe_pieces(portrait.pyramid.levels[level], FLAT, contours, chosen, 0, len(chosen))
    clusters = count_votes(_own_votes(pieces, centre, LEAST_SLIP_PX * 2**level), headers)
    best = clusters[np.argsort(-clusters["votes"], kind="stable")[:MOST_SLIPS]]
    best = best[best["votes"] > LEAST_VOTES * len(pieces)]
    fits = np.zeros(len(best), FIT)
    fits["at"], fits["turn"], fits["sign"] = best["at"], best["turn"] / abs(best["turn"]), 1
    return fits


@kernel
def _own_votes(pieces: Table, centre: complex, least_slip: float) -> Table:
    """For each piece, the moves that lay it on the next few others like it, and back."""
    votes, count = np.zeros(2 * MATCHES_A_PIECE * len(pieces), VOTE), 0
    for i in range(len(pieces)):
        matches, last = 0, pieces[i].at
        for j in range(i + 1, len(pieces)):
            distance = 0
            for d in range(DIMENSIONS):
                distance += (pieces[i].code[d] - pieces[j].code[d]) ** 2
            if distance > ALIKE_CODES**2 or dot(pieces[j].at - last, pieces[j].at - last) < least_slip**2:
                continue
            for start, end in ((pieces[i], pieces[j]), (pieces[j], pieces[i])):
                votes[count].turn, votes[count].weight = end.direction * np.conj(start.direction), 1
                votes[count].at, count = end.at + votes[count].turn * (centre - start.at), count + 1
            matches, last = matches + 1, pieces[j].at
            if matches == MATCHES_A_PIECE:
                break
    return votes[:count]
