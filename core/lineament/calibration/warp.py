"""A taught picture as it looks in the plane. Points are x + iy."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lineament.calibration.rectifier import Rectifier
from lineament.errors import LineamentError
from lineament.extract.border import border_pixels
from lineament.runtime.arrays import ComplexArray, Grey

LARGEST_SIDE_PX = 8000
PLAIN_BORDER_SHARE = 0.3  # of a picture's range of greys: a border that varies less is bare ground
_NODE_PX = 4  # the map is computed this far apart, and interpolated between


class Warp:
    """For a picture of `size` whose (0, 0) lies at `place` in the raw frame.

    At its origin, the picture's x axis keeps its direction, so that the part is found there with angle 0.
    """

    def __init__(
        self, rectifier: Rectifier, place: complex, size: tuple[int, int], origin: complex, zoom: float
    ) -> None:
        self._rectifier, self._place, self._zoom = rectifier, place, zoom
        xs, ys = (np.linspace(0, side - 1, 5) for side in size)
        nodes = np.r_[origin, origin + 0.01, (xs + 1j * ys[:, None]).ravel()]
        self._zero, ahead, *within = rectifier.from_frame(place + nodes).tolist()
        self._turn = zoom * abs(ahead - self._zero) / (ahead - self._zero)
        spread = (np.array(within) - self._zero) * self._turn
        self.origin = -float(spread.real.min()), -float(spread.imag.min())
        self.foot = (rectifier.foot - self._zero) * self._turn + complex(*self.origin)
        self._size = math.ceil(np.ptp(spread.real)) + 1, math.ceil(np.ptp(spread.imag)) + 1
        if max(self._size) > LARGEST_SIDE_PX:
            raise LineamentError("the picture would be {}×{} under this calibration".format(*self._size))

    def locate(self, point: complex) -> complex:
        """A point of the picture, as pixels of the result from the origin."""
        return complex((self._rectifier.from_frame(np.array([self._place + point]))[0] - self._zero) * self._turn)

    def applied(self, picture: Grey, mask: Grey | None) -> tuple[Grey, Grey | None]:
        """The picture and its mask. Beyond its border, bare ground goes on, and anything else is masked."""
        border = border_pixels(picture)
        plain = np.ptp(border) <= PLAIN_BORDER_SHARE * np.ptp(picture)
        sources = self._sources()
        if self._zoom < 0.9:
            picture = np.asarray(cv2.GaussianBlur(picture, (0, 0), 0.5 * math.sqrt(self._zoom**-2 - 1)), np.uint8)
        x, y = np.ascontiguousarray(sources.real), np.ascontiguousarray(sources.imag)
        warped = np.asarray(cv2.remap(picture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), np.uint8)
        if mask is None and plain:
            return warped, None
        mask = np.full_like(picture, 255) if mask is None else mask
        beyond = cv2.BORDER_REPLICATE if plain else cv2.BORDER_CONSTANT
        return warped, np.asarray(cv2.remap(mask, x, y, cv2.INTER_NEAREST, borderMode=beyond), np.uint8)

    def _sources(self) -> ComplexArray:
        """For each pixel of the result, its place in the picture."""
        (width, height), step = self._size, _NODE_PX
        xs, ys = (np.arange(-1, side // step + 2) * step + (step - 1) / 2 for side in self._size)
        nodes = self._rectifier.to_frame((xs + 1j * ys[:, None] - complex(*self.origin)) / self._turn + self._zero)
        coarse = (nodes - self._place).astype(np.complex64)[..., None].view(np.float32)
        fine = np.asarray(cv2.resize(coarse, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR))
        return fine.view(np.complex64)[step : step + height, step : step + width, 0]
