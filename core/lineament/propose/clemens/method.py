"""`--method pose-array`, `grouping` and `verification`: the three algorithms, run for each model in turn."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineament.model.bank import ModelBank
from lineament.propose.clemens import grouping, pose_array, verification
from lineament.propose.clemens.features import Features
from lineament.propose.clemens.matches import Hypotheses, extend, initial_matches
from lineament.propose.clemens.variants import Variant, frame_features, variants_of
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Ints, Table, concatenate_tables
from lineament.runtime.stage_timer import StageTimer
from lineament.verify.search import Search, searched_models

# He keeps ten hypotheses for his one instance. Here their number grows with the frame, which may hold many.
MIN_HYPOTHESES, FEATURES_PER_HYPOTHESIS, HYPOTHESES_PER_INSTANCE = 10, 6, 16
GROUPED_PER_HYPOTHESIS = 12  # extended matches
MAX_SEEDS = 200_000  # initial matches of one view
MIN_MATCHES, FEW_FEATURES = 2, 24  # for a hypothesis; one is enough for a model with few features, such as a washer
VIEWS_AT_ONCE = 64  # whose hypotheses are judged together
PATIENCE, HYPOTHESES_PER_FAILURE = 12, 100  # failures in a row, and one more for each so many hypotheses


class FrameFeatures:
    """The features of one level of a frame."""

    def __init__(self, features: Features) -> None:
        self.features = features

    def room_for(self, model: Features) -> int:
        """How many hypotheses are kept. A frame has room for more instances of a model with few features."""
        each = min(max(len(model.table) // HYPOTHESES_PER_INSTANCE, 1), FEATURES_PER_HYPOTHESIS)
        return MIN_HYPOTHESES + len(self.features.table) // each

    @cached_property
    def grid(self) -> verification.Grid:
        return verification.grid_of(self.features)


class AlgorithmResult(NamedTuple):
    hypotheses: Hypotheses
    seed_ranks: Ints | None  # for each, the rank of the peak or extended match that it grew from


def _by_pose_array(model: Features, frame: FrameFeatures, matches: Ints, timer: StageTimer) -> AlgorithmResult:
    array = pose_array.fill(model, frame.features, matches)
    timer.lap("voting", len(matches))
    peaks = pose_array.climb(array, frame.room_for(model), _least_matches(model))
    timer.lap("peaks", len(peaks))
    hypotheses = pose_array.extend_peaks(model, frame.features, matches, peaks, array.side)
    timer.lap("extension", len(peaks))
    return AlgorithmResult(hypotheses, np.arange(len(peaks)))


def _by_grouping(model: Features, frame: FrameFeatures, matches: Ints, timer: StageTimer) -> AlgorithmResult:
    extended = extend(model, frame.features, matches)
    timer.lap("extension", len(matches))
    groups = grouping.group(model, frame.features, extended, GROUPED_PER_HYPOTHESIS * frame.room_for(model))
    timer.lap("grouping", len(groups.poses))
    return AlgorithmResult(groups, None)


def _by_verification(model: Features, frame: FrameFeatures, matches: Ints, timer: StageTimer) -> AlgorithmResult:
    extended = extend(model, frame.features, matches)
    timer.lap("extension", len(matches))
    hypotheses, ranks = verification.verify(model, frame.features, frame.grid, extended, frame.room_for(model))
    timer.lap("prediction", len(ranks))
    return AlgorithmResult(hypotheses, ranks)


ALGORITHMS: Mapping[str, Callable[[Features, FrameFeatures, Ints, StageTimer], AlgorithmResult]] = {
    "pose-array": _by_pose_array,
    "grouping": _by_grouping,
    "verification": _by_verification,
}


def _least_matches(model: Features) -> int:
    return MIN_MATCHES if len(model.table) > FEW_FEATURES else 1


class ClemensProposer:
    """The views of a set of models, each made when it is first searched for."""

    def __init__(self, bank: ModelBank, live: Flags, earlier: ClemensProposer | None = None) -> None:
        self._bank, self._live = bank, live
        kept = earlier._views.copy() if earlier else {}  # a copy, for a search may be adding to it
        self._views: dict[int, list[Variant]] = {number: views for number, views in kept.items() if live[number]}

    def variants(self, number: int) -> list[Variant]:
        if number not in self._views:  # two threads may both make them, to the same effect
            self._views[number] = variants_of(self._bank, number)
        return self._views[number]

    def propose(self, search: Search, algorithm: str) -> None:
        sceneries: dict[int, FrameFeatures] = {}
        waiting: list[Table] = []
        numbers = np.flatnonzero(searched_models(self._live, search)).tolist()
        for number in numbers:
            for view in self.variants(number):
                if search.out_of_time():
                    return
                if view.level not in sceneries:
                    features, whole = frame_features(search.pattern, view.level)
                    sceneries[view.level], search.complete = FrameFeatures(features), search.complete and whole
                    search.timer.lap("features", len(features.table))
                waiting.append(self._proposals(number, view, sceneries[view.level], algorithm, search))
            if len(waiting) >= (1 if number == numbers[-1] else VIEWS_AT_ONCE):
                proposals = concatenate_tables(*waiting)
                search.verify(proposals, 1, PATIENCE + len(proposals) // HYPOTHESES_PER_FAILURE)
                waiting.clear()

    def _proposals(self, number: int, view: Variant, frame: FrameFeatures, algorithm: str, search: Search) -> Table:
        matches = initial_matches(view.features.table, frame.features.table, self._bank.models[number, None], MAX_SEEDS)
        search.complete &= len(matches) < MAX_SEEDS
        search.timer.lap("matches", len(matches))
        hypotheses = ALGORITHMS[algorithm](view.features, frame, matches, search.timer).hypotheses
        poses = hypotheses.best(frame.room_for(view.features), _least_matches(view.features)).poses
        proposals = np.zeros(len(poses), PROPOSAL)
        proposals["model"], proposals["flipped"], proposals["votes"] = number, view.flipped, poses["count"]
        proposals["position"], proposals["rotation"] = (
            poses["position"] * (1 << view.level),
            poses["rotation"] * view.scale,
        )
        return proposals
