"""TODO"""

from __future__ import annotations

import math

from lineament.runtime.jit import inline
from lineament.runtime.simd import where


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
def scaled(z: complex, factor: float) -> complex:
    """Half the work of `z * factor`, which Numba makes a full complex product."""
    return complex(z.real * factor, z.imag * factor)


@inline
def unit(z: complex) -> complex:
    return scaled(z, 1.0 / math.sqrt(dot(z, z) + 1e-20))


@inline
def clamp(value: float, low: float, high: float) -> float:
    """NaN gives `low`, so that an index made from the result is always in range."""
    value = where(value > low, value, low)
    return float(where(value < high, value, high))
