"""Looking for the frame's edge along each normal of a fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.edge_search import EdgeCriteria, find_edges_along_normals, model_edge_criteria
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import is_inside
from lineament.geometry.least_squares import LinearProblem, new_problem
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import scaled, unit
from lineament.model.bank import frame_level, gather_points, point_normal, point_offset
from lineament.model.model import MODEL_POINT
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.runtime.arrays import Floats, Grey, Ints, Row, Table
from lineament.runtime.jit import inline, macro, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, lane_indices, where
from lineament.runtime.simd_memory import load, store

MAX_SEARCH_STEPS = 2  # steps, of 1 to 1.4 px
MAX_PROBES = 4096  # a thumbnail's cells may serve as probes
BLANK_HYPOTHESIS = 14  # this one of a bench's fits is never written to
GRID_CELLS = 128  # a side of the scratch grid: room for a thumbnail and its surroundings

_COLUMNS = [
    ("offset", np.complex64),  # from the fit's centre to the model point, in the plane
    ("normal", np.complex64),
    ("residual", np.float32),  # from the point to the edge along the normal, in pixels of the level
    ("strength", np.float32),  # of that edge; negative when its sign is the other one, 0 when there is none
    (
        "inner_intensity",
        np.float32,
    ),  # on a silhouette's inner side of that edge; or of the thumbnail cell that it stands for
    ("outer_intensity", np.float32),  # on the outer side
    ("closeness", np.float32),  # 0 to 1; shifted up by one place
    ("information", np.uint8),  # these two are the model point's
    ("flags", np.uint8),
    ("inside", np.uint8),  # the frame
    ("joined", np.uint8),  # it has material on both sides
]
PROBES = np.dtype([(name, kind, (MAX_PROBES + 4 * VECTOR_WIDTH,)) for name, kind in _COLUMNS], align=True)


class FrameLevel(NamedTuple):
    """One level of a frame."""

    picture: Grey
    plane: Plane
    pixel_size: float  # the width of its pixels


@macro
def frame_level_for(pyramid: Pyramid, model_level: int, hypothesis: Row) -> FrameLevel:
    level = frame_level(model_level, hypothesis.rotation)
    return FrameLevel(pyramid.levels[level], pyramid.plane, float(1 << level))


@inline
def edge_criteria(model: Row, hypothesis: Row) -> EdgeCriteria:
    return model_edge_criteria(float(hypothesis.sign), int(model.material * hypothesis.sign), 0.5 * model.threshold)


class Scratch(NamedTuple):
    """Scratch space, so that no step allocates."""

    probes: Row
    problem: LinearProblem
    grid: Floats
    counts: Ints
    points: Table
    hypotheses: Table


def new_scratch() -> Scratch:
    grid, counts = np.empty((GRID_CELLS, GRID_CELLS), np.float32), np.empty(GRID_CELLS**2, np.int32)
    return Scratch(
        np.empty(1, PROBES)[0],
        new_problem(4, MAX_PROBES),
        grid,
        counts,
        np.empty(64, MODEL_POINT),
        np.zeros(16, HYPOTHESIS),
    )


@subroutine
def measure_probes(
    frame: FrameLevel, centre: complex, reach: int, wanted: EdgeCriteria, probes: Row, first: int, last: int
) -> None:
    """Find the edge within `reach` steps of some probes, each of which has its arm from `centre` and its normal."""
    for k in range(first, last, VECTOR_WIDTH):
        position, right, down = plane_to_frame(frame.plane, centre + load(probes.offset, k))
        position, across = (
            scaled(position, 1 / frame.pixel_size),
            map_direction(scaled(load(probes.normal, k), wanted.sign), right, down),
        )
        inside = is_inside(frame.picture, position, 1.5) & (k + lane_indices() < last)
        edges = find_edges_along_normals(frame.picture, position, across, reach, wanted)
        store(probes.inside, k, inside)
        store(probes.residual, k, where(inside, edges.residual * wanted.sign, 0.0))
        store(probes.strength, k, where(inside, edges.strength, 0.0))
        store(probes.inner_intensity, k, edges.inner_intensity)
        store(probes.outer_intensity, k, edges.outer_intensity)


@subroutine
def place_probes(model: Row, points: Table, most: int, hypothesis: Row, probes: Row) -> int:
    """Give probes the arms and normals of no more than `most` of the points, and return how many."""
    count, heading = min(most, len(points)), unit(hypothesis.rotation)
    for k in range(0, count, VECTOR_WIDTH):
        point = gather_points(points, int((k + lane_indices()) * (len(points) / count)))
        store(probes.offset, k, point_offset(point, model, hypothesis.rotation, hypothesis.flipped))
        store(probes.normal, k, point_normal(point, heading, hypothesis.flipped))
        store(probes.information, k, point.information)
        store(probes.flags, k, point.flags)
    return count
