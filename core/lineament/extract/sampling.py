"""Sampling pictures between their pixels, inside kernels. Points and directions are complex numbers, x + iy.

Each function takes a SIMD vector of points as well as a single one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import plane_to_frame
from lineament.geometry.vectors import clamp, scaled
from lineament.runtime.arrays import Grey
from lineament.runtime.jit import inline
from lineament.runtime.simd_memory import gather


@inline
def is_inside(picture: Grey, position: complex, margin: float) -> Any:
    """Return whether a position lies at least `margin` pixels inside a picture."""
    right, bottom = picture.shape[1] - 1 - margin, picture.shape[0] - 1 - margin
    return (position.real >= margin) & (position.real <= right) & (position.imag >= margin) & (position.imag <= bottom)


@inline
def interpolate(picture: Grey, position: complex) -> float:
    """Return the intensity at a position by bilinear interpolation. The border is repeated outwards."""
    height, width = picture.shape
    x, y = clamp(position.real, 0.0, width - 1.0), clamp(position.imag, 0.0, height - 1.0)
    column, row = min(int(x), width - 2), min(int(y), height - 2)
    # Four pixels are read at once, and the lower four start further left, so that none lies past the picture's end.
    upper = gather(picture, row * width + column, np.int32)
    lower = gather(picture, (row + 1) * width + column - 2, np.int32)
    a, b, c, d = upper & 255, upper >> 8 & 255, lower >> 16 & 255, lower >> 24 & 255
    top, bottom = a + (x - column) * (b - a), c + (x - column) * (d - c)
    return float(top + (y - row) * (bottom - top))


@inline
def gradient_near(picture: Grey, position: complex) -> complex:
    """Return twice the gradient, by central differences, at the nearest pixel that is not on the border."""
    height, width = picture.shape
    row = int(clamp(position.imag + 0.5, 1.0, height - 2.0))
    column = int(clamp(position.real + 0.5, 1.0, width - 2.0))
    index = row * width + column
    above, here = gather(picture, index - width, np.int32), gather(picture, index - 1, np.int32)
    below = gather(picture, index + width - 3, np.int32)
    return complex((here >> 16 & 255) - (here & 255), (below >> 24 & 255) - (above & 255))


@inline
def gather_complex(array: Any, offset: int) -> complex:
    """Return the complex64 that lies `offset` bytes into an array."""
    return complex(gather(array, offset, np.float32), gather(array, offset + 4, np.float32))


@inline
def intensity_at(picture: Grey, plane: Plane, position: complex, level_scale: float) -> float:
    """Return the intensity at a point of the plane, on the pyramid level of `level_scale` times the frame's size."""
    return interpolate(picture, scaled(plane_to_frame(plane, position)[0], level_scale))
