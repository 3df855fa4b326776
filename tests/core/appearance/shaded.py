"""Front-lit parts under a fixed lamp, drawn independently of the renderer that trained the networks."""

import cv2
import numpy as np

from lineament.learn.examples import Example

LAMP = np.array([0.45, -0.35, 0.82])


def cylinder(y, radius):
    return np.sqrt(np.maximum(radius**2 - y**2, 0))


def bolt(x, y):
    return np.where(abs(x - 52) < 9, cylinder(y, 24), np.where((x > -62) & (x < 45), cylinder(y, 12), 0))


def pin(x, y):
    return np.where(abs(x) < 61, cylinder(y, 15), 0)


def tee(x, y):
    return np.where(abs(x) < 9, cylinder(y, 26), np.where(abs(x) < 61, cylinder(y, 11), 0))


def cap(x, y):
    """A disc whose angle shows only in one dimple."""
    return np.minimum(np.maximum(60 - np.hypot(x, y), 0), 4) * 2 - 0.8 * cylinder(np.hypot(x - 32, y), 8)


def scene(parts, size=(480, 360), seed=0, stripes=0.0, holder=None):
    """Return a grey frame of (shape, x, y, degrees), and the mask of its first part."""
    rng = np.random.default_rng(seed)
    grid = np.arange(size[0]) + 1j * np.arange(size[1])[:, None]
    points = [(grid - complex(x, y)) * np.exp(1j * np.radians(angle)) for _, x, y, angle in parts]
    heights = [shape(own.real, own.imag) for (shape, *_), own in zip(parts, points, strict=True)]
    height = np.max(heights, 0) if heights else np.zeros(grid.shape)
    cover = cv2.GaussianBlur((height > 0).astype(float), (0, 0), 0.7)
    down, right = np.gradient(cv2.GaussianBlur(height, (0, 0), 1.0))
    facing = (LAMP[2] - right * LAMP[0] - down * LAMP[1]) / np.sqrt(1 + right**2 + down**2)
    metal = 25 + 70 * facing.clip(0) + 150 * facing.clip(0) ** 40
    table = 175 + stripes * np.sin(grid.real / 2.5 + grid.imag / 7 + seed)
    if holder:
        table[holder] = 20
    table *= 1 - 0.35 * cv2.GaussianBlur(np.roll(cover, (5, -6), (0, 1)), (0, 0), 4)
    picture = cv2.GaussianBlur(table + cover * (metal - table), (0, 0), 0.6) + rng.normal(0, 2, grid.shape)
    return picture.clip(0, 255).astype(np.uint8), heights[0] > 0 if heights else None


def box_of(shape, angle=0, seed=0, **look):
    """Return a loose box around one part, with the origin at the part's own."""
    picture, mask = scene([(shape, 120, 120, angle)], (240, 240), seed, **look)
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Example(picture[y - 9 : y + height + 14, x - 14 : x + width + 9].copy(), (134 - x, 129 - y))
