"""How much a fit's edges say for it: which points line up, how well, and how unlikely that is by chance."""

from __future__ import annotations

import math

from lineament.geometry.vectors import clamp, dot, length, scaled, unit
from lineament.model.model import INFORMATION_STEPS, STARTS_CONTOUR
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_sum, where
from lineament.runtime.simd_memory import load, store

MIN_EVIDENCE, THRESHOLD_OF_CHANCES = 19.0, 2.8
TOLERANCE_PX, RIMMED_TOLERANCE_PX = 1.0, 1.5  # of the work level
EXACT_PX, EXACT_MERIT = 0.4, 0.5  # of the work level; the share of a point's merit that needs it this near
SMALL_RADIUS_PX = 24.0  # of the work level: a smaller model gets less in proportion, or any blob would fit it
SURE_EDGE = 1.3  # times a model's threshold: a fainter edge may be grain, and counts in proportion
SNUG_SPREAD_PX, CHANCE_SPREAD_PX = 0.3, 0.51  # edges that line up by chance lie anywhere within the tolerance,
CHANCE_SHARE = 0.45  # but no more of them than this
GLOSSY_SNUG, GLOSSY_SHARE = 0.8, 0.6  # walls and shadows blur the edges of bare metal: its looseness counts less
SNUG_CLOSENESS = 0.75  # the mean closeness of the points that line up, under which evidence falls in proportion
COMPLETE_SHARE = 0.9  # a silhouette with this much of its outline in place needs no more evidence, however plain it is
WHOLE_DOUBT = 0.15  # is added to the missing share, so that a whole outline's evidence is finite
FULL_SUPPORT = 254
MISSING_MERIT = 0.2  # what a pixel of missing outline costs, where one in place earns 1
MERITING_EDGE = 0.3  # of a fit's mean edge strength: a fainter one earns less, so that grain decides between no rivals
MAX_SWELL_PX = 0.5  # of the work level: more or less light makes a silhouette thinner or fatter all round
SLENDER = 0.12  # a model is slender when less than this of its outline faces along its length


def evidence_threshold(chances: float) -> float:
    """The evidence that a fit needs. The best of many chance fits grows with the logarithm of their number.

    One model in a frame with a few parts is one chance.
    """
    return MIN_EVIDENCE + THRESHOLD_OF_CHANCES * math.log(max(chances, 1))


@subroutine
def measure_support_of_points(model: Row, count: int, hypothesis: Row, probes: Row, support: Grey) -> None:
    """How well each point is borne out, 0 to FULL_SUPPORT, and the fit's sums of that."""
    seen = inside = taught = broadcast(0)
    closeness = squares = information = merit = exact = strengths = broadcast(0.0)
    small = max(SMALL_RADIUS_PX * (1 << model.work_level) / model.radius, 1.0)
    near = small / (RIMMED_TOLERANCE_PX if hypothesis.rimmed else TOLERANCE_PX)
    for k in range(0, count, VECTOR_WIDTH):
        residual, strength = load(probes.residual, k) * near, abs(load(probes.strength, k))
        store(
            probes.closeness,
            k + 1,
            max(1 - residual * residual, 0.0) * min(strength * (1 / (SURE_EDGE * model.threshold)), 1),
        )
        strengths += strength
    probes.closeness[count + 1], per_usual = 0, count / (MERITING_EDGE * vector_sum(strengths) + 1e-9)
    for k in range(0, count, VECTOR_WIDTH):
        before = where(load(probes.flags, k) & STARTS_CONTOUR == 0, load(probes.closeness, k), 0.0)
        after = where(load(probes.flags, k + 1) & STARTS_CONTOUR == 0, load(probes.closeness, k + 2), 0.0)
        value = min(load(probes.closeness, k + 1), max(before, after))  # a point alone is chance
        residual, strength = load(probes.residual, k), load(probes.strength, k)
        store(support, k, where(value > 0, FULL_SUPPORT - 2 * int(FULL_SUPPORT // 2 * (1 - value)) + (strength < 0), 0))
        inside, seen, taught = inside + load(probes.inside, k), seen + (value > 0), taught + (value * strength > 0)
        closeness, squares = closeness + value, squares + where(value > 0, residual * residual, 0.0)
        exactly = value * max(1 - residual * residual * (small / EXACT_PX) ** 2, 0.0)
        merit += (value + EXACT_MERIT * (exactly - value)) * min(abs(strength) * per_usual, 1)
        exact += exactly * load(probes.information, k)
        information += value * load(probes.information, k)
    found = max(vector_sum(seen), 1)
    count = max(count - int(hypothesis.hidden * count + 0.5), 1)
    hypothesis.visible, hypothesis.outside, hypothesis.score = (
        vector_sum(seen) / count,
        1 - vector_sum(inside) / count,
        vector_sum(closeness) / count,
    )
    hypothesis.spread, hypothesis.information = (
        math.sqrt(vector_sum(squares) / found),
        vector_sum(information) / INFORMATION_STEPS,
    )
    hypothesis.taught_polarity = vector_sum(taught) / found
    hypothesis.exact, missing = (
        vector_sum(exact) / (vector_sum(information) + 1e-6),
        1 - hypothesis.visible - hypothesis.outside,
    )
    hypothesis.merit = (
        (vector_sum(merit) - MISSING_MERIT * missing * count) * model.spacing * length(hypothesis.rotation)
    )
    hypothesis.evidence = evidence_of(hypothesis, hypothesis.information, hypothesis.visible)


@inline
def evidence_of(hypothesis: Row, information: float, visible: float) -> float:
    missing = 1 - visible - 0.5 * hypothesis.outside
    snug = min(max((CHANCE_SPREAD_PX - hypothesis.spread) / (CHANCE_SPREAD_PX - SNUG_SPREAD_PX), 0.0), 1.0)
    snug = max(
        snug,
        (visible - CHANCE_SHARE) / (1 - CHANCE_SHARE),
        GLOSSY_SNUG * (hypothesis.glossy and visible > GLOSSY_SHARE),
    )
    snug *= min(hypothesis.score / max(hypothesis.visible, 1e-3) / SNUG_CLOSENESS, 1.0)
    return float(snug * information / (WHOLE_DOUBT + missing))


@subroutine
def remove_mean_offset(probes: Row, count: int) -> None:
    residuals, found = broadcast(0.0), broadcast(0)
    for k in range(0, count, VECTOR_WIDTH):
        residual = load(probes.residual, k)
        near = (load(probes.strength, k) > 0) & (abs(residual) < TOLERANCE_PX + MAX_SWELL_PX)
        residuals, found = residuals + where(near, residual, 0.0), found + near
    swell = clamp(vector_sum(residuals) / count, -MAX_SWELL_PX, MAX_SWELL_PX) * vector_sum(found) / count
    for k in range(0, count, VECTOR_WIDTH):
        store(probes.residual, k, load(probes.residual, k) - swell)


@subroutine
def count_primitives(model: Row, probes: Row, count: int) -> float:
    """About how many separate lines and arcs a model's outline has."""
    information = 0.0
    for k in range(count):
        information += probes.information[k] / INFORMATION_STEPS
    return float(information**2 * (1 << model.work_level) / (count * model.spacing))


@subroutine
def end_support(probes: Row, count: int, support: Grey) -> float:
    """The share of a slender model's ends that line up: only they say where it lies along itself. 1 for the rest."""
    doubled = broadcast(0j)
    for k in range(0, count, VECTOR_WIDTH):
        doubled += where(k + lane_indices() < count, load(probes.normal, k) * load(probes.normal, k), 0j)
    mean = scaled(complex(vector_sum(doubled.real), vector_sum(doubled.imag)), 1 / count)
    if (1 - length(mean)) / 2 > SLENDER:
        return 1.0
    ends, held, lengthways = 1e-9, 0.0, -unit(mean)  # as twice its angle
    for k in range(count):
        facing = max(dot(probes.normal[k] * probes.normal[k], lengthways), 0.0) * probes.inside[k]
        ends, held = ends + facing, held + facing * (support[k] > 0)
    return clamp(held / ends, 0.0, 1.0)
