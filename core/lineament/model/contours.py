"""A model's contours, unpacked from the bank into the form of a frame's, so that the same code reads both."""

from __future__ import annotations

import numpy as np

from lineament.extract.contours import CONTOUR_POINT
from lineament.extract.segments import CHAIN
from lineament.geometry.vectors import length, scaled
from lineament.model.bank import point_normal, point_offset
from lineament.model.model import MODEL_LEVELS, STARTS_CONTOUR
from lineament.runtime.arrays import Flags, Floats, Ints, Table
from lineament.runtime.jit import kernel

CLOSING_SPACINGS = 1.8  # A contour is closed when its ends are nearer than this many of its point spacings.
MIN_LOOP_POINTS = 4  # A contour with fewer points is never closed.


@kernel
def model_contours(models: Table, points: Table, numbers: Ints, pixel_sizes: Floats) -> tuple[Table, Table]:
    """Return the contour points and the chains of the numbered models, measured from each model's centre.

    Each model is resampled at steps of its entry in `pixel_sizes`, which is also the unit of its positions.
    """
    max_points = 0.0
    max_chains = 0
    for pattern in range(len(numbers)):
        model = models[numbers[pattern]]
        size = model.levels[model.work_level + 1] - model.levels[model.work_level]
        max_points += size * (2 * model.spacing / pixel_sizes[pattern] + 1)
        max_chains += size // 2
    traced, chains = np.empty(int(max_points), CONTOUR_POINT), np.empty(max_chains, CHAIN)
    point_count = chain_count = 0
    for pattern in range(len(numbers)):
        model, scale = models[numbers[pattern]], complex(1 / pixel_sizes[pattern])
        last, end = model.levels[model.work_level], model.levels[model.work_level + 1]
        while last < end:
            first, last = last, last + 1
            while last < end and not points[last].flags & STARTS_CONTOUR:
                last += 1
            if last - first < 2:
                continue
            position = point_offset(points[first], model, scale, False)
            normal = point_normal(points[first], 1 + 0j, False)
            end_gap = length(point_offset(points[last - 1], model, scale, False) - position)
            closed = last - first >= MIN_LOOP_POINTS and end_gap < CLOSING_SPACINGS * model.spacing * scale.real
            chain = chains[chain_count]
            chain.first = point_count
            chain.pattern = pattern
            chain.closed = closed
            chain.pixel_size = pixel_sizes[pattern]
            to_next_sample = 0.0
            for k in range(first + 1, last + closed):
                point = points[k if k < last else first]
                step = point_offset(point, model, scale, False) - position
                normal_change = point_normal(point, 1 + 0j, False) - normal
                step_length = length(step)
                while to_next_sample < step_length and point_count < len(traced):
                    traced[point_count].position = position + scaled(step, to_next_sample / step_length)
                    traced[point_count].normal = normal + scaled(normal_change, to_next_sample / step_length)
                    point_count += 1
                    to_next_sample += 1
                position += step
                normal += normal_change
                to_next_sample -= step_length
            chain.last = point_count
            chain_count += point_count > chain.first
    return traced[:point_count], chains[:chain_count]


def matching_level(work_levels: Ints, scales: Floats) -> Ints:
    """Return the frame's pyramid levels on which models at these scales look as they do on their work levels."""
    return np.asarray(np.clip(work_levels + np.floor(np.log2(scales) + 0.5), 0, MODEL_LEVELS), np.int64)


def frame_levels(models: Table, among: Flags) -> list[tuple[int, Flags]]:
    """Return each pyramid level on which a marked model is matched, coarsest first, with a mask of its models."""
    finest, coarsest = (matching_level(models["work_level"], models[end]) for end in ("min_scale", "max_scale"))
    levels = [(level, among & (finest <= level) & (level <= coarsest)) for level in range(MODEL_LEVELS, -1, -1)]
    return [(level, matched) for level, matched in levels if matched.any()]
