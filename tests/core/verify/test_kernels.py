"""The gradient check, the edge probes and pose refinement, each against a plain version or the ground truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special

from lineament.extract.contours import CONTOUR_POINT
from lineament.extract.pyramid import build_pyramid
from lineament.model.model import NORMAL_STEPS, POSITION_STEPS
from lineament.options import SearchOptions
from lineament.refine.hypotheses import HYPOTHESIS, Status, proposals_from
from lineament.refine.pose import centre_on_edges, refine_at_full_resolution
from lineament.refine.scratch import new_scratch
from lineament.verify.gradient_check import check_proposals, score_rotations
from lineament_tools.simulation import CLEAN, Look, bar, part, photograph
from tests.core.truth import at, model_of, taught, texture

SHAPE = part(2, size=120)
PLACED = at(SHAPE, 100.3, 98.8, 35)
SIZE = (200, 200)


def hypotheses_at(placed, count=1, **options):
    """Return hypotheses at the true pose of a placed part."""
    pose = placed.pose
    origin = model_of(placed.part, **options).header["origin"][0]
    hypotheses = np.zeros(count, HYPOTHESIS)
    rotation = pose.scale * np.exp(-1j * np.radians(pose.angle))
    hypotheses["position"] = complex(pose.x, pose.y) - rotation * (-origin.conjugate() if pose.flipped else origin)
    hypotheses["rotation"], hypotheses["flipped"], hypotheses["sign"], hypotheses["visible"] = (
        rotation,
        pose.flipped,
        1,
        1,
    )
    return hypotheses


def plain_agreement(picture, pixel_size, header, points, hypothesis):
    side = -1 if hypothesis["flipped"] else 1
    offsets = (side * points["x"] + 1j * points["y"]) * float(header["radius"]) / POSITION_STEPS
    normals = (
        (side * points["nx"] + 1j * points["ny"]) / NORMAL_STEPS * hypothesis["rotation"] / abs(hypothesis["rotation"])
    )
    down, right = np.gradient(picture * 1.0)
    total = 0.0
    for position, normal in zip(
        (hypothesis["position"] + hypothesis["rotation"] * offsets) / pixel_size, normals, strict=True
    ):
        x, y = round(position.real), round(position.imag)
        if 0 < x < picture.shape[1] - 1 and 0 < y < picture.shape[0] - 1:
            gradient = complex(right[y, x], down[y, x])
            cos = (gradient * normal.conjugate()).real / np.hypot(abs(gradient), header["threshold"])
            total += max(cos, 0) ** 8
    return total


def test_agreement_is_a_damped_power_of_the_cosine_between_normal_and_gradient():
    rng, model, pyramid = np.random.default_rng(0), model_of(SHAPE), build_pyramid(texture(200, 0, 5))
    header, hypotheses = model.header[0], np.zeros(30, HYPOTHESIS)
    level = int(header["work_level"])
    points = model.points[header["levels"][level] : header["levels"][level + 1]].copy()
    hypotheses["position"], hypotheses["flipped"] = rng.uniform(0, 200, (30, 2)) @ [1, 1j], rng.random(30) < 0.5
    hypotheses["rotation"] = rng.uniform(0.8, 1.25, 30) * np.exp(1j * rng.uniform(0, 7, 30))
    score_rotations(pyramid, model.header, points, hypotheses)
    expected = [
        plain_agreement(pyramid.levels[level], 2**level, header, points, hypothesis) for hypothesis in hypotheses
    ]
    assert hypotheses["check"] == pytest.approx(expected, rel=1e-3, abs=0.05)


def ranks_after_check(placed, proposals, look=None, min_votes=1.0, **options):
    pyramid = build_pyramid(photograph([placed], SIZE, look))
    check_proposals(taught(SHAPE, **options).bank, pyramid, proposals, min_votes, 0.5)
    return proposals["rank"]


@pytest.mark.parametrize("flipped", [False, True])
def test_the_check_passes_the_true_pose_only_and_ranks_by_votes(flipped):
    placed = replace(PLACED, pose=replace(PLACED.pose, flipped=flipped))
    proposals = proposals_from(hypotheses_at(placed, 7))
    proposals["votes"][:3] = 4, 1, 0.5
    proposals["position"][3:5] += 25, 5000
    proposals["rotation"][5] *= 1j
    proposals["flipped"][6] = not flipped
    ranks = ranks_after_check(placed, proposals)
    assert ranks[0] > ranks[1] > 0 == ranks[2:].max()
    assert proposals["check"][0] > 0.75
    assert proposals["status"].tolist() == [Status.PROPOSED] * 3 + [Status.FAILED_CHECK] * 4


def test_the_check_finds_the_sign_only_of_a_model_of_any_polarity():
    proposals, swapped = proposals_from(hypotheses_at(PLACED)), Look(background=60, part=200)
    assert ranks_after_check(PLACED, proposals, swapped)[0] == 0
    assert ranks_after_check(PLACED, proposals, swapped, polarity="any")[0] > 0
    assert proposals["sign"][0] == -1


@pytest.mark.parametrize(("subpixel", "reach", "tolerance"), [(False, 0.2, 0.06), (True, 0.9, 0.05)])
@pytest.mark.parametrize("degrees", [0, 17, 45, 80, 90, 133, 180, -100, -45])
def test_probes_find_a_blurred_step_along_their_normal(degrees, subpixel, reach, tolerance):
    normal, centre, (y, x) = np.exp(1j * np.radians(degrees)), 30.2 + 29.7j, np.mgrid[:60, :60]

    def depth(positions):
        return ((positions - centre) * normal.conjugate()).real

    picture = build_pyramid(np.rint(40 + 180 * special.ndtr(depth(x + 1j * y) / 1.2)).astype(np.uint8)).frame
    rng, points = np.random.default_rng(0), np.zeros(100, CONTOUR_POINT)
    along = rng.uniform(-15, 15, 100)
    points["position"], points["normal"] = centre + normal * (rng.uniform(-reach, reach, 100) + 1j * along), normal
    centre_on_edges(picture, points, subpixel, new_scratch())
    assert np.percentile(abs(depth(points["position"])), 75) < tolerance
    assert abs(depth(points["position"])).max() < max(reach * (not subpixel), 2 * tolerance)
    assert ((points["position"] - centre) / normal).imag == pytest.approx(along, abs=1e-3)


def pose_error(hypotheses, truth):
    """Return the pose error in pixels at a radius of 60 pixels."""
    return abs(hypotheses["position"] - truth["position"]) + 60 * abs(hypotheses["rotation"] - truth["rotation"])


def perturbed(truth, count, px):
    """Return copies of a hypothesis whose poses are off by up to about `px` pixels."""
    rng, hypotheses = np.random.default_rng(0), truth.repeat(count)
    hypotheses["position"] += rng.uniform(-px, px, (count, 2)) @ [1, 1j]
    hypotheses["rotation"] *= 1 + rng.uniform(-px, px, (count, 2)) @ [1, 1j] / 60
    return hypotheses


def test_least_squares_reaches_the_pose_that_a_plain_fit_to_the_pixels_does():
    placed = replace(PLACED, pose=replace(PLACED.pose, scale=1.04))
    look, options = replace(CLEAN, noise=3), {"scale": (0.8, 1.25)}
    frame = photograph([placed], SIZE, look)

    def residuals(pose):
        return (photograph([at(SHAPE, *pose)], SIZE, CLEAN) * 1.0 - frame).ravel()

    start = [100.1, 99, 35.2, 1.037]
    best = optimize.least_squares(residuals, start, diff_step=[2e-3, 2e-3, 5e-3, 3e-3], x_scale="jac", max_nfev=6).x
    hypotheses = perturbed(hypotheses_at(placed, **options), 20, 0.3)
    refine_at_full_resolution(taught(SHAPE, **options).bank, build_pyramid(frame), hypotheses, new_scratch())
    assert pose_error(hypotheses, hypotheses_at(at(SHAPE, *best), **options)).max() < 0.08


def test_least_squares_ignores_an_edge_that_is_out_of_place():
    burr = at(replace(SHAPE, shape=SHAPE.shape.buffer(1.5) & bar(200, 24).shape), 100.3, 98.8, 35)
    truth = hypotheses_at(PLACED)
    hypotheses = perturbed(truth, 20, 0.3)
    refine_at_full_resolution(
        taught(SHAPE).bank, build_pyramid(photograph([PLACED, burr], SIZE, CLEAN)), hypotheses, new_scratch()
    )
    assert pose_error(hypotheses, truth).max() < 0.12


def test_least_squares_keeps_the_scale_in_its_range_and_a_pose_still_without_edges():
    large, bank = replace(PLACED, pose=replace(PLACED.pose, scale=1.03)), taught(SHAPE).bank
    hypotheses = hypotheses_at(replace(PLACED, pose=replace(PLACED.pose, scale=1.019)))
    refine_at_full_resolution(bank, build_pyramid(photograph([large], SIZE, CLEAN)), hypotheses, new_scratch())
    assert abs(hypotheses["rotation"][0]) == pytest.approx(1.02, abs=1e-4)
    hypotheses = hypotheses_at(PLACED)
    refine_at_full_resolution(bank, build_pyramid(np.full(SIZE, 90, np.uint8)), hypotheses, new_scratch())
    assert pose_error(hypotheses, hypotheses_at(PLACED))[0] < 1e-6


def test_rough_proposals_of_one_part_end_as_one_exact_winner_and_invalid_ones_as_none():
    search, truth = taught(SHAPE).start_search(photograph([PLACED], SIZE), SearchOptions()), hypotheses_at(PLACED)
    invalid = proposals_from(truth.repeat(6))
    invalid["position"][:3], invalid["rotation"][3:] = (-1e9, np.nan, np.inf), (0, 1e6, np.nan)
    search.verify(invalid, 10)
    search.suppress_non_maxima()
    assert len(search.accepted.hypotheses) == 0
    search.verify(proposals_from(perturbed(truth, 20, 2.0)), 10)
    search.suppress_non_maxima()
    search.refine_accepted()
    (winner,) = search.accepted.hypotheses
    assert pose_error(winner, truth)[0] < 0.2
    assert (winner["visible"], winner["rival"]) == (pytest.approx(1, abs=0.02), 0)
