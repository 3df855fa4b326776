"""Finds a model's symmetries, and the near-symmetries that could mislead a search, by matching it to its template."""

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
from lineament.refine.scratch import new_scratch
from lineament.runtime.arrays import Flags, Table, concatenate_tables
from lineament.verify.cascade import measure_support
from lineament.verify.evidence import FULL_SUPPORT
from lineament.verify.fine_outline import fine_contradictions
from lineament.verify.gradient_check import score_rotations
from lineament.verify.intensities import Shades

ROTATION_STEP_PX = 1.5  # One step of the rotation scan moves the outermost point this far on the work level.
MIN_SCORE_SHARE = 0.5  # A rotation is a candidate when its gradient check scores this share of the taught pose's.
MIN_VISIBLE_SHARE = 0.5  # A rotation is at least a near-symmetry when more than this share of the outline matches.
MIN_SELF_MATCH_SHARE = 0.38  # A self-match counts when more than this share of the outline matches.
SAME_POSE_PX = 2.0  # A self-match this near an earlier pose, on the work level, is a duplicate.
# A textured model is accepted on fewer edges, and so is a wrong rotation of it.
TEXTURED_FACTOR = 0.7  # MIN_SCORE_SHARE and MIN_VISIBLE_SHARE are multiplied by this for a textured model.
MAX_ROTATIONS = 256  # At most this many candidate rotations are refined.
MAX_DISCRIMINATIVE_POINTS = 40  # A model keeps this many of the points that tell its near-symmetries apart.
MISPLACED_PX = 0.75  # A point this far from its edge, on the work level, is misplaced.
SMALL_RADIUS_PX = 25.0  # For a model with a smaller radius, MISPLACED_PX shrinks in proportion.
MAX_SYMMETRIC_RMS_PX = 0.3  # A silhouette that matches itself with a larger residual is only nearly symmetric.
TEXTURED_MISPLACED_SHARE = 0.06  # This share of a textured model's points may be misplaced in a symmetric pose.
ROUND_SCORE_SHARE = 0.8  # A round part scores more than this share of the taught pose's score at every rotation.
ROUND_TEST_ANGLES_DEG = (37.0, 101.0, 163.0)  # Only a round part matches itself at all of these rotations.
MAX_ROUND_DRIFT_DEG = 2.5  # Refinement rotates a round part by less than this from a test angle.
CENTRING_ROTATIONS = 6  # The centre of symmetry is estimated from at most this many symmetric poses.
SECTOR_SLACK_RAD = 0.1  # Near-symmetries are kept within one sector of the symmetry, plus this angle.
FINE_TEETH = 20  # From this order of symmetry on, teeth are barely resolved.
FINE_TEETH_SHARE = 0.7  # Only this share of the rotations of such an order must then match.
ORDER_TOLERANCE_TURNS = 0.01  # A rotation may miss a multiple of the symmetry's angle by this share of a full turn.
ORDER_TOLERANCE_SHARE = 0.1  # It may never miss by more than this share of the symmetry's angle.


def with_symmetry(model: Model, template: Template, centre: complex) -> tuple[Model, complex]:
    """Return the model with its symmetry and near-symmetries, and its centre, moved onto the centre of symmetry."""
    header = model.header.copy()
    header["min_scale"] = header["max_scale"] = 1
    pyramid, scratch = template.pyramid, new_scratch()
    bank = ModelBank(header, model.points, model.near_symmetries, model.thumbnail)
    level, radius = header["work_level"][0], header["radius"][0]
    is_silhouette = bool(header["material"][0])
    points = model.points[header["levels"][0, level] : header["levels"][0, level + 1]]

    # Refine the candidate poses, and find the points that each of them misplaces.
    hypotheses, looks_round = _candidate_rotations(header, pyramid, points, centre, model.options.flip)
    first_self_match = len(hypotheses)
    if is_silhouette and not looks_round:
        hypotheses = concatenate_tables(hypotheses, find_self_matches(template, header, centre))
    start_rotation = hypotheses["rotation"].copy()
    misplaced_px = MISPLACED_PX * min(radius / SMALL_RADIUS_PX, 1)
    support = measure_support(bank, pyramid, hypotheses, scratch)[:, : len(points)]
    misplaced = _misplaced_in_pairs(support < FULL_SUPPORT * (1 - misplaced_px**2), points)
    misplaced &= ~misplaced[0]  # The first hypothesis is the taught pose.
    fine_points = model.points[slice(*header["subpixel_points"][0])]
    contradicted = _contradicted_at_full_resolution(template, header[0], fine_points, hypotheses)
    position, rotation, flipped = hypotheses["position"], hypotheses["rotation"], hypotheses["flipped"]

    # Sort them into similar poses and exact symmetries.
    similar = hypotheses["visible"] > MIN_VISIBLE_SHARE * _threshold_factor(header[0])
    for k in range(first_self_match, len(hypotheses)):
        distances = abs(position[:k] - position[k]) + abs(rotation[:k] - rotation[k]) * radius
        is_new = distances[similar[:k]].min(initial=np.inf) > SAME_POSE_PX * 2**level
        similar[k] = hypotheses["visible"][k] > MIN_SELF_MATCH_SHARE and is_new
    exact = similar & (misplaced.sum(1) <= (0 if is_silhouette else TEXTURED_MISPLACED_SHARE * len(points)))
    exact &= ~contradicted.any(1)
    if is_silhouette and level > 0:
        exact &= hypotheses["rms_residual"] < MAX_SYMMETRIC_RMS_PX
    exact_unflipped = exact & ~flipped
    max_drift = max(math.radians(MAX_ROUND_DRIFT_DEG), 2 * MISPLACED_PX / radius)
    stayed = abs(np.angle(rotation / start_rotation)) < max_drift  # Teeth would pull a pose to the nearest tooth.
    is_round = looks_round and (exact & stayed)[1 : 1 + len(ROUND_TEST_ANGLES_DEG)].all()
    symmetry = 0 if is_round else _symmetry_order(np.angle(rotation[exact_unflipped]))

    shift = 0j
    if symmetry != 1:
        shift = _offset_to_fixed_point(bank, pyramid, hypotheses[exact_unflipped], centre)
        shift_steps = shift * POSITION_STEPS / radius
        model.points["x"] -= round(shift_steps.real)
        model.points["y"] -= round(shift_steps.imag)

    # Keep the near-symmetries of one sector, and the points that tell them from the true pose.
    flip = model.options.flip and not (exact & flipped).any()
    near = similar & ~exact & (flip | ~flipped) & (symmetry > 0)
    near &= np.angle(rotation) % (2 * np.pi) < 2 * np.pi / max(symmetry, 1) + SECTOR_SLACK_RAD
    offsets = position + rotation * np.where(flipped, -shift.conjugate(), shift) - centre - shift
    near_symmetries = np.zeros(np.count_nonzero(near), NEAR_SYMMETRY)
    near_symmetries["position"] = offsets[near]
    near_symmetries["rotation"] = rotation[near]
    near_symmetries["flipped"] = flipped[near]
    discriminative = points[misplaced[near].any(0)]
    if not misplaced[near].any(1).all():  # Some poses differ only by a mark that the work level blurs away.
        discriminative = concatenate_tables(discriminative, fine_points[contradicted[near].any(0)])
    discriminative = spread_subset(discriminative, MAX_DISCRIMINATIVE_POINTS)
    model.header["symmetry"] = symmetry
    model.header["flip"] = flip
    model.header["near_symmetries"] = 0, len(near_symmetries)
    model.header["discriminative_points"] = len(model.points), len(model.points) + len(discriminative)
    all_points = concatenate_tables(model.points, discriminative)
    return replace(model, points=all_points, near_symmetries=near_symmetries), centre + shift


def _threshold_factor(header: np.void) -> float:
    """Return the factor on the thresholds for a near-symmetry, which is lower for a textured model."""
    return 1.0 if header["material"] else TEXTURED_FACTOR


def _candidate_rotations(
    headers: Table, pyramid: Pyramid, points: Table, centre: complex, flip: bool
) -> tuple[Table, bool]:
    """Return candidate poses for a symmetry, and whether the model scores about equally at every rotation.

    The candidates are the taught pose, the test angles for a round part, and the peaks of a rotation scan.
    The scan rotates the model about its centre, and about the centroid of its longest contour.
    """
    header = headers[0]
    radius = float(header["radius"])
    contour_numbers = np.cumsum(points["flags"] & STARTS_CONTOUR)
    longest = points[contour_numbers == np.bincount(contour_numbers).argmax()]
    pivot = complex(longest["x"].mean(), longest["y"].mean()) * radius / POSITION_STEPS
    steps = 12 * math.ceil(2 * np.pi * radius / (ROTATION_STEP_PX * 2.0 ** header["work_level"]) / 12)
    scan = np.zeros((1 + flip, 2, steps), HYPOTHESIS)  # The axes are side, pivot and angle.
    scan["rotation"] = np.exp(2j * np.pi * np.arange(steps) / steps)
    scan["sign"] = 1
    scan["position"][:, 0] = centre
    scan["position"][0, 1] = centre + pivot - scan["rotation"][0, 1] * pivot
    if flip:
        scan["flipped"][1] = True
        scan["position"][1, 1] = centre + pivot + scan["rotation"][1, 1] * pivot.conjugate()
    score_rotations(pyramid, headers, spread_subset(points), scan.reshape(-1))
    scores = scan["check"]
    best_pivot, best = scores.argmax(1), scores.max(1)
    promising = best > MIN_SCORE_SHARE * _threshold_factor(header) * scores[0, 0, 0]
    peaks = promising & (best >= np.roll(best, 1, 1)) & (best > np.roll(best, -1, 1))
    if promising[0].all():  # The part is nearly round, so any rotation may match.
        peaks[:, ::2] = promising[:, ::2]
    peaks[0, [0, 1, -1]] = False
    sides, angles = np.nonzero(peaks)
    fixed_angles = np.round(np.array([0, *ROUND_TEST_ANGLES_DEG]) / 360 * steps).astype(int)
    sides = np.r_[np.zeros_like(fixed_angles), sides][:MAX_ROTATIONS]
    angles = np.r_[fixed_angles, angles][:MAX_ROTATIONS]
    looks_round = bool(best[0].min() > ROUND_SCORE_SHARE * best[0, 0])
    return scan[sides, best_pivot[sides, angles], angles], looks_round


def _misplaced_in_pairs(unsupported: Flags, points: Table) -> Flags:
    """Flag, for each hypothesis, the unsupported points that have an unsupported neighbour on their contour."""
    pairs = unsupported[:, 1:] & unsupported[:, :-1] & (points["flags"][1:] & STARTS_CONTOUR == 0)
    misplaced = np.zeros_like(unsupported)
    misplaced[:, 1:] = pairs
    misplaced[:, :-1] |= pairs
    return misplaced


def _contradicted_at_full_resolution(template: Template, header: np.void, points: Table, hypotheses: Table) -> Flags:
    """Flag, for each pose of a silhouette, the pairs of points that have no edge in the template's own pixels."""
    if not template.intensities:
        return np.zeros((len(hypotheses), len(points)), np.bool_)
    background, material = template.intensities
    shades = Shades(material, background - material)
    marked = fine_contradictions(template.pyramid, header, points, shades, hypotheses, new_scratch().probes) > 0
    return _misplaced_in_pairs(marked & ~marked[0], points)


def _symmetry_order(angles: np.ndarray) -> int:
    """Return the largest n for which the multiples of 360°/n are among the angles, which are in radians."""
    for order in range(math.ceil(len(angles) / FINE_TEETH_SHARE), 1, -1):
        multiples = angles * order / (2 * np.pi)
        tolerance = min(ORDER_TOLERANCE_TURNS * order, ORDER_TOLERANCE_SHARE)
        present = np.round(multiples[abs(multiples - np.round(multiples)) < tolerance]) % order
        if len(set(present)) >= (order if order < FINE_TEETH else FINE_TEETH_SHARE * order):
            return order
    return 1


def _offset_to_fixed_point(bank: ModelBank, pyramid: Pyramid, symmetric_poses: Table, centre: complex) -> complex:
    """Return the offset from `centre` to the point that the symmetric poses leave in place, by least squares."""
    sample = symmetric_poses[:: math.ceil(len(symmetric_poses) / CENTRING_ROTATIONS)].copy()
    refine_at_full_resolution(bank, pyramid, sample, new_scratch())
    coefficients = 1 - sample["rotation"]
    return complex(np.vdot(coefficients, sample["position"] - centre) / np.vdot(coefficients, coefficients))
