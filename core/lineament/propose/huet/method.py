"""`--method huet`: group the contours into objects, and run the three levels on each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineament.extract.objects import find_stretches, group_objects, only
from lineament.extract.segments import polygonise
from lineament.model.contours import frame_levels
from lineament.propose.huet.graph import nearest_graphs
from lineament.propose.huet.hierarchy import LEAST_SEGMENTS, Catalogue, Recognition
from lineament.propose.huet.histograms import histograms, roots_of
from lineament.refine.hypotheses import PROPOSAL
from lineament.runtime.arrays import Flags, Table
from lineament.verify.footprints import leftovers
from lineament.verify.search import Search, searched

PATIENCE = 4  # failures in a row among one object's poses
LARGEST_OBJECT = 3.0  # times the span of the largest model
MOST_STRETCHES = 2000  # of contour, in one round; the most marked are kept


class Round(NamedTuple):
    gap_px: float  # of the level: contours this near each other are one object
    slack: float  # the share by which an object's size may differ from a model's
    after_histograms: int  # models that level 1 passes on,
    after_hausdorff: int  # and level 2


ROUNDS = [
    Round(0, 0.02, 16, 6),  # enough for a family of look-alikes
    *(Round(gap, 0.02, 12, 3) for gap in (4, 6, 8, 11, 15, 20, 28, 40)),  # parts that are made of several pieces
    Round(0, 0.03, 48, 12),
    Round(0, 0.12, 16, 3),
    Round(0, 1.5, 12, 2),  # parts that touch, or are cut by the border
    Round(0, 1.5, 12, 2),  # and what is left of those
]


def propose_by_hierarchy(search: Search, catalogue: Catalogue) -> None:
    for level, among in frame_levels(search.bank.models, searched(catalogue.live, search)):
        asked: set[tuple[object, ...]] = set()
        for plan in ROUNDS:
            if search.out_of_time():
                return
            _run_round(search, catalogue, level, among, plan, asked)


def _run_round(
    search: Search, catalogue: Catalogue, level: int, among: Flags, plan: Round, asked: set[tuple[object, ...]]
) -> None:
    contours, models = search.pattern.contours(level), search.bank.models
    search.clock.lap("contours", 0 if asked else len(contours.points))
    largest = LARGEST_OBJECT * 2 * float((models["radius"] * models["most_scale"])[among].max())
    stretches = find_stretches(search.pattern, contours, leftovers(search, contours), largest, most=MOST_STRETCHES)
    search.complete &= len(stretches) < MOST_STRETCHES
    objects = group_objects(contours, stretches, float(plan.gap_px))
    outlines, fresh = objects.table["outline"], []
    for number in np.argsort(-outlines).tolist():
        if (key := (objects.table[number].tobytes(), *plan[1:])) not in asked:
            asked.add(key)
            fresh.append(number)
    graphs = nearest_graphs(
        polygonise(contours.points, only(objects, fresh), len(fresh), catalogue.most_sizes[among].max())
    )
    roots = roots_of(histograms(graphs))
    search.clock.lap("objects", len(fresh))
    for number in np.flatnonzero(np.diff(graphs.lines.starts) >= LEAST_SEGMENTS).tolist():
        if search.out_of_time():
            return
        fitting = among & catalogue.of_size(graphs.lines, number, plan.slack)
        shortlist = catalogue.rank(roots[number], fitting, plan.after_histograms)
        search.clock.lap("histograms", len(shortlist.models))
        if len(shortlist.models):
            query = graphs.pattern(number)
            shortlist = catalogue.narrow(query, shortlist, plan.after_hausdorff)
            search.clock.lap("hausdorff", len(shortlist.models))
            proposals = proposals_of(catalogue.recognise(query, shortlist))
            search.clock.lap("matching", len(proposals))
            search.verify(proposals, 1, PATIENCE)


def proposals_of(recognitions: list[Recognition]) -> Table:
    rows = [(one.model, one.flipped, *pose) for one in recognitions for pose in one.poses]
    proposals = np.zeros(len(rows), PROPOSAL)
    proposals[["model", "flipped", "at", "turn", "votes"]] = rows or 0
    return proposals
