"""Robust least squares: look for the edge along each model normal, then move the pose to close the gaps."""

from __future__ import annotations

from lineament.extract.edge_search import FINE_STEP_PX, EdgeCriteria, find_edges_along_normals, locate_edge_subpixel
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import is_inside
from lineament.geometry.plane_maps import map_direction, plane_to_frame
from lineament.geometry.vectors import clamp, cross, dot, length, scaled, unit
from lineament.model.bank import ModelBank, level_points
from lineament.model.model import MAX_POINTS
from lineament.refine.probes import Scratch, edge_criteria, frame_level_for, measure_probes, place_probes
from lineament.refine.thick_parts import measure_wall_probes, place_wall_probes, shows_walls
from lineament.runtime.arrays import Floats, Grey, Row, Table
from lineament.runtime.jit import inline, nonallocating_kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, Vector, broadcast, lane_indices, vector_sum, where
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
COARSE_POINTS = 48


@inline
def _eliminate(system: Floats) -> None:
    """Make the 4×5 system upper triangular, with ones on the diagonal."""
    for i in range(4):
        pivot = 1 / system[i, i]
        for j in range(i + 1, 4):
            for k in range(j, 5):
                system[j, k] -= system[i, j] * system[i, k] * pivot
        for k in range(i, 5):
            system[i, k] *= pivot


@inline
def _terms(probes: Row, first: int, lever: float, shift: complex, change: complex) -> tuple[Vector, Vector, Vector]:
    """How lanes of probes pull on the shift, and on growth and twist; and the gaps that a move of those leaves."""
    normal = load(probes.normal, first)
    offset = scaled(load(probes.offset, first), lever)
    leverage = complex(dot(offset, normal), cross(offset, normal))
    return normal, leverage, load(probes.residual, first) - dot(shift, normal) - dot(change, leverage)


@inline
def _fill_system(
    probes: Row, count: int, lever: float, shift: complex, change: complex, cutoff: float, system: Floats
) -> None:
    """The normal equations for shift, twist and growth, with Tukey's weights."""
    xx = xy = xt = xs = xg = yy = yt = ys = yg = tt = ts = tg = ss = sg = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        normal, leverage, g = _terms(probes, k, lever, shift, change)
        x, y, t, s, inlier = normal.real, normal.imag, leverage.imag, leverage.real, max(1 - g * g * cutoff, 0.0)
        weight = inlier * inlier * min(abs(load(probes.strength, k)), FULL_WEIGHT_GRADIENT)
        wx, wy, wt, ws = weight * x, weight * y, weight * t, weight * s
        xx, xy, xt, xs, xg = xx + wx * x, xy + wx * y, xt + wx * t, xs + wx * s, xg + wx * g
        yy, yt, ys, yg = yy + wy * y, yt + wy * t, ys + wy * s, yg + wy * g
        tt, ts, tg, ss, sg = tt + wt * t, ts + wt * s, tg + wt * g, ss + ws * s, sg + ws * g
    still = DAMPING * FULL_WEIGHT_GRADIENT
    system[0, 0], system[0, 1], system[0, 2] = vector_sum(xx) + still, vector_sum(xy), vector_sum(xt)
    system[0, 3], system[0, 4], system[1, 1] = vector_sum(xs), vector_sum(xg), vector_sum(yy) + still
    system[1, 2], system[1, 3], system[1, 4] = vector_sum(yt), vector_sum(ys), vector_sum(yg)
    system[2, 2], system[2, 3], system[2, 4] = vector_sum(tt) + still, vector_sum(ts), vector_sum(tg)
    system[3, 3], system[3, 4] = vector_sum(ss) + still, vector_sum(sg)


@subroutine
def solve_pose(
    count: int, zoom: float, model: Row, widest: float, narrowest: float, hypothesis: Row, scratch: Scratch
) -> float:
    """Move the fit, and leave the gaps that remain in the probes. Returns the share of them within `narrowest`.

    Tukey's cut-off narrows from `widest` to `narrowest`, in pixels of the level. The last lanes' probes past `count`
    must be finite, and of strength 0.
    """
    probes, system, scale = scratch.probes, scratch.system, length(hypothesis.rotation)
    lever = 1 / (model.radius * scale)
    to_ratio, shift, twist, growth = lever * zoom, 0j, 0.0, 0.0
    usual, leeway = (
        (model.min_scale + model.max_scale) / 2,
        (model.max_scale - model.min_scale) / to_ratio / scale,
    )
    usual, prior = (usual / scale - 1) / to_ratio, SCALE_PRIOR * min((2 / (leeway + 1e-3)) ** 2, 1.0)
    for round_ in range(3):
        cutoff = (widest + (narrowest - widest) * round_ / 2) ** -2
        _fill_system(probes, count, lever, shift, complex(growth, twist), cutoff, system)
        system[3, 3] += prior
        system[3, 4] += prior * (usual - growth)
        _eliminate(system)
        wanted = scale * (1 + (growth + system[3, 4]) * to_ratio)
        ds = (clamp(wanted, model.min_scale, model.max_scale) / scale - 1) / to_ratio - growth
        dt = system[2, 4] - system[2, 3] * ds
        dy = system[1, 4] - system[1, 3] * ds - system[1, 2] * dt
        dx = system[0, 4] - system[0, 3] * ds - system[0, 2] * dt - system[0, 1] * dy
        shift, twist, growth = shift + complex(dx, dy), twist + dt, growth + ds
    change, close = scaled(unit(complex(1, twist * to_ratio)), 1 + growth * to_ratio), broadcast(0)
    hypothesis.position += scaled(shift, zoom)
    hypothesis.rotation *= change
    for k in range(0, count, VECTOR_WIDTH):
        residual = _terms(probes, k, lever, shift, complex(growth, twist))[2]
        store(probes.residual, k, residual)
        store(probes.offset, k, load(probes.offset, k) * change)
        close += (abs(load(probes.strength, k)) > 0) & (abs(residual) < narrowest)
    return float(vector_sum(close)) / max(count, 1)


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
        residual, strength = locate_edge_subpixel(
            pyramid.frame, position, map_direction(scaled(load(probes.normal, k), sign), right, down)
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
            residual, strength = locate_edge_subpixel(picture, position, normal)
            position += scaled(normal, clamp(residual, -1.0, 1.0))
            store(probes.strength, k, where(abs(residual) < CENTRED_PX, strength, 0.0))
        if not exactly:
            edges = find_edges_along_normals(picture, position, normal, 0, EdgeCriteria(1.0, 0, 0.0))
            position += scaled(normal, where(is_inside(picture, position, 1.5), edges.residual, 0.0))
        store(probes.offset, k, position)
    for k in range(len(points)):
        points[k].position, points[k].strength = probes.offset[k], probes.strength[k] if exactly else points[k].strength
