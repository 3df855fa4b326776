"""Finding the contours that remain when the accepted parts, with their stains and shadows, are taken away."""

from __future__ import annotations

import math

import numpy as np

from lineament.extract.contours import Contours
from lineament.geometry.neighbours import pairs_within
from lineament.geometry.vectors import scaled
from lineament.model.bank import ModelBank, offset_in_cells, thumbnail_grid
from lineament.model.model import MATERIAL_THUMBNAIL
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import ComplexArray, Flags, Grey, Ints, Row, Table
from lineament.runtime.jit import inline, kernel, nonallocating_kernel, subroutine
from lineament.verify.residual_contours import unexplained_points
from lineament.verify.search import Search

SHADOW_CELLS = 2  # A footprint reaches this many thumbnail cells past its part. A cell is about 1/40 of the part.
REACH_CELLS = 6  # No footprint reaches farther than this many cells past its model's radius.
POINTS_PER_TEST = 4  # This many consecutive contour points share one test.


def points_outside_footprints(search: Search, contours: Contours) -> Flags:
    """Return which contour points lie neither on an accepted part nor just beside one."""
    unexplained = unexplained_points(contours, search.pattern.pyramid.plane, search.table.owners)
    bank = search.bank
    hypotheses = search.hypotheses
    accepted = np.flatnonzero(hypotheses["status"] == Status.ACCEPTED.value)
    firsts, positions = _tested_points(contours.points, contours.level, unexplained)
    if len(accepted) and len(firsts):
        headers = bank.models.take(hypotheses["model"][accepted])
        scales = abs(hypotheses["rotation"][accepted])
        radii = (headers["radius"] + REACH_CELLS * 2.0 ** headers["check_level"]) * scales
        parts, tests = pairs_within(hypotheses["position"][accepted], radii, positions)
        _clear_footprints(bank, hypotheses, accepted[parts], firsts[tests], positions[tests], unexplained)
    return unexplained


@kernel
def _tested_points(points: Table, level: int, unexplained: Flags) -> tuple[Ints, ComplexArray]:
    """Return the first index of each group of points that needs a test, and the position in the plane to test."""
    firsts = np.empty(len(points) // POINTS_PER_TEST + 1, np.int64)
    positions = np.empty(len(firsts), np.complex128)
    count = 0
    for first in range(0, len(points), POINTS_PER_TEST):
        last = min(first + POINTS_PER_TEST, len(points)) - 1
        if unexplained[first] or unexplained[last]:
            firsts[count] = first
            positions[count] = scaled(points[first if unexplained[first] else last].position, float(1 << level))
            count += 1
    return firsts[:count], positions[:count]


@nonallocating_kernel
def _clear_footprints(
    bank: ModelBank, hypotheses: Table, rows: Ints, firsts: Ints, positions: ComplexArray, unexplained: Flags
) -> None:
    """Clear the flags of each group of points whose position lies in the footprint of the hypothesis in its row."""
    for pair in range(len(rows)):
        hypothesis = hypotheses[rows[pair]]
        model = bank.models[hypothesis.model]
        corner, right, down = thumbnail_grid(model, hypothesis)
        x, y = offset_in_cells(positions[pair] - corner, right, down)
        column, row = math.floor(x + 0.5), math.floor(y + 0.5)
        if _is_near_part(bank.thumbnails, model, row, column) or _is_masked_within(bank.thumbnails, model, row, column):
            for k in range(firsts[pair], min(firsts[pair] + POINTS_PER_TEST, len(unexplained))):
                unexplained[k] = False


@inline
def _cell_value(thumbnails: Grey, model: Row, row: int, column: int) -> int:
    """Return a cell of a model's thumbnail, which is 0 where it is masked, or -1 outside the thumbnail."""
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    inside = 0 <= row < rows and 0 <= column < columns
    return int(np.int64(thumbnails[model.thumbnail_start + row * columns + column])) if inside else -1


@inline
def _is_on_part(model: Row, value: int) -> bool:
    """Return whether a thumbnail's value belongs to the part. A textured model covers every cell but the masked."""
    return bool(value >= (MATERIAL_THUMBNAIL if model.material else 1))


@subroutine
def _is_near_part(thumbnails: Grey, model: Row, row: int, column: int) -> bool:
    """Return whether a thumbnail's cell lies on the part or within SHADOW_CELLS of it."""
    for near_row in range(row - SHADOW_CELLS, row + SHADOW_CELLS + 1):
        for near_column in range(column - SHADOW_CELLS, column + SHADOW_CELLS + 1):
            if _is_on_part(model, _cell_value(thumbnails, model, near_row, near_column)):
                return True
    return False


@subroutine
def _is_masked_within(thumbnails: Grey, model: Row, row: int, column: int) -> bool:
    """Return whether a cell lies in a masked area that the part encloses, such as print that changes."""
    for down, right in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        steps = 0
        while _cell_value(thumbnails, model, row + steps * down, column + steps * right) == 0:
            steps += 1
        # The print of the taught picture may blur into the first cell beyond the mask.
        first = _cell_value(thumbnails, model, row + steps * down, column + steps * right)
        second = _cell_value(thumbnails, model, row + (steps + 1) * down, column + (steps + 1) * right)
        if steps == 0 or not _is_on_part(model, max(first, second)):
            return False
    return True
