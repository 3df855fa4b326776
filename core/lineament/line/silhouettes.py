"""Each model's silhouette as a distance map, for areas, gaps between parts and the pixels that a part explains."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from lineament.runtime.arrays import ComplexArray, Flags, Floats
from lineament.runtime.jit import inline, kernel

MAX_RADIUS_CELLS = 160  # A distance map's cells grow so that at most this many lie between its centre and its border.
MAX_OUTLINE_POINTS = 400  # A longer outline is subsampled.


class MapPlacement(NamedTuple):
    """A similarity that takes the cells of a distance map into a picture or onto the work plane."""

    shift: complex
    rotation: complex  # Its length is the size of one cell.
    flipped: bool


class Silhouette(NamedTuple):
    """A model's material. Lengths are in the model's pixels, unless they are said to be in cells."""

    distances: Floats  # This is each cell's distance from the material, in cells.
    outline: ComplexArray  # These are the material's border cells.
    corner: complex  # This is the first cell's offset from the model's origin.
    cell_px: int
    area: float

    @classmethod
    def of(
        cls, is_material: Callable[[ComplexArray], Flags], centre: complex, radius: float, margin_px: float
    ) -> Silhouette:
        """Rasterise the material within a circle. The map reaches `margin_px` beyond it."""
        cell_px = math.ceil((radius + margin_px) / MAX_RADIUS_CELLS)
        half = math.ceil((radius + margin_px) / cell_px) + 2
        steps = np.arange(-half, half + 1) * cell_px
        grid = centre + steps + 1j * steps[:, None]
        material = is_material(grid.ravel()).reshape(grid.shape).astype(np.uint8)
        material[half, half] |= not material.any()  # A part that is thinner than a cell still takes room.
        distances = cv2.distanceTransform(1 - material, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        rings = cv2.findContours(material, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        border = np.concatenate(rings).reshape(-1, 2) @ np.array([1, 1j])
        outline = np.ascontiguousarray(border[:: 1 + len(border) // MAX_OUTLINE_POINTS])
        area = float(np.count_nonzero(material)) * cell_px**2
        return cls(np.asarray(distances, np.float32), outline, complex(grid[0, 0]), cell_px, area)

    def placed(self, origin: complex, rotation: complex, flipped: bool) -> MapPlacement:
        """Return the placement for a model's pose. The length of `rotation` is the scale."""
        corner = -self.corner.conjugate() if flipped else self.corner
        return MapPlacement(origin + rotation * corner, rotation * self.cell_px, flipped)


@inline
def _distance_at(distances: Floats, offset: complex, flipped: bool) -> float:
    """Return the distance in cells at an offset from the map's first cell, or infinity outside the map."""
    column, row = (-offset.real if flipped else offset.real) + 0.5, offset.imag + 0.5
    if 0 <= column < distances.shape[1] and 0 <= row < distances.shape[0]:
        return float(distances[int(row), int(column)])
    return math.inf


@kernel
def distance_to_points(
    distances: Floats,
    shift: complex,
    rotation: complex,
    flipped: bool,
    points: ComplexArray,
    points_shift: complex,
    points_rotation: complex,
    points_flipped: bool,
) -> float:
    """Return the smallest distance from a placed silhouette to placed points. Each is followed by its placement."""
    turn, start = points_rotation / rotation, (points_shift - shift) / rotation
    nearest = math.inf
    for point in points:
        mirrored = complex(-point.real if points_flipped else point.real, point.imag)
        nearest = min(nearest, _distance_at(distances, start + turn * mirrored, flipped))
    return nearest * abs(rotation)


@kernel
def clear_covered_samples(
    distances: Floats,
    shift: complex,
    rotation: complex,
    flipped: bool,
    margin_px: float,
    samples: Flags,
    corner: complex,
    step: int,
) -> None:
    """Clear the samples within a margin of a placed silhouette. They lie on a grid that starts at `corner`."""
    margin_cells, inverse = margin_px / abs(rotation), 1 / rotation
    centre = shift + rotation * complex(-len(distances) / 2 if flipped else len(distances) / 2, len(distances) / 2)
    middle, reach = (centre - corner) / step, abs(rotation) * len(distances) / 2 / step + 1
    for row in range(max(int(middle.imag - reach), 0), min(int(middle.imag + reach) + 1, samples.shape[0])):
        for column in range(max(int(middle.real - reach), 0), min(int(middle.real + reach) + 1, samples.shape[1])):
            if samples[row, column]:
                offset = (corner + complex(column * step, row * step) - shift) * inverse
                samples[row, column] = _distance_at(distances, offset, flipped) > margin_cells
