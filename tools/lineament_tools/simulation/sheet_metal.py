"""Simulated photographs of sheet metal from above, with burrs, side walls, shadows, scratches, dust and glare.

The renderer shares no code with the product or with the edge network's training. Lengths are in millimetres.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import affinity
from shapely.geometry.base import BaseGeometry

_Image: TypeAlias = NDArray[Any]  # OpenCV's stubs do not keep the element type.


class Finish(NamedTuple):
    """The range of a surface's mean grey level, and the share by which sheen varies it."""

    min_grey: float
    max_grey: float
    sheen: float


FINISHES = {
    "bare": Finish(70, 180, 0.3),
    "galvanised": Finish(110, 200, 0.25),
    "brushed": Finish(90, 190, 0.35),
    "aluminium": Finish(160, 235, 0.2),
    "black": Finish(15, 50, 0.3),
    "painted": Finish(50, 230, 0.08),
}
# Each background's mean grey level lies in this range.
BACKGROUND_GREYS = {"paper": (195, 240), "table": (100, 160), "mat": (20, 55), "backlight": (225, 270)}
# Each background's texture varies its grey level by this share.
BACKGROUND_TEXTURE = {"paper": 0.008, "table": 0.025, "mat": 0.07, "backlight": 0}
# These pairs of finish and background are simulated.
FINISHES_AND_BACKGROUNDS = [
    *((finish, background) for background in ("paper", "table", "mat") for finish in FINISHES),
    ("bare", "backlight"),
]
FINISHES_AND_BACKGROUNDS.remove(("black", "mat"))
# The means of a part and its background differ by this much. Sheen and glare can still reverse the contrast locally.
MIN_CONTRAST_GREYS = 35


@dataclass(frozen=True)
class Photo:
    image: NDArray[np.uint8]
    homography: NDArray[np.float64]  # It maps the part's millimetres to pixels.

    def place(self, x: float, y: float) -> tuple[float, float]:
        """Return the pixel that shows a point of the part."""
        column, row = cv2.perspectiveTransform(np.array([[[x, y]]], float), self.homography)[0, 0]
        return column, row


def photograph_sheet_metal(
    shape: BaseGeometry,
    px_per_mm: float,
    look: tuple[str, str],
    rng: np.random.Generator,
    size: tuple[int, int],
    misaligned: bool = True,
    burr_mm: float = 0.3,
) -> Photo:
    """Render a part at a random pose in a frame of `size`, which is width and height.

    `misaligned` tilts the camera by up to 3° and makes `px_per_mm` wrong by up to 1%.
    """
    finish, background = look
    camera = _Camera(shape, px_per_mm, rng, size, misaligned)
    part_grey = background_grey = 0.0
    while abs(part_grey - background_grey) < MIN_CONTRAST_GREYS:
        part_grey = rng.uniform(FINISHES[finish].min_grey, FINISHES[finish].max_grey)
        background_grey = rng.uniform(*BACKGROUND_GREYS[background])
    front_lit = background != "backlight"
    if not front_lit:
        part_grey = rng.uniform(10, 60)

    burrs = [shape.boundary.interpolate(share, normalized=True) for share in rng.random(rng.integers(5))]
    shape = shapely.union_all([shape, *(burr.buffer(rng.uniform(0.3, 1) * burr_mm, 3) for burr in burrs)])
    thickness = rng.uniform(0.8, 3)
    light = np.exp(1j * rng.uniform(0, 7))
    top = camera.coverage([shape])
    solid = np.maximum(top, camera.coverage([camera.at_depth(shape, thickness * k / 4) for k in range(5)]))

    image = background_grey * (1 + camera.grain(0.3) * BACKGROUND_TEXTURE[background])
    if background == "table":
        image *= 1 + 0.03 * camera.streaks(1.0, 25)
    if front_lit:
        image *= 1 - rng.uniform(0, 0.3) * camera.blur(solid, thickness / 2)  # The part blocks ambient light.
        _cast_shadows(image, camera, shape, thickness, light)

    wall_grey = part_grey * (rng.uniform(0.3, 0.9) if rng.random() < 0.6 else rng.uniform(1.1, 1.6))
    if not front_lit:
        wall_grey = rng.uniform(part_grey, 0.6 * background_grey)
    image += solid * (wall_grey * (1 + 0.2 * camera.grain(15) + 0.08 * camera.grain(0.3)) - image)

    face = _render_top_face(camera, finish if front_lit else "painted", part_grey, front_lit)
    if front_lit:  # The rounded edge is brighter on the side of the light and darker on the other.
        rounded = camera.blur(top, rng.uniform(0.08, 0.2))
        slope = light.real * cv2.Sobel(rounded, -1, 1, 0) + light.imag * cv2.Sobel(rounded, -1, 0, 1)
        face *= 1 + rng.uniform(0, 0.5) * slope / np.abs(slope).max() - rng.uniform(0, 0.5) * (1 - rounded)
    image += top * (face - image)

    dust = camera.strokes(25, lambda: (0, rng.uniform(0.1, 0.5)))
    image += dust * ((rng.uniform(20, 240) if front_lit else 60) - image)
    image *= 1 + rng.uniform(0, 0.06) * camera.grain(80)
    return Photo(camera.expose(image), camera.homography)


class _Camera:
    """A random view of one part. It renders masks and textures, whose sizes are given in millimetres."""

    def __init__(
        self, shape: BaseGeometry, px_per_mm: float, rng: np.random.Generator, size: tuple[int, int], misaligned: bool
    ) -> None:
        self.rng = rng
        self.size = size
        self.px_per_mm = px_per_mm
        self.distance = rng.uniform(350, 700)
        nadir = rng.uniform(0, 90) * np.exp(1j * rng.uniform(0, 7))
        self.nadir = (nadir.real, nadir.imag)
        rotation = px_per_mm * (1 + misaligned * rng.uniform(-0.01, 0.01)) * np.exp(1j * rng.uniform(0, 7))
        tilt = misaligned * np.radians(rng.uniform(0, 3)) / self.distance * np.exp(1j * rng.uniform(0, 7))
        radius = np.hypot(*shapely.get_coordinates(shape).T).max()
        margin = np.subtract(size, 2.2 * px_per_mm * radius).clip(0) / 2
        self.centre = np.divide(size, 2) + rng.uniform(-margin, margin) * 0.6
        x, y = self.centre
        similarity = np.array([[rotation.real, -rotation.imag, x], [rotation.imag, rotation.real, y], [0, 0, 1]])
        self.homography = similarity @ np.array([[1, 0, 0], [0, 1, 0], [tilt.real, tilt.imag, 1]])

    def at_depth(self, shape: BaseGeometry, depth: float) -> BaseGeometry:
        """Return the shape as perspective shows it when it lies `depth` below the top face."""
        zoom = self.distance / (self.distance + depth)
        return affinity.scale(shape, zoom, zoom, origin=self.nadir)

    def coverage(self, shapes: Iterable[BaseGeometry]) -> _Image:
        """Return the share of each pixel that any of the shapes covers."""
        oversampling = 4 if self.px_per_mm < 6 else 2
        canvas = np.zeros((self.size[1] * oversampling, self.size[0] * oversampling), np.uint8)
        for shape in shapes:
            # OpenCV fills a polygon's border too, so the shape is eroded first.
            eroded = shape.buffer(-0.4 / oversampling / self.px_per_mm, join_style="mitre")
            rings = [shapely.get_coordinates(ring)[None] for ring in shapely.get_rings(shapely.get_parts(eroded))]
            pixels = [(cv2.perspectiveTransform(ring, self.homography) + 0.5) * oversampling - 0.5 for ring in rings]
            cv2.fillPoly(canvas, [np.rint(ring * 16).astype(np.int32) for ring in pixels], 255, shift=4)
        return cv2.resize(canvas, self.size, interpolation=cv2.INTER_AREA) / np.float32(255)

    def blur(self, image: _Image, sigma_mm: float) -> _Image:
        """Return the image with a Gaussian blur. A wide blur runs on a smaller copy, which is faster."""
        sigma_px = sigma_mm * self.px_per_mm
        if sigma_px < 6:
            return cv2.GaussianBlur(image, (0, 0), sigma_px)
        small = cv2.resize(image, None, fx=3 / sigma_px, fy=3 / sigma_px, interpolation=cv2.INTER_AREA)
        return cv2.resize(cv2.GaussianBlur(small, (0, 0), 3), self.size)

    def grain(self, width: float) -> _Image:
        """Return smooth unit noise whose blobs are `width` across."""
        cells = [int(side / max(width * self.px_per_mm, 1)) + 2 for side in self.size[::-1]]
        return cv2.resize(self.rng.standard_normal(cells, np.float32), self.size, interpolation=cv2.INTER_CUBIC)

    def streaks(self, width: float, length: float) -> _Image:
        """Return elongated noise. Half of the time it follows the part's x axis, as rolling and brushing leave it."""
        part_angle = np.arctan2(self.homography[1, 0], self.homography[0, 0])
        angle = part_angle if self.rng.random() < 0.5 else self.rng.uniform(0, 7)
        axes = np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0]])
        axes /= np.maximum(np.array([[length], [width]]) * self.px_per_mm, 1)
        noise = self.rng.standard_normal((512, 64), np.float32)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return 1.4 * cv2.warpAffine(noise, axes, self.size, flags=flags, borderMode=cv2.BORDER_WRAP)

    def spangles(self, width: float) -> _Image:
        """Return the crystal pattern of galvanised steel, as Voronoi cells of random brightness."""
        seeds = np.ones(self.size[::-1], np.uint8)
        seeds.ravel()[self.rng.integers(seeds.size, size=int(seeds.size / (width * self.px_per_mm) ** 2))] = 0
        labels: _Image = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3)[1]
        return np.asarray(self.rng.uniform(-1.7, 1.7, labels.max() + 1), np.float32).take(labels)

    def strokes(self, count: int, random_size: Callable[[], tuple[float, float]]) -> _Image:
        """Return a mask of strokes on and around the part. `random_size` gives each one's length and width."""
        canvas = np.zeros(self.size[::-1], np.uint8)
        for _ in range(count):
            length, width = np.multiply(random_size(), self.px_per_mm)
            angle = self.rng.uniform(0, 7)
            start = self.centre + self.rng.uniform(-45, 45, 2) * self.px_per_mm
            end = start + length * np.array([np.cos(angle), np.sin(angle)])
            first, last = np.rint([start, end]).astype(int).tolist()
            cv2.line(canvas, first, last, int(255 * min(width, 1)), max(1, round(width)), cv2.LINE_AA)
        return canvas / np.float32(255)

    def glare(self) -> _Image:
        """Return a Gaussian highlight with a peak of 1 near the part."""
        along_x, along_y = (
            np.exp(-(((np.arange(side) - centre) / self.px_per_mm - self.rng.uniform(-30, 30)) ** 2) / spread**2)
            for side, centre, spread in zip(self.size, self.centre, self.rng.uniform(4, 20, 2), strict=True)
        )
        return np.outer(along_y, along_x).astype(np.float32)

    def expose(self, image: _Image) -> NDArray[np.uint8]:
        """Return the image in 8 bits with blur and noise, and at random with sharpening and JPEG artefacts."""
        rng = self.rng
        image = cv2.GaussianBlur(image.astype(np.float32), (0, 0), rng.uniform(0.6, 1.1 + self.px_per_mm / 25))
        image = image + rng.uniform(1, 4) * rng.standard_normal(image.shape, np.float32)
        if rng.random() < 0.5:
            image += rng.uniform(0.3, 1.2) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 2)))
        image = np.rint(image).clip(0, 255).astype(np.uint8)
        if rng.random() < 0.5:
            jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))])[1]
            return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8)
        return image


def _cast_shadows(image: _Image, camera: _Camera, shape: BaseGeometry, thickness: float, light: complex) -> None:
    """Darken the image with the shadow of the main light and, at random, with that of a weaker second light."""
    rng = camera.rng
    lights = [(light, rng.uniform(0.1, 0.55)), (light * 1j ** rng.uniform(1, 3), rng.uniform(-0.3, 0.2))]
    for direction, darkness in lights:
        if darkness <= 0:
            continue
        offset = direction * thickness * rng.uniform(0.15, 1)
        penumbra = abs(offset) * (rng.uniform(0.02, 0.1) if rng.random() < 0.5 else rng.uniform(0.2, 0.7))
        layers = [(camera.at_depth(shape, thickness * (1 - k / 6)), offset * k / 6) for k in range(7)]
        shadow = camera.coverage([affinity.translate(layer, shift.real, shift.imag) for layer, shift in layers])
        image *= 1 - darkness * camera.blur(shadow, penumbra)


def _render_top_face(camera: _Camera, finish: str, grey: float, front_lit: bool) -> _Image:
    """Return a whole frame of the part's surface, with scratches and glare if it is lit from the front."""
    rng = camera.rng
    surface = 1 + rng.uniform(0.2, 1) * FINISHES[finish].sheen * np.tanh(camera.grain(rng.uniform(15, 50)))
    if finish == "galvanised":
        surface += rng.uniform(0.03, 0.09) * camera.spangles(rng.uniform(2, 7))
    elif finish in ("brushed", "aluminium"):
        surface += rng.uniform(0.02, 0.07) * camera.streaks(0.2, 8)
    elif finish == "bare":
        surface += rng.uniform(0.01, 0.05) * camera.grain(3)
    face: _Image = grey * (surface + rng.uniform(0.005, 0.03) * camera.grain(0.25))
    if front_lit:
        scratches = camera.strokes(int(rng.integers(12)), lambda: (rng.uniform(3, 30), rng.uniform(0.05, 0.2)))
        face += scratches * rng.choice([-0.5 * grey, 70]) * rng.uniform(0.3, 1)
        face += max(rng.uniform(-0.3, 0.8), 0) * camera.glare() * (280 - face)
    return face
