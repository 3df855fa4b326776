"""Pale metal on a pale ground shows by its rim of wall and shadow, which is not its tone and not quite its outline."""

from __future__ import annotations

import numpy as np

from lineament.geometry.vectors import clamp, dot, scaled
from lineament.model.bank import thumbnail_grid
from lineament.refine.probes import FrameLevel
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, vector_sum
from lineament.runtime.simd_memory import gather, load
from lineament.verify.holes import PURE_THUMBNAIL
from lineament.verify.intensities import level_intensity

# Shares of the contrast.
RIM_STEP, RIM_BARE = 0.25, 0.85  # a face is so much barer than its rim, but less bare than this
MIN_SOLID = 0.6  # of the points are taken to have a face behind them: thin strokes have no rim
FACE_DEPTH_PX = 5.0  # of the work level


@subroutine
def rim_share(
    frame: FrameLevel, model: Row, thumbnail: Grey, count: int, support: Grey, hypothesis: Row, probes: Row
) -> float:
    """The share of the seen points behind which the part's face is more like the ground than its edge is."""
    first, right, down = thumbnail_grid(model, hypothesis)
    rows, columns, per_cell = model.thumbnail_shape[0], model.thumbnail_shape[1], 1 / dot(right, right)
    solid = rimmed = broadcast(0)
    for k in range(0, count, VECTOR_WIDTH):
        position = (
            hypothesis.position
            + load(probes.offset, k)
            + scaled(load(probes.normal, k), FACE_DEPTH_PX * frame.pixel_size * model.material)
        )
        column = int(clamp(dot(position - first, right) * per_cell + 0.5, 0.0, columns - 1.0))
        row = int(clamp(dot(position - first, down) * per_cell + 0.5, 0.0, rows - 2.0))
        behind = (load(support, k) > 0) & (gather(thumbnail, row * columns + column, np.int32) & 255 > PURE_THUMBNAIL)
        face, behind = level_intensity(frame, position), behind & (load(probes.strength, k) > 0)
        rise, left = (
            (face - load(probes.inner_intensity, k)) / hypothesis.contrast,
            (load(probes.outer_intensity, k) - face) / hypothesis.contrast,
        )
        solid, rimmed = solid + behind, rimmed + (behind & (rise > RIM_STEP) & (left > 1 - RIM_BARE))
    return float(vector_sum(rimmed) / max(vector_sum(solid), MIN_SOLID * count))
