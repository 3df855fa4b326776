"""Reporting hypotheses as unknown objects, for parts that were located but must not be named."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.plane_maps import plane_to_frame
from lineament.model.bank import ModelBank, level_points, point_offset
from lineament.records import Unknown
from lineament.runtime.arrays import Ints, Table
from lineament.runtime.jit import kernel
from lineament.verify.search import Search


def unknown_objects_of(search: Search, labels: Sequence[str], hypotheses: Table) -> tuple[Unknown, ...]:
    """Return an unknown object for each hypothesis. Its model, and its rival if it has one, are the similar models."""
    pyramid = search.pattern.pyramid
    boxes = outline_boxes(search.bank, pyramid.plane, hypotheses, *pyramid.frame.shape).tolist()
    objects = []
    for box, model, rival in zip(boxes, hypotheses["model"].tolist(), hypotheses["rival"].tolist(), strict=True):
        similar = [labels[model], labels[rival - 1]] if rival else [labels[model]]
        objects.append(Unknown(tuple(box), tuple(dict.fromkeys(similar))))
    return tuple(objects)


@kernel
def outline_boxes(bank: ModelBank, plane: Plane, hypotheses: Table, rows: int, columns: int) -> Ints:
    """Return the bounding box of each hypothesis's outline in the raw frame, as rows of x, y, width and height."""
    boxes = np.empty((len(hypotheses), 4), np.int64)
    for number in range(len(hypotheses)):
        hypothesis = hypotheses[number]
        model = bank.models[hypothesis.model]
        left, top, right, bottom = columns - 1, rows - 1, 0, 0
        for point in level_points(bank, model, model.work_level):
            offset = point_offset(point, model, hypothesis.rotation, hypothesis.flipped)
            position = plane_to_frame(plane, hypothesis.position + offset)[0]
            x, y = min(max(round(position.real), 0), columns - 1), min(max(round(position.imag), 0), rows - 1)
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
        box = boxes[number]
        box[0], box[1], box[2], box[3] = left, top, right - left + 1, bottom - top + 1
    return boxes
