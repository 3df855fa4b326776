"""Local features: their descriptors ignore pose and light, and their own poses follow the part."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft

from lineament.extract.descriptors import PATCH, WINDOW, WINDOW_POINTS, WINDOW_SPAN_PX, WINDOW_STEP_PX, compute_features
from lineament.extract.line_pattern import LinePattern
from lineament.extract.pyramid import build_pyramid
from lineament.geometry.plane import IDENTITY_PLANE
from lineament.propose.indexed.index import MAX_DESCRIPTOR_DISTANCES
from lineament_tools.simulation import CLEAN, bar, part, photograph
from tests.core.truth import at

SIZE = (200, 200)


def features_of(placed, kind, look=CLEAN, level=1):
    pyramid = build_pyramid(photograph([placed], SIZE, look))
    contours = LinePattern(pyramid, 2.0).contours(level)
    return compute_features(
        pyramid.levels[level],
        IDENTITY_PLANE,
        contours,
        np.full(len(contours.points), 1 << kind, np.uint8),
        0,
        len(contours.points),
    )


def test_a_window_is_the_cosine_transform_of_its_points_in_their_own_frame():
    pyramid = build_pyramid(photograph([at(part(4, size=160), 100, 100, 10)], SIZE, CLEAN))
    contours = LinePattern(pyramid, 2.0).contours(1)
    ring, descriptors, coefficients = contours.points["position"][: contours.starts[1]], [], []
    for middle in range(len(ring)):
        chosen = (np.arange(len(contours.points)) == middle).astype(np.uint8)
        points = ring.take(middle - WINDOW_SPAN_PX // 2 + WINDOW_STEP_PX * np.arange(WINDOW_POINTS), mode="wrap")
        modes = fft.dct(points.astype(complex), norm="ortho")
        direction = modes[1] / abs(modes[1])
        for feature in compute_features(pyramid.levels[1], IDENTITY_PLANE, contours, chosen, 0, len(chosen)):
            assert feature["position"] == pytest.approx(2 * points.mean(), abs=1e-3)
            assert feature["direction"] == pytest.approx(direction, abs=1e-4)
            descriptors.append(feature["descriptor"])
            coefficients.append([*(modes[2:8] / direction).imag, *(modes[1:7] / direction).real])
    assert len(descriptors) > 0.8 * len(ring)
    descriptors, coefficients = np.array(descriptors, float), np.array(coefficients)
    gain = (descriptors[:, 0] @ coefficients[:, 0]) / (coefficients[:, 0] @ coefficients[:, 0])
    expected = gain * coefficients + np.median(descriptors - gain * coefficients, axis=0)
    assert descriptors == pytest.approx(expected.clip(-127, 127), abs=1)


@pytest.mark.parametrize("kind", [WINDOW, PATCH], ids=["window", "patch"])
@pytest.mark.parametrize("index", [0, 2, 4])
def test_features_move_with_the_part_and_keep_their_descriptors_in_other_light(kind, index):
    shape = part(index, size=160)
    before = features_of(at(shape, 100, 100), kind)
    for angle in (17, 90, -131):
        after = features_of(at(shape, 98.6, 101.3, angle), kind, replace(CLEAN, background=110, part=60))
        rotation = np.exp(-1j * np.radians(angle))
        separations = abs((98.6 + 101.3j + rotation * (before["position"] - (100 + 100j)))[:, None] - after["position"])
        distances = np.linalg.norm(before["descriptor"][:, None] * 1.0 - after["descriptor"], axis=2)
        alike = (separations < 2) & (abs((rotation * before["direction"])[:, None] - after["direction"]) < 0.3)
        assert (alike & (distances < MAX_DESCRIPTOR_DISTANCES[kind])).any(1).mean() > 0.85
        assert np.median(distances[alike]) < np.median(distances) / 3


@pytest.mark.parametrize("kind", [WINDOW, PATCH], ids=["window", "patch"])
def test_a_straight_edge_gives_no_feature(kind):
    for angle in (0, 20, 45):
        features = features_of(at(bar(600, 100), 100, 100, angle), kind)
        assert not (abs(features["position"] - (100 + 100j)) < 80).any()
