"""Where a silhouette's outline is lost. Under a cover the tone changes there; in another shape it does not."""

from __future__ import annotations

import math

from lineament.extract.edge_search import model_edge_criteria
from lineament.geometry.vectors import cross, dot, length, scaled, unit
from lineament.model.model import STARTS_CONTOUR
from lineament.refine.probes import FrameLevel, measure_probes
from lineament.runtime.arrays import Grey, Row
from lineament.runtime.jit import inline, subroutine
from lineament.runtime.simd import VECTOR_WIDTH
from lineament.verify.intensities import COMPANY, level_intensity, sampling_depth

SEEN_POINTS, LOST_POINTS = 3, 3  # before and after a junction
MIN_SEAM, SEAM_OF_GRAIN = 6.0, 4.0  # grey levels by which a cover differs; and so many times the material's grain
MAX_GRAIN = 8.0  # grey levels between nearby points: a larger step is a stain's edge
COMPANY_PER_COVER = 2  # points of the outer outline
SAME_OF_SEAM = 0.75  # a tone that differs by this share of a seam is as likely the part's own as not
OVERRUN_BACK_PX, OVERRUN_AHEAD_PX = 3.0, (2.5, 4.5)  # of the work level, from where the outline is lost
OVERRUN_STRENGTH, OVERRUN_GAP_PX = 0.7, 0.5  # of the edge that runs on: its share of the last one's, and its distance


@inline
def _grain(probes: Row, count: int, support: Grey) -> float:
    steps, pairs = 0.0, 0
    for k in range(count - SEEN_POINTS):
        both = (support[k] > 0) & (support[k + SEEN_POINTS] > 0)
        steps, pairs = (
            steps + both * min(abs(probes.inner_intensity[k] - probes.inner_intensity[k + SEEN_POINTS]), MAX_GRAIN),
            pairs + both,
        )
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


@subroutine
def _runs_on(
    frame: FrameLevel, model: Row, count: int, support: Grey, k: int, way: int, hypothesis: Row, probes: Row
) -> bool:
    """Whether the frame's edge runs straight past a corner of the model. No cover does that but by chance."""
    back, spare = (
        int(OVERRUN_BACK_PX * frame.pixel_size / (model.spacing * length(hypothesis.rotation))) + 1,
        count + VECTOR_WIDTH,
    )
    last, far = k - way * back, k + way * (back + 1)
    if min(last, far) < 0 or max(last, far) >= count or support[far] or not support[last] or not probes.inside[far]:
        return False
    normal, onwards = probes.normal[last], probes.offset[k] - probes.offset[last]
    along, runs_on = unit(cross(normal, onwards) * 1j * normal), True
    edge = (
        probes.offset[last]
        + scaled(normal, probes.residual[last] * frame.pixel_size)
        + scaled(along, dot(onwards, along))
    )
    if abs(dot(probes.offset[far] - edge, normal)) < OVERRUN_BACK_PX * frame.pixel_size / 2:
        return False
    for j, ahead in enumerate(OVERRUN_AHEAD_PX):
        probes.offset[spare + j], probes.normal[spare + j] = edge + scaled(along, ahead * frame.pixel_size), normal
    wanted = model_edge_criteria(float(hypothesis.sign), 0, OVERRUN_STRENGTH * abs(probes.strength[last]))
    measure_probes(frame, hypothesis.position, 1, wanted, probes, spare, spare + len(OVERRUN_AHEAD_PX))
    for j in range(spare, spare + len(OVERRUN_AHEAD_PX)):
        runs_on &= probes.strength[j] > 0 and abs(probes.residual[j]) < OVERRUN_GAP_PX
    return runs_on


@subroutine
def count_junctions(frame: FrameLevel, model: Row, count: int, support: Grey, hypothesis: Row, probes: Row) -> None:
    """Count in the fit its covers, its leaks and its overruns."""
    seam, depth = MIN_SEAM + SEAM_OF_GRAIN * _grain(probes, count, support), sampling_depth(frame, model, hypothesis)
    for pair in range(count - 1):
        if (support[pair] > 0) == (support[pair + 1] > 0):
            continue
        k, way = (pair, 1) if support[pair] else (pair + 1, -1)
        hypothesis.overruns += hypothesis.merged > 0 and _runs_on(
            frame, model, count, support, k, way, hypothesis, probes
        )
        if _is_junction(probes, count, support, k, way):
            own, lost = (
                (probes.inner_intensity[k - way] + probes.inner_intensity[k - 2 * way]) / 2,
                k + way * LOST_POINTS,
            )
            position, inwards = hypothesis.position + probes.offset[lost], scaled(probes.normal[lost], depth)
            within, without = (
                level_intensity(frame, position + inwards) - own,
                level_intensity(frame, position - inwards) - own,
            )
            hypothesis.occlusions += min(abs(within), abs(without)) > seam and within / hypothesis.contrast < COMPANY
            hypothesis.seamless_junctions += math.exp(-((max(abs(within), abs(without)) / (SAME_OF_SEAM * seam)) ** 2))
    # A cover comes from outside. What lies wholly within an outline is more likely another part's relief.
    hypothesis.occlusions = min(
        hypothesis.occlusions, hypothesis.similar_neighbours // (COMPANY_PER_COVER * model.spacing)
    )
