"""A frame as inspection reads it."""

from __future__ import annotations

import numpy as np

from lineament.edge_network.sample_points import Trail
from lineament.edge_network.strip import unroll
from lineament.extract import edge_search
from lineament.extract.sampling import grey_at, is_inside
from lineament.geometry.plane import FLAT, Plane
from lineament.geometry.plane_maps import local_frame, raw_place
from lineament.geometry.similarity import Placing
from lineament.runtime.arrays import Floats, Grey, Places, Table
from lineament.runtime.jit import kernel
from lineament.runtime.simd import LANES, lanes_of, where
from lineament.runtime.simd_memory import load, store


class View:
    def __init__(self, frame: Grey, plane: Plane | None = None) -> None:
        self.frame = np.ascontiguousarray(frame).view()
        self.frame.flags.writeable = False  # as received frames are, so that kernels need one signature
        self.plane = FLAT if plane is None else plane

    def tones(self, places: Places, margin: float = 0.0, width: float = 0.0) -> Floats:
        """The grey at places of the plane, in their shape; NaN outside the frame."""
        return tones(self.frame, self.plane, places.ravel(), float(margin), float(width)).reshape(places.shape)

    def edges(self, places: Places, normals: Places, search: edge_search.Search) -> Table:
        edges = np.empty(len(places), edge_search.EDGE)
        edge_search.find_edges(self.frame, self.plane, places.ravel(), normals.ravel(), search, edges)
        return edges

    def strip(self, trail: Trail, placing: Placing) -> Floats:
        places, strides = placing.placed(trail.places), placing.turned(trail.strides)
        return unroll(self.frame, self.plane, places, strides, placing.flipped)

    def raw(self, place: complex) -> complex:
        return raw_place(self.plane, complex(place))


@kernel
def tones(frame: Grey, plane: Plane, places: Places, margin: float, width: float) -> Floats:
    """The grey at each place, over a square of about that width, or NaN within `margin` px of the frame's border."""
    points, found = np.zeros(len(places) + LANES, np.complex64), np.empty(len(places) + LANES, np.float32)
    for index in range(len(places)):
        points[index] = places[index]
    for first in range(0, len(places), LANES):
        at = load(points, first)
        if plane.to_frame.shape[0]:
            at = local_frame(plane, at)[0]
        grey = lanes_of(0.0)
        for corner in range(4 if width else 1):
            grey += grey_at(frame, at + complex(corner // 2 - 0.5, corner % 2 - 0.5) * (width / 2))
        store(found, first, where(is_inside(frame, at, margin), grey * (0.25 if width else 1.0), np.nan))
    return found[: len(places)]
