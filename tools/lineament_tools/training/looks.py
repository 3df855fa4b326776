"""A part under any light, on any ground, through any lens. The ranges are meant to be wider than real ones."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from lineament.arrays import Floats, Grey, Ints
from lineament_tools.training.parts import SIDE

_ACROSS = np.arange(SIDE, dtype=np.float32)
_SPANGLED = 200  # patterns


def pictured(rng: np.random.Generator, cover: Floats, across: complex) -> tuple[Grey, tuple[float, float]]:
    """A picture of the part that covers so much of each pixel, and roughly the greys of its ground and face.

    Brushing often runs along a side of the part: `across` is the normal of one.
    """
    ground, tone = rng.uniform(180, 265) if rng.random() < 0.35 else rng.uniform(12, 230), rng.uniform(8, 245)
    tone = rng.uniform(8, 245) if abs(tone - ground) < 25 else tone
    tone = ground * rng.uniform(0.5, 0.88) if rng.random() < 0.2 else tone  # grey metal is often like its shadow
    lit, sun = rng.random() < 0.88, _heading(rng)
    greys = ground * (1 + rng.normal(0, 0.03) + 0.02 * _mottle(rng, 70) + _spanning(rng, 0.002, 0.08) * _grain(rng))
    if rng.random() < 0.12:  # it lies on or beside other things
        greys += (_mottle(rng, 50) > rng.uniform(0, 1)) * (rng.uniform(12, 245) - ground)
    if lit:
        greys *= 1 - max(rng.uniform(-0.15, 0.4), -0.05) * _blurred(cover, _spanning(rng, 0.7, 7))
        for heading, depth in ((sun, rng.uniform(0, 0.65)), (_heading(rng), rng.uniform(-0.4, 0.3))):
            if depth > 0:
                cast = _spanning(rng, 0.6, 18)
                greys *= 1 - depth * _blurred(_swept(cover, cast * heading), 0.1 + cast * _spanning(rng, 0.02, 0.8))

    wall, width = tone * rng.uniform(0.2, 1.7) if rng.random() < 0.8 else rng.uniform(10, 255), rng.uniform(0, 1.8)
    if rng.random() < 0.15:
        wall, width = wall if abs(wall - tone) > 15 else tone + rng.choice([-25, 25]), _spanning(rng, 1.5, 14)
    walls = float(wall) * (1 + rng.uniform(0, 0.2) * _mottle(rng, 40) + rng.uniform(0, 0.1) * _mottle(rng, 1.2))
    greys += (_swept(cover, width * _heading(rng)) - cover) / np.maximum(1 - cover, 1e-3) * (walls - greys)

    face = _face(rng, tone, across if rng.random() < 0.4 else None) if lit else tone * (1 + 0.02 * _grain(rng))
    if lit and rng.random() < 0.8:  # a rounded edge is brighter towards the light
        rounded = _blurred(cover, _spanning(rng, 0.3, 1.3))
        facing = sun.real * cv2.Sobel(rounded, -1, 1, 0) + sun.imag * cv2.Sobel(rounded, -1, 0, 1)
        face *= 1 + rng.uniform(0, 0.6) * facing / (facing.max() + 1e-3) + rng.uniform(-0.7, 0.4) * (1 - rounded)
    greys += cover * (face - greys)
    dust = float(rng.choice([ground, tone, rng.uniform(10, 250)], p=[0.25, 0.25, 0.5]))
    greys += _marks(rng, int(_spanning(rng, 1, 70)), 0, 3.8) * (dust - greys)
    greys += (rng.random() < 0.2) * _glare(rng) * (260 - greys)  # it spills over the ground in the lens
    told = ground if rng.random() < 0.97 else rng.uniform(10, 250)
    return _exposed(rng, greys), (told, tone * rng.normal(1, 0.1))


def _face(rng: np.random.Generator, tone: float, across: complex | None) -> Floats:
    sheen = rng.uniform(0, 0.35) * np.tanh(_mottle(rng, _spanning(rng, 30, 130)))
    face = tone * (
        1 + sheen + _spanning(rng, 0.004, 0.1) * _grain(rng, across) + rng.uniform(0, 0.025) * _mottle(rng, 1)
    )
    face += _marks(rng, int(rng.integers(7)), 80, 1.8) * rng.uniform(-0.6, 0.8) * (tone + 60) / 1.5
    return np.asarray(face + (rng.random() < 0.55) * _glare(rng) * (280 - face))


def _glare(rng: np.random.Generator) -> Floats:
    across, down = (np.exp(-(((_ACROSS - rng.uniform(25, 111)) / _spanning(rng, 6, 50)) ** 2)) for _ in range(2))
    return np.asarray(rng.uniform(0, 0.9) * np.outer(down, across))


def _exposed(rng: np.random.Generator, greys: Floats) -> Grey:
    greys = _blurred(greys, rng.uniform(0.2, 1.25) if rng.random() < 0.9 else rng.uniform(1.25, 2.5))
    greys += (rng.random() < 0.97) * _spanning(rng, 0.4, 5) * rng.standard_normal(greys.shape, np.float32)
    if rng.random() < 0.4:
        greys += rng.uniform(0, 1.4) * (greys - _blurred(greys, rng.uniform(0.6, 2.2)))
    picture = np.rint(greys).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        packed = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])[1]
        return np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))
    return np.asarray(picture)


def _spanning(rng: np.random.Generator, low: float, high: float) -> float:
    """As often small as large."""
    return float(low * (high / low) ** rng.random())


def _heading(rng: np.random.Generator) -> complex:
    return complex(1j ** rng.uniform(0, 4))


def _blurred(greys: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(greys.astype(np.float32), (0, 0), sigma))


def _swept(cover: Floats, sweep: complex) -> Floats:
    moves = (
        np.array([[1, 0, by.real], [0, 1, by.imag]]) for by in np.linspace(sweep, 0, 1 + int(abs(sweep) / 2), False)
    )
    return np.asarray(np.max([cover, *(cv2.warpAffine(cover, move, (SIDE, SIDE)) for move in moves)], axis=0))


def _mottle(
    rng: np.random.Generator, width: float, length: float | None = None, across: complex | None = None
) -> Floats:
    """Noise of about unit spread, whose blotches have that size."""
    heading = across or _heading(rng)
    axes = np.array([[heading.real, heading.imag, 0], [-heading.imag, heading.real, 0]]) / [[width], [length or width]]
    axes[:, 2] = rng.uniform(0, 512, 2)
    flags = cv2.INTER_CUBIC if 2 < width < 20 else cv2.INTER_LINEAR
    return np.asarray(
        cv2.warpAffine(_noise(), axes, (SIDE, SIDE), flags=flags | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_WRAP)
    )


def _grain(rng: np.random.Generator, across: complex | None = None) -> Floats:
    """Spangles, brushing or mottle."""
    if (kind := rng.integers(3)) == 0:
        tones = rng.uniform(-1.7, 1.7, SIDE * SIDE // 8)
        return np.asarray(tones[_spangles(int(rng.integers(_SPANGLED)))], np.float32)
    if kind == 1:
        return 1.3 * _mottle(rng, _spanning(rng, 1, 3.5), rng.uniform(8, 70), across)
    return _mottle(rng, _spanning(rng, 1, 12))


@cache
def _noise() -> Floats:
    return np.random.default_rng(0).standard_normal((1024, 1024), np.float32)


@cache
def _spangles(seed: int) -> Ints:
    rng, seeds = np.random.default_rng(seed), np.ones((SIDE, SIDE), np.uint8)
    seeds.ravel()[rng.integers(seeds.size, size=int(seeds.size / rng.uniform(4, 22) ** 2))] = 0
    return np.asarray(cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3)[1])


def _marks(rng: np.random.Generator, count: int, longest: float, widest: float) -> Floats:
    """The share of each pixel under scratches, or under specks of dust."""
    canvas = np.zeros((3 * SIDE, 3 * SIDE), np.uint8)
    for _ in range(count):
        start, run = rng.uniform(0, 3 * SIDE, 2), 3 * rng.uniform(0, longest) * _heading(rng)
        ends = np.array([start, start + np.array([run.real, run.imag])], int).tolist()
        cv2.line(canvas, ends[0], ends[1], 255, int(rng.uniform(1, 3 * widest)))
    return np.asarray(cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA) / np.float32(255))
