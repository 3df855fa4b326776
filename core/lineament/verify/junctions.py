"""Where a silhouette's outline is lost. Under a cover the tone changes there; in another shape it does not."""

from __future__ import annotations

import math

from lineament.extract.edge_search import Wanted
from lineament.geometry.vectors import cross, dot, length, times, unit
from lineament.model.model import STARTS_CONTOUR
from lineament.refine.probes import Scene, look
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, step
from lineament.runtime.simd import LANES
from lineament.verify.intensities import COMPANY, depth_of, tone_of

SEEN_POINTS, LOST_POINTS = 3, 3  # before and after a junction
LEAST_SEAM, SEAM_OF_GRAIN = 6.0, 4.0  # grey levels by which a cover differs; and so many times the material's grain
MOST_GRAIN = 8.0  # grey levels between nearby points: a larger step is a stain's edge
COMPANY_A_COVER = 2  # points of the outer outline
SAME_OF_SEAM = 0.75  # a tone that differs by this share of a seam is as likely the part's own as not
OVERRUN_BACK_PX, OVERRUN_AHEAD_PX = 3.0, (2.5, 4.5)  # of the work level, from where the outline is lost
OVERRUN_STRENGTH, OVERRUN_GAP_PX = 0.7, 0.5  # of the edge that runs on: its share of the last one's, and its distance


@inline
def _grain(probes: Row, count: int, support: Grey) -> float:
    steps, pairs = 0.0, 0
    for k in range(count - SEEN_POINTS):
        both = (support[k] > 0) & (support[k + SEEN_POINTS] > 0)
        steps, pairs = steps + both * min(abs(probes.grey[k] - probes.grey[k + SEEN_POINTS]), MOST_GRAIN), pairs + both
    return steps / max(pairs, 1)


@inline
def _is_junction(probes: Row, count: int, support: Grey, k: int, way: int) -> bool:
    back, ahead = k - way * (SEEN_POINTS - 1), k + way * LOST_POINTS
    if min(back, ahead) < 0 or max(back, ahead) >= count or not probes.inside[ahead]:
        return False
    for j in range(min(back, ahead), max(back, ahead) + 1):
        if (support[j] > 0) != ((j - k) * way <= 0) or (j > min(back, ahead) and probes.flags[j] & STARTS_CONTOUR):
            return False
    return True


@step
def _runs_on(scene: Scene, model: Row, count: int, support: Grey, k: int, way: int, fit: Row, probes: Row) -> bool:
    """Whether the frame's edge runs straight past a corner of the model. No cover does that but by chance."""
    back, spare = int(OVERRUN_BACK_PX * scene.zoom / (model.spacing * length(fit.turn))) + 1, count + LANES
    last, far = k - way * back, k + way * (back + 1)
    if min(last, far) < 0 or max(last, far) >= count or support[far] or not support[last] or not probes.inside[far]:
        return False
    normal, onwards = probes.normal[last], probes.arm[k] - probes.arm[last]
    along, runs_on = unit(cross(normal, onwards) * 1j * normal), True
    edge = probes.arm[last] + times(normal, probes.gap[last] * scene.zoom) + times(along, dot(onwards, along))
    if abs(dot(probes.arm[far] - edge, normal)) < OVERRUN_BACK_PX * scene.zoom / 2:
        return False
    for j, ahead in enumerate(OVERRUN_AHEAD_PX):
        probes.arm[spare + j], probes.normal[spare + j] = edge + times(along, ahead * scene.zoom), normal
    wanted = Wanted(float(fit.sign), 0, OVERRUN_STRENGTH * abs(probes.strength[last]))
    look(scene, fit.at, 1, wanted, probes, spare, spare + len(OVERRUN_AHEAD_PX))
    for j in range(spare, spare + len(OVERRUN_AHEAD_PX)):
        runs_on &= probes.strength[j] > 0 and abs(probes.gap[j]) < OVERRUN_GAP_PX
    return runs_on


@step
def read_junctions(scene: Scene, model: Row, count: int, support: Grey, fit: Row, probes: Row) -> None:
    """Count in the fit its covers, its leaks and its overruns."""
    seam, depth = LEAST_SEAM + SEAM_OF_GRAIN * _grain(probes, count, support), depth_of(scene, model, fit)
    for pair in range(count - 1):
        if (support[pair] > 0) == (support[pair + 1] > 0):
            continue
        k, way = (pair, 1) if support[pair] else (pair + 1, -1)
        fit.overruns += fit.merged > 0 and _runs_on(scene, model, count, support, k, way, fit, probes)
        if _is_junction(probes, count, support, k, way):
            own, lost = (probes.grey[k - way] + probes.grey[k - 2 * way]) / 2, k + way * LOST_POINTS
            at, inwards = fit.at + probes.arm[lost], times(probes.normal[lost], depth)
            within, without = tone_of(scene, at + inwards) - own, tone_of(scene, at - inwards) - own
            fit.covers += min(abs(within), abs(without)) > seam and within / fit.contrast < COMPANY
            fit.leaks += math.exp(-((max(abs(within), abs(without)) / (SAME_OF_SEAM * seam)) ** 2))
    # A cover comes from outside. What lies wholly within an outline is more likely another part's relief.
    fit.covers = min(fit.covers, fit.company // (COMPANY_A_COVER * model.spacing))
