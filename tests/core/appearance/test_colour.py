"""Colour tells parts of one shape apart, and a change of lamp does not."""

import cv2
import numpy as np
import pytest

from lineament import MatchOptions
from lineament.learn.learn import learn
from lineament.recogniser import Recogniser

COLOURS = {"red": (40, 40, 190), "green": (50, 130, 40), "blue": (170, 70, 30), "grey": (85, 85, 85)}
OUTLINE = np.array([-50 - 35j, 50 - 35j, 50, 5, 5 + 35j, -50 + 35j])
TAB = np.array([-50 - 10j, -50 + 6j, -60 + 6j, -60 - 10j])


def picture_of(colours, angle=0.0, lamp=(1, 1, 1), zoom=1, outlines=(OUTLINE,)):
    side = 160 * zoom
    picture = np.full((4 * side, 4 * side * len(colours), 3), 205, np.uint8)
    for number, colour in enumerate(colours):
        for outline in outlines:
            corners = 4 * (outline * zoom * np.exp(-1j * np.radians(angle)) + side * (number + 0.5 + 0.5j))
            cv2.fillPoly(picture, [np.c_[corners.real, corners.imag].round().astype(int)], COLOURS[colour])
    picture = cv2.GaussianBlur(cv2.resize(picture, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA), (0, 0), 0.7)
    return (picture * lamp + np.random.default_rng(0).normal(0, 1.5, picture.shape)).clip(0, 255).astype(np.uint8)


def names(recogniser, picture):
    parts = recogniser.find(picture).detections
    return {int(part.x // picture.shape[0]): part.model + "?" * part.ambiguous for part in parts}


@pytest.mark.parametrize("lamp", [(1, 1, 1), (0.72, 0.9, 1.1), (1.1, 0.9, 0.7)])
def test_parts_of_one_shape_are_named_by_their_colour(lamp):
    recogniser = Recogniser(learn(colour, picture_of([colour])) for colour in COLOURS)
    assert names(recogniser, picture_of(list(COLOURS), 40, lamp)) == dict(enumerate(COLOURS))


@pytest.mark.parametrize("colour", COLOURS)
def test_a_part_of_an_untaught_colour_is_unknown(colour):
    recogniser, picture = Recogniser([learn(colour, picture_of([colour]))]), picture_of(list(COLOURS), -70)
    assert names(recogniser, picture) == {list(COLOURS).index(colour): colour}
    assert len(recogniser.find(picture).unknown) == len(COLOURS) - 1


@pytest.mark.parametrize("gamma", [0.7, 1.5])
def test_another_tone_curve_changes_no_colour(gamma):
    recogniser = Recogniser(learn(colour, picture_of([colour])) for colour in COLOURS)
    picture = (255 * (picture_of(list(COLOURS), 40) / 255) ** gamma).astype(np.uint8)
    assert names(recogniser, picture) == dict(enumerate(COLOURS))


def test_colour_counts_only_when_the_model_and_the_frame_have_it():
    red, picture = picture_of(["red"]), picture_of(["red", "green"], 110)
    both = {0: "red", 1: "red"}
    assert names(Recogniser([learn("red", red, options=MatchOptions(colour=False))]), picture) == both
    assert names(Recogniser([learn("red", cv2.cvtColor(red, cv2.COLOR_BGR2GRAY))]), picture) == both
    assert names(Recogniser([learn("red", red)]), cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)) == both


def test_a_crisp_coloured_part_keeps_the_exactness_of_its_edges():
    recogniser = Recogniser([learn("red", picture_of(["red"], zoom=3))])
    (part,) = recogniser.find(picture_of(["red"], 33, zoom=3)).detections
    assert (part.x, part.y, part.angle) == pytest.approx((239.5, 239.5, 33), abs=0.25)
    assert not recogniser.find(picture_of(["red"], 33, zoom=3, outlines=(OUTLINE, TAB))).detections


def test_a_part_with_the_grey_of_its_background_is_found():
    def on_green(angle):
        cover = (205 - picture_of(["grey"], angle)[..., :1].astype(float)) / 120
        return ((60, 120, 50) + cover * np.array([0, -61, 120])).round().astype(np.uint8)

    (part,) = Recogniser([learn("red", on_green(0)[30:130, 15:145])]).find(on_green(50)).detections
    assert (part.x, part.y, part.angle) == pytest.approx((79.5, 79.5, 50), abs=3)


@pytest.mark.parametrize("centre", [(80, 160), (130, 240), (190, 60)])
def test_a_crisp_coloured_part_is_found_under_an_occluder(centre):
    picture = cv2.circle(picture_of(["red"], 33, zoom=2), centre, 65, (40, 30, 10), -1, cv2.LINE_AA)
    (part,) = Recogniser([learn("red", picture_of(["red"], zoom=2))]).find(picture).detections
    assert (part.x, part.y, part.angle) == pytest.approx((159.5, 159.5, 33), abs=0.5)


def print_of(fill, angle=0, blur_px=0.7):
    """Return a red diamond that is printed open, hatched or solid."""
    corners = np.array([[240, 150], [440, 240], [240, 330], [40, 240]])
    ink = cv2.fillPoly(np.zeros((480, 480), np.float32), [corners], 1)
    ink *= {"open": 0, "hatched": np.arange(480) % 14 < 4, "solid": 1}[fill]
    ink = cv2.warpAffine(
        cv2.polylines(ink, [corners], True, 1, 10), cv2.getRotationMatrix2D((240, 240), angle, 1), None
    )
    ink = cv2.GaussianBlur(cv2.resize(ink, (160, 160), interpolation=cv2.INTER_AREA), (0, 0), blur_px)[..., None]
    noise = np.random.default_rng(angle).normal(0, 1.5, (160, 160, 3))
    return (205 + ink * np.subtract(COLOURS["red"], 205) + noise).astype(np.uint8)


@pytest.mark.parametrize("blur_px", [0.7, 1.3])
def test_prints_of_one_outline_are_named_by_their_fill(blur_px):
    fills = ("open", "hatched", "solid")
    recogniser = Recogniser(learn(fill, print_of(fill)) for fill in fills)
    for fill in fills:
        assert names(recogniser, np.pad(print_of(fill, 25, blur_px), ((40,), (40,), (0,)), "edge")) == {0: fill}
