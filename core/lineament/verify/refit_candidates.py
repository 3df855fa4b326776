"""Which fits may appeal: silhouettes that lie apart, and whose edges are all near but not all in place."""

from __future__ import annotations

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import dot, length, scaled
from lineament.model.bank import ModelBank, level_points, thumbnail_grid
from lineament.model.model import ON_HOLE
from lineament.refine.hypotheses import Status
from lineament.refine.pose import COARSE_POINTS
from lineament.refine.probes import (
    MAX_SEARCH_STEPS,
    Scratch,
    edge_criteria,
    frame_level_for,
    measure_probes,
    place_probes,
)
from lineament.refine.thick_parts import shows_walls
from lineament.runtime.arrays import Ints, Row
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, vector_sum
from lineament.runtime.simd_memory import load
from lineament.verify.candidates import SAME_POSITION_RADII
from lineament.verify.evidence import SURE_EDGE
from lineament.verify.extra_material import CLEAR_THUMBNAIL
from lineament.verify.hypothesis_table import HypothesisTable
from lineament.verify.intensities import level_intensity, quantile

MIN_VISIBLE, SETTLED_VISIBLE = 0.35, 0.97  # of an appellant; an accepted fit with more leaves nothing to decide
SOUND_EXACT = 0.85  # of what lines up: with so much exactly in place, no shadow has blurred a fit
MIN_RADIUS_PX = 40.0  # the reader knows no smaller parts
NEAR_SHARE = 0.75  # of its points have a clear edge within reach, one level coarser;
NEAR_AND_VISIBLE = 1.25  # more, when so few are in place that the two shares would not add up to this
PAST_SHADOW = 0.13  # of its radius: so far out,
BARE_SHARE = 0.88  # this much of its surround has one tone,
SAME_BACKGROUND, SAME_BACKGROUND_GREYS = 0.15, 12.0  # to within this share, or so many grey levels
MAX_RIVALS = 4  # at one place
SAME_SIZE, SAME_TURN_RAD = 0.25, 0.1
SETTLED = -1


@subroutine
def _lies_apart(bank: ModelBank, pyramid: Pyramid, hypothesis: Row, scratch: Scratch) -> bool:
    model, probes, counts = bank.models[hypothesis.model], scratch.probes, scratch.counts[:256]
    frame, (first, right, down) = (
        frame_level_for(pyramid, model.check_level, hypothesis),
        thumbnail_grid(model, hypothesis),
    )
    rows, columns, per_cell = model.thumbnail_shape[0], model.thumbnail_shape[1], 1 / dot(right, right)
    reach, sampled = -model.material * PAST_SHADOW * model.radius * length(hypothesis.rotation), 0
    counts.fill(0)
    for k in range(place_probes(model, level_points(bank, model, model.work_level), COARSE_POINTS, hypothesis, probes)):
        position = hypothesis.position + probes.offset[k] + scaled(probes.normal[k], reach)
        row, column = (
            int(dot(position - first, down) * per_cell + 0.5),
            int(dot(position - first, right) * per_cell + 0.5),
        )
        within = 0 <= row < rows and 0 <= column < columns
        if not (
            probes.flags[k] & ON_HOLE
            or (within and bank.thumbnails[model.thumbnail_start + row * columns + column] > CLEAR_THUMBNAIL)
        ):
            counts[np.uint8(level_intensity(frame, position))] += 1
            sampled += 1
    background, bare = quantile(counts, sampled, 0.5), 0
    for intensity in range(256):
        bare += counts[intensity] * (
            abs(intensity - background) < max(SAME_BACKGROUND * background, SAME_BACKGROUND_GREYS)
        )
    return bool(bare >= BARE_SHARE * sampled)


@subroutine
def _has_edges_near(bank: ModelBank, pyramid: Pyramid, hypothesis: Row, probes: Row) -> bool:
    model, near = bank.models[hypothesis.model], broadcast(0)
    level = min(model.work_level + 1, model.check_level)
    count = place_probes(model, level_points(bank, model, level), COARSE_POINTS, hypothesis, probes)
    measure_probes(
        frame_level_for(pyramid, level, hypothesis),
        hypothesis.position,
        MAX_SEARCH_STEPS,
        edge_criteria(model, hypothesis),
        probes,
        0,
        count,
    )
    for k in range(0, count, VECTOR_WIDTH):
        near += abs(load(probes.strength, k)) > SURE_EDGE * model.threshold
    return bool(vector_sum(near) / count >= max(NEAR_SHARE, NEAR_AND_VISIBLE - hypothesis.visible))


@inline
def _coincide(bank: ModelBank, hypothesis: Row, other: Row) -> bool:
    mine = bank.models[hypothesis.model].radius * length(hypothesis.rotation)
    theirs = bank.models[other.model].radius * length(other.rotation)
    return bool(
        length(hypothesis.position - other.position) < SAME_POSITION_RADII * mine
        and abs(mine - theirs) < SAME_SIZE * mine
    )


@kernel
def find_refit_candidates(
    bank: ModelBank, pyramid: Pyramid, table: HypothesisTable, order: Ints, scratch: Scratch
) -> tuple[Ints, int]:
    """Rows of a fit and the first of those at its place, or SETTLED; and how many. `order` is by visible share."""
    found, count = np.empty((len(order), 2), np.int64), 0
    for number in order:
        hypothesis, model = table.hypotheses[number], bank.models[table.hypotheses[number].model]
        if hypothesis.visible < MIN_VISIBLE:
            break
        eligible, hypothesis.refit_considered = (
            model.material != 0 and model.radius > MIN_RADIUS_PX and not hypothesis.refit_considered,
            True,
        )
        covered = (
            hypothesis.exact > SOUND_EXACT and hypothesis.similar_neighbours > 0
        )  # what it lacks lies under something else
        if covered or hypothesis.visible + hypothesis.outside >= SETTLED_VISIBLE:
            found[count, 0], found[count, 1] = number, SETTLED
            count += hypothesis.status == Status.ACCEPTED
            continue
        place, rivals = number, 0
        for earlier in range(count if eligible else 0):
            other = table.hypotheses[found[earlier, 0]]
            if _coincide(bank, hypothesis, other):
                place, rivals = found[earlier, 1], rivals + 1
                alike = hypothesis.model == other.model and hypothesis.flipped == other.flipped
                eligible &= place != SETTLED and not (
                    alike and length(hypothesis.rotation - other.rotation) < SAME_TURN_RAD
                )
        eligible &= rivals < MAX_RIVALS and not shows_walls(pyramid.plane, model, hypothesis)
        if (
            eligible
            and _has_edges_near(bank, pyramid, hypothesis, scratch.probes)
            and _lies_apart(bank, pyramid, hypothesis, scratch)
        ):
            found[count, 0], found[count, 1], count = number, place, count + 1
    return found, count
