"""TODO"""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import MIN_DEPTH, TILE_SIDE_PX, Plane, distort
from lineament.geometry.vectors import clamp, dot, scaled
from lineament.runtime.arrays import Floats
from lineament.runtime.jit import inline, kernel

_bent = inline(distort)


@inline
def _raw_step(step: complex, ray: complex, gain: float, growth: float, terms: Floats) -> complex:
    """What the lens makes of a small step from a ray, but for its slight tangential terms."""
    step = scaled(step, gain) + scaled(ray, 2 * growth * dot(ray, step))
    return complex(step.real * terms[6], step.imag * terms[7])


@inline
def plane_to_frame(plane: Plane, position: complex) -> tuple[complex, complex, complex]:
    """The raw place of a point of the plane, and the raw steps that match one pixel right and one down from it."""
    terms = plane.to_frame
    if len(terms) == 0:
        return position, 1 + 0j, 1j
    right, down = complex(terms[10], terms[13]), complex(terms[11], terms[14])
    shrink = 1 / max(terms[16] * position.real + terms[17] * position.imag + terms[18], MIN_DEPTH)
    ray = scaled(scaled(right, position.real) + scaled(down, position.imag) + complex(terms[12], terms[15]), shrink)
    x, y, gain, growth = _bent(ray.real, ray.imag, terms)
    right, down = scaled(right - scaled(ray, terms[16]), shrink), scaled(down - scaled(ray, terms[17]), shrink)
    return complex(x, y), _raw_step(right, ray, gain, growth, terms), _raw_step(down, ray, gain, growth, terms)


@inline
def frame_to_plane(plane: Plane, position: complex) -> tuple[complex, complex, complex]:
    """The inverse of `local_frame`."""
    tiles = plane.to_plane
    if len(tiles) == 0:
        return position, 1 + 0j, 1j
    column = np.uint64(int(clamp(position.real * (1 / TILE_SIDE_PX), 0.0, tiles.shape[1] - 1.0)))
    tile = tiles[np.uint64(int(clamp(position.imag * (1 / TILE_SIDE_PX), 0.0, tiles.shape[0] - 1.0))), column]
    right, down = complex(tile.right), complex(tile.down)
    return tile.zero + scaled(right, position.real) + scaled(down, position.imag), right, down


@inline
def map_direction(direction: complex, right: complex, down: complex) -> complex:
    """A direction as the steps of `local_frame` or `local_plane` map it."""
    return scaled(right, direction.real) + scaled(down, direction.imag)


@kernel
def frame_position(plane: Plane, position: complex) -> complex:
    return plane_to_frame(plane, position)[0]
