"""Robust least squares: look for the edge along each model normal, then move the pose to close the gaps."""

from __future__ import annotations

from lineament.extract.edge_search import (
    FINE_STEP_PX,
    Wanted,
    edges_near,
    place_edge,
)
from lineament.extract.pyramid import Pyramid
from lineament.extract.sampling import is_inside
from lineament.geometry.plane_maps import carried, local_frame
from lineament.geometry.vectors import clamp, cross, dot, length, times, unit
from lineament.model.bank import Bank, rung
from lineament.model.model import MOST_POINTS
from lineament.refine.probes import Bench, aim, look, scene_of, wanted_by
from lineament.refine.thick_parts import aim_past_walls, look_past_walls, shows_walls
from lineament.runtime.arrays import Floats, Grey, Row, Table
from lineament.runtime.jit import inline, lean_kernel, step
from lineament.runtime.simd import LANES, Lanes, lane_numbers, lanes_of, total, where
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
ROUGH_POINTS = 48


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
def _terms(probes: Row, first: int, lever: float, shift: complex, change: complex) -> tuple[Lanes, Lanes, Lanes]:
    """How lanes of probes pull on the shift, and on growth and twist; and the gaps that a move of those leaves."""
    normal = load(probes.normal, first)
    arm = times(load(probes.arm, first), lever)
    leverage = complex(dot(arm, normal), cross(arm, normal))
    return normal, leverage, load(probes.gap, first) - dot(shift, normal) - dot(change, leverage)


@inline
def _fill_system(
    probes: Row, count: int, lever: float, shift: complex, change: complex, cutoff: float, system: Floats
) -> None:
    """The normal equations for shift, twist and growth, with Tukey's weights."""
    xx = xy = xt = xs = xg = yy = yt = ys = yg = tt = ts = tg = ss = sg = lanes_of(0.0)
    for k in range(0, count, LANES):
        normal, leverage, g = _terms(probes, k, lever, shift, change)
        x, y, t, s, inlier = normal.real, normal.imag, leverage.imag, leverage.real, max(1 - g * g * cutoff, 0.0)
        weight = inlier * inlier * min(abs(load(probes.strength, k)), FULL_WEIGHT_GRADIENT)
        wx, wy, wt, ws = weight * x, weight * y, weight * t, weight * s
        xx, xy, xt, xs, xg = xx + wx * x, xy + wx * y, xt + wx * t, xs + wx * s, xg + wx * g
        yy, yt, ys, yg = yy + wy * y, yt + wy * t, ys + wy * s, yg + wy * g
        tt, ts, tg, ss, sg = tt + wt * t, ts + wt * s, tg + wt * g, ss + ws * s, sg + ws * g
    still = DAMPING * FULL_WEIGHT_GRADIENT
    system[0, 0], system[0, 1], system[0, 2] = total(xx) + still, total(xy), total(xt)
    system[0, 3], system[0, 4], system[1, 1] = total(xs), total(xg), total(yy) + still
    system[1, 2], system[1, 3], system[1, 4] = total(yt), total(ys), total(yg)
    system[2, 2], system[2, 3], system[2, 4] = total(tt) + still, total(ts), total(tg)
    system[3, 3], system[3, 4] = total(ss) + still, total(sg)


@step
def solve(count: int, zoom: float, model: Row, widest: float, narrowest: float, fit: Row, bench: Bench) -> float:
    """Move the fit, and leave the gaps that remain in the probes. Returns the share of them within `narrowest`.

    Tukey's cut-off narrows from `widest` to `narrowest`, in pixels of the level. The last lanes' probes past `count`
    must be finite, and of strength 0.
    """
    probes, system, scale = bench.probes, bench.system, length(fit.turn)
    lever = 1 / (model.radius * scale)
    to_ratio, shift, twist, growth = lever * zoom, 0j, 0.0, 0.0
    usual, leeway = (
        (model.least_scale + model.most_scale) / 2,
        (model.most_scale - model.least_scale) / to_ratio / scale,
    )
    usual, prior = (usual / scale - 1) / to_ratio, SCALE_PRIOR * min((2 / (leeway + 1e-3)) ** 2, 1.0)
    for round_ in range(3):
        cutoff = (widest + (narrowest - widest) * round_ / 2) ** -2
        _fill_system(probes, count, lever, shift, complex(growth, twist), cutoff, system)
        system[3, 3] += prior
        system[3, 4] += prior * (usual - growth)
        _eliminate(system)
        wanted = scale * (1 + (growth + system[3, 4]) * to_ratio)
        ds = (clamp(wanted, model.least_scale, model.most_scale) / scale - 1) / to_ratio - growth
        dt = system[2, 4] - system[2, 3] * ds
        dy = system[1, 4] - system[1, 3] * ds - system[1, 2] * dt
        dx = system[0, 4] - system[0, 3] * ds - system[0, 2] * dt - system[0, 1] * dy
        shift, twist, growth = shift + complex(dx, dy), twist + dt, growth + ds
    change, close = times(unit(complex(1, twist * to_ratio)), 1 + growth * to_ratio), lanes_of(0)
    fit.at += times(shift, zoom)
    fit.turn *= change
    for k in range(0, count, LANES):
        gap = _terms(probes, k, lever, shift, complex(growth, twist))[2]
        store(probes.gap, k, gap)
        store(probes.arm, k, load(probes.arm, k) * change)
        close += (abs(load(probes.strength, k)) > 0) & (abs(gap) < narrowest)
    return float(total(close)) / max(count, 1)


@step
def settle(bank: Bank, pyramid: Pyramid, level: int, most: int, reach: int, fit: Row, bench: Bench) -> float:
    """One look and one move on a level of the model. Returns the share of the points that end within a pixel."""
    model, scene = bank.models[fit.model], scene_of(pyramid, level, fit)
    count = aim(model, rung(bank, model, level), most, fit, bench.probes)
    fit.hidden = 0
    if shows_walls(scene.plane, model, fit):
        thumb = bank.thumbs[model.thumb_start :]
        look_past_walls(scene, model, thumb, fit, reach, count, most == MOST_POINTS, bench.probes)
    else:
        look(scene, fit.at, reach, wanted_by(model, fit), bench.probes, 0, count)
    return solve(count, scene.zoom, model, reach + 1.5, 1.0, fit, bench) / max(1 - fit.hidden, 1 / MOST_POINTS)


@lean_kernel
def polish(bank: Bank, pyramid: Pyramid, fits: Table, bench: Bench) -> None:
    """Carry fits from their work level down to the frame's own pixels."""
    for fit in fits:
        model = bank.models[fit.model]
        for level in range(-2 if fit.soft and not model.material else max(model.work_level - 1, 0), -2, -1):
            at, turn = fit.at, fit.turn
            if level > 0:
                share = settle(bank, pyramid, level, MOST_POINTS, 1, fit, bench)
            else:  # twice, for one step closes only four fifths of a gap
                noisy = fit.spread > NOISY_SPREAD_PX and abs(fit.contrast) < FAINT_CONTRAST
                most = MOST_POINTS if noisy else CLEAN_POINTS if level else ROUGH_POINTS
                share = _settle_exactly(bank, pyramid, most, fit, bench)
            if share < KEPT_SHARE * fit.visible:  # too soft, or too far out of shape, for this level
                fit.at, fit.turn = at, turn
                break


@step
def _settle_exactly(bank: Bank, pyramid: Pyramid, most: int, fit: Row, bench: Bench) -> float:
    model, sign, probes = bank.models[fit.model], float(fit.sign), bench.probes
    count = aim(model, bank.points[model.finest[0] : model.finest[1]], most, fit, probes)
    if shows_walls(pyramid.plane, model, fit):
        count = aim_past_walls(pyramid, model, bank.thumbs[model.thumb_start :], fit, count, probes)
    for k in range(0, count, LANES):
        at, right, down = local_frame(pyramid.plane, fit.at + load(probes.arm, k))
        gap, strength = place_edge(pyramid.sharp, at, carried(times(load(probes.normal, k), sign), right, down))
        inside = is_inside(pyramid.sharp, at, 2 * FINE_STEP_PX) & (k + lane_numbers() < count)
        store(probes.gap, k, gap * sign)
        store(probes.strength, k, where(inside, strength, 0.0))
    narrowest = clamp(LOOSE_CUTOFF * fit.spread, FINE_CUTOFFS_PX[1], FINE_CUTOFFS_PX[0])
    return solve(count, 1.0, model, FINE_CUTOFFS_PX[0], narrowest, fit, bench)


@lean_kernel
def centre_on_edges(picture: Grey, points: Table, exactly: bool, bench: Bench) -> None:
    """Move contour points to where a search will find their edge, so that a model shares its bias at corners.

    With `exactly`, a point that the last step could not place gets strength 0.
    """
    probes = bench.probes
    for k in range(len(points)):
        probes.arm[k], probes.normal[k] = points[k].at, points[k].normal
    for k in range(0, len(points), LANES):
        at, normal = load(probes.arm, k), load(probes.normal, k)
        for _ in range(2 if exactly else 0):
            gap, strength = place_edge(picture, at, normal)
            at += times(normal, clamp(gap, -1.0, 1.0))
            store(probes.strength, k, where(abs(gap) < CENTRED_PX, strength, 0.0))
        if not exactly:
            edges = edges_near(picture, at, normal, 0, Wanted(1.0, 0, 0.0))
            at += times(normal, where(is_inside(picture, at, 1.5), edges.gap, 0.0))
        store(probes.arm, k, at)
    for k in range(len(points)):
        points[k].at, points[k].strength = probes.arm[k], probes.strength[k] if exactly else points[k].strength
