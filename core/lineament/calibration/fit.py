"""A calibration, and how well the data bear it out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lineament.calibration.camera import Calibration
from lineament.runtime.arrays import ComplexArray, Floats

MIN_COVERAGE = 0.25  # of the frame, below which most millimetres are extrapolated
MAX_RMS_PX = 3.0  # a fit that is worse describes no camera


class Residual(NamedTuple):
    name: str  # of a point or a picture
    mm: float | None  # None for a picture that shows no board
    used: bool


@dataclass(frozen=True, slots=True)
class CalibrationFit:
    calibration: Calibration
    kind: str  # what was fitted, in words
    residuals: tuple[Residual, ...]
    warnings: tuple[str, ...] = ()

    @property
    def rms_mm(self) -> float:
        return math.sqrt(np.mean([(each.mm or 0) ** 2 for each in self.residuals if each.used]))


def as_xy(points: ComplexArray) -> Floats:
    return np.column_stack([points.real, points.imag])


def rms(gaps: ComplexArray | Floats) -> float:
    return math.sqrt(np.mean(np.abs(gaps) ** 2))


def coverage_warnings(pixels: ComplexArray, size: tuple[int, int], what: str) -> list[str]:
    share = cv2.contourArea(cv2.convexHull(as_xy(pixels).astype(np.float32))) / (size[0] * size[1])
    return [f"{what} span only {share:.0%} of the frame: millimetres outside them are less sure"] * (
        share < MIN_COVERAGE
    )
