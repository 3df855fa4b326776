"""Matching the models with a frame by appearance, and measuring each match for the scorer.

Edges still give the exact pose wherever they agree with the appearance.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lineament.appearance.comparison import CropPose
from lineament.appearance.matcher import AppearanceMatcher, Candidate, Frame, Match
from lineament.appearance.objects import FoundObject, distinct_objects
from lineament.appearance.similarity import Similarity
from lineament.extract.crop_source import CropSource
from lineament.geometry.neighbours import neighbour_lists
from lineament.refine.hypotheses import HYPOTHESIS, Status
from lineament.refine.pose import refine_at_full_resolution
from lineament.runtime.arrays import Table
from lineament.runtime.parallel import start_task
from lineament.verify.cascade import measure_support
from lineament.verify.search import Search

MAX_OBJECTS = 2000  # A frame with more objects is searched in part, and its result is not complete.
MIN_HINT_SCORE = 0.45  # A rejected edge hypothesis with this score hints at an object that the detector has missed.
MAX_HINTS = 20  # At most this many are looked at.
SAME_POSE_SHARE = 0.15  # An edge pose belongs to a match when it moves no point farther than this share of the reach.
MIN_SHARE_IN_FRAME = 0.85  # A part with less of its area in the frame must have been found by its edges too.
MAX_REFINEMENT_SHARE = 0.12  # Edges may move a match's farthest point by this share of its reach.
MIN_REFINED_SHARE = 0.3  # At least this share of the model's points must then lie on edges.
MAX_RIGID_SKEW = 0.03  # A part with more skew is measured at the comparator's pose, and not at that of its edges.
OBJECT_MISFIT_UNIT = 0.25  # An object fits a match when its place, size and elongation differ by about this share.

MEASUREMENTS = (
    "comparator",  # These are the comparator's log-odds.
    "size_error",  # The measured size lies this share outside the model's range.
    "object_fit",  # This is 1 when the detector has found an object of exactly this place, size and elongation.
    "cosine",  # The embeddings of the model's crop and of the frame's have this cosine.
    *Similarity._fields,
)


class Measured(NamedTuple):
    """A match, with its hypothesis at the best pose that is known."""

    match: Match
    hypothesis: np.void
    by_edges: np.void | None  # This is the edge verifier's best hypothesis of the same model and pose.
    measurements: list[float]

    @property
    def object_fit(self) -> float:
        """How well the match fits a detected object, from 0 to 1."""
        return self.measurements[MEASUREMENTS.index("object_fit")]


class Detected(NamedTuple):
    """What the detector has found in a frame, and the candidates for that."""

    frame: Frame
    objects: list[FoundObject]
    candidates: list[Candidate]


def detect_objects(search: Search, matcher: AppearanceMatcher) -> Detected:
    """Find the objects of a frame, and propose models for them. This needs no edges, so any thread may run it early."""
    pyramid = search.pattern.pyramid
    frame = Frame(CropSource(pyramid.frame, pyramid.plane), search.colour if matcher.uses_colour else None)
    objects = matcher.objects(frame)
    return Detected(frame, objects, matcher.candidates(frame, objects[:MAX_OBJECTS]))


def measured_matches(search: Search, matcher: AppearanceMatcher, detected: Detected) -> list[Measured]:
    """Match the models with the frame's objects, and with the hypotheses that their edges have had accepted."""
    frame, accepted = detected.frame, search.accepted.hypotheses
    accepted = accepted[matcher.judges(accepted)]
    seeds = [matcher.candidates_at(hypothesis) for hypothesis in accepted]
    objects = distinct_objects(detected.objects + [matcher.object_of(own[0]) for own in seeds])
    objects += _undetected_objects(matcher, search.hypotheses, objects)
    search.complete &= len(objects) <= MAX_OBJECTS
    search.timer.lap("objects", len(objects))
    starts = [candidate for own in seeds for candidate in own] + detected.candidates
    starts += matcher.candidates(frame, objects[len(detected.objects) : MAX_OBJECTS])
    matches = [each for each in matcher.align(frame, starts, search.out_of_time) if matcher.allows(each)]
    # The comparator may lose an occluded silhouette that its edges have found.
    matches += matcher.compared(frame, _unmatched_silhouettes(matcher, [own[0] for own in seeds], matches))
    columns = (
        _refined_on_edges(search, matcher, matches),
        _at_same_pose(matcher, matches, accepted),
        _at_same_pose(matcher, matches, search.hypotheses),
        _object_fits(matcher, matches, detected.objects),
    )
    cosines, measured = start_task(partial(matcher.embedding_cosines, frame, matches)), []
    for number, (match, refined, verified, by_edges, object_fit) in enumerate(zip(matches, *columns, strict=True)):
        if verified is None and matcher.share_in_frame(frame, match) < MIN_SHARE_IN_FRAME:
            continue
        hypothesis, answer = (refined if verified is None else verified).copy(), match.comparison
        if verified is None or not matcher.appearances[match.example].crisp:
            hypothesis["visible"] = answer.visible  # A shiny part's edges are missing where nothing occludes it.
        if abs(match.pose.skew) <= MAX_RIGID_SKEW:
            match = match._replace(pose=matcher.candidate_at(hypothesis, match.example).pose)
        turned, similarity = matcher.at_best_angle(frame, match)
        if turned is not match:
            match = turned
            hypothesis["position"], hypothesis["rotation"] = matcher.centre_of(match), match.pose.rotation
        values = [answer.logit, match.size_error, object_fit, cosines()[number], *similarity]
        measured.append(Measured(match, hypothesis, by_edges, values))
    return measured


def _undetected_objects(matcher: AppearanceMatcher, hypotheses: Table, known: list[FoundObject]) -> list[FoundObject]:
    """Return objects for the best few rejected edge hypotheses that lie where no object is known."""
    rows = np.flatnonzero(matcher.judges(hypotheses) & (hypotheses["score"] > MIN_HINT_SCORE))
    objects: list[FoundObject] = []
    for row in rows[np.argsort(-hypotheses["score"][rows], kind="stable")][:MAX_HINTS].tolist():
        hint = matcher.object_of(matcher.candidates_at(hypotheses[row])[0])
        if all(abs(hint.centroid - each.centroid) > hint.radius for each in (*known, *objects)):
            objects.append(hint)
    return objects


def _unmatched_silhouettes(matcher: AppearanceMatcher, seeds: list[Candidate], matches: list[Match]) -> list[Candidate]:
    """Return the candidates of crisp models for which there is no match at about the same pose."""
    seeds = [each for each in seeds if matcher.appearances[each.example].crisp]
    radii = [SAME_POSE_SHARE * matcher.reach_of(each) for each in seeds]
    near = neighbour_lists([each.pose.centroid for each in seeds], radii, [each.pose.centroid for each in matches])
    return [
        seed
        for seed, rows in zip(seeds, near, strict=True)
        if not any(matcher.is_near(seed, matches[row], SAME_POSE_SHARE) for row in rows)
    ]


def _refined_on_edges(search: Search, matcher: AppearanceMatcher, matches: Sequence[Match]) -> Table:
    """Return a hypothesis for each match. It has the pose of the model's edges if those are near the match's."""
    rough = np.zeros(len(matches), HYPOTHESIS)
    rough["model"] = matcher.owners[[match.example for match in matches]]
    rough["position"] = [matcher.centre_of(match) for match in matches]
    rough["rotation"] = [match.pose.rotation for match in matches]
    rough["flipped"] = [match.pose.flipped for match in matches]
    rough["sign"] = [-1 if match.pose.inverted else 1 for match in matches]
    rough["status"] = Status.ACCEPTED.value
    refined = rough.copy()
    measure_support(search.bank, search.pattern.pyramid, refined, search.scratch)
    refine_at_full_resolution(search.bank, search.pattern.pyramid, refined, search.scratch)
    for row, match in enumerate(matches):
        kept_near = matcher.is_near(matcher.candidate_at(refined[row], match.example), match, MAX_REFINEMENT_SHARE)
        if not (kept_near and refined["visible"][row] > MIN_REFINED_SHARE):
            refined[row] = rough[row]
    return refined


def _at_same_pose(matcher: AppearanceMatcher, matches: Sequence[Match], hypotheses: Table) -> Iterator[np.void | None]:
    """Yield for each match the likeliest hypothesis of its model at about its pose, or None."""
    hypotheses = hypotheses.take(np.argsort(-hypotheses["log_odds"], kind="stable"))
    models, reaches = hypotheses["model"].tolist(), [matcher.reach_of(match) * SAME_POSE_SHARE for match in matches]
    near = neighbour_lists([matcher.centre_of(match) for match in matches], reaches, hypotheses["position"])
    for match, rows in zip(matches, near, strict=True):
        own = (hypotheses[row] for row in rows if models[row] == matcher.owners[match.example])
        poses = ((each, CropPose.of(each, matcher.appearances[match.example])) for each in own)
        yield next((each for each, pose in poses if matcher.distance(match.candidate, pose) < SAME_POSE_SHARE), None)


def _object_fits(matcher: AppearanceMatcher, matches: Sequence[Match], found: Sequence[FoundObject]) -> Iterator[float]:
    """Yield for each match how well the nearest detected object fits it, from 0 to 1."""
    expected = [matcher.object_of(Candidate(match.example, match.pose)) for match in matches]
    centroids, radii = [each.centroid for each in expected], [each.radius for each in expected]
    for own, rows in zip(expected, neighbour_lists(centroids, radii, [each.centroid for each in found]), strict=True):
        misfit = min((own.misfit(found[row]) for row in rows), default=math.inf)
        yield math.exp(-((misfit / OBJECT_MISFIT_UNIT) ** 2) / 2)
