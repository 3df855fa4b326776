"""The scorer's training data: the matches that real searches make, each with its measurements and its truth."""

from __future__ import annotations

import cmath
import json
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from lineament.appearance.decision import Scored, claims_by_place
from lineament.appearance.measuring import MEASUREMENTS, detect_objects, measured_matches
from lineament.extract.colour import as_one_channel
from lineament.learn.examples import Example, learn_examples
from lineament.model.model import Model
from lineament.options import MatchOptions, SearchOptions
from lineament.recogniser import History, Recogniser
from lineament.records import Detection
from lineament.runtime.arrays import Grey, Table
from lineament.verify.detections import detections_of
from lineament.verify.search import Parts
from lineament_tools.training.appearance.designs import VARIANTS, family
from lineament_tools.training.appearance.examples import GREY_SHARE, MIN_CLARITY, MIN_TAUGHT_VISIBLE, compare_designs
from lineament_tools.training.appearance.photographs import (
    IDENTITY_SIDE_PX,
    SIDE_PX,
    VIEWS,
    Photographs,
    photograph,
    pixel_grid,
)

FIRST_FAMILY = 1_000_000  # The networks were trained on families with lower seeds.
MAX_SHIFT_SHARE = 0.1  # A right match puts the origin within this share of the part's radius.
MAX_ANGLE_ERROR_RAD = math.radians(10)  # Its angle is this near to a right one.
NEIGHBOUR_RADII = 0.7  # A match within this many RMS radii of a neighbour may be right, and is not used.
LIBRARIES_PER_SET = 3  # A set of photographs is searched with this many libraries of one example for each model.

# Rows of one `place` are rivals. Rows of one `claim` there name the same model at the same angle.
MATCH = np.dtype(
    [
        ("place", np.int32),
        ("claim", np.int16),
        ("model", np.int16),
        ("right", np.bool_),
        ("measurements", np.float16, len(MEASUREMENTS)),
    ]
)
Judge = Callable[[Detection], bool | None]  # It says whether a detection is right, or None if that is unclear.


class Scene(NamedTuple):
    """A frame to search, with the judge of its detections."""

    recogniser: Recogniser
    picture: Grey
    judge: Judge


class _WithoutDecision(History):
    """Ends a search before the decision by appearance, which needs the scorer."""

    def unchanged_parts(self) -> Parts:
        return Parts.none()


def matches_of(scenes: Iterable[Scene]) -> Table:
    """Search each scene, and return a row for every match whose truth is clear."""
    rows, place = [], 0
    for recogniser, picture, judge in scenes:
        if (matcher := recogniser.matcher) is None:
            continue
        search = recogniser.start_search(picture, SearchOptions())
        recogniser.run(search, _WithoutDecision())
        measured = measured_matches(search, matcher, detect_objects(search, matcher))
        for claims in claims_by_place(matcher, [Scored(each.match.log_odds, 0, each) for each in measured]):
            place += 1
            for number, claim in enumerate(claims):
                for _, _, (_, hypothesis, _, values) in claim:
                    (detection,) = detections_of(search.bank.models, recogniser.labels, np.array([hypothesis]))
                    if (right := judge(detection)) is not None:
                        rows.append((place, number, hypothesis["model"], right, values))
    return np.array(rows, MATCH)


def rendered_scenes(families: int) -> Iterator[Scene]:
    """Teach the designs of each rendered family from dragged boxes, and yield the family's other pictures."""
    for seed in range(FIRST_FAMILY, FIRST_FAMILY + families):
        torch.manual_seed(seed)
        photographs, rng = photograph(family(seed)), np.random.default_rng(seed)
        grey, fixed_size = rng.random() < GREY_SHARE, rng.random() < 0.5
        sizes = photographs.rotation.abs().numpy()
        zooms = rng.uniform(1.0, 2.2) * (sizes.mean() / sizes if fixed_size else np.ones(len(sizes)))
        pixels = photographs.pixels.permute(0, 2, 3, 1).numpy()
        sides = np.round(SIDE_PX * zooms).astype(int).tolist()
        enlarged = [
            cv2.resize(each, (side, side), None, 0, 0, cv2.INTER_CUBIC)
            for each, side in zip(pixels, sides, strict=True)
        ]
        pictures = [np.ascontiguousarray(each[..., :3], np.uint8) for each in enlarged]
        pictures = [as_one_channel(each) if grey else each for each in pictures]
        teachable = ((photographs.visible > MIN_TAUGHT_VISIBLE) & (photographs.clarity > MIN_CLARITY)).view(-1, VIEWS)
        taught = [VIEWS * design + row.index(True) for design, row in enumerate(teachable.tolist()) if any(row)]
        options = MatchOptions() if fixed_size else MatchOptions(scale=(0.75, 1.3))
        boxes = {number: _dragged_box(pictures[number], enlarged[number][..., 3], rng) for number in taught}
        models = [learn_examples(str(number), [box], options) for number, box in boxes.items()]
        recogniser = Recogniser(model for model in models if model.findable)
        for number in sorted(set(range(VARIANTS * VIEWS)) - set(taught)):
            yield Scene(recogniser, pictures[number], partial(_is_right, photographs, number, sides[number], grey))


def _dragged_box(picture: Grey, mask: Any, rng: np.random.Generator) -> Example:
    """Return a tight or loose box around the central part, whose origin is the picture's centre."""
    x, y, width, height = cv2.boundingRect((mask > 127).view(np.uint8))
    left, top, right, bottom = (rng.uniform(0.01, 0.2, 4) * max(width, height)).astype(int).tolist()
    left, top, centre = max(x - left, 0), max(y - top, 0), (len(picture) - 1) / 2
    return Example(picture[top : y + height + bottom, left : x + width + right].copy(), (centre - left, centre - top))


def _is_right(photographs: Photographs, number: int, side_px: int, grey: bool, part: Detection) -> bool | None:
    """Judge a detection in a rendered picture. Its model's name is the number of the taught picture."""
    taught, position = int(part.model), (complex(part.x, part.y) + 0.5 + 0.5j) * 2 / side_px - (1 + 1j)
    rotation = complex(photographs.rotation[number])
    if abs(position) > MAX_SHIFT_SHARE * abs(rotation):
        neighbours = photographs.objects[number, 1:].tolist()
        near = (
            share and abs(complex(x, y) - position) < NEIGHBOUR_RADII * radius
            for x, y, radius, _, _, share in neighbours
        )
        return None if any(near) or abs(position) < 1.5 * MAX_SHIFT_SHARE * abs(rotation) else False
    angle = cmath.phase(complex(photographs.rotation[taught]) / rotation) - math.radians(part.angle)
    period = math.tau / max(int(photographs.order[taught // VIEWS]), 1)
    # A symmetric model reports one of its equivalent angles, and its design decides whether that is right.
    if abs(error := math.remainder(angle, period)) < MAX_ANGLE_ERROR_RAD:
        angle -= error
    own, theirs = (photographs.identity[[each // VIEWS]].float() for each in (taught, number))
    same = int(
        compare_designs(
            own, theirs, pixel_grid(IDENTITY_SIDE_PX)[None] * cmath.rect(1, angle), torch.tensor(float(grey))
        ).same
    )
    return None if same < 0 else bool(same)


def photographed_scenes(folder: Path) -> Iterator[Scene]:
    """Yield the scenes of a folder of labelled photographs, which its `set.json` describes.

    `examples` has for each model a list of `file`, `roi`, the origin's `x` and `y`, and optionally the part's `angle`.
    `scenes` has for each file a list of `model`, `x`, `y`, `size`, and optionally `angle`. `options` is empty, or holds
    "--scale" and its value. `reach` is the allowed error of position as a share of `size`, `deg` that of the angle, and
    `period_deg` each symmetric model's period.
    """
    case = json.loads((folder / "set.json").read_bytes())
    scale = dict(zip(case["options"][::2], case["options"][1::2], strict=True)).get("--scale", "0.98:1.02")
    low, high = map(float, scale.split(":"))

    def read(file: str) -> Grey:
        return np.asarray(cv2.imread(str(folder / file), cv2.IMREAD_ANYCOLOR), np.uint8)

    def model_from(name: str, example: Any) -> Model:
        x, y, width, height = example["roi"]
        box = Example(read(example["file"])[y : y + height, x : x + width].copy(), (example["x"] - x, example["y"] - y))
        return learn_examples(name, [box], MatchOptions(scale=(low, high)))

    for draw in range(LIBRARIES_PER_SET):
        examples = {name: own[draw % len(own)] for name, own in case["examples"].items()}
        recogniser = Recogniser(model_from(*each) for each in examples.items())
        for file, labels in case["scenes"].items():
            yield Scene(recogniser, read(file), partial(_agrees_with_labels, case, examples, labels))


def _agrees_with_labels(case: Any, examples: Any, labels: Any, part: Detection) -> bool | None:
    """Judge a detection in a labelled photograph."""
    for label in labels:
        if math.dist((part.x, part.y), (label["x"], label["y"])) <= case["reach"] * label["size"]:
            error = part.angle + examples[part.model].get("angle", 0) - label.get("angle", 0)
            period = case.get("period_deg", {}).get(part.model, 360)
            if label["model"] == part.model and (
                "angle" not in label or abs(math.remainder(error, period)) <= case["deg"]
            ):
                return True
    left, top, right, bottom = case.get("labelled_box", (-math.inf, -math.inf, math.inf, math.inf))
    return False if left <= part.x <= right and top <= part.y <= bottom else None
