"""Runs one of the three algorithms for each model in turn: `--method pose-array`, `grouping` or `verification`."""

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
from lineament.verify.search import Search

# The thesis keeps ten hypotheses for its one instance. Here their number grows with the frame, which may hold many.
MIN_HYPOTHESES = 10  # At least this many hypotheses are kept for each variant.
FEATURES_PER_HYPOTHESIS = 6  # One more is kept for each so many features of the frame.
HYPOTHESES_PER_INSTANCE = 16  # A model with few features gets more, to keep about this many for each instance.
GROUPED_PER_HYPOTHESIS = 12  # The grouping algorithm takes this many extended matches for each kept hypothesis.
MAX_INITIAL_MATCHES = 200_000  # One variant gets at most this many initial matches.
MIN_MATCHES = 2  # A hypothesis needs this many matches.
FEW_FEATURES = 24  # One match is enough for a model with no more features than this, such as a washer.
VARIANTS_PER_BATCH = 64  # The proposals of this many variants are verified together.
FAILURE_BUDGET = 12  # The verification of a batch stops after this many failures in a row.
HYPOTHESES_PER_FAILURE = 100  # One more failure is allowed for each so many proposals in the batch.


class FrameFeatures:
    """The features of one level of a frame."""

    def __init__(self, features: Features) -> None:
        self.features = features

    def max_hypotheses(self, model: Features) -> int:
        """Return how many hypotheses to keep. A frame can hold more instances of a model with few features."""
        features_per_hypothesis = min(max(len(model.table) // HYPOTHESES_PER_INSTANCE, 1), FEATURES_PER_HYPOTHESIS)
        return MIN_HYPOTHESES + len(self.features.table) // features_per_hypothesis

    @cached_property
    def grid(self) -> verification.FeatureGrid:
        """The features sorted into grid cells, which only the verification algorithm needs."""
        return verification.grid_of(self.features)


class AlgorithmResult(NamedTuple):
    """The hypotheses that an algorithm found for one variant of a model."""

    hypotheses: Hypotheses
    seed_ranks: Ints | None  # Each is the rank of the peak or extended match that a hypothesis grew from.


def _by_pose_array(model: Features, frame: FrameFeatures, matches: Ints, timer: StageTimer) -> AlgorithmResult:
    """Let the matches vote in the pose array, and extend its peaks."""
    array = pose_array.fill(model, frame.features, matches)
    timer.lap("voting", len(matches))
    peaks = pose_array.climb(array, frame.max_hypotheses(model), _min_matches(model))
    timer.lap("peaks", len(peaks))
    hypotheses = pose_array.extend_peaks(model, frame.features, matches, peaks, array.bucket_px)
    timer.lap("extension", len(peaks))
    return AlgorithmResult(hypotheses, np.arange(len(peaks)))


def _by_grouping(model: Features, frame: FrameFeatures, matches: Ints, timer: StageTimer) -> AlgorithmResult:
    """Extend the matches, and group those that imply the same pose."""
    extended = extend(model, frame.features, matches)
    timer.lap("extension", len(matches))
    groups = grouping.group(model, frame.features, extended, GROUPED_PER_HYPOTHESIS * frame.max_hypotheses(model))
    timer.lap("grouping", len(groups.poses))
    return AlgorithmResult(groups, None)


def _by_verification(model: Features, frame: FrameFeatures, matches: Ints, timer: StageTimer) -> AlgorithmResult:
    """Extend the matches, and look for the other features that each long one predicts."""
    extended = extend(model, frame.features, matches)
    timer.lap("extension", len(matches))
    hypotheses, ranks = verification.verify(model, frame.features, frame.grid, extended, frame.max_hypotheses(model))
    timer.lap("prediction", len(ranks))
    return AlgorithmResult(hypotheses, ranks)


ALGORITHMS: Mapping[str, Callable[[Features, FrameFeatures, Ints, StageTimer], AlgorithmResult]] = {
    "pose-array": _by_pose_array,
    "grouping": _by_grouping,
    "verification": _by_verification,
}


def _min_matches(model: Features) -> int:
    """Return how many matches a hypothesis of this model needs."""
    return MIN_MATCHES if len(model.table) > FEW_FEATURES else 1


class ClemensProposer:
    """Proposes by Clemens's algorithms. It computes a model's variants when the model is first searched for."""

    def __init__(self, bank: ModelBank, live: Flags, earlier: ClemensProposer | None) -> None:
        self._bank, self._live = bank, live
        kept = earlier._variants.copy() if earlier else {}  # A running search may still be adding to it.
        self._variants: dict[int, list[Variant]] = {
            number: variants for number, variants in kept.items() if live[number]
        }

    def variants(self, number: int) -> list[Variant]:
        """Return the cached variants of a model."""
        if number not in self._variants:  # Two threads may both compute them, with the same result.
            self._variants[number] = variants_of(self._bank, number)
        return self._variants[number]

    def propose(self, search: Search, algorithm: str) -> None:
        """Run the named algorithm for every model, and have the search verify the proposals in batches."""
        frame_by_level: dict[int, FrameFeatures] = {}
        batch: list[Table] = []
        numbers = np.flatnonzero(self._live).tolist()
        for number in numbers:
            for variant in self.variants(number):
                if search.out_of_time():
                    return
                if variant.level not in frame_by_level:
                    features, complete = frame_features(search.pattern, variant.level)
                    frame_by_level[variant.level] = FrameFeatures(features)
                    search.complete &= complete
                    search.timer.lap("features", len(features.table))
                batch.append(self._proposals(number, variant, frame_by_level[variant.level], algorithm, search))
            if len(batch) >= (1 if number == numbers[-1] else VARIANTS_PER_BATCH):
                proposals = concatenate_tables(*batch)
                search.verify(proposals, FAILURE_BUDGET + len(proposals) // HYPOTHESES_PER_FAILURE)
                batch.clear()

    def _proposals(self, number: int, variant: Variant, frame: FrameFeatures, algorithm: str, search: Search) -> Table:
        """Return the best hypotheses of one variant of a model as proposals, in full-resolution pixels."""
        matches = initial_matches(
            variant.features.table, frame.features.table, self._bank.models[number, None], MAX_INITIAL_MATCHES
        )
        search.complete &= len(matches) < MAX_INITIAL_MATCHES
        search.timer.lap("matches", len(matches))
        hypotheses = ALGORITHMS[algorithm](variant.features, frame, matches, search.timer).hypotheses
        poses = hypotheses.best(frame.max_hypotheses(variant.features), _min_matches(variant.features)).poses
        proposals = np.zeros(len(poses), PROPOSAL)
        proposals["model"] = number
        proposals["flipped"] = variant.flipped
        proposals["votes"] = poses["count"]
        proposals["position"] = poses["position"] * (1 << variant.level)
        proposals["rotation"] = poses["rotation"] * variant.scale
        return proposals
