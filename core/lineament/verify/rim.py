"""Recognising a part that shows only by its rim of side wall and shadow, as pale metal on a pale background does.

The rim does not have the intensity of the part's top face, and does not lie quite on its outline.
"""

from __future__ import annotations

import numpy as np

from lineament.geometry.vectors import clamp, scaled
from lineament.model.bank import offset_in_cells, thumbnail_grid
from lineament.model.model import SOLID_THUMBNAIL
from lineament.refine.edge_probes import FrameLevel
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, vector_sum
from lineament.runtime.simd_memory import gather, load
from lineament.verify.intensities import Shades, level_intensity

MIN_RIM_STEP = 0.25  # The relative intensity of the top face exceeds that of its rim by more than this.
MAX_FACE_INTENSITY = 0.85  # The top face has a lower relative intensity than this, so it is not background.
MIN_SOLID_SHARE = 0.6  # At least this share of the points is counted as solid, so that thin strokes have no rim.
FACE_DEPTH_PX = 5.0  # The top face is sampled this far inside the outline, in pixels of the work level.


@subroutine
def rim_share(
    frame: FrameLevel,
    model: Row,
    thumbnail: Grey,
    count: int,
    support: Grey,
    shades: Shades,
    hypothesis: Row,
    probes: Row,
) -> float:
    """Return the share of the matched points at which the top face is more like the background than the edge is."""
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    depth = FACE_DEPTH_PX * frame.pixel_size * model.material
    solid_count = rimmed_count = broadcast(0)
    for k in range(0, count, VECTOR_WIDTH):
        position = hypothesis.position + load(probes.offset, k) + scaled(load(probes.normal, k), depth)
        x, y = offset_in_cells(position - corner, right, down)
        column, row = int(clamp(x + 0.5, 0.0, columns - 1.0)), int(clamp(y + 0.5, 0.0, rows - 2.0))
        matched = (load(support, k) > 0) & (load(probes.strength, k) > 0)
        solid = matched & (gather(thumbnail, row * columns + column, np.int32) & 255 > SOLID_THUMBNAIL)
        face = level_intensity(frame, position)
        rim_to_face = (face - load(probes.inner_intensity, k)) / shades.contrast
        face_to_background = (load(probes.outer_intensity, k) - face) / shades.contrast
        solid_count += solid
        rimmed_count += solid & (rim_to_face > MIN_RIM_STEP) & (face_to_background > 1 - MAX_FACE_INTENSITY)
    return float(vector_sum(rimmed_count) / max(vector_sum(solid_count), MIN_SOLID_SHARE * count))
