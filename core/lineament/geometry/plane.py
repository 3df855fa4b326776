"""The plane in which parts are matched, when a lens or a tilted camera makes it differ from the frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lineament.runtime.arrays import ComplexArray, Floats, Table

TILE_SIDE_PX = 16  # an affine map over this errs by under 0.02 px at a tilt of 30°
MIN_DEPTH = 1e-3  # keeps points beyond the horizon from coming back mirrored

AFFINE = np.dtype([("zero", np.complex64), ("right", np.complex64), ("down", np.complex64)])


def distort(x: Any, y: Any, terms: Any) -> tuple[Any, Any, Any, Any]:
    """A ray's pixel under OpenCV's lens model; its radial gain; and how that grows with its squared radius.

    `terms` are k1, k2, p1, p2, k3, the squared radius past which distortion is held constant, the focal lengths and the
    centre. It serves numbers, arrays and a kernel's lanes alike.
    """
    k1, k2, p1, p2, k3, limit = terms[0], terms[1], terms[2], terms[3], terms[4], terms[5]
    squared = x * x + y * y
    held = (squared + limit - abs(squared - limit)) * 0.5
    gain = 1 + held * (k1 + held * (k2 + held * k3)) + 2 * p1 * y + 2 * p2 * x
    growth = (k1 + held * (2 * k2 + held * (3 * k3))) * (squared < limit)
    return (x * gain + p2 * held) * terms[6] + terms[8], (y * gain + p1 * held) * terms[7] + terms[9], gain, growth


class Plane(NamedTuple):
    """Two maps between raw pixels and those of a rectified plane. Empty ones mean the frame itself."""

    to_frame: Floats  # the ten terms of a lens, then the homography from the plane to its rays
    to_plane: Table  # an affine map for each tile of the frame
    foot: complex = 0j  # straight below the camera
    nearness: float = 0.0  # 1 over the camera's height in millimetres, or 0 when that is unknown

    @classmethod
    def of(
        cls,
        size: tuple[int, int],
        lens: tuple[float, ...],
        homography: Floats,
        to_plane: Callable[[ComplexArray], ComplexArray],
    ) -> Plane:
        """For a frame of `size`, (width, height). The plane must keep the frame's handedness and about its scale."""
        xs, ys = (np.arange(0, side, TILE_SIDE_PX) for side in size)
        middles = xs + 1j * ys[:, None] + TILE_SIDE_PX * (0.5 + 0.5j)
        reach = TILE_SIDE_PX / 12**0.5  # fitted at the Gauss points, a tile's map has no bias
        a, b, c, d = (to_plane(middles + reach * way) for way in (-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j))
        tiles = np.empty(middles.shape, AFFINE)
        tiles["right"], tiles["down"] = (b + d - a - c) / (4 * reach), (c + d - a - b) / (4 * reach)
        tiles["zero"] = (a + b + c + d) / 4 - tiles["right"] * middles.real - tiles["down"] * middles.imag
        return cls(np.array([*lens, *homography.ravel()], np.float32), tiles)


IDENTITY_PLANE = Plane(np.zeros(0, np.float32), np.zeros((0, 0), AFFINE))
