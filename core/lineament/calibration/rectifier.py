"""The work plane as a camera straight above it would see it: parts are matched there. Points are x + iy.

It keeps the frame's centre, and the scale, heading and hand that the frame has there.
"""

from __future__ import annotations

import hashlib
from functools import cached_property

import numpy as np

from lineament.calibration.camera import Calibration, frame_grid, projected
from lineament.calibration.lens import PointOrPoints
from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.runtime.arrays import ComplexArray

SQUARE_PX = 0.02  # a plane that is nowhere farther from the frame is the frame


class Rectifier:
    def __init__(self, calibration: Calibration) -> None:
        self.calibration, self.centre = calibration, calibration.centre
        centre = np.array([self.centre])
        right, down = (complex(step[0]) for step in calibration.steps(centre))
        area = (right.conjugate() * down).imag
        self.right_handed = area < 0  # such axes mirror the frame, whose y runs down
        heading = right + (1j if self.right_handed else -1j) * down
        self.px_per_mm: float = abs(area) ** -0.5
        self._step = heading / abs(heading) / self.px_per_mm
        self._middle = complex(calibration.to_world(centre)[0])
        axes = np.array([self.world_step(1), self.world_step(1j), self._middle - self.world_step(self.centre)])
        self._to_rays = calibration.homography @ np.array([axes.real, axes.imag, (0, 0, 1)])
        nodes = frame_grid(calibration.size)
        self._warp = self.from_frame(nodes) - nodes
        self.square = bool(np.abs(self._warp).max() < SQUARE_PX)
        self.foot = self.centre  # the point straight below the camera
        if calibration.camera:
            self.foot = self.from_world(complex(*calibration.camera[:2]))

    @cached_property
    def key(self) -> str:
        """Equal for calibrations that differ only in their axes."""
        height = self.calibration.camera[2] if self.calibration.camera else 0
        facts = np.r_[self._warp.view(float), self.calibration.size, height, 1000 * np.log(self.px_per_mm)]
        return hashlib.blake2b(np.rint(facts * 100).astype("<i8").tobytes(), digest_size=8).hexdigest()

    @cached_property
    def plane(self) -> Plane:
        size, camera, terms = self.calibration.size, self.calibration.camera, self.calibration.lens.terms
        plane = IDENTITY_PLANE if self.square else Plane.of(size, terms, self._to_rays, self.from_frame)
        return plane._replace(foot=self.foot, nearness=1 / camera[2]) if camera else plane

    def world_step(self, steps: PointOrPoints) -> PointOrPoints:
        return (steps.conjugate() if self.right_handed else steps) * self._step

    def plane_step(self, world_steps: PointOrPoints) -> PointOrPoints:
        arms = world_steps / self._step
        return arms.conjugate() if self.right_handed else arms

    def to_world(self, places: PointOrPoints, magnification: float = 1.0) -> PointOrPoints:
        """A face above the plane looks magnified about the camera's foot."""
        return self._middle + self.world_step((places - self.foot) / magnification + (self.foot - self.centre))

    def from_world(self, world: PointOrPoints) -> PointOrPoints:
        return self.centre + self.plane_step(world - self._middle)

    def to_frame(self, places: PointOrPoints) -> PointOrPoints:
        return self.calibration.lens.pixels(projected(self._to_rays, places))

    def from_frame(self, pixels: ComplexArray) -> ComplexArray:
        return np.asarray(self.from_world(self.calibration.to_world(pixels)))
