"""Choosing the candidates for the edge refit: isolated silhouettes whose edges are near, but not all in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import length, scaled
from lineament.model.bank import ModelBank, level_points, offset_in_cells, thumbnail_grid
from lineament.model.model import BACKGROUND_THUMBNAIL, ON_HOLE
from lineament.refine.edge_probes import MAX_SEARCH_STEPS, edge_criteria, frame_level_for, measure_probes, place_probes
from lineament.refine.hypotheses import Status
from lineament.refine.pose import COARSE_POINTS
from lineament.refine.scratch import GREY_LEVELS, Scratch
from lineament.refine.thick_parts import shows_walls
from lineament.runtime.arrays import Ints, Row
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, vector_sum
from lineament.runtime.simd_memory import load
from lineament.verify.evidence import CLEAR_EDGE_FACTOR
from lineament.verify.hypothesis_table import HypothesisTable
from lineament.verify.intensities import level_intensity, quantile
from lineament.verify.suppression import SAME_POSITION_RADII

MIN_VISIBLE = 0.35  # A candidate has at least this share of its outline matched.
SETTLED_VISIBLE = 0.97  # An accepted hypothesis with this share matched leaves nothing to decide at its position.
SHARP_EXACT_SHARE = 0.85  # With a larger exact share, no shadow has disturbed a hypothesis.
MIN_OCCLUDER_SHARE = 0.01  # That hypothesis is occluded if its material's intensity borders this share of it.
MIN_RADIUS_PX = 40.0  # The edge network knows no smaller parts.
MIN_NEAR_SHARE = 0.75  # This share of a candidate's points has a clear edge within reach, one level coarser.
MIN_NEAR_PLUS_VISIBLE = 1.25  # That share and the visible share must also add up to this.
SURROUNDINGS_RADII = 0.13  # A part's surroundings are sampled this many radii from its outline, beyond its shadow.
MIN_UNIFORM_SHARE = 0.88  # A part is isolated when this share of its surroundings has one intensity.
UNIFORM_TOLERANCE_SHARE = 0.15  # Those samples may differ from their median by this share of it.
MIN_UNIFORM_TOLERANCE = 12.0  # They may always differ by this many grey levels.
MAX_RIVALS = 4  # At most this many hypotheses are refitted at one position.
SAME_SIZE_SHARE = 0.25  # The radii of rivals differ by less than this share.
SAME_ROTATION_RAD = 0.1  # Of two poses of one model that differ by less than this, only the first is refitted.
SETTLED = -1  # This group number marks an accepted hypothesis at whose position nothing is refitted.


def is_merely_occluded(hypotheses: Row) -> Any:
    """Return whether a hypothesis, or each one of a table, has its edges in place and an occluder beside them."""
    return (hypotheses["exact_share"] > SHARP_EXACT_SHARE) & (hypotheses["similar_neighbours"] > MIN_OCCLUDER_SHARE)


_is_merely_occluded = inline(is_merely_occluded)


@subroutine
def _is_isolated(bank: ModelBank, pyramid: Pyramid, hypothesis: Row, scratch: Scratch) -> bool:
    """Return whether uniform background surrounds a hypothesis."""
    model, probes = bank.models[hypothesis.model], scratch.probes
    frame = frame_level_for(pyramid, model.check_level, hypothesis)
    thumbnail = bank.thumbnails[model.thumbnail_start :]
    corner, right, down = thumbnail_grid(model, hypothesis)
    rows, columns = model.thumbnail_shape[0], model.thumbnail_shape[1]
    distance = -model.material * SURROUNDINGS_RADII * model.radius * length(hypothesis.rotation)
    histogram = scratch.histograms.surroundings
    histogram[:].fill(0)
    samples = 0
    count = place_probes(model, level_points(bank, model, model.work_level), COARSE_POINTS, hypothesis, probes)
    for k in range(count):
        position = hypothesis.position + probes.offset[k] + scaled(probes.normal[k], distance)
        x, y = offset_in_cells(position - corner, right, down)
        column, row = int(x + 0.5), int(y + 0.5)
        in_thumbnail = 0 <= row < rows and 0 <= column < columns
        on_part = in_thumbnail and thumbnail[row * columns + column] > BACKGROUND_THUMBNAIL
        if not (probes.flags[k] & ON_HOLE or on_part):
            histogram[np.uint8(level_intensity(frame, position))] += 1
            samples += 1
    background = quantile(histogram, samples, 0.5)
    tolerance = max(UNIFORM_TOLERANCE_SHARE * background, MIN_UNIFORM_TOLERANCE)
    uniform = 0
    for intensity in range(GREY_LEVELS):
        uniform += histogram[intensity] * (abs(intensity - background) < tolerance)
    return bool(uniform >= MIN_UNIFORM_SHARE * samples)


@subroutine
def _has_edges_near(bank: ModelBank, pyramid: Pyramid, hypothesis: Row, probes: Row) -> bool:
    """Return whether most points of a hypothesis have a clear edge within reach of the widest search."""
    model = bank.models[hypothesis.model]
    level = min(model.work_level + 1, model.check_level)
    frame = frame_level_for(pyramid, level, hypothesis)
    count = place_probes(model, level_points(bank, model, level), COARSE_POINTS, hypothesis, probes)
    measure_probes(frame, hypothesis.position, MAX_SEARCH_STEPS, edge_criteria(model, hypothesis), probes, 0, count)
    near = broadcast(0)
    for k in range(0, count, VECTOR_WIDTH):
        near += abs(load(probes.strength, k)) > CLEAR_EDGE_FACTOR * model.threshold
    return bool(vector_sum(near) / count >= max(MIN_NEAR_SHARE, MIN_NEAR_PLUS_VISIBLE - hypothesis.visible))


@inline
def _coincide(bank: ModelBank, hypothesis: Row, other: Row) -> bool:
    """Return whether two hypotheses have about the same position and size."""
    radius = bank.models[hypothesis.model].radius * length(hypothesis.rotation)
    other_radius = bank.models[other.model].radius * length(other.rotation)
    return bool(
        length(hypothesis.position - other.position) < SAME_POSITION_RADII * radius
        and abs(radius - other_radius) < SAME_SIZE_SHARE * radius
    )


@kernel
def find_refit_candidates(
    bank: ModelBank, pyramid: Pyramid, table: HypothesisTable, order: Ints, scratch: Scratch
) -> tuple[Ints, int]:
    """Return pairs of a hypothesis's row and its group, and the number of pairs. `order` is by falling visible share.

    The rivals at one position form a group, whose number is the row of the first of them, or SETTLED.
    """
    candidates = np.empty((len(order), 2), np.int64)
    count = 0
    for number in order:
        hypothesis = table.hypotheses[number]
        model = bank.models[hypothesis.model]
        if hypothesis.visible < MIN_VISIBLE:
            break
        eligible = model.material != 0 and model.radius > MIN_RADIUS_PX and not hypothesis.refit_considered
        hypothesis.refit_considered = True
        if _is_merely_occluded(hypothesis) or hypothesis.visible + hypothesis.outside >= SETTLED_VISIBLE:
            if hypothesis.status == Status.ACCEPTED:
                candidates[count, 0], candidates[count, 1] = number, SETTLED
                count += 1
            continue
        if not eligible:
            continue
        group = number
        rivals = 0
        for earlier in range(count):
            other = table.hypotheses[candidates[earlier, 0]]
            if _coincide(bank, hypothesis, other):
                group = candidates[earlier, 1]
                rivals += 1
                same_pose = (
                    hypothesis.model == other.model
                    and hypothesis.flipped == other.flipped
                    and length(hypothesis.rotation - other.rotation) < SAME_ROTATION_RAD
                )
                eligible &= group != SETTLED and not same_pose
        if (
            eligible
            and rivals < MAX_RIVALS
            and not shows_walls(pyramid.plane, model, hypothesis)
            and _has_edges_near(bank, pyramid, hypothesis, scratch.probes)
            and _is_isolated(bank, pyramid, hypothesis, scratch)
        ):
            candidates[count, 0], candidates[count, 1] = number, group
            count += 1
    return candidates, count
