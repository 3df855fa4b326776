"""A frame with its thick parts' side walls worn away, in which their outlines look as they were taught."""

from __future__ import annotations

import cv2
import numpy as np

from lineament.extract.edges import TILE_PX
from lineament.extract.line_pattern import LinePattern
from lineament.extract.pyramid import build_pyramid
from lineament.extract.sampling import interpolate
from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import frame_to_plane, map_direction, plane_to_frame
from lineament.geometry.vectors import scaled
from lineament.refine.thick_parts import offset_to_floor
from lineament.runtime.arrays import Grey
from lineament.runtime.jit import nonallocating_kernel
from lineament.runtime.simd import lane_indices
from lineament.runtime.simd_memory import store

LEVEL = 1
_STEPS = 3  # down a wall


def erode_walls(pattern: LinePattern, tiles: Grey, height_mm: float) -> LinePattern:
    """For parts of one height, around the marked tiles of level 1. Level 0 stays as it is."""
    pyramid = pattern.pyramid
    picture, sample = pyramid.levels[LEVEL].copy(), pyramid.levels[LEVEL][::16, ::16]
    dark, near = bool(sample.mean() < np.median(sample)), cv2.dilate(tiles, np.ones((3, 3), np.uint8))
    _wear(pyramid.levels[LEVEL], pyramid.plane, np.asarray(near), height_mm * pyramid.plane.nearness, dark, picture)
    coarser = build_pyramid(picture, smooth_first=False).levels[:-LEVEL]
    return LinePattern(
        pyramid._replace(levels=pyramid.levels[:LEVEL] + coarser), pattern.threshold, pattern.max_threshold
    )


@nonallocating_kernel
def _wear(picture: Grey, plane: Plane, tiles: Grey, share: float, dark: bool, worn: Grey) -> None:
    """Each pixel takes the tone most like the ground's of all that lie below it, down to the work plane."""
    zoom = 1 << LEVEL
    for row in range(tiles.shape[0]):
        for column in range(picture.shape[1] // TILE_PX):  # a tile is as wide as the lanes
            if not tiles[row, column]:
                continue
            position = frame_to_plane(plane, scaled(complex(column + 0.5, row + 0.5), TILE_PX * zoom))[0]
            _, right, down = plane_to_frame(plane, position)
            stride = map_direction(offset_to_floor(plane.foot, position, share / (zoom * _STEPS)), right, down)
            for y in range(row * TILE_PX, min((row + 1) * TILE_PX, picture.shape[0])):
                x = column * TILE_PX
                intensity = interpolate(picture, complex(float(x + lane_indices()), y))
                for k in range(1, _STEPS + 1):
                    below = interpolate(picture, complex(float(x + lane_indices()), y) + scaled(stride, k))
                    intensity = max(intensity, below) if dark else min(intensity, below)
                store(worn[y], x, int(intensity + 0.5))
