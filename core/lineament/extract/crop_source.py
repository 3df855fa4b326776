"""Cutting rotated, scaled crops out of a grey or colour picture. Points are x + iy, in the plane."""

from __future__ import annotations

import math

import cv2
import numpy as np

from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.geometry.plane_maps import frame_position
from lineament.runtime.arrays import ComplexArray, Grey

MAX_STEP_PX = 1.7  # A crop is cut from the finest pyramid level on which its pixels lie no farther apart than this.
_LINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


class CropSource:
    """A picture with its pyramid, whose levels are made when they are first needed. Threads may share it."""

    def __init__(self, picture: Grey, plane: Plane = IDENTITY_PLANE) -> None:
        self._levels, self.plane = {0: picture}, plane

    def level(self, number: int) -> Grey:
        """Return the picture, halved `number` times."""
        if number not in self._levels:
            self._levels[number] = np.asarray(cv2.pyrDown(self.level(number - 1)), np.uint8)
        return self._levels[number]

    def share_inside(self, points: ComplexArray) -> float:
        """Return the share of some points that the picture shows."""
        height, width = self._levels[0].shape[:2]
        if len(self.plane.to_frame):
            points = np.array([frame_position(self.plane, each) for each in points.tolist()], complex)
        inside = (points.real > -1) & (points.real < width) & (points.imag > -1) & (points.imag < height)
        return np.count_nonzero(inside) / max(len(points), 1)

    def cut(self, centre: complex, right: complex, down: complex, side_px: int) -> Grey:
        """Return a square crop. `right` and `down` lead from its centre to the middles of two of its sides."""
        if len(self.plane.to_frame):  # Over one part, a lens is as good as an affine map.
            ends = [
                frame_position(self.plane, centre + step) for step in (0j, right / 2, -right / 2, down / 2, -down / 2)
            ]
            centre, right, down = ends[0], ends[1] - ends[2], ends[3] - ends[4]
        level = max(math.ceil(math.log2(2 * max(abs(right), abs(down), 1) / side_px / MAX_STEP_PX)), 0)
        right, down = (step * 2 / side_px / 2**level for step in (right, down))
        corner = centre / 2**level - (right + down) * (side_px - 1) / 2
        matrix = np.array([[right.real, down.real, corner.real], [right.imag, down.imag, corner.imag]])
        crop = cv2.warpAffine(self.level(level), matrix, (side_px, side_px), None, _LINEAR, cv2.BORDER_REPLICATE)
        return np.asarray(crop, np.uint8)
