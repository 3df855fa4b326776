"""A part under any light, on any ground, through any lens. The ranges are meant to be wider than real ones."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from lineament.runtime.arrays import Floats, Grey, Ints
from lineament_tools.training.parts import MIDDLE, SIDE, Specimen

_ACROSS = np.arange(SIDE, dtype=np.float32)
_SPANGLED = 600  # patterns


class Shot(NamedTuple):
    picture: Grey
    background: float  # roughly its grey
    material: float
    skirts: tuple[complex, complex]  # how far the shadow and the side walls reach out


def pictured(rng: np.random.Generator, part: Specimen, covered: bool) -> Shot:
    """With or without the stranger on top."""
    flat = rng.random() < 0.06 and not part.alien  # then its defects cast no shadow, and have no wall or rim
    cover, stranger = part.nominal if flat else part.burred, part.stranger
    across = rng.choice(part.reference.outline.normals) if rng.random() < 0.4 else None  # brushed along a side
    ground, tone = rng.uniform(180, 265) if rng.random() < 0.4 else rng.uniform(12, 230), rng.uniform(8, 245)
    tone = rng.uniform(8, 245) if abs(tone - ground) < 25 else tone
    tone = ground * rng.uniform(0.5, 0.88) if rng.random() < 0.3 else tone  # grey metal is often like its shadow
    lit, sun, cast = rng.random() < 0.9, _heading(rng), _spanning(rng, 0.8, 10 if rng.random() < 0.7 else 35)
    wall, width = tone * rng.uniform(0.2, 1.7) if rng.random() < 0.8 else rng.uniform(10, 255), rng.uniform(0, 1.8)
    if rng.random() < 0.15:
        width = _spanning(rng, 1.5, 14)
    if seamless := rng.random() < 0.07:  # as against a backlight: only its holes tell such a part from a longer one
        wall, width, lit = tone + rng.normal(0, 2), rng.uniform(1.5, 7), rng.random() < 0.3
    foot = width * _heading(rng)
    solid = _swept(cover, foot, 1 - (rng.random() < 0.3) * rng.uniform(0, 0.04))

    greys = _ground(rng, ground, part.alien)
    if lit:
        greys *= 1 - max(rng.uniform(-0.15, 0.4), -0.05) * _blurred(solid, _spanning(rng, 0.7, 7))
        second = _spanning(rng, 0.8, 12) * _heading(rng), rng.uniform(-0.4, 0.3)
        for sweep, depth in ((cast * sun, rng.uniform(0, 0.65 if rng.random() < 0.9 else 0.9)), second):
            if depth > 0:
                greys *= 1 - depth * _blurred(_swept(solid, sweep), 0.1 + abs(sweep) * _spanning(rng, 0.02, 0.8))
    streaks = rng.uniform(0, 0.25) * _mottle(rng, 40) + rng.uniform(0, 0.1) * _mottle(rng, 1.2)
    walls = float(wall) * (1 + streaks * (0.05 if seamless else 1))
    if rng.random() < 0.3 and not seamless:
        walls *= 1 + rng.uniform(0, 0.8) * _facing(_blurred(solid, 1 + width / 3), _heading(rng))
    greys += (solid - cover) / np.maximum(1 - cover, 1e-3) * (walls - greys)

    face = _face(rng, tone, across) if lit else tone * (1 + rng.uniform(0, 0.03) * _grain(rng))
    greys += cover * (face * (_rim(rng, cover, sun) if lit else 1) - greys)
    if flat:
        greys += (part.body - cover).clip(0) * (face - greys) + (cover - part.body).clip(0) * (ground - greys)
    if covered:
        greys *= 1 - rng.uniform(0, 0.4) * lit * _blurred(_swept(stranger, min(cast, 6) * sun), rng.uniform(0.5, 3))
        other = rng.uniform(10, 250) if rng.random() < 0.7 else tone * rng.uniform(0.8, 1.2)
        greys += stranger * (other * (1 + _spanning(rng, 0.004, 0.1) * _grain(rng)) - greys)
    for _ in range(2):
        dust = float(rng.choice([ground, tone, rng.uniform(10, 250)], p=[0.25, 0.25, 0.5]))
        greys += _marks(rng, int(_spanning(rng, 0.5, 40)), 0, 4.1) * (dust - greys)
    greys += (rng.random() < 0.2) * _glare(rng) * (260 - greys)  # it spills over the ground in the lens
    told = ground * rng.normal(0.98, 0.03) if rng.random() < 0.97 else rng.uniform(10, 250)
    return Shot(_exposed(rng, greys), told, tone * rng.normal(1, 0.1), (lit * cast * sun, foot))


def _ground(rng: np.random.Generator, tone: float, scratched: bool) -> Floats:
    uneven = rng.normal(0, 0.03) + _spanning(rng, 0.01, 0.08) * _mottle(rng, 90)
    greys = tone * (1 + uneven + _spanning(rng, 0.002, 0.1 if tone < 170 else 0.04) * _grain(rng))
    if rng.random() < 0.08:  # it lies on or beside other things
        greys += (_mottle(rng, 50) > rng.uniform(0, 1)) * (rng.uniform(12, 245) - tone)
    if rng.random() < (0.6 if scratched else 0.12):  # fibres, cracks, or the lines of a cutting mat
        lines = _marks(rng, int(rng.integers(1, 8)), 150, 6 if scratched else 2.2)
        greys += lines * rng.uniform(-0.4, 0.4) * (tone + 60)
    return np.asarray(greys)


def _face(rng: np.random.Generator, tone: float, across: complex | None) -> Floats:
    depth, sharpness = (0.35, 1.0) if rng.random() < 0.9 else (0.8, _spanning(rng, 1, 10))  # or it is a mirror
    sheen = rng.uniform(0, depth) * np.tanh(sharpness * _mottle(rng, _spanning(rng, 30, 130)))
    grain = (_spanning(rng, 0.006, 0.12) if rng.random() < 0.6 else rng.uniform(0.04, 0.12)) * _grain(rng, across)
    face = tone * (1 + sheen + grain + rng.uniform(0, 0.03) * _mottle(rng, 1))
    if rng.random() < 0.12:  # scale, rust or fingerprints
        stains = _mottle(rng, _spanning(rng, 6, 30)) + 0.4 * _mottle(rng, 2.5) - rng.uniform(0.3, 1.5)
        face *= 1 + rng.uniform(-0.5, 0.3) * (stains * _spanning(rng, 0.7, 4)).clip(0, 1)
    widest = 1.8 if rng.random() < 0.92 else 3.5  # of scratches, or of a pen's strokes
    face += _marks(rng, int(rng.integers(7)), 80, widest) * rng.uniform(-0.6, 0.8) * (tone + 60) / 1.5
    return np.asarray(face + (rng.random() < 0.55) * _glare(rng) * (280 - face))


def _rim(rng: np.random.Generator, cover: Floats, sun: complex) -> Floats:
    """A rounded edge is brighter towards the light, and one that was cut with heat or ground has a band of its own."""
    rounded = _blurred(cover, _spanning(rng, 0.3, 1.3))
    gain = 1 + (rng.random() < 0.8) * (
        rng.uniform(0, 0.6) * _facing(rounded, sun) + rng.uniform(-0.7, 0.4) * (1 - rounded)
    )
    if rng.random() < 0.15:
        band = (1 - _blurred(cover, rng.uniform(0.6, 3))) * (1 + 0.5 * _mottle(rng, _spanning(rng, 3, 40))).clip(0, 1.5)
        gain *= 1 + rng.uniform(-1, 1.5) * band
    return np.asarray(gain)


def _facing(slope: Floats, heading: complex) -> Floats:
    facing = heading.real * cv2.Sobel(slope, -1, 1, 0) + heading.imag * cv2.Sobel(slope, -1, 0, 1)
    return np.asarray(facing / (facing.max() + 1e-3))


def _glare(rng: np.random.Generator) -> Floats:
    across, down = (np.exp(-(((_ACROSS - rng.uniform(25, SIDE - 25)) / _spanning(rng, 5, 50)) ** 2)) for _ in range(2))
    return np.asarray(rng.uniform(0, 0.9) * np.outer(down, across))


def _exposed(rng: np.random.Generator, greys: Floats) -> Grey:
    greys = _blurred(greys, rng.uniform(0.2, 1.25) if rng.random() < 0.93 else rng.uniform(1.25, 2.5))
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
    taps = 2 * math.ceil(2.7 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(greys.astype(np.float32), (taps, taps), sigma))


def _swept(cover: Floats, sweep: complex, zoom: float = 1.0) -> Floats:
    """All that is covered on the way to a moved and smaller copy."""
    swept = cover
    for share in np.linspace(1, 0, 1 + int(abs(sweep) / 2), False):
        scale = 1 + share * (zoom - 1)
        by = share * sweep + MIDDLE * (1 - scale)
        moved = cv2.warpAffine(cover, np.array([[scale, 0, by.real], [0, scale, by.imag]]), (SIDE, SIDE))
        swept = np.maximum(swept, moved)
    return swept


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
    if (kind := rng.choice(3, p=[0.45, 0.3, 0.25])) == 0:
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
    seeds.ravel()[rng.integers(seeds.size, size=int(seeds.size / _spanning(rng, 4, 40) ** 2))] = 0
    return np.asarray(cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3)[1])


def _marks(rng: np.random.Generator, count: int, longest: float, widest: float) -> Floats:
    """The share of each pixel under scratches, or under specks of dust."""
    canvas = np.zeros((3 * SIDE, 3 * SIDE), np.uint8)
    for _ in range(count):
        start, run = rng.uniform(0, 3 * SIDE, 2), 3 * rng.uniform(0, longest) * _heading(rng)
        ends = np.array([start, start + np.array([run.real, run.imag])], int).tolist()
        cv2.line(canvas, ends[0], ends[1], 255, int(rng.uniform(1, 3 * widest)))
    return np.asarray(cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA) / np.float32(255))
