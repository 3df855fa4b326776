"""Pictures of placed parts. A pixel takes the share of its area that a part covers, so poses are exact."""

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

from lineament.geometry.shape import coverage as rings_coverage
from lineament.records import Pose
from lineament.runtime.arrays import Floats, Grey
from lineament_tools.simulation.shapes import Part

TEACH_MARGIN_PX = 10

_SHADOW_OFFSET_PX = (3, 4)
_SHADOW_BLUR_PX = 3.0
_GRAIN_PX = 5
_SURROUND_PX = 16  # room for a shadow


@dataclass(frozen=True, slots=True)
class Look:
    """Light, surface and sensor. Tones and their spreads are in grey levels."""

    ground: float = 190.0
    part: float = 70.0
    uneven: float = 0.15  # the share of the light that is lost from one side to the other
    shadow: float = 0.15  # the share that is lost in a shadow
    texture: float = 3.0
    blur_px: float = 0.8
    noise: float = 2.5


CLEAN = Look(uneven=0, shadow=0, texture=0, noise=0)


@dataclass(frozen=True, slots=True)
class Placed:
    """A part in a scene."""

    part: Part
    pose: Pose
    tone: float | None = None  # the look's own when None
    visible: float = 1.0  # the share of its outline that is in the frame and uncovered; a scene fills it in
    track: int = 0  # tells the parts of a scene or a belt apart

    @property
    def shape(self) -> BaseGeometry:
        """In the frame's pixels."""
        (a, b, x), (c, d, y) = self.pose.matrix
        return affinity.affine_transform(self.part.shape, [a, b, c, d, x, y])


def coverage(shape: BaseGeometry, corner: tuple[int, int], size: tuple[int, int]) -> Floats:
    """The covered share of each pixel in a window that holds the whole shape, with a pixel to spare."""
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(shape)))
    return rings_coverage([shapely.get_coordinates(ring) - corner for ring in rings], (size[1], size[0]))


@lru_cache(maxsize=2)
def _speckle(width: int, height: int) -> Floats:
    """Unit noise. Each picture takes a window of it, which is much quicker than drawing its own."""
    return np.random.default_rng(0).standard_normal((height + 256, width + 256), np.float32)


def _noise(size: tuple[int, int], rng: np.random.Generator) -> Floats:
    width, height = size
    x, y = rng.integers(256, size=2)
    return _speckle(-(-width // 512) * 512, -(-height // 512) * 512)[y : y + height, x : x + width]


def _grain(size: tuple[int, int], rng: np.random.Generator) -> Floats:
    coarse = rng.standard_normal((size[1] // _GRAIN_PX + 2, size[0] // _GRAIN_PX + 2), np.float32)
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.float32)


def _lay(image: Floats, placed: Placed, look: Look) -> None:
    shape = placed.shape
    left, top = (math.floor(edge) - _SURROUND_PX for edge in shape.bounds[:2])
    right, bottom = (math.ceil(edge) + _SURROUND_PX for edge in shape.bounds[2:])
    window = image[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    if not window.size:
        return
    size = right - left, bottom - top
    x, y = max(-left, 0), max(-top, 0)
    seen = slice(y, y + window.shape[0]), slice(x, x + window.shape[1])
    covered = coverage(shape, (left, top), size)
    if look.shadow:
        shade = cv2.GaussianBlur(np.roll(covered, _SHADOW_OFFSET_PX, axis=(1, 0)), (0, 0), _SHADOW_BLUR_PX)
        window *= 1 - look.shadow * shade[seen]
    surface = look.texture * _grain(size, np.random.default_rng(placed.track))[seen] if look.texture else 0
    window += covered[seen] * ((look.part if placed.tone is None else placed.tone) + surface - window)


def photograph(
    placed: Sequence[Placed], size: tuple[int, int], look: Look | None = None, seed: int = 0, exposure: int = 0
) -> Grey:
    """The parts, each lying on those before it. `size` is width and height; another `exposure` changes only noise."""
    look, rng = look or Look(), np.random.default_rng(seed)
    width, height = size
    image: Floats = np.full((height, width), look.ground, np.float32)
    if look.texture:
        image += look.texture * _grain(size, rng)
    for one in placed:
        _lay(image, one, look)
    if look.uneven:
        across, down = rng.dirichlet([1, 1]) * rng.choice([-1, 1], 2) * look.uneven / 2
        image *= 1 + np.linspace(-across, across, width, dtype=np.float32)
        image *= 1 + np.linspace(-down, down, height, dtype=np.float32)[:, None]
    if look.blur_px:
        cv2.GaussianBlur(image, (0, 0), look.blur_px, dst=image)
    if look.noise:
        image += look.noise * _noise(size, np.random.default_rng([seed, exposure]))
    return np.rint(image, out=image).clip(0, 255, out=image).astype(np.uint8)


def teach_picture(part: Part, look: Look = CLEAN, seed: int = 0) -> Grey:
    """The part at angle 0 with its origin at the picture's centre, so a model taught from it reports `Placed.pose`."""
    width, height = (math.ceil(2 * reach) + 2 * TEACH_MARGIN_PX for reach in part.shape.bounds[2:])
    return photograph([Placed(part, Pose((width - 1) / 2, (height - 1) / 2))], (width, height), look, seed)
