"""Pose refinement: find the edge along each model normal, then minimise the residuals by robust least squares."""

from __future__ import annotations

from lineament.extract.edge_search import find_edges_along_normals, locate_edge_subpixel, model_edge_criteria
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import is_inside
from lineament.geometry.least_squares import Loss, Prior, robust_step
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import clamp, cross, dot, length, scaled, unit
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MAX_POINTS
from lineament.refine.edge_probes import (
    BORDER_MARGIN_PX,
    MATCHED_PX,
    edge_criteria,
    frame_level_for,
    measure_probes,
    place_probes,
)
from lineament.refine.scratch import Scratch
from lineament.refine.thick_parts import measure_wall_probes, select_precise_wall_probes, shows_walls
from lineament.runtime.arrays import Grey, Row, Table
from lineament.runtime.jit import nonallocating_kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, lane_indices, vector_sum, where
from lineament.runtime.simd_memory import load, store

POSE_ROUNDS = 3  # The weights of the robust fit are renewed this many times.
FULL_WEIGHT_GRADIENT = 8.0  # An edge with fewer grey levels per pixel is located less surely, and weighs less.
SCALE_PRIOR_WEIGHT = 16.0  # This is two points' weight. It holds a partly seen part to the middle of its scale range.
DAMPING_SHARE = 0.5  # This share of one point's weight holds a pose still in a direction that the edges leave free.
CUTOFF_PAST_REACH_PX = 1.5  # Tukey's cut-off starts this far beyond the edge search's reach, and ends at MATCHED_PX.

COARSE_POINTS = 48  # A coarse refinement step uses this many points.
CLEAN_POINTS = 200  # The last sub-pixel step uses this many points, unless the frame is noisy.
NOISY_RMS_PX = 0.09  # A larger RMS residual, in pixels of the work level, is a sign of noise.
MAX_NOISY_CONTRAST = 70  # With more grey levels of contrast, residuals come from shape or neighbours, not from noise.
MIN_KEPT_SHARE = 0.5  # This share of the matched points must match on a finer level too for its pose to count.

SUBPIXEL_STEP_PX = 1.4  # The sub-pixel refinement samples the profile across an edge at this spacing.
MAX_SUBPIXEL_CUTOFF_PX = 2.0  # In the sub-pixel refinement, Tukey's cut-off starts at this.
MIN_SUBPIXEL_CUTOFF_PX = 0.8  # In a clean frame, the cut-off ends at this.
CUTOFF_PER_RMS = 7.0  # In a noisy frame, the cut-off ends at this multiple of the RMS residual.
CENTRED_PX = 0.25  # A model point is centred on its edge when its last correction was smaller than this.


@subroutine
def solve_pose(
    count: int, pixel_size: float, model: Row, widest: float, narrowest: float, hypothesis: Row, scratch: Scratch
) -> float:
    """Move a hypothesis onto the edges that its probes found, and return the share that end within `narrowest`.

    The probes keep the residuals that remain. Tukey's cut-off narrows from `widest` to `narrowest`, in pixels of the
    level. Probes past `count` in the last SIMD vector must be finite and have strength 0.
    """
    probes, problem = scratch.probes, scratch.problem
    scale = length(hypothesis.rotation)
    # The parameters are a shift in x and y, a rotation and a growth. All count in level pixels at the model's radius.
    per_radius = 1 / (model.radius * scale)
    for k in range(0, count, VECTOR_WIDTH):
        normal = load(probes.normal, k)
        offset = scaled(load(probes.offset, k), per_radius)
        store(problem.jacobian[0], k, normal.real)
        store(problem.jacobian[1], k, normal.imag)
        store(problem.jacobian[2], k, cross(offset, normal))
        store(problem.jacobian[3], k, dot(offset, normal))
        store(problem.weights, k, min(abs(load(probes.strength, k)), FULL_WEIGHT_GRADIENT))
    to_ratio = per_radius * pixel_size
    low, high = (model.min_scale / scale - 1) / to_ratio, (model.max_scale / scale - 1) / to_ratio
    prior = Prior(SCALE_PRIOR_WEIGHT * min((2 / (high - low + 1e-3)) ** 2, 1.0), (low + high) / 2, low, high)
    damping = DAMPING_SHARE * FULL_WEIGHT_GRADIENT
    problem.solution.fill(0)
    for number in range(POSE_ROUNDS):
        cutoff = widest + (narrowest - widest) * number / (POSE_ROUNDS - 1)
        robust_step(problem, probes.residual, count, Loss.TUKEY.value, cutoff, damping, prior)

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
    bank: ModelBank, pyramid: Pyramid, level: int, max_points: int, reach: int, hypothesis: Row, scratch: Scratch
) -> float:
    """Search for edges and update the pose once, on one of the model's pyramid levels. Return the share of inliers."""
    model = bank.models[hypothesis.model]
    frame = frame_level_for(pyramid, level, hypothesis)
    count = place_probes(model, level_points(bank, model, level), max_points, hypothesis, scratch.probes)
    hypothesis.self_occluded = 0
    if shows_walls(frame.plane, model, hypothesis):
        thumbnail = bank.thumbnails[model.thumbnail_start :]
        converged = max_points == MAX_POINTS  # Only a pose that has nearly converged is refined with every point.
        measure_wall_probes(frame, model, thumbnail, hypothesis, reach, count, converged, scratch.probes)
    else:
        measure_probes(frame, hypothesis.position, reach, edge_criteria(model, hypothesis), scratch.probes, 0, count)
    widest = reach + CUTOFF_PAST_REACH_PX
    inlier_share = solve_pose(count, frame.pixel_size, model, widest, MATCHED_PX, hypothesis, scratch)
    return float(inlier_share / max(1 - hypothesis.self_occluded, 1 / MAX_POINTS))


@nonallocating_kernel
def refine_at_full_resolution(bank: ModelBank, pyramid: Pyramid, hypotheses: Table, scratch: Scratch) -> None:
    """Refine hypotheses level by level, from their work level down to the frame's own pixels."""
    for hypothesis in hypotheses:
        model = bank.models[hypothesis.model]
        if hypothesis.soft_edged and not model.material:
            continue  # Correlation gave this pose, and its edges would only spoil it.
        # Levels 0 and -1 both stand for a sub-pixel step, because one step removes only four fifths of a residual.
        for level in range(max(model.work_level - 1, 0), -2, -1):
            position, rotation = hypothesis.position, hypothesis.rotation
            if level > 0:
                inlier_share = refine_on_level(bank, pyramid, level, MAX_POINTS, 1, hypothesis, scratch)
            else:
                max_points = COARSE_POINTS if level == 0 else CLEAN_POINTS
                if hypothesis.rms_residual > NOISY_RMS_PX and hypothesis.contrast < MAX_NOISY_CONTRAST:
                    max_points = MAX_POINTS
                inlier_share = _refine_subpixel(bank, pyramid, max_points, hypothesis, scratch)
            if inlier_share < MIN_KEPT_SHARE * hypothesis.visible:  # The part is too blurred or deformed for the level.
                hypothesis.position, hypothesis.rotation = position, rotation
                break


@subroutine
def _refine_subpixel(bank: ModelBank, pyramid: Pyramid, max_points: int, hypothesis: Row, scratch: Scratch) -> float:
    """Update the pose once from sub-pixel edges in the unsmoothed frame, and return the share of inliers."""
    model, probes = bank.models[hypothesis.model], scratch.probes
    sign = float(hypothesis.sign)
    points = bank.points[model.subpixel_points[0] : model.subpixel_points[1]]
    count = place_probes(model, points, max_points, hypothesis, probes)
    if shows_walls(pyramid.plane, model, hypothesis):
        thumbnail = bank.thumbnails[model.thumbnail_start :]
        count = select_precise_wall_probes(pyramid, model, thumbnail, hypothesis, count, probes)
    for k in range(0, count, VECTOR_WIDTH):
        position, right, down = plane_to_frame(pyramid.plane, hypothesis.position + load(probes.offset, k))
        direction = map_direction(scaled(load(probes.normal, k), sign), right, down)
        residual, strength, _ = locate_edge_subpixel(pyramid.frame, position, direction, SUBPIXEL_STEP_PX)
        inside = is_inside(pyramid.frame, position, 2 * SUBPIXEL_STEP_PX) & (k + lane_indices() < count)
        store(probes.residual, k, residual * sign)
        store(probes.strength, k, where(inside, strength, 0.0))
    narrowest = clamp(CUTOFF_PER_RMS * hypothesis.rms_residual, MIN_SUBPIXEL_CUTOFF_PX, MAX_SUBPIXEL_CUTOFF_PX)
    return solve_pose(count, 1.0, model, MAX_SUBPIXEL_CUTOFF_PX, narrowest, hypothesis, scratch)


@nonallocating_kernel
def centre_on_edges(picture: Grey, points: Table, subpixel: bool, scratch: Scratch) -> None:
    """Move contour points to where a search will find their edge, so that a model shares its bias at corners.

    With `subpixel`, the sub-pixel search is used, and a point on which it does not converge gets strength 0.
    """
    probes = scratch.probes
    for k in range(len(points)):
        probes.offset[k] = points[k].position  # These offsets count from the picture's origin.
        probes.normal[k] = points[k].normal
    for k in range(0, len(points), VECTOR_WIDTH):
        position, normal = load(probes.offset, k), load(probes.normal, k)
        if subpixel:
            for _ in range(2):
                residual, strength, _ = locate_edge_subpixel(picture, position, normal, SUBPIXEL_STEP_PX)
                position += scaled(normal, clamp(residual, -1.0, 1.0))
                store(probes.strength, k, where(abs(residual) < CENTRED_PX, strength, 0.0))
        else:
            edges = find_edges_along_normals(picture, position, normal, 0, model_edge_criteria(1.0, 0, 0.0))
            position += scaled(normal, where(is_inside(picture, position, BORDER_MARGIN_PX), edges.residual, 0.0))
        store(probes.offset, k, position)
    for k in range(len(points)):
        points[k].position = probes.offset[k]
        if subpixel:
            points[k].strength = probes.strength[k]
