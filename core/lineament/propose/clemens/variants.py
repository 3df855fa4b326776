"""Finds the features of models and frames. The thesis assumes one scale and side, so each of those is a variant."""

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

SCALE_STEP = 1.07  # The scales of a model's variants differ by at most this factor.
MAX_CHAINS = 4000  # At most this many of a frame's chains are used, the strongest first.
MAX_FRAME_POINTS = 100_000  # Those chains may have this many contour points in all.


class Variant(NamedTuple):
    """A model's features at one scale, face up or face down."""

    level: int  # The variant is matched on this level. Its features are in that level's pixels, from its centre.
    scale: float
    flipped: bool
    features: Features
    first_inverted_point: int  # The contour points from here on repeat the earlier ones, with light and dark swapped.


def variants_of(bank: ModelBank, number: int) -> list[Variant]:
    """Return the variants that cover a model's range of scales and its allowed sides."""
    header = bank.models[number]
    variants = []
    min_scale, max_scale = float(header["min_scale"]), float(header["max_scale"])
    count = max(math.ceil(math.log(max_scale / min_scale, SCALE_STEP)), 1)
    scales = min_scale * (max_scale / min_scale) ** ((np.arange(count) + 0.5) / count)
    for scale, level in zip(scales.tolist(), matching_level(header["work_level"], scales).tolist(), strict=True):
        contours = model_contours(bank.models, bank.points, np.array([number]), np.array([2.0**level / scale]))
        for flipped in (False, True) if header["flip"] else (False,):
            points, chains = _mirrored(*contours) if flipped else contours
            taught = len(points)
            if header["any_polarity"] or header["material"]:
                points, chains = _with_both_polarities(points, chains)
            variants.append(Variant(level, scale, flipped, find_features(points, chains), taught))
    return variants


def _reversed(points: Table, chains: Table) -> tuple[Table, Table]:
    """Return copies of the contour points and chains that run in the opposite direction."""
    points, chains = points[::-1].copy(), chains[::-1].copy()
    chains["first"], chains["last"] = len(points) - chains["last"], len(points) - chains["first"]
    return points, chains


def _mirrored(points: Table, chains: Table) -> tuple[Table, Table]:
    """Return the contours with x negated."""
    points, chains = _reversed(points, chains)  # This keeps the light side on the left.
    points["position"], points["normal"] = -points["position"].conj(), -points["normal"].conj()
    return points, chains


def _with_both_polarities(points: Table, chains: Table) -> tuple[Table, Table]:
    """Append the contours with light and dark swapped, as they look where a part lies on a darker one."""
    inverted_points, inverted_chains = _reversed(points, chains)
    inverted_points["normal"] *= -1
    inverted_chains["first"] += len(points)
    inverted_chains["last"] += len(points)
    return np.concatenate([points, inverted_points]), np.concatenate([chains, inverted_chains])


def frame_features(pattern: LinePattern, level: int) -> tuple[Features, bool]:
    """Return the features of one level of a frame, and whether no chain had to be left out."""
    contours = pattern.contours(level)
    everywhere = np.ones(len(contours.points), np.bool_)
    chains = find_chains(pattern, contours, everywhere, math.inf, max_chains=MAX_CHAINS)
    chains = chains[np.argsort(-chains["strength"], kind="stable")]
    kept = np.cumsum(chains["last"] - chains["first"]) <= MAX_FRAME_POINTS
    return find_features(contours.points, chains[kept]), len(chains) < MAX_CHAINS and bool(kept.all())
