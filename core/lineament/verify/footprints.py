"""Finding the contours that remain when the accepted parts, with their stains and shadows, are taken away."""

from __future__ import annotations

from lineament.extract.contours import Contours
from lineament.geometry.vectors import dot, scaled
from lineament.model.bank import thumbnail_grid
from lineament.refine.hypotheses import Status
from lineament.refine.thick_parts import MATERIAL_THUMBNAIL
from lineament.runtime.arrays import Flags, Grey, Table
from lineament.runtime.jit import kernel
from lineament.verify.residual_contours import unexplained_points
from lineament.verify.search import Search

SHADOW_CELLS = 2  # A footprint reaches this many thumbnail cells past its part. A cell is about 1/40 of the part.
POINTS_PER_TEST = 4  # This many consecutive contour points share one test.


def points_outside_footprints(search: Search, contours: Contours) -> Flags:
    """Return which contour points lie neither on an accepted part nor just beside one."""
    unexplained = unexplained_points(contours, search.pattern.pyramid.plane, search.table.owners)
    bank = search.bank
    _clear_footprints(bank.models, bank.thumbnails, search.hypotheses, contours.points, contours.level, unexplained)
    return unexplained


@kernel
def _clear_footprints(
    models: Table, thumbnails: Grey, hypotheses: Table, points: Table, level: int, unexplained: Flags
) -> None:
    """Clear the flag of each contour point that lies in the footprint of an accepted hypothesis."""
    for hypothesis in hypotheses:
        if hypothesis.status != Status.ACCEPTED:
            continue
        model = models[hypothesis.model]
        corner, right, down = thumbnail_grid(model, hypothesis)
        rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
        to_column, to_row = scaled(right, 1 / dot(right, right)), scaled(down, 1 / dot(down, down))
        min_value = MATERIAL_THUMBNAIL if model.material else 1  # A textured model covers every cell but the masked.
        for first in range(0, len(points), POINTS_PER_TEST):
            last = min(first + POINTS_PER_TEST, len(points)) - 1
            if not (unexplained[first] or unexplained[last]):
                continue
            offset = scaled(points[first if unexplained[first] else last].position, float(1 << level)) - corner
            x, y = dot(offset, to_column) + 0.5, dot(offset, to_row) + 0.5
            in_footprint = False
            if -SHADOW_CELLS < x < columns + SHADOW_CELLS and -SHADOW_CELLS < y < rows + SHADOW_CELLS:
                for row in range(max(int(y) - SHADOW_CELLS, 0), min(int(y) + SHADOW_CELLS + 1, rows)):
                    for column in range(max(int(x) - SHADOW_CELLS, 0), min(int(x) + SHADOW_CELLS + 1, columns)):
                        in_footprint |= thumbnails[model.thumbnail_start + row * columns + column] >= min_value
            if in_footprint:
                for k in range(first, last + 1):
                    unexplained[k] = False
