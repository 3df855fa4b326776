"""Tests the four named methods from a picture to its detections."""

import math

import numpy as np
import pytest

from lineament.learn.learn import learn
from lineament.options import MatchOptions, SearchOptions
from lineament.recogniser import Recogniser
from lineament.records import Pose, wrap_degrees
from lineament_tools import simulation
from lineament_tools.simulation import Look, Placed

CLEMENS = ("pose-array", "grouping", "verification")
METHODS = ("huet", *CLEMENS)


def taught(parts, **options):
    return Recogniser(
        learn(part.name, simulation.teach_picture(part), options=MatchOptions(**options)) for part in parts
    )


@pytest.fixture(scope="module")
def recogniser(parts):
    return taught(parts)


def assert_found(result, truth):
    assert len(result.detections) == len(truth)
    for placed in truth:
        one = min(result.detections, key=lambda one: math.dist((one.x, one.y), (placed.pose.x, placed.pose.y)))
        assert (one.model, one.flipped) == (placed.part.name, placed.pose.flipped)
        assert (one.x, one.y) == pytest.approx((placed.pose.x, placed.pose.y), abs=0.5)
        assert one.scale == pytest.approx(placed.pose.scale, abs=0.01)
        assert placed.part.symmetry != 1 or abs(wrap_degrees(one.angle - placed.pose.angle)) < 0.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_every_instance_is_found_and_an_untaught_part_is_unknown(recogniser, parts, method, seed):
    scene = simulation.separate([*parts, parts[seed], simulation.part(40 + seed, size=120)], (800, 640), seed=seed)
    result = recogniser.find(scene.image, SearchOptions(method))
    assert_found(result, scene.truth[:-1])
    assert (result.method, len(result.unknown), result.complete) == (method, 1, True)


@pytest.mark.parametrize("method", CLEMENS)
def test_occluded_parts_are_found(recogniser, parts, method):
    scene = simulation.pile(parts, seed=4, min_visible=0.6)
    assert min(one.visible for one in scene.truth) < 0.75
    assert_found(recogniser.find(scene.image, SearchOptions(method)), scene.truth)


@pytest.mark.parametrize("method", METHODS)
def test_plain_parts_are_found(method):
    parts = [simulation.disc(70), simulation.washer(90, 40), simulation.bar(130, 36), simulation.nut(80)]
    scene = simulation.separate(parts, seed=2)
    assert_found(taught(parts).find(scene.image, SearchOptions(method)), scene.truth)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("option", "pose", "look"),
    [
        ({"flip": True}, Pose(160, 150, 70, flipped=True), Look()),
        ({"scale": (0.7, 1.6)}, Pose(160, 150, -40, 1.5), Look()),
        ({"scale": (0.7, 1.6)}, Pose(160, 150, 10, 0.75), Look()),
        ({"polarity": "any"}, Pose(160, 150, 130), Look(background=60, part=190)),
        ({"flip": True, "polarity": "any"}, Pose(160, 150, 5, flipped=True), Look(background=60, part=190)),
    ],
)
def test_a_models_options_widen_the_search(recogniser, parts, method, option, pose, look):
    scene = simulation.scene_of([Placed(parts[4], pose)], (320, 300), look)
    assert_found(taught(parts[4:5], **option).find(scene.image, SearchOptions(method)), scene.truth)
    assert not recogniser.find(scene.image, SearchOptions(method)).detections


@pytest.mark.parametrize("method", METHODS)
def test_an_angle_range_narrows_it(parts, method):
    scene = simulation.scene_of([Placed(parts[0], Pose(90, 90, 20)), Placed(parts[0], Pose(260, 90, 80))], (350, 180))
    assert_found(taught(parts[:1], angle=(0, 40)).find(scene.image, SearchOptions(method)), scene.truth[:1])


@pytest.mark.parametrize("method", METHODS)
def test_a_subset_a_budget_and_a_changed_library_are_honoured(recogniser, parts, scene, method):
    subset = SearchOptions(method, models=frozenset([parts[1].name]))
    assert_found(recogniser.find(scene.image, subset), scene.truth[1:2])
    assert not recogniser.find(scene.image, SearchOptions(method, budget_ms=1e-6)).complete
    renamed = learn("renamed", simulation.teach_picture(parts[0]))
    changed = recogniser.updated([renamed], [parts[0].name, parts[1].name])
    names = {one.model for one in changed.find(scene.image, SearchOptions(method)).detections}
    assert names == {"renamed", parts[2].name, parts[3].name}


@pytest.mark.parametrize("method", METHODS)
def test_frames_and_libraries_with_nothing_in_them(recogniser, scene, method):
    noise = np.random.default_rng(0).integers(0, 256, (200, 301), np.uint8)
    for image in (np.zeros((1, 1), np.uint8), np.full((97, 130), 128, np.uint8), noise):
        assert not recogniser.find(image, SearchOptions(method)).detections
    for models in ([], [learn("blank", np.zeros((40, 40), np.uint8))]):
        result = Recogniser(models).find(scene.image, SearchOptions(method))
        assert (result.detections, result.unknown) == ((), ())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "part", [simulation.disc(36), simulation.nut(44), simulation.part(0, size=50)], ids=lambda part: part.name
)
def test_a_full_tray_is_found(method, part):
    placed = [Placed(part, Pose(32 + k % 11 * 57, 35 + k // 11 * 58, 37 * k % 360 - 179)) for k in range(88)]
    scene = simulation.scene_of(placed)
    assert len(taught([part]).find(scene.image, SearchOptions(method)).detections) >= (84 if method == "huet" else 88)
