"""A model's contours, unpacked from the bank into the form that a frame's have, so that one code reads both."""

from __future__ import annotations

import numpy as np

from lineament.extract.contours import CONTOUR_POINT
from lineament.extract.segments import CHAIN
from lineament.geometry.vectors import length, scaled
from lineament.model.bank import point_normal, point_offset
from lineament.model.model import MODEL_LEVELS, STARTS_CONTOUR
from lineament.runtime.arrays import Flags, Floats, Ints, Table
from lineament.runtime.jit import kernel

CLOSING_SPACINGS = 1.8  # a contour whose ends are nearer than this many of its steps is a loop


@kernel
def model_contours(models: Table, points: Table, numbers: Ints, zooms: Floats) -> tuple[Table, Table]:
    """Contour points and stretches of some models, from their centres, with a point for each `zoom` pixels."""
    room, most = 0.0, 0
    for pattern in range(len(numbers)):
        model = models[numbers[pattern]]
        count = model.levels[model.work_level + 1] - model.levels[model.work_level]
        room, most = room + count * (2 * model.spacing / zooms[pattern] + 1), most + count // 2
    traced, stretches, count, found = np.empty(int(room), CONTOUR_POINT), np.empty(most, CHAIN), 0, 0
    for pattern in range(len(numbers)):
        model, shrink = models[numbers[pattern]], complex(1 / zooms[pattern])
        last, end = model.levels[model.work_level], model.levels[model.work_level + 1]
        while last < end:
            first, last = last, last + 1
            while last < end and not points[last].flags & STARTS_CONTOUR:
                last += 1
            if last - first < 2:
                continue
            stretch, due = stretches[found], 0.0
            at, normal = point_offset(points[first], model, shrink, False), point_normal(points[first], 1 + 0j, False)
            opening = length(point_offset(points[last - 1], model, shrink, False) - at)
            closed = last - first > 3 and opening < CLOSING_SPACINGS * model.spacing * shrink.real
            stretch.first, stretch.pattern, stretch.closed, stretch.pixel_size = count, pattern, closed, zooms[pattern]
            for k in range(first + 1, last + closed):
                point = points[k if k < last else first]
                move, swing = (
                    point_offset(point, model, shrink, False) - at,
                    point_normal(point, 1 + 0j, False) - normal,
                )
                residual = length(move)
                while due < residual and count < len(traced):
                    traced[count].position = at + scaled(move, due / residual)
                    traced[count].normal = normal + scaled(swing, due / residual)
                    count, due = count + 1, due + 1
                at, normal, due = at + move, normal + swing, due - residual
            stretch.last = count
            found += count > stretch.first
    return traced[:count], stretches[:found]


def matching_level(work_levels: Ints, scales: Floats) -> Ints:
    """The level of the frame on which models of these sizes look as they do on their work levels."""
    return np.asarray(np.clip(work_levels + np.floor(np.log2(scales) + 0.5), 0, MODEL_LEVELS), np.int64)


def frame_levels(models: Table, among: Flags) -> list[tuple[int, Flags]]:
    """The levels on which some of the models are matched, the coarsest first, each with those models."""
    finest, coarsest = (matching_level(models["work_level"], models[end]) for end in ("min_scale", "max_scale"))
    levels = [(level, among & (finest <= level) & (level <= coarsest)) for level in range(MODEL_LEVELS, -1, -1)]
    return [(level, those) for level, those in levels if those.any()]
