"""Reading greys, measuring edges finely, and fitting. Places are complex numbers in the plane."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.extract.sampling import interpolate
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import scaled
from lineament.runtime.arrays import ComplexArray, Floats, Grey, Table
from lineament.runtime.jit import inline, kernel
from lineament.runtime.simd import Vector, broadcast, where
from lineament.runtime.simd_memory import gather

EDGE = np.dtype(
    [
        ("offset", "f8"),  # px along the normal
        ("strength", "f8"),  # grey levels a pixel; 0 when there is no edge
        ("spread", "f8"),  # px²: the variance of the edge's blur
    ]
)
FILTER_SPREAD = 1.0  # px²: what the gradient's own filter adds to a blur, as judged by the curve of its peak
STRAY_WEIGHT = 0.65  # of an edge that is not near
SWAPPED_WEIGHT = 0.5  # of an edge whose light and dark are swapped, as over a changing ground
HALVING_PX = 60.0  # an edge this far off counts half, so that the nearer of two equals wins
SHADOW_SLOPE = 0.3  # of an edge's gradient: anything steeper 3 px away is another edge
SHADOW_GAIN = 1.5  # the fitted Gaussian has itself absorbed about a third of such a slope


class EdgeChoice(NamedTuple):
    """How to choose among the edges along a normal."""

    reach: float  # px to each side
    near: float  # px: an edge beyond this has to be clearly stronger than one within
    sign: float  # 1 when the ground is brighter than the material, else -1


@inline
def _shadow_pull(slope: Floats, peak: int, fraction: float, spread: float) -> float:
    """How far a slope of grey on one side of an edge, such as a shadow's, has drawn the peak towards itself."""
    outer = slope[peak + 3] / slope[peak] - math.exp((6 * fraction - 9) / (2 * spread))
    inner = slope[peak - 3] / slope[peak] - math.exp((-6 * fraction - 9) / (2 * spread))
    if max(abs(outer), abs(inner)) > SHADOW_SLOPE:
        return 0.0
    return float(SHADOW_GAIN * (outer - inner) * math.sqrt(spread / math.tau))


@kernel
def find_edges(
    frame: Grey, plane: Plane, positions: ComplexArray, normals: ComplexArray, search: EdgeChoice, edges: Table
) -> None:
    """Fill in the most believable edge along each normal, as the peak of a Gaussian through its gradients."""
    first = -int(search.reach + 0.5) - 5
    count = 1 - 2 * first
    profile, slope = np.empty(count), np.empty(count)
    for index in range(len(positions)):
        position, right, down = plane_to_frame(plane, positions[index])
        along = map_direction(normals[index], right, down)
        for k in range(count):
            profile[k] = interpolate(frame, position + scaled(along, first + k))
        for k in range(2, count - 2):
            slope[k] = (2 * (profile[k + 1] - profile[k - 1]) + profile[k + 2] - profile[k - 2]) * search.sign / 8
        edge, best, peak = edges[index], 0.0, 0
        edge.offset = edge.strength = edge.spread = 0.0
        for k in range(5, count - 5):
            strength = abs(slope[k])
            if strength <= best:
                continue
            side = 1.0 if slope[k] > 0 else -1.0
            before, after = side * slope[k - 1], side * slope[k + 1]
            if before >= strength or after > strength:
                continue
            rise, fall = math.log(max(before / strength, 0.02)), math.log(max(after / strength, 0.02))
            spread = -1 / (rise + fall)
            offset = first + k + (fall - rise) * spread / 2
            if abs(offset) <= search.near:
                score = strength if side > 0 else strength * SWAPPED_WEIGHT
            else:
                score = strength * STRAY_WEIGHT if side > 0 else 0.0
            score /= 1 + abs(offset) / HALVING_PX
            if score > best:
                best, peak = score, k
                edge.offset, edge.strength, edge.spread = offset, strength, spread - FILTER_SPREAD
        if best > 0:
            edge.offset -= _shadow_pull(slope, peak, edge.offset - first - peak, edge.spread + FILTER_SPREAD)


DIRECTION_TAN = 0.62  # an edge counts when it runs within 32° of the model's
DISTANCE_DISCOUNT = 0.25  # for each squared step, when two edges are in reach


class EdgeCriteria(NamedTuple):
    """The edges to look for."""

    sign: float  # of their gradient along the normal
    material_side: (
        int  # a silhouette's side of them, along that gradient; then the other sign counts too. 0 for neither.
    )
    min_gradient: float  # grey levels a pixel


class NearbyEdges(NamedTuple):
    """Lanes of the columns of the same names."""

    residual: Vector
    strength: Vector
    inner_intensity: Vector
    outer_intensity: Vector


@inline
def find_edges_along_normals(
    picture: Grey, position: Vector, across: Vector, reach: int, wanted: EdgeCriteria
) -> NearbyEdges:
    """The best gradient peak within `reach` steps of each place.

    A profile is read where `across` crosses whole columns or rows, so that two pixels make a sample.
    """
    width, sideways = picture.shape[1], abs(across.real) >= abs(across.imag)
    position, across = (
        where(sideways, position, complex(position.imag, position.real)),
        where(sideways, across, complex(across.imag, across.real)),
    )
    u_step, v_step, major = where(sideways, 1, width), where(sideways, width, 1), abs(across.real)
    whole, rise, way = int(position.real + 0.5), across.imag / major, where(across.real > 0, u_step, -u_step)
    middle = (whole - position.real) / across.real
    gap = strength = grey = beside = worth = a = b = c = d = slope_b = slope_c = slope_d = broadcast(0.0)
    for steps in range(-reach - 2, reach + 3):
        v = position.imag + across.imag * middle + steps * rise
        # Past a border these are wrong pixels, but safe ones.
        first = min(max(whole * u_step + steps * way + int(v) * v_step, 0), picture.size - 4 - width)
        near = gather(picture, first, np.int32) & 255
        slope_e = float((gather(picture, first + v_step, np.int32) & 255) - near)
        e = near + (v - int(v)) * slope_e
        if steps >= 2 - reach:
            before, here, after = c - a, d - b, e - c
            steepness = 0.5 * here * major
            aligned = abs(0.5 * slope_c + 0.25 * (slope_b + slope_d) - steepness * across.imag)
            peak = where((here > before) & (here >= after) & (here > 0), steepness, 0.0)
            peak = where(
                (here < before) & (here <= after) & (here < 0), -0.5 * abs(wanted.material_side) * steepness, peak
            )
            peak *= 1 / (1 + DISTANCE_DISCOUNT * (steps - 2) ** 2)
            better = (peak > worth) & (abs(steepness) > wanted.min_gradient)
            deep, shallow, outer = (
                (e, d, a) if wanted.material_side > 0 else (a, b, e)
            )  # a thin stroke ends before `deep`
            inner = where((deep - shallow) * here * wanted.material_side > 0, deep, shallow)
            shift = steps - 2 + 0.5 * (after - before) / (here + here - before - after)
            worth, gap = where(better, peak, worth), where(better, middle + shift / major, gap)
            strength = where(better, where(aligned < DIRECTION_TAN * abs(steepness) * major, steepness, 0.0), strength)
            grey, beside = where(better, inner, grey), where(better, outer, beside)
        a, b, c, d, slope_b, slope_c, slope_d = b, c, d, e, slope_c, slope_d, slope_e
    return NearbyEdges(gap, strength, grey, beside)


FINE_STEP_PX, SHADOW_PULL = 1.4, 0.4
MIN_BEND = 0.7  # of a profile's bend is left, at least, when its flanks are taken off
FLAT_BEND = 1e-3  # grey levels: less is rounding


def _edge_filters() -> Floats:
    """What `place_edge` wants of a profile of 11 samples: its slope, tilt, bend and flanks."""
    smooth = sum(weight * np.eye(9, 11, k) for k, weight in enumerate((0.25, 0.5, 0.25)))
    far_before, near_before, before, here, after, near_after, far_after = (
        np.asarray(smooth)[2:] - np.asarray(smooth)[:-2]
    )
    tilt = after - before - SHADOW_PULL * (far_after - far_before)
    return np.array([here, tilt, 2 * here - before - after, SHADOW_PULL * 0.5 * (near_after + near_before)], np.float32)


_EDGE_FILTERS = _edge_filters()


@inline
def locate_edge_subpixel(picture: Grey, position: Vector, across: Vector) -> tuple[Vector, Vector]:
    """The exact distance and strength of an edge that is known to be near; strength 0 for none.

    A shadow is a slope beside the edge, and pulls the gradient's peak towards itself. The slopes farther out on the
    two sides measure that pull, and it is taken off. A soft edge reaches out there too, with its flanks.
    """
    slope = tilt = bend = flanks = broadcast(0.0)
    for k in range(11):
        grey = interpolate(picture, position + scaled(across, (k - 5) * FINE_STEP_PX))
        slope, tilt = slope + _EDGE_FILTERS[0, k] * grey, tilt + _EDGE_FILTERS[1, k] * grey
        bend, flanks = bend + _EDGE_FILTERS[2, k] * grey, flanks + _EDGE_FILTERS[3, k] * grey
    found, gap = (bend > FLAT_BEND) & (slope > 0), FINE_STEP_PX * 0.5 * tilt / max(bend - flanks, MIN_BEND * bend)
    return where(found, gap, 0.0), where(found, bend / (2 * FINE_STEP_PX), 0.0)
