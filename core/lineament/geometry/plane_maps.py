"""TODO"""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import LEAST_DEPTH, TILE_SIDE_PX, Plane, bent
from lineament.geometry.vectors import clamp, dot, times
from lineament.runtime.arrays import Floats
from lineament.runtime.jit import inline, kernel

_bent = inline(bent)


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


@kernel
def raw_place(plane: Plane, at: complex) -> complex:
    return local_frame(plane, at)[0]
