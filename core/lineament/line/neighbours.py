"""Finds the parts that lie closer to a neighbour than a job's clearance."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from lineament.geometry.neighbours import pairs_within
from lineament.line.silhouettes import MapPlacement, Silhouette, distance_to_points
from lineament.line.work_plane import LocatedPart

MIN_GAP_PX = 2.0  # A narrower gap cannot be told from a contact, so even a clearance of 0 needs it.
BOX_SIDE_POINTS = 64  # Each side of an unknown object's box is tested at this many points.

_SIDE = np.linspace(0, 1, BOX_SIDE_POINTS, endpoint=False)
_UNIT_SQUARE = np.r_[_SIDE, 1 + 1j * _SIDE, 1 + 1j - _SIDE, 1j - 1j * _SIDE]

PlacedSilhouette = tuple[Silhouette, MapPlacement]


def crowded_parts(
    parts: Sequence[LocatedPart],
    silhouette_of: Callable[[LocatedPart], PlacedSilhouette],
    boxes: Sequence[tuple[complex, complex]],
    clearance_px: float,
) -> set[int]:
    """Return the indices of the parts that lack the clearance. `boxes` are two corners of each unknown object."""
    needed_px = max(clearance_px, MIN_GAP_PX)
    crowded: set[int] = set()
    if len(parts) > 1:
        centres, radii = np.array([part.centre for part in parts]), np.array([part.radius for part in parts])
        for first, second in pairs_within(centres, radii + radii.max() + needed_px, centres).T.tolist():
            one, other = parts[first], parts[second]
            may_be_close = abs(one.centre - other.centre) < one.radius + other.radius + needed_px
            undecided = first < second and not (first in crowded and second in crowded)
            if may_be_close and undecided and gap_px(silhouette_of(one), silhouette_of(other)) < needed_px:
                crowded |= {first, second}
    for low, high in boxes:
        for index, part in enumerate(parts):
            x, y = part.centre.real, part.centre.imag
            away = abs(complex(max(low.real - x, x - high.real, 0), max(low.imag - y, y - high.imag, 0)))
            may_be_close = index not in crowded and away < part.radius + needed_px
            if may_be_close and (not away or _gap_to_box_px(silhouette_of(part), low, high) < needed_px):
                crowded.add(index)
    return crowded


def gap_px(first: PlacedSilhouette, second: PlacedSilhouette) -> float:
    """Return the gap between two parts. Both directions are tested, because either may lie wholly on the other."""
    (one, one_placement), (other, other_placement) = first, second
    between_cells = min(
        distance_to_points(one.distances, *one_placement, other.outline, *other_placement),
        distance_to_points(other.distances, *other_placement, one.outline, *one_placement),
    )
    return between_cells - (abs(one_placement.rotation) + abs(other_placement.rotation)) / 2


def _gap_to_box_px(part: PlacedSilhouette, low: complex, high: complex) -> float:
    """Return the gap between a part and the sides of a box."""
    silhouette, placement = part
    sides = _UNIT_SQUARE.real * (high - low).real + 1j * (high - low).imag * _UNIT_SQUARE.imag
    return distance_to_points(silhouette.distances, *placement, sides, low, 1 + 0j, False)
