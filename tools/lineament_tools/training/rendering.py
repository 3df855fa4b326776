"""Render a training part with random lighting, background and lens. The ranges are meant to exceed real ones."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from lineament.runtime.arrays import Floats, Grey, Ints
from lineament_tools.training.parts import CENTRE, SIDE_PX, Specimen

_PIXELS = np.arange(SIDE_PX, dtype=np.float32)
_SPANGLE_PATTERNS = 600  # This many patterns of galvanised steel are cached.


class Rendering(NamedTuple):
    picture: Grey
    background: float  # This is a noisy estimate of the background's grey level.
    material: float  # This is a noisy estimate of the part's grey level.
    shadow_and_wall_offsets: tuple[
        complex, complex
    ]  # The shadow and the side walls extend this far from the top face, as x + iy.


def render_specimen(rng: np.random.Generator, part: Specimen, occluded: bool) -> Rendering:
    """Render the specimen, with or without its occluder on top."""
    flat_defects = rng.random() < 0.06 and not part.is_wrong_part  # Then its defects have no shadow, wall or rim.
    mask = part.nominal if flat_defects else part.burred
    occluder = part.occluder
    # Brushing often runs along one of the part's sides.
    brush_normal = rng.choice(part.reference.outline.normals) if rng.random() < 0.4 else None
    background = rng.uniform(180, 265) if rng.random() < 0.4 else rng.uniform(12, 230)
    material = rng.uniform(8, 245)
    if abs(material - background) < 25:
        material = rng.uniform(8, 245)
    if rng.random() < 0.3:  # Grey metal is often as dark as its shadow.
        material = background * rng.uniform(0.5, 0.88)
    front_lit = rng.random() < 0.9
    light = _random_direction(rng)
    shadow_length = _log_uniform(rng, 0.8, 10 if rng.random() < 0.7 else 35)
    wall_grey = material * rng.uniform(0.2, 1.7) if rng.random() < 0.8 else rng.uniform(10, 255)
    wall_width = rng.uniform(0, 1.8)
    if rng.random() < 0.15:
        wall_width = _log_uniform(rng, 1.5, 14)
    # Against a backlight, the walls look like the top face. Only its holes then tell a part from a longer one.
    if seamless := rng.random() < 0.07:
        wall_grey = material + rng.normal(0, 2)
        wall_width = rng.uniform(1.5, 7)
        front_lit = rng.random() < 0.3
    wall_offset = wall_width * _random_direction(rng)
    solid = _sweep_mask(mask, wall_offset, 1 - (rng.random() < 0.3) * rng.uniform(0, 0.04))

    greys = _render_background(rng, background, part.is_wrong_part)
    if front_lit:
        greys *= 1 - max(rng.uniform(-0.15, 0.4), -0.05) * _blur(solid, _log_uniform(rng, 0.7, 7))
        second_shadow = _log_uniform(rng, 0.8, 12) * _random_direction(rng), rng.uniform(-0.4, 0.3)
        for offset, darkness in (
            (shadow_length * light, rng.uniform(0, 0.65 if rng.random() < 0.9 else 0.9)),
            second_shadow,
        ):
            if darkness > 0:
                greys *= 1 - darkness * _blur(
                    _sweep_mask(solid, offset), 0.1 + abs(offset) * _log_uniform(rng, 0.02, 0.8)
                )
    streaks = rng.uniform(0, 0.25) * _mottle(rng, 40) + rng.uniform(0, 0.1) * _mottle(rng, 1.2)
    walls = float(wall_grey) * (1 + streaks * (0.05 if seamless else 1))
    if rng.random() < 0.3 and not seamless:
        walls *= 1 + rng.uniform(0, 0.8) * _directional_shading(
            _blur(solid, 1 + wall_width / 3), _random_direction(rng)
        )
    greys += (solid - mask) / np.maximum(1 - mask, 1e-3) * (walls - greys)

    face = (
        _render_top_face(rng, material, brush_normal)
        if front_lit
        else material * (1 + rng.uniform(0, 0.03) * _grain(rng))
    )
    greys += mask * (face * (_edge_gain(rng, mask, light) if front_lit else 1) - greys)
    if flat_defects:
        greys += (part.body - mask).clip(0) * (face - greys) + (mask - part.body).clip(0) * (background - greys)
    if occluded:
        greys *= 1 - rng.uniform(0, 0.4) * front_lit * _blur(
            _sweep_mask(occluder, min(shadow_length, 6) * light), rng.uniform(0.5, 3)
        )
        occluder_grey = rng.uniform(10, 250) if rng.random() < 0.7 else material * rng.uniform(0.8, 1.2)
        greys += occluder * (occluder_grey * (1 + _log_uniform(rng, 0.004, 0.1) * _grain(rng)) - greys)
    for _ in range(2):
        dust = float(rng.choice([background, material, rng.uniform(10, 250)], p=[0.25, 0.25, 0.5]))
        greys += _random_strokes(rng, int(_log_uniform(rng, 0.5, 40)), 0, 4.1) * (dust - greys)
    greys += (rng.random() < 0.2) * _glare(rng) * (260 - greys)  # Lens flare covers the background too.
    background_estimate = background * rng.normal(0.98, 0.03) if rng.random() < 0.97 else rng.uniform(10, 250)
    return Rendering(
        _expose(rng, greys),
        background_estimate,
        material * rng.normal(1, 0.1),
        (front_lit * shadow_length * light, wall_offset),
    )


def _render_background(rng: np.random.Generator, grey: float, scratched: bool) -> Floats:
    """Return an unevenly lit, textured background, at times with clutter or lines."""
    uneven = rng.normal(0, 0.03) + _log_uniform(rng, 0.01, 0.08) * _mottle(rng, 90)
    greys = grey * (1 + uneven + _log_uniform(rng, 0.002, 0.1 if grey < 170 else 0.04) * _grain(rng))
    if rng.random() < 0.08:  # The part lies on or beside other objects.
        greys += (_mottle(rng, 50) > rng.uniform(0, 1)) * (rng.uniform(12, 245) - grey)
    if rng.random() < (0.6 if scratched else 0.12):  # These are fibres, cracks or a cutting mat's lines.
        lines = _random_strokes(rng, int(rng.integers(1, 8)), 150, 6 if scratched else 2.2)
        greys += lines * rng.uniform(-0.4, 0.4) * (grey + 60)
    return np.asarray(greys)


def _render_top_face(rng: np.random.Generator, grey: float, brush_normal: complex | None) -> Floats:
    """Return a whole picture of the part's surface, with sheen, grain, stains, scratches and glare."""
    # One surface in ten is like a mirror, with strong and sharp reflections.
    depth, sharpness = (0.35, 1.0) if rng.random() < 0.9 else (0.8, _log_uniform(rng, 1, 10))
    sheen = rng.uniform(0, depth) * np.tanh(sharpness * _mottle(rng, _log_uniform(rng, 30, 130)))
    grain = (_log_uniform(rng, 0.006, 0.12) if rng.random() < 0.6 else rng.uniform(0.04, 0.12)) * _grain(
        rng, brush_normal
    )
    face = grey * (1 + sheen + grain + rng.uniform(0, 0.03) * _mottle(rng, 1))
    if rng.random() < 0.12:  # These stains are mill scale, rust or fingerprints.
        stains = _mottle(rng, _log_uniform(rng, 6, 30)) + 0.4 * _mottle(rng, 2.5) - rng.uniform(0.3, 1.5)
        face *= 1 + rng.uniform(-0.5, 0.3) * (stains * _log_uniform(rng, 0.7, 4)).clip(0, 1)
    widest = 1.8 if rng.random() < 0.92 else 3.5  # The wider marks are pen strokes, not scratches.
    face += _random_strokes(rng, int(rng.integers(7)), 80, widest) * rng.uniform(-0.6, 0.8) * (grey + 60) / 1.5
    return np.asarray(face + (rng.random() < 0.55) * _glare(rng) * (280 - face))


def _edge_gain(rng: np.random.Generator, mask: Floats, light: complex) -> Floats:
    """Return the factor by which the top face is brighter or darker near its edge.

    A rounded edge is brighter towards the light, and a heat-cut or ground edge has a band of its own.
    """
    rounded = _blur(mask, _log_uniform(rng, 0.3, 1.3))
    gain = 1 + (rng.random() < 0.8) * (
        rng.uniform(0, 0.6) * _directional_shading(rounded, light) + rng.uniform(-0.7, 0.4) * (1 - rounded)
    )
    if rng.random() < 0.15:
        band = (1 - _blur(mask, rng.uniform(0.6, 3))) * (1 + 0.5 * _mottle(rng, _log_uniform(rng, 3, 40))).clip(0, 1.5)
        gain *= 1 + rng.uniform(-1, 1.5) * band
    return np.asarray(gain)


def _directional_shading(height_map: Floats, direction: complex) -> Floats:
    """Return a height map's slope along a direction, scaled to a maximum of about 1."""
    slope = direction.real * cv2.Sobel(height_map, -1, 1, 0) + direction.imag * cv2.Sobel(height_map, -1, 0, 1)
    return np.asarray(slope / (slope.max() + 1e-3))


def _glare(rng: np.random.Generator) -> Floats:
    """Return a Gaussian highlight of random position, size and strength."""
    along_x, along_y = (
        np.exp(-(((_PIXELS - rng.uniform(25, SIDE_PX - 25)) / _log_uniform(rng, 5, 50)) ** 2)) for _ in range(2)
    )
    return np.asarray(rng.uniform(0, 0.9) * np.outer(along_y, along_x))


def _expose(rng: np.random.Generator, greys: Floats) -> Grey:
    """Return the image in 8 bits with blur and noise, and at random with sharpening and JPEG artefacts."""
    greys = _blur(greys, rng.uniform(0.2, 1.25) if rng.random() < 0.93 else rng.uniform(1.25, 2.5))
    greys += (rng.random() < 0.97) * _log_uniform(rng, 0.4, 5) * rng.standard_normal(greys.shape, np.float32)
    if rng.random() < 0.4:
        greys += rng.uniform(0, 1.4) * (greys - _blur(greys, rng.uniform(0.6, 2.2)))
    picture = np.rint(greys).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    return np.asarray(picture)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a random number whose logarithm is uniformly distributed between those of the bounds."""
    return float(low * (high / low) ** rng.random())


def _random_direction(rng: np.random.Generator) -> complex:
    return complex(1j ** rng.uniform(0, 4))


def _blur(greys: Floats, sigma: float) -> Floats:
    taps = 2 * math.ceil(2.7 * sigma) + 1
    return np.asarray(cv2.GaussianBlur(greys.astype(np.float32), (taps, taps), sigma))


def _sweep_mask(mask: Floats, offset: complex, zoom: float = 1.0) -> Floats:
    """Return the area that a mask passes over as it moves by `offset` and shrinks to `zoom`."""
    swept = mask
    for share in np.linspace(1, 0, 1 + int(abs(offset) / 2), False):
        scale = 1 + share * (zoom - 1)
        shift = share * offset + CENTRE * (1 - scale)
        moved = cv2.warpAffine(mask, np.array([[scale, 0, shift.real], [0, scale, shift.imag]]), (SIDE_PX, SIDE_PX))
        swept = np.maximum(swept, moved)
    return swept


def _mottle(
    rng: np.random.Generator, width: float, length: float | None = None, brush_normal: complex | None = None
) -> Floats:
    """Return noise with a standard deviation of about 1, whose blobs have the given width and length."""
    direction = brush_normal or _random_direction(rng)
    axes = np.array([[direction.real, direction.imag, 0], [-direction.imag, direction.real, 0]]) / [
        [width],
        [length or width],
    ]
    axes[:, 2] = rng.uniform(0, 512, 2)
    flags = cv2.INTER_CUBIC if 2 < width < 20 else cv2.INTER_LINEAR
    return np.asarray(
        cv2.warpAffine(
            _noise(), axes, (SIDE_PX, SIDE_PX), flags=flags | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_WRAP
        )
    )


def _grain(rng: np.random.Generator, brush_normal: complex | None = None) -> Floats:
    """Return a random surface texture: spangles, brushing or mottle."""
    if (kind := rng.choice(3, p=[0.45, 0.3, 0.25])) == 0:
        cell_greys = rng.uniform(-1.7, 1.7, SIDE_PX * SIDE_PX // 8)
        return np.asarray(cell_greys[_spangles(int(rng.integers(_SPANGLE_PATTERNS)))], np.float32)
    if kind == 1:
        return 1.3 * _mottle(rng, _log_uniform(rng, 1, 3.5), rng.uniform(8, 70), brush_normal)
    return _mottle(rng, _log_uniform(rng, 1, 12))


@cache
def _noise() -> Floats:
    return np.random.default_rng(0).standard_normal((1024, 1024), np.float32)


@cache
def _spangles(seed: int) -> Ints:
    """Return the labels of random Voronoi cells, which imitate the crystals of galvanised steel."""
    rng = np.random.default_rng(seed)
    seeds = np.ones((SIDE_PX, SIDE_PX), np.uint8)
    seeds.ravel()[rng.integers(seeds.size, size=int(seeds.size / _log_uniform(rng, 4, 40) ** 2))] = 0
    return np.asarray(cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3)[1])


def _random_strokes(rng: np.random.Generator, count: int, longest: float, widest: float) -> Floats:
    """Return the share of each pixel that random scratches cover. With a length of 0, they are specks of dust."""
    canvas = np.zeros((3 * SIDE_PX, 3 * SIDE_PX), np.uint8)
    for _ in range(count):
        start = rng.uniform(0, 3 * SIDE_PX, 2)
        run = 3 * rng.uniform(0, longest) * _random_direction(rng)
        ends = np.array([start, start + np.array([run.real, run.imag])], int).tolist()
        cv2.line(canvas, ends[0], ends[1], 255, int(rng.uniform(1, 3 * widest)))
    return np.asarray(cv2.resize(canvas, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA) / np.float32(255))
