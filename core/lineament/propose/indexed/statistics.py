"""What the default method needs to know of a set of models."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.propose.indexed.index import Index
from lineament.runtime.arrays import Table

FACE_SPAN = 0.4  # of the smallest silhouette's size: a smaller face is not traced
OUTLINE_SLACK, BLURRED_OUTLINE_PX = 1.1, 25  # a contour may be this much longer than its model's, and this much more
SMALL_ZOOM = 1.5  # a model is small when its work level's pixels can be smaller than this in a frame


class IndexStatistics(NamedTuple):
    trees: Index
    polarities: tuple[bool, ...]  # whether its silhouettes are dark, light, or both
    min_region_px: float
    textured: bool
    longest_px: float  # of the models' outlines
    longest_small_px: float  # of those of the models that only the fine sweeps are sure to find; 0 for none
    heights_mm: list[float]  # up to three that stand for those of its thick silhouettes

    @classmethod
    def of(cls, index: Index, headers: Table) -> IndexStatistics:
        headers = headers[headers["threshold"] > 0]
        plain, level = headers[headers["material"] != 0], headers["work_level"][:, None]
        sides = np.unique((plain["material"] < 0) | plain["any_polarity"]).tolist()
        least = FACE_SPAN * 2 * float((plain["radius"] * plain["min_scale"]).min(initial=np.inf))
        points = np.take_along_axis(np.diff(headers["levels"]), level, 1)[:, 0]
        outlines = OUTLINE_SLACK * points * headers["spacing"] * headers["max_scale"] + BLURRED_OUTLINE_PX
        small = outlines[2.0 ** level[:, 0] * headers["min_scale"] < SMALL_ZOOM]
        thick = plain["height_mm"][plain["height_mm"] > 0]
        heights = np.unique(np.quantile(thick, (0.1, 0.5, 0.9), method="nearest")).tolist() if len(thick) else []
        textured = len(plain) < len(headers)
        return cls(index, tuple(sides), least, textured, outlines.max(initial=0), small.max(initial=0), heights)
