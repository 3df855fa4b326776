"""Parts that are taught from a box, and whose highlights and shadows stay with the lamp."""

import math

import cv2
import numpy as np
import pytest

from lineament import Library, MatchOptions, SearchOptions
from lineament.learn.examples import learn_examples
from lineament.learn.learn import learn
from lineament.recogniser import Recogniser
from lineament.track.tracker import Tracker
from tests.core.appearance.shaded import bolt, box_of, cap, cylinder, pin, scene, tee


def taught(*shapes, **look):
    return Recogniser(learn_examples(shape.__name__, [box_of(shape, **look)], MatchOptions()) for shape in shapes)


def assert_at(part, name, x, y, angle, px=4, degrees=4):
    assert (part.model, part.ambiguous) == (name, False)
    assert math.dist((part.x, part.y), (x, y)) < px
    assert abs(math.remainder(part.angle - angle, 360 / part.symmetry)) < degrees


def test_teaching_leaves_out_the_background_the_shadow_and_a_neighbour():
    picture, mask = scene([(bolt, 110, 80, 20), (pin, 190, 150, 35)], (220, 160), stripes=25)
    box = np.s_[15:145, 30:195]
    region = np.zeros(mask[box].shape, np.uint8)
    cv2.fillPoly(region, [each.round().astype(int) for each in learn("bolt", picture[box]).part_outline], 1)
    assert (region & mask[box]).sum() / (region | mask[box]).sum() > 0.8


def test_teaching_a_silhouette_leaves_out_dust_and_a_neighbour():
    clean = np.full((120, 160), 220, np.uint8)
    clean[30:90, 40:70] = clean[70:90, 40:120] = 30
    dirty = clean.copy()
    dirty[:20, 130:] = dirty[105:109, 20:24] = 30
    frame = np.pad(clean, 60, mode="edge")
    (part,) = Recogniser([learn("bracket", dirty)]).find(frame).detections
    assert (part.x, part.y, part.visible) == pytest.approx((139.5, 119.5, 1), abs=0.1)


@pytest.mark.parametrize("angle", range(-170, 180, 40))
def test_a_shiny_bolt_is_found_at_any_angle_on_another_background(angle):
    picture = scene([(bolt, 140, 170, angle), (pin, 340, 190, 2 * angle)], seed=angle + 180)[0]
    found = {part.model: part for part in taught(bolt, pin, stripes=25).find(picture).detections}
    assert_at(found["bolt"], "bolt", 140, 170, angle)
    assert_at(found["pin"], "pin", 340, 190, 2 * angle)
    assert (found["bolt"].symmetry, found["pin"].symmetry) == (1, 2)
    assert found["bolt"].confidence >= 0.8


def test_untaught_shiny_parts_are_unknown():
    recogniser = taught(bolt)
    for seed, angle in enumerate(range(0, 180, 30)):
        result = recogniser.find(scene([(tee, 140, 170, angle), (pin, 340, 190, -angle)], seed=seed)[0])
        assert not result.detections
        assert len(result.unknown) == 2


@pytest.mark.parametrize("angle", [8, -15, 70, 180, -110])
def test_a_dimple_sets_the_angle_and_the_holder_does_not(angle):
    recogniser = taught(cap, holder=np.s_[150:, 90:150])
    (part,) = recogniser.find(scene([(cap, 240, 180, angle)], seed=3, holder=np.s_[210:, 210:270])[0]).detections
    assert_at(part, "cap", 240, 180, angle)


def test_further_examples_share_the_origin_and_angle_of_the_first():
    examples = [box_of(bolt), *(box_of(bolt, angle, angle)._replace(origin=None) for angle in (100, 215))]
    model = learn_examples("bolt", examples, MatchOptions())
    assert len(model.appearances) == 3
    for angle in (0, 100, 215, 300):
        (part,) = Recogniser([model]).find(scene([(bolt, 200, 170, angle)], seed=9)[0]).detections
        assert_at(part, "bolt", 200, 170, angle)
        assert part.view is None


def test_another_side_becomes_a_view_and_a_counter_example_is_never_named():
    examples = [box_of(bolt), box_of(cap), box_of(tee)._replace(counter=True)]
    picture = scene([(bolt, 100, 100, 30), (cap, 330, 110, -50), (tee, 220, 280, 10)], seed=4)[0]
    result = Recogniser([learn_examples("part", examples, MatchOptions())]).find(picture)
    parts = sorted(result.detections, key=lambda part: part.x)
    assert [part.view for part in parts] == [0, 1]
    assert_at(parts[1], "part", 330, 110, -50)
    assert len(result.unknown) == 1


def test_the_threshold_moves_for_all_models_or_for_one():
    picture, strict = scene([(bolt, 200, 170, 140)])[0], 1 - 1e-6
    assert taught(bolt).find(picture).detections
    result = taught(bolt).find(picture, SearchOptions(min_confidence=strict))
    assert (list(result.detections), [each.similar for each in result.unknown]) == ([], [("bolt",)])
    own = Recogniser([learn_examples("bolt", [box_of(bolt)], MatchOptions(min_confidence=strict))])
    assert not own.find(picture).detections


def test_a_stream_answers_as_a_cold_search_does():
    recogniser, tracker, tracks = taught(bolt, pin), Tracker(), set()
    for step, shape in enumerate([bolt, bolt, bolt, pin, pin]):
        picture = scene([(shape, 150 + 9 * min(step, 1), 170, 25)], seed=step)[0]
        (part,), (cold,) = (
            tracker.find(recogniser, picture, SearchOptions()).detections,
            recogniser.find(picture).detections,
        )
        assert_at(part, cold.model, cold.x, cold.y, cold.angle, px=1.5)
        tracks.add((part.model, part.track))
    assert len(tracks) == 2


def test_a_library_keeps_the_appearance(tmp_path):
    example, picture = box_of(bolt), scene([(bolt, 200, 170, 140)])[0]
    Library(tmp_path / "parts", create=True).teach("bolt", example.picture, origin=example.origin)
    (part,) = Library(tmp_path / "parts").find(picture).detections
    assert_at(part, "bolt", 200, 170, 140)


def test_a_round_part_with_shiny_insides_is_not_called_symmetric():
    def valve(x, y):
        inside = np.maximum(cylinder(y, 22) * (abs(x - 8) > 6), cylinder(x + 20, 9)) + 2
        return np.where(np.hypot(x, y) < 48, inside, 2 * cylinder(np.hypot(x, y) - 54, 7))

    (part,) = taught(valve).find(scene([(valve, 240, 180, 140)], seed=2)[0]).detections
    assert part.symmetry == 1
    assert part.ambiguous or abs(part.angle - 140) < 4


@pytest.mark.parametrize("box", [np.s_[10:230, 10:230], np.s_[15:190, 50:235], np.s_[58:230, 10:182]])
def test_a_loose_box_leaves_out_the_holder_too(box):
    picture, mask = scene([(cap, 120, 120, 0)], (240, 240), stripes=15, holder=np.s_[150:, 90:150])
    region = np.zeros(mask[box].shape, np.uint8)
    cv2.fillPoly(region, [each.round().astype(int) for each in learn("cap", picture[box]).part_outline], 1)
    assert (region & mask[box]).sum() / (region | mask[box]).sum() > 0.9
