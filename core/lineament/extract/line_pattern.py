"""A frame's line pattern: its pyramid, and the contours of each level, traced once when first asked for."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from lineament.extract.contours import Contours, trace_contours
from lineament.extract.edges import TILE_PX, all_tiles, find_edges
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import gradient_near
from lineament.geometry.vectors import length
from lineament.records import Box
from lineament.runtime.arrays import Grey, Table, concatenate_tables
from lineament.runtime.jit import kernel
from lineament.runtime.parallel import CORES, parallel_map, split_range

CELL_PX = TILE_PX  # A search is restricted to square cells of this side, in full-size pixels.
TILES_PER_TASK = 500  # Fewer tiles are not worth waking another core for.
MAX_EDGE_SHARE = 0.4  # At most this share of the pixels become edge points. Only pure noise comes near it.
MAX_EDGE_POINTS = 3_000_000  # One level has at most this many. The top rows come first, and the search is incomplete.
NOISE_MARGIN = 4.0  # An edge must be this many times as strong as the background's noise and texture.
# Noise raises the threshold by at most this factor, because on a busy frame it may be real edges.
MAX_THRESHOLD_FACTOR = 2.0
FLAT_MARGIN = 3.2  # A pixel is flat when its gradient is under this many times the noise.
MAX_FLAT_GRADIENT = 5.0  # Noise never raises that limit above this many grey levels per pixel.
MIN_FAINT_CONTOUR_PX = 12  # A contour at the threshold must be this long. A stronger one may be shorter in proportion.
STATISTICS_LEVEL = 2  # The background's intensity and the edge density are measured on this pyramid level.
CLEAR_EDGE_GRADIENT = 6  # A pixel with at least this many grey levels per pixel counts towards the edge density.
USUAL_EDGE_AREA_PX2 = 150_000  # Such pixels cover this full-size area in a frame of ten parts.
BACKGROUND_GREYS = 40  # The background's intensities lie within a range of this width.
MIN_BACKGROUND_SHARE = 0.3  # A frame has a background when more than this share of it lies in one such range.
NOISE_QUANTILE = 0.4  # This quantile of the gradient is taken as the noise.

_GRID_SIDE = 24  # The statistics sample a grid with this many pixels along each side.
_BINS_PER_GREY = 8  # The gradient's histogram has this many bins for one grey level per pixel.


class _Statistics(NamedTuple):
    """These statistics of a picture are estimated from a grid of its pixels."""

    noise: float  # This is the gradient of the background's noise and texture, in grey levels per pixel.
    edge_share: float  # This share of the pixels lies on a clear edge.
    background_intensity: float


class LinePattern:
    """Holds a frame's pyramid, and traces the contours of each level when they are first needed."""

    def __init__(self, pyramid: Pyramid, threshold: float, max_threshold: float | None = None) -> None:
        """Set the faintest edge that is needed, in grey levels per pixel. Noise raises it up to `max_threshold`."""
        self.pyramid = pyramid
        self.threshold = threshold
        self.max_threshold = max_threshold or MAX_THRESHOLD_FACTOR * threshold
        self.traced: dict[int, Contours] = {}
        self.complete = True  # This is cleared when a level has more edges than are traced.
        self._allowed_cells: Grey | None = None  # None stands for the whole frame.
        self._statistics_by_level: dict[int, _Statistics] = {}

    def _statistics(self, level: int) -> _Statistics:
        """Return the statistics of a pyramid level, which are measured once."""
        if level not in self._statistics_by_level:  # Two threads may both measure them, with the same result.
            self._statistics_by_level[level] = _measure_statistics(self.pyramid.levels[level])
        return self._statistics_by_level[level]

    @property
    def megapixels(self) -> float:
        """The frame's size in megapixels, but at least 1."""
        return max(self.pyramid.frame.size / 1e6, 1)

    @property
    def background_intensity(self) -> float:
        """The prevailing intensity of the frame, or NaN if none prevails."""
        return self._statistics(STATISTICS_LEVEL).background_intensity

    def edge_density(self) -> float:
        """Return how many times more edges this frame has than a usual one of ten parts, and at least 1."""
        return max(self._statistics(STATISTICS_LEVEL).edge_share * self.pyramid.frame.size / USUAL_EDGE_AREA_PX2, 1.0)

    def flat_gradient(self, level: int) -> float:
        """Return the gradient under which a pixel of a level belongs to a flat region."""
        return max(min(FLAT_MARGIN * self._statistics(level).noise, MAX_FLAT_GRADIENT), self.threshold)

    def restrict(self, cells: Grey) -> None:
        """From now on, trace contours only around the marked cells."""
        if not cells.all():
            self._allowed_cells = cells if self._allowed_cells is None else cells & self._allowed_cells

    def contours(self, level: int, tiles: Grey | None = None) -> Contours:
        """Return a level's contours. They are traced once, so only the first call's `tiles` limit where."""
        if level not in self.traced:
            self.traced[level] = self.trace(level, tiles)
        return self.traced[level]

    def trace(self, level: int, tiles: Grey | None) -> Contours:
        """Trace a level's contours afresh, in the nonzero tiles or, with None, wherever the search is allowed."""
        picture = self.pyramid.levels[level]
        if tiles is None:
            tiles = all_tiles(picture)
            if self._allowed_cells is not None:
                _mark_tiles_of_cells(tiles, self._allowed_cells, level)
        threshold = min(max(self.threshold, NOISE_MARGIN * self._statistics(level).noise), self.max_threshold)
        edges = _edges_in_bands(picture, tiles, threshold)
        if len(edges) == MAX_EDGE_POINTS:
            self.complete = False
        return trace_contours(edges, level, self.pyramid.plane, MIN_FAINT_CONTOUR_PX * threshold)


def _edges_in_bands(picture: Grey, tiles: Grey, threshold: float) -> Table:
    """Return the edge points of the nonzero tiles, in row order. Bands of rows are shared among the cores."""

    def edges_of(rows: tuple[int, int]) -> Table:
        band = np.zeros_like(tiles)
        band[rows[0] : rows[1]] = tiles[rows[0] : rows[1]]
        max_count = min(int(MAX_EDGE_SHARE * TILE_PX**2 * np.count_nonzero(band)), MAX_EDGE_POINTS)
        return find_edges(picture, band, threshold, max_count)

    bands = parallel_map(edges_of, split_range(len(tiles), min(int(np.count_nonzero(tiles)) // TILES_PER_TASK, CORES)))
    return bands[0] if len(bands) == 1 else concatenate_tables(*bands)[:MAX_EDGE_POINTS]


@kernel
def _mark_tiles_of_cells(tiles: Grey, cells: Grey, level: int) -> None:
    """Mark exactly those tiles of a level that hold a marked cell. A cell is as large as a tile of level 0."""
    tiles.fill(0)
    for row in range(min(cells.shape[0], tiles.shape[0] << level)):
        marks, kept = cells[row], tiles[row >> level]
        for column in range(min(len(marks), len(kept) << level)):
            kept[np.uint64(column >> level)] |= marks[column]


@kernel
def _measure_statistics(picture: Grey) -> _Statistics:
    """Estimate a picture's statistics from the histograms of gradient and intensity over a grid of its pixels."""
    height, width = picture.shape
    gradients = np.zeros(CLEAR_EDGE_GRADIENT * _BINS_PER_GREY + 1, np.int64)
    intensities = np.zeros(256 + BACKGROUND_GREYS, np.int64)  # Negative indices read the empty bins at the end.
    for row in range(_GRID_SIDE):
        for column in range(_GRID_SIDE):
            position = complex(1 + (width - 3) * column // _GRID_SIDE, 1 + (height - 3) * row // _GRID_SIDE)
            gradient = length(gradient_near(picture, position)) / 2
            gradients[min(int(gradient * _BINS_PER_GREY), len(gradients) - 1)] += 1
            intensities[picture[int(position.imag), int(position.real)]] += 1

    # The background is the mean of the fullest window that slides over the histogram of intensities.
    background = math.nan
    best_count = MIN_BACKGROUND_SHARE * _GRID_SIDE**2
    window_count = window_sum = 0
    for intensity in range(256):
        leaving = intensities[intensity - BACKGROUND_GREYS]
        window_count += intensities[intensity] - leaving
        window_sum += intensities[intensity] * intensity - leaving * (intensity - BACKGROUND_GREYS)
        if window_count > best_count:
            background = window_sum / window_count
            best_count = float(window_count)

    cumulative = noise_bins = 0
    for count in gradients[:-1]:
        cumulative += count
        noise_bins += cumulative <= NOISE_QUANTILE * _GRID_SIDE**2
    return _Statistics(noise_bins / _BINS_PER_GREY, gradients[-1] / _GRID_SIDE**2, background)


def cells_of_box(box: Box, shape: tuple[int, ...]) -> Grey:
    """Return a mask of the cells of a frame of `shape`, in which those that a box touches are marked."""
    cells = np.zeros([-(-side // CELL_PX) for side in shape], np.uint8)
    cell_window(cells, box)[:] = 1
    return cells


def cell_window(cells: Grey, box: Box) -> Grey:
    """Return a writable view of the cells that a box touches."""
    x, y, width, height = box
    left, top, right, bottom = (max(value // CELL_PX, 0) for value in (x, y, x + width, y + height))
    return cells[top : bottom + 1, left : right + 1]


def dilate_cells(cells: Grey, pixels: float) -> Grey:
    """Return a mask in which the marked cells have grown by at least `pixels` to each side."""
    side = 2 * math.ceil(pixels / CELL_PX) + 1
    return np.asarray(cv2.dilate(cells, np.ones((side, side), np.uint8)), np.uint8)
