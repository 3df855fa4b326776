"""Finds the plane in which a DXF drawing lies, and projects the drawing onto it."""

from __future__ import annotations

import math

import numpy as np

from lineament.files.drawings.sheet import Stroke, Warn
from lineament.runtime.arrays import Floats

FLATNESS_SHARE = 1e-3  # Points lie in a plane, or on a line, if they leave it by less than this share of their spread.
PARALLEL_COSINE = math.cos(math.radians(0.5))  # Two directions with a larger cosine are parallel.
_UP = np.array([0.0, 0.0, 1.0])
_FRONT_RIGHT = np.array([1.0, -2.0, 0.0])  # An upright plane is seen from this side, as in a front or a right view.


def view_axes(strokes: list[Stroke], warn: Warn) -> Floats:
    """Return the (3, 2) matrix that projects points to the view that looks squarely at the strokes."""
    curves = [stroke.points for stroke in strokes]
    points = np.concatenate(curves)
    tolerance = FLATNESS_SHARE * np.ptp(points, axis=0).max()
    if np.ptp(points[:, 2]) <= tolerance:
        return np.eye(3)[:, :2]
    normal = _normal(points)
    if normal is None:  # The wire frame of a thick part has its curves in parallel planes.
        normals = [each for curve in curves if (each := _normal(curve)) is not None]
        normal = normals[0] if normals and np.abs(np.dot(normals, normals[0])).min() > PARALLEL_COSINE else _UP
        heights = [np.ptp(curve @ normal) for curve in curves]
        spans = [np.linalg.norm(np.ptp(curve, axis=0)) for curve in curves]
        if any(tolerance < height < PARALLEL_COSINE * span for height, span in zip(heights, spans, strict=True)):
            warn("the drawing is not flat, so its sloping lines are foreshortened")
    if abs(normal[2]) > PARALLEL_COSINE:
        return np.eye(3)[:, :2]
    if math.hypot(*normal[:2]) > PARALLEL_COSINE:
        normal = normal if normal @ _FRONT_RIGHT > 0 else -normal
        warn("the drawing stands upright, and was read as a front or right view shows it")
        right = np.cross(_UP, normal) / math.hypot(*normal[:2])
        return np.column_stack([right, np.cross(normal, right)])
    normal = normal if normal[2] > 0 else -normal
    warn(f"the drawing's plane is tilted by {math.degrees(math.acos(normal[2])):.0f}°, and was laid flat")
    # These are the x and y axes after the smallest rotation that takes the z axis to the normal.
    return np.asarray(np.eye(3)[:, :2] - np.outer(normal + _UP, normal[:2]) / (1 + normal[2]))


def _normal(points: Floats) -> Floats | None:
    """Return the normal of the one plane that holds the points, or None if there is no such plane."""
    if len(points) < 3:
        return None
    _, spreads, directions = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.asarray(directions[2]) if spreads[2] < FLATNESS_SHARE * spreads[0] < spreads[1] else None
