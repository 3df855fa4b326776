"""Summarises a set of models for the default method, which chooses its passes by these figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lineament.propose.indexed.index import Index
from lineament.propose.indexed.kd_tree import KdTree
from lineament.runtime.arrays import Flags, Table

MIN_REGION_SHARE = 0.4  # A flat region is traced only if it spans this share of the smallest silhouette's diameter.
OUTLINE_SLACK_FACTOR = 1.1  # A contour may be this many times as long as its model's outline.
OUTLINE_SLACK_PX = 25  # Blur may lengthen it by this much more.
SMALL_MODEL_PIXEL_PX = 1.5  # A model is small when a pixel of its work level can cover fewer frame pixels than this.
HEIGHT_QUANTILES = (0.1, 0.5, 0.9)  # These quantiles stand for the heights of all thick silhouettes.


class IndexStatistics(NamedTuple):
    """An index, with the facts about its models that decide which passes are worth running."""

    trees: Mapping[int, Sequence[KdTree]]  # A mapped index has a second tree for the models that were added since.
    live: Flags | None  # Only these models' votes count. With None, all do.
    polarities: tuple[bool, ...]  # Flat regions are looked up as dark parts for True, and as light ones for False.
    min_region_px: float  # A flat region with a smaller span is not traced.
    textured: bool  # Some model is textured.
    longest_px: float  # No model's outline gives a longer contour.
    longest_small_px: float  # This is the same for the small models, which only fine passes are sure to find, or 0.
    heights_mm: list[float]  # These are up to three typical heights of the thick silhouettes.

    @classmethod
    def of(cls, indexes: Sequence[Index], headers: Table, live: Flags) -> IndexStatistics:
        """Return the statistics of some indexes, from the headers of their live models."""
        headers = headers[live & (headers["threshold"] > 0)]
        silhouettes = headers[headers["material"] != 0]
        # A model of any polarity is indexed both ways, so the regions of one polarity are enough to find it.
        polarities = np.unique((silhouettes["material"] < 0) | silhouettes["any_polarity"]).tolist()
        min_radius = float((silhouettes["radius"] * silhouettes["min_scale"]).min(initial=np.inf))
        levels = headers["work_level"]
        point_counts = np.take_along_axis(np.diff(headers["levels"]), levels[:, None], 1)[:, 0]
        outlines = OUTLINE_SLACK_FACTOR * point_counts * headers["spacing"] * headers["max_scale"] + OUTLINE_SLACK_PX
        small_outlines = outlines[2.0**levels * headers["min_scale"] < SMALL_MODEL_PIXEL_PX]
        heights = silhouettes["height_mm"][silhouettes["height_mm"] > 0]
        if len(heights):
            heights = np.unique(np.quantile(heights, HEIGHT_QUANTILES, method="nearest"))
        return cls(
            trees={key: [each[key] for each in indexes if key in each] for index in indexes for key in index},
            live=None if live.all() else live,
            polarities=tuple(polarities),
            min_region_px=MIN_REGION_SHARE * 2 * min_radius,
            textured=len(silhouettes) < len(headers),
            longest_px=outlines.max(initial=0),
            longest_small_px=small_outlines.max(initial=0),
            heights_mm=heights.tolist(),
        )
