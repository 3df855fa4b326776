"""Sheet metal as a camera sees it from above. It shares no code with the product. Lengths are in millimetres."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import affinity

# The range of each tone, and how far sheen moves it as a share.
FINISHES = {
    "bare": (70, 180, 0.3),
    "galvanised": (110, 200, 0.25),
    "brushed": (90, 190, 0.35),
    "aluminium": (160, 235, 0.2),
    "black": (15, 50, 0.3),
    "painted": (50, 230, 0.08),
}
GROUNDS = {"paper": (195, 240), "table": (100, 160), "mat": (20, 55), "backlight": (225, 270)}
LOOKS = [
    *((finish, ground) for ground in ("paper", "table", "mat") for finish in FINISHES),
    ("bare", "backlight"),
]
LOOKS.remove(("black", "mat"))
LEAST_CONTRAST = 35  # greys between a part's mean tone and the ground's; sheen and glare still cross the gap


@dataclass(frozen=True)
class Photo:
    image: np.ndarray
    homography: np.ndarray  # from the part's millimetres to pixels
    notes: dict

    def place(self, x, y):
        return tuple(cv2.perspectiveTransform(np.array([[[x, y]]], float), self.homography)[0, 0])


def photo(shape, px_per_mm, look, rng, size, askew=True, burr=0.3):
    """`askew` tilts the camera by up to 3° and makes `px_per_mm` wrong by up to 1%. `size` is width and height."""
    finish, ground = look
    camera = _Camera(shape, px_per_mm, rng, size, askew)
    tone, level = 0, 0
    while abs(tone - level) < LEAST_CONTRAST:
        tone, level = rng.uniform(*FINISHES[finish][:2]), rng.uniform(*GROUNDS[ground])
    lit = ground != "backlight"
    tone = tone if lit else rng.uniform(10, 60)

    spots = shapely.line_interpolate_point(shape.boundary, rng.random(rng.integers(5)), normalized=True)
    shape = shapely.union_all([shape, *(spot.buffer(rng.uniform(0.3, 1) * burr, 3) for spot in spots)])
    thickness, sun = rng.uniform(0.8, 3), np.exp(1j * rng.uniform(0, 7))
    top = camera.covered([shape])
    solid = np.maximum(top, camera.covered([camera.lowered(shape, thickness * k / 4) for k in range(5)]))
    notes = {"tone": tone, "ground": level, "wall": camera.slant * thickness * px_per_mm}

    image = level * (1 + camera.grain(0.3) * {"paper": 0.008, "table": 0.025, "mat": 0.07, "backlight": 0}[ground])
    if ground == "table":
        image *= 1 + 0.03 * camera.streaks(1.0, 25)
    if lit:
        image *= 1 - rng.uniform(0, 0.3) * camera.blurred(solid, thickness / 2)  # less of the sky reaches there
        for lamp, depth in [(sun, rng.uniform(0.1, 0.55)), (sun * 1j ** rng.uniform(1, 3), rng.uniform(-0.3, 0.2))]:
            if depth > 0:
                cast = lamp * thickness * rng.uniform(0.15, 1)
                soft = abs(cast) * (rng.uniform(0.02, 0.1) if rng.random() < 0.5 else rng.uniform(0.2, 0.7))
                steps = [(camera.lowered(shape, thickness * (1 - k / 6)), cast * k / 6) for k in range(7)]
                shade = camera.covered([affinity.translate(each, by.real, by.imag) for each, by in steps])
                image *= 1 - depth * camera.blurred(shade, soft)
                notes.setdefault("shadow", (abs(cast) * px_per_mm, soft * px_per_mm, depth))

    wall = tone * (rng.uniform(0.3, 0.9) if rng.random() < 0.6 else rng.uniform(1.1, 1.6))
    wall = wall if lit else rng.uniform(tone, 0.6 * level)
    image += solid * (wall * (1 + 0.2 * camera.grain(15) + 0.08 * camera.grain(0.3)) - image)
    face = _face(camera, finish if lit else "painted", tone, lit)
    if lit:  # the rounded edge catches the light on one side and loses it on the other
        rounded = camera.blurred(top, rng.uniform(0.08, 0.2))
        facing = sum(part * cv2.Sobel(rounded, -1, dx, 1 - dx) for part, dx in ((sun.real, 1), (sun.imag, 0)))
        face *= 1 + rng.uniform(0, 0.5) * facing / np.abs(facing).max() - rng.uniform(0, 0.5) * (1 - rounded)
    image += top * (face - image)
    dust = camera.marks(25, lambda: (0, rng.uniform(0.1, 0.5)))
    image += dust * ((rng.uniform(20, 240) if lit else 60) - image)
    image *= 1 + rng.uniform(0, 0.06) * camera.grain(80)
    return Photo(camera.exposed(image), camera.homography, notes)


def _face(camera, finish, tone, lit):
    rng = camera.rng
    surface = 1 + rng.uniform(0.2, 1) * FINISHES[finish][2] * np.tanh(camera.grain(rng.uniform(15, 50)))
    if finish == "galvanised":
        surface += rng.uniform(0.03, 0.09) * camera.spangles(rng.uniform(2, 7))
    elif finish in ("brushed", "aluminium"):
        surface += rng.uniform(0.02, 0.07) * camera.streaks(0.2, 8)
    elif finish == "bare":
        surface += rng.uniform(0.01, 0.05) * camera.grain(3)
    face = tone * (surface + rng.uniform(0.005, 0.03) * camera.grain(0.25))
    if lit:
        scratches = camera.marks(rng.integers(12), lambda: (rng.uniform(3, 30), rng.uniform(0.05, 0.2)))
        face += scratches * rng.choice([-0.5 * tone, 70]) * rng.uniform(0.3, 1)
        face += max(rng.uniform(-0.3, 0.8), 0) * camera.glare() * (280 - face)
    return face


class _Camera:
    def __init__(self, shape, px_per_mm, rng, size, askew):
        self.rng, self.size, self.scale = rng, size, px_per_mm
        distance = rng.uniform(350, 700)
        foot = rng.uniform(0, 90) * np.exp(1j * rng.uniform(0, 7))
        self.foot, self.distance, self.slant = (foot.real, foot.imag), distance, abs(foot) / distance
        turn = px_per_mm * (1 + askew * rng.uniform(-0.01, 0.01)) * np.exp(1j * rng.uniform(0, 7))
        lean = askew * np.radians(rng.uniform(0, 3)) / distance * np.exp(1j * rng.uniform(0, 7))
        room = np.subtract(size, 2.2 * px_per_mm * np.hypot(*shapely.get_coordinates(shape).T).max()).clip(0) / 2
        self.centre = np.divide(size, 2) + rng.uniform(-room, room) * 0.6
        placing = [[turn.real, -turn.imag, self.centre[0]], [turn.imag, turn.real, self.centre[1]], [0, 0, 1]]
        self.homography = placing @ np.array([[1, 0, 0], [0, 1, 0], [lean.real, lean.imag, 1]])

    def lowered(self, shape, depth):
        zoom = self.distance / (self.distance + depth)
        return affinity.scale(shape, zoom, zoom, origin=self.foot)

    def covered(self, shapes):
        """The share of each pixel that any of the shapes covers."""
        fine = 4 if self.scale < 6 else 2
        canvas = np.zeros((self.size[1] * fine, self.size[0] * fine), np.uint8)
        for shape in shapes:
            thinned = shape.buffer(-0.4 / fine / self.scale, join_style="mitre")  # OpenCV fills the border too
            rings = [shapely.get_coordinates(ring)[None] for ring in shapely.get_rings(shapely.get_parts(thinned))]
            rings = [(cv2.perspectiveTransform(ring, self.homography) + 0.5) * fine - 0.5 for ring in rings]
            cv2.fillPoly(canvas, [np.rint(ring * 16).astype(np.int32) for ring in rings], 255, shift=4)
        return cv2.resize(canvas, self.size, interpolation=cv2.INTER_AREA) / np.float32(255)

    def blurred(self, image, sigma):
        sigma *= self.scale
        if sigma < 6:
            return cv2.GaussianBlur(image, (0, 0), sigma)
        small = cv2.resize(image, None, fx=3 / sigma, fy=3 / sigma, interpolation=cv2.INTER_AREA)
        return cv2.resize(cv2.GaussianBlur(small, (0, 0), 3), self.size)

    def grain(self, width):
        cells = [int(side / max(width * self.scale, 1)) + 2 for side in self.size[::-1]]
        return cv2.resize(self.rng.standard_normal(cells, np.float32), self.size, interpolation=cv2.INTER_CUBIC)

    def streaks(self, width, length):
        """Half of the time they run along the part's own axes, as rolling and brushing leave them."""
        own = np.arctan2(self.homography[1, 0], self.homography[0, 0])
        turn = own if self.rng.random() < 0.5 else self.rng.uniform(0, 7)
        axes = np.array([[np.cos(turn), np.sin(turn), 0], [-np.sin(turn), np.cos(turn), 0]])
        axes /= np.maximum(np.array([[length], [width]]) * self.scale, 1)
        noise, flags = self.rng.standard_normal((512, 64), np.float32), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return 1.4 * cv2.warpAffine(noise, axes, self.size, flags=flags, borderMode=cv2.BORDER_WRAP)

    def spangles(self, width):
        seeds = np.ones(self.size[::-1], np.uint8)
        seeds.ravel()[self.rng.integers(seeds.size, size=int(seeds.size / (width * self.scale) ** 2))] = 0
        labels = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3)[1]
        return self.rng.uniform(-1.7, 1.7, labels.max() + 1).astype(np.float32)[labels]

    def marks(self, count, measures):
        """Strokes on and around the part. `measures` gives each one's length and width."""
        canvas = np.zeros(self.size[::-1], np.uint8)
        for _ in range(count):
            (length, width), turn = np.multiply(measures(), self.scale), self.rng.uniform(0, 7)
            start = self.centre + self.rng.uniform(-45, 45, 2) * self.scale
            ends = np.rint([start, start + length * np.array([np.cos(turn), np.sin(turn)])]).astype(int).tolist()
            cv2.line(canvas, *ends, int(255 * min(width, 1)), max(1, round(width)), cv2.LINE_AA)
        return canvas / np.float32(255)

    def glare(self):
        across, down = (
            np.exp(-(((np.arange(side) - middle) / self.scale - self.rng.uniform(-30, 30)) ** 2) / spread**2)
            for side, middle, spread in zip(self.size, self.centre, self.rng.uniform(4, 20, 2), strict=True)
        )
        return np.outer(down, across).astype(np.float32)

    def exposed(self, image):
        rng = self.rng
        image = cv2.GaussianBlur(image.astype(np.float32), (0, 0), rng.uniform(0.6, 1.1 + self.scale / 25))
        image += rng.uniform(1, 4) * rng.standard_normal(image.shape, np.float32)
        if rng.random() < 0.5:
            image += rng.uniform(0.3, 1.2) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 2)))
        image = np.rint(image).clip(0, 255).astype(np.uint8)
        if rng.random() < 0.5:
            packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(70, 96))])[1]
            return cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE)
        return image
