"""Sampling intensities and edges of a raw frame at points of the plane, from Python."""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.edge_search import EdgeCriteria, find_edges_along_normals, locate_edge_subpixel
from lineament.extract.sampling import interpolate, is_inside
from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.geometry.plane_maps import frame_position, map_direction, plane_to_frame
from lineament.geometry.vectors import clamp, scaled
from lineament.runtime.arrays import ComplexArray, Floats, Grey, Table, read_only
from lineament.runtime.jit import kernel
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, where
from lineament.runtime.simd_memory import load, store

DISTANCE_DISCOUNT = 0.015  # An edge 6 px away must be one and a half times as strong as one that is in place.
PROFILE_STEP_PX = 1.0  # The profile across an edge is sampled at this spacing.
PROFILE_VARIANCE_PX2 = 1.0  # Sampling and filtering that profile add this variance to an edge's blur.
REFINEMENT_STEPS = 3  # Each sub-pixel step closes most of the distance that is left.

MEASURED_EDGE = np.dtype(
    [
        ("offset", "f8"),  # This is in pixels along the normal.
        ("strength", "f8"),  # This is the gradient in grey levels per pixel, and 0 when there is no edge.
        ("spread", "f8"),  # This is the variance of the edge's blur, in square pixels.
    ]
)


class ImageSampler:
    """A raw frame that is sampled at points of the plane, which are x + iy."""

    def __init__(self, frame: Grey, plane: Plane | None = None) -> None:
        self.frame = read_only(frame)
        self.plane = IDENTITY_PLANE if plane is None else plane

    def intensities(self, positions: ComplexArray, margin: float = 0.0, width: float = 0.0) -> Floats:
        """Return the intensity at each position, averaged over a square of `width` pixels, in the positions' shape.

        It is NaN outside the frame and within `margin` pixels of its border.
        """
        values = _sample_intensities(self.frame, self.plane, positions.ravel(), float(margin), float(width))
        return values.reshape(positions.shape)

    def edges(self, positions: ComplexArray, normals: ComplexArray, reach_px: float, sign: float) -> Table:
        """Return the best edge within `reach_px` along each normal. `sign` is 1 for an edge that brightens along it."""
        padded = np.ones((2, len(positions) + VECTOR_WIDTH), np.complex64)
        padded[:, : len(positions)] = positions, normals * sign
        measured = _measure_edges(self.frame, self.plane, padded[0], padded[1], round(reach_px))
        offsets, curvatures, slopes = measured[:, : len(positions)]
        edges, found = np.zeros(len(positions), MEASURED_EDGE), curvatures > 0
        edges["offset"], edges["strength"] = offsets * sign * found, slopes * found
        # One step from the peak, a Gaussian gradient has fallen to this share, which gives its variance.
        share = (1 - curvatures[found] / (2 * slopes[found])).clip(0.02, 0.98)
        edges["spread"][found] = -(PROFILE_STEP_PX**2) / (2 * np.log(share)) - PROFILE_VARIANCE_PX2
        return edges

    def frame_position(self, position: complex) -> complex:
        """Return where a point of the plane lies in the raw frame."""
        return frame_position(self.plane, complex(position))


@kernel
def _sample_intensities(frame: Grey, plane: Plane, positions: ComplexArray, margin: float, width: float) -> Floats:
    """Return the intensities that `ImageSampler.intensities` describes, for a flat array of positions."""
    points = np.zeros(len(positions) + VECTOR_WIDTH, np.complex64)
    values = np.empty(len(points), np.float32)
    for index in range(len(positions)):
        points[index] = positions[index]
    samples = 4 if width else 1
    for first in range(0, len(positions), VECTOR_WIDTH):
        position = load(points, first)
        if plane.to_frame.shape[0]:
            position = plane_to_frame(plane, position)[0]
        total = broadcast(0.0)
        for corner in range(samples):
            total += interpolate(frame, position + complex(corner // 2 - 0.5, corner % 2 - 0.5) * (width / 2))
        store(values, first, where(is_inside(frame, position, margin), total * (1 / samples), np.nan))
    return values[: len(positions)]


@kernel
def _measure_edges(frame: Grey, plane: Plane, positions: ComplexArray, normals: ComplexArray, reach: int) -> Floats:
    """Return three rows: each rising edge's offset, the curvature of its gradient peak, and its gradient.

    The positions and normals must be padded by one SIMD vector.
    """
    measured = np.empty((3, len(positions)), np.float32)
    criteria = EdgeCriteria(1.0, 0, 0.0, 0.0, DISTANCE_DISCOUNT, math.inf)
    for first in range(0, len(positions) - VECTOR_WIDTH, VECTOR_WIDTH):
        position, right, down = plane_to_frame(plane, load(positions, first))
        direction = map_direction(load(normals, first), right, down)
        nearby = find_edges_along_normals(frame, position, direction, reach, criteria)
        offset, curvature, slope = nearby.residual, broadcast(0.0), broadcast(0.0)
        for _ in range(REFINEMENT_STEPS):
            on_edge = position + scaled(direction, offset)
            residual, curvature, slope = locate_edge_subpixel(frame, on_edge, direction, PROFILE_STEP_PX)
            offset += clamp(residual, -PROFILE_STEP_PX, PROFILE_STEP_PX)
        store(measured[0], first, offset)
        store(measured[1], first, where(nearby.strength > 0, curvature, 0.0))
        store(measured[2], first, slope)
    return measured
