"""Tests what the default method reports about objects that match no model."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from shapely import affinity

from lineament.learn.learn import learn
from lineament.options import SearchOptions
from lineament.propose.huet import hierarchy
from lineament.recogniser import History, Recogniser
from lineament.records import Pose, Unknown
from lineament.track.tracker import Tracker
from lineament.unknown import detector, grouping
from lineament_tools import simulation
from lineament_tools.simulation import Look, Part, Placed
from tests.core.truth import at, circle, names, plate, taught, tilted_plane


@pytest.fixture(scope="module")
def models(parts):
    return [learn(part.name, simulation.teach_picture(part)) for part in parts]


@pytest.fixture(scope="module")
def recogniser(models):
    return Recogniser(models)


@pytest.fixture(scope="module")
def oversize(parts):
    """Return a scene with a taught part, and one that is a fifth too large."""
    return simulation.scene_of([Placed(parts[0], Pose(130, 240, 30)), Placed(parts[4], Pose(420, 240, -70, 1.2))])


def bounds(found):
    x, y, width, height = found.box
    return x, y, x + width - 1, y + height - 1


def test_a_foreign_part_gets_a_box_and_the_model_that_it_resembles(recogniser, parts, oversize):
    (found,) = recogniser.find(oversize.image).unknown
    assert bounds(found) == pytest.approx(oversize.truth[1].shape.bounds, abs=2.5)
    assert found.similar[0] == parts[4].name
    assert len(set(found.similar)) == detector.SIMILAR_MODELS


def test_the_box_is_in_raw_pixels_under_a_lens(models, oversize):
    plane = tilted_plane((640, 480), np.array([[1, 0, -40], [0, 1, -40], [0, 0, 1.0]]))
    (found,) = Recogniser(models, plane).find(oversize.image).unknown
    assert bounds(found) == pytest.approx(oversize.truth[1].shape.bounds, abs=2.5)


def test_an_object_that_stays_in_view_is_not_queried_again(recogniser, parts, oversize):
    x, y, width, height = recogniser.find(oversize.image).unknown[0].box

    def similar(box):
        history = History()
        history.earlier_unknown = lambda: (Unknown(box, ("remembered",)),)
        return recogniser.run(recogniser.start_search(oversize.image, SearchOptions()), history).unknown[0].similar[0]

    assert similar((x - 17, y, width, height + 1)) == "remembered"
    assert similar((x, y, width // 2, height)) == similar((x - 200, y, width, height)) == parts[4].name


def test_what_the_index_misses_and_the_three_levels_recognise_is_a_detection(models, parts, scene):
    recogniser = Recogniser(models)
    recogniser.proposers.statistics = recogniser.proposers.statistics._replace(trees={})
    result = recogniser.find(scene.image)
    assert len(result.detections) >= 2
    assert len(result.detections) + len(result.unknown) == len(scene.truth)
    assert {one.model for one in result.detections} <= {one.part.name for one in scene.truth}


@pytest.mark.parametrize("seed", range(6))
def test_scratches_glare_texture_stains_and_shadows_are_no_objects(recogniser, parts, seed):
    rng = np.random.default_rng(seed)
    scene = simulation.separate(parts[:4], look=Look(shadow=0.35, texture=6, noise=4), seed=seed)
    marks, (rows, columns) = np.zeros(scene.image.shape, np.float32), np.indices(scene.image.shape)
    for _ in range(12):
        ends = rng.uniform(0, 640, 2) + rng.normal(0, 70, (2, 2))
        cv2.line(marks, *ends.astype(int).tolist(), rng.choice([-35.0, 35.0]), int(rng.integers(1, 3)))
    x, y = rng.uniform(50, 430, 2)
    glare = 70 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * 18**2))
    stains = 40 * (cv2.GaussianBlur(rng.normal(0, 1, marks.shape), (0, 0), 9) > 0.01) * (scene.image < 100)
    result = recogniser.find(
        np.clip(scene.image + cv2.GaussianBlur(marks + stains, (0, 0), 0.8) + glare, 0, 255).astype(np.uint8)
    )
    assert (len(result.detections), result.unknown) == (4, ())


def test_a_crumb_and_the_edge_of_a_belt_are_no_objects_but_a_wire_is(recogniser):
    image = simulation.scene_of([Placed(simulation.disc(14), Pose(100, 200))]).image
    image[:60] = image[420:] = 60
    assert recogniser.find(image).unknown == ()
    cv2.ellipse(image, (400, 240), (60, 25), 20, 0, 300, 20, 3, cv2.LINE_AA)
    assert len(recogniser.find(image).unknown) == 1


def test_a_foreign_part_is_seen_half_under_a_taught_one_and_in_its_hole():
    ring, untaught = simulation.washer(200, 150), simulation.part(45, size=100)
    recogniser = Recogniser([learn("ring", simulation.teach_picture(ring))])
    for x in (320, 440):
        result = recogniser.find(
            simulation.scene_of([Placed(untaught, Pose(x, 240), 110), Placed(ring, Pose(320, 240))]).image
        )
        assert len(result.detections) == 1
        assert any(left < x + 10 < right for left, _, right, _ in map(bounds, result.unknown))


def test_clutter_gives_a_bounded_answer(recogniser):
    nut = Part("nut", affinity.scale(simulation.nut(56).shape, 1, 0.8))
    result = recogniser.find(
        simulation.scene_of([Placed(nut, Pose(45 + k % 7 * 88, 40 + k // 7 * 78)) for k in range(42)]).image
    )
    assert len(result.unknown) == grouping.MAX_UNKNOWN
    assert sum(bool(one.similar) for one in result.unknown) == detector.MAX_QUERIES


def test_the_eigenmodes_find_what_the_full_product_finds_also_after_an_update(models, monkeypatch):
    monkeypatch.setattr(hierarchy, "MIN_MODELS_FOR_EIGENMODES", 20)
    many = [learn(part.name, simulation.teach_picture(part)) for part in simulation.parts(48, seed=3, size=100)]
    first = Recogniser(many[:40])
    later = first.updated([*many[40:], replace(models[0], name=many[1].name)], [many[0].name]).proposers.hierarchy
    assert not later.live[:2].any()
    for number in np.flatnonzero(later.live):
        assert later.rank_by_histogram(later.roots[number], later.live, 1, pool=4).models.tolist() == [number]
    assert later.live[later.rank_by_histogram(later.roots[0], later.live, 4, pool=4).models].all()


def centres(result):
    return sorted((round(x + width / 2, -1), round(y + height / 2, -1)) for x, y, width, height in boxes(result))


def boxes(result):
    return [each.box for each in result.unknown]


@pytest.mark.parametrize("small_size", [32, 60])
@pytest.mark.parametrize(("size", "blur_px"), [(960, 0.8), (960, 6), (110, 0.8)])
def test_a_large_object_is_unknown_whatever_else_the_library_holds(small_size, size, blur_px):
    solid = Part("solid", shapely.Polygon(simulation.part(1, size=size).shape.exterior))
    frame = simulation.photograph([at(solid, 600, 550, 20)], (1200, 1100), Look(blur_px=blur_px))
    result = taught(simulation.washer(960, 300), *simulation.parts(3, size=small_size, first=30)).find(frame)
    (found,) = result.unknown
    assert bounds(found) == pytest.approx(at(solid, 600, 550, 20).shape.bounds, abs=8)


@pytest.mark.parametrize("textured", [False, True])
def test_print_that_was_masked_out_of_a_model_is_no_object(textured):
    def printed(text):
        picture = np.full((260, 360), 200, np.uint8)
        picture[30:230, 30:330] = 70
        picture[30:60, 280:330] = 200
        if textured:
            picture[195:222, 40:320] = np.resize(np.repeat([10, 130, 40, 250, 160], 13), 280)
        cv2.putText(picture, text, (95, 155), cv2.FONT_HERSHEY_SIMPLEX, 2.6, 220, 9)
        return cv2.GaussianBlur(picture, (0, 0), 0.8)

    mask = np.full((260, 360), 255, np.uint8)
    mask[80:180, 75:285] = 0
    recogniser = Recogniser([learn("label", printed("123"), mask=mask)])
    result = recogniser.find(np.pad(printed("808"), 60, mode="edge"))
    assert (names(result), result.unknown) == (["label"], ())


def tray_frame(placed, tray=(520, 380)):
    floor = at(Part("tray", shapely.box(0, 0, *tray)), 60, 50, intensity=210)
    return simulation.photograph([floor, *placed], (640, 480), Look(background=90, part=40, shadow=0))


FOREIGN = [at(Part("disc", circle(0, 0, 45)), 440, 150), at(simulation.bar(110, 50), 300, 330)]


@pytest.mark.parametrize("with_part", [True, False])
def test_a_tray_is_no_object_and_does_not_hide_the_objects_in_it(with_part):
    result = taught(plate(1)).find(tray_frame([at(plate(1), 170, 140)] * with_part + FOREIGN))
    assert names(result) == ["plate-1"] * with_part
    assert centres(result) == [(300, 330), (440, 150)]


def test_a_small_fixture_is_an_object_beside_what_it_holds():
    placed = [at(plate(1), 150, 110), at(Part("disc", circle(0, 0, 30)), 300, 200)]
    assert centres(taught(plate(1)).find(tray_frame(placed, (320, 220)))) == [(220, 160), (300, 200)]


def test_an_object_that_touches_the_edge_of_a_tray_is_not_lost_with_it():
    result = taught(plate(1)).find(tray_frame([at(plate(1), 170, 140), at(FOREIGN[0].part, 545, 250, intensity=90)]))
    assert any(left < 520 < right and top < 250 < bottom for left, top, right, bottom in map(bounds, result.unknown))


def test_a_stream_of_a_tray_has_the_objects_of_a_search_without_history():
    recogniser, tracker, part = taught(plate(1)), Tracker(), at(plate(1), 150, 120)
    for placed in ([], [part], [part, FOREIGN[0]], FOREIGN, FOREIGN[1:], [part], []):
        frame = tray_frame(placed)
        assert centres(tracker.find(recogniser, frame, SearchOptions())) == centres(recogniser.find(frame))
