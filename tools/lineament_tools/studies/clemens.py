"""Clemens's experiment (his section 3.10): four models, each looked for in piles that also hold other parts."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import cv2
import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.errors import LineamentError
from lineament.extract.border import border_pixels
from lineament.extract.line_pattern import LinePattern
from lineament.extract.pyramid import build_pyramid
from lineament.learn.learn import learn
from lineament.model.bank import ModelBank, pack_models
from lineament.propose.clemens.features import FeatureKind, Features
from lineament.propose.clemens.matches import ROTATION_AGREEMENT_COS, initial_matches
from lineament.propose.clemens.method import ALGORITHMS, MAX_INITIAL_MATCHES, AlgorithmResult, FrameFeatures
from lineament.propose.clemens.variants import Variant, frame_features, variants_of
from lineament.runtime.arrays import Flags, Grey, Ints
from lineament.runtime.stage_timer import StageTimer
from lineament_tools import simulation
from lineament_tools.terminal import console

MODELS = 4  # Each pile holds this many taught parts.
OTHER_PARTS = 3  # Each pile holds this many untaught parts, one of which is a decoy.
DECOY_STRETCH = 1.15  # The decoy is the first model, stretched along its x axis by this factor.
OTHER_SIZE_RADII = 1.6  # The remaining untaught parts are this many radii of the largest model across.
MIN_VISIBLE = 0.2  # At least this share of each part's outline is visible.
PART_GREYS = (10.0, 150.0)  # Each part has its own grey level in this range, so that its edges show on other parts.
FRAME_RADII = (7, 6)  # The frame's width and height are this many radii of the largest model.
MAX_MATCH_ERROR_PX = 2.5  # The true pose puts a correct match's features this close, on the model's pyramid level.
MAX_SPECK_POINTS = 8  # A contour of at most this many pixels is a speck, and not an outline.


@dataclass(frozen=True, slots=True)
class Outcome:
    """One algorithm's outcome in one trial."""

    correct: bool  # This is true if most matches of the best hypothesis are correct.
    used: Ints  # This counts the correct matches of that hypothesis, by kind of feature.
    confidence: float  # This is its number of matches divided by that of the best wrong hypothesis.
    seed_rank: int | None  # This is the rank, from 1, of the initial match from which it grew.
    seconds: dict[str, float]


@dataclass(frozen=True, slots=True)
class Trial:
    """The search for one model in one pile."""

    visible: float
    counts: dict[str, Ints]  # Each array counts features or matches by kind of feature.
    seconds: dict[str, float]
    outcomes: dict[str, Outcome]


def silhouette_part(name: str, picture: Grey, symmetry: int) -> simulation.Part:
    """Return the shape in a picture of two intensities as a part that can be placed in piles."""
    light = cv2.threshold(picture, 0, 1, cv2.THRESH_OTSU)[1]
    material = 1 - light if border_pixels(light).mean() > 0.5 else light
    shape: BaseGeometry = shapely.Polygon()
    for ring in cv2.findContours(material, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(ring) > MAX_SPECK_POINTS:  # Averaging removes the pixel staircase.
            smooth = np.mean([np.roll(ring[:, 0], shift, 0) for shift in (-1, 0, 0, 1)], axis=0)
            shape = shapely.symmetric_difference(shape, shapely.Polygon(smooth).buffer(0))
    return simulation.Part.centred(name, shape, symmetry)


def run_trials(parts: Sequence[simulation.Part], piles: int, seed: int) -> list[Trial]:
    """Search random piles for the first four parts, with each of the three algorithms."""
    if not parts:
        raise LineamentError("the study needs a model that shows a part of one intensity on a plain background")
    parts = parts[:MODELS]
    radius = max(part.radius for part in parts)
    decoy = simulation.Part.centred("decoy", affinity.scale(parts[0].shape, DECOY_STRETCH))
    others = [decoy, *simulation.parts(OTHER_PARTS - 1, seed, OTHER_SIZE_RADII * radius, first=10**6)]
    bank = pack_models(learn(part.name, simulation.teach_picture(part)) for part in parts)
    size = round(FRAME_RADII[0] * radius), round(FRAME_RADII[1] * radius)
    rng = np.random.default_rng(seed)
    trials: list[Trial] = []
    for number in console.progress(range(piles), piles, "Searching", "piles"):
        dropped = [[*parts, *others][k] for k in rng.permutation(len(parts) + OTHER_PARTS)]
        scene = simulation.pile(dropped, size, seed=int(rng.integers(1 << 30)), min_visible=MIN_VISIBLE)
        greys = rng.permutation(np.linspace(*PART_GREYS, len(dropped))).tolist()
        scene = simulation.scene_of(
            [replace(one, intensity=greys[one.track]) for one in scene.truth], size, seed=number
        )
        if number == 0:
            list(_trials_in_pile(bank, parts, scene))  # This loads the kernels, which must not be timed.
        trials += _trials_in_pile(bank, parts, scene)
    if not trials:
        raise LineamentError("no model found room in a pile")
    return trials


def _trials_in_pile(bank: ModelBank, parts: Sequence[simulation.Part], scene: simulation.Scene) -> Iterator[Trial]:
    """Yield a trial for each of the models that lies in the scene."""
    numbers = {id(part): number for number, part in enumerate(parts)}
    for layer, placed in enumerate(scene.truth):
        if (number := numbers.get(id(placed.part))) is None:
            continue
        header = bank.models[number]
        start = perf_counter()
        variant = variants_of(bank, number)[0]
        seconds = {"model features": perf_counter() - start}
        timer = StageTimer()
        frame = FrameFeatures(
            frame_features(LinePattern(build_pyramid(scene.image), float(header["threshold"])), variant.level)[0]
        )
        timer.lap("frame features")
        matches = initial_matches(
            variant.features.table, frame.features.table, bank.models[number, None], MAX_INITIAL_MATCHES
        )
        timer.lap("initial matches")
        seconds |= {name: stage.seconds for name, stage in timer.stages().items()}
        rotation = cmath.rect(1, -math.radians(placed.pose.angle))
        centre = (complex(placed.pose.x, placed.pose.y) - rotation * complex(header["origin"])) / (1 << variant.level)
        truth = _GroundTruth(variant, frame.features, centre, rotation, int(header["symmetry"]))
        outcomes = {}
        for name, algorithm in ALGORITHMS.items():
            timer = StageTimer()
            outcome = algorithm(variant.features, frame, matches, timer)
            outcomes[name] = truth.score(outcome, {name: stage.seconds for name, stage in timer.stages().items()})
        positions = (centre + rotation * variant.features.table["position"]) * (1 << variant.level)
        occluders = shapely.union_all([one.shape for one in scene.truth[layer + 1 :]])
        rows, columns = scene.image.shape
        visible = shapely.contains_xy(
            shapely.box(0, 0, columns - 1, rows - 1).difference(occluders), positions.real, positions.imag
        )
        yield Trial(placed.visible, truth.counts(matches, visible), seconds, outcomes)


class _GroundTruth:
    """The true pose of a model in a frame, which tells which feature matches are correct."""

    def __init__(self, variant: Variant, frame: Features, centre: complex, rotation: complex, symmetry: int) -> None:
        self._model = variant.features.table
        self._frame = frame.table
        self._taught = variant.features.table["first"] < variant.first_inverted_point
        self._centre = centre
        self._rotation = rotation
        self._symmetry = symmetry

    def _correct(self, rotation: complex) -> Flags:
        """Flag the correct pairs of model and frame features, for the symmetric true pose nearest to `rotation`."""
        if self._symmetry:
            period = 2 * math.pi / self._symmetry
            rotation = self._rotation * cmath.rect(1, period * round(cmath.phase(rotation / self._rotation) / period))
        model, image = self._model[:, None], self._frame
        near = abs(self._centre + rotation * model["position"] - image["position"]) < MAX_MATCH_ERROR_PX
        parallel = (rotation * model["heading"] * image["heading"].conj()).real > ROTATION_AGREEMENT_COS
        return np.asarray(near & parallel & (model["kind"] == image["kind"]))

    def _by_kind(self, features: Flags | Ints | slice) -> Ints:
        """Count the selected model features by kind."""
        return np.bincount(self._model["kind"][features], minlength=len(FeatureKind))

    def counts(self, matches: Ints, visible: Flags) -> dict[str, Ints]:
        """Return the counts of features and matches for Clemens's table 3.1."""
        correct = self._correct(self._rotation) & visible[:, None]
        model = self._by_kind(slice(None))
        frame = np.bincount(self._frame["kind"], minlength=len(FeatureKind))
        return {
            "frame": frame,
            "model": model,
            "visible": self._by_kind(visible & self._taught),
            "possible": frame * model,
            "correct": self._by_kind(np.flatnonzero(correct.any(1))),
            "initial": self._by_kind(matches[:, 0]),
            "correct initial": self._by_kind(np.unique(matches[correct[matches[:, 0], matches[:, 1]], 0])),
        }

    def score(self, outcome: AlgorithmResult, seconds: dict[str, float]) -> Outcome:
        """Compare an algorithm's hypotheses with the truth, in order of their number of matches."""
        poses, mappings = outcome.hypotheses
        first: tuple[int, Flags] | None = None
        best_wrong_count = 1
        for number in np.argsort(-poses["count"], kind="stable").tolist():
            mapping = mappings[number]
            correct_matches = (mapping >= 0) & self._correct(poses["rotation"][number])[
                np.arange(len(mapping)), mapping
            ]
            if 2 * correct_matches.sum() <= poses["count"][number]:
                best_wrong_count = int(poses["count"][number])
                break
            first = first or (number, correct_matches)
        if first is None:
            return Outcome(False, np.zeros(len(FeatureKind), int), 0.0, None, seconds)
        rank = None if outcome.seed_ranks is None else int(outcome.seed_ranks[first[0]]) + 1
        return Outcome(True, self._by_kind(first[1]), float(poses["count"][first[0]] / best_wrong_count), rank, seconds)
