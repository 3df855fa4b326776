"""Flattens the curves of a DXF file into points in three dimensions."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
from ezdxf.math import OCS, bulge_center

from lineament.files.drawings.sheet import ARC_STEP_RAD, arc
from lineament.runtime.arrays import Floats

SPLINE_SAG_SHARE = 2e-5  # A chord may deviate from a spline by this share of the spline's extent.
SPLINE_BISECTIONS = 8  # A chord that deviates more is halved at most this many times.
STRAIGHT_BULGE = 1e-6  # A polyline segment with a smaller bulge is straight.
SPLINE_FRAME_VERTEX = 16  # This flag marks a smoothed polyline's control point, which is not on the curve.


def entity_axes(entity: Any) -> Floats:
    """Return the entity's own x, y and z directions as rows. A mirrored entity's z is reversed."""
    system = OCS(entity.dxf.extrusion)
    return np.array([system.ux.xyz, system.uy.xyz, system.uz.xyz])


def curve_points(entity: Any) -> Floats | None:
    """Return an entity's curve as (n, 3) points, or None for dimensions, hatches, images and the like."""
    dxf = entity.dxf
    match entity.dxftype():
        case "LINE":
            return np.array([dxf.start.xyz, dxf.end.xyz])
        case "CIRCLE":
            flat = arc((dxf.center.x, dxf.center.y), abs(dxf.radius), 0, math.tau)
            elevation = dxf.center.z
        case "ARC" if dxf.start_angle != dxf.end_angle:
            sweep = math.radians((dxf.end_angle - dxf.start_angle) % 360 or 360)
            flat = arc((dxf.center.x, dxf.center.y), abs(dxf.radius), math.radians(dxf.start_angle), sweep)
            elevation = dxf.center.z
        case "LWPOLYLINE":
            flat = _flatten_polyline(entity.get_points("xyb"), entity.closed)
            elevation = dxf.elevation
        case "POLYLINE" if entity.is_2d_polyline or entity.is_3d_polyline:
            vertices = [vertex.dxf for vertex in entity.vertices if not vertex.dxf.flags & SPLINE_FRAME_VERTEX]
            if entity.is_3d_polyline:
                return np.reshape(
                    [each.location.xyz for each in (vertices + vertices[:1] if entity.is_closed else vertices)], (-1, 3)
                )
            elevation = dxf.elevation.z or (vertices[0].location.z if vertices else 0)
            flat = _flatten_polyline(
                [(each.location.x, each.location.y, each.bulge) for each in vertices], entity.is_closed
            )
        case "ELLIPSE":
            sweep = (dxf.end_param - dxf.start_param) % math.tau
            circle = arc((0, 0), 1, dxf.start_param, sweep if sweep > ARC_STEP_RAD / 100 else math.tau)
            return np.asarray(circle @ np.array([dxf.major_axis.xyz, entity.minor_axis.xyz]) + dxf.center.xyz)
        case "SPLINE":
            return _flatten_spline(entity)
        case _:
            return None
    return np.asarray(np.column_stack([flat, np.full(len(flat), elevation)]) @ entity_axes(entity))


def _flatten_polyline(vertices: list[tuple[float, float, float]], closed: bool) -> Floats:
    """Flatten a polyline whose vertices are (x, y, bulge) into points."""
    points: list[Any] = [vertex[:2] for vertex in vertices[:1]]
    pieces = []
    for (*start, bulge), (*end, _) in pairwise(vertices + vertices[:1] if closed else vertices):
        if abs(bulge) > STRAIGHT_BULGE and start != end:
            x, y = bulge_center(start, end, bulge)
            begin = math.atan2(start[1] - y, start[0] - x)
            pieces += [np.array(points), arc((x, y), math.dist(start, (x, y)), begin, 4 * math.atan(bulge))[1:-1]]
            points = []
        points.append(end)
    return np.concatenate([*pieces, np.array(points, float).reshape(-1, 2)])


def _flatten_spline(entity: Any) -> Floats:
    """Flatten a spline into (n, 3) points."""
    curve = _homogeneous_spline(entity)
    controls = curve.c[:, :3] / curve.c[:, 3:]
    parameters = np.unique(curve.t[curve.k : len(controls) + 1])
    parameters = np.interp(np.arange(4 * len(parameters) - 3) / 4, np.arange(len(parameters)), parameters)
    max_sag = SPLINE_SAG_SHARE * np.ptp(controls, axis=0).max()
    for _ in range(SPLINE_BISECTIONS):
        middles = (parameters[1:] + parameters[:-1]) / 2
        points, between = (each[:, :3] / each[:, 3:] for each in (curve(parameters), curve(middles)))
        sagging = np.linalg.norm((points[1:] + points[:-1]) / 2 - between, axis=1) > max_sag
        if not sagging.any():
            break
        parameters = np.union1d(parameters, middles[sagging])
    return np.vstack([points, points[:1]]) if entity.closed else points


def _homogeneous_spline(entity: Any) -> Any:
    """Return a spline as SciPy's B-spline in homogeneous coordinates, which evaluates all points at once."""
    from scipy.interpolate import BSpline, make_interp_spline  # It is slow to import.

    if entity.closed and not entity.control_point_count() and entity.fit_point_count() > 2:
        # ezdxf would fit an open curve. CAD programs fit a periodic cubic, with chord lengths as parameters.
        points = np.array([(*point, 1) for point in entity.fit_points])
        points = points[~np.isclose(points, np.roll(points, -1, axis=0), rtol=0).all(axis=1)]
        points = np.vstack([points, points[:1]])
        chords = np.linalg.norm(np.diff(points, axis=0), axis=1)
        return make_interp_spline(np.r_[0, np.cumsum(chords)], points, bc_type="periodic")
    tool = entity.construction_tool()
    controls = np.array([point.xyz for point in tool.control_points])
    weights = np.array(tool.weights() or np.ones(len(controls)))[:, None]
    return BSpline(np.array(tool.knots()), np.hstack([controls * weights, weights]), tool.degree)
