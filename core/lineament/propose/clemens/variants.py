"""The features of models and of frames. Clemens knows one size and side of a model, so each gets a view of its own."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.line_pattern import LinePattern
from lineament.extract.objects import find_chains
from lineament.model.bank import ModelBank
from lineament.model.contours import matching_level, model_contours
from lineament.propose.clemens.features import Features, find_features
from lineament.runtime.arrays import Table

SCALE_STEP = 1.07  # between the sizes of a model's views
MAX_CHAINS, MAX_FRAME_POINTS = 4000, 100_000  # of a frame; the most marked are kept


class Variant(NamedTuple):
    level: int  # of the frame; the features are in its pixels, from the model's centre
    scale: float
    flipped: bool
    features: Features
    taught: int  # the contour points from this one on repeat the others, with light and dark swapped


def variants_of(bank: ModelBank, number: int) -> list[Variant]:
    header, views = bank.models[number], []
    least, most = float(header["min_scale"]), float(header["max_scale"])
    count = max(math.ceil(math.log(most / least, SCALE_STEP)), 1)
    scales = least * (most / least) ** ((np.arange(count) + 0.5) / count)
    for scale, level in zip(scales.tolist(), matching_level(header["work_level"], scales).tolist(), strict=True):
        contours = model_contours(bank.models, bank.points, np.array([number]), np.array([2.0**level / scale]))
        for flipped in (False, True)[: 1 + int(header["flip"])]:
            points, chains = _mirrored(*contours) if flipped else contours
            taught = len(points)
            if header["any_polarity"] or header["material"]:
                points, chains = _both_ways(points, chains)
            views.append(Variant(level, scale, flipped, find_features(points, chains), taught))
    return views


def _backwards(points: Table, chains: Table) -> tuple[Table, Table]:
    points, chains = points[::-1].copy(), chains[::-1].copy()
    chains["first"], chains["last"] = len(points) - chains["last"], len(points) - chains["first"]
    return points, chains


def _mirrored(points: Table, chains: Table) -> tuple[Table, Table]:
    points, chains = _backwards(points, chains)  # so that the light side stays on the left
    points["position"], points["normal"] = -points["position"].conj(), -points["normal"].conj()
    return points, chains


def _both_ways(points: Table, chains: Table) -> tuple[Table, Table]:
    """The contours, and then the same with light and dark swapped, as they are where a part lies on a darker one."""
    others, theirs = _backwards(points, chains)
    others["normal"] *= -1
    theirs["first"] += len(points)
    theirs["last"] += len(points)
    return np.concatenate([points, others]), np.concatenate([chains, theirs])


def frame_features(pattern: LinePattern, level: int) -> tuple[Features, bool]:
    """The features of one level, and whether those are all of them."""
    contours = pattern.contours(level)
    everywhere = np.ones(len(contours.points), np.bool_)
    chains = find_chains(pattern, contours, everywhere, math.inf, most=MAX_CHAINS)
    chains = chains[np.argsort(-chains["strength"], kind="stable")]
    kept = np.cumsum(chains["last"] - chains["first"]) <= MAX_FRAME_POINTS
    return find_features(contours.points, chains[kept]), len(chains) < MAX_CHAINS and bool(kept.all())
