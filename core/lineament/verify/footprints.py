"""What is left of a frame's contours once its detections, with their stains and shadows, are taken away."""

from __future__ import annotations

from lineament.extract.contours import Contours
from lineament.geometry.vectors import dot, scaled
from lineament.model.bank import thumbnail_grid
from lineament.refine.hypotheses import Status
from lineament.runtime.arrays import Flags, Grey, Table
from lineament.runtime.jit import kernel
from lineament.verify.residual_contours import unexplained_points
from lineament.verify.search import Search

SHADOW_CELLS = 2  # of a model's thumbnail, each about a fortieth of its size
MATERIAL_THUMBNAIL = 128
STRIDE_PX = 4  # points that share one answer


def points_outside_footprints(search: Search, contours: Contours) -> Flags:
    """Which contour points lie neither on an accepted fit nor just beside one."""
    free = unexplained_points(contours, search.pattern.pyramid.plane, search.table.owners)
    _clear_footprints(
        search.bank.models, search.bank.thumbnails, search.hypotheses, contours.points, contours.level, free
    )
    return free


@kernel
def _clear_footprints(
    models: Table, thumbnails: Grey, hypotheses: Table, points: Table, level: int, free: Flags
) -> None:
    for hypothesis in hypotheses:
        if hypothesis.status != Status.ACCEPTED:
            continue
        model = models[hypothesis.model]
        corner, right, down = thumbnail_grid(model, hypothesis)
        rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
        right, down = scaled(right, 1 / dot(right, right)), scaled(down, 1 / dot(down, down))
        least = MATERIAL_THUMBNAIL if model.material else 1
        for first in range(0, len(points), STRIDE_PX):
            last = min(first + STRIDE_PX, len(points)) - 1
            if not (free[first] or free[last]):
                continue
            offset = scaled(points[first if free[first] else last].position, float(1 << level)) - corner
            x, y, covered = dot(offset, right) + 0.5, dot(offset, down) + 0.5, False
            if -SHADOW_CELLS < x < columns + SHADOW_CELLS and -SHADOW_CELLS < y < rows + SHADOW_CELLS:
                for row in range(max(int(y) - SHADOW_CELLS, 0), min(int(y) + SHADOW_CELLS + 1, rows)):
                    for column in range(max(int(x) - SHADOW_CELLS, 0), min(int(x) + SHADOW_CELLS + 1, columns)):
                        covered |= thumbnails[model.thumbnail_start + row * columns + column] >= least
            for k in range(first, last + 1 if covered else first):
                free[k] = False
