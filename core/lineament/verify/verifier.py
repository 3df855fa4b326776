"""Is a refined fit a part? Its evidence must be unlikely by chance, and nothing in the picture may contradict it."""

from __future__ import annotations

import math

from lineament.extract.pyramid import Pyramid
from lineament.geometry.vectors import length
from lineament.model.bank import Bank, allows_turn, rung
from lineament.refine.hypotheses import Fate
from lineament.refine.probes import Bench, Scene, scene_of
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import step
from lineament.verify.evidence import LEAST_BAR, grip_of, take_off_swell, weigh_support
from lineament.verify.silhouette import judge_silhouette
from lineament.verify.texture import correlate

ANGLE_SLACK_RAD = math.radians(1)
LEAST_TAUGHT_SIGN, PLAIN_TAUGHT_SIGN = 0.25, 0.75  # of the edges that line up; for a plain fit of no one tone
SILHOUETTE_SIGN, CLEAR_CONTRAST = 0.08, 30  # so few do for a part of one tone, so many grey levels from the backdrop
SHARP_SCORE = 0.7  # a textured fit that scores less is placed by its greys and not by its edges,
CLIMB_FROM = 0.45  # if they correlate this well
MOST_UNLIKE = 0.28  # 1 less the correlation: a closer likeness is enough alone
MOST_CLEAR_UNLIKE, MOST_COVERED_UNLIKE = 0.17, 0.42  # for a part that is partly covered
LEEWAY_POWER = 0.15  # of the bar, by which those shrink
TELLING_CELLS = 35  # across a thumbnail
SHARP_CORRELATION = 0.65  # without the worst third, when the edges are evidence enough
TEXTURE_BAR = 2.9  # times the bar, since no ground can speak against a textured model


@step
def _judge_texture(scene: Scene, model: Row, outline_px: float, thumb: Grey, fit: Row, bench: Bench) -> int:
    fit.soft = fit.score < SHARP_SCORE
    correlate(scene, model, thumb, CLIMB_FROM if fit.soft else math.inf, fit, bench)
    fit.soft &= fit.correlation >= CLIMB_FROM
    fit.score = max(fit.score, fit.correlation) if fit.soft else fit.score
    fit.merit = outline_px * max(fit.correlation, 0.0) ** 4  # a closer likeness outweighs a longer outline
    # How unlike the two may be: less for a thumbnail so small that any blob resembles it, and among more chances.
    leeway = (
        min(max(model.thumb_shape[0], model.thumb_shape[1]) / TELLING_CELLS, 1.0) ** 2
        * (LEAST_BAR / fit.bar) ** LEEWAY_POWER
    )
    unlike, clear_unlike = (1 - fit.correlation) / leeway, (1 - fit.clear_correlation) / leeway
    alike = unlike < MOST_UNLIKE or (clear_unlike < MOST_CLEAR_UNLIKE and unlike < MOST_COVERED_UNLIKE)
    fit.bar *= TEXTURE_BAR
    borne_out = fit.evidence >= fit.bar and fit.clear_correlation >= SHARP_CORRELATION * (1 - fit.outside)
    return Fate.ACCEPTED.value if alike or borne_out else Fate.TOO_LITTLE_EVIDENCE.value


@step
def judge(bank: Bank, pyramid: Pyramid, bar: float, backdrop: float, fit: Row, support: Grey, bench: Bench) -> int:
    """The fate of a fit whose probes are fresh from the work level."""
    model = bank.models[fit.model]
    count, thumb = len(rung(bank, model, model.work_level)), bank.thumbs[model.thumb_start :]
    if model.material:
        take_off_swell(bench.probes, count)
    fit.glossy = fit.rimmed = False
    weigh_support(model, count, fit, bench.probes, support)
    taught_sign = fit.taught
    fit.bar, fit.grip = bar, grip_of(bench.probes, count, support)
    if taught_sign < (SILHOUETTE_SIGN if model.material and not math.isnan(backdrop) else LEAST_TAUGHT_SIGN):
        return Fate.WRONG_POLARITY.value
    scene = scene_of(pyramid, model.work_level if model.material else model.check_level, fit)
    if model.material:
        fate = judge_silhouette(scene, model, count, thumb, support, backdrop, fit, bench)
        faint = fit.plain or fit.glossy or abs(fit.contrast) < CLEAR_CONTRAST
        if fate == Fate.ACCEPTED and faint and taught_sign < LEAST_TAUGHT_SIGN:
            return Fate.WRONG_POLARITY.value
        if fate == Fate.ACCEPTED and fit.plain and fit.glossy and taught_sign < PLAIN_TAUGHT_SIGN:
            return Fate.WRONG_POLARITY.value  # a hole of that shape, through which various things show
    else:
        fate = _judge_texture(scene, model, count * model.spacing * length(fit.turn), thumb, fit, bench)
    return fate if allows_turn(model, fit.turn, ANGLE_SLACK_RAD) else Fate.OUT_OF_RANGE.value
