"""Looking for the frame's edge along each normal of a fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.edge_search import Wanted, edges_near
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import is_inside
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import carried, local_frame
from lineament.geometry.vectors import times, unit
from lineament.model.bank import arm_of, frame_level, normal_of, points_at
from lineament.model.model import POINT
from lineament.refine.hypotheses import FIT
from lineament.runtime.arrays import Floats, Grey, Ints, Row, Table
from lineament.runtime.jit import inline, macro, step
from lineament.runtime.simd import LANES, lane_numbers, where
from lineament.runtime.simd_memory import load, store

LONGEST_REACH = 2  # steps, of 1 to 1.4 px
MOST_PROBES = 4096  # a thumbnail's cells may serve as probes
BLANK_FIT = 14  # this one of a bench's fits is never written to
GRID_CELLS = 128  # a side of the scratch grid: room for a thumbnail and its surroundings

_COLUMNS = [
    ("arm", np.complex64),  # from the fit's centre to the model point, in the plane
    ("normal", np.complex64),
    ("gap", np.float32),  # from the point to the edge along the normal, in pixels of the level
    ("strength", np.float32),  # of that edge; negative when its sign is the other one, 0 when there is none
    ("grey", np.float32),  # on a silhouette's inner side of that edge; or of the thumbnail cell that it stands for
    ("beside", np.float32),  # on the outer side
    ("closeness", np.float32),  # 0 to 1; shifted up by one place
    ("information", np.uint8),  # these two are the model point's
    ("flags", np.uint8),
    ("inside", np.uint8),  # the frame
    ("joined", np.uint8),  # it has material on both sides
]
PROBES = np.dtype([(name, kind, (MOST_PROBES + 4 * LANES,)) for name, kind in _COLUMNS], align=True)


class Scene(NamedTuple):
    """One level of a frame."""

    picture: Grey
    plane: Plane
    zoom: float  # the width of its pixels


@macro
def scene_of(pyramid: Pyramid, model_level: int, fit: Row) -> Scene:
    level = frame_level(model_level, fit.turn)
    return Scene(pyramid.levels[level], pyramid.plane, float(1 << level))


@inline
def wanted_by(model: Row, fit: Row) -> Wanted:
    return Wanted(float(fit.sign), int(model.material * fit.sign), 0.5 * model.threshold)


class Bench(NamedTuple):
    """Scratch space, so that no step allocates."""

    probes: Row
    system: Floats
    grid: Floats
    counts: Ints
    points: Table
    fits: Table


def new_bench() -> Bench:
    grid, counts = np.empty((GRID_CELLS, GRID_CELLS), np.float32), np.empty(GRID_CELLS**2, np.int32)
    return Bench(np.empty(1, PROBES)[0], np.empty((4, 5)), grid, counts, np.empty(64, POINT), np.zeros(16, FIT))


@step
def look(scene: Scene, centre: complex, reach: int, wanted: Wanted, probes: Row, first: int, last: int) -> None:
    """Find the edge within `reach` steps of some probes, each of which has its arm from `centre` and its normal."""
    for k in range(first, last, LANES):
        at, right, down = local_frame(scene.plane, centre + load(probes.arm, k))
        at, across = times(at, 1 / scene.zoom), carried(times(load(probes.normal, k), wanted.sign), right, down)
        inside = is_inside(scene.picture, at, 1.5) & (k + lane_numbers() < last)
        edges = edges_near(scene.picture, at, across, reach, wanted)
        store(probes.inside, k, inside)
        store(probes.gap, k, where(inside, edges.gap * wanted.sign, 0.0))
        store(probes.strength, k, where(inside, edges.strength, 0.0))
        store(probes.grey, k, edges.grey)
        store(probes.beside, k, edges.beside)


@step
def aim(model: Row, points: Table, most: int, fit: Row, probes: Row) -> int:
    """Give probes the arms and normals of no more than `most` of the points, and return how many."""
    count, heading = min(most, len(points)), unit(fit.turn)
    for k in range(0, count, LANES):
        point = points_at(points, int((k + lane_numbers()) * (len(points) / count)))
        store(probes.arm, k, arm_of(point, model, fit.turn, fit.flipped))
        store(probes.normal, k, normal_of(point, heading, fit.flipped))
        store(probes.information, k, point.information)
        store(probes.flags, k, point.flags)
    return count
