"""Measuring how much of a part's outline shows against whatever lies under it. Points are x + iy, in the plane.

A detection's `visible` counts the edges that look as taught. On a pile, the things below are lighter in one place and
darker in the next, and often leave only a faint step or a line of shadow. Any of these proves that the part is above.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lineament.picking.placed_part import PlacedPart
from lineament.runtime.arrays import Flags

RADIUS_STEPS = 80  # A profile across the outline is sampled in steps of one pixel, or of the radius over this if more.
FACE_STEPS = 7  # A profile starts this many steps inside the outline.
EDGE_STEPS = 2  # The outline's edge may lie this many steps to either side.
MIN_EDGE_GRADIENT = 3.0  # That edge has at least this many grey levels per step.
MIN_EDGE_OVER_FACE = 1.5  # It is this many times as steep as the face inside, so an occluder's texture does not count.
MIN_SEEN_SHARE = 0.8  # A part on top shows this share of its outline.
MAX_GAP_SHARE = 0.06  # No gap in the outline of a part on top is longer than this share of it.
MAX_COVERED_SHARE = 0.03  # At most this share of its outline seems to be covered, as glare or a stain would make it.
FACE_QUANTILE = 0.1  # The face's intensities are those along the seen outline, without this share at each end.
FACE_GREYS = 5.0  # An intensity that is farther outside their range belongs to something else.
MIN_RUN_POINTS = 5  # Fewer edge points in a row are chance. This is odd.
MIN_CROSSING_POINTS = 2  # An object that crosses the outline hides at least this many points in a row.

_ACROSS = np.arange(-FACE_STEPS, EDGE_STEPS + 2)[:, None, None]
_ALONG = np.arange(-3, 4, 1.5)[:, None]  # Each profile is the mean of those at these steps along the outline.


class OutlineVisibility(NamedTuple):
    """How much of an outline shows as an edge of either polarity."""

    points: int
    seen: int
    longest_gap: int  # This many points in a row show no edge.
    covered: int  # This many points show no edge, and have something else than the part's face inside them.

    @classmethod
    def of(cls, placed: PlacedPart) -> OutlineVisibility:
        """Measure a part's outline in its frame. Points outside the frame are not seen."""
        positions, normals = placed.outline
        steps = normals * max(placed.radius / RADIUS_STEPS, 1.0)
        profiles = placed.image.intensities(positions + steps * (_ACROSS + 1j * _ALONG)).mean(axis=1)
        gradients = np.abs(profiles[2:] - profiles[:-2]) / 2  # Row 0 lies FACE_STEPS - 1 inside the outline.
        edge = gradients[-2 * EDGE_STEPS - 1 :].max(axis=0)
        face = gradients[: FACE_STEPS - EDGE_STEPS - 2].max(axis=0)
        seen = (edge > MIN_EDGE_GRADIENT) & (edge > MIN_EDGE_OVER_FACE * face)
        seen = _without_short_runs(seen)
        # Where the outline merely lacks contrast, the face beside it still looks like the rest of the face.
        greys, covered = profiles[: FACE_STEPS - EDGE_STEPS].mean(axis=0), 0
        if seen.any():
            low, high = np.quantile(greys[seen], (FACE_QUANTILE, 1 - FACE_QUANTILE))
            covered = int(np.count_nonzero(~seen & ~((low - FACE_GREYS < greys) & (greys < high + FACE_GREYS))))
        return cls(len(seen), int(np.count_nonzero(seen)), _longest_gap(seen), covered)

    @property
    def is_on_top(self) -> bool:
        """Whether the gaps are so few and short that they are more likely a lack of contrast than an occluder."""
        return (
            self.seen > MIN_SEEN_SHARE * self.points
            and self.longest_gap <= MAX_GAP_SHARE * self.points
            and self.covered <= MAX_COVERED_SHARE * self.points
        )

    @property
    def is_unbroken(self) -> bool:
        """Whether nothing can reach over the outline onto the part."""
        return self.is_on_top and self.longest_gap < MIN_CROSSING_POINTS


def _without_short_runs(flags: Flags) -> Flags:
    """Clear each run of fewer than MIN_RUN_POINTS set flags, by a morphological opening."""
    for combine in (np.logical_and, np.logical_or):
        windows = sliding_window_view(np.pad(flags, MIN_RUN_POINTS // 2, "wrap"), MIN_RUN_POINTS)
        flags = combine.reduce(windows, axis=1)
    return flags


def _longest_gap(seen: Flags) -> int:
    """Return the length of the longest run of false flags, which may wrap round from the end to the start."""
    indices = np.flatnonzero(seen)
    return int(np.diff(indices, append=indices[0] + len(seen)).max()) - 1 if len(indices) else len(seen)
