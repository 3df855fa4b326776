"""A model's contours, unpacked from the bank into the form that a frame's have, so that one code reads both."""

from __future__ import annotations

import numpy as np

from lineament.extract.contours import CONTOUR_POINT
from lineament.extract.segments import STRETCH
from lineament.geometry.vectors import length, times
from lineament.model.bank import arm_of, normal_of
from lineament.model.model import RUNGS, STARTS_CONTOUR
from lineament.runtime.arrays import Flags, Floats, Ints, Table
from lineament.runtime.jit import kernel

CLOSING_SPACINGS = 1.8  # a contour whose ends are nearer than this many of its steps is a loop


@kernel
def trace_models(models: Table, points: Table, numbers: Ints, zooms: Floats) -> tuple[Table, Table]:
    """Contour points and stretches of some models, from their centres, with a point for each `zoom` pixels."""
    room, most = 0.0, 0
    for pattern in range(len(numbers)):
        model = models[numbers[pattern]]
        count = model.rungs[model.work_level + 1] - model.rungs[model.work_level]
        room, most = room + count * (2 * model.spacing / zooms[pattern] + 1), most + count // 2
    traced, stretches, count, found = np.empty(int(room), CONTOUR_POINT), np.empty(most, STRETCH), 0, 0
    for pattern in range(len(numbers)):
        model, shrink = models[numbers[pattern]], complex(1 / zooms[pattern])
        last, end = model.rungs[model.work_level], model.rungs[model.work_level + 1]
        while last < end:
            first, last = last, last + 1
            while last < end and not points[last].flags & STARTS_CONTOUR:
                last += 1
            if last - first < 2:
                continue
            stretch, due = stretches[found], 0.0
            at, normal = arm_of(points[first], model, shrink, False), normal_of(points[first], 1 + 0j, False)
            opening = length(arm_of(points[last - 1], model, shrink, False) - at)
            closed = last - first > 3 and opening < CLOSING_SPACINGS * model.spacing * shrink.real
            stretch.first, stretch.pattern, stretch.closed, stretch.zoom = count, pattern, closed, zooms[pattern]
            for k in range(first + 1, last + closed):
                point = points[k if k < last else first]
                move, swing = arm_of(point, model, shrink, False) - at, normal_of(point, 1 + 0j, False) - normal
                gap = length(move)
                while due < gap and count < len(traced):
                    traced[count].at = at + times(move, due / gap)
                    traced[count].normal = normal + times(swing, due / gap)
                    count, due = count + 1, due + 1
                at, normal, due = at + move, normal + swing, due - gap
            stretch.last = count
            found += count > stretch.first
    return traced[:count], stretches[:found]


def level_of(work_levels: Ints, scales: Floats) -> Ints:
    """The level of the frame on which models of these sizes look as they do on their work levels."""
    return np.asarray(np.clip(work_levels + np.floor(np.log2(scales) + 0.5), 0, RUNGS), np.int64)


def frame_levels(models: Table, among: Flags) -> list[tuple[int, Flags]]:
    """The levels on which some of the models are matched, the coarsest first, each with those models."""
    finest, coarsest = (level_of(models["work_level"], models[end]) for end in ("least_scale", "most_scale"))
    levels = [(level, among & (finest <= level) & (level <= coarsest)) for level in range(RUNGS, -1, -1)]
    return [(level, those) for level, those in levels if those.any()]
