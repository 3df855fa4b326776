"""The likely rotations between two crops with one centre, by circular correlation of rings around that centre."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lineament.extract.colour import as_one_channel
from lineament.extract.crop_source import CropSource
from lineament.runtime.arrays import ComplexArray, Floats

RINGS = 14
# A holder or a shadow does not reach the inner rings, and the gradient's magnitude does not depend on the lamp's side.
INNER_GRADIENTS = np.s_[1:, :9]
RING_SAMPLES = 120  # This many samples lie on each ring.
RING_REACH = 1.08  # The outermost ring has this radius, in radii of the part.
CROP_SIDE_PX = 64  # The rings are taken from a crop of this side.
CROP_REACH = 1.25  # That crop reaches this many radii from the centre.
MIN_RING_CONTRAST = 0.5  # A ring is not amplified beyond what this share of the usual variation would need.

_RING_RADII = np.linspace(0.2, RING_REACH, RINGS)[:, None] / CROP_REACH * CROP_SIDE_PX / 2
_RING_MEAN = np.full((RING_SAMPLES, 1), 1 / RING_SAMPLES, np.float32)
_CROP_CENTRE = (CROP_SIDE_PX - 1) / 2 * (1 + 1j)
_RING_POINTS = _CROP_CENTRE + _RING_RADII * np.exp(2j * np.pi * np.arange(RING_SAMPLES) / RING_SAMPLES)
_RING_MAP = _RING_POINTS.astype(np.complex64)[..., None].view(np.float32)


def ring_samples(source: CropSource, centre: complex, radius: complex) -> Floats:
    """Return the band-passed intensity and the root of the gradient on rings around a centre, as (2, rings, angles).

    `radius` leads from the centre towards the first sample of each ring, and is as long as the part reaches.
    """
    reach = CROP_REACH * radius
    crop = as_one_channel(source.cut(centre, reach, 1j * reach, CROP_SIDE_PX)).astype(np.float32)
    smooth = cv2.GaussianBlur(crop, (5, 5), 0.9)
    gradient = cv2.magnitude(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1))
    maps = smooth - cv2.blur(smooth, (9, 9)), cv2.sqrt(gradient)
    return np.array([cv2.remap(each, _RING_MAP, None, cv2.INTER_LINEAR) for each in maps], np.float32)


def ring_spectrum(samples: Floats) -> ComplexArray:
    """Return the Fourier transform of each ring, without its mean and with about the same energy in every ring."""
    samples = samples - samples @ _RING_MEAN
    spread = np.sqrt((samples * samples) @ _RING_MEAN)
    return np.fft.rfft(samples / (spread + MIN_RING_CONTRAST / RINGS * spread.sum(1, keepdims=True) + 1e-3))


def likely_angles(model: ComplexArray, frame: ComplexArray, mirrored: bool, symmetry: int) -> list[float]:
    """Return the angles in radians, clockwise on screen, at which a model's rings correlate well. The best is first.

    A `mirrored` model has its y negated first. Angles that the model's symmetry makes equal are given once.
    """
    products = (frame * (model if mirrored else model.conj())).sum((0, 1))
    products[np.arange(len(products)) % symmetry > 0] = 0
    scores = np.fft.irfft(products, RING_SAMPLES).tolist()
    peaks = []
    for step in range(math.ceil(RING_SAMPLES / symmetry)):
        before, score, after = scores[step - 1], scores[step], scores[(step + 1) % RING_SAMPLES]
        if before < score >= after:
            peaks.append((score, step + 0.5 * (after - before) / (2 * score - before - after)))
    return [step * math.tau / RING_SAMPLES for _, step in sorted(peaks, reverse=True)] or [0.0]
