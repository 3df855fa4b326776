"""The poses at which a model fits its own picture: its symmetries, and the near-symmetries that could fool a search."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from lineament.extract.pyramid import Pyramid
from lineament.learn.edge_points import spread_subset
from lineament.learn.self_matches import find_self_matches
from lineament.learn.template import Template
from lineament.model.bank import ModelBank
from lineament.model.model import NEAR_SYMMETRY, POSITION_STEPS, STARTS_CONTOUR, Model
from lineament.refine.hypotheses import HYPOTHESIS
from lineament.refine.pose import refine_at_full_resolution
from lineament.refine.probes import new_scratch
from lineament.runtime.arrays import Flags, Table, concatenate_tables
from lineament.verify.cascade import measure_support
from lineament.verify.evidence import FULL_SUPPORT
from lineament.verify.gradient_check import score_rotations

SWEEP_STEP_PX = 1.5  # of the work level, at the rim
NEAR_AGREEMENT = 0.5  # of the model's agreement with its own picture
NEAR_SHARE, SLIP_SHARE = 0.5, 0.38  # of the outline
SAME_SLIP_PX = 2.0  # of the work level
TEXTURE_LENIENCE = 0.7  # times both: a texture is accepted on fewer edges, and so is a wrong turn of it
MAX_TURNS, TELLING_POINTS = 256, 40
MISPLACED_PX, SMALL_RADIUS_PX = 0.75, 25.0  # of the work level; in a smaller model, less in proportion
SYMMETRIC_SPREAD_PX = 0.3  # of the work level: a silhouette that fits itself more loosely is only nearly symmetric
ROUND_AGREEMENT, ROUND_DRIFT_DEG = 0.8, 2.5
CENTRING_TURNS = 6
FINE_TEETH, FINE_TEETH_SHARE = 20, 0.7  # so many teeth are barely resolved, and this share of their turns must fit
ODD_TURNS_DEG = (37.0, 101.0, 163.0)  # only a round part fits at all of them
TEXTURE_SLACK = 0.06  # of a textured part's points may be out of place in a symmetric pose


def with_symmetry(model: Model, template: Template, centre: complex) -> tuple[Model, complex]:
    """The model with its symmetry and near-symmetries, and its centre, now exactly that of the symmetry."""
    header, pyramid = model.header.copy(), template.pyramid
    header["min_scale"] = header["max_scale"] = 1
    bank, level = ModelBank(header, model.points, model.near_symmetries, model.thumbnail), header["work_level"][0]
    points = model.points[header["levels"][0, level] : header["levels"][0, level + 1]]
    hypotheses, even = _promising_turns(header, pyramid, points, centre, model.options.flip)
    swept = len(hypotheses)
    if header["material"][0] and not even:
        hypotheses = concatenate_tables(hypotheses, find_self_matches(template, header, centre))
    scratch, odd, started = new_scratch(), slice(1, 1 + len(ODD_TURNS_DEG)), hypotheses["rotation"].copy()
    misplaced_px = MISPLACED_PX * min(header["radius"][0] / SMALL_RADIUS_PX, 1)
    faint = measure_support(bank, pyramid, hypotheses, scratch)[:, : len(points)] < FULL_SUPPORT * (1 - misplaced_px**2)
    astray = _astray(faint, points)
    astray &= ~astray[0]  # the first fit is the model where it was taught
    rotation, flipped, similar = (
        hypotheses["rotation"],
        hypotheses["flipped"],
        hypotheses["visible"] > NEAR_SHARE * _lenience(header[0]),
    )
    for slip in range(swept, len(hypotheses)):  # it counts when it is new
        residuals = (
            abs(hypotheses["position"][:slip] - hypotheses["position"][slip])
            + abs(rotation[:slip] - rotation[slip]) * header["radius"][0]
        )
        similar[slip] = (
            hypotheses["visible"][slip] > SLIP_SHARE
            and residuals[similar[:slip]].min(initial=np.inf) > SAME_SLIP_PX * 2**level
        )
    exact = similar & (astray.sum(1) <= (0 if header["material"][0] else TEXTURE_SLACK * len(points)))
    exact &= (hypotheses["spread"] < SYMMETRIC_SPREAD_PX) | (level == 0 or not header["material"][0])
    upright = exact & ~flipped
    drift = max(math.radians(ROUND_DRIFT_DEG), 2 * MISPLACED_PX / header["radius"][0])
    stayed = abs(np.angle(rotation / started)) < drift  # teeth would pull a fit round to the nearest
    symmetry = 0 if even and (exact & stayed)[odd].all() else _order(np.angle(rotation[upright]))
    shift = 0j
    if symmetry != 1:  # the point that all those turns leave in place, by least squares
        some = hypotheses[upright][:: math.ceil(np.count_nonzero(upright) / CENTRING_TURNS)].copy()
        refine_at_full_resolution(bank, pyramid, some, scratch)
        lever = 1 - some["rotation"]
        shift = complex(np.vdot(lever, some["position"] - centre) / np.vdot(lever, lever))
        steps = shift * POSITION_STEPS / header["radius"][0]
        model.points["x"] -= round(steps.real)
        model.points["y"] -= round(steps.imag)
    flip = model.options.flip and not (exact & flipped).any()
    near = similar & ~exact & (flip | ~flipped) & (symmetry > 0)
    near &= np.angle(rotation) % (2 * np.pi) < 2 * np.pi / max(symmetry, 1) + 0.1
    turns = np.zeros(np.count_nonzero(near), NEAR_SYMMETRY)
    moved = hypotheses["position"] + rotation * np.where(flipped, -shift.conjugate(), shift) - centre - shift
    turns["position"], turns["rotation"], turns["flipped"] = moved[near], rotation[near], flipped[near]
    telling = spread_subset(points[astray[near].any(0)], TELLING_POINTS)
    model.header["symmetry"], model.header["flip"], model.header["near_symmetries"] = symmetry, flip, (0, len(turns))
    model.header["discriminative_points"] = len(model.points), len(model.points) + len(telling)
    return replace(model, points=concatenate_tables(model.points, telling), near_symmetries=turns), centre + shift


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
    search_pass = np.zeros((1 + flip, 2, steps), HYPOTHESIS)  # by side, pivot and angle
    search_pass["rotation"], search_pass["sign"] = np.exp(2j * np.pi * np.arange(steps) / steps), 1
    search_pass["position"][:, 0], search_pass["position"][0, 1] = (
        centre,
        centre + pivot - search_pass["rotation"][0, 1] * pivot,
    )
    if flip:
        search_pass["flipped"][1], search_pass["position"][1, 1] = (
            True,
            centre + pivot + search_pass["rotation"][1, 1] * pivot.conjugate(),
        )
    score_rotations(pyramid, headers, spread_subset(points), search_pass.reshape(-1))
    scores = search_pass["check"]
    better, best = scores.argmax(1), scores.max(1)
    promising = best > NEAR_AGREEMENT * _lenience(header) * scores[0, 0, 0]
    peaks = promising & (best >= np.roll(best, 1, 1)) & (best > np.roll(best, -1, 1))
    if promising[0].all():  # nearly round: any turn may do
        peaks[:, ::2] = promising[:, ::2]
    peaks[0, [0, 1, -1]] = False
    side, angle = np.nonzero(peaks)
    first = np.round(np.array([0, *ODD_TURNS_DEG]) / 360 * steps).astype(int)
    side, angle = np.r_[0 * first, side][:MAX_TURNS], np.r_[first, angle][:MAX_TURNS]
    return search_pass[side, better[side, angle], angle], bool(best[0].min() > ROUND_AGREEMENT * best[0, 0])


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
