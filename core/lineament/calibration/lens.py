"""OpenCV's pinhole lens model with radial and tangential (Brown-Conrady) distortion. Points are x + iy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from lineament.geometry.plane import distort
from lineament.runtime.arrays import ComplexArray, Floats

MIN_SLOPE = 0.2  # Where the distorted radius grows more slowly than this with the true one, it is about to fold back.
TRUSTED_RADIUS_FACTOR = 1.03  # The polynomial is trusted up to this multiple of the frame's radius.
_NEWTON_STEPS = 12  # Undistortion takes at most this many steps of Newton's method.
_CONVERGED_PX = 1e-7  # Undistortion stops when every residual is smaller than this.

# This is one point or an array of them. For a frame's few points, plain arithmetic is quicker than NumPy.
PointOrPoints: TypeAlias = Any


@dataclass(frozen=True)
class Lens:
    """A camera's intrinsic parameters."""

    size: tuple[int, int]  # This is the frame's width and height in pixels.
    focal: tuple[float, float]  # The focal lengths along x and y are in pixels.
    centre: tuple[float, float]  # The principal point is in pixels.
    distortion: tuple[float, ...] = (0.0,) * 5  # The order is k1, k2, p1, p2, k3.

    @classmethod
    def ideal(cls, size: tuple[int, int]) -> Lens:
        """Return a lens without distortion. Its focal length is arbitrary and only sets a unit."""
        return cls(size, (float(max(size)),) * 2, ((size[0] - 1) / 2, (size[1] - 1) / 2))

    @property
    def matrix(self) -> Floats:
        """The 3×3 camera matrix."""
        return np.array([[self.focal[0], 0, self.centre[0]], [0, self.focal[1], self.centre[1]], [0, 0, 1]])

    @property
    def folds(self) -> bool:
        """Whether the polynomial turns back inside the frame, as an overfitted one does."""
        return self._limit[1]

    @cached_property
    def _limit(self) -> tuple[float, bool]:
        """The squared radius past which distortion is held constant, and whether that radius is inside the frame.

        Without the limit, points far outside the frame could be mapped into it.
        """
        k1, k2, _, _, k3 = self.distortion
        frame_radius = np.hypot(*(np.maximum(self.centre, np.subtract(self.size, self.centre)) / self.focal))
        radii = np.linspace(0, 3 * frame_radius, 600)
        distorted = radii * np.polyval([k3, k2, k1, 1], radii**2)
        is_beyond = distorted[:-1] > TRUSTED_RADIUS_FACTOR * frame_radius
        is_folding = np.diff(distorted) < MIN_SLOPE * radii[1]
        last = int(np.argmax(np.r_[is_beyond | is_folding, True]))
        return float(radii[last] ** 2), bool(distorted[last] < frame_radius)

    @cached_property
    def terms(self) -> tuple[float, ...]:
        """The lens's parameters in the order that `distort` takes them."""
        return *self.distortion, self._limit[0], *self.focal, *self.centre

    def pixels(self, rays: PointOrPoints) -> PointOrPoints:
        """Project rays to pixels. A ray is given by its point at unit distance along the optical axis."""
        x, y, _, _ = distort(rays.real, rays.imag, self.terms)
        return x + 1j * y

    def rays(self, pixels: ComplexArray) -> ComplexArray:
        """Return the ray of each pixel, by inverting `pixels` with Newton's method."""
        offsets = pixels - complex(*self.centre)
        rays: ComplexArray = np.asarray(offsets.real / self.focal[0] + 1j * offsets.imag / self.focal[1])
        step = 1e-7
        for _ in range(_NEWTON_STEPS):
            here = self.pixels(rays)
            residual = pixels - here
            if np.abs(residual).max(initial=0) < _CONVERGED_PX:
                break
            right, down = self.pixels(rays + step) - here, self.pixels(rays + 1j * step) - here
            determinant = (right.conj() * down).imag
            rays = rays + step * ((residual.conj() * down).imag + 1j * (right.conj() * residual).imag) / determinant
        return np.asarray(rays)
