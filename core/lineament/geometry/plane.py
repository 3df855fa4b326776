"""The plane in which parts are matched, when a lens or a tilted camera makes it differ from the frame."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lineament.runtime.arrays import ComplexArray, Floats, Table

TILE_SIDE_PX = 16  # An affine map over a tile of this size errs by less than 0.02 px at a tilt of 30°.
MIN_DEPTH = 1e-3  # The homography's divisor is at least this, so that points beyond the horizon are not mirrored.

# This affine map takes the point (x, y) to zero + x · right + y · down.
AFFINE = np.dtype([("zero", np.complex64), ("right", np.complex64), ("down", np.complex64)])


def distort(x: Any, y: Any, terms: Any) -> tuple[Any, Any, Any, Any]:
    """Return a ray's pixel x and y under OpenCV's lens model, the radial gain, and the gain's slope over r².

    `terms` are k1, k2, p1, p2, k3, the squared radius past which distortion is held constant, the two focal lengths and
    the principal point. The function serves numbers, arrays and SIMD vectors.
    """
    k1, k2, p1, p2, k3, limit = terms[0], terms[1], terms[2], terms[3], terms[4], terms[5]
    squared = x * x + y * y
    clamped = (squared + limit - abs(squared - limit)) * 0.5
    gain = 1 + clamped * (k1 + clamped * (k2 + clamped * k3)) + 2 * p1 * y + 2 * p2 * x
    growth = (k1 + clamped * (2 * k2 + clamped * (3 * k3))) * (squared < limit)
    column = (x * gain + p2 * clamped) * terms[6] + terms[8]
    row = (y * gain + p1 * clamped) * terms[7] + terms[9]
    return column, row, gain, growth


class Plane(NamedTuple):
    """A plane holds the maps between raw pixels and rectified ones. With empty maps, it is the frame itself."""

    to_frame: Floats  # These are the ten terms of `distort`, then the homography from the plane to the camera's rays.
    to_plane: Table  # This holds an affine map for each tile of the frame.
    foot: complex = 0j  # This point of the plane lies straight below the camera.
    inverse_camera_height: float = 0.0  # This is 1 over the camera's height in millimetres, or 0 when that is unknown.

    @classmethod
    def of(
        cls,
        size: tuple[int, int],
        lens: tuple[float, ...],
        homography: Floats,
        to_plane: Callable[[ComplexArray], ComplexArray],
    ) -> Plane:
        """Build the maps for a frame of `size`, which is its width and height.

        The plane must keep the frame's handedness and roughly its scale.
        """
        xs, ys = (np.arange(0, side, TILE_SIDE_PX) for side in size)
        centres = xs + 1j * ys[:, None] + TILE_SIDE_PX * (0.5 + 0.5j)
        gauss_offset = TILE_SIDE_PX / 12**0.5  # A tile's map has no bias when it is fitted at the Gauss points.
        a, b, c, d = (to_plane(centres + gauss_offset * corner) for corner in (-1 - 1j, 1 - 1j, -1 + 1j, 1 + 1j))
        tiles = np.empty(centres.shape, AFFINE)
        tiles["right"], tiles["down"] = (b + d - a - c) / (4 * gauss_offset), (c + d - a - b) / (4 * gauss_offset)
        tiles["zero"] = (a + b + c + d) / 4 - tiles["right"] * centres.real - tiles["down"] * centres.imag
        return cls(np.array([*lens, *homography.ravel()], np.float32), tiles)


IDENTITY_PLANE = Plane(np.zeros(0, np.float32), np.zeros((0, 0), AFFINE))
