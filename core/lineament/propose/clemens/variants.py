"""The features of models and of frames. Clemens knows one size and side of a model, so each gets a view of its own."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.line_pattern import Pattern
from lineament.extract.objects import find_stretches
from lineament.model.bank import Bank
from lineament.model.contours import level_of, trace_models
from lineament.propose.clemens.features import Features, find_features
from lineament.runtime.arrays import Table

SCALE_STEP = 1.07  # between the sizes of a model's views
MOST_STRETCHES, MOST_FRAME_POINTS = 4000, 100_000  # of a frame; the most marked are kept


class View(NamedTuple):
    level: int  # of the frame; the features are in its pixels, from the model's centre
    scale: float
    flipped: bool
    features: Features
    taught: int  # the contour points from this one on repeat the others, with light and dark swapped


def views_of(bank: Bank, number: int) -> list[View]:
    header, views = bank.models[number], []
    least, most = float(header["least_scale"]), float(header["most_scale"])
    count = max(math.ceil(math.log(most / least, SCALE_STEP)), 1)
    scales = least * (most / least) ** ((np.arange(count) + 0.5) / count)
    for scale, level in zip(scales.tolist(), level_of(header["work_level"], scales).tolist(), strict=True):
        contours = trace_models(bank.models, bank.points, np.array([number]), np.array([2.0**level / scale]))
        for flipped in (False, True)[: 1 + int(header["flip"])]:
            points, stretches = _mirrored(*contours) if flipped else contours
            taught = len(points)
            if header["any_polarity"] or header["material"]:
                points, stretches = _both_ways(points, stretches)
            views.append(View(level, scale, flipped, find_features(points, stretches), taught))
    return views


def _backwards(points: Table, stretches: Table) -> tuple[Table, Table]:
    points, stretches = points[::-1].copy(), stretches[::-1].copy()
    stretches["first"], stretches["last"] = len(points) - stretches["last"], len(points) - stretches["first"]
    return points, stretches


def _mirrored(points: Table, stretches: Table) -> tuple[Table, Table]:
    points, stretches = _backwards(points, stretches)  # so that the light side stays on the left
    points["at"], points["normal"] = -points["at"].conj(), -points["normal"].conj()
    return points, stretches


def _both_ways(points: Table, stretches: Table) -> tuple[Table, Table]:
    """The contours, and then the same with light and dark swapped, as they are where a part lies on a darker one."""
    others, theirs = _backwards(points, stretches)
    others["normal"] *= -1
    theirs["first"] += len(points)
    theirs["last"] += len(points)
    return np.concatenate([points, others]), np.concatenate([stretches, theirs])


def frame_features(pattern: Pattern, level: int) -> tuple[Features, bool]:
    """The features of one level, and whether those are all of them."""
    contours = pattern.contours(level)
    everywhere = np.ones(len(contours.points), np.bool_)
    stretches = find_stretches(pattern, contours, everywhere, math.inf, most=MOST_STRETCHES)
    stretches = stretches[np.argsort(-stretches["strength"], kind="stable")]
    kept = np.cumsum(stretches["last"] - stretches["first"]) <= MOST_FRAME_POINTS
    return find_features(contours.points, stretches[kept]), len(stretches) < MOST_STRETCHES and bool(kept.all())
