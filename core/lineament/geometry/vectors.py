"""Arithmetic on 2-D vectors, which are complex numbers x + iy, inside kernels. It serves SIMD vectors too."""

from __future__ import annotations

import math

from lineament.runtime.jit import inline
from lineament.runtime.simd import where


@inline
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inline
def cross(a: complex, b: complex) -> float:
    """Return the cross product, which is positive when `b` points clockwise of `a` on screen."""
    return a.real * b.imag - a.imag * b.real


@inline
def length(z: complex) -> float:
    return math.sqrt(dot(z, z))


@inline
def scaled(z: complex, factor: float) -> complex:
    """Return `z * factor`. Numba would make that a full complex product, which is twice the work."""
    return complex(z.real * factor, z.imag * factor)


@inline
def unit(z: complex) -> complex:
    """Return `z` scaled to length 1, or 0 if it is 0."""
    return scaled(z, 1.0 / math.sqrt(dot(z, z) + 1e-20))


@inline
def clamp(value: float, low: float, high: float) -> float:
    """Limit a value to a range. NaN gives `low`, so that an index made from the result is always valid."""
    value = where(value > low, value, low)
    return float(where(value < high, value, high))
