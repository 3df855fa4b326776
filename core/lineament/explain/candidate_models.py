"""Which models a missed part could be, found without learning the whole library again.

The index holds each model only as it was taught to appear, so the picture is changed instead.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import cv2
import numpy as np

from lineament.geometry.plane import FLAT
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.refine.hypotheses import Fate
from lineament.runtime.arrays import Grey

MOST_SUSPECTS = 6
SIZE_STEP, SIZE_STEPS = 1.08, 9  # each way: from half to double
TURN_STEP_DEG = 15
FAINT_GAIN = 4.0
CONVINCING_SCORE = 0.85  # ends the hunt
MOST_HUNTED_PIXELS = 30_000_000  # in all the changed pictures together


def suspects(recogniser: Recogniser, image: Grey, place: complex | None, room: float) -> list[str]:
    """The models that fit best at a place, when all within `room` of it is mirrored, inverted, resized or turned."""
    if len(recogniser.numbers) <= MOST_SUSPECTS:
        return list(recogniser.names)
    crop = image
    if place is not None:  # it is the middle of the crop, and so of every changed copy
        side = 2 * math.ceil(min(room, max(image.shape))) + 1
        crop = np.asarray(cv2.getRectSubPix(image, (side, side), (round(place.real), round(place.imag))), np.uint8)
    scores: dict[str, float] = {}
    pixels, flat = 0, copy.copy(recogniser)
    flat.plane = FLAT  # a lens bends a crop too little to hide who it is
    for picture in _changed(crop, turned=bool((recogniser.bank.models["angle_reach"] < math.pi).any())):
        search = flat.begin(picture, SearchOptions())
        recogniser.methods.run("auto", search)
        fits = search.tried[search.tried["fate"] > Fate.REPEAT]
        if place is not None:
            reach = recogniser.bank.models["radius"][fits["model"]] * np.abs(fits["turn"])
            fits = fits[np.abs(fits["at"] - complex(*picture.shape[::-1]) / 2) < reach]
        for fit in fits:
            name = recogniser.labels[fit["model"]]
            scores[name] = max(scores.get(name, 0.0), float(fit["score"]))
        pixels += picture.size
        if max(scores.values(), default=0) > CONVINCING_SCORE or pixels > MOST_HUNTED_PIXELS:
            break
    return sorted(scores, key=lambda name: -scores[name])[:MOST_SUSPECTS]


def _changed(crop: Grey, turned: bool) -> Iterator[Grey]:
    """The likeliest changes first."""
    faces = [crop, crop[:, ::-1].copy(), 255 - crop, 255 - crop[:, ::-1]]
    yield from faces
    yield np.clip((crop - crop.mean()) * FAINT_GAIN + 128, 0, 255).astype(np.uint8)
    height, width = crop.shape
    side = math.ceil(math.hypot(width, height))
    for angle in range(TURN_STEP_DEG, 360 if turned else 0, TURN_STEP_DEG):
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
        turn[:, 2] += (side - width) / 2, (side - height) / 2
        yield np.asarray(cv2.warpAffine(crop, turn, (side, side), borderMode=cv2.BORDER_REPLICATE), np.uint8)
    for face in faces:
        for step in range(1, SIZE_STEPS + 1):
            for zoom in (SIZE_STEP**step, SIZE_STEP**-step):
                yield np.asarray(cv2.resize(face, (math.ceil(width * zoom), math.ceil(height * zoom))), np.uint8)
