"""A lens as OpenCV models it. Points are complex numbers, x + iy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from lineament.geometry.plane import distort
from lineament.runtime.arrays import ComplexArray, Floats

MIN_SLOPE = 0.2  # of the distorted radius over the true one: below it, the polynomial is about to fold back
MARGIN = 1.03  # of the frame's radius, within which the polynomial is trusted
_NEWTON_STEPS = 12
_EXACT_PX = 1e-7

# One point or an array of them. For the few of one frame, plain arithmetic is quicker than NumPy.
PointOrPoints: TypeAlias = Any


@dataclass(frozen=True)
class Lens:
    size: tuple[int, int]  # width and height of the frame
    focal: tuple[float, float]  # pixels
    centre: tuple[float, float]
    distortion: tuple[float, ...] = (0.0,) * 5  # k1, k2, p1, p2, k3

    @classmethod
    def ideal(cls, size: tuple[int, int]) -> Lens:
        """One that bends nothing. Its focal length is only a unit."""
        return cls(size, (float(max(size)),) * 2, ((size[0] - 1) / 2, (size[1] - 1) / 2))

    @property
    def matrix(self) -> Floats:
        return np.array([[self.focal[0], 0, self.centre[0]], [0, self.focal[1], self.centre[1]], [0, 0, 1]])

    @property
    def folds(self) -> bool:
        """Whether the polynomial turns back inside the frame, as an overfitted one does."""
        return self._limit[1]

    @cached_property
    def _limit(self) -> tuple[float, bool]:
        """The squared radius past which distortion is held constant, so that nothing far outside lands in the frame."""
        k1, k2, _, _, k3 = self.distortion
        reach = np.hypot(*(np.maximum(self.centre, np.subtract(self.size, self.centre)) / self.focal))
        radii = np.linspace(0, 3 * reach, 600)
        bent = radii * np.polyval([k3, k2, k1, 1], radii**2)
        last = int(np.argmax(np.r_[(bent[:-1] > MARGIN * reach) | (np.diff(bent) < MIN_SLOPE * radii[1]), True]))
        return float(radii[last] ** 2), bool(bent[last] < reach)

    @cached_property
    def terms(self) -> tuple[float, ...]:
        """As `bent` takes them."""
        return *self.distortion, self._limit[0], *self.focal, *self.centre

    def pixels(self, rays: PointOrPoints) -> PointOrPoints:
        """Where rays land in the frame. A ray is its point at unit distance along the axis."""
        x, y, _, _ = distort(rays.real, rays.imag, self.terms)
        return x + 1j * y

    def rays(self, pixels: ComplexArray) -> ComplexArray:
        """The inverse of `pixels`."""
        arms = pixels - complex(*self.centre)
        rays: ComplexArray = np.asarray(arms.real / self.focal[0] + 1j * arms.imag / self.focal[1])
        step = 1e-7
        for _ in range(_NEWTON_STEPS):
            here = self.pixels(rays)
            gap = pixels - here
            if np.abs(gap).max(initial=0) < _EXACT_PX:
                break
            right, down = self.pixels(rays + step) - here, self.pixels(rays + 1j * step) - here
            rays = (
                rays + step * ((gap.conj() * down).imag + 1j * (right.conj() * gap).imag) / (right.conj() * down).imag
            )
        return np.asarray(rays)
