"""Rendering silhouettes and printed parts with random light, wear and dirt. Lengths are in pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from lineament.records import Pose
from lineament.runtime.arrays import Grey
from lineament_tools.simulation.camera import coverage
from lineament_tools.training.verifier.shapes import log_uniform

Image: TypeAlias = NDArray[Any]  # OpenCV's stubs do not keep the element type.
SURROUND_PX = 12  # A part is rendered with this margin, which holds its shadow.
_NOISE = np.random.default_rng(0).standard_normal((1792, 1792), np.float32)  # Each picture takes a window of this.


class Layer(NamedTuple):
    """One object of a scene."""

    shape: BaseGeometry  # This is in the frame's pixels.
    intensity: float
    surface: tuple[Image, Pose] | None = None  # A textured part has this picture, with its centre at this pose.


@dataclass(frozen=True)
class Lighting:
    """The light, surfaces and sensor of one scene. Amplitudes are shares of the contrast unless they say otherwise."""

    background: float  # This is a grey level.
    part: float  # This is a grey level.
    blur_px: float = 0.1
    noise: float = 0.0  # This is in grey levels.
    grain: float = 0.0  # This is in grey levels.
    uneven: float = 0.0  # This share of the light varies across the frame.
    shadow: float = 0.0  # This share of the light is lost in a shadow.
    shadow_offset: tuple[int, int] = (0, 0)
    shadow_blur_px: float = 0.0
    sheen: float = 0.0
    stains: float = 0.0
    scratches: float = 0.0
    glare: float = 0.0
    dust: float = 0.0
    aliased: bool = False  # Each pixel shows either the part or the background.

    @classmethod
    def random(cls, rng: Generator, dark_parts: bool, harshness: float) -> Lighting:
        """Return a lighting in which each kind of disturbance occurs with a probability of about `harshness`."""

        def sometimes(low: float, high: float) -> float:
            return rng.uniform(low, high) * (rng.random() < harshness)

        contrast = log_uniform(rng, 20, 90) if rng.random() < harshness else rng.uniform(70, 220)
        dark = rng.uniform(10, min(250 - contrast, 130))
        offset = rng.uniform(1, 6) * np.exp(1j * rng.uniform(0, 7))
        return cls(
            background=dark + contrast * dark_parts,
            part=dark + contrast * (not dark_parts),
            blur_px=rng.uniform(0.5, 1.1) + sometimes(0, 1.6),
            noise=min(rng.uniform(0.5, 3.5) + sometimes(0, 9), contrast / 7),
            grain=min(rng.uniform(0, 4) + sometimes(0, 4), contrast / 8),
            uneven=rng.uniform(0, 0.15) + sometimes(0, 0.2),
            shadow=min(rng.uniform(0.03, 0.25), contrast / 250) * (rng.random() < 0.7),
            shadow_offset=(round(offset.real), round(offset.imag)),
            shadow_blur_px=rng.uniform(1.5, 4),
            sheen=sometimes(0, 0.3) * (rng.random() < 0.6),
            stains=sometimes(0.1, 0.55),
            scratches=sometimes(0.2, 1.0),
            glare=sometimes(0.3, 1.3),
            dust=sometimes(0.5, 1.0),
        )

    def as_drawn(self, rng: Generator) -> Lighting:
        """Return the lighting of a picture that a program has drawn: flat greys, with no noise and no blur."""
        greys = (0, 255) if rng.random() < 0.3 else sorted((self.part, self.background))
        part, background = greys if self.part < self.background else greys[::-1]
        return Lighting(background, part, aliased=rng.random() < 0.6)

    def as_backlight(self, rng: Generator) -> Lighting:
        """Return this lighting for black parts on a background that may saturate the sensor."""
        lit = replace(self, background=rng.uniform(180, 300), part=rng.uniform(-10, 30), shadow=0, sheen=0)
        return replace(lit, grain=self.grain / 4, stains=0, scratches=0, glare=0, dust=0)

    @property
    def is_crisp(self) -> bool:
        """Whether a small difference between two shapes shows clearly."""
        disturbed = self.stains or self.scratches or self.glare or self.sheen
        return not disturbed and self.blur_px < 1.5 and abs(self.background - self.part) > 12 * self.noise


def smooth_noise(rng: Generator, shape: Sequence[int], width_px: float) -> Image:
    """Return unit noise whose blobs are about `width_px` across."""
    coarse = _window_of_noise(rng, [int(side / width_px) + 2 for side in shape])
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def _window_of_noise(rng: Generator, shape: Sequence[int]) -> Image:
    y, x = rng.integers(np.subtract(_NOISE.shape, shape))
    return _NOISE[y : y + shape[0], x : x + shape[1]]


def _draw(image: Image, layer: Layer, light: Lighting, rng: Generator) -> None:
    """Draw one object and its shadow into the image."""
    left, top = (math.floor(edge) - SURROUND_PX for edge in layer.shape.bounds[:2])
    right, bottom = (math.ceil(edge) + SURROUND_PX for edge in layer.shape.bounds[2:])
    window = image[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if not window.size:
        return
    x, y = max(-left, 0), max(-top, 0)
    in_frame = slice(y, y + window.shape[0]), slice(x, x + window.shape[1])
    covered = coverage(layer.shape, (left, top), (right - left, bottom - top))
    if light.aliased:
        covered = covered.round()
    if light.shadow:
        side = 2 * round(1.5 * light.shadow_blur_px) + 1
        window *= 1 - light.shadow * cv2.blur(np.roll(covered, light.shadow_offset, (0, 1)), (side, side))[in_frame]
    contrast = light.background - light.part
    face: Image = np.full(window.shape, layer.intensity, np.float32)
    if layer.surface:
        picture, pose = layer.surface
        matrix = np.array(pose.matrix)
        matrix[:, 2] -= matrix[:, :2] @ ((np.array(picture.shape[::-1]) - 1) / 2) + (left + x, top + y)
        face += cv2.warpAffine(picture, matrix, window.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    if light.sheen:
        face += light.sheen * contrast * smooth_noise(rng, window.shape, rng.uniform(25, 120))
    if light.stains:
        blotches = (smooth_noise(rng, window.shape, rng.uniform(8, 40)) - rng.uniform(0.3, 1.8)) * rng.uniform(1, 6)
        face += light.stains * contrast * rng.choice([1, 1, -0.5]) * blotches.clip(0, 1)
    if light.dust:
        specks = _window_of_noise(rng, window.shape) > rng.uniform(2.8, 3.6)
        face += light.dust * contrast * cv2.dilate(specks.astype(np.float32), np.ones(rng.integers(2, 4, 2), np.uint8))
    window += covered[in_frame] * (face - window)


def _add_scratches(image: Image, light: Lighting, rng: Generator) -> None:
    """Draw thin lines and specks across the parts and the background."""
    size, contrast = np.array(image.shape[::-1]), abs(light.background - light.part)
    marks = np.zeros(image.shape, np.float32)
    for _ in range(rng.integers(1, image.size // 15000 + 3)):
        start = rng.uniform(0, size)
        end = start + rng.normal(0, rng.choice([1, 40, 200]), 2)
        step = rng.choice([-1, 1]) * rng.uniform(0.4, 1) * light.scratches * contrast
        cv2.line(marks, start.astype(int).tolist(), end.astype(int).tolist(), (step,), int(rng.integers(1, 4)))
    image += marks


def _add_glare(image: Image, light: Lighting, rng: Generator) -> None:
    """Add a few bright spots, which either raise the grey levels or wash them out."""
    for _ in range(rng.integers(2, image.size // 100000 + 4)):
        radius = log_uniform(rng, 12, 90)
        rows, columns = (np.exp(-(((np.arange(n) - rng.uniform(0, n)) / radius) ** 2)) for n in image.shape)
        spot = np.outer(light.glare * rows.astype(np.float32), columns.astype(np.float32))
        if rng.random() < 0.7:
            image += spot * (abs(light.background - light.part) if radius > 45 else 200)
        else:
            image += np.minimum(spot, 1) * (max(light.background, light.part) - image)


def render(
    layers: Sequence[Layer], size: tuple[int, int], light: Lighting, rng: Generator, blotches: float = 0
) -> Grey:
    """Render the objects, each on top of those before it. `blotches` is the background's pattern, in grey levels."""
    shape = size[::-1]
    image: Image = np.full(shape, light.background, np.float32)
    if blotches:
        image += blotches * np.tanh(2 * smooth_noise(rng, shape, log_uniform(rng, 4, 40)))
    for layer in layers:
        _draw(image, layer, light, rng)
    image += light.grain * smooth_noise(rng, shape, rng.uniform(3, 12))
    if light.scratches:
        _add_scratches(image, light, rng)
    if light.glare:
        _add_glare(image, light, rng)
    image *= cv2.resize(1 + light.uneven * rng.uniform(-1, 1, (2, 2)).astype(np.float32), size)
    image = cv2.GaussianBlur(image, (0, 0), light.blur_px) + light.noise * _window_of_noise(rng, shape)
    return np.asarray(np.rint(image).clip(0, 255), np.uint8)


def random_print(rng: Generator, side: int) -> Image:
    """Return a square pattern of blotches, panels and lettering about 0, as on a printed or assembled part."""
    picture = np.zeros((side, side), np.float32)
    if rng.random() < 0.6:
        field = smooth_noise(rng, picture.shape, side * log_uniform(rng, 0.04, 0.4))
        picture += rng.uniform(10, 80) * np.tanh(field * log_uniform(rng, 0.5, 6))
    for _ in range(rng.integers(0 if picture.any() else 2, 9)):
        corner = (rng.uniform(0.15, 0.5, 2) * side).astype(int)
        opposite = side - corner if rng.random() < 0.4 else corner + (rng.uniform(0.05, 0.4, 2) * side).astype(int)
        grey = (rng.uniform(-80, 80),)
        match rng.integers(4):
            case 0:
                cv2.circle(picture, opposite.tolist(), int(side * rng.uniform(0.02, 0.15)) + 1, grey, -1)
            case 1:
                cv2.line(picture, corner.tolist(), opposite.tolist(), grey, side // 50 + 1)
            case _:
                cv2.rectangle(picture, corner.tolist(), opposite.tolist(), grey, -1)
    return cv2.GaussianBlur(picture, (0, 0), 0.5 + side * rng.uniform(0, 0.025) * (rng.random() < 0.4))


def varied_print(picture: Image, variation: float, rng: Generator) -> Image:
    """Return a pattern as another part of the same kind shows it. `variation` is 0 for none and 1 for much."""
    side = len(picture)
    rows, columns = (
        coordinates + variation * 0.014 * side * smooth_noise(rng, picture.shape, side * rng.uniform(0.2, 0.8))
        for coordinates in list[Image](np.indices(picture.shape, np.float32))
    )
    warped = cv2.remap(
        picture, columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    gain = 1 + 0.3 * variation * smooth_noise(rng, picture.shape, side / 2)
    own_pattern = smooth_noise(rng, picture.shape, max(side * log_uniform(rng, 0.01, 0.3), 2))
    return np.asarray(warped * gain + variation * 0.25 * picture.std() * own_pattern, np.float32)
