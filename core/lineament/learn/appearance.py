"""Learning a part's appearance from its picture and mask."""

from __future__ import annotations

import cmath
import math

import cv2
import numpy as np

from lineament.appearance.angles import ring_samples
from lineament.appearance.architectures import CROP_SIDE_PX, crop_half_sides
from lineament.appearance.comparison import (
    Comparison,
    CropPose,
    compare_at,
    covers,
    cut_at,
    cut_object,
    embeddings_of,
    encoded_model,
    part_points,
)
from lineament.appearance.objects import FoundObject
from lineament.appearance.similarity import (
    Description,
    Regions,
    describe,
    detail_of,
    regions_of,
    similarity_of,
    smoothed,
)
from lineament.extract.colour import as_one_channel
from lineament.extract.crop_source import CropSource
from lineament.model.appearance import Appearance
from lineament.runtime.arrays import Flags, Grey

COLOUR_CROP_SIDE_PX = 32  # The crop that only serves to check a part's colour has this side.
SYMMETRY_ORDERS = (12, 8, 6, 5, 4, 3, 2)  # These orders of symmetry are tested, the highest first.
ODD_ANGLES_DEG = (22.0, 101.0, 163.0)  # Only a round part looks the same at all of these angles.
MIN_SYMMETRY_LOGIT = 1.0  # The comparator must be this sure that the turned part is the same,
MIN_SYMMETRY_CORRELATION = 0.45  # and the directions of the gradients must correlate this well.
MIN_SHINY_LOGIT = -3.0  # Highlights lower the log-odds, so these are enough when the outline repeats
MIN_SHINY_CORRELATION = 0.65  # and the directions correlate this well.
MIN_REPEATED_OUTLINE = 0.86  # An outline repeats when it overlaps itself by this intersection over union.
MAX_MARK_RATIO = 9.5  # A place that differs by this multiple of the usual difference is a mark.
MIN_DIFFERENCE_GREYS = 0.5  # This is added to the usual difference, for pictures without noise.
MAX_SYMMETRY_ERROR_DEG = 4.0  # The comparator may correct a symmetric pose's angle by at most this.
MAX_SYMMETRY_SKEW = 0.03  # A symmetric pose may need this much more skew than the model allows.
SKEW_ROUNDS = 3  # The skew of a turned part is corrected this many times.


def learn_appearance(
    picture: Grey, filled: Flags | None, rotation: complex = 1, *, crisp: bool = False, colour_only: bool = False
) -> Appearance:
    """Return the appearance of the part that a mask marks, or of the whole picture.

    Its centroid is in the picture's pixels. All else is in the model's, which `rotation` takes into the picture.
    """
    mask = np.full(picture.shape[:2], 255, np.uint8) if filled is None else filled.astype(np.uint8) * 255
    moments = cv2.moments(mask, True)
    centroid = complex(moments["m10"], moments["m01"]) / moments["m00"]
    variance = moments["mu20"] + moments["mu02"] + 1
    elongation = complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"]) / variance
    found = FoundObject(0.0, centroid, math.sqrt(variance / moments["m00"]), elongation)
    outline = np.concatenate(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])[:, 0] @ (1, 1j)
    offsets = (outline - centroid) / found.axis
    along, across = crop_half_sides(float(abs(offsets.real).max()) + 0.5, float(abs(offsets.imag).max()) + 0.5)
    source, reach = CropSource(picture), float(abs(offsets).max()) + 0.5
    steps = found.axis * along, 1j * found.axis * across
    side_px, scale = COLOUR_CROP_SIDE_PX if colour_only else CROP_SIDE_PX, abs(rotation)
    rings = embeddings = np.zeros(0, np.float32)
    if not colour_only:
        indexed = cut_object(source, found)
        rings = ring_samples(source, centroid, reach * rotation / scale).astype(np.float16)
        embeddings = embeddings_of([as_one_channel(indexed), indexed])

    def in_crop(step: complex) -> complex:
        return complex((step / found.axis).real / along, (step / found.axis).imag / across) * side_px / 2

    return Appearance(
        centroid=centroid,
        axis=found.axis / rotation * scale,
        along=along / scale,
        across=across / scale,
        radius=found.radius / scale,
        elongation=abs(elongation),
        reach=reach / scale,
        box_corner=in_crop(-centroid) + (side_px - 1) / 2 * (1 + 1j),
        box_right=in_crop(max(picture.shape[1] - 1, 1)),
        box_down=in_crop(max(picture.shape[0] - 1, 1) * 1j),
        crisp=crisp,
        crop=source.cut(centroid, *steps, side_px),
        mask=CropSource(np.pad(mask, 8)).cut(centroid + 8 + 8j, *steps, side_px),
        rings=rings,
        embeddings=embeddings,
    )


def apparent_symmetry(picture: Grey, appearance: Appearance, max_skew: float, multiple: int = 0) -> int:
    """Return how many times in a turn the part looks the same to the comparator, or 0 for a round part.

    The answer divides `multiple`. Highlights and grain do not turn with a part, so the comparator disregards them.
    Nor does perspective, so the turned part may differ by `max_skew`.
    """
    source, encoded = CropSource(picture), encoded_model(appearance, True)
    orders = [order for order in range(multiple, 1, -1) if multiple % order == 0] if multiple else SYMMETRY_ORDERS
    angles = [*(math.tau / order for order in orders), *map(math.radians, () if multiple else ODD_ANGLES_DEG)]
    poses = [CropPose(appearance.centroid, cmath.rect(1, angle)) for angle in angles]
    for _ in range(SKEW_ROUNDS):
        answers = compare_at([(source, appearance, encoded, pose) for pose in poses])
        poses = [
            pose._replace(skew=each.corrected.limited(max_skew).skew) for pose, each in zip(poses, answers, strict=True)
        ]
    regions = regions_of(appearance.mask)
    taught = regions, describe(appearance.crop, regions)
    same = [_looks_the_same(source, appearance, taught, *case) for case in zip(poses, answers, strict=True)]
    if all(same):
        return multiple
    holds = dict(zip(orders, same, strict=False))
    # An order counts only if its divisors do too.
    return next((order for order in holds if all(holds[each] for each in holds if order % each == 0)), 1)


def _looks_the_same(
    source: CropSource, appearance: Appearance, taught: tuple[Regions, Description], pose: CropPose, answer: Comparison
) -> bool:
    """Return whether a part looks the same at a turned pose, given what the comparator says of that."""
    turn = abs(cmath.phase(answer.corrected.rotation / pose.rotation))
    if turn > math.radians(MAX_SYMMETRY_ERROR_DEG) or abs(answer.corrected.skew - pose.skew) > MAX_SYMMETRY_SKEW:
        return False
    (regions, description), turned = taught, cut_at(source, appearance, answer.corrected)
    directions = similarity_of(description, describe(turned, regions)).directions
    sure = answer.logit > MIN_SYMMETRY_LOGIT and directions > MIN_SYMMETRY_CORRELATION
    shiny = answer.logit > MIN_SHINY_LOGIT and directions > MIN_SHINY_CORRELATION
    return (sure or (shiny and _self_overlap(appearance, pose) > MIN_REPEATED_OUTLINE)) and not _has_mark(
        appearance, turned
    )


def _self_overlap(appearance: Appearance, pose: CropPose) -> float:
    """Return the intersection over union of a part's area with itself at another pose."""
    shared = float(covers(appearance, CropPose(pose.centroid, 1), part_points(appearance, pose, 1)).mean())
    return shared / (2 - shared)


def _has_mark(appearance: Appearance, turned_crop: Grey) -> bool:
    """Return whether the turned part differs in one place much more than elsewhere. Highlights differ all over."""
    square = np.ones((3, 3), np.uint8)
    interior = regions_of(np.asarray(cv2.erode(appearance.mask, square), np.uint8)).interior > 0
    taught, turned = (detail_of(smoothed(crop), interior) for crop in (appearance.crop, turned_crop))
    # A difference counts only if no shift by a pixel explains it.
    excess = np.maximum(taught - cv2.dilate(turned, square), cv2.erode(turned, square) - taught)
    usual = np.median(np.append(abs(taught - turned).ravel()[interior], 0)) + MIN_DIFFERENCE_GREYS
    return bool(excess.ravel()[interior].max(initial=0) > MAX_MARK_RATIO * usual)
