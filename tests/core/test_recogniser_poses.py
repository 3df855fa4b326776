"""Tests the reported poses, for parts of every size and kind, however they were taught."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import pytest
import shapely

from lineament.learn.learn import learn
from lineament.options import MatchOptions
from lineament.recogniser import Recogniser
from lineament.records import Pose, wrap_degrees
from lineament_tools.simulation import CLEAN, Look, Part, bar, disc, nut, part, photograph, teach_picture, washer
from tests.core.truth import assert_exactly, at, names, pasted, plate, pose_errors, taught, texture

BRACKET = part(1, size=120)
SIZE = (200, 200)
NOTCHED_BAR = Part("notched", bar(120, 30).shape - shapely.box(20, 7, 32, 16))


def alone(recogniser, placed, size=SIZE, look=None, seed=0):
    return recogniser.find(photograph([placed], size, look, seed))


@pytest.mark.parametrize("shape", [(140, 140), (141, 141), (140, 143)])
@pytest.mark.parametrize("quarters", range(4))
def test_the_origin_is_the_exact_centre_of_odd_and_even_crops(shape, quarters):
    picture = photograph([at(BRACKET, 70, 70)], shape[::-1], CLEAN)
    turned = np.rot90(picture, quarters)
    frame = np.pad(turned, [(21, 30), (34, 17)], "edge")
    (found,) = Recogniser([learn("it", picture)]).find(frame).detections
    off, turn = pose_errors(found, Pose(34 + (turned.shape[1] - 1) / 2, 21 + (turned.shape[0] - 1) / 2, 90 * quarters))
    assert off < 0.05
    assert turn < 0.05
    assert -180 < found.angle <= 180


def test_the_worst_error_of_finely_stepped_poses_is_small():
    recogniser = taught(BRACKET)
    for step, angle in enumerate(np.r_[-3:3:0.1, 43:47:0.1, 178:182:0.1]):
        placed = at(BRACKET, 100 + step / 97, 100 - step / 61, angle)
        assert_exactly(alone(recogniser, placed, seed=step), [placed], px=0.2, degrees=0.15)


@pytest.mark.parametrize(
    "shape", [bar(70, 70), washer(80, 40), NOTCHED_BAR, nut(70), bar(100, 24), disc(60)], ids=lambda one: one.name
)
def test_a_plain_part_turned_full_circle_reports_the_angle_nearest_to_zero(shape):
    recogniser = taught(shape)
    for angle in range(-177, 180, 11):
        placed = at(shape, 100.3, 99.6, angle)
        result = alone(recogniser, placed, seed=angle + 180)
        assert_exactly(result, [placed])
        (found,) = result.detections
        assert (found.symmetry, found.ambiguous) == (shape.symmetry, False)
        assert abs(found.angle) <= (180 / shape.symmetry if shape.symmetry else 0)


@pytest.mark.parametrize(
    "shape",
    [
        bar(70, 70),
        nut(70),
        bar(100, 24),
        washer(80, 40),
    ],
    ids=lambda one: one.name,
)
def test_a_symmetric_parts_origin_belongs_to_the_reported_angle(shape):
    picture, offset = teach_picture(shape), (25.0, -10.0)
    origin = tuple((np.array(picture.shape[::-1]) - 1) / 2 + offset)
    recogniser = Recogniser([learn("it", picture, origin=origin)])
    for angle in range(-170, 180, 37):
        (found,) = alone(recogniser, at(shape, 100, 100, angle)).detections
        upright = wrap_degrees(angle * shape.symmetry) / max(shape.symmetry, 1)
        assert (found.x, found.y) == pytest.approx(Pose(100, 100, upright).place(offset), abs=0.15)


@pytest.mark.parametrize("origin", [(0.0, 0.0), (-80.0, 300.5)])
@pytest.mark.parametrize("flipped", [False, True])
def test_an_origin_may_lie_anywhere(origin, flipped):
    picture, placed = teach_picture(BRACKET), at(BRACKET, 100, 100, 70, flipped=flipped)
    model = learn("it", picture, origin=origin, options=MatchOptions(flip=True))
    (found,) = alone(Recogniser([model]), placed, look=CLEAN).detections
    expected = placed.pose.place(origin - (np.array(picture.shape[::-1]) - 1) / 2)
    assert (found.x, found.y) == pytest.approx(expected, abs=0.4)


@pytest.mark.parametrize("size", [16, 20, 24, 32, 48, 64])
def test_a_small_crop_is_found_in_its_own_source(size):
    lost = []
    for index in range(6):
        frame = photograph([at(part(index, size=size), 80.4, 59.7, 20)], (160, 120), seed=index)
        reach = size // 2 + 5
        model = learn("it", frame[60 - reach : 60 + reach + 1, 80 - reach : 80 + reach + 1])
        found = Recogniser([model]).find(frame).detections
        if len(found) != 1 or pose_errors(found[0], Pose(80, 60), found[0].symmetry) > (0.3, 1):
            lost.append((index, found))
    assert lost == []


@pytest.mark.parametrize(
    "size",
    [
        16,
        24,
        40,
        300,
        700,
    ],
)
def test_parts_of_any_size_are_found_at_any_angle(size):
    for index in range(6 if size < 500 else 2):
        shape, side = part(index, size=size), int(1.2 * size) + 60
        placed = at(shape, side / 2 + 0.3, side / 2, 33 + 59 * index)
        result = alone(taught(shape), placed, (side, side), seed=index)
        assert_exactly(result, [placed], px=0.5, degrees=max(60 / size, 0.2))


def test_a_part_of_two_thousand_pixels_is_found():
    shape = part(2, size=2000)
    placed = at(shape, 1150.3, 1149.6, 125)
    assert_exactly(alone(taught(shape), placed, (2300, 2300)), [placed], degrees=0.02)


@pytest.mark.parametrize("margin", [0, 1, 3])
def test_a_tight_crop_teaches_a_part(margin):
    bars = [bar(100, 24)] if margin else []  # With no margin, a bar's picture would hold no background at all.
    for shape in (plate(2), BRACKET, part(3, size=120), washer(80, 40), *bars):
        cut = 10 - margin
        model = learn(shape.name, teach_picture(shape)[cut:-cut, cut:-cut])
        placed = at(shape, 100, 100, 25)
        assert_exactly(alone(Recogniser([model]), placed), [placed], px=0.6)


@pytest.mark.parametrize("look", [Look(), Look(noise=8), Look(texture=6, blur_px=1.5)], ids=["usual", "noisy", "rough"])
@pytest.mark.parametrize("side", [140, 300])
def test_a_crop_of_a_real_frame_teaches_the_part_and_not_its_background(look, side):
    for index in range(6):
        shape, middle = part(index, size=120), (side - 1) / 2
        model = learn(shape.name, photograph([at(shape, middle, middle)], (side, side), look, seed=index))
        placed = at(shape, 100, 100, 140)
        assert_exactly(alone(Recogniser([model]), placed, seed=9), [placed], px=0.5)


@pytest.mark.parametrize(
    "look",
    [
        Look(blur_px=2.5),
        Look(noise=12),
        Look(background=110, part=85),
        Look(background=255, part=0),
        Look(uneven=0.7),
    ],
    ids=["blurred", "noisy", "faint", "saturated", "uneven"],
)
def test_a_part_is_found_in_other_light_than_it_was_taught_in(look, parts):
    recogniser = taught(*parts)
    for seed, shape in enumerate(parts):
        placed = at(shape, 100, 100, 50 * seed)
        assert_exactly(alone(recogniser, placed, look=look, seed=seed), [placed], px=0.6, degrees=0.8)


@pytest.mark.parametrize(("grain_px", "blur_px"), [(2, 0), (4, 0), (4, 2.5), (8, 3)])
def test_a_textured_part_is_found_and_another_texture_is_not(grain_px, blur_px):
    picture = texture(110, 1, grain_px)
    recogniser = Recogniser([learn("print", pasted(picture, Pose(64.5, 64.5), (130, 130), blur_px=blur_px))])
    for angle in range(-160, 180, 65):
        pose = Pose(100.4, 99.2, angle)
        (found,) = recogniser.find(pasted(picture, pose, SIZE, blur_px=blur_px)).detections
        assert max(pose_errors(found, pose)) < 0.5
        assert names(recogniser.find(pasted(texture(110, angle + 200, grain_px), pose, SIZE, blur_px=blur_px))) == []


def test_a_masked_label_may_change():
    def labelled(text):
        picture = teach_picture(plate(2))
        picture[18:48, 22:92] = 240
        return cv2.putText(picture, text, (25, 42), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 0, 2)

    mask = np.full_like(labelled(""), 255)
    mask[15:51, 19:95] = 0
    recogniser, pose = Recogniser([learn("it", labelled("A17"), mask=mask)]), Pose(100, 100, 30)
    scores = []
    for picture in (labelled("A17"), labelled("WXZ"), labelled(""), teach_picture(plate(2))):
        (found,) = recogniser.find(pasted(picture, pose, SIZE)).detections
        assert max(pose_errors(found, pose)) < 0.2
        scores.append(found.score)
    assert min(scores) > max(scores) - 0.03


def test_a_mask_picks_one_part_out_of_a_crowded_picture():
    picture = photograph([at(BRACKET, 99.5, 99.5), at(disc(30), 20, 20), at(bar(60, 14), 160, 185)], SIZE)
    outline = replace(BRACKET, shape=BRACKET.shape.buffer(6))
    mask = photograph([at(outline, 99.5, 99.5)], SIZE, replace(CLEAN, background=0, part=255)) > 127
    placed = at(BRACKET, 100, 100, -100)
    result = alone(Recogniser([learn(BRACKET.name, picture, mask=mask.astype(np.uint8))]), placed)
    assert_exactly(result, [placed])
    assert result.detections[0].visible > 0.95


@pytest.mark.parametrize("index", range(6))
def test_a_mirror_image_is_the_part_only_when_it_may_flip(index):
    shape = part(index, size=120)
    for angle in (-130, 10, 75):
        up, down = at(shape, 100, 100, angle), at(shape, 100, 100, angle, flipped=True)
        assert_exactly(alone(taught(shape), down), [])
        assert_exactly(alone(taught(shape, flip=True), down), [down])
        assert_exactly(alone(taught(shape, flip=True), up), [up])


def test_a_part_that_is_its_own_mirror_image_is_neither_flipped_nor_ambiguous():
    tee = Part.centred("tee", shapely.box(-50, 0, 50, 24) | shapely.box(-12, 0, 12, 80))
    placed = at(tee, 100, 100, 40)
    result = alone(taught(tee, flip=True), at(tee, 100, 100, 40, flipped=True))
    assert_exactly(result, [placed])
    assert not result.detections[0].ambiguous


@pytest.mark.parametrize(
    ("shape", "span", "inside", "outside"),
    [
        (BRACKET, (-20, 35), [-19.5, 0, 34.5], [-24, 39, 180]),
        (BRACKET, (170, -170), [171, 180, -171], [166, -166, 0]),
        (BRACKET, (170, 190), [171, 180, -171], [166, -166, 0]),
        (BRACKET, (0, 0), [0], [-4, 4]),
        (BRACKET, (0, 360), [0, 100, -100], []),
        (bar(100, 24), (80, 100), [81, 99, -85], [0, 75, 105]),
        (bar(100, 24), (170, -170), [175, -5, 5], [15, 90]),
        (nut(70), (100, 110), [105, 45, -15], [0, 25]),
        (washer(80, 40), (30, 40), [0, 90], []),
    ],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_a_part_is_found_within_its_angles_only(shape, span, inside, outside):
    recogniser = taught(shape, angle=span)
    for angle in inside + outside:
        placed = at(shape, 100, 100, angle)
        assert_exactly(alone(recogniser, placed), [placed] * (angle in inside))


@pytest.mark.parametrize(
    "span",
    [
        (0.8, 1.25),
        (0.5, 2.0),
        (1.5, 1.5),
        (0.25, 0.4),
        (3.0, 4.0),
    ],
    ids=str,
)
def test_a_part_is_found_and_measured_throughout_its_scales(span):
    for shape, (step, scale) in product([part(5, size=120), nut(70), BRACKET], enumerate(np.geomspace(*span, 5))):
        side = int(150 * scale) + 40
        placed = at(shape, side / 2, side / 2, 70 * step, scale)
        result = alone(taught(shape, scale=span), placed, (side, side))
        assert_exactly(result, [placed], px=0.5, degrees=1.5)
        assert result.detections[0].scale == pytest.approx(scale, abs=0.015)


@pytest.mark.parametrize(
    "scale",
    [
        0.8,
        0.9,
        1.1,
        1.25,
    ],
)
def test_a_part_of_another_size_is_not_the_part(parts, scale):
    for shape in (*parts, disc(60), washer(80, 40), bar(100, 24)):
        assert_exactly(alone(taught(shape), at(shape, 100, 100, 20, scale)), [])


def test_light_and_dark_may_swap_only_with_any_polarity(parts):
    for shape in (*parts, disc(60), washer(80, 40)):
        placed, swapped = at(shape, 100, 100, 20), Look(background=60, part=200)
        assert_exactly(alone(taught(shape), placed, look=swapped), [])
        assert_exactly(alone(taught(shape, polarity="any"), placed, look=swapped), [placed])
        assert_exactly(alone(taught(shape, polarity="any"), placed), [placed])
