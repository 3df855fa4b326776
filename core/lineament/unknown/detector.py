"""The part-sized objects that no detection explains, and the models that they resemble."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lineament.extract.contours import Contours
from lineament.extract.objects import Objects, find_chains, group_objects, select_objects
from lineament.extract.segments import polygonise
from lineament.model.contours import frame_levels
from lineament.propose.huet.graph import Graphs, nearest_graphs
from lineament.propose.huet.hierarchy import MIN_SEGMENTS, Hierarchy, Shortlist
from lineament.propose.huet.histograms import histograms, roots_of
from lineament.propose.huet.method import FAILURE_BUDGET, proposals_of
from lineament.records import Box, Unknown
from lineament.verify.footprints import points_outside_footprints
from lineament.verify.residual_contours import tiles_near
from lineament.verify.search import Search, searched_models

SMALLEST, LARGEST = 0.35, 5.0  # an object's span, in those of the smallest and of the largest model
HEAP = 2.5  # in the latter: a larger object is a heap, which resembles nothing
GAP_PX = 6.0  # of the level: pieces this near each other are one object
MIN_OUTLINE, MIN_STRETCH = 1.3, 0.4  # of an object's span: all of its contours, and the longest
MAX_PULL = 0.7  # the length of its mean normal; half a circle has 0.64, and a lone straight edge 1
SURE_GRADIENT = 15.0  # grey levels a pixel: an object with so strong an edge is no scratch
CLEAR_SPAN_PX = 32  # of the level
BUSY_POINTS = 25_000  # of contour: a frame with more is read one level coarser
MAX_UNKNOWN = 32  # that are reported, the largest first
MAX_ASKED = 8  # of them in one frame; the others wait for the next
SIMILAR, POOL = 3, 16  # models that are named, and that are compared in full
CLOSE, CLOSE_SIZE = 0.82, 0.015  # a model with this coefficient and within this share of the size is matched
MOVED, RESIZED = 0.5, 0.1  # of its span: an object that changed less since the last frame is the same one


class UnknownObjectDetector:
    """Finds the unknown objects in frames, for one set of models."""

    def __init__(self, catalogue: Hierarchy, labels: Sequence[str]) -> None:
        self._catalogue, self._labels = catalogue, labels
        models = catalogue.bank.models[["radius", "min_scale", "max_scale"]][catalogue.live]
        self._smallest = SMALLEST * 2 * float((models["radius"] * models["min_scale"]).min(initial=math.inf))
        self._largest = LARGEST * 2 * float((models["radius"] * models["max_scale"]).max(initial=0))
        self._heap = HEAP / LARGEST * self._largest
        self._level = min((level for level, _ in frame_levels(catalogue.bank.models, catalogue.live)), default=None)

    def find(self, search: Search, known: Sequence[Unknown]) -> tuple[Unknown, ...]:
        """Return the unexplained objects. `known` are those of the last frame, whose similar models are reused.

        Under the default method, a model that closely resembles an object is also proposed for it.
        """
        propose = search.options.method == "auto"
        if self._level is None or search.out_of_time():
            return ()
        traced = [level for level in search.pattern.traced if level >= self._level]
        contours = search.pattern.contours(min(traced, default=self._level))
        if len(contours.points) > BUSY_POINTS and contours.level + 1 in traced:
            contours = search.pattern.contours(contours.level + 1)
        objects, boxes = self._objects(search, contours)
        if (
            contours.level > self._level
            and contours.level - 1 not in traced
            and _any_unclear(objects, boxes, contours.level)
        ):
            contours = search.pattern.contours(
                contours.level - 1,
                tiles_near(search.pattern.pyramid, contours, points_outside_footprints(search, contours)),
            )
            objects, boxes = self._objects(search, contours)
        similar = {number: _recalled(box, known) for number, box in boxes.items()}
        nameless = [number for number, box in boxes.items() if not similar[number] and max(box[2:]) <= self._heap]
        fresh = sorted(nameless[:MAX_ASKED])
        if fresh:
            tried = len(search.hypotheses)
            similar.update(zip(fresh, self._ask(search, contours, objects, fresh, propose), strict=True))
            if len(search.hypotheses) > tried:  # some may now be explained
                named = [Unknown(boxes[number], names) for number, names in similar.items()]
                boxes = self._objects(search, contours)[1]
                similar = {number: _recalled(box, named) for number, box in boxes.items()}
        search.timer.lap("unknown", len(boxes))
        return tuple(Unknown(box, similar[number]) for number, box in boxes.items())

    def _objects(self, search: Search, contours: Contours) -> tuple[Objects, dict[int, Box]]:
        """All leftover groups, and the boxes of those that are objects."""
        free = points_outside_footprints(search, contours)
        objects = group_objects(
            contours, find_chains(search.pattern, contours, free, self._largest, solid=True), GAP_PX
        )
        boxes = []
        for number, (box, outline, longest, pull) in enumerate(objects.table.tolist()):
            left, top, right, bottom = map(round, box.tolist())
            span = max(right - left, bottom - top)
            solid = outline >= MIN_OUTLINE * span and longest >= MIN_STRETCH * min(span, self._smallest / SMALLEST)
            if span >= self._smallest and solid and abs(pull) <= MAX_PULL * outline:
                boxes.append((-span, number, (left, top, right - left + 1, bottom - top + 1)))
        kept: dict[int, Box] = {}
        for _, number, box in sorted(boxes)[:MAX_UNKNOWN]:
            if not any(_contains(larger, box) for larger in kept.values()):
                kept[number] = box
        return objects, kept

    def _ask(
        self, search: Search, contours: Contours, objects: Objects, numbers: list[int], propose: bool
    ) -> list[tuple[str, ...]]:
        catalogue = self._catalogue
        answers: list[tuple[str, ...]] = []
        graphs = nearest_graphs(polygonise(contours.points, select_objects(objects, numbers), len(numbers)))
        for place, roots in enumerate(roots_of(histograms(graphs))):
            if graphs.lines.starts[place + 1] - graphs.lines.starts[place] < MIN_SEGMENTS:
                answers.append(())
                continue
            shortlist = catalogue.rank(roots, catalogue.live, SIMILAR, POOL)
            models, close = shortlist.models.tolist(), []
            answers.append(tuple(dict.fromkeys(self._labels[model] for model in models)))
            for likely, (model, score) in enumerate(zip(models, shortlist.scores.tolist(), strict=True)):
                if propose and score >= CLOSE and catalogue.of_size(graphs.lines, place, CLOSE_SIZE, model):
                    close.append(likely)
            if close:
                self._match(search, graphs.pattern(place), shortlist.taken(np.array(close)))
        return answers

    def _match(self, search: Search, query: Graphs, close: Shortlist) -> None:
        search.timer.lap("unknown")
        close = close.taken(searched_models(self._catalogue.live, search)[close.models])
        if len(close.models) and not search.out_of_time():
            recognitions = self._catalogue.recognise(query, self._catalogue.narrow(query, close, 1))
            search.timer.lap("matching", 1)
            search.verify(proposals_of(recognitions), 1, FAILURE_BUDGET)


def _any_unclear(objects: Objects, boxes: dict[int, Box], level: int) -> bool:
    """Whether an object is too small to make out on a level, or so faint that it may be crossing scratches."""
    if any(max(box[2:]) < CLEAR_SPAN_PX << level for box in boxes.values()):
        return True
    stretches = objects.chains
    return not set(boxes) <= set(stretches["pattern"][stretches["strength"] > SURE_GRADIENT].tolist())


def _contains(outer: Box, inner: Box) -> bool:
    return all(outer[k] <= inner[k] and inner[k] + inner[k + 2] <= outer[k] + outer[k + 2] for k in (0, 1))


def _recalled(box: Box, known: Sequence[Unknown]) -> tuple[str, ...]:
    """What was said of the same object before, if anything."""
    span = max(box[2:])
    for other in known:
        if math.dist(box[:2], other.box[:2]) < MOVED * span and math.dist(box[2:], other.box[2:]) < RESIZED * span:
            return other.similar
    return ()
