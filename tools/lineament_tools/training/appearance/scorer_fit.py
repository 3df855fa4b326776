"""Fitting the scorer of matches by penalised maximum likelihood. No weight may be negative, but for the bias."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from lineament.appearance.scorer import scores_of, terms_of
from lineament.runtime.arrays import Floats, Ints, Table

RENDERED = "rendered"  # This set has far more look-alikes than a real station, so it gets a bias of its own.
_SURFACE = ("texture", "hue")
RANKING_TERMS = (
    *("comparator", "cosine", "object_fit", "edges", "close_edges", "size_error"),
    *(name + suffix for name in ("missing_marks", "silhouette", *_SURFACE) for suffix in ("", "_when_alike")),
)
ACCEPTANCE_TERMS = (
    *("limited_comparator", "cosine", "limited_silhouette", "squared_silhouette_when_alike", "size_error", "bias"),
    *(term for name in _SURFACE for term in (name, f"squared_{name}_when_alike")),
)
RANKING_PENALTY = 1e-4  # The squares of all weights but the comparator's are penalised by this.
ACCEPTANCE_PENALTY = 1e-3
UNTAUGHT_SHARE = 0.5  # For each taught part, this many untaught ones are expected.
_RANKING_ROUNDS = 2  # The best match of each claim is chosen again after each fit.

Weights = dict[str, dict[str, float]]


class _Labelled(NamedTuple):
    """Rows of terms that are all right or all wrong."""

    terms: Floats
    sign: int
    weights: Floats


def best_rows(keys: Ints, scores: Floats) -> Ints:
    """Return the row with the highest score for each key."""
    order = np.lexsort((-scores, keys))
    return np.asarray(order[np.unique(keys[order], return_index=True)[1]])


def without_right_models(matches: Table) -> Table:
    """Return the matches that would be left if no part in a scene had been taught."""
    keys = matches["place"].astype(np.int64) << 16 | matches["model"]
    return np.asarray(matches[~np.isin(keys, keys[matches["right"]])])


def fit_scorer(sets: Mapping[str, Table]) -> Weights:
    """Return the scorer's weights. Every set of matches counts the same."""
    weights: Weights = {"ranking": {"comparator": 1.0}, "acceptance": {"comparator": 1.0}}
    for _ in range(_RANKING_ROUNDS):
        weights["ranking"] = _fit_ranking(list(sets.values()), weights)
    return {**weights, "acceptance": _fit_acceptance(sets, weights)}


def _table(matches: Table, names: Sequence[str]) -> Floats:
    terms = terms_of(matches["measurements"])
    return np.stack([terms[name] for name in names], 1)


def _minimised(
    loss: Callable[[Floats], tuple[float, Floats]], names: Sequence[str], penalty: float
) -> dict[str, float]:
    """Return the weights that minimise a loss, which also gives its gradient."""
    free = np.array([name.endswith("bias") for name in names])
    penalties = penalty * ~(free | (np.array(names) == "comparator"))

    def penalised(weights: Floats) -> tuple[float, Floats]:
        value, gradient = loss(weights)
        return value + float(penalties @ weights**2), gradient + 2 * penalties * weights

    bounds = [(-np.inf if each else 0.0, np.inf) for each in free.tolist()]
    best = minimize(penalised, np.zeros(len(names)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return {name: round(weight, 3) for name, weight in zip(names, best.tolist(), strict=True)}


def _fit_ranking(sets: Sequence[Table], weights: Weights) -> dict[str, float]:
    """Maximise the share of the right claims, at the places that have one."""
    names, rivals = RANKING_TERMS, []
    for matches in sets:
        matches = matches[np.isin(matches["place"], matches["place"][matches["right"]])]
        # A badly placed match is a rival of the well placed ones that make the same claim.
        claims = np.unique(matches[["place", "claim", "right"]], return_inverse=True)[1]
        best = matches[best_rows(claims, scores_of(matches["measurements"], weights)[0])]
        rivals.append((_table(best, names), np.unique(best["place"], return_inverse=True)[1], best["right"]))

    def loss(weights: Floats) -> tuple[float, Floats]:
        value, gradient = 0.0, np.zeros(len(names))
        for terms, places, right in rivals:
            odds = np.exp(terms @ weights)
            total, of_right = np.bincount(places, odds), np.bincount(places, odds * right)
            value -= np.log(of_right / total).mean()
            gradient += terms.T @ (odds / total[places] - odds * right / of_right[places]) / len(total)
        return value, gradient

    return _minimised(loss, names, RANKING_PENALTY)


def _fit_acceptance(sets: Mapping[str, Table], weights: Weights) -> dict[str, float]:
    """Tell the best right match of each place from the best match that is left without its model."""
    labelled = []
    for name, matches in sets.items():
        right, wrong = (
            each[best_rows(each["place"], scores_of(each["measurements"], weights)[0])]
            for each in (matches[matches["right"]], without_right_models(matches))
        )
        untaught = np.where(np.isin(wrong["place"], right["place"]), UNTAUGHT_SHARE, 1)
        for rows, sign, shares in ((right, 1, np.ones(len(right))), (wrong, -1, untaught)):
            terms = np.c_[_table(rows, ACCEPTANCE_TERMS), np.full(len(rows), name == RENDERED)]
            labelled.append(_Labelled(terms, sign, shares / len(right)))

    def loss(weights: Floats) -> tuple[float, Floats]:
        value, gradient = 0.0, np.zeros(len(weights))
        for terms, sign, shares in labelled:
            margins = sign * terms @ weights
            value += float(shares @ np.logaddexp(0, -margins))
            gradient -= sign * terms.T @ (shares * expit(-margins))
        return value, gradient

    fitted = _minimised(loss, (*ACCEPTANCE_TERMS, "rendered_bias"), ACCEPTANCE_PENALTY)
    return {name: fitted[name] for name in ACCEPTANCE_TERMS}
