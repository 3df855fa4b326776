"""Tests each of Huet's formulas on cases that are small enough to work out on paper."""

import cmath
import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lineament.extract.contours import CONTOUR_POINT
from lineament.extract.segments import CHAIN, LineSegments, line_segments_of, polygonise
from lineament.propose.huet import hausdorff as level_2
from lineament.propose.huet.alignment import alignments
from lineament.propose.huet.graph import Graphs, complete_graphs, delaunay_graphs, nearest_graphs
from lineament.propose.huet.histograms import (
    DISTANCES,
    bhattacharyya_coefficients,
    histogram_roots,
    histograms,
    mirrored,
)
from lineament.propose.huet.matching import likelihoods, match_graphs

seeded = settings(max_examples=60, deadline=None, derandomize=True)


def pattern(*segments):
    return line_segments_of(np.array(segments, complex))


def random_segments(seed, count=30):
    rng = np.random.default_rng(seed)
    midpoints, halves = rng.uniform(-100, 100, (count, 2)) @ [1, 1j], rng.uniform(5, 20, count)
    return midpoints[:, None] + (halves * np.exp(1j * rng.uniform(0, 7, count)))[:, None] * [-1, 1]


def polygonised(path, closed=True):
    points, chains = np.zeros(len(path), CONTOUR_POINT), np.zeros(1, CHAIN)
    points["position"], chains["last"], chains["closed"], chains["pixel_size"] = path, len(path), closed, 1
    return polygonise(points, chains, 1)


def path_through(*corners):
    return np.concatenate([np.linspace(a, b, round(abs(b - a)), False) for a, b in itertools.pairwise(corners)])


@pytest.mark.parametrize("start", [0, 17, 95])
@pytest.mark.parametrize("degrees", [0, 33, 90])
def test_a_polygon_is_cut_at_its_corners_wherever_its_contour_starts(start, degrees):
    corners = np.array([0, 60, 60 + 20j, 25 + 20j, 25 + 45j, 45j]) * cmath.rect(1, math.radians(degrees))
    segments = polygonised(np.roll(path_through(*corners, corners[0]), start)).segments
    assert len(segments) == 6
    assert abs(segments[:, :1] - corners).min(0).max() < 0.01


def test_circles_of_all_sizes_get_as_many_segments():
    circles = [
        polygonised(radius * np.exp(2j * np.pi * np.arange(n := round(2 * np.pi * radius)) / n))
        for radius in (30, 75, 400)
    ]
    assert [len(circle.segments) for circle in circles] == [16, 16, 16]
    assert circles[1].sizes[0] == pytest.approx(75)
    assert circles[1].lengths[0] == pytest.approx(2 * np.pi * 75, abs=1)


def test_an_open_hairpin_keeps_its_tip():
    assert abs(polygonised(path_through(0, 50 + 1j, 2j), closed=False).segments - (50 + 1j)).min() < 1.1


@pytest.mark.parametrize(
    ("other", "degrees", "position"),
    [
        ((0, 10j), 90, 2 / 3),  # They join at an end, so D = 1.
        ((0, -10j), -90, 2 / 3),
        ((10, 10 + 10j), -90, 2 / 3),  # They join at the other end, from which the base runs left.
        ((5 + 2j, 5 + 9j), None, 1),  # Its line crosses the base's middle: D = 1/2.
        ((-9 + 1j, -5 + 5j), 45, 0.4),  # The lines cross at -10: D = 2.
        ((-11 + 1j, -15 + 5j), 135, 0.4),
        ((3j, 20 + 3j), 0, 0),  # They are parallel.
    ],
)
@pytest.mark.parametrize("backwards", [False, True])
def test_directed_angle_and_position(other, degrees, position, backwards):
    graph = nearest_graphs(pattern((0, 10), other[::-1] if backwards else other))
    assert graph.positions[0, 0] == pytest.approx(position)
    angle = math.degrees(graph.angles[0, 0])
    assert (abs(angle), angle)[degrees is not None] == pytest.approx(90 if degrees is None else degrees)


@seeded
@given(st.integers(0, 10**6), st.complex_numbers(max_magnitude=2000), st.floats(-4, 4), st.floats(0.2, 8))
def test_no_shift_rotation_or_scale_changes_the_attributes(seed, shift, angle, scale):
    segments = random_segments(seed)
    before, after = (
        nearest_graphs(line_segments_of(one)) for one in (segments, shift + cmath.rect(scale, angle) * segments)
    )
    assume((before.neighbours == after.neighbours).all())  # Rounding may settle a tie otherwise.
    clear = (before.positions > 0.01) & (before.positions < 0.99)  # A direction is undefined at either limit.
    clear &= abs(np.sin(before.angles)) > 0.01
    assert abs(after.positions - before.positions).max() < 2e-3
    assert np.quantile(abs(np.exp(1j * after.angles) - np.exp(1j * before.angles))[clear], 0.99) < 2e-3
    assert DISTANCES["Matusita"](histograms(before)[0], histograms(after))[0] < 0.12


def test_the_graph_joins_the_six_nearest_midpoints():
    segments = random_segments(1)
    midpoints = segments.mean(1)
    assert (
        np.argsort(abs(midpoints[:, None] - midpoints))[:, 1:7]
        == nearest_graphs(line_segments_of(segments)).neighbours.T
    ).all()
    assert complete_graphs(line_segments_of(segments)).degrees.tolist() == [29] * 30


def test_the_delaunay_graph_of_a_kite_has_its_short_diagonal_only():
    graph = delaunay_graphs(pattern(*[(at - 1, at + 1j) for at in (-30, 30, 10j, -10j)]))
    assert [sorted(set(column) - {-1}) for column in graph.neighbours.T.tolist()] == [
        [2, 3],
        [2, 3],
        [0, 1, 3],
        [0, 1, 2],
    ]
    assert delaunay_graphs(pattern(*[(at, at + 1j) for at in range(5)])).degrees.min() >= 1


def graph_with_edges(*nodes):
    """Return a graph whose nodes have edges with the given (angle, position)."""
    angles, positions = np.array(nodes, np.float32).T.copy()
    return Graphs(pattern(*[(0, 1)] * len(nodes)), np.zeros(angles.shape, np.int32), angles, positions)


def test_a_histogram_has_36_by_12_bins():
    centred, between = (math.radians(15), 2.5 / 12), (math.pi, 4 / 12)
    bins = histograms(graph_with_edges([centred, between])).reshape(36, 12)
    assert bins[19, 2] == pytest.approx(0.5, abs=1e-5)
    assert bins[[0, 35]][:, [3, 4]] == pytest.approx(np.full((2, 2), 0.125), abs=1e-5)


def test_a_mirror_image_has_the_mirrored_histogram():
    segments = random_segments(2)
    graph, image = nearest_graphs(line_segments_of(segments)), nearest_graphs(line_segments_of(-segments.conj()))
    assert histograms(image) == pytest.approx(mirrored(histograms(graph)), abs=1e-5)
    assert graph.mirrored().angles == pytest.approx(image.angles, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "distance"),
    [
        ("L1", 0.56),
        ("L2", 0.28 * math.sqrt(2)),
        ("Bhattacharyya", -math.log(0.96)),
        ("Matusita", 0.2 * math.sqrt(2)),
        ("divergence", 0.56 * math.log(16 / 9)),
    ],
)
def test_histogram_distances(name, distance):
    rows = np.array([[0.36, 0.64, 0], [0.64, 0.36, 0]])
    assert DISTANCES[name](rows[1], rows) == pytest.approx([distance, 0], abs=1e-3)


def test_the_product_of_roots_in_bytes_is_the_bhattacharyya_coefficient():
    rows = np.vstack([histograms(nearest_graphs(line_segments_of(random_segments(seed)))) for seed in range(5)])
    products = bhattacharyya_coefficients(histogram_roots(rows[:1]), histogram_roots(rows), np.arange(5))[0]
    assert products == pytest.approx(np.exp(-DISTANCES["Bhattacharyya"](rows[0], rows)), abs=0.005)


@pytest.mark.parametrize(
    ("name", "at_half", "at_two"),
    [
        ("Gaussian", math.exp(-1 / 8), math.exp(-2)),
        ("sigmoid", math.tanh(math.pi / 2) / (math.pi / 2), math.tanh(2 * math.pi) / (2 * math.pi)),
        ("Huber", 1, 1 / 2),
        ("narrow Huber", 2 / 3, 1 / 3),
    ],
)
def test_weighting_kernels(name, at_half, at_two):
    assert level_2.WEIGHTINGS[name](np.array([0, 0.5, 2]) ** 2) == pytest.approx([1, at_half, at_two], abs=1e-5)


def test_the_forms_of_the_hausdorff_distance():
    sigma = level_2.ANGLE_SIGMA_RAD
    query = graph_with_edges([(0, 0.5), (1, 0.5), (math.pi - sigma, 0.5)])
    # Its edges are 0, 1 and 2 sigmas from the nearest of these, the last across ±π.
    model = graph_with_edges([(sigma - math.pi, 0.5), (0, 0.5), (1, 0.5 + level_2.POSITION_SIGMA)])
    fuzzy = 1 - (1 + math.exp(-1 / 2) + math.exp(-2)) / 3
    for form, distance in (("plain", 2), ("quantile", 1), ("fuzzy", fuzzy)):
        assert level_2.hausdorff(query, model, form) == pytest.approx([distance], abs=1e-4)
    assert likelihoods(query, model, "vector")[0, 0] == pytest.approx(1 - fuzzy, abs=1e-4)


def test_several_models_are_measured_as_each_alone():
    query, parts = (
        nearest_graphs(line_segments_of(random_segments(0))),
        [random_segments(0)[:20], random_segments(1, 4), random_segments(2)],
    )
    together = LineSegments(np.concatenate(parts).astype(np.complex64), np.array([0, 20, 24, 54]), *np.zeros((3, 3)))
    for form in ("fuzzy", "plain", "quantile"):
        alone = [level_2.hausdorff(query, nearest_graphs(line_segments_of(one)), form)[0] for one in parts]
        assert level_2.hausdorff(query, nearest_graphs(together), form) == pytest.approx(alone, abs=1e-5)


def test_a_node_histograms_likelihood_has_the_root():
    a, b, c = ((math.radians(degrees), 2.5 / 12) for degrees in (15, 65, 115))
    assert likelihoods(graph_with_edges([a, b]), graph_with_edges([a, c]))[0, 0] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("attributes", ["histogram", "vector"])
@pytest.mark.parametrize("persistent", [True, False])
def test_matching_recovers_a_shuffled_pattern_and_its_pose(attributes, persistent):
    segments, order, rotation = random_segments(3), np.random.default_rng(0).permutation(30), cmath.rect(1.7, 2.0)
    model, query = (
        nearest_graphs(line_segments_of(segments)),
        nearest_graphs(line_segments_of(segments[order] * rotation + 40j)),
    )
    labels, score = match_graphs(query, model, attributes, persistent)
    assert (order[labels] == np.arange(30)).all()
    assert score == pytest.approx(1, abs=0.01)
    assert match_graphs(nearest_graphs(line_segments_of(random_segments(4))), model, attributes).score < 0.5
    pose = alignments(query, model, labels, (0.5, 2))[0]
    assert (pose.position, pose.rotation, pose.votes) == pytest.approx((40j, rotation, 30), abs=1e-3)


def test_structure_corrects_matches_that_the_attributes_get_wrong():
    segments, rng = random_segments(5, 60), np.random.default_rng(5)
    model = nearest_graphs(line_segments_of(segments))
    query = nearest_graphs(line_segments_of(segments + rng.normal(0, 2, (60, 2, 2)) @ [1, 1j]))
    first = (likelihoods(query, model).argmax(1) == np.arange(60)).mean()
    assert (match_graphs(query, model).labels == np.arange(60)).mean() > first + 0.15
