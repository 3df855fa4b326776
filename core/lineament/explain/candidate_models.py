"""Which models a missed part could be, found without learning the whole library again.

The index holds each model only as it was taught to appear, so the picture is changed instead.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import cv2
import numpy as np

from lineament.geometry.plane import IDENTITY_PLANE
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Grey

MAX_SUSPECTS = 6
SIZE_STEP, SIZE_STEPS = 1.08, 9  # each way: from half to double
TURN_STEP_DEG = 15
FAINT_GAIN = 4.0
CONVINCING_SCORE = 0.85  # ends the hunt
MAX_HUNTED_PIXELS = 30_000_000  # in all the changed pictures together


def candidate_models(recogniser: Recogniser, image: Grey, place: complex | None, room: float) -> list[str]:
    """The models that fit best at a place, when all within `room` of it is mirrored, inverted, resized or turned."""
    if len(recogniser.numbers) <= MAX_SUSPECTS:
        return list(recogniser.names)
    crop = image
    if place is not None:  # it is the middle of the crop, and so of every changed copy
        side = 2 * math.ceil(min(room, max(image.shape))) + 1
        crop = np.asarray(cv2.getRectSubPix(image, (side, side), (round(place.real), round(place.imag))), np.uint8)
    scores: dict[str, float] = {}
    pixels, flat = 0, copy.copy(recogniser)
    flat.plane = IDENTITY_PLANE  # a lens bends a crop too little to hide who it is
    for picture in _changed(crop, turned=bool((recogniser.bank.models["half_angle_range"] < math.pi).any())):
        search = flat.start_search(picture, SearchOptions())
        flat.run(search)
        hypotheses = search.hypotheses[search.hypotheses["status"] > Status.DUPLICATE]
        if place is not None:
            reach = recogniser.bank.models["radius"][hypotheses["model"]] * np.abs(hypotheses["rotation"])
            hypotheses = hypotheses[np.abs(hypotheses["position"] - complex(*picture.shape[::-1]) / 2) < reach]
        for hypothesis in hypotheses:
            name = recogniser.labels[hypothesis["model"]]
            scores[name] = max(scores.get(name, 0.0), float(hypothesis["score"]))
        pixels += picture.size
        if max(scores.values(), default=0) > CONVINCING_SCORE or pixels > MAX_HUNTED_PIXELS:
            break
    return sorted(scores, key=lambda name: -scores[name])[:MAX_SUSPECTS]


def _changed(crop: Grey, turned: bool) -> Iterator[Grey]:
    """The likeliest changes first."""
    faces = [crop, crop[:, ::-1].copy(), 255 - crop, 255 - crop[:, ::-1]]
    yield from faces
    yield np.clip((crop - crop.mean()) * FAINT_GAIN + 128, 0, 255).astype(np.uint8)
    height, width = crop.shape
    side = math.ceil(math.hypot(width, height))
    for angle in range(TURN_STEP_DEG, 360 if turned else 0, TURN_STEP_DEG):
        rotation = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
        rotation[:, 2] += (side - width) / 2, (side - height) / 2
        yield np.asarray(cv2.warpAffine(crop, rotation, (side, side), borderMode=cv2.BORDER_REPLICATE), np.uint8)
    for face in faces:
        for step in range(1, SIZE_STEPS + 1):
            for zoom in (SIZE_STEP**step, SIZE_STEP**-step):
                yield np.asarray(cv2.resize(face, (math.ceil(width * zoom), math.ceil(height * zoom))), np.uint8)
