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

INTEREST_PX = TILE_PX  # the side of the cells by which a search is narrowed
TILES_PER_TASK = 500
MAX_EDGE_SHARE = 0.4  # of a level's pixels; only pure noise comes near it
GRAIN_MARGIN = 4.0  # an edge must be this many times as strong as the ground's grain,
MAX_RAISE = 2.0  # but grain raises the threshold no more than this: on a busy frame it may be the parts' own edges
FLAT_MARGIN, MAX_FLAT_GRADIENT = 3.2, 5.0  # times the grain; grey levels a pixel
MIN_MASS_PX = 12  # a contour at the threshold must be this long, and a stronger one in proportion
BUSY_GRADIENT, CALM_AREA_PX = 6, 150_000  # grey levels a pixel of level 2; the area that steep in a frame of ten parts
BACKGROUND_SHARE, BACKGROUND_GREYS = 0.3, 40  # so much of a frame within so many grey levels is its ground
_GRAIN_SAMPLES, _GRAIN_STEPS = 24, 8  # along each side; in one grey level a pixel


class _Survey(NamedTuple):
    """What a grid of a picture's pixels shows."""

    grain: float  # the gradient that four in ten stay under
    busy: float  # the share that lie on a clear edge
    backdrop: float


class LinePattern:
    def __init__(self, pyramid: Pyramid, threshold: float, highest: float | None = None) -> None:
        """`threshold` is the faintest edge that is needed, in grey levels a pixel; grain raises it up to `highest`."""
        self.pyramid, self.threshold = pyramid, threshold
        self.max_threshold = highest or MAX_RAISE * threshold
        self.traced: dict[int, Contours] = {}
        self._interest: Grey | None = None
        self._surveys: dict[int, _Survey] = {}

    def _surveyed(self, level: int) -> _Survey:
        if level not in self._surveys:  # two threads may both take it, to the same effect
            self._surveys[level] = _survey(self.pyramid.levels[level])
        return self._surveys[level]

    @property
    def background_intensity(self) -> float:
        """The prevailing grey of the frame, or NaN if it has no such ground."""
        return self._surveyed(2).backdrop

    def edge_density(self) -> float:
        """How many times the edges of a calm frame this one has; at least 1."""
        return max(self._surveyed(2).busy * self.pyramid.frame.size / CALM_AREA_PX, 1.0)

    def flat_gradient(self, level: int) -> float:
        """The gradient under which a pixel lies within a face."""
        return max(min(FLAT_MARGIN * self._surveyed(level).grain, MAX_FLAT_GRADIENT), self.threshold)

    def restrict(self, cells: Grey) -> None:
        """From now on, trace only around the marked cells."""
        if not cells.all():
            self._interest = cells if self._interest is None else cells & self._interest

    def contours(self, level: int, tiles: Grey | None = None) -> Contours:
        """`tiles` limits where a level is traced, and counts only the first time."""
        if level not in self.traced:
            self.traced[level] = self.trace(level, tiles)
        return self.traced[level]

    def trace(self, level: int, tiles: Grey | None) -> Contours:
        picture = self.pyramid.levels[level]
        if tiles is None:
            tiles = all_tiles(picture)
            if self._interest is not None:
                _keep_tiles(tiles, self._interest, level)
        threshold = min(max(self.threshold, GRAIN_MARGIN * self._surveyed(level).grain), self.max_threshold)
        edges = _edges_in_bands(picture, tiles, threshold)
        return trace_contours(edges, level, self.pyramid.plane, MIN_MASS_PX * threshold)


def _edges_in_bands(picture: Grey, tiles: Grey, threshold: float) -> Table:
    def edges_of(rows: tuple[int, int]) -> Table:
        band = np.zeros_like(tiles)
        band[rows[0] : rows[1]] = tiles[rows[0] : rows[1]]
        return find_edges(picture, band, threshold, int(MAX_EDGE_SHARE * TILE_PX**2 * np.count_nonzero(band)))

    bands = parallel_map(edges_of, split_range(len(tiles), min(int(np.count_nonzero(tiles)) // TILES_PER_TASK, CORES)))
    return bands[0] if len(bands) == 1 else concatenate_tables(*bands)


@kernel
def _keep_tiles(tiles: Grey, cells: Grey, level: int) -> None:
    """A cell is as large as a tile of level 0."""
    tiles.fill(0)
    for row in range(min(cells.shape[0], tiles.shape[0] << level)):
        marks, kept = cells[row], tiles[row >> level]
        for column in range(min(len(marks), len(kept) << level)):
            kept[np.uint64(column >> level)] |= marks[column]


@kernel
def _survey(picture: Grey) -> _Survey:
    height, width = picture.shape
    counts, intensities = (
        np.zeros(BUSY_GRADIENT * _GRAIN_STEPS + 1, np.int64),
        np.zeros(256 + BACKGROUND_GREYS, np.int64),
    )
    for row in range(_GRAIN_SAMPLES):
        for column in range(_GRAIN_SAMPLES):
            position = complex(1 + (width - 3) * column // _GRAIN_SAMPLES, 1 + (height - 3) * row // _GRAIN_SAMPLES)
            counts[min(int(length(gradient_near(picture, position)) / 2 * _GRAIN_STEPS), len(counts) - 1)] += 1
            intensities[picture[int(position.imag), int(position.real)]] += 1
    backdrop, most, alike, weighted = math.nan, BACKGROUND_SHARE * _GRAIN_SAMPLES**2, 0, 0
    for intensity in range(256):
        gone = intensities[intensity - BACKGROUND_GREYS]
        alike, weighted = (
            alike + intensities[intensity] - gone,
            weighted + intensities[intensity] * intensity - gone * (intensity - BACKGROUND_GREYS),
        )
        backdrop, most = (weighted / alike, float(alike)) if alike > most else (backdrop, most)
    below = grain = 0
    for count in counts[:-1]:
        below += count
        grain += below <= 0.4 * _GRAIN_SAMPLES**2
    return _Survey(grain / _GRAIN_STEPS, counts[-1] / _GRAIN_SAMPLES**2, backdrop)


def cells_of_box(box: Box, shape: tuple[int, ...]) -> Grey:
    """The cells of a frame, with those that a box touches marked."""
    cells = np.zeros([-(-side // INTEREST_PX) for side in shape], np.uint8)
    cell_window(cells, box)[:] = 1
    return cells


def cell_window(cells: Grey, box: Box) -> Grey:
    x, y, width, height = box
    left, top, right, bottom = (max(value // INTEREST_PX, 0) for value in (x, y, x + width, y + height))
    return cells[top : bottom + 1, left : right + 1]


def dilate_cells(cells: Grey, pixels: float) -> Grey:
    side = 2 * math.ceil(pixels / INTEREST_PX) + 1
    return np.asarray(cv2.dilate(cells, np.ones((side, side), np.uint8)), np.uint8)
