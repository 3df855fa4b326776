"""The rectified plane, where parts are matched: the work plane as a camera straight above it would see it.

The plane keeps the frame's centre, and the scale, direction and handedness that the frame has there. Points are x + iy.
"""

from __future__ import annotations

import hashlib
from functools import cached_property

import numpy as np

from lineament.calibration.camera import Calibration, apply_homography, frame_grid
from lineament.calibration.lens import PointOrPoints
from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.runtime.arrays import ComplexArray

IDENTITY_PX = 0.02  # If rectification moves no point farther than this, the frame itself is used as the plane.


class Rectifier:
    """Maps between the raw frame, the rectified plane and millimetres on the work plane."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration, self.centre = calibration, calibration.centre
        centre = np.array([self.centre])
        right, down = (complex(step[0]) for step in calibration.steps(centre))
        area = (right.conjugate() * down).imag
        self.right_handed = area < 0  # Such axes mirror the frame, whose y runs down.
        heading = right + (1j if self.right_handed else -1j) * down
        self.px_per_mm: float = abs(area) ** -0.5
        self._step = heading / abs(heading) / self.px_per_mm
        self._world_centre = complex(calibration.to_world(centre)[0])
        axes = np.array([self.world_step(1), self.world_step(1j), self._world_centre - self.world_step(self.centre)])
        self._to_rays = calibration.homography @ np.array([axes.real, axes.imag, (0, 0, 1)])
        nodes = frame_grid(calibration.size)
        self._displacements = self.from_frame(nodes) - nodes
        self.is_identity = bool(np.abs(self._displacements).max() < IDENTITY_PX)
        self.foot = self.centre  # This is the point straight below the camera.
        if calibration.camera:
            self.foot = self.from_world(complex(*calibration.camera[:2]))

    @cached_property
    def key(self) -> str:
        """A digest that is equal for calibrations that differ only in their axes."""
        height = self.calibration.camera[2] if self.calibration.camera else 0
        facts = np.r_[self._displacements.view(float), self.calibration.size, height, 1000 * np.log(self.px_per_mm)]
        return hashlib.blake2b(np.rint(facts * 100).astype("<i8").tobytes(), digest_size=8).hexdigest()

    @cached_property
    def plane(self) -> Plane:
        """The rectification in the form that the kernels take."""
        size, camera, terms = self.calibration.size, self.calibration.camera, self.calibration.lens.terms
        plane = IDENTITY_PLANE if self.is_identity else Plane.of(size, terms, self._to_rays, self.from_frame)
        return plane._replace(foot=self.foot, inverse_camera_height=1 / camera[2]) if camera else plane

    def world_step(self, steps: PointOrPoints) -> PointOrPoints:
        """Convert displacements from the plane's pixels to millimetres."""
        return (steps.conjugate() if self.right_handed else steps) * self._step

    def plane_step(self, world_steps: PointOrPoints) -> PointOrPoints:
        """Convert displacements from millimetres to the plane's pixels."""
        steps = world_steps / self._step
        return steps.conjugate() if self.right_handed else steps

    def to_world(self, positions: PointOrPoints, magnification: float = 1.0) -> PointOrPoints:
        """Map points of the plane to millimetres. A top face above it looks magnified about the camera's foot."""
        return self._world_centre + self.world_step((positions - self.foot) / magnification + (self.foot - self.centre))

    def from_world(self, world: PointOrPoints) -> PointOrPoints:
        """Map millimetres on the work plane to the rectified plane."""
        return self.centre + self.plane_step(world - self._world_centre)

    def to_frame(self, positions: PointOrPoints) -> PointOrPoints:
        """Map points of the rectified plane to the raw frame."""
        return self.calibration.lens.pixels(apply_homography(self._to_rays, positions))

    def from_frame(self, pixels: ComplexArray) -> ComplexArray:
        """Map pixels of the raw frame to the rectified plane."""
        return np.asarray(self.from_world(self.calibration.to_world(pixels)))
