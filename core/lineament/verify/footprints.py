"""What is left of a frame's contours once its detections, with their stains and shadows, are taken away."""

from __future__ import annotations

from lineament.extract.contours import Contours
from lineament.geometry.vectors import dot, times
from lineament.model.bank import cell_steps
from lineament.refine.hypotheses import Fate
from lineament.runtime.arrays import Flags, Grey, Table
from lineament.runtime.jit import kernel
from lineament.verify.residual_contours import unexplained
from lineament.verify.search import Search

SHADOW_CELLS = 2  # of a model's thumbnail, each about a fortieth of its size
MATERIAL_THUMB = 128
STRIDE_PX = 4  # points that share one answer


def leftovers(search: Search, contours: Contours) -> Flags:
    """Which contour points lie neither on an accepted fit nor just beside one."""
    free = unexplained(contours, search.pattern.pyramid.plane, search.ledger.holders)
    _clear_footprints(search.bank.models, search.bank.thumbs, search.tried, contours.points, contours.level, free)
    return free


@kernel
def _clear_footprints(models: Table, thumbs: Grey, fits: Table, points: Table, level: int, free: Flags) -> None:
    for fit in fits:
        if fit.fate != Fate.ACCEPTED:
            continue
        model = models[fit.model]
        corner, right, down = cell_steps(model, fit)
        rows, columns = model.thumb_shape[0], model.thumb_shape[1]
        right, down = times(right, 1 / dot(right, right)), times(down, 1 / dot(down, down))
        least = MATERIAL_THUMB if model.material else 1
        for first in range(0, len(points), STRIDE_PX):
            last = min(first + STRIDE_PX, len(points)) - 1
            if not (free[first] or free[last]):
                continue
            arm = times(points[first if free[first] else last].at, float(1 << level)) - corner
            x, y, covered = dot(arm, right) + 0.5, dot(arm, down) + 0.5, False
            if -SHADOW_CELLS < x < columns + SHADOW_CELLS and -SHADOW_CELLS < y < rows + SHADOW_CELLS:
                for row in range(max(int(y) - SHADOW_CELLS, 0), min(int(y) + SHADOW_CELLS + 1, rows)):
                    for column in range(max(int(x) - SHADOW_CELLS, 0), min(int(x) + SHADOW_CELLS + 1, columns)):
                        covered |= thumbs[model.thumb_start + row * columns + column] >= least
            for k in range(first, last + 1 if covered else first):
                free[k] = False
