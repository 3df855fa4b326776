"""Finds the contours of trays and fixtures, inside which a closed contour is an object and not a hole."""

from __future__ import annotations

import cv2
import numpy as np

from lineament.extract.contours import Contours
from lineament.extract.line_pattern import BACKGROUND_GREYS
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import ComplexArray, Floats, Row, Table
from lineament.verify.search import Search

MAX_DENT_SHARE = 0.5  # A convex contour's hull adds less than this share of the smallest object's squared span.
MIN_FLOOR_SHARE = 0.6  # A floor of background covers more than this share of its box.
FLOOR_SAMPLES = 16  # The intensity of a container's floor is sampled on a grid with about this many points a side.


def find_containers(
    search: Search, contours: Contours, chains: Table, min_object_px: float, min_tray_px: float
) -> dict[int, bool]:
    """Return the rows of the chains that are containers, and for each whether it is a tray, which is no object.

    A container encloses an accepted part, or is convex and larger than any part. A tray is such a large and convex
    one, which holds a part or whose floor is the frame's background. A heap is not convex, and nor is a tray's contour
    where an object touches it, so both remain objects.
    """
    if not len(chains):
        return {}
    hypotheses, pixel_size = search.hypotheses, 1 << contours.level
    centres = hypotheses["position"][hypotheses["status"] == Status.ACCEPTED.value] / pixel_size
    left, top, right, bottom = chains["box"].T[..., None]
    in_box = (left < centres.real) & (centres.real < right) & (top < centres.imag) & (centres.imag < bottom)
    large = np.maximum(right - left, bottom - top)[:, 0] * pixel_size > min_tray_px
    containers = {}
    for row in np.flatnonzero(large | in_box.any(axis=1)).tolist():
        chain = chains[row]
        polygon = contours.points["position"][chain["first"] : chain["last"]].copy().view(np.float32).reshape(-1, 2)
        area = cv2.contourArea(polygon) * pixel_size**2
        dents = cv2.contourArea(cv2.convexHull(polygon)) * pixel_size**2 - area
        convex = dents < MAX_DENT_SHARE * min_object_px**2 < area
        holds_part = (convex or chain["closed"]) and _encloses_any(polygon, centres[in_box[row]])
        if convex and large[row]:
            containers[row] = holds_part or _floor_is_background(search, chain)
        elif holds_part:
            containers[row] = False
    return containers


def _encloses_any(polygon: Floats, points: ComplexArray) -> bool:
    return any(cv2.pointPolygonTest(polygon, (point.real, point.imag), False) > 0 for point in points.tolist())


def _floor_is_background(search: Search, chain: Row) -> bool:
    """Return whether a closed chain's box mostly has the intensity that prevails in the frame."""
    left, top, right, bottom = (max(round(value), 0) for value in chain["raw_box"].tolist())
    step = max(min(right - left, bottom - top) // FLOOR_SAMPLES, 1)
    floor = search.pattern.pyramid.frame[top : bottom + 1 : step, left : right + 1 : step]
    differences = abs(floor.astype(float) - search.pattern.background_intensity)
    return bool(chain["closed"] and np.mean(differences < BACKGROUND_GREYS / 2) > MIN_FLOOR_SHARE)
