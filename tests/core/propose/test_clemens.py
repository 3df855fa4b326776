"""Tests Clemens's features and matches on contours whose geometry is known."""

import cmath

import numpy as np
import pytest
import shapely

from lineament.extract.contours import CONTOUR_POINT
from lineament.extract.segments import CHAIN
from lineament.model.model import MODEL_HEADER
from lineament.propose.clemens import pose_array
from lineament.propose.clemens.features import FeatureKind, find_features
from lineament.propose.clemens.matches import extend, initial_matches
from lineament.propose.clemens.method import ALGORITHMS, FrameFeatures
from lineament.runtime.stage_timer import StageTimer

ANY_ANGLE = np.zeros(1, MODEL_HEADER)
PLATE = shapely.Polygon([(0, 0), (90, 0), (90, 25), (55, 30), (60, 70), (30, 50), (0, 60)]).buffer(2)


def path_of(shape):
    ring = shapely.orient_polygons(shape).exterior
    return shapely.get_coordinates(ring.interpolate(np.linspace(0, 1, round(ring.length), False), normalized=True)) @ [
        1,
        1j,
    ]


def features_of(*paths, closed=True):
    ends = np.cumsum([0, *map(len, paths)])
    points, chains = np.zeros(ends[-1], CONTOUR_POINT), np.zeros(len(paths), CHAIN)
    tangents = np.concatenate([np.roll(path, -1) - np.roll(path, 1) if closed else np.gradient(path) for path in paths])
    points["position"], points["normal"] = np.concatenate(paths), -1j * tangents / abs(tangents)
    chains["first"], chains["last"], chains["closed"] = ends[:-1], ends[1:], closed
    return find_features(points, chains)


def of_kind(features, kind):
    return features.table[features.table["kind"] == kind]


@pytest.mark.parametrize("start", [0, 3, 50])
def test_a_rectangle_has_four_tips_and_four_lines_wherever_its_contour_starts(start):
    features = features_of(np.roll(path_of(shapely.box(0, 0, 60, 30)), start))
    assert np.bincount(features.table["kind"]).tolist() == [4, 0, 0, 0, 0, 4, 4]
    assert abs(of_kind(features, FeatureKind.TIP)["position"][:, None] - [0, 60, 30j, 60 + 30j]).min(0).max() < 0.5
    assert sorted(of_kind(features, FeatureKind.LINE_END)["value"]) == pytest.approx([24, 24, 54, 54], abs=2.5)


def test_a_circle_is_one_arc_of_its_curvature():
    table = features_of(path_of(shapely.Point(0, 0).buffer(20, quad_segs=64))).table
    assert sorted(table["kind"]) == [FeatureKind.ARC_START, FeatureKind.ARC_END]
    assert table["value"] == pytest.approx(1 / 20, rel=0.02)


def test_a_wave_of_orientation_has_peaks_and_valleys_between_its_tips():
    along = np.arange(110)  # The orientation is 0.8 sin(s/5), which is steepest at multiples of 5π and level between.
    features = features_of(np.cumsum(np.exp(0.8j * np.sin((along - 0.5) / 5))), closed=False)
    for kind, first in ((FeatureKind.PEAK, 2.5), (FeatureKind.VALLEY, 7.5)):
        assert of_kind(features, kind)["arc_length"][:3] == pytest.approx(np.pi * (first + 10 * np.arange(3)), abs=0.5)
    tips = of_kind(features, FeatureKind.TIP)
    assert tips["arc_length"][-6:] == pytest.approx(5 * np.pi * np.arange(1, 7), abs=0.5)
    assert tips["value"][-2:] == pytest.approx([-0.15, 0.15], abs=0.01)


def test_values_screen_the_matches():
    def matches(model, frame):
        return len(initial_matches(features_of(model).table, features_of(frame, closed=True).table, ANY_ANGLE, 10**6))

    circles = {radius: path_of(shapely.Point(0, 0).buffer(radius, quad_segs=64)) for radius in (20, 22, 30)}
    assert [matches(circles[20], other) for other in (circles[22], circles[30], circles[20][::-1])] == [2, 0, 0]
    small, large = path_of(shapely.box(0, 0, 30, 30)), path_of(shapely.box(0, 0, 60, 60))
    assert matches(large, small) == 16 + 32  # A line may be partly occluded.
    assert matches(small, large) == 16  # A line cannot grow.


def test_a_seed_is_extended_as_far_as_the_contours_agree():
    model, path = features_of(path_of(PLATE)), path_of(PLATE | shapely.Point(75, 50).buffer(28))
    frame = features_of(path)
    same = np.argwhere(
        (abs(model.table["position"][:, None] - frame.table["position"]) < 1.5)
        & (model.table["kind"][:, None] == frame.table["kind"])
    )
    same = same[abs(model.table["position"][same[:, 0]] - (75 + 50j)) > 31]  # These lie clear of the occluder.
    seed = same[abs(model.table["position"][same[:, 0]]).argmin()]
    found = extend(model, frame, seed[None].astype(np.int32)).matches
    assert set(map(tuple, same.tolist())) <= set(map(tuple, found.tolist()))
    assert 8 < len(found) <= len(same) + 3
    whole = extend(model, model, np.zeros((1, 2), np.int32)).matches
    assert sorted(whole.tolist()) == [[k, k] for k in range(len(model.table))]  # It goes round the loop once.


def test_a_match_votes_along_a_helix():
    model = features_of(path_of(shapely.box(80, -10, 100, 10)))
    array = pose_array.fill(model, model, np.array([[0, 0]], np.int32))
    keys = array.buckets["key"][array.buckets["count"] > 0]
    origins = ((keys % 2**20 - 2**19 + 0.5) + 1j * ((keys >> 20) % 2**20 - 2**19 + 0.5)) * array.bucket_px
    angles, position = np.radians(((keys >> 40) + 0.5) * 10), model.table["position"][0]
    assert len(set(keys >> 40)) >= 3
    assert abs(origins + np.exp(1j * angles) * position - position).max() < 1.5 * array.bucket_px


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_joins_the_chains_of_two_occluded_instances(algorithm):
    path, poses = path_of(PLATE), [(200 + 100j, cmath.rect(1, 0.7)), (60 + 250j, cmath.rect(1, -3.13))]
    chains = [position + rotation * np.roll(path, -first)[:100] for position, rotation in poses for first in (-30, 140)]
    model, frame = features_of(path), features_of(*chains, closed=False)
    matches = initial_matches(model.table, frame.table, ANY_ANGLE, 10**6)
    best = ALGORITHMS[algorithm](model, FrameFeatures(frame), matches, StageTimer()).hypotheses.best(2)
    for pose, mapping, (position, rotation) in zip(
        *(one[np.argsort(best.poses["position"].imag)] for one in best), poses, strict=True
    ):
        assert abs(pose["position"] - position) < 1.5
        assert abs(pose["rotation"] - rotation) < 0.02
        assert len(set(frame.table["first"][mapping[mapping >= 0]])) == 2
