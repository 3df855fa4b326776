"""Erodes the side walls of thick parts from a frame, so that their outlines look as they were taught."""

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
from lineament.refine.thick_parts import compiled_wall_offset
from lineament.runtime.arrays import Grey
from lineament.runtime.jit import nonallocating_kernel
from lineament.runtime.simd import lane_indices
from lineament.runtime.simd_memory import store

LEVEL = 1  # The walls are eroded on this pyramid level, and the coarser ones are rebuilt from it.
WALL_SAMPLES = 3  # A wall is sampled at this many depths below its top.


def erode_walls(pattern: LinePattern, tiles: Grey, height_mm: float) -> LinePattern:
    """Return the pattern without the walls of parts of one height, around level 1's flagged tiles. Level 0 stays."""
    pyramid = pattern.pyramid
    picture = pyramid.levels[LEVEL].copy()
    sample = pyramid.levels[LEVEL][::16, ::16]
    dark_parts = bool(sample.mean() < np.median(sample))  # The median is the background, and the parts move the mean.
    near_tiles = np.asarray(cv2.dilate(tiles, np.ones((3, 3), np.uint8)), np.uint8)
    relative_height = height_mm * pyramid.plane.inverse_camera_height
    _erode_tiles(pyramid.levels[LEVEL], pyramid.plane, near_tiles, relative_height, dark_parts, picture)
    coarser = build_pyramid(picture, smooth_first=False).levels[:-LEVEL]
    return LinePattern(
        pyramid._replace(levels=pyramid.levels[:LEVEL] + coarser), pattern.threshold, pattern.max_threshold
    )


@nonallocating_kernel
def _erode_tiles(picture: Grey, plane: Plane, tiles: Grey, height_share: float, dark_parts: bool, eroded: Grey) -> None:
    """Give each pixel the most background-like intensity along the line from it down to the work plane."""
    zoom = 1 << LEVEL
    for row in range(tiles.shape[0]):
        for column in range(picture.shape[1] // TILE_PX):  # A tile is one SIMD vector wide.
            if not tiles[row, column]:
                continue
            position = frame_to_plane(plane, scaled(complex(column + 0.5, row + 0.5), TILE_PX * zoom))[0]
            _, right, down = plane_to_frame(plane, position)
            stride = map_direction(
                compiled_wall_offset(plane.foot, position, height_share / (zoom * WALL_SAMPLES)), right, down
            )
            for y in range(row * TILE_PX, min((row + 1) * TILE_PX, picture.shape[0])):
                x = column * TILE_PX
                intensity = interpolate(picture, complex(float(x + lane_indices()), y))
                for k in range(1, WALL_SAMPLES + 1):
                    below = interpolate(picture, complex(float(x + lane_indices()), y) + scaled(stride, k))
                    intensity = max(intensity, below) if dark_parts else min(intensity, below)
                store(eroded[y], x, int(intensity + 0.5))
