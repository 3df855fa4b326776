"""Chooses how pixels of more than 8 bits are mapped to 8 bits when nothing states their bit depth."""

from __future__ import annotations

import heapq
import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DEPTH_MEMORY_FRAMES = 1000  # A stream's bit depth is judged from this many recent frames.
DEPTH_CONFIRMATION_FRAMES = 3  # A stream keeps a greater bit depth once this many of those frames have shown it.
OUTLIER_SHARE = 1e-4  # This share of the pixels at each end of the range is ignored, because they may be defective.
MIN_OUTLIERS = 16  # At least this many pixels are ignored, because demosaicing spreads one hot pixel over nine.
MAX_OUTLIER_SHARE = 0.01  # Even in a tiny picture, no larger share of the pixels is ignored.
MIN_RANGE_LEVELS = 64  # A picture that would span fewer grey levels has its contrast stretched to this many.
MAX_NOISE_LEVELS = 1.0  # Stretching stops when the noise has a standard deviation of this many grey levels.
SATURATED_SHARE = 0.98  # A picture that reaches this share of white is saturated, which hides its noise.

_SENSOR_BITS = (8, 10, 12, 14, 16)
_MAX_SAMPLES = 1 << 17  # The range is measured on about this many pixels at most.
_FLOAT_OVERSHOOT = 2.0  # Floats below this value are taken to run from 0 to 1, because filters overshoot a little.
_MEDIAN_DIFFERENCE_SIGMAS = 0.954  # This is the median difference between two pixels with Gaussian noise.


class LinearMap(NamedTuple):
    """A pixel's grey level is `gain * value + offset`, clipped to 0..255."""

    gain: float
    offset: float = 0.0


class DepthMemory:
    """Remembers the bit depth of one camera's frames, so that a dim frame stays dim.

    A single corrupt frame does not change how the following ones are read.
    """

    def __init__(self) -> None:
        self._white_levels: deque[float] = deque(maxlen=DEPTH_MEMORY_FRAMES)

    def white_level(self, shown: float) -> float:
        """Add the white level that a frame shows, and return the one with which to read that frame."""
        self._white_levels.append(shown)
        confirmations = min(DEPTH_CONFIRMATION_FRAMES, math.ceil(len(self._white_levels) / 2))
        return max(shown, heapq.nlargest(confirmations, self._white_levels)[-1])


def estimate_map(values: NDArray[Any], memory: DepthMemory | None = None) -> LinearMap:
    """Return the map to 8 bits for an array of shape (height, width, channels).

    White is the top of the smallest sensor depth that holds all values but the outliers. Thermal and X-ray pictures
    use a narrow band of their depth, which would leave only a few grey levels, so such a band is stretched.
    """
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _MAX_SAMPLES))
    samples = values[::step, ::step].astype(np.float32)
    low, high = _robust_range(samples)
    if values.dtype.kind in "bf" and values.max() < _FLOAT_OVERSHOOT:
        return LinearMap(255)
    white = next((float(2**bits - 1) for bits in _SENSOR_BITS if high < 2**bits), high)
    if memory:
        white = memory.white_level(white)
    gain = 255 / white
    if not 0 < (high - low) * gain < MIN_RANGE_LEVELS or high >= SATURATED_SHARE * white:
        return LinearMap(gain)
    # A gain above 1 would add no information to whole numbers.
    stretched = max(gain, min(MIN_RANGE_LEVELS / (high - low), MAX_NOISE_LEVELS / max(_noise(samples), 1.0)))
    offset = float(np.median(samples)) * (gain - stretched)  # The background keeps its grey level, if both ends fit.
    return LinearMap(stretched, min(max(offset, -low * stretched), 255 - high * stretched))


def _robust_range(samples: NDArray[np.float32]) -> tuple[float, float]:
    """Return the least and the greatest value, without the outliers."""
    pixels = samples.shape[0] * samples.shape[1]
    outliers = int(min(max(OUTLIER_SHARE * pixels, MIN_OUTLIERS), MAX_OUTLIER_SHARE * pixels)) * samples.shape[2]
    ordered = np.sort(samples, axis=None)
    return max(float(ordered[outliers]), 0.0), max(float(ordered[-1 - outliers]), 0.0)


def _noise(samples: NDArray[np.float32]) -> float:
    """Return the standard deviation of the noise, estimated from the differences between neighbours."""
    differences = np.diff(samples.reshape(-1, samples.shape[2]), axis=0)
    return float(np.median(np.abs(differences))) / _MEDIAN_DIFFERENCE_SIGMAS if differences.size else 0.0
