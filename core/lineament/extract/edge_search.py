"""Finding an edge along a normal: a search for the best gradient peak, and a sub-pixel refinement of that peak.

Pose refinement, flat regions, the reference outline and gauges all find their edges with these two functions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.sampling import interpolate
from lineament.geometry.vectors import scaled
from lineament.runtime.arrays import Floats, Grey
from lineament.runtime.jit import inline
from lineament.runtime.simd import Vector, broadcast, where
from lineament.runtime.simd_memory import gather

DIRECTION_TAN = 0.62  # A model's edge counts when it runs within 32° of the expected direction.
DISTANCE_DISCOUNT = 0.25  # Of two peaks, one that is two steps from the expected edge must be twice as strong.
OPPOSITE_WEIGHT = 0.5  # A silhouette's edge of the opposite sign counts this much.
SHADOW_PULL = 0.4  # This share of the slopes beside an edge has leaked into its gradient peak.
MIN_CURVATURE_SHARE = 0.7  # At least this share of a peak's curvature is left when its flanks are taken off.
MIN_CURVATURE = 1e-3  # A peak with less curvature, in grey levels, is only rounding.
PROFILE_SAMPLES = 11  # The sub-pixel refinement reads this many samples across an edge.


class EdgeCriteria(NamedTuple):
    """Which edges a search accepts, and how it chooses between them."""

    sign: float  # This is the expected sign of the gradient along the normal.
    material_side: int  # A silhouette's material lies on this side along that gradient. It is 0 for other models.
    min_gradient: float  # This is in grey levels per pixel.
    opposite_weight: float  # An edge of the other sign counts this much, from 0 to 1.
    distance_discount: float  # A peak's strength is divided by 1 plus this for each squared step of distance.
    direction_tan: float  # This is the tangent of the largest angle between the edge and the expected one.


@inline
def model_edge_criteria(sign: float, material_side: int, min_gradient: float) -> EdgeCriteria:
    """Return the criteria for a model's edges. Only a silhouette's may also have the opposite sign."""
    opposite_weight = OPPOSITE_WEIGHT * abs(material_side)
    return EdgeCriteria(sign, material_side, min_gradient, opposite_weight, DISTANCE_DISCOUNT, DIRECTION_TAN)


class NearbyEdges(NamedTuple):
    """The edge that was found for each lane."""

    residual: Vector  # This is the distance to the edge, in lengths of the search direction.
    strength: Vector  # This is the gradient. It is negative for the opposite sign, and 0 when there is no edge.
    inner_intensity: Vector  # This is the grey level on the material's side of the edge.
    outer_intensity: Vector


class SubpixelEdges(NamedTuple):
    """The refined edge of each lane."""

    residual: Vector  # This is the distance to the edge, in lengths of the search direction.
    strength: Vector  # This is the curvature of the gradient peak, and 0 when there is no peak.
    slope: Vector  # This is the gradient at the middle of the profile, in the same unit.


@inline
def find_edges_along_normals(
    picture: Grey, position: Vector, direction: Vector, reach: int, criteria: EdgeCriteria
) -> NearbyEdges:
    """Return the best gradient peak within `reach` steps of each position. A step is 1 to 1.4 pixels long.

    The profile is read where `direction` crosses whole columns or rows, so that two pixels make a sample. Below, u is
    the axis along which the direction mostly runs, and v is the other.
    """
    width, horizontal = picture.shape[1], abs(direction.real) >= abs(direction.imag)
    position = where(horizontal, position, complex(position.imag, position.real))
    direction = where(horizontal, direction, complex(direction.imag, direction.real))
    u_stride, v_stride, major = where(horizontal, 1, width), where(horizontal, width, 1), abs(direction.real)
    u, v_per_step = int(position.real + 0.5), direction.imag / major
    step_stride = where(direction.real > 0, u_stride, -u_stride)
    middle = (u - position.real) / direction.real
    residual = strength = inner_intensity = outer_intensity = best = broadcast(0.0)
    a = b = c = d = slope_b = slope_c = slope_d = broadcast(0.0)  # The samples a to e slide along the profile.
    for steps in range(-reach - 2, reach + 3):
        v = position.imag + direction.imag * middle + steps * v_per_step
        # Past a border these are the wrong pixels, but they lie within the picture.
        index = min(max(u * u_stride + steps * step_stride + int(v) * v_stride, 0), picture.size - 4 - width)
        pixel = gather(picture, index, np.int32) & 255
        slope_e = float((gather(picture, index + v_stride, np.int32) & 255) - pixel)
        e = pixel + (v - int(v)) * slope_e
        if steps >= 2 - reach:
            before, here, after = c - a, d - b, e - c
            gradient = 0.5 * here * major
            skew = abs(0.5 * slope_c + 0.25 * (slope_b + slope_d) - gradient * direction.imag)
            aligned = skew < criteria.direction_tan * abs(gradient) * major
            peak = where((here > before) & (here >= after) & (here > 0), gradient, 0.0)
            peak = where((here < before) & (here <= after) & (here < 0), -criteria.opposite_weight * gradient, peak)
            peak *= 1 / (1 + criteria.distance_discount * (steps - 2) ** 2)
            better = (peak > best) & (abs(gradient) > criteria.min_gradient)
            deep, shallow, outer = (e, d, a) if criteria.material_side > 0 else (a, b, e)
            # A thin stroke ends before the deeper sample.
            inner = where((deep - shallow) * here * criteria.material_side > 0, deep, shallow)
            shift = steps - 2 + 0.5 * (after - before) / (here + here - before - after)
            best = where(better, peak, best)
            residual = where(better, middle + shift / major, residual)
            strength = where(better, where(aligned, gradient, 0.0), strength)
            inner_intensity = where(better, inner, inner_intensity)
            outer_intensity = where(better, outer, outer_intensity)
        a, b, c, d = b, c, d, e
        slope_b, slope_c, slope_d = slope_c, slope_d, slope_e
    return NearbyEdges(residual, strength, inner_intensity, outer_intensity)


def _profile_filters() -> Floats:
    """Return the filters that give a profile's slope, and the tilt, curvature and flanks of its gradient peak."""
    smooth = np.asarray(sum(weight * np.eye(9, PROFILE_SAMPLES, k) for k, weight in enumerate((0.25, 0.5, 0.25))))
    far_before, near_before, before, here, after, near_after, far_after = smooth[2:] - smooth[:-2]
    tilt = after - before - SHADOW_PULL * (far_after - far_before)
    flanks = SHADOW_PULL * 0.5 * (near_after + near_before)
    return np.array([here, tilt, 2 * here - before - after, flanks], np.float32)


_PROFILE_FILTERS = _profile_filters()


@inline
def locate_edge_subpixel(picture: Grey, position: Vector, direction: Vector, step_px: float) -> SubpixelEdges:
    """Locate a rising edge that is known to lie within about one step, by a parabola through its gradient peak.

    A shadow is a slope beside the edge, and pulls the gradient's peak towards itself. The slopes farther out on the
    two sides measure that pull, which is then taken off. A soft edge reaches out there too, with its flanks.
    """
    slope = tilt = curvature = flanks = broadcast(0.0)
    for k in range(PROFILE_SAMPLES):
        intensity = interpolate(picture, position + scaled(direction, (k - PROFILE_SAMPLES // 2) * step_px))
        slope += _PROFILE_FILTERS[0, k] * intensity
        tilt += _PROFILE_FILTERS[1, k] * intensity
        curvature += _PROFILE_FILTERS[2, k] * intensity
        flanks += _PROFILE_FILTERS[3, k] * intensity
    found = (curvature > MIN_CURVATURE) & (slope > 0)
    residual = step_px * 0.5 * tilt / max(curvature - flanks, MIN_CURVATURE_SHARE * curvature)
    return SubpixelEdges(
        where(found, residual, 0.0), where(found, curvature / (2 * step_px), 0.0), slope / (2 * step_px)
    )
