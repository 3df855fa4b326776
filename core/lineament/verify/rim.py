"""Pale metal on a pale ground shows by its rim of wall and shadow, which is not its tone and not quite its outline."""

from __future__ import annotations

import numpy as np

from lineament.geometry.vectors import clamp, dot, times
from lineament.model.bank import cell_steps
from lineament.refine.probes import Scene
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import step
from lineament.runtime.simd import LANES, lanes_of, total
from lineament.runtime.simd_memory import load, read
from lineament.verify.holes import PURE_THUMB
from lineament.verify.intensities import tone_of

# Shares of the contrast.
RIM_STEP, RIM_BARE = 0.25, 0.85  # a face is so much barer than its rim, but less bare than this
LEAST_SOLID = 0.6  # of the points are taken to have a face behind them: thin strokes have no rim
FACE_DEPTH_PX = 5.0  # of the work level


@step
def rim_of(scene: Scene, model: Row, thumb: Grey, count: int, support: Grey, fit: Row, probes: Row) -> float:
    """The share of the seen points behind which the part's face is more like the ground than its edge is."""
    first, right, down = cell_steps(model, fit)
    rows, columns, per_cell = model.thumb_shape[0], model.thumb_shape[1], 1 / dot(right, right)
    solid = rimmed = lanes_of(0)
    for k in range(0, count, LANES):
        at = fit.at + load(probes.arm, k) + times(load(probes.normal, k), FACE_DEPTH_PX * scene.zoom * model.material)
        column = int(clamp(dot(at - first, right) * per_cell + 0.5, 0.0, columns - 1.0))
        row = int(clamp(dot(at - first, down) * per_cell + 0.5, 0.0, rows - 2.0))
        behind = (load(support, k) > 0) & (read(thumb, row * columns + column, np.int32) & 255 > PURE_THUMB)
        face, behind = tone_of(scene, at), behind & (load(probes.strength, k) > 0)
        rise, left = (face - load(probes.grey, k)) / fit.contrast, (load(probes.beside, k) - face) / fit.contrast
        solid, rimmed = solid + behind, rimmed + (behind & (rise > RIM_STEP) & (left > 1 - RIM_BARE))
    return float(total(rimmed) / max(total(solid), LEAST_SOLID * count))
