"""Non-maximum suppression by edge ownership: one edge of the frame supports one part, and the best hypothesis wins it.

Each winner is then scored once more, with what its neighbours say about its edges and its missing outline.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineament.geometry.neighbours import pairs_within
from lineament.geometry.vectors import clamp, length, scaled, unit
from lineament.model.bank import (
    ModelBank,
    level_points,
    load_points,
    offset_in_cells,
    point_normal,
    point_offset,
    thumbnail_grid,
)
from lineament.model.model import BACKGROUND_THUMBNAIL, MAX_POINTS
from lineament.refine.hypotheses import SAME_POSE_PX, Status, pose_distance
from lineament.refine.scratch import Scratch
from lineament.runtime.arrays import Flags, Floats, Grey, Ints, Row
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_max, vector_sum, where
from lineament.runtime.simd_memory import gather, load
from lineament.verify.edge_ownership import MatchedEdges, RowRange, edge_tolerance, list_matched_edges, mark_shared
from lineament.verify.hypothesis_table import HypothesisTable
from lineament.verify.scorer import score_hypothesis, status_by_confidence
from lineament.verify.verifier import Verifier

MIN_CANDIDATE_LOG_ODDS = -5.0  # No neighbour can raise lower log-odds enough, so such a hypothesis is left out.
# Of two hypotheses on the same edges, the one that explains more of them is the likelier.
LOG_ODDS_PER_LOG_MERIT = 30.0  # A rank is the log-odds plus this multiple of the logarithm of the merit.
AMBIGUITY_MARGIN = 3.0  # A winner is ambiguous when its lead over another model or pose is under these log-odds.
MAX_LOST_SHARE = 0.5  # A hypothesis is suppressed when winners own more than this share of its matched points.
SAME_POSITION_RADII = 0.4  # Two hypotheses are at the same position when their centres are within this many radii.
# Another hypothesis of a winner's model within this many radii of its pose has matched its shadow or side wall.
SHADOW_RADII = 0.15
NEIGHBOUR_REACH_PX = 1.5  # A neighbour's material is sought this far outside the outline, in pixels of the work level.


class Neighbours(NamedTuple):
    """For each candidate, the rows of the candidates that may touch it. It is one of them."""

    starts: Ints  # Each candidate's list starts at this index of `rows`, and ends where the next one starts.
    rows: Ints


def suppress_non_maxima(bank: ModelBank, verifier: Verifier, table: HypothesisTable, scratch: Scratch) -> Ints:
    """Give each candidate its final status, and return the rows of the winners, whether they are accepted or not."""
    hypotheses = table.hypotheses[: table.used[0]]
    statuses, log_odds = hypotheses["status"], hypotheses["log_odds"]
    doubtful = (statuses == Status.LOW_CONFIDENCE.value) & (log_odds > MIN_CANDIDATE_LOG_ODDS)
    candidates = (doubtful | (statuses == Status.ACCEPTED.value)).nonzero()[0]
    ranks = log_odds + LOG_ODDS_PER_LOG_MERIT * np.log(np.maximum(hypotheses["merit"], 1))
    order = candidates[(-ranks[candidates]).argsort(kind="stable")]
    centres, radii = hypotheses["position"][order], (hypotheses["radius"] * hypotheses["pixel_size"])[order]
    circles, neighbours = pairs_within(centres, radii + radii.max(initial=0), centres)
    nearby = Neighbours(circles.searchsorted(np.arange(len(order) + 1)), order[neighbours])
    return _select_winners(bank, verifier, table, order, ranks, nearby, scratch)


@kernel
def _select_winners(
    bank: ModelBank,
    verifier: Verifier,
    table: HypothesisTable,
    order: Ints,
    ranks: Floats,
    nearby: Neighbours,
    scratch: Scratch,
) -> Ints:
    """Return the rows of the winners. `order` lists the rows of the candidates, the best first."""
    capacity = VECTOR_WIDTH
    for number in order:
        model = bank.models[table.hypotheses[number].model]
        capacity += len(level_points(bank, model, model.work_level))
    vectors = np.zeros((2, capacity), np.complex64)
    edges = MatchedEdges(vectors[0], vectors[1], np.zeros(MAX_POINTS, np.bool_))
    won = np.zeros(len(ranks), np.bool_)
    edge_rows = np.zeros((len(ranks), 2), np.int64)  # Each winner's matched edges start and stop at these rows.
    start = 0
    for k, number in enumerate(order):
        hypothesis = table.hypotheses[number]
        rows = start, list_matched_edges(bank, hypothesis, table.support[number], edges, start)
        edges.shared.fill(False)
        lost_share = 0.0
        suppressor = -1
        for other in nearby.rows[nearby.starts[k] : nearby.starts[k + 1]]:
            if won[other] and _within_reach(hypothesis, table.hypotheses[other]):
                other_rows = edge_rows[other, 0], edge_rows[other, 1]
                lost = _mark_lost_points(bank, edges, hypothesis, rows, table.hypotheses[other], other_rows)
                if lost > lost_share:  # This winner takes more edges than all before it.
                    suppressor = other
                lost_share += lost
        if lost_share <= MAX_LOST_SHARE:
            hypothesis.shared_share = lost_share
            won[number] = True
            edge_rows[number, 0], edge_rows[number, 1] = rows
            start = rows[1]
        else:
            if hypothesis.status == Status.ACCEPTED:
                hypothesis.status = Status.SUPPRESSED
            winner = table.hypotheses[suppressor]
            # An occluder's edges raise some ranks by chance, so an occluded winner's lead counts for less.
            lead = (ranks[suppressor] - ranks[number]) * winner.visible
            if lead < AMBIGUITY_MARGIN and not _is_same_pose(bank.models[hypothesis.model], hypothesis, winner):
                if not (winner.rival and winner.neighbours_known):  # An earlier suppression has counted its rivals.
                    winner.rival_odds += math.exp(-lead)
                winner.rival = winner.rival or hypothesis.model + 1
    _score_among_neighbours(bank, verifier, table, order, won, nearby, scratch)
    count = 0
    for number in order:
        order[count] = number
        count += won[number]
    return order[:count]


@inline
def _within_reach(hypothesis: Row, other: Row) -> bool:
    """Return whether the circles around two hypotheses overlap."""
    reach = hypothesis.radius * hypothesis.pixel_size + other.radius * other.pixel_size
    return bool(length(other.position - hypothesis.position) < reach)


@subroutine
def _mark_lost_points(
    bank: ModelBank, edges: MatchedEdges, hypothesis: Row, rows: RowRange, winner: Row, winner_rows: RowRange
) -> float:
    """Mark the points of a hypothesis whose edges a winner owns, and return the share that was not marked before."""
    model, winner_model = bank.models[hypothesis.model], bank.models[winner.model]
    if hypothesis.model == winner.model and pose_distance(model, hypothesis, winner) < SHADOW_RADII * model.radius:
        return 1.0
    # Shared edges cannot reveal the duplicate of a soft-edged hypothesis. A silhouette may lie on a textured part.
    if (hypothesis.soft_edged or winner.soft_edged) and hypothesis.textured >= winner.textured:
        radii = min(model.radius, winner_model.radius), max(model.radius, winner_model.radius)
        same_position = length(winner.position - hypothesis.position) < SAME_POSITION_RADII * radii[0]
        if same_position and (hypothesis.textured or radii[1] - radii[0] < SAME_POSITION_RADII * radii[0]):
            return 1.0
    rimmed = hypothesis.rimmed or winner.rimmed
    lost = mark_shared(edges, rows, winner_rows, edge_tolerance(model, winner_model, winner, 1.0, rimmed))
    if hypothesis.sign != winner.sign:
        lost += mark_shared(edges, rows, winner_rows, edge_tolerance(model, winner_model, winner, -1.0, True))
    return float(lost / max(rows[1] - rows[0], 1))


@inline
def _is_same_pose(model: Row, hypothesis: Row, other: Row) -> bool:
    """Return whether two hypotheses have the same model and pose."""
    same_pose_px = SAME_POSE_PX * (1 << model.check_level)
    return bool(hypothesis.model == other.model and pose_distance(model, hypothesis, other) <= same_pose_px)


@subroutine
def _covered_share(bank: ModelBank, hypothesis: Row, support: Grey, other: Row) -> float:
    """Return the share of a hypothesis's unmatched points that lie in or beside the material of another one."""
    model, other_model = bank.models[hypothesis.model], bank.models[other.model]
    points, thumbnail = level_points(bank, model, model.work_level), bank.thumbnails[other_model.thumbnail_start :]
    corner, right, down = thumbnail_grid(other_model, other)
    rows, columns = other_model.thumbnail_shape[0], other_model.thumbnail_shape[1]
    outwards = scaled(unit(hypothesis.rotation), -model.material * NEIGHBOUR_REACH_PX * hypothesis.pixel_size)
    min_value = BACKGROUND_THUMBNAIL if other_model.material else 0  # A textured model covers all but masked cells.
    unmatched_count = covered_count = broadcast(0)
    for k in range(0, len(points), VECTOR_WIDTH):
        unmatched = (load(support, k) == 0) & (k + lane_indices() < len(points))
        if not vector_max(unmatched):
            continue
        point = load_points(points, k)
        offset = point_offset(point, model, hypothesis.rotation, hypothesis.flipped)
        offset += point_normal(point, outwards, hypothesis.flipped) + (hypothesis.position - corner)
        x, y = offset_in_cells(offset, right, down)
        x, y = x + 0.5, y + 0.5
        cell = int(clamp(y, 0.0, rows - 2.0)) * columns + int(clamp(x, 0.0, columns - 1.0))
        in_thumbnail = (x > 0) & (x < columns) & (y > 0) & (y < rows)
        unmatched_count += unmatched
        covered_count += unmatched & (where(in_thumbnail, gather(thumbnail, cell, np.int32) & 255, 0) > min_value)
    return float(vector_sum(covered_count) / max(vector_sum(unmatched_count), 1))


@subroutine
def _score_among_neighbours(
    bank: ModelBank,
    verifier: Verifier,
    table: HypothesisTable,
    order: Ints,
    won: Flags,
    nearby: Neighbours,
    scratch: Scratch,
) -> None:
    """Measure, score and decide each winner with its neighbours. One from an earlier frame keeps its verdict."""
    for k, number in enumerate(order):
        hypothesis = table.hypotheses[number]
        if not won[number] or hypothesis.neighbours_known:
            continue
        for other_number in nearby.rows[nearby.starts[k] : nearby.starts[k + 1]]:
            other = table.hypotheses[other_number]
            # A textured model may be a whole region of the scene, which occludes no silhouette that lies in it.
            may_occlude = won[other_number] and other_number != number and other.textured <= hypothesis.textured
            if may_occlude and _within_reach(hypothesis, other):
                covered = _covered_share(bank, hypothesis, table.support[number], other)
                probability = 1 / (1 + math.exp(-other.log_odds))
                hypothesis.covered_share += covered * other.score
                hypothesis.surely_covered_share += covered * probability
                hypothesis.near_parts += probability
    for number in order:
        hypothesis = table.hypotheses[number]
        if won[number] and not hypothesis.neighbours_known:
            hypothesis.neighbours_known = 1
            score_hypothesis(verifier.scorer, hypothesis, scratch)
            hypothesis.status = status_by_confidence(bank.models[hypothesis.model], hypothesis, verifier.min_log_odds)
