"""A frame as inspection reads it."""

from __future__ import annotations

import numpy as np

from lineament.extract import edge_search
from lineament.extract.sampling import interpolate, is_inside
from lineament.geometry.plane import IDENTITY_PLANE, Plane
from lineament.geometry.plane_maps import frame_position, plane_to_frame
from lineament.runtime.arrays import ComplexArray, Floats, Grey, Table
from lineament.runtime.jit import kernel
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, where
from lineament.runtime.simd_memory import load, store


class ImageSampler:
    def __init__(self, frame: Grey, plane: Plane | None = None) -> None:
        self.frame = np.ascontiguousarray(frame).view()
        self.frame.flags.writeable = False  # as received frames are, so that kernels need one signature
        self.plane = IDENTITY_PLANE if plane is None else plane

    def intensities(self, positions: ComplexArray, margin: float = 0.0, width: float = 0.0) -> Floats:
        """The grey at places of the plane, in their shape; NaN outside the frame."""
        return sample_intensities(self.frame, self.plane, positions.ravel(), float(margin), float(width)).reshape(
            positions.shape
        )

    def edges(self, positions: ComplexArray, normals: ComplexArray, search: edge_search.EdgeChoice) -> Table:
        edges = np.empty(len(positions), edge_search.EDGE)
        edge_search.find_edges(self.frame, self.plane, positions.ravel(), normals.ravel(), search, edges)
        return edges

    def frame_position(self, place: complex) -> complex:
        return frame_position(self.plane, complex(place))


@kernel
def sample_intensities(frame: Grey, plane: Plane, positions: ComplexArray, margin: float, width: float) -> Floats:
    """The grey at each place, over a square of about that width, or NaN within `margin` px of the frame's border."""
    points, found = (
        np.zeros(len(positions) + VECTOR_WIDTH, np.complex64),
        np.empty(len(positions) + VECTOR_WIDTH, np.float32),
    )
    for index in range(len(positions)):
        points[index] = positions[index]
    for first in range(0, len(positions), VECTOR_WIDTH):
        position = load(points, first)
        if plane.to_frame.shape[0]:
            position = plane_to_frame(plane, position)[0]
        grey = broadcast(0.0)
        for corner in range(4 if width else 1):
            grey += interpolate(frame, position + complex(corner // 2 - 0.5, corner % 2 - 0.5) * (width / 2))
        store(found, first, where(is_inside(frame, position, margin), grey * (0.25 if width else 1.0), np.nan))
    return found[: len(positions)]
