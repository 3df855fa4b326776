"""A calibrated camera over a work plane. Points are complex numbers, x + iy."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineament.calibration.lens import Lens, PointOrPoints
from lineament.errors import LineamentError
from lineament.geometry.plane import MIN_DEPTH
from lineament.runtime.arrays import ComplexArray, Floats

MAX_SCALE_RATIO = 4.0  # The scale may vary by at most this factor over the frame and between directions.
MAX_HEIGHT_SHARE = 0.5  # A part's height may be at most this share of the camera's.
MAX_ROUND_TRIP_PX = 0.01  # A pixel that is mapped to millimetres and back must return to within this distance.


def apply_homography(homography: Floats, points: PointOrPoints) -> PointOrPoints:
    """Apply a homography to points. Its last row must give a positive depth where points are in view."""
    (a, b, c), (d, e, f), (g, h, i) = homography.tolist()
    x, y = points.real, points.imag
    depth = g * x + h * y + i
    depth = (depth + MIN_DEPTH + abs(depth - MIN_DEPTH)) / 2  # This is max(), for numbers and arrays alike.
    return (x * complex(a, d) + y * complex(b, e) + complex(c, f)) / depth


def frame_grid(size: tuple[int, int], nodes: int = 5) -> ComplexArray:
    """Return a grid of points that covers a frame from corner to corner."""
    return np.asarray((np.linspace(0, size[0] - 1, nodes) + 1j * np.linspace(0, size[1] - 1, nodes)[:, None]).ravel())


@dataclass(frozen=True, eq=False)
class Calibration:
    """Maps between one camera's pixels and millimetres on the work plane, whose axes may be right- or left-handed."""

    lens: Lens
    homography: Floats  # This maps millimetres to the lens's rays. Its last row gives 1 near the frame's centre.
    # This is the camera's x, y and height in millimetres, if the fit determines them.
    camera: tuple[float, float, float] | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.lens.size

    @property
    def centre(self) -> complex:
        return complex(self.size[0] - 1, self.size[1] - 1) / 2

    def to_pixels(self, world: PointOrPoints) -> PointOrPoints:
        """Map millimetres on the work plane to pixels."""
        return self.lens.pixels(apply_homography(self.homography, world))

    def to_world(self, pixels: ComplexArray) -> ComplexArray:
        """Map pixels to millimetres on the work plane."""
        return np.asarray(apply_homography(np.linalg.inv(self.homography), self.lens.rays(pixels)))

    def steps(self, pixels: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return the steps in millimetres that one pixel to the right and one pixel down stand for."""
        right, left, down, up = self.to_world(pixels + np.array([[0.5], [-0.5], [0.5j], [-0.5j]]))
        return right - left, down - up

    def magnification(self, height_mm: float) -> float:
        """Return how much larger a top face at that height looks than it would on the work plane."""
        if not height_mm:
            return 1.0
        if self.camera is None:
            raise LineamentError(
                "a height needs a calibration that places the camera: run `calibrate board` with tilted pictures"
            )
        if abs(height_mm) > MAX_HEIGHT_SHARE * self.camera[2]:
            raise LineamentError(f"a height of {height_mm:g} mm is too much for a camera {self.camera[2]:.0f} mm up")
        return self.camera[2] / (self.camera[2] - height_mm)

    def lowered(self, height_mm: float) -> Calibration:
        """Return the calibration of the plane that lies this far below the present one."""
        if not height_mm:
            return self
        zoom = self.magnification(-height_mm)
        assert self.camera is not None
        x, y, height = self.camera
        scaling = np.array([[zoom, 0, x * (1 - zoom)], [0, zoom, y * (1 - zoom)], [0, 0, 1]])
        return replace(self, homography=self.homography @ scaling, camera=(x, y, height + height_mm))

    def checked(self) -> Calibration:
        """Return this calibration, or raise an error if it is impossible or its view is too oblique."""
        with np.errstate(all="ignore"):
            valid = min(*self.size, *self.lens.focal) > 0 and not self.lens.folds
            valid = valid and 0 < abs(np.linalg.det(self.homography)) < math.inf
            if valid:
                pixels = frame_grid(self.size)
                right, down = self.steps(pixels)
                mean, skew = np.abs(right - 1j * down) / 2, np.abs(right + 1j * down) / 2
                if (mean + skew).max() >= MAX_SCALE_RATIO * np.abs(mean - skew).min():
                    raise LineamentError(
                        "the camera is tilted too far from the work plane: "
                        f"the scale varies over {MAX_SCALE_RATIO:g}-fold across the frame"
                    )
                valid = np.abs(self.to_pixels(self.to_world(pixels)) - pixels).max() < MAX_ROUND_TRIP_PX
        if not valid or (self.camera and not (np.isfinite(self.camera).all() and self.camera[2] > 0)):
            raise LineamentError("these numbers do not describe a real camera")
        return self

    def as_map(self) -> dict[str, Any]:
        """Return the calibration as plain data for JSON."""
        lens = self.lens
        return {
            "size": lens.size,
            "focal_px": lens.focal,
            "centre_px": lens.centre,
            "distortion": lens.distortion,
            "homography": self.homography.tolist(),
            "camera_mm": self.camera,
        }

    @classmethod
    def from_map(cls, fields: dict[str, Any]) -> Calibration:
        """Rebuild a calibration from what `as_map` returned."""

        def numbers(key: str, count: int) -> Any:
            return tuple(np.array(fields[key], float).reshape(count).tolist())

        width, height = map(int, numbers("size", 2))
        lens = Lens((width, height), numbers("focal_px", 2), numbers("centre_px", 2), numbers("distortion", 5))
        camera = None if fields["camera_mm"] is None else numbers("camera_mm", 3)
        return cls(lens, np.reshape(numbers("homography", 9), (3, 3)), camera)


def calibration_from_pose(lens: Lens, rotation: Floats, translation: Floats) -> Calibration:
    """Return the calibration for a lens and the pose of the plane z = 0, as OpenCV gives it."""
    x, y, z = -rotation.T @ translation.ravel()
    homography = np.column_stack([rotation[:, :2], translation.ravel()])
    return Calibration(lens, homography * np.linalg.inv(homography)[2, 2], (float(x), float(y), abs(float(z))))
