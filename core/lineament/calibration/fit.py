"""The result of fitting a calibration, and measures of its quality."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lineament.calibration.camera import Calibration
from lineament.runtime.arrays import ComplexArray, Floats

MIN_COVERAGE = 0.25  # Points that span a smaller share of the frame get a warning, as most of it is extrapolated.
MAX_RMS_PX = 3.0  # A fit with a larger RMS residual describes no camera.


class Residual(NamedTuple):
    """The error of one point or picture, and whether the fit used it."""

    name: str
    mm: float | None  # This is None for a picture that shows no board.
    used: bool


@dataclass(frozen=True, slots=True)
class CalibrationFit:
    """A fitted calibration with its residuals and warnings."""

    calibration: Calibration
    kind: str  # This says in words what was fitted.
    residuals: tuple[Residual, ...]
    warnings: tuple[str, ...] = ()

    @property
    def rms_mm(self) -> float:
        """The RMS residual of the points or pictures that were used."""
        return math.sqrt(np.mean([(each.mm or 0) ** 2 for each in self.residuals if each.used]))


def as_xy(points: ComplexArray) -> Floats:
    """Convert points from x + iy to an (n, 2) array."""
    return np.column_stack([points.real, points.imag])


def rms(residuals: ComplexArray | Floats) -> float:
    return math.sqrt(np.mean(np.abs(residuals) ** 2))


def coverage_warnings(pixels: ComplexArray, size: tuple[int, int], what: str) -> list[str]:
    """Return a warning if the points' convex hull covers too little of the frame."""
    share = cv2.contourArea(cv2.convexHull(as_xy(pixels).astype(np.float32))) / (size[0] * size[1])
    if share < MIN_COVERAGE:
        return [f"{what} span only {share:.0%} of the frame: positions outside them are less accurate"]
    return []
