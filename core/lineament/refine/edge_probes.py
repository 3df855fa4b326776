"""Edge probes. A probe is a model point at a hypothesis's pose, with the frame's edge along its normal."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.edge_search import EdgeCriteria, find_edges_along_normals, model_edge_criteria
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import is_inside
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import scaled, unit
from lineament.model.bank import frame_level, gather_points, point_normal, point_offset
from lineament.runtime.arrays import Grey, Row, Table
from lineament.runtime.jit import inline, macro, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, lane_indices, where
from lineament.runtime.simd_memory import load, store

MAX_SEARCH_STEPS = 2  # The widest edge search goes this many steps each way. A step is 1 to 1.4 pixels long.
MAX_PROBES = 4096  # This is more than a model has points, because texture alignment makes probes of thumbnail cells.
PADDED_PROBES = MAX_PROBES + 4 * VECTOR_WIDTH  # SIMD vectors are loaded and stored past the last probe.
BORDER_MARGIN_PX = 1.5  # A probe that is nearer than this to the border of its level is outside the frame.
MATCHED_PX = 1.0  # A probe matches its edge when its residual is smaller than this, in pixels of its level.
MIN_GRADIENT_SHARE = 0.5  # An edge needs this share of its model's edge threshold.

_COLUMNS = [
    ("offset", np.complex64),  # This is the vector from the hypothesis's centre to the model point, in the plane.
    ("normal", np.complex64),
    ("residual", np.float32),  # The edge lies this many pixels of the level along the normal.
    ("strength", np.float32),  # This is the edge's gradient. It is negative for the opposite sign, and 0 for no edge.
    ("inner_intensity", np.float32),  # This is the grey level on the material's side of a silhouette's edge.
    ("outer_intensity", np.float32),  # This is the grey level on the other side.
    ("closeness", np.float32),  # Element k + 1 says how well probe k matches, from 0 to 1. Element 0 is padding.
    ("information", np.uint8),  # This is copied from the model point.
    ("flags", np.uint8),  # These are copied from the model point.
    ("inside", np.uint8),  # The probe is in the frame, and the part's own body does not hide it.
    ("own_edge", np.uint8),  # The edge has the part's own material on its inner side.
    ("contradiction", np.uint8),  # At full resolution, the same intensity lies on both sides of the point.
    ("precise", np.uint8),  # No side wall disturbs the sub-pixel position of the edge.
]
PROBES = np.dtype([(name, kind, (PADDED_PROBES,)) for name, kind in _COLUMNS], align=True)


class FrameLevel(NamedTuple):
    """One pyramid level of a frame."""

    picture: Grey
    plane: Plane
    pixel_size: float  # One pixel of this level is this many pixels of the frame wide.


@macro
def frame_level_for(pyramid: Pyramid, model_level: int, hypothesis: Row) -> FrameLevel:
    """Return the frame's pyramid level that corresponds to a model's level at the hypothesis's scale."""
    level = frame_level(model_level, hypothesis.rotation)
    return FrameLevel(pyramid.levels[level], pyramid.plane, float(1 << level))


@inline
def edge_criteria(model: Row, hypothesis: Row) -> EdgeCriteria:
    """Return which edges the probes of a hypothesis accept."""
    material_side = int(model.material * hypothesis.sign)
    return model_edge_criteria(float(hypothesis.sign), material_side, MIN_GRADIENT_SHARE * model.threshold)


@subroutine
def place_probes(model: Row, points: Table, max_count: int, hypothesis: Row, probes: Row) -> int:
    """Put probes on at most `max_count` evenly spaced model points, at the hypothesis's pose. Return how many."""
    count = min(max_count, len(points))
    heading = unit(hypothesis.rotation)
    for k in range(0, count, VECTOR_WIDTH):
        point = gather_points(points, int((k + lane_indices()) * (len(points) / count)))
        store(probes.offset, k, point_offset(point, model, hypothesis.rotation, hypothesis.flipped))
        store(probes.normal, k, point_normal(point, heading, hypothesis.flipped))
        store(probes.information, k, point.information)
        store(probes.flags, k, point.flags)
    return count


@subroutine
def measure_probes(
    frame: FrameLevel, centre: complex, reach: int, criteria: EdgeCriteria, probes: Row, start: int, stop: int
) -> None:
    """Find the edge within `reach` steps of each probe from `start` to `stop`. Their offsets count from `centre`."""
    for k in range(start, stop, VECTOR_WIDTH):
        position, right, down = plane_to_frame(frame.plane, centre + load(probes.offset, k))
        position = scaled(position, 1 / frame.pixel_size)
        direction = map_direction(scaled(load(probes.normal, k), criteria.sign), right, down)
        inside = is_inside(frame.picture, position, BORDER_MARGIN_PX) & (k + lane_indices() < stop)
        edges = find_edges_along_normals(frame.picture, position, direction, reach, criteria)
        store(probes.inside, k, inside)
        store(probes.residual, k, where(inside, edges.residual * criteria.sign, 0.0))
        store(probes.strength, k, where(inside, edges.strength, 0.0))
        store(probes.inner_intensity, k, edges.inner_intensity)
        store(probes.outer_intensity, k, edges.outer_intensity)
