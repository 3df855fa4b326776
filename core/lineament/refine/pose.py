"""Robust least squares: look for the edge along each model normal, then move the pose to close the gaps."""

from __future__ import annotations

from lineament.extract.edge_search import (
    find_edges_along_normals,
    locate_edge_subpixel,
    model_edge_criteria,
)
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import is_inside
from lineament.geometry.least_squares import Loss, Prior, robust_step
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import clamp, cross, dot, length, scaled, unit
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MAX_POINTS
from lineament.refine.probes import Scratch, edge_criteria, frame_level_for, measure_probes, place_probes
from lineament.refine.thick_parts import measure_wall_probes, place_wall_probes, shows_walls
from lineament.runtime.arrays import Grey, Row, Table
from lineament.runtime.jit import nonallocating_kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_sum, where
from lineament.runtime.simd_memory import load, store

SCALE_PRIOR = 16.0  # two points' weight, which holds a partly seen fit to the middle of its sizes
NOISY_SPREAD_PX, CLEAN_POINTS = 0.09, 200  # of the work level; a fit with less spread needs no more points than this
KEPT_SHARE = 0.5  # of the points that lined up must do so on a finer level for its pose to count
CENTRED_PX = 0.25
LOOSE_CUTOFF = 7.0  # times a fit's spread: in a noisy frame the last step's cut-off is wider
FAINT_CONTRAST = 70  # grey levels; a silhouette with more owes its spread to its shape or its neighbours, not to noise
FINE_CUTOFFS_PX = 2.0, 0.8
FULL_WEIGHT_GRADIENT = 8.0  # grey levels a pixel; a fainter edge is placed less surely, and weighs less
DAMPING = 0.5  # of one point's weight: it holds a pose still in a direction that the edges leave free
FINE_STEP_PX = 1.4  # The final refinement samples the profile across an edge at this spacing.
COARSE_POINTS = 48
POSE_ROUNDS = 3  # The weights of the robust fit are renewed this many times.


@subroutine
def solve_pose(
    count: int, pixel_size: float, model: Row, widest: float, narrowest: float, hypothesis: Row, scratch: Scratch
) -> float:
    """Move a hypothesis onto the edges that its probes found, and return the share that end within `narrowest`.

    The probes keep the residuals that remain. Tukey's cut-off narrows from `widest` to `narrowest`, in pixels of the
    level. Probes past `count` in the last SIMD vector must be finite and have strength 0.
    """
    probes, problem, scale = scratch.probes, scratch.problem, length(hypothesis.rotation)
    # The parameters are a shift in x and y, a rotation and a growth. All count in level pixels at the model's radius.
    per_radius = 1 / (model.radius * scale)
    for k in range(0, count, VECTOR_WIDTH):
        normal, offset = load(probes.normal, k), scaled(load(probes.offset, k), per_radius)
        store(problem.jacobian[0], k, normal.real)
        store(problem.jacobian[1], k, normal.imag)
        store(problem.jacobian[2], k, cross(offset, normal))
        store(problem.jacobian[3], k, dot(offset, normal))
        store(problem.weights, k, min(abs(load(probes.strength, k)), FULL_WEIGHT_GRADIENT))
    to_ratio = per_radius * pixel_size
    low, high = (model.min_scale / scale - 1) / to_ratio, (model.max_scale / scale - 1) / to_ratio
    prior = Prior(SCALE_PRIOR * min((2 / (high - low + 1e-3)) ** 2, 1.0), (low + high) / 2, low, high)
    problem.solution.fill(0)
    for number in range(POSE_ROUNDS):
        cutoff = widest + (narrowest - widest) * number / (POSE_ROUNDS - 1)
        robust_step(problem, probes.residual, count, Loss.TUKEY.value, cutoff, DAMPING * FULL_WEIGHT_GRADIENT, prior)

    solution = problem.solution
    change = scaled(unit(complex(1, solution[2] * to_ratio)), 1 + solution[3] * to_ratio)
    hypothesis.position += scaled(complex(solution[0], solution[1]), pixel_size)
    hypothesis.rotation *= change
    inliers = broadcast(0)
    for k in range(0, count, VECTOR_WIDTH):
        store(probes.offset, k, load(probes.offset, k) * change)
        inliers += (abs(load(probes.strength, k)) > 0) & (abs(load(probes.residual, k)) < narrowest)
    return float(vector_sum(inliers)) / max(count, 1)


@subroutine
def refine_on_level(
    bank: ModelBank, pyramid: Pyramid, level: int, most: int, reach: int, hypothesis: Row, scratch: Scratch
) -> float:
    """One look and one move on a level of the model. Returns the share of the points that end within a pixel."""
    model, frame = bank.models[hypothesis.model], frame_level_for(pyramid, level, hypothesis)
    count = place_probes(model, level_points(bank, model, level), most, hypothesis, scratch.probes)
    hypothesis.hidden = 0
    if shows_walls(frame.plane, model, hypothesis):
        thumbnail = bank.thumbnails[model.thumbnail_start :]
        measure_wall_probes(frame, model, thumbnail, hypothesis, reach, count, most == MAX_POINTS, scratch.probes)
    else:
        measure_probes(frame, hypothesis.position, reach, edge_criteria(model, hypothesis), scratch.probes, 0, count)
    return solve_pose(count, frame.pixel_size, model, reach + 1.5, 1.0, hypothesis, scratch) / max(
        1 - hypothesis.hidden, 1 / MAX_POINTS
    )


@nonallocating_kernel
def refine_at_full_resolution(bank: ModelBank, pyramid: Pyramid, hypotheses: Table, scratch: Scratch) -> None:
    """Carry fits from their work level down to the frame's own pixels."""
    for hypothesis in hypotheses:
        model = bank.models[hypothesis.model]
        for level in range(-2 if hypothesis.soft and not model.material else max(model.work_level - 1, 0), -2, -1):
            position, rotation = hypothesis.position, hypothesis.rotation
            if level > 0:
                share = refine_on_level(bank, pyramid, level, MAX_POINTS, 1, hypothesis, scratch)
            else:  # twice, for one step closes only four fifths of a gap
                noisy = hypothesis.spread > NOISY_SPREAD_PX and abs(hypothesis.contrast) < FAINT_CONTRAST
                most = MAX_POINTS if noisy else CLEAN_POINTS if level else COARSE_POINTS
                share = _refine_subpixel(bank, pyramid, most, hypothesis, scratch)
            if share < KEPT_SHARE * hypothesis.visible:  # too soft, or too far out of shape, for this level
                hypothesis.position, hypothesis.rotation = position, rotation
                break


@subroutine
def _refine_subpixel(bank: ModelBank, pyramid: Pyramid, most: int, hypothesis: Row, scratch: Scratch) -> float:
    model, sign, probes = bank.models[hypothesis.model], float(hypothesis.sign), scratch.probes
    count = place_probes(
        model, bank.points[model.subpixel_points[0] : model.subpixel_points[1]], most, hypothesis, probes
    )
    if shows_walls(pyramid.plane, model, hypothesis):
        count = place_wall_probes(pyramid, model, bank.thumbnails[model.thumbnail_start :], hypothesis, count, probes)
    for k in range(0, count, VECTOR_WIDTH):
        position, right, down = plane_to_frame(pyramid.plane, hypothesis.position + load(probes.offset, k))
        residual, strength, _ = locate_edge_subpixel(
            pyramid.frame, position, map_direction(scaled(load(probes.normal, k), sign), right, down), FINE_STEP_PX
        )
        inside = is_inside(pyramid.frame, position, 2 * FINE_STEP_PX) & (k + lane_indices() < count)
        store(probes.residual, k, residual * sign)
        store(probes.strength, k, where(inside, strength, 0.0))
    narrowest = clamp(LOOSE_CUTOFF * hypothesis.spread, FINE_CUTOFFS_PX[1], FINE_CUTOFFS_PX[0])
    return solve_pose(count, 1.0, model, FINE_CUTOFFS_PX[0], narrowest, hypothesis, scratch)


@nonallocating_kernel
def centre_on_edges(picture: Grey, points: Table, exactly: bool, scratch: Scratch) -> None:
    """Move contour points to where a search will find their edge, so that a model shares its bias at corners.

    With `exactly`, a point that the last step could not place gets strength 0.
    """
    probes = scratch.probes
    for k in range(len(points)):
        probes.offset[k], probes.normal[k] = points[k].position, points[k].normal
    for k in range(0, len(points), VECTOR_WIDTH):
        position, normal = load(probes.offset, k), load(probes.normal, k)
        for _ in range(2 if exactly else 0):
            residual, strength, _ = locate_edge_subpixel(picture, position, normal, FINE_STEP_PX)
            position += scaled(normal, clamp(residual, -1.0, 1.0))
            store(probes.strength, k, where(abs(residual) < CENTRED_PX, strength, 0.0))
        if not exactly:
            edges = find_edges_along_normals(picture, position, normal, 0, model_edge_criteria(1.0, 0, 0.0))
            position += scaled(normal, where(is_inside(picture, position, 1.5), edges.residual, 0.0))
        store(probes.offset, k, position)
    for k in range(len(points)):
        points[k].position, points[k].strength = probes.offset[k], probes.strength[k] if exactly else points[k].strength
