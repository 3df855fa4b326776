"""Render placed parts. Each pixel is weighted by the share of its area that a part covers, so poses are exact."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.geometry.shape import pixel_coverage as rings_coverage
from lineament.records import Pose
from lineament.runtime.arrays import Floats, Grey
from lineament_tools.simulation.shapes import Part

TEACH_MARGIN_PX = 10  # A teach picture has this margin around the part.

_SHADOW_OFFSET_PX = (3, 4)  # A shadow lies this far to the right of its part and below it.
_SHADOW_BLUR_PX = 3.0  # A shadow is blurred with this standard deviation.
_GRAIN_PX = 5  # The blobs of a surface's texture are about this wide.
_SURROUND_PX = 16  # A part is rendered with this margin, which holds its shadow.


@dataclass(frozen=True, slots=True)
class Look:
    """The lighting, surfaces and sensor of a simulated image."""

    background: float = 190.0  # This is the background's grey level.
    part: float = 70.0  # This is the parts' grey level.
    uneven: float = 0.15  # This share of the light is lost from one side of the frame to the other.
    shadow: float = 0.15  # This share of the light is lost in a shadow.
    texture: float = 3.0  # This is the standard deviation of the surface texture, in grey levels.
    blur_px: float = 0.8  # This is the standard deviation of the lens blur.
    noise: float = 2.5  # This is the standard deviation of the sensor noise, in grey levels.


CLEAN = Look(uneven=0, shadow=0, texture=0, noise=0)


@dataclass(frozen=True, slots=True)
class Placed:
    """A part in a scene."""

    part: Part
    pose: Pose
    intensity: float | None = None  # This is the part's grey level. With None, the look's applies.
    visible: float = 1.0  # A scene sets this to the share of the outline that is in the frame and not occluded.
    track: int = 0  # This number identifies the part within a scene or on a belt.

    @property
    def shape(self) -> BaseGeometry:
        """Return the part's shape in the frame's pixels."""
        (a, b, x), (c, d, y) = self.pose.matrix
        return affinity.affine_transform(self.part.shape, [a, b, c, d, x, y])


def coverage(shape: BaseGeometry, corner: tuple[int, int], size: tuple[int, int]) -> Floats:
    """Return the covered share of each pixel of a window, which must hold the shape with a pixel to spare."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape)))
    return rings_coverage([shapely.get_coordinates(ring) - corner for ring in rings], (size[1], size[0]))


@lru_cache(maxsize=2)
def _noise_field(width: int, height: int) -> Floats:
    """Return cached unit noise. Each picture takes a window of it, which is much faster than generating its own."""
    return np.random.default_rng(0).standard_normal((height + 256, width + 256), np.float32)


def _noise(size: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Return unit white noise for a frame of this width and height."""
    width, height = size
    x, y = rng.integers(256, size=2)
    return _noise_field(-(-width // 512) * 512, -(-height // 512) * 512)[y : y + height, x : x + width]


def _grain(size: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Return smooth noise that serves as surface texture."""
    coarse = rng.standard_normal((size[1] // _GRAIN_PX + 2, size[0] // _GRAIN_PX + 2), np.float32)
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.float32)


def _draw_part(image: Floats, placed: Placed, look: Look) -> None:
    """Draw a part and its shadow into the image."""
    shape = placed.shape
    left, top = (math.floor(edge) - _SURROUND_PX for edge in shape.bounds[:2])
    right, bottom = (math.ceil(edge) + _SURROUND_PX for edge in shape.bounds[2:])
    window = image[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if not window.size:
        return
    size = right - left, bottom - top
    x, y = max(-left, 0), max(-top, 0)
    in_frame = slice(y, y + window.shape[0]), slice(x, x + window.shape[1])
    covered = coverage(shape, (left, top), size)
    if look.shadow:
        shade = cv2.GaussianBlur(np.roll(covered, _SHADOW_OFFSET_PX, axis=(1, 0)), (0, 0), _SHADOW_BLUR_PX)
        window *= 1 - look.shadow * shade[in_frame]
    surface = look.texture * _grain(size, np.random.default_rng(placed.track))[in_frame] if look.texture else 0
    window += covered[in_frame] * ((look.part if placed.intensity is None else placed.intensity) + surface - window)


def photograph(
    placed: Sequence[Placed], size: tuple[int, int], look: Look | None = None, seed: int = 0, exposure: int = 0
) -> Grey:
    """Render the parts, each on top of those before it.

    `size` is width and height. A different `exposure` changes only the noise.
    """
    look = look or Look()
    rng = np.random.default_rng(seed)
    width, height = size
    image: Floats = np.full((height, width), look.background, np.float32)
    if look.texture:
        image += look.texture * _grain(size, rng)
    for placed_part in placed:
        _draw_part(image, placed_part, look)
    if look.uneven:
        falloff_x, falloff_y = rng.dirichlet([1, 1]) * rng.choice([-1, 1], 2) * look.uneven / 2
        image *= 1 + np.linspace(-falloff_x, falloff_x, width, dtype=np.float32)
        image *= 1 + np.linspace(-falloff_y, falloff_y, height, dtype=np.float32)[:, None]
    if look.blur_px:
        cv2.GaussianBlur(image, (0, 0), look.blur_px, dst=image)
    if look.noise:
        image += look.noise * _noise(size, np.random.default_rng([seed, exposure]))
    return np.rint(image, out=image).clip(0, 255, out=image).astype(np.uint8)


def teach_picture(part: Part, look: Look = CLEAN, seed: int = 0) -> Grey:
    """Render the part centred at angle 0, so that a model taught from the picture reports `Placed.pose`."""
    width, height = (math.ceil(2 * half_side) + 2 * TEACH_MARGIN_PX for half_side in part.shape.bounds[2:])
    return photograph([Placed(part, Pose((width - 1) / 2, (height - 1) / 2))], (width, height), look, seed)
