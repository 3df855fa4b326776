"""Reading pictures between their pixels. Points and directions are complex numbers, x + iy.

Each function but `local_plane` takes lanes of points as well as single ones.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lineament.arrays import Floats, Grey
from lineament.extract.plane import LEAST_DEPTH, TILE_SIDE_PX, Plane, bent
from lineament.jit import inline, kernel
from lineament.lanes import where
from lineament.memory import read

_bent = inline(bent)


@inline
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inline
def cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@inline
def length(z: complex) -> float:
    return math.sqrt(dot(z, z))


@inline
def times(z: complex, factor: float) -> complex:
    """Half the work of `z * factor`, which Numba makes a full complex product."""
    return complex(z.real * factor, z.imag * factor)


@inline
def unit(z: complex) -> complex:
    return times(z, 1.0 / math.sqrt(dot(z, z) + 1e-20))


@inline
def clamp(value: float, low: float, high: float) -> float:
    """NaN gives `low`, so that an index made from the result is always in range."""
    value = where(value > low, value, low)
    return float(where(value < high, value, high))


@inline
def is_inside(picture: Grey, at: complex, margin: float) -> Any:
    right, bottom = picture.shape[1] - 1 - margin, picture.shape[0] - 1 - margin
    return (at.real >= margin) & (at.real <= right) & (at.imag >= margin) & (at.imag <= bottom)


@inline
def grey_at(picture: Grey, at: complex) -> float:
    """Bilinear. The border is repeated outwards."""
    height, width = picture.shape
    x, y = clamp(at.real, 0.0, width - 1.0), clamp(at.imag, 0.0, height - 1.0)
    column, row = min(int(x), width - 2), min(int(y), height - 2)
    # Four pixels are read at once, and the lower four start further left, so that none lies past the picture's end.
    upper, lower = (
        read(picture, row * width + column, np.int32),
        read(picture, (row + 1) * width + column - 2, np.int32),
    )
    a, b, c, d = upper & 255, upper >> 8 & 255, lower >> 16 & 255, lower >> 24 & 255
    top, bottom = a + (x - column) * (b - a), c + (x - column) * (d - c)
    return float(top + (y - row) * (bottom - top))


@inline
def gradient_near(picture: Grey, at: complex) -> complex:
    """Twice the gradient at the nearest pixel that does not lie on the border."""
    height, width = picture.shape
    place = int(clamp(at.imag + 0.5, 1.0, height - 2.0)) * width + int(clamp(at.real + 0.5, 1.0, width - 2.0))
    above, here = read(picture, place - width, np.int32), read(picture, place - 1, np.int32)
    below = read(picture, place + width - 3, np.int32)
    return complex((here >> 16 & 255) - (here & 255), (below >> 24 & 255) - (above & 255))


@inline
def place_in(array: Any, offset: int) -> complex:
    """The complex64 that lies `offset` bytes into an array."""
    return complex(read(array, offset, np.float32), read(array, offset + 4, np.float32))


@inline
def _raw_step(step: complex, ray: complex, gain: float, growth: float, terms: Floats) -> complex:
    """What the lens makes of a small step from a ray, but for its slight tangential terms."""
    step = times(step, gain) + times(ray, 2 * growth * dot(ray, step))
    return complex(step.real * terms[6], step.imag * terms[7])


@inline
def local_frame(plane: Plane, at: complex) -> tuple[complex, complex, complex]:
    """The raw place of a point of the plane, and the raw steps that match one pixel right and one down from it."""
    terms = plane.to_frame
    if len(terms) == 0:
        return at, 1 + 0j, 1j
    right, down = complex(terms[10], terms[13]), complex(terms[11], terms[14])
    shrink = 1 / max(terms[16] * at.real + terms[17] * at.imag + terms[18], LEAST_DEPTH)
    ray = times(times(right, at.real) + times(down, at.imag) + complex(terms[12], terms[15]), shrink)
    x, y, gain, growth = _bent(ray.real, ray.imag, terms)
    right, down = times(right - times(ray, terms[16]), shrink), times(down - times(ray, terms[17]), shrink)
    return complex(x, y), _raw_step(right, ray, gain, growth, terms), _raw_step(down, ray, gain, growth, terms)


@inline
def local_plane(plane: Plane, at: complex) -> tuple[complex, complex, complex]:
    """The inverse of `local_frame`."""
    tiles = plane.to_plane
    if len(tiles) == 0:
        return at, 1 + 0j, 1j
    column = np.uint64(int(clamp(at.real * (1 / TILE_SIDE_PX), 0.0, tiles.shape[1] - 1.0)))
    tile = tiles[np.uint64(int(clamp(at.imag * (1 / TILE_SIDE_PX), 0.0, tiles.shape[0] - 1.0))), column]
    right, down = complex(tile.right), complex(tile.down)
    return tile.zero + times(right, at.real) + times(down, at.imag), right, down


@inline
def carried(direction: complex, right: complex, down: complex) -> complex:
    """A direction as the steps of `local_frame` or `local_plane` map it."""
    return times(right, direction.real) + times(down, direction.imag)


@inline
def tone_at(picture: Grey, plane: Plane, at: complex, shrink: float) -> float:
    """The grey at a point of the plane, on the pyramid level that is `shrink` times the frame's size."""
    return grey_at(picture, times(local_frame(plane, at)[0], shrink))


@kernel
def raw_place(plane: Plane, at: complex) -> complex:
    return local_frame(plane, at)[0]
