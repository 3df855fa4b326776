"""The boxes around labels and around reported parts. Points are x + iy."""

from __future__ import annotations

import cmath
import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from lineament.runtime.arrays import Floats
from lineament_tools.evaluation.labels import Label

MIN_AXIS_ASPECT = 2.0  # A box that is less elongated than this has no reliable direction.


class BoundingBox(NamedTuple):
    """A box's centre, its longer side in pixels, and that side's direction if it is rotated and elongated."""

    centre: complex
    size: float
    axis_deg: float | None = None


def upright_box(points: Floats) -> BoundingBox:
    """Return the upright bounding box of rows of x and y."""
    low, high = points.min(axis=0), points.max(axis=0)
    return BoundingBox(complex(*(low + high) / 2), float((high - low).max()))


def rotated_box(points: Floats) -> BoundingBox:
    """Return the bounding box of least area."""
    first, second, third, _ = (complex(*corner) for corner in cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32))))
    short, long = sorted((second - first, third - second), key=abs)
    elongated = abs(long) > MIN_AXIS_ASPECT * abs(short)
    return BoundingBox((first + third) / 2, abs(long), -math.degrees(cmath.phase(long)) if elongated else None)


def corners_px(label: Label, width: int, height: int) -> Floats:
    """Return a label's corners as rows of x and y. Shares count from a pixel's edge, and pixels from its centre."""
    return np.array([(each.real * width - 0.5, each.imag * height - 0.5) for each in label.corners])


def label_in_pixels(label: Label, width: int, height: int) -> Label:
    """Give a box its position, size and direction in a picture of this size."""
    if not label.corners:
        return label
    box = (rotated_box if label.oriented else upright_box)(corners_px(label, width, height))
    return replace(label, position=box.centre, size=max(box.size, 1.0), axis_deg=box.axis_deg)
