"""Looking for the frame's edge along each normal of a fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.arrays import Floats, Grey, Ints, Row, Table
from lineament.extract.plane import Plane
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import carried, is_inside, local_frame, times, unit
from lineament.jit import inline, macro, step
from lineament.lanes import LANES, Lanes, lane_numbers, lanes_of, where
from lineament.memory import load, read, store
from lineament.model.bank import arm_of, frame_level, normal_of, points_at
from lineament.model.model import POINT
from lineament.verify.fits import FIT

DIRECTION_TAN = 0.62  # an edge counts when it runs within 32° of the model's
DISTANCE_DISCOUNT = 0.25  # for each squared step, when two edges are in reach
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


class Wanted(NamedTuple):
    """The edges to look for."""

    sign: float  # of their gradient along the normal
    inwards: int  # a silhouette's side of them, along that gradient; then the other sign counts too. 0 for neither.
    floor: float  # grey levels a pixel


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


class Edges(NamedTuple):
    """Lanes of the columns of the same names."""

    gap: Lanes
    strength: Lanes
    grey: Lanes
    beside: Lanes


@inline
def edges_near(picture: Grey, at: Lanes, across: Lanes, reach: int, wanted: Wanted) -> Edges:
    """The best gradient peak within `reach` steps of each place.

    A profile is read where `across` crosses whole columns or rows, so that two pixels make a sample.
    """
    width, sideways = picture.shape[1], abs(across.real) >= abs(across.imag)
    at, across = (
        where(sideways, at, complex(at.imag, at.real)),
        where(sideways, across, complex(across.imag, across.real)),
    )
    u_step, v_step, major = where(sideways, 1, width), where(sideways, width, 1), abs(across.real)
    whole, rise, way = int(at.real + 0.5), across.imag / major, where(across.real > 0, u_step, -u_step)
    middle = (whole - at.real) / across.real
    gap = strength = grey = beside = worth = a = b = c = d = slope_b = slope_c = slope_d = lanes_of(0.0)
    for steps in range(-reach - 2, reach + 3):
        v = at.imag + across.imag * middle + steps * rise
        # Past a border these are wrong pixels, but safe ones.
        first = min(max(whole * u_step + steps * way + int(v) * v_step, 0), picture.size - 4 - width)
        near = read(picture, first, np.int32) & 255
        slope_e = float((read(picture, first + v_step, np.int32) & 255) - near)
        e = near + (v - int(v)) * slope_e
        if steps >= 2 - reach:
            before, here, after = c - a, d - b, e - c
            steepness = 0.5 * here * major
            aligned = abs(0.5 * slope_c + 0.25 * (slope_b + slope_d) - steepness * across.imag)
            peak = where((here > before) & (here >= after) & (here > 0), steepness, 0.0)
            peak = where((here < before) & (here <= after) & (here < 0), -0.5 * abs(wanted.inwards) * steepness, peak)
            peak *= 1 / (1 + DISTANCE_DISCOUNT * (steps - 2) ** 2)
            better = (peak > worth) & (abs(steepness) > wanted.floor)
            deep, shallow, outer = (e, d, a) if wanted.inwards > 0 else (a, b, e)  # a thin stroke ends before `deep`
            inner = where((deep - shallow) * here * wanted.inwards > 0, deep, shallow)
            shift = steps - 2 + 0.5 * (after - before) / (here + here - before - after)
            worth, gap = where(better, peak, worth), where(better, middle + shift / major, gap)
            strength = where(better, where(aligned < DIRECTION_TAN * abs(steepness) * major, steepness, 0.0), strength)
            grey, beside = where(better, inner, grey), where(better, outer, beside)
        a, b, c, d, slope_b, slope_c, slope_d = b, c, d, e, slope_c, slope_d, slope_e
    return Edges(gap, strength, grey, beside)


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
