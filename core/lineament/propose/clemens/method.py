"""`--method pose-array`, `grouping` and `verification`: the three algorithms, run for each model in turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineament.model.bank import Bank
from lineament.propose.clemens import grouping, pose_array, verification
from lineament.propose.clemens.features import Features
from lineament.propose.clemens.matches import Hypotheses, extend, initial_matches
from lineament.propose.clemens.variants import View, frame_features, views_of
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Ints, Table, joined
from lineament.runtime.stage_timer import Clock
from lineament.verify.search import Search, searched

# He keeps ten hypotheses for his one instance. Here their number grows with the frame, which may hold many.
LEAST_HYPOTHESES, FEATURES_A_HYPOTHESIS, HYPOTHESES_AN_INSTANCE = 10, 6, 16
GROUPED_A_HYPOTHESIS = 12  # extended matches
MOST_SEEDS = 200_000  # initial matches of one view
LEAST_MATCHES, FEW_FEATURES = 2, 24  # for a hypothesis; one is enough for a model with few features, such as a washer
VIEWS_AT_ONCE = 64  # whose hypotheses are judged together
PATIENCE, HYPOTHESES_A_FAILURE = 12, 100  # failures in a row, and one more for each so many hypotheses


class Scenery:
    """The features of one level of a frame."""

    def __init__(self, features: Features) -> None:
        self.features = features

    def room_for(self, model: Features) -> int:
        """How many hypotheses are kept. A frame has room for more instances of a model with few features."""
        each = min(max(len(model.table) // HYPOTHESES_AN_INSTANCE, 1), FEATURES_A_HYPOTHESIS)
        return LEAST_HYPOTHESES + len(self.features.table) // each

    @cached_property
    def grid(self) -> verification.Grid:
        return verification.grid_of(self.features)


class Outcome(NamedTuple):
    hypotheses: Hypotheses
    seed_ranks: Ints | None  # for each, the rank of the peak or extended match that it grew from


def _by_pose_array(model: Features, frame: Scenery, matches: Ints, clock: Clock) -> Outcome:
    array = pose_array.fill(model, frame.features, matches)
    clock.lap("voting", len(matches))
    peaks = pose_array.climb(array, frame.room_for(model), _least_matches(model))
    clock.lap("peaks", len(peaks))
    hypotheses = pose_array.extend_peaks(model, frame.features, matches, peaks, array.side)
    clock.lap("extension", len(peaks))
    return Outcome(hypotheses, np.arange(len(peaks)))


def _by_grouping(model: Features, frame: Scenery, matches: Ints, clock: Clock) -> Outcome:
    extended = extend(model, frame.features, matches)
    clock.lap("extension", len(matches))
    groups = grouping.group(model, frame.features, extended, GROUPED_A_HYPOTHESIS * frame.room_for(model))
    clock.lap("grouping", len(groups.poses))
    return Outcome(groups, None)


def _by_verification(model: Features, frame: Scenery, matches: Ints, clock: Clock) -> Outcome:
    extended = extend(model, frame.features, matches)
    clock.lap("extension", len(matches))
    hypotheses, ranks = verification.verify(model, frame.features, frame.grid, extended, frame.room_for(model))
    clock.lap("prediction", len(ranks))
    return Outcome(hypotheses, ranks)


ALGORITHMS: Mapping[str, Callable[[Features, Scenery, Ints, Clock], Outcome]] = {
    "pose-array": _by_pose_array,
    "grouping": _by_grouping,
    "verification": _by_verification,
}


def _least_matches(model: Features) -> int:
    return LEAST_MATCHES if len(model.table) > FEW_FEATURES else 1


class Gallery:
    """The views of a set of models, each made when it is first searched for."""

    def __init__(self, bank: Bank, live: Flags, earlier: Gallery | None = None) -> None:
        self._bank, self._live = bank, live
        kept = earlier._views.copy() if earlier else {}  # a copy, for a search may be adding to it
        self._views: dict[int, list[View]] = {number: views for number, views in kept.items() if live[number]}

    def views(self, number: int) -> list[View]:
        if number not in self._views:  # two threads may both make them, to the same effect
            self._views[number] = views_of(self._bank, number)
        return self._views[number]

    def propose(self, search: Search, algorithm: str) -> None:
        sceneries: dict[int, Scenery] = {}
        waiting: list[Table] = []
        numbers = np.flatnonzero(searched(self._live, search)).tolist()
        for number in numbers:
            for view in self.views(number):
                if search.out_of_time():
                    return
                if view.level not in sceneries:
                    features, whole = frame_features(search.pattern, view.level)
                    sceneries[view.level], search.complete = Scenery(features), search.complete and whole
                    search.clock.lap("features", len(features.table))
                waiting.append(self._proposals(number, view, sceneries[view.level], algorithm, search))
            if len(waiting) >= (1 if number == numbers[-1] else VIEWS_AT_ONCE):
                proposals = joined(*waiting)
                search.verify(proposals, 1, PATIENCE + len(proposals) // HYPOTHESES_A_FAILURE)
                waiting.clear()

    def _proposals(self, number: int, view: View, frame: Scenery, algorithm: str, search: Search) -> Table:
        matches = initial_matches(
            view.features.table, frame.features.table, self._bank.models[number, None], MOST_SEEDS
        )
        search.complete &= len(matches) < MOST_SEEDS
        search.clock.lap("matches", len(matches))
        hypotheses = ALGORITHMS[algorithm](view.features, frame, matches, search.clock).hypotheses
        poses = hypotheses.best(frame.room_for(view.features), _least_matches(view.features)).poses
        proposals = np.zeros(len(poses), PROPOSAL)
        proposals["model"], proposals["flipped"], proposals["votes"] = number, view.flipped, poses["count"]
        proposals["at"], proposals["turn"] = poses["at"] * (1 << view.level), poses["turn"] * view.scale
        return proposals
