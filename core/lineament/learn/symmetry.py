"""The poses at which a model fits its own picture: its symmetries, and the near-symmetries that could fool a search."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.learn.edge_points import few_of
from lineament.learn.self_matches import likely_slips
from lineament.learn.template import Portrait
from lineament.model.bank import Bank
from lineament.model.model import POSITION_STEPS, STARTS_CONTOUR, TURN, Model
from lineament.refine.hypotheses import FIT
from lineament.refine.pose import polish
from lineament.refine.probes import new_bench
from lineament.runtime.arrays import Flags, Table, joined
from lineament.verify.cascade import measure_fits
from lineament.verify.evidence import FULL_SUPPORT
from lineament.verify.gradient_check import sweep_turns

SWEEP_STEP_PX = 1.5  # of the work level, at the rim
NEAR_AGREEMENT = 0.5  # of the model's agreement with its own picture
NEAR_SHARE, SLIP_SHARE = 0.5, 0.38  # of the outline
SAME_SLIP_PX = 2.0  # of the work level
TEXTURE_LENIENCE = 0.7  # times both: a texture is accepted on fewer edges, and so is a wrong turn of it
MOST_TURNS, TELLING_POINTS = 256, 40
MISPLACED_PX, SMALL_RADIUS_PX = 0.75, 25.0  # of the work level; in a smaller model, less in proportion
SYMMETRIC_SPREAD_PX = 0.3  # of the work level: a silhouette that fits itself more loosely is only nearly symmetric
ROUND_AGREEMENT, ROUND_DRIFT_DEG = 0.8, 2.5
CENTRING_TURNS = 6
FINE_TEETH, FINE_TEETH_SHARE = 20, 0.7  # so many teeth are barely resolved, and this share of their turns must fit
ODD_TURNS_DEG = (37.0, 101.0, 163.0)  # only a round part fits at all of them
TEXTURE_SLACK = 0.06  # of a textured part's points may be out of place in a symmetric pose


def with_symmetry(model: Model, portrait: Portrait, centre: complex) -> tuple[Model, complex]:
    """The model with its symmetry and near-symmetries, and its centre, now exactly that of the symmetry."""
    header, pyramid = model.header.copy(), portrait.pyramid
    header["least_scale"] = header["most_scale"] = 1
    bank, level = Bank(header, model.points, model.turns, model.thumb), header["work_level"][0]
    points = model.points[header["rungs"][0, level] : header["rungs"][0, level + 1]]
    fits, even = _promising_turns(header, pyramid, points, centre, model.options.flip)
    swept = len(fits)
    if header["material"][0] and not even:
        fits = joined(fits, likely_slips(portrait, header, centre))
    bench, odd, started = new_bench(), slice(1, 1 + len(ODD_TURNS_DEG)), fits["turn"].copy()
    misplaced_px = MISPLACED_PX * min(header["radius"][0] / SMALL_RADIUS_PX, 1)
    faint = measure_fits(bank, pyramid, fits, bench)[:, : len(points)] < FULL_SUPPORT * (1 - misplaced_px**2)
    astray = _astray(faint, points)
    astray &= ~astray[0]  # the first fit is the model where it was taught
    turn, flipped, similar = fits["turn"], fits["flipped"], fits["visible"] > NEAR_SHARE * _lenience(header[0])
    for slip in range(swept, len(fits)):  # it counts when it is new
        gaps = abs(fits["at"][:slip] - fits["at"][slip]) + abs(turn[:slip] - turn[slip]) * header["radius"][0]
        similar[slip] = (
            fits["visible"][slip] > SLIP_SHARE and gaps[similar[:slip]].min(initial=np.inf) > SAME_SLIP_PX * 2**level
        )
    exact = similar & (astray.sum(1) <= (0 if header["material"][0] else TEXTURE_SLACK * len(points)))
    exact &= (fits["spread"] < SYMMETRIC_SPREAD_PX) | (level == 0 or not header["material"][0])
    upright = exact & ~flipped
    drift = max(math.radians(ROUND_DRIFT_DEG), 2 * MISPLACED_PX / header["radius"][0])
    stayed = abs(np.angle(turn / started)) < drift  # teeth would pull a fit round to the nearest
    symmetry = 0 if even and (exact & stayed)[odd].all() else _order(np.angle(turn[upright]))
    shift = 0j
    if symmetry != 1:  # the point that all those turns leave in place, by least squares
        some = fits[upright][:: math.ceil(np.count_nonzero(upright) / CENTRING_TURNS)].copy()
        polish(bank, pyramid, some, bench)
        lever = 1 - some["turn"]
        shift = complex(np.vdot(lever, some["at"] - centre) / np.vdot(lever, lever))
        steps = shift * POSITION_STEPS / header["radius"][0]
        model.points["x"] -= round(steps.real)
        model.points["y"] -= round(steps.imag)
    flip = model.options.flip and not (exact & flipped).any()
    near = similar & ~exact & (flip | ~flipped) & (symmetry > 0)
    near &= np.angle(turn) % (2 * np.pi) < 2 * np.pi / max(symmetry, 1) + 0.1
    turns = np.zeros(np.count_nonzero(near), TURN)
    moved = fits["at"] + turn * np.where(flipped, -shift.conjugate(), shift) - centre - shift
    turns["at"], turns["turn"], turns["flipped"] = moved[near], turn[near], flipped[near]
    telling = few_of(points[astray[near].any(0)], TELLING_POINTS)
    model.header["symmetry"], model.header["flip"], model.header["turns"] = symmetry, flip, (0, len(turns))
    model.header["telling"] = len(model.points), len(model.points) + len(telling)
    return replace(model, points=joined(model.points, telling), turns=turns), centre + shift


def _lenience(header: np.void) -> float:
    return 1.0 if header["material"] else TEXTURE_LENIENCE


def _promising_turns(
    headers: Table, pyramid: Pyramid, points: Table, centre: complex, flip: bool
) -> tuple[Table, bool]:
    """The taught pose, the odd turns, and the best of sweeps about the middles of the model and its longest contour.

    Also whether the model agrees with its picture about equally at every turn.
    """
    header = headers[0]
    radius = float(header["radius"])
    contour = np.cumsum(points["flags"] & STARTS_CONTOUR)
    longest = points[contour == np.bincount(contour).argmax()]
    pivot = complex(longest["x"].mean(), longest["y"].mean()) * radius / POSITION_STEPS
    steps = 12 * math.ceil(2 * np.pi * radius / (SWEEP_STEP_PX * 2.0 ** header["work_level"]) / 12)
    sweep = np.zeros((1 + flip, 2, steps), FIT)  # by side, pivot and angle
    sweep["turn"], sweep["sign"] = np.exp(2j * np.pi * np.arange(steps) / steps), 1
    sweep["at"][:, 0], sweep["at"][0, 1] = centre, centre + pivot - sweep["turn"][0, 1] * pivot
    if flip:
        sweep["flipped"][1], sweep["at"][1, 1] = True, centre + pivot + sweep["turn"][1, 1] * pivot.conjugate()
    sweep_turns(pyramid, headers, few_of(points), sweep.reshape(-1))
    scores = sweep["check"]
    better, best = scores.argmax(1), scores.max(1)
    promising = best > NEAR_AGREEMENT * _lenience(header) * scores[0, 0, 0]
    peaks = promising & (best >= np.roll(best, 1, 1)) & (best > np.roll(best, -1, 1))
    if promising[0].all():  # nearly round: any turn may do
        peaks[:, ::2] = promising[:, ::2]
    peaks[0, [0, 1, -1]] = False
    side, angle = np.nonzero(peaks)
    first = np.round(np.array([0, *ODD_TURNS_DEG]) / 360 * steps).astype(int)
    side, angle = np.r_[0 * first, side][:MOST_TURNS], np.r_[first, angle][:MOST_TURNS]
    return sweep[side, better[side, angle], angle], bool(best[0].min() > ROUND_AGREEMENT * best[0, 0])


def _astray(faint: Flags, points: Table) -> Flags:
    """The points that are out of place together with a neighbour."""
    pairs = faint[:, 1:] & faint[:, :-1] & (points["flags"][1:] & STARTS_CONTOUR == 0)
    astray = np.zeros_like(faint)
    astray[:, 1:] = pairs
    astray[:, :-1] |= pairs
    return astray


def _order(angles: np.ndarray) -> int:
    """The largest n for which every multiple of a turn's nth part is among the angles."""
    for order in range(math.ceil(len(angles) / FINE_TEETH_SHARE), 1, -1):
        steps = angles * order / (2 * np.pi)
        hit = np.round(steps[abs(steps - np.round(steps)) < min(0.01 * order, 0.1)]) % order
        if len(set(hit)) >= (order if order < FINE_TEETH else FINE_TEETH_SHARE * order):
            return order
    return 1
