"""Which fits may appeal: silhouettes that lie apart, and whose edges are all near but not all in place."""

from __future__ import annotations

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import dot, length, times
from lineament.model.bank import Bank, cell_steps, rung
from lineament.model.model import ON_HOLE
from lineament.refine.hypotheses import Fate
from lineament.refine.pose import ROUGH_POINTS
from lineament.refine.probes import LONGEST_REACH, Bench, aim, look, scene_of, wanted_by
from lineament.refine.thick_parts import shows_walls
from lineament.runtime.arrays import Ints, Row
from lineament.runtime.jit import inline, kernel, step
from lineament.runtime.simd import LANES, lanes_of, total
from lineament.runtime.simd_memory import load
from lineament.verify.candidates import SAME_PLACE
from lineament.verify.evidence import SURE_EDGE
from lineament.verify.extra_material import CLEAR_THUMB
from lineament.verify.hypothesis_table import Ledger
from lineament.verify.intensities import quantile, tone_of

LEAST_VISIBLE, SETTLED_VISIBLE = 0.35, 0.97  # of an appellant; an accepted fit with more leaves nothing to decide
SOUND_EXACT = 0.85  # of what lines up: with so much exactly in place, no shadow has blurred a fit
LEAST_RADIUS_PX = 40.0  # the reader knows no smaller parts
NEAR_SHARE = 0.75  # of its points have a clear edge within reach, one level coarser;
NEAR_AND_VISIBLE = 1.25  # more, when so few are in place that the two shares would not add up to this
PAST_SHADOW = 0.13  # of its radius: so far out,
BARE_SHARE = 0.88  # this much of its surround has one tone,
SAME_GROUND, SAME_GROUND_GREYS = 0.15, 12.0  # to within this share, or so many grey levels
MOST_RIVALS = 4  # at one place
SAME_SIZE, SAME_TURN_RAD = 0.25, 0.1
SETTLED = -1


@step
def _lies_apart(bank: Bank, pyramid: Pyramid, fit: Row, bench: Bench) -> bool:
    model, probes, counts = bank.models[fit.model], bench.probes, bench.counts[:256]
    scene, (first, right, down) = scene_of(pyramid, model.check_level, fit), cell_steps(model, fit)
    rows, columns, per_cell = model.thumb_shape[0], model.thumb_shape[1], 1 / dot(right, right)
    reach, sampled = -model.material * PAST_SHADOW * model.radius * length(fit.turn), 0
    counts.fill(0)
    for k in range(aim(model, rung(bank, model, model.work_level), ROUGH_POINTS, fit, probes)):
        at = fit.at + probes.arm[k] + times(probes.normal[k], reach)
        row, column = int(dot(at - first, down) * per_cell + 0.5), int(dot(at - first, right) * per_cell + 0.5)
        within = 0 <= row < rows and 0 <= column < columns
        if not (
            probes.flags[k] & ON_HOLE
            or (within and bank.thumbs[model.thumb_start + row * columns + column] > CLEAR_THUMB)
        ):
            counts[np.uint8(tone_of(scene, at))] += 1
            sampled += 1
    ground, bare = quantile(counts, sampled, 0.5), 0
    for tone in range(256):
        bare += counts[tone] * (abs(tone - ground) < max(SAME_GROUND * ground, SAME_GROUND_GREYS))
    return bool(bare >= BARE_SHARE * sampled)


@step
def _has_edges_near(bank: Bank, pyramid: Pyramid, fit: Row, probes: Row) -> bool:
    model, near = bank.models[fit.model], lanes_of(0)
    level = min(model.work_level + 1, model.check_level)
    count = aim(model, rung(bank, model, level), ROUGH_POINTS, fit, probes)
    look(scene_of(pyramid, level, fit), fit.at, LONGEST_REACH, wanted_by(model, fit), probes, 0, count)
    for k in range(0, count, LANES):
        near += abs(load(probes.strength, k)) > SURE_EDGE * model.threshold
    return bool(total(near) / count >= max(NEAR_SHARE, NEAR_AND_VISIBLE - fit.visible))


@inline
def _coincide(bank: Bank, fit: Row, other: Row) -> bool:
    mine = bank.models[fit.model].radius * length(fit.turn)
    theirs = bank.models[other.model].radius * length(other.turn)
    return bool(length(fit.at - other.at) < SAME_PLACE * mine and abs(mine - theirs) < SAME_SIZE * mine)


@kernel
def appellants(bank: Bank, pyramid: Pyramid, ledger: Ledger, order: Ints, bench: Bench) -> tuple[Ints, int]:
    """Rows of a fit and the first of those at its place, or SETTLED; and how many. `order` is by visible share."""
    found, count = np.empty((len(order), 2), np.int64), 0
    for number in order:
        fit, model = ledger.fits[number], bank.models[ledger.fits[number].model]
        if fit.visible < LEAST_VISIBLE:
            break
        eligible, fit.appealed = model.material != 0 and model.radius > LEAST_RADIUS_PX and not fit.appealed, True
        covered = fit.exact > SOUND_EXACT and fit.company > 0  # what it lacks lies under something else
        if covered or fit.visible + fit.outside >= SETTLED_VISIBLE:
            found[count, 0], found[count, 1] = number, SETTLED
            count += fit.fate == Fate.ACCEPTED
            continue
        place, rivals = number, 0
        for earlier in range(count if eligible else 0):
            other = ledger.fits[found[earlier, 0]]
            if _coincide(bank, fit, other):
                place, rivals = found[earlier, 1], rivals + 1
                alike = fit.model == other.model and fit.flipped == other.flipped
                eligible &= place != SETTLED and not (alike and length(fit.turn - other.turn) < SAME_TURN_RAD)
        eligible &= rivals < MOST_RIVALS and not shows_walls(pyramid.plane, model, fit)
        if eligible and _has_edges_near(bank, pyramid, fit, bench.probes) and _lies_apart(bank, pyramid, fit, bench):
            found[count, 0], found[count, 1], count = number, place, count + 1
    return found, count
