"""Direct measurements of how alike a model's crop and an aligned crop of the frame are.

The comparator network is good at outlines and poses. These add what it resolves poorly: small marks, fills and hues.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from lineament.extract.colour import as_one_channel, as_three_channels
from lineament.runtime.arrays import Flags, Floats, Grey, Ints

DETAIL_SIGMAS_PX = (0.9, 2.5)  # Detail is the difference of two Gaussian blurs with these sigmas.
MARGIN_PX = 2  # The interior and the background keep this far from the outline.
MARK_DEPTH_PX = 3  # Marks are looked for deeper inside the outline than this.
MIN_MARK_GREYS = 0.2  # Marks with a lower RMS contrast are mostly noise.
NOISE_KURTOSIS = 3.0  # Marks are distinct when their kurtosis exceeds that of Gaussian noise.
CORE_SHARE = 0.5  # The core lies deeper inside than this share of the deepest point.
DARK_GREYS = 12.0  # This is added before taking logarithms, so that noise in the dark does not count as colour.
MIN_DETAIL_GREYS = 1.0  # Detail that is fainter than this is mostly noise.
MIN_CHROMA = 0.1  # A hue is uncertain when the logarithms of the channels differ by less than this.
MAX_SATURATION_RATIO = 2.0  # Exposure and blur may change the saturation of one hue by this factor.
NEARBY_PX = 5  # Silhouettes are compared on the part and this far around it.
FOREGROUND_CONTRAST_SHARE = 0.67  # A pixel is mostly foreground when it has this share of the part's mean contrast.
MIN_FOREGROUND_CONTRAST = 0.02  # This logarithmic contrast is added to that mean, for a part that hardly shows.


class Similarity(NamedTuple):
    """Correlations are 1 and differences are 0 for equal crops."""

    marks: float  # This is the correlation of the detail's strength, without what follows the outline as a rim does.
    missing_marks: float  # This is what that correlation lacks, times how distinct the model's marks are.
    edges: float  # This is the correlation of the gradient's magnitude on and around the part.
    directions: float  # This is the correlation of the gradient's directions, whatever their sign.
    silhouette: float  # This is the intersection over union of what stands out from the background in both.
    texture: float  # The strength of the detail in the core differs by this logarithm.
    hue: float  # The chroma differs by this share of its size, beyond a change of lamp or of saturation.


class Regions(NamedTuple):
    """Values for a crop's pixels. All but the first two are weights that sum to 1."""

    depths: Ints  # This is the distance inside the outline, in whole pixels.
    nearby: Flags
    part: Floats
    interior: Floats
    core: Floats
    surroundings: Floats  # This is the part with a margin.
    background: Floats


class Description(NamedTuple):
    """What is compared of one crop. The first three have unit length."""

    marks: Floats
    edges: Floats
    directions: Floats
    foreground: Floats  # This is near 1 for each nearby pixel that stands out from the background.
    texture: float
    colour: Floats  # This is the logarithm of the colour of what stands out from the background.
    contrast: Floats  # This is that minus the logarithm of the background's colour.

    @property
    def distinctness(self) -> float:
        """This is 0 when the marks are spread as noise or grain is, and above 1 when a few small ones stand out."""
        return math.log(max(len(self.marks) * float(np.sum(np.square(self.marks) ** 2)) / NOISE_KURTOSIS, 1))


def regions_of(mask: Grey) -> Regions:
    """Return the regions of a model's mask."""
    inside, outside = (cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, 3) for each in (mask > 127, mask <= 127))
    margin = min(MARGIN_PX, inside.max() / 2)
    masks = (
        inside > 0,
        inside > margin,
        inside > CORE_SHARE * inside.max(),
        outside <= MARGIN_PX + 1,
        outside > MARGIN_PX,
    )
    return Regions(
        inside.round().astype(np.int64).ravel(),
        (outside <= NEARBY_PX).ravel(),
        *((each / np.float32(max(each.sum(), 1))).astype(np.float32).ravel() for each in masks),
    )


def smoothed(crop: Grey) -> Floats:
    """Return a crop in grey, without its finest noise."""
    return np.asarray(
        cv2.GaussianBlur(as_one_channel(crop).astype(np.float32), (0, 0), DETAIL_SIGMAS_PX[0]), np.float32
    )


def detail_of(smooth: Floats, inside: Flags) -> Floats:
    """Return the detail of a smoothed crop within a region, and 0 elsewhere. What lies outside does not leak in."""
    weights = inside.astype(np.float32).reshape(smooth.shape)
    sums, counts = (cv2.GaussianBlur(each, (0, 0), DETAIL_SIGMAS_PX[1]) for each in (smooth * weights, weights))
    return np.asarray((smooth - sums / (counts + np.float32(1e-6))) * weights, np.float32)


def log_colours(crop: Grey) -> Floats:
    """Return the logarithms of each pixel's three channels. A change of lamp adds the same to every pixel."""
    return np.asarray(np.log(as_three_channels(crop).reshape(-1, 3) + np.float32(DARK_GREYS)))


def describe(crop: Grey, regions: Regions) -> Description:
    """Return the description of a grey or BGR crop."""
    smooth = smoothed(crop)
    gradient = (cv2.Sobel(smooth, cv2.CV_32F, 1, 0) + 1j * cv2.Sobel(smooth, cv2.CV_32F, 0, 1)).ravel()
    magnitude = abs(gradient) + np.float32(1e-3)
    root = np.sqrt(magnitude)
    directions = (gradient * gradient / (magnitude * root) * np.sqrt(regions.surroundings)).astype(np.complex64)
    colours = log_colours(crop)
    background = regions.background @ colours
    deviations = abs(colours - background) @ np.full(3, 1 / 3, np.float32)
    weights = regions.part * (deviations + 1e-3)
    weights /= weights.sum()
    colour = weights @ colours
    foreground_contrast = FOREGROUND_CONTRAST_SHARE * (regions.part @ deviations + MIN_FOREGROUND_CONTRAST)
    nearby_deviations = cv2.GaussianBlur(deviations.reshape(smooth.shape), (3, 3), 0).ravel()[regions.nearby]
    return Description(
        _marks_of(smooth, regions.depths),
        _unit((root - regions.surroundings @ root) * np.sqrt(regions.surroundings)),
        _unit(np.stack([directions.real, directions.imag]).ravel()),
        np.tanh(nearby_deviations / foreground_contrast),
        float(np.log(regions.core @ abs(as_one_channel(crop) - smooth).ravel() + MIN_DETAIL_GREYS)),
        colour,
        colour - background,
    )


def _marks_of(smooth: Floats, depths: Ints) -> Floats:
    """Return the strength of the detail well inside a part. A dimple keeps it whichever side the lamp lights."""
    deep = depths > MARK_DEPTH_PX
    levels, strength, detail = depths[deep], np.zeros_like(smooth), detail_of(smooth, deep).ravel()[deep]

    def without_mean_at_each_depth(values: Floats) -> Floats:
        return np.asarray(values - np.bincount(levels, values)[levels] / np.bincount(levels)[levels])

    strength.ravel()[deep] = abs(without_mean_at_each_depth(detail))
    marks = without_mean_at_each_depth(np.asarray(cv2.GaussianBlur(strength, (5, 5), 1), np.float32).ravel()[deep])
    return _unit(marks, MIN_MARK_GREYS * math.sqrt(len(marks) + 1))


def similarity_of(model: Description, frame: Description) -> Similarity:
    """Compare the descriptions of two aligned crops."""
    taught, seen, taught_colour, seen_colour = (
        each - each.sum() / 3 for each in (model.contrast, frame.contrast, model.colour, frame.colour)
    )
    # Another lamp leaves the contrast as it was, and another background leaves the colour.
    chroma = min(_change_of_hue(taught, seen), _change_of_hue(taught_colour, seen_colour))
    shared, joint = (each(model.foreground, frame.foreground).sum() for each in (np.minimum, np.maximum))
    marks = float(model.marks @ frame.marks)
    return Similarity(
        marks=marks,
        missing_marks=(1 - marks) * model.distinctness,
        edges=float(model.edges @ frame.edges),
        directions=float(model.directions @ frame.directions),
        silhouette=float(shared / (joint + 1e-6)),
        texture=abs(model.texture - frame.texture),
        hue=chroma / (_length(taught) + _length(seen) + MIN_CHROMA),
    )


def _change_of_hue(taught: Floats, seen: Floats) -> float:
    """Return the distance between two chromas, without what a change of saturation explains."""
    gain = min(max(float(taught @ seen / (taught @ taught + 1e-6)), 1 / MAX_SATURATION_RATIO), MAX_SATURATION_RATIO)
    return _length(seen - gain * taught) / math.sqrt(gain)


def _length(vector: Floats) -> float:
    return float(np.sqrt(vector @ vector))


def _unit(vector: Floats, noise: float = 1e-3) -> Floats:
    """Return a vector at unit length, or shorter if it is hardly longer than its noise."""
    return np.asarray(vector / np.sqrt(vector @ vector + noise**2), np.float32)
