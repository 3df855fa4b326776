"""Tests the recogniser's interface: search options, odd frames, and changes to its set of models."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import cv2
import numpy as np
import pytest

from lineament.errors import LineamentError
from lineament.learn.learn import learn
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament_tools import simulation
from lineament_tools.simulation import CLEAN, photograph
from tests.core.truth import (
    assert_exactly,
    at,
    bored_plate,
    model_of,
    names,
    taught,
    texture,
    tilted_plane,
    wrong_detections,
)


@pytest.fixture(scope="module")
def recogniser(parts):
    return taught(*parts)


@pytest.fixture(scope="module")
def pile(parts):
    return simulation.pile(parts, seed=3)


def test_detections_come_best_first(recogniser, pile):
    scores = [found.score for found in recogniser.find(pile.image).detections]
    assert len(scores) > 3
    assert scores == sorted(scores, reverse=True)
    assert 0 < scores[-1] < scores[0] <= 1


@pytest.mark.parametrize("field", ["score", "visible"])
def test_a_threshold_only_filters(recogniser, pile, field):
    everything = recogniser.find(pile.image).detections
    for minimum in {getattr(found, field) + nudge for found in everything for nudge in (-1e-6, 1e-6)}:
        result = recogniser.find(pile.image, SearchOptions(**{f"min_{field}": min(minimum, 1)}))
        assert result.detections == tuple(found for found in everything if getattr(found, field) >= min(minimum, 1))


def test_max_detections_keeps_the_best(recogniser, pile):
    everything = recogniser.find(pile.image).detections
    assert recogniser.find(pile.image, SearchOptions(max_detections=2)).detections == everything[:2]


def test_a_region_keeps_the_parts_whose_centre_it_holds(recogniser, scene):
    for placed in scene.truth:
        region = round(placed.pose.x) - 25, round(placed.pose.y) - 25, 50, 50
        assert_exactly(recogniser.find(scene.image, SearchOptions(region=region)), [placed])
    assert_exactly(recogniser.find(scene.image, SearchOptions(region=(-500, -500, 5000, 5000))), scene.truth)
    for region in ((700, 0, 50, 50), (-90, -90, 50, 50)):
        assert_exactly(recogniser.find(scene.image, SearchOptions(region=region)), [])


def test_a_subset_finds_its_models_only(recogniser, scene):
    for chosen in (scene.truth[:1], scene.truth[1:], ()):
        subset = frozenset(placed.part.name for placed in chosen)
        assert_exactly(recogniser.find(scene.image, SearchOptions(models=subset)), chosen)
    with pytest.raises(LineamentError, match="'nobody'"):
        recogniser.find(scene.image, SearchOptions(models=frozenset({"nobody"})))


@pytest.mark.parametrize("method", ["auto", "huet", "pose-array"])
@pytest.mark.parametrize("bores", [(20, 24), (24, 20)])
def test_a_look_alike_that_was_not_chosen_is_unknown_with_its_model_as_similar(bores, method):
    chosen, other = map(bored_plate, bores)
    placed = [at(chosen, 260, 240, 10), at(other, 760, 240, 30)]
    options = SearchOptions(method, models=frozenset({chosen.name}), max_detections=1)
    result = taught(chosen, other).find(photograph(placed, (1020, 480)), options)
    assert_exactly(result, placed[:1])
    (unknown,) = result.unknown
    x, y, width, height = unknown.box
    assert (x, y, x + width - 1, y + height - 1) == pytest.approx(placed[1].shape.bounds, abs=6)
    assert unknown.similar == (other.name,)


def test_a_search_is_repeatable_also_on_threads(recogniser, parts, pile):
    first = recogniser.find(pile.image)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(recogniser.find, [pile.image] * 12)) == [first] * 12
    assert Recogniser(learn(one.name, simulation.teach_picture(one)) for one in parts).find(pile.image) == first


def test_pure_noise_gives_no_report(recogniser):
    small = recogniser.updated(map(model_of, simulation.parts(6, size=20, first=6)))
    noise = np.random.default_rng(0).integers(256, size=(480, 640), dtype=np.uint8)
    assert names(recogniser.find(noise)) == names(small.find(noise)) == []


def test_a_search_that_the_budget_cuts_short_says_so_and_is_never_wrong(recogniser, pile, monkeypatch):
    whole, ticks, outcomes = recogniser.find(pile.image), count(), set()
    monkeypatch.setattr(
        "lineament.runtime.stage_timer.perf_counter", lambda: next(ticks) / 1000
    )  # Each reading of the clock takes a millisecond.
    for budget_ms in (0.5, *range(2, 60, 3), 10_000):
        result = recogniser.find(pile.image, SearchOptions(budget_ms=budget_ms))
        assert wrong_detections(result, pile.truth) == []
        assert not result.complete or result.detections == whole.detections
        outcomes.add(result.complete)
    assert outcomes == {False, True}


def test_a_spent_budget_stops_the_work_on_a_busy_frame(recogniser):
    result = recogniser.find(texture(600, 0, 2), SearchOptions(budget_ms=1e-6))
    assert not result.complete
    assert sum(stage.count for stage in result.stages.values()) == 0, result.stages


@pytest.mark.parametrize("size", [(410, 400), (641, 479), (257, 129), (129, 1025)], ids=str)
def test_a_part_is_found_in_the_last_corner_of_an_odd_frame(recogniser, parts, size):
    placed = at(parts[2], size[0] - 64, size[1] - 64, 30)
    assert_exactly(recogniser.find(photograph([placed], size)), [placed])


def test_parts_are_found_across_a_frame_of_25_megapixels(recogniser, parts):
    placed = [at(shape, 70.3 + 995 * k, 4929.6 - 970 * k, 50 * k) for k, shape in enumerate(parts)]
    assert_exactly(recogniser.find(photograph(placed, (5120, 5000), CLEAN)), placed, px=0.06, degrees=0.06)


def test_tiny_and_thin_frames_hold_nothing(recogniser):
    small, rng = recogniser.updated([model_of(simulation.part(7, size=20))]), np.random.default_rng(0)
    sides = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33]
    for shape in [(a, b) for a in sides for b in sides] + [(1, 3000), (3000, 1), (9, 3000), (3000, 9)]:
        assert names(small.find(rng.integers(256, size=shape, dtype=np.uint8))) == []


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_blank_frame_is_a_complete_answer(recogniser, grey):
    result = recogniser.find(np.full((100, 120), grey, np.uint8))
    assert (result.detections, result.unknown, result.complete) == ((), (), True)


def test_the_layout_of_an_array_does_not_matter(recogniser, scene):
    image = scene.image.copy()
    expected = recogniser.find(image)
    views = [
        np.frombuffer(image.tobytes(), np.uint8).reshape(image.shape),
        np.asfortranarray(image),
        np.dstack([image] * 3)[..., 1],
        image[::-1].copy()[::-1],
        np.pad(image, 3)[3:-3, 3:-3],
    ]
    assert [recogniser.find(view) for view in views] == [expected] * len(views)
    assert image.flags.writeable
    assert np.array_equal(image, scene.image)


@pytest.mark.parametrize(
    "frame", [np.zeros((9, 9, 2), np.uint8), np.zeros((9, 9)), np.zeros(9, np.uint8), np.zeros((2, 70_000), np.uint8)]
)
def test_what_is_no_frame_is_refused(recogniser, frame):
    with pytest.raises(LineamentError, match="frame"):
        recogniser.find(frame)


def test_a_library_with_nothing_to_find_finds_nothing(recogniser, scene):
    blank = Recogniser([learn("blank", np.full((40, 40), 99, np.uint8))])
    for empty in (Recogniser([]), blank, recogniser.updated([], recogniser.names)):
        assert names(empty.find(scene.image)) == []


def test_an_update_adds_replaces_and_removes_and_leaves_the_original_alone(parts, scene):
    first, second, third, fourth = scene.truth
    before = taught(*parts[:3])
    after = before.updated([replace(model_of(fourth.part), name=second.part.name)], [first.part.name])
    renamed = replace(fourth, part=replace(fourth.part, name=second.part.name))
    assert sorted(after.names) == sorted([second.part.name, third.part.name])
    assert_exactly(after.find(scene.image), [renamed, third])
    assert_exactly(before.find(scene.image), [first, second, third])
    assert np.array_equal(after.outline(second.part.name), model_of(fourth.part).outline())
    with pytest.raises(LineamentError, match=first.part.name):
        after.outline(first.part.name)


def test_any_series_of_updates_finds_what_a_fresh_library_would(parts, scene):
    rng, recogniser, known = np.random.default_rng(0), Recogniser([]), set()
    for _ in range(25):
        added, removed = ([one for one in parts if rng.random() < 0.3] for _ in range(2))
        recogniser = recogniser.updated(map(model_of, added), [one.name for one in removed])
        known = known - set(removed) | set(added)
        assert_exactly(recogniser.find(scene.image), [placed for placed in scene.truth if placed.part in known])


def test_teaching_one_model_again_and_again_takes_no_more_memory(recogniser, parts):
    later = recogniser
    for _ in range(60):
        later = later.updated([model_of(parts[0])])
    assert sum(array.nbytes for array in later.bank) < 3 * sum(array.nbytes for array in recogniser.bank)


def test_a_part_under_a_tilted_camera_is_placed_in_the_plane(parts):
    tilt = np.array([[1.05, 0.08, -10], [-0.03, 0.95, 12], [2e-4, 3e-4, 1]])
    plane = tilted_plane((400, 300), tilt)
    placed = [at(parts[1], 110, 120, 40), at(parts[2], 300, 200, -100)]
    flat = photograph(placed, (520, 400), CLEAN)
    frame = cv2.warpPerspective(flat, tilt, (400, 300), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    assert_exactly(Recogniser(map(model_of, parts), plane).find(frame), placed, px=0.15, degrees=0.15)


def test_a_frame_with_more_edges_than_are_traced_is_incomplete_and_repeatable(recogniser, monkeypatch):
    noise = cv2.resize(np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8), (1200, 1200))
    assert recogniser.find(noise).complete
    monkeypatch.setattr("lineament.extract.line_pattern.MAX_EDGE_POINTS", 5000)
    result = recogniser.find(noise)
    assert not result.complete
    assert result == recogniser.find(noise)
    assert result.stages["lookup"].count < 5 * 5000
