"""Measuring how blurred the edges of a picture are, whatever their contrast."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lineament.runtime.arrays import Floats, Grey

FINE_SIGMA_PX = 1.5  # The gradient is taken after a Gaussian blur of this standard deviation.
COARSE_SIGMA_PX = 4.0  # It is taken again after this one.
EDGE_QUANTILE = 0.995  # The pixels whose coarse gradient exceeds this quantile lie on the middle of an edge.
MIN_GRADIENT = 1.0  # A picture with no steeper edge, in grey levels per pixel, has no measurable blur.
MIN_GRADIENT_RATIO = 1.02  # This bounds the result for an edge that further blur hardly changes.


def _gradient(picture: Grey, sigma_px: float) -> Floats:
    return np.asarray(np.hypot(*np.gradient(cv2.GaussianBlur(picture.astype(np.float32), (0, 0), sigma_px))))


def edge_blur_px(picture: Grey) -> float:
    """Return the standard deviation of the blur of the strongest edges, or 0 if there are none.

    An edge with a blur of s has, after a further blur of t, a gradient in proportion to 1 / √(s² + t²).
    """
    fine, coarse = _gradient(picture, FINE_SIGMA_PX), _gradient(picture, COARSE_SIGMA_PX)
    on_edge = coarse >= max(float(np.quantile(coarse, EDGE_QUANTILE)), MIN_GRADIENT)
    if not on_edge.any():
        return 0.0
    ratio = max(float(np.median(fine[on_edge] / coarse[on_edge])), MIN_GRADIENT_RATIO)
    return math.sqrt(max(COARSE_SIGMA_PX**2 - (ratio * FINE_SIGMA_PX) ** 2, 0) / (ratio**2 - 1))
