"""The last stage of a search: the models that have an appearance compete for each object, and the winners are named."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineament.appearance.matcher import AppearanceMatcher
from lineament.appearance.measuring import Detected, Measured, measured_matches
from lineament.appearance.scorer import scores_of
from lineament.geometry.neighbours import neighbour_lists, pairs_within
from lineament.records import Box, Unknown, box_centre
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.runtime.arrays import Flags, Table, concatenate_tables
from lineament.unknown.hypotheses import unknown_objects_of
from lineament.verify.scorer import log_odds_of
from lineament.verify.search import Parts, Search

MIN_LOG_ODDS = -4.0  # A match with less is not even similar.
MIN_OBJECT_FIT = 0.3  # A doubtful match that fits a detected object this well is reported as an unknown object.
AMBIGUOUS_LOG_ODDS = 2.2  # A rival within these log-odds, which are odds of 1 to 9, makes the winner ambiguous.
EXACT_SPREAD_PX = 0.25  # A crisp model's edges fit exactly when their RMS residual on the work level is below this.
# Exact edges may reject a part when this share of its outline matches. With less, they may accept it as occluded.
EXACT_VISIBLE_SHARE = 0.8
SAME_OBJECT_RADII = 0.5  # A match within this many radii of a crisp part's centre claims the same object.
MIN_COVERED_SHARE = 0.5  # An unknown object is a part itself when this share of its box lies in that part's.


class Scored(NamedTuple):
    """A measured match with the scorer's two answers."""

    ranking: float
    acceptance: float
    measured: Measured


Claim = list[Scored]  # These matches name one object as the same model at the same angle. The best comes first.


def decide_by_appearance(search: Search, matcher: AppearanceMatcher, detected: Detected) -> Parts:
    """Return the accepted hypotheses of the models that edges identify, and the winners among all other models."""
    accepted = search.accepted.hypotheses
    judged, places = matcher.judges(accepted), scored_claims(search, matcher, detected)
    winners, sure = np.zeros(len(places), HYPOTHESIS), np.zeros(len(places), np.bool_)
    for number, claims in enumerate(places):
        winners[number], sure[number] = _decided(search, matcher, claims)
    # A doubtful match that covers no whole object is no evidence of one.
    real = np.array([claims[0][0].measured.object_fit > MIN_OBJECT_FIT for claims in places], bool)
    kept, beaten = _contest(search, accepted[~judged], winners)
    search.timer.lap("appearance", len(places))
    return Parts(concatenate_tables(accepted[~judged][kept], winners[sure & ~beaten]), winners[real & ~sure & ~beaten])


def scored_claims(search: Search, matcher: AppearanceMatcher, detected: Detected) -> list[list[Claim]]:
    """Match, measure and score the models that have an appearance. Return the claims of each object, best first."""
    measured = measured_matches(search, matcher, detected)
    rankings, acceptances = scores_of(np.array([each.measurements for each in measured]))
    scored = map(Scored, rankings.tolist(), acceptances.tolist(), measured)
    checked = (_checked_by_edges(matcher, each) for each in scored)
    return claims_by_place(matcher, [each for each in checked if each.acceptance > MIN_LOG_ODDS])


def _checked_by_edges(matcher: AppearanceMatcher, scored: Scored) -> Scored:
    """Let the edge verifier judge a crisp outline that fits exactly, because it sees smaller features and occlusion."""
    match, _, edges, _ = scored.measured
    if edges is None or not matcher.appearances[match.example].crisp or edges["rms_residual"] > EXACT_SPREAD_PX:
        return scored
    log_odds = float(edges["log_odds"])
    if edges["visible"] < EXACT_VISIBLE_SHARE:
        return scored._replace(acceptance=max(scored.acceptance, log_odds)) if log_odds > 0 else scored
    if log_odds > 0:
        return scored
    return scored._replace(ranking=scored.ranking + log_odds, acceptance=min(scored.acceptance, log_odds))


def claims_by_place(matcher: AppearanceMatcher, scored: Sequence[Scored]) -> list[list[Claim]]:
    """Group matches by greedy non-maximum suppression. Return the claims of each object, best first."""
    scored = sorted(scored, key=lambda each: -each.ranking)
    matches = [each.measured.match for each in scored]
    centroids = [match.pose.centroid for match in matches]
    reach = max(map(matcher.reach_of, matches), default=0.0)
    places: dict[int, list[Claim]] = {}  # These are by the number of their best match.
    for number, near in enumerate(neighbour_lists(centroids, reach, centroids)):
        match = matches[number]
        best = next((other for other in near if other in places and matcher.overlap(matches[other], match)), number)
        claims = places.setdefault(best, [])
        if same := next((each for each in claims if matcher.agree(match, each[0].measured.match)), None):
            same.append(scored[number])
        else:
            claims.append([scored[number]])
    return list(places.values())


def _decided(search: Search, matcher: AppearanceMatcher, claims: list[Claim]) -> tuple[np.void, bool]:
    """Return the hypothesis of an object's best claim, with its log-odds and rival, and whether it may be named."""
    (_, acceptance, (match, hypothesis, _, _)), rankings = claims[0][0], [claim[0].ranking for claim in claims]
    ambiguous = any(each > rankings[0] - AMBIGUOUS_LOG_ODDS for each in rankings[1:])
    hypothesis["log_odds"], hypothesis["rival_odds"] = log_odds_of_first(acceptance, rankings), 0
    if ambiguous:
        hypothesis["rival"] = matcher.owners[claims[1][0].measured.match.example] + 1
    elif not matcher.appearances[match.example].crisp or hypothesis["rival"] != hypothesis["model"] + 1:
        hypothesis["rival"] = 0  # Only crisp edges that fit at a second angle know better than the appearance.
    threshold = float(search.bank.models["min_confidence"][hypothesis["model"]]) or search.options.min_confidence
    # An ambiguous part is reported when it surely is one of its claims.
    return hypothesis, bool((acceptance if ambiguous else hypothesis["log_odds"]) >= log_odds_of(threshold))


def log_odds_of_first(acceptance: float, rankings: list[float]) -> float:
    """Return the log-odds that an object is a taught part, and that its first claim is right."""
    others = sum(math.exp(each - rankings[0]) for each in rankings[1:])
    return -math.log(others + (1 + others) * math.exp(-acceptance))


def _contest(search: Search, by_edges: Table, winners: Table) -> tuple[Flags, Flags]:
    """Return which edge hypotheses stay and which winners go, where both claim one object."""
    radii, other_radii = (
        search.bank.models["radius"][each["model"]] * abs(each["rotation"]) for each in (by_edges, winners)
    )
    own, other = pairs_within(by_edges["position"], SAME_OBJECT_RADII * radii, winners["position"])
    contested = abs(by_edges["position"][own] - winners["position"][other]) < SAME_OBJECT_RADII * other_radii[other]
    edges_win = by_edges["log_odds"][own] >= winners["log_odds"][other]
    kept = ~np.isin(np.arange(len(by_edges)), own[contested & ~edges_win])
    return kept, np.isin(np.arange(len(winners)), other[contested & edges_win])


def unknown_after_appearance(search: Search, matcher: AppearanceMatcher, labels: Sequence[str]) -> tuple[Unknown, ...]:
    """Return the objects that no part accounts for: doubtful matches, refused edge hypotheses and unknown objects."""
    accepted = search.accepted.hypotheses
    decided = unknown_objects_of(search, labels, concatenate_tables(*search.parts))
    others = search.unknown + unknown_objects_of(search, labels, accepted[matcher.judges(accepted)])
    reach = max((math.hypot(*each.box[2:]) for each in decided), default=0.0)
    near = neighbour_lists([box_centre(each.box) for each in others], reach, [box_centre(each.box) for each in decided])
    pairs = zip(others, near, strict=True)
    left = (each for each, rows in pairs if not any(_covers(decided[row].box, each.box) for row in rows))
    return _merged([*decided[len(search.parts.named) :], *left])


def _merged(objects: list[Unknown]) -> tuple[Unknown, ...]:
    """Join the unknown objects of which one lies mostly in another. Several models may have matched pieces of one."""
    centres, reach = [box_centre(each.box) for each in objects], [math.hypot(*each.box[2:]) for each in objects]
    kept: dict[int, Unknown] = {}
    for number, (new, near) in enumerate(zip(objects, neighbour_lists(centres, reach, centres), strict=True)):
        overlapping = (k for k in near if k in kept and _covers(objects[k].box, new.box))
        earlier = kept.setdefault(first := next(overlapping, number), new)
        left, top = (min(each.box[k] for each in (earlier, new)) for k in (0, 1))
        right, bottom = (max(each.box[k] + each.box[k + 2] for each in (earlier, new)) for k in (0, 1))
        kept[first] = Unknown((left, top, right - left, bottom - top), earlier.similar)
    return tuple(kept.values())


def _covers(box: Box, other: Box) -> bool:
    """Return whether a box holds most of another."""
    width, height = (min(box[k] + box[k + 2], other[k] + other[k + 2]) - max(box[k], other[k]) for k in (0, 1))
    return max(width, 0) * max(height, 0) > MIN_COVERED_SHARE * other[2] * other[3]
