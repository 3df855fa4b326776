"""Implements `--method huet`: groups the contours into objects, and runs the three levels on each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.objects import find_chains, group_objects, select_objects
from lineament.extract.segments import polygonise
from lineament.model.contours import frame_levels
from lineament.propose.huet.graph import nearest_graphs
from lineament.propose.huet.hierarchy import MIN_SEGMENTS, Hierarchy, Recognition
from lineament.propose.huet.histograms import histogram_roots, histograms
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Table
from lineament.verify.footprints import points_outside_footprints
from lineament.verify.search import Search

FAILURE_BUDGET = 4  # The verification of one object's proposals stops after this many failures in a row.
MAX_SPAN_FACTOR = 3.0  # An object's contours span at most this multiple of the largest model's diameter.
MAX_CHAINS = 2000  # One round uses at most this many chains, the strongest first.


class Round(NamedTuple):
    """The settings of one round, which groups the residual contours and queries the library for each object."""

    gap_px: float  # Chains this near each other, in pixels of the level, belong to one object.
    slack: float  # An object's size may differ from a model's by this share.
    kept_by_histograms: int  # Level 1 passes this many models on.
    kept_by_hausdorff: int  # Level 2 passes this many models on.


ROUNDS = [
    Round(0, 0.02, 16, 6),  # This keeps enough models for a family of look-alikes.
    # These rounds find parts that consist of several separate contours.
    *(Round(gap_px, 0.02, 12, 3) for gap_px in (4, 6, 8, 11, 15, 20, 28, 40)),
    Round(0, 0.03, 48, 12),
    Round(0, 0.12, 16, 3),
    Round(0, 1.5, 12, 2),  # This finds parts that touch, or that the border cuts.
    Round(0, 1.5, 12, 2),  # The repeat finds parts in the contours that the previous round left.
]


def propose_by_hierarchy(search: Search, hierarchy: Hierarchy) -> None:
    """Run all rounds on each pyramid level on which some model is matched, the coarsest first."""
    for level, among in frame_levels(search.bank.models, hierarchy.live):
        queried: set[tuple[object, ...]] = set()
        for settings in ROUNDS:
            if search.out_of_time():
                return
            _run_round(search, hierarchy, level, among, settings, queried)


def _run_round(
    search: Search, hierarchy: Hierarchy, level: int, among: Flags, settings: Round, queried: set[tuple[object, ...]]
) -> None:
    """Run the three levels on each object, the longest first, and verify the poses.

    `queried` records the objects and settings of earlier rounds, so that no query is repeated.
    """
    contours, models = search.pattern.contours(level), search.bank.models
    search.timer.lap("contours", 0 if queried else len(contours.points))
    max_span = MAX_SPAN_FACTOR * 2 * float((models["radius"] * models["max_scale"])[among].max())
    chains = find_chains(
        search.pattern, contours, points_outside_footprints(search, contours), max_span, max_chains=MAX_CHAINS
    )
    search.complete &= len(chains) < MAX_CHAINS
    objects = group_objects(contours, chains, float(settings.gap_px))
    outlines, new_objects = objects.table["outline"], []
    for number in np.argsort(-outlines).tolist():
        if (key := (objects.table[number].tobytes(), *settings[1:])) not in queried:
            queried.add(key)
            new_objects.append(number)
    new_chains, max_size_px = select_objects(objects, new_objects), hierarchy.max_sizes[among].max()
    graphs = nearest_graphs(polygonise(contours.points, new_chains, len(new_objects), max_size_px))
    roots = histogram_roots(histograms(graphs))
    search.timer.lap("objects", len(new_objects))
    for number in np.flatnonzero(np.diff(graphs.lines.starts) >= MIN_SEGMENTS).tolist():
        if search.out_of_time():
            return
        same_size = among & hierarchy.models_of_similar_size(graphs.lines, number, settings.slack)
        shortlist = hierarchy.rank_by_histogram(roots[number], same_size, settings.kept_by_histograms)
        search.timer.lap("histograms", len(shortlist.models))
        if len(shortlist.models):
            query = graphs.pattern(number)
            shortlist = hierarchy.rank_by_hausdorff(query, shortlist, settings.kept_by_hausdorff)
            search.timer.lap("hausdorff", len(shortlist.models))
            proposals = proposals_of(hierarchy.match_and_align(query, shortlist))
            search.timer.lap("matching", len(proposals))
            search.verify(proposals, FAILURE_BUDGET)


def proposals_of(recognitions: list[Recognition]) -> Table:
    """Return a proposal for each pose of each recognition."""
    rows = [
        (recognition.model, recognition.flipped, *pose) for recognition in recognitions for pose in recognition.poses
    ]
    proposals = np.zeros(len(rows), PROPOSAL)
    proposals[["model", "flipped", "position", "rotation", "votes"]] = rows or 0
    return proposals
