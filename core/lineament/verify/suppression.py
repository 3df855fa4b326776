"""Non-maximum suppression by edge ownership.

One edge of the frame supports one part. The best hypothesis owns its edges, and the others must pass without them.
"""

from __future__ import annotations

import numpy as np

from lineament.geometry.plane import Plane
from lineament.geometry.vectors import length
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MAX_POINTS
from lineament.refine.hypotheses import SAME_POSE_PX, Status, pose_distance
from lineament.runtime.arrays import Ints, Row
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH
from lineament.verify.edge_ownership import MatchedEdges, RowRange, edge_tolerance, list_matched_edges, mark_shared
from lineament.verify.evidence import COMPLETE_SHARE, evidence_of
from lineament.verify.hypothesis_table import HypothesisTable
from lineament.verify.suppression_candidates import SAME_POSITION_RADII, extra_material_is_unexplained

MAX_LOST_SHARE = 0.5  # A hypothesis is suppressed when winners own more than this share of its matched points.
CROSSING_SHARE = 0.1  # Parts that merely cross have up to this share of their points in common.
MIN_KEPT_EVIDENCE_SHARE = 0.7  # Past that, a hypothesis must still meet its threshold or keep this share of evidence.

# A rival is a suppressed hypothesis that is about as good as its winner, which makes the detection ambiguous.
RIVAL_MERIT_SHARE = 0.85  # A rival has more than this share of the winner's merit.
TEXTURED_RIVAL_MERIT_SHARE = 0.93  # The share is this when either model is textured.
RIVAL_RMS_MARGIN_PX = 0.1  # A rival's RMS residual is under twice the winner's plus this, in work-level pixels.
DECISIVE_POINTS = 2.5  # A winner that alone explains this many more points has no rival.
DECISIVE_POINTS_PER_MISSING = 12.0  # Its unmatched share adds this multiple, as an occluder's edges match by chance.
TIGHT_EXACT_SHARE = 0.7  # A winner's looseness is the amount by which its exact share falls short of this.
RIM_LOOSENESS = 0.15  # A rim adds this to the looseness.
MERIT_SHARE_PER_LOOSENESS = 0.6  # The share of merit that a rival needs falls by this multiple of the looseness.
DECISIVE_POINTS_PER_LOOSENESS = 100.0  # The decisive number of points rises by this multiple of the looseness.


@kernel
def suppress_non_maxima(bank: ModelBank, plane: Plane, table: HypothesisTable, order: Ints) -> Ints:
    """Return the rows of the accepted hypotheses that win their edges, and mark the others as suppressed.

    `order` lists the rows of the candidates, the best first.
    """
    capacity = VECTOR_WIDTH
    for number in order:
        model = bank.models[table.hypotheses[number].model]
        capacity += len(level_points(bank, model, model.work_level))
    vectors = np.zeros((2, capacity), np.complex64)
    edges = MatchedEdges(vectors[0], vectors[1], np.empty(capacity, np.float32), np.zeros(MAX_POINTS, np.bool_))
    winners = np.empty(len(order), np.int64)
    starts = np.zeros(len(order) + 1, np.int64)  # Each winner's matched edges start at this row.
    count = 0
    for number in order:
        hypothesis = table.hypotheses[number]
        rows = starts[count], list_matched_edges(bank, hypothesis, table.support[number], edges, starts[count])
        edges.shared.fill(False)
        total_lost = max_lost = suppressor = 0
        for k in range(count):
            winner = table.hypotheses[winners[k]]
            lost = _mark_lost_points(bank, edges, hypothesis, rows, winner, (starts[k], starts[k + 1]))
            total_lost += lost
            if lost > max_lost:
                max_lost, suppressor = lost, k
        coincident = _coincident_winner(bank, table, winners[:count], hypothesis)
        if coincident < 0 and _passes_without_lost_points(edges, hypothesis, rows, total_lost):
            winners[count] = number
            starts[count + 1] = rows[1]
            count += 1
        elif hypothesis.status == Status.ACCEPTED:
            hypothesis.status = Status.SUPPRESSED
            if coincident >= 0:
                suppressor = coincident
            winner = table.hypotheses[winners[suppressor]]
            winner_rows = starts[suppressor], starts[suppressor + 1]
            if winner.rival == 0 and _is_rival(bank, edges, hypothesis, rows, max_lost, winner, winner_rows):
                winner.rival = hypothesis.model + 1

    accepted = 0
    for number in winners[:count]:
        hypothesis = table.hypotheses[number]
        if hypothesis.status != Status.ACCEPTED:
            continue
        if hypothesis.extra_area > 0 and extra_material_is_unexplained(table, plane, number):
            hypothesis.status = Status.EXTRA_MATERIAL
        else:
            winners[accepted] = number
            accepted += 1
    return winners[:accepted]


@subroutine
def _mark_lost_points(
    bank: ModelBank, edges: MatchedEdges, hypothesis: Row, rows: RowRange, winner: Row, winner_rows: RowRange
) -> int:
    """Mark the points of a hypothesis whose edges a winner owns, and return how many were not marked before."""
    model, winner_model = bank.models[hypothesis.model], bank.models[winner.model]
    sum_of_radii = model.radius * length(hypothesis.rotation) + winner_model.radius * length(winner.rotation)
    if length(winner.position - hypothesis.position) >= sum_of_radii:
        return 0
    rimmed = hypothesis.rimmed or winner.rimmed
    lost = mark_shared(edges, rows, winner_rows, edge_tolerance(model, winner_model, winner, 1.0, rimmed))
    if hypothesis.sign != winner.sign:
        lost += mark_shared(edges, rows, winner_rows, edge_tolerance(model, winner_model, winner, -1.0, True))
    return lost


@inline
def _coincident_winner(bank: ModelBank, table: HypothesisTable, winners: Ints, hypothesis: Row) -> int:
    """Return the index of a winner at the same position, if it or the hypothesis is soft-edged, or else -1.

    Few edges of a soft-edged hypothesis need to match, so shared edges cannot reveal such a duplicate.
    """
    model = bank.models[hypothesis.model]
    if model.material and hypothesis.visible > COMPLETE_SHARE:
        return -1  # A small complete silhouette may well lie on top of a soft-edged part.
    for k in range(len(winners)):
        winner = table.hypotheses[winners[k]]
        if hypothesis.soft_edged or winner.soft_edged:
            smaller_radius = min(model.radius, bank.models[winner.model].radius)
            if length(winner.position - hypothesis.position) < SAME_POSITION_RADII * smaller_radius:
                return k
    return -1


@inline
def _passes_without_lost_points(edges: MatchedEdges, hypothesis: Row, rows: RowRange, lost: int) -> bool:
    """Return whether a hypothesis keeps enough points and evidence without the `lost` points that are marked."""
    lost_share = lost / max(rows[1] - rows[0], 1)
    information = hypothesis.information
    for k in range(rows[0], rows[1]):
        information -= edges.shared[k - rows[0]] * edges.information[k]
    evidence = evidence_of(hypothesis, information, hypothesis.visible * (1 - lost_share))
    too_weak = evidence < min(hypothesis.threshold, MIN_KEPT_EVIDENCE_SHARE * hypothesis.evidence)
    return bool(lost_share <= MAX_LOST_SHARE and not (too_weak and lost_share > CROSSING_SHARE))


@subroutine
def _is_rival(
    bank: ModelBank, edges: MatchedEdges, hypothesis: Row, rows: RowRange, lost: int, winner: Row, winner_rows: RowRange
) -> bool:
    """Return whether a hypothesis that `lost` points to a winner is another model or pose, and about as good."""
    model, winner_model = bank.models[hypothesis.model], bank.models[winner.model]
    same_pose_px = SAME_POSE_PX * (1 << model.check_level)
    if hypothesis.model == winner.model and pose_distance(model, hypothesis, winner) <= same_pose_px:
        return False
    if not (model.material and winner_model.material):
        return bool(hypothesis.merit > TEXTURED_RIVAL_MERIT_SHARE * winner.merit)
    looseness = max(TIGHT_EXACT_SHARE - winner.exact_share, 0.0) + RIM_LOOSENESS * winner.rimmed
    if hypothesis.merit <= (RIVAL_MERIT_SHARE - MERIT_SHARE_PER_LOOSENESS * looseness) * winner.merit:
        return False
    edges.shared.fill(False)
    shared = mark_shared(edges, winner_rows, rows, edge_tolerance(winner_model, model, hypothesis, 1.0, False))
    only_winner = winner_rows[1] - winner_rows[0] - shared
    only_hypothesis = (rows[1] - rows[0] - lost) * model.spacing / winner_model.spacing
    decisive = (
        DECISIVE_POINTS + DECISIVE_POINTS_PER_MISSING * (1 - winner.visible) + DECISIVE_POINTS_PER_LOOSENESS * looseness
    )
    return bool(
        only_winner - only_hypothesis < decisive and hypothesis.spread < 2 * winner.spread + RIVAL_RMS_MARGIN_PX
    )
