"""Warps a taught picture into the rectified plane. Points are x + iy."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lineament.calibration.rectifier import Rectifier
from lineament.errors import LineamentError
from lineament.extract.border import border_pixels
from lineament.extract.colour import as_one_channel
from lineament.runtime.arrays import ComplexArray, Grey

MAX_SIDE_PX = 8000  # A warped picture with a longer side is refused.
PLAIN_BORDER_SHARE = 0.3  # A border that varies by less than this share of the picture's range is plain background.
ANTIALIAS_ZOOM = 0.9  # A picture that is shrunk by a smaller factor is blurred first.
_NODE_PX = 4  # The map is computed at nodes this far apart, and interpolated between them.


class Warp:
    """The rectifying warp for a picture of `size` whose (0, 0) lies at `corner` in the raw frame.

    At its origin, the picture's x axis keeps its direction, so that the part is found there with angle 0.
    """

    def __init__(
        self, rectifier: Rectifier, corner: complex, size: tuple[int, int], origin: complex, zoom: float
    ) -> None:
        self._rectifier, self._corner, self._zoom = rectifier, corner, zoom
        xs, ys = (np.linspace(0, side - 1, 5) for side in size)
        nodes = np.r_[origin, origin + 0.01, (xs + 1j * ys[:, None]).ravel()]
        self._plane_origin, ahead, *within = rectifier.from_frame(corner + nodes).tolist()
        self._rotation = zoom * abs(ahead - self._plane_origin) / (ahead - self._plane_origin)
        spread = (np.array(within) - self._plane_origin) * self._rotation
        if not np.isfinite(spread).all():
            raise LineamentError("the origin lies too far outside the picture for this calibration")
        self.origin = -float(spread.real.min()), -float(spread.imag.min())
        self.foot = (rectifier.foot - self._plane_origin) * self._rotation + complex(*self.origin)
        self._size = math.ceil(np.ptp(spread.real)) + 1, math.ceil(np.ptp(spread.imag)) + 1
        if max(self._size) > MAX_SIDE_PX:
            raise LineamentError("the picture would be {}×{} under this calibration".format(*self._size))

    def locate(self, point: complex) -> complex:
        """Map a point of the picture to pixels of the warped picture, measured from the origin."""
        return complex(
            (self._rectifier.from_frame(np.array([self._corner + point]))[0] - self._plane_origin) * self._rotation
        )

    def apply(self, picture: Grey, mask: Grey | None) -> tuple[Grey, Grey | None]:
        """Return the warped grey or BGR picture, and its mask.

        Past the border, plain background is extended and all else is masked.
        """
        grey = as_one_channel(picture)
        plain = np.ptp(border_pixels(grey)) <= PLAIN_BORDER_SHARE * np.ptp(grey)
        sources = self._source_positions()
        if self._zoom < ANTIALIAS_ZOOM:
            picture = np.asarray(cv2.GaussianBlur(picture, (0, 0), 0.5 * math.sqrt(self._zoom**-2 - 1)), np.uint8)
        x, y = np.ascontiguousarray(sources.real), np.ascontiguousarray(sources.imag)
        warped = np.asarray(cv2.remap(picture, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), np.uint8)
        if mask is None and plain:
            return warped, None
        mask = np.full_like(grey, 255) if mask is None else mask
        beyond = cv2.BORDER_REPLICATE if plain else cv2.BORDER_CONSTANT
        return warped, np.asarray(cv2.remap(mask, x, y, cv2.INTER_NEAREST, borderMode=beyond), np.uint8)

    def _source_positions(self) -> ComplexArray:
        """Return for each pixel of the warped picture its position in the original."""
        width, height = self._size
        step = _NODE_PX
        xs, ys = (np.arange(-1, side // step + 2) * step + (step - 1) / 2 for side in self._size)
        nodes = self._rectifier.to_frame(
            (xs + 1j * ys[:, None] - complex(*self.origin)) / self._rotation + self._plane_origin
        )
        coarse = (nodes - self._corner).astype(np.complex64)[..., None].view(np.float32)
        fine = np.asarray(cv2.resize(coarse, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR))
        return fine.view(np.complex64)[step : step + height, step : step + width, 0]
