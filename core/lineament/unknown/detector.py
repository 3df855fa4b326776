"""Groups the residual contours into unknown objects, and names the models that each resembles by Huet's histograms."""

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
from lineament.propose.huet.histograms import histogram_roots, histograms
from lineament.propose.huet.method import FAILURE_BUDGET, proposals_of
from lineament.records import Box, Unknown
from lineament.verify.footprints import points_outside_footprints
from lineament.verify.residual_contours import tiles_near
from lineament.verify.search import Search

MIN_SPAN_FACTOR = 0.35  # An object spans at least this times the smallest model's diameter.
MAX_SPAN_FACTOR = 5.0  # An object's contours span at most this times the largest model's diameter.
PILE_SPAN_FACTOR = 2.5  # An object over this times the largest model's diameter is a pile, which resembles no model.
GROUPING_GAP_PX = 6.0  # Chains this near each other, in pixels of the level, belong to one object.
MIN_OUTLINE_FACTOR = 1.3  # An object's contours together are at least this times as long as its span.
MIN_CHAIN_SHARE = 0.4  # Its longest chain is at least this share of its span, or of the smallest model's if less.
MAX_MEAN_NORMAL = 0.7  # An object's mean normal is no longer. Half a circle has 0.64, and a lone straight edge has 1.
STRONG_GRADIENT = 15.0  # An object with an edge of this many grey levels per pixel is no scratch.
MIN_CLEAR_SPAN_PX = 32  # An object with a smaller span on the level is looked at again on a finer one.
MAX_CONTOUR_POINTS = 25_000  # A frame with more contour points is read one level coarser.
MAX_UNKNOWN = 32  # At most this many objects are reported, the largest first.
MAX_QUERIES = 8  # At most this many objects in a frame are compared with the library. The others wait for the next.
SIMILAR_MODELS = 3  # This many similar models are named for an object.
COMPARED_MODELS = 16  # This many models, the nearest in the eigenmodes, have their full histograms compared.
CLOSE_COEFFICIENT = 0.82  # A model with this Bhattacharyya coefficient is proposed for the object, if its size agrees.
CLOSE_SIZE_SHARE = 0.015  # The sizes agree when they differ by no more than this share.
MAX_MOVE_SHARE = 0.5  # An object is the same as in the last frame only if it moved by less than this share of its span.
MAX_RESIZE_SHARE = 0.1  # Its box must also have changed in size by less than this share of its span.


class UnknownObjectDetector:
    """Finds the unknown objects in frames, for one set of models."""

    def __init__(self, hierarchy: Hierarchy, labels: Sequence[str]) -> None:
        self._hierarchy = hierarchy
        self._labels = labels
        models = hierarchy.bank.models[["radius", "min_scale", "max_scale"]][hierarchy.live]
        self._min_span = MIN_SPAN_FACTOR * 2 * float((models["radius"] * models["min_scale"]).min(initial=math.inf))
        self._max_span = MAX_SPAN_FACTOR * 2 * float((models["radius"] * models["max_scale"]).max(initial=0))
        self._pile_span = PILE_SPAN_FACTOR / MAX_SPAN_FACTOR * self._max_span
        levels = frame_levels(hierarchy.bank.models, hierarchy.live)
        self._finest_level = min((level for level, _ in levels), default=None)

    def find(self, search: Search, earlier: Sequence[Unknown]) -> tuple[Unknown, ...]:
        """Return the unexplained objects. `earlier` are those of the last frame, whose similar models are reused.

        Under the default method, a model that closely resembles an object is also proposed for it.
        """
        if self._finest_level is None or search.out_of_time():
            return ()
        pattern = search.pattern
        traced = [level for level in pattern.traced if level >= self._finest_level]
        contours = pattern.contours(min(traced, default=self._finest_level))
        if len(contours.points) > MAX_CONTOUR_POINTS and contours.level + 1 in traced:
            contours = pattern.contours(contours.level + 1)
        objects, boxes = self._find_objects(search, contours)
        has_untraced_finer_level = contours.level > self._finest_level and contours.level - 1 not in traced
        if has_untraced_finer_level and _any_unclear(objects, boxes, contours.level):
            tiles = tiles_near(pattern.pyramid, contours, points_outside_footprints(search, contours))
            contours = pattern.contours(contours.level - 1, tiles)
            objects, boxes = self._find_objects(search, contours)
        similar = {number: _earlier_similar_models(box, earlier) for number, box in boxes.items()}
        unnamed = [number for number, box in boxes.items() if not similar[number] and max(box[2:]) <= self._pile_span]
        queried = sorted(unnamed[:MAX_QUERIES])
        if queried:
            hypotheses_before = len(search.hypotheses)
            similar.update(zip(queried, self._query_library(search, contours, objects, queried), strict=True))
            if len(search.hypotheses) > hypotheses_before:  # Some objects may now be explained.
                named = [Unknown(boxes[number], names) for number, names in similar.items()]
                _, boxes = self._find_objects(search, contours)
                similar = {number: _earlier_similar_models(box, named) for number, box in boxes.items()}
        search.timer.lap("unknown", len(boxes))
        return tuple(Unknown(box, similar[number]) for number, box in boxes.items())

    def _find_objects(self, search: Search, contours: Contours) -> tuple[Objects, dict[int, Box]]:
        """Return all groups of residual contours, and the boxes of those that look like objects, by their numbers."""
        residual = points_outside_footprints(search, contours)
        chains = find_chains(search.pattern, contours, residual, self._max_span, solid=True)
        objects = group_objects(contours, chains, GROUPING_GAP_PX)
        smallest_model_span = self._min_span / MIN_SPAN_FACTOR
        boxes = []
        for number, (bounds, outline_length, longest_chain, normal_sum) in enumerate(objects.table.tolist()):
            left, top, right, bottom = map(round, bounds.tolist())
            span = max(right - left, bottom - top)
            if (
                span >= self._min_span
                and outline_length >= MIN_OUTLINE_FACTOR * span
                and longest_chain >= MIN_CHAIN_SHARE * min(span, smallest_model_span)
                and abs(normal_sum) <= MAX_MEAN_NORMAL * outline_length
            ):
                boxes.append((-span, number, (left, top, right - left + 1, bottom - top + 1)))
        kept: dict[int, Box] = {}
        for _, number, box in sorted(boxes)[:MAX_UNKNOWN]:
            if not any(_contains(larger, box) for larger in kept.values()):
                kept[number] = box
        return objects, kept

    def _query_library(
        self, search: Search, contours: Contours, objects: Objects, numbers: list[int]
    ) -> list[tuple[str, ...]]:
        """Return the names of the models that each object resembles. The default method also verifies close ones."""
        hierarchy = self._hierarchy
        names: list[tuple[str, ...]] = []
        graphs = nearest_graphs(polygonise(contours.points, select_objects(objects, numbers), len(numbers)))
        for query, roots in enumerate(histogram_roots(histograms(graphs))):
            if graphs.lines.starts[query + 1] - graphs.lines.starts[query] < MIN_SEGMENTS:
                names.append(())
                continue
            shortlist = hierarchy.rank_by_histogram(roots, hierarchy.live, SIMILAR_MODELS, COMPARED_MODELS)
            models = shortlist.models.tolist()
            names.append(tuple(dict.fromkeys(self._labels[model] for model in models)))
            if search.options.method != "auto":
                continue
            close = [
                rank
                for rank, (model, score) in enumerate(zip(models, shortlist.scores.tolist(), strict=True))
                if score >= CLOSE_COEFFICIENT
                and hierarchy.models_of_similar_size(graphs.lines, query, CLOSE_SIZE_SHARE, model)
            ]
            if close:
                self._verify_best(search, graphs.pattern(query), shortlist.subset(np.array(close)))
        return names

    def _verify_best(self, search: Search, query: Graphs, close: Shortlist) -> None:
        """Match an object with the best of the close models, and verify the poses."""
        search.timer.lap("unknown")
        if not search.out_of_time():
            recognitions = self._hierarchy.match_and_align(query, self._hierarchy.rank_by_hausdorff(query, close, 1))
            search.timer.lap("matching", 1)
            search.verify(proposals_of(recognitions), 1, FAILURE_BUDGET)


def _any_unclear(objects: Objects, boxes: dict[int, Box], level: int) -> bool:
    """Return whether an object is too small to make out on a level, or so faint that it may be crossing scratches."""
    if any(max(box[2:]) < MIN_CLEAR_SPAN_PX << level for box in boxes.values()):
        return True
    chains = objects.chains
    with_strong_edge = set(chains["pattern"][chains["strength"] > STRONG_GRADIENT].tolist())
    return not set(boxes) <= with_strong_edge


def _contains(outer: Box, inner: Box) -> bool:
    return all(outer[k] <= inner[k] and inner[k] + inner[k + 2] <= outer[k] + outer[k + 2] for k in (0, 1))


def _earlier_similar_models(box: Box, earlier: Sequence[Unknown]) -> tuple[str, ...]:
    """Return the similar models of an earlier object with about the same box, if there is one."""
    span = max(box[2:])
    for other in earlier:
        moved, resized = math.dist(box[:2], other.box[:2]), math.dist(box[2:], other.box[2:])
        if moved < MAX_MOVE_SHARE * span and resized < MAX_RESIZE_SHARE * span:
            return other.similar
    return ()
