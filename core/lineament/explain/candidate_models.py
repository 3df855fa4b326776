"""Finds the models that a missed part could be, without learning the whole library again.

The index holds each model only as it was taught to appear, so the picture is transformed instead.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import cv2
import numpy as np

from lineament.extract.colour import as_one_channel
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Grey, concatenate_tables
from lineament.verify.scorer import probability_of

MAX_CANDIDATES = 6  # At most this many models are returned.
SCALE_STEP = 1.08  # Successive resized copies differ by this factor.
SCALE_STEPS = 9  # This many steps each way reach from half to double the size.
ROTATION_STEP_DEG = 15  # Successive rotated copies differ by this angle.
FAINT_GAIN = 4.0  # Contrast is multiplied by this factor to find faint edges.
CONVINCING_SCORE = 0.85  # A hypothesis with a higher score ends the search.
MAX_SEARCHED_PIXELS = 30_000_000  # The search ends once the transformed copies total this many pixels.


def candidate_models(recogniser: Recogniser, image: Grey, point: complex | None, crop_radius: float) -> list[str]:
    """Return the best models at a point, from mirrored, inverted, resized and rotated copies of the crop around it."""
    if len(recogniser.numbers) <= MAX_CANDIDATES:
        return list(recogniser.names)
    crop = image = as_one_channel(image)  # A part of another colour should still name its model.
    if point is not None:  # The point becomes the centre of the crop and of every transformed copy.
        side = 2 * math.ceil(min(crop_radius, max(image.shape))) + 1
        crop = np.asarray(cv2.getRectSubPix(image, (side, side), (round(point.real), round(point.imag))), np.uint8)
    scores: dict[str, float] = {}
    pixels = 0
    uncalibrated = copy.copy(recogniser)
    uncalibrated.plane = IDENTITY_PLANE  # Lens distortion within a crop is too small to hide which part it is.
    any_angle_limited = bool((recogniser.bank.models["half_angle_range"] < math.pi).any())
    for picture in _transformed_copies(crop, rotate=any_angle_limited):
        search = uncalibrated.start_search(picture, SearchOptions())
        uncalibrated.run(search)
        hypotheses = search.hypotheses[search.hypotheses["status"] > Status.DUPLICATE]
        # The edges of a part that is matched by appearance say little, so its confidence counts.
        if recogniser.matcher:
            matches = concatenate_tables(*search.parts)
            matches["score"] = [probability_of(each) for each in matches["log_odds"].tolist()]
            hypotheses = concatenate_tables(hypotheses, matches)
        if point is not None:
            radii = recogniser.bank.models["radius"][hypotheses["model"]] * np.abs(hypotheses["rotation"])
            hypotheses = hypotheses[np.abs(hypotheses["position"] - complex(*picture.shape[::-1]) / 2) < radii]
        for hypothesis in hypotheses:
            name = recogniser.labels[hypothesis["model"]]
            scores[name] = max(scores.get(name, 0.0), float(hypothesis["score"]))
        pixels += picture.size
        if max(scores.values(), default=0) > CONVINCING_SCORE or pixels > MAX_SEARCHED_PIXELS:
            break
    return sorted(scores, key=lambda name: -scores[name])[:MAX_CANDIDATES]


def _transformed_copies(crop: Grey, rotate: bool) -> Iterator[Grey]:
    """Yield mirrored, inverted, contrast-stretched, rotated and resized copies of a crop, the likeliest first."""
    variants = [crop, crop[:, ::-1].copy(), 255 - crop, 255 - crop[:, ::-1]]
    yield from variants
    yield np.clip((crop - crop.mean()) * FAINT_GAIN + 128, 0, 255).astype(np.uint8)
    height, width = crop.shape
    if rotate:
        side = math.ceil(math.hypot(width, height))
        for angle in range(ROTATION_STEP_DEG, 360, ROTATION_STEP_DEG):
            rotation = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
            rotation[:, 2] += (side - width) / 2, (side - height) / 2
            yield np.asarray(cv2.warpAffine(crop, rotation, (side, side), borderMode=cv2.BORDER_REPLICATE), np.uint8)
    for variant in variants:
        for step in range(1, SCALE_STEPS + 1):
            for zoom in (SCALE_STEP**step, SCALE_STEP**-step):
                yield np.asarray(cv2.resize(variant, (math.ceil(width * zoom), math.ceil(height * zoom))), np.uint8)
