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
from lineament.propose.clemens.features import Features, Kind
from lineament.propose.clemens.matches import TURN_COS, initial_matches
from lineament.propose.clemens.method import ALGORITHMS, MAX_SEEDS, AlgorithmResult, FrameFeatures
from lineament.propose.clemens.variants import Variant, frame_features, variants_of
from lineament.runtime.arrays import Flags, Grey, Ints
from lineament.runtime.stage_timer import StageTimer
from lineament_tools import simulation
from lineament_tools.terminal import console

MODELS, OTHERS = 4, 3  # in each pile; one of the others is a decoy
DECOY_STRETCH = 1.15  # of the first model, along its x axis
OTHERS_SIZE = 1.6  # across, in radii of the largest model
MIN_VISIBLE = 0.2
TONES = (10.0, 150.0)  # each part has its own grey, so that an uncovered edge can be seen
FRAME_RADII = (7, 6)  # of the largest part
CORRECT_PX = 2.5  # of the level: a match is correct when the true pose puts its features this near each other
SPECK_POINTS = 8  # a ring of so few pixels is no outline


@dataclass(frozen=True, slots=True)
class Answer:
    """What one algorithm made of one trial."""

    correct: bool  # its best hypothesis holds mostly correct matches
    used: Ints  # of those, by kind
    confidence: float  # its matches over those of the best wrong hypothesis
    seed_rank: int | None
    seconds: dict[str, float]


@dataclass(frozen=True, slots=True)
class Trial:
    """One model in one pile."""

    visible: float
    counts: dict[str, Ints]  # by kind
    seconds: dict[str, float]
    answers: dict[str, Answer]


def silhouette_part(name: str, picture: Grey, symmetry: int) -> simulation.Part:
    """The shape that a picture of two tones shows, so that it can be laid in piles."""
    light = cv2.threshold(picture, 0, 1, cv2.THRESH_OTSU)[1]
    material = 1 - light if border_pixels(light).mean() > 0.5 else light
    shape: BaseGeometry = shapely.Polygon()
    for ring in cv2.findContours(material, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(ring) > SPECK_POINTS:  # the staircase of pixels is smoothed away
            smooth = np.mean([np.roll(ring[:, 0], shift, 0) for shift in (-1, 0, 0, 1)], axis=0)
            shape = shapely.symmetric_difference(shape, shapely.Polygon(smooth).buffer(0))
    return simulation.Part.centred(name, shape, symmetry)


def run_trials(parts: Sequence[simulation.Part], piles: int, seed: int) -> list[Trial]:
    """The first four parts are the models."""
    if not parts:
        raise LineamentError("the study needs a model that shows a part in one flat tone on another")
    parts, radius = parts[:MODELS], max(part.radius for part in parts[:MODELS])
    decoy = simulation.Part.centred("decoy", affinity.scale(parts[0].shape, DECOY_STRETCH))
    others = [decoy, *simulation.parts(OTHERS - 1, seed, OTHERS_SIZE * radius, first=10**6)]
    bank = pack_models(learn(part.name, simulation.teach_picture(part)) for part in parts)
    size, rng = (round(FRAME_RADII[0] * radius), round(FRAME_RADII[1] * radius)), np.random.default_rng(seed)
    trials: list[Trial] = []
    for number in console.progress(range(piles), piles, "Searching", "piles"):
        dropped = [[*parts, *others][k] for k in rng.permutation(len(parts) + OTHERS)]
        scene = simulation.pile(dropped, size, seed=int(rng.integers(1 << 30)), least_visible=MIN_VISIBLE)
        tones = rng.permutation(np.linspace(*TONES, len(dropped))).tolist()
        scene = simulation.scene_of([replace(one, tone=tones[one.track]) for one in scene.truth], size, seed=number)
        if number == 0:
            list(_trials(bank, parts, scene))  # loads the kernels, which is not to be timed
        trials += _trials(bank, parts, scene)
    if not trials:
        raise LineamentError("no model found room in a pile")
    return trials


def _trials(bank: ModelBank, parts: Sequence[simulation.Part], scene: simulation.Scene) -> Iterator[Trial]:
    numbers = {id(part): number for number, part in enumerate(parts)}
    for height, placed in enumerate(scene.truth):
        if (number := numbers.get(id(placed.part))) is None:
            continue
        header, start = bank.models[number], perf_counter()
        view = variants_of(bank, number)[0]
        seconds, clock = {"model features": perf_counter() - start}, StageTimer()
        frame = FrameFeatures(
            frame_features(LinePattern(build_pyramid(scene.image), float(header["threshold"])), view.level)[0]
        )
        clock.lap("frame features")
        matches = initial_matches(view.features.table, frame.features.table, bank.models[number, None], MAX_SEEDS)
        clock.lap("initial matches")
        seconds |= {name: stage.seconds for name, stage in clock.stages().items()}
        turn = cmath.rect(1, -math.radians(placed.pose.angle))
        centre = (complex(placed.pose.x, placed.pose.y) - turn * complex(header["origin"])) / (1 << view.level)
        truth = _Truth(view, frame.features, centre, turn, int(header["symmetry"]))
        answers = {}
        for name, algorithm in ALGORITHMS.items():
            clock = StageTimer()
            outcome = algorithm(view.features, frame, matches, clock)
            answers[name] = truth.judged(outcome, {name: stage.seconds for name, stage in clock.stages().items()})
        places = (centre + turn * view.features.table["position"]) * (1 << view.level)
        covers = shapely.union_all([one.shape for one in scene.truth[height + 1 :]])
        rows, columns = scene.image.shape
        seen = shapely.contains_xy(
            shapely.box(0, 0, columns - 1, rows - 1).difference(covers), places.real, places.imag
        )
        yield Trial(placed.visible, truth.counts(matches, seen), seconds, answers)


class _Truth:
    """Which matches between a model's features and a frame's are correct."""

    def __init__(self, view: Variant, frame: Features, centre: complex, turn: complex, symmetry: int) -> None:
        self._model, self._frame = view.features.table, frame.table
        self._taught = view.features.table["first"] < view.taught
        self._centre, self._turn, self._symmetry = centre, turn, symmetry

    def _correct(self, turn: complex) -> Flags:
        """By model feature and frame feature, for the one of the symmetric true poses that is nearest to a turn."""
        if self._symmetry:
            period = 2 * math.pi / self._symmetry
            turn = self._turn * cmath.rect(1, period * round(cmath.phase(turn / self._turn) / period))
        ours, theirs = self._model[:, None], self._frame
        near = abs(self._centre + turn * ours["position"] - theirs["position"]) < CORRECT_PX
        parallel = (turn * ours["heading"] * theirs["heading"].conj()).real > TURN_COS
        return np.asarray(near & parallel & (ours["kind"] == theirs["kind"]))

    def _by_kind(self, features: Flags | Ints | slice) -> Ints:
        return np.bincount(self._model["kind"][features], minlength=len(Kind))

    def counts(self, matches: Ints, seen: Flags) -> dict[str, Ints]:
        correct = self._correct(self._turn) & seen[:, None]
        model, frame = self._by_kind(slice(None)), np.bincount(self._frame["kind"], minlength=len(Kind))
        return {
            "frame": frame,
            "model": model,
            "visible": self._by_kind(seen & self._taught),
            "possible": frame * model,
            "correct": self._by_kind(np.flatnonzero(correct.any(1))),
            "initial": self._by_kind(matches[:, 0]),
            "correct initial": self._by_kind(np.unique(matches[correct[matches[:, 0], matches[:, 1]], 0])),
        }

    def judged(self, outcome: AlgorithmResult, seconds: dict[str, float]) -> Answer:
        poses, mappings = outcome.hypotheses
        first: tuple[int, Flags] | None = None
        rival = 1
        for number in np.argsort(-poses["count"], kind="stable").tolist():
            mapping = mappings[number]
            right = (mapping >= 0) & self._correct(poses["rotation"][number])[np.arange(len(mapping)), mapping]
            if 2 * right.sum() <= poses["count"][number]:
                rival = int(poses["count"][number])
                break
            first = first or (number, right)
        if first is None:
            return Answer(False, np.zeros(len(Kind), int), 0.0, None, seconds)
        rank = None if outcome.seed_ranks is None else int(outcome.seed_ranks[first[0]]) + 1
        return Answer(True, self._by_kind(first[1]), float(poses["count"][first[0]] / rival), rank, seconds)
