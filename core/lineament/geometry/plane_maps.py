"""Mapping points and directions between the plane and the raw frame, inside kernels.

`plane_to_frame` and `map_direction` take SIMD vectors as well as single points.
"""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import MIN_DEPTH, TILE_SIDE_PX, Plane, distort
from lineament.geometry.vectors import clamp, dot, scaled
from lineament.runtime.arrays import Floats
from lineament.runtime.jit import inline, kernel

_distort = inline(distort)


@inline
def _distort_step(step: complex, ray: complex, gain: float, growth: float, terms: Floats) -> complex:
    """Return the step in pixels that a small step from a ray makes. The slight tangential terms are ignored."""
    step = scaled(step, gain) + scaled(ray, 2 * growth * dot(ray, step))
    return complex(step.real * terms[6], step.imag * terms[7])


@inline
def plane_to_frame(plane: Plane, position: complex) -> tuple[complex, complex, complex]:
    """Return where a point of the plane lies in the raw frame, and the steps there for one pixel right and down."""
    terms = plane.to_frame
    if len(terms) == 0:
        return position, 1 + 0j, 1j
    right, down = complex(terms[10], terms[13]), complex(terms[11], terms[14])
    inverse_depth = 1 / max(terms[16] * position.real + terms[17] * position.imag + terms[18], MIN_DEPTH)
    ray = scaled(
        scaled(right, position.real) + scaled(down, position.imag) + complex(terms[12], terms[15]), inverse_depth
    )
    x, y, gain, growth = _distort(ray.real, ray.imag, terms)
    right, down = (
        scaled(right - scaled(ray, terms[16]), inverse_depth),
        scaled(down - scaled(ray, terms[17]), inverse_depth),
    )
    return complex(x, y), _distort_step(right, ray, gain, growth, terms), _distort_step(down, ray, gain, growth, terms)


@inline
def frame_to_plane(plane: Plane, position: complex) -> tuple[complex, complex, complex]:
    """Return where a point of the raw frame lies in the plane, and the steps there for one pixel right and down."""
    tiles = plane.to_plane
    if len(tiles) == 0:
        return position, 1 + 0j, 1j
    column = np.uint64(int(clamp(position.real * (1 / TILE_SIDE_PX), 0.0, tiles.shape[1] - 1.0)))
    tile = tiles[np.uint64(int(clamp(position.imag * (1 / TILE_SIDE_PX), 0.0, tiles.shape[0] - 1.0))), column]
    right, down = complex(tile.right), complex(tile.down)
    return tile.zero + scaled(right, position.real) + scaled(down, position.imag), right, down


@inline
def map_direction(direction: complex, right: complex, down: complex) -> complex:
    """Map a direction with the two steps that `plane_to_frame` or `frame_to_plane` returned."""
    return scaled(right, direction.real) + scaled(down, direction.imag)


@kernel
def frame_position(plane: Plane, position: complex) -> complex:
    """Return where a point of the plane lies in the raw frame. Python can call this one."""
    return plane_to_frame(plane, position)[0]


@kernel
def plane_position(plane: Plane, position: complex) -> complex:
    """Return where a point of the raw frame lies in the plane."""
    return frame_to_plane(plane, position)[0]
