"""Finding the part-like objects in a frame, whatever they are, with the detector network."""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np

from lineament.appearance.architectures import DETECTOR_RADIUS_PX, DETECTOR_STRIDE_PX, detect
from lineament.appearance.backend import trained
from lineament.extract.colour import as_three_channels
from lineament.extract.crop_source import CropSource
from lineament.geometry.neighbours import neighbour_lists
from lineament.geometry.plane_maps import plane_position
from lineament.runtime.arrays import Floats, Grey
from lineament.runtime.parallel import parallel_map, split_range

MIN_RADIUS_PX = 4.5  # The detector finds objects whose RMS radius on a pyramid level is at least this.
MAX_RADIUS_PX = 24.0  # It finds objects up to this radius.
USUAL_RADIUS_PX = 7.5  # A level is chosen so that the smallest radius of interest is at least this, where it can be.
MIN_CENTRE_LOGIT = -1.6  # A peak of the detector's heat map must reach this.
SAME_OBJECT_RADII = 0.4  # Two objects of about one size are the same when they lie this near each other.
SAME_OBJECT_RATIO = 1.25  # This is the largest ratio of their radii.
BAND_ROWS = 256  # A level is searched in bands of at most this many rows, which bounds the memory.
BAND_OVERLAP_ROWS = 32  # A band includes this many rows of each neighbour, so that it sees objects whole.
_ALIGNMENT_PX = 16  # The network needs sides that are multiples of this.


class FoundObject(NamedTuple):
    """An object in the plane."""

    logit: float
    centroid: complex
    radius: float  # This is the RMS distance of its area from its centroid.
    elongation: complex  # Its length is 0 for a disc and 1 for a line, and its angle is twice that of the long axis.

    @property
    def axis(self) -> complex:
        """The direction of its long axis."""
        return cmath.rect(1, cmath.phase(self.elongation) / 2)

    def misfit(self, other: FoundObject) -> float:
        """Return how much another object differs in place, size and elongation, as a share."""
        shift = abs(self.centroid - other.centroid) / self.radius
        return math.hypot(shift, math.log(self.radius / other.radius), abs(self.elongation - other.elongation))


def detector_levels(min_radii: Floats, max_radii: Floats) -> list[int]:
    """Return few pyramid levels on which the detector sees every radius in some ranges."""
    levels: list[int] = []
    for low, high in sorted(zip(min_radii.tolist(), max_radii.tolist(), strict=True)):
        low = max(low, 2 * MIN_RADIUS_PX)  # Full resolution costs too much, so the smallest parts rely on their edges.
        while low <= high:
            if not levels or low > MAX_RADIUS_PX * 2 ** levels[-1]:
                levels.append(max(math.floor(math.log2(low / USUAL_RADIUS_PX)), 1))
            low = max(low, MAX_RADIUS_PX * 2 ** levels[-1]) * 1.001
    return levels


def find_objects(frame: CropSource, levels: list[int]) -> list[FoundObject]:
    """Return the objects that the detector finds on some pyramid levels, the surest first."""
    found = (each for level in levels for each in _objects_on_level(frame, level))
    return distinct_objects(sorted(found, key=lambda each: -each.logit))


def distinct_objects(objects: list[FoundObject]) -> list[FoundObject]:
    """Return the objects without those that have about the place and size of an earlier one."""
    centroids, radii = [each.centroid for each in objects], [each.radius for each in objects]
    kept: dict[int, FoundObject] = {}
    for number, near in enumerate(neighbour_lists(centroids, [SAME_OBJECT_RADII * each for each in radii], centroids)):
        ratios = (radii[other] / radii[number] for other in near if other in kept)
        if not any(1 / SAME_OBJECT_RATIO < ratio < SAME_OBJECT_RATIO for ratio in ratios):
            kept[number] = objects[number]
    return list(kept.values())


def _objects_on_level(frame: CropSource, level: int) -> list[FoundObject]:
    """Return one object for each peak of the heat map."""
    answers = _detector_answers(as_three_channels(frame.level(level)))
    heat = np.ascontiguousarray(answers[..., 0])
    rows, columns = np.nonzero((heat > MIN_CENTRE_LOGIT) & (heat == cv2.dilate(heat, np.ones((3, 3), np.uint8))))
    objects = []
    for row, column, values in zip(rows.tolist(), columns.tolist(), answers[rows, columns].tolist(), strict=True):
        logit, dx, dy, log_radius, real, imaginary = values
        centroid = complex(column + dx + 0.5, row + dy + 0.5) * DETECTOR_STRIDE_PX - (0.5 + 0.5j)
        radius = DETECTOR_RADIUS_PX * math.exp(log_radius) * 2**level
        objects.append(
            FoundObject(logit, plane_position(frame.plane, centroid * 2**level), radius, complex(real, imaginary))
        )
    return objects


def _detector_answers(picture: Grey) -> Floats:
    """Run the detector over a picture in bands, on all cores."""
    height, width = picture.shape[:2]
    padded = cv2.copyMakeBorder(picture, 0, -height % _ALIGNMENT_PX, 0, -width % _ALIGNMENT_PX, cv2.BORDER_REPLICATE)

    def answers_for(blocks: tuple[int, int]) -> Floats:
        first, last = (block * _ALIGNMENT_PX for block in blocks)
        top = max(first - BAND_OVERLAP_ROWS, 0)
        band = padded[None, top : last + BAND_OVERLAP_ROWS] * np.float32(1 / 255)
        answers: Floats = detect(trained("detector"), band)[0]
        return answers[(first - top) // DETECTOR_STRIDE_PX : (last - top) // DETECTOR_STRIDE_PX]

    bands = -(-height // BAND_ROWS)
    return np.concatenate(parallel_map(answers_for, split_range(len(padded) // _ALIGNMENT_PX, bands)))
