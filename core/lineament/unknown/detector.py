"""Finds the unknown objects on a suitable level, and names the models that each resembles by Huet's histograms."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import starmap

import numpy as np

from lineament.extract.contours import Contours
from lineament.extract.objects import Objects, select_objects
from lineament.extract.segments import polygonise
from lineament.model.contours import frame_levels
from lineament.propose.huet.graph import Graphs, nearest_graphs
from lineament.propose.huet.hierarchy import MIN_SEGMENTS, Hierarchy, Shortlist
from lineament.propose.huet.histograms import histogram_roots, histograms
from lineament.propose.huet.method import FAILURE_BUDGET, proposals_of
from lineament.records import Box, Unknown
from lineament.unknown.grouping import Candidate, SpanLimits, find_candidates, outermost
from lineament.verify.footprints import points_outside_footprints
from lineament.verify.residual_contours import tiles_near
from lineament.verify.search import Search

MIN_CLEAR_SPAN_PX = 32  # An object with a smaller span on the level is looked at again on a finer one.
MAX_CONTOUR_POINTS = 25_000  # A frame with more contour points is read one level coarser.
LARGE_OBJECT_LEVEL = 2  # Large objects are also looked for on this level, when the library needs level 0.
MAX_QUERIES = 8  # At most this many objects in a frame are compared with the library. The others wait for the next.
SIMILAR_MODELS = 3  # This many similar models are named for an object.
COMPARED_MODELS = 16  # This many models, the nearest in the eigenmodes, have their full histograms compared.
CLOSE_COEFFICIENT = 0.82  # A model with this Bhattacharyya coefficient is proposed for the object, if its size agrees.
CLOSE_SIZE_SHARE = 0.015  # The sizes agree when they differ by no more than this share.
MIN_COVERED_SHARE = 0.25  # An object is already reported when a box covers this share of its own.
MAX_MOVE_SHARE = 0.5  # An object is the same as in the last frame only if it moved by less than this share of its span.
MAX_RESIZE_SHARE = 0.1  # Its box must also have changed in size by less than this share of its span.


class UnknownObjectDetector:
    """Finds the unknown objects in frames, for one set of models."""

    def __init__(self, hierarchy: Hierarchy, labels: Sequence[str]) -> None:
        self._hierarchy = hierarchy
        self._labels = labels
        self._limits = SpanLimits.of(hierarchy.bank.models[["radius", "min_scale", "max_scale"]][hierarchy.live])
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
        candidates = find_candidates(search, contours, self._limits)
        has_untraced_finer_level = contours.level > self._finest_level and contours.level - 1 not in traced
        if has_untraced_finer_level and any(each.is_faint or _is_small(each) for each in candidates):
            tiles = tiles_near(pattern.pyramid, contours, points_outside_footprints(search, contours))
            contours = pattern.contours(contours.level - 1, tiles)
            candidates = find_candidates(search, contours, self._limits)
        candidates = self._with_large_objects(search, contours.level, candidates)

        similar = {each.box: _earlier_similar_models(each.box, earlier) for each in candidates}
        queried = [each for each in candidates if not similar[each.box] and each.span <= self._limits.min_pile]
        hypotheses_before = len(search.hypotheses)
        for group in _split_by_source(queried[:MAX_QUERIES]):
            names = self._query_library(search, group[0].contours, group[0].objects, [each.number for each in group])
            similar.update(zip((each.box for each in group), names, strict=True))
        unknown = tuple(starmap(Unknown, similar.items()))
        if len(search.hypotheses) > hypotheses_before:  # Some objects may now be explained.
            search.suppress_non_maxima()
            candidates = find_candidates(search, contours, self._limits)
            candidates = self._with_large_objects(search, contours.level, candidates)
            unknown = tuple(Unknown(each.box, _earlier_similar_models(each.box, unknown)) for each in candidates)
        search.timer.lap("unknown", len(unknown))
        return unknown

    def _with_large_objects(self, search: Search, level: int, candidates: list[Candidate]) -> list[Candidate]:
        """Add the large objects that are too soft-edged to show on level 0, which small models need."""
        if level > 0 or self._limits.largest_model < MIN_CLEAR_SPAN_PX << LARGE_OBJECT_LEVEL:
            return candidates
        missed = [
            each
            for each in find_candidates(search, search.pattern.contours(LARGE_OBJECT_LEVEL), self._limits)
            if not (
                each.is_faint or _is_small(each) or any(_covers_much_of(other.box, each.box) for other in candidates)
            )
        ]
        return outermost(candidates + missed)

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
            search.verify(proposals_of(recognitions), FAILURE_BUDGET)


def _is_small(candidate: Candidate) -> bool:
    """Return whether an object is too small to make out on its level."""
    return candidate.span < MIN_CLEAR_SPAN_PX << candidate.contours.level


def _covers_much_of(box: Box, whole: Box) -> bool:
    """Return whether a box covers a good share of another."""
    width, height = (min(box[k] + box[k + 2], whole[k] + whole[k + 2]) - max(box[k], whole[k]) for k in (0, 1))
    return max(width, 0) * max(height, 0) > MIN_COVERED_SHARE * whole[2] * whole[3]


def _split_by_source(candidates: list[Candidate]) -> list[list[Candidate]]:
    """Split the candidates into lists that share their `objects`, each in the order of its rows."""
    groups = defaultdict(list)
    for candidate in sorted(candidates, key=lambda each: each.number):
        groups[id(candidate.objects)].append(candidate)
    return list(groups.values())


def _earlier_similar_models(box: Box, earlier: Sequence[Unknown]) -> tuple[str, ...]:
    """Return the similar models of an earlier object with about the same box, if there is one."""
    span = max(box[2:])
    for other in earlier:
        moved, resized = math.dist(box[:2], other.box[:2]), math.dist(box[2:], other.box[2:])
        if moved < MAX_MOVE_SHARE * span and resized < MAX_RESIZE_SHARE * span:
            return other.similar
    return ()
