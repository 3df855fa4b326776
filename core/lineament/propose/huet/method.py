"""`--method huet`: group the contours into objects, and run the three levels on each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.objects import find_chains, group_objects, select_objects
from lineament.extract.segments import polygonise
from lineament.model.contours import frame_levels
from lineament.propose.huet.graph import nearest_graphs
from lineament.propose.huet.hierarchy import MIN_SEGMENTS, Hierarchy, Recognition
from lineament.propose.huet.histograms import histograms, roots_of
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Table
from lineament.verify.footprints import points_outside_footprints
from lineament.verify.search import Search, searched_models

FAILURE_BUDGET = 4  # failures in a row among one object's poses
LARGEST_OBJECT = 3.0  # times the span of the largest model
MAX_CHAINS = 2000  # of contour, in one round; the most marked are kept


class Round(NamedTuple):
    gap_px: float  # of the level: contours this near each other are one object
    slack: float  # the share by which an object's size may differ from a model's
    after_histograms: int  # models that level 1 passes on,
    after_hausdorff: int  # and level 2


ROUNDS = [
    Round(0, 0.02, 16, 6),  # enough for a family of look-alikes
    *(
        Round(residual, 0.02, 12, 3) for residual in (4, 6, 8, 11, 15, 20, 28, 40)
    ),  # parts that are made of several pieces
    Round(0, 0.03, 48, 12),
    Round(0, 0.12, 16, 3),
    Round(0, 1.5, 12, 2),  # parts that touch, or are cut by the border
    Round(0, 1.5, 12, 2),  # and what is left of those
]


def propose_by_hierarchy(search: Search, hierarchy: Hierarchy) -> None:
    for level, among in frame_levels(search.bank.models, searched_models(hierarchy.live, search)):
        asked: set[tuple[object, ...]] = set()
        for plan in ROUNDS:
            if search.out_of_time():
                return
            _run_round(search, hierarchy, level, among, plan, asked)


def _run_round(
    search: Search, hierarchy: Hierarchy, level: int, among: Flags, plan: Round, asked: set[tuple[object, ...]]
) -> None:
    contours, models = search.pattern.contours(level), search.bank.models
    search.timer.lap("contours", 0 if asked else len(contours.points))
    largest = LARGEST_OBJECT * 2 * float((models["radius"] * models["max_scale"])[among].max())
    chains = find_chains(
        search.pattern, contours, points_outside_footprints(search, contours), largest, most=MAX_CHAINS
    )
    search.complete &= len(chains) < MAX_CHAINS
    objects = group_objects(contours, chains, float(plan.gap_px))
    outlines, fresh = objects.table["outline"], []
    for number in np.argsort(-outlines).tolist():
        if (key := (objects.table[number].tobytes(), *plan[1:])) not in asked:
            asked.add(key)
            fresh.append(number)
    graphs = nearest_graphs(
        polygonise(contours.points, select_objects(objects, fresh), len(fresh), hierarchy.most_sizes[among].max())
    )
    roots = roots_of(histograms(graphs))
    search.timer.lap("objects", len(fresh))
    for number in np.flatnonzero(np.diff(graphs.lines.starts) >= MIN_SEGMENTS).tolist():
        if search.out_of_time():
            return
        fitting = among & hierarchy.of_size(graphs.lines, number, plan.slack)
        shortlist = hierarchy.rank(roots[number], fitting, plan.after_histograms)
        search.timer.lap("histograms", len(shortlist.models))
        if len(shortlist.models):
            query = graphs.pattern(number)
            shortlist = hierarchy.narrow(query, shortlist, plan.after_hausdorff)
            search.timer.lap("hausdorff", len(shortlist.models))
            proposals = proposals_of(hierarchy.recognise(query, shortlist))
            search.timer.lap("matching", len(proposals))
            search.verify(proposals, 1, FAILURE_BUDGET)


def proposals_of(recognitions: list[Recognition]) -> Table:
    rows = [(one.model, one.flipped, *pose) for one in recognitions for pose in one.poses]
    proposals = np.zeros(len(rows), PROPOSAL)
    proposals[["model", "flipped", "position", "rotation", "votes"]] = rows or 0
    return proposals
