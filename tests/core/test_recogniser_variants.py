"""Tests that what contradicts a model counts against it, however small a share of the part it is."""

import numpy as np
import pytest
import shapely

from lineament.learn.learn import learn
from lineament.recogniser import Recogniser
from lineament_tools.simulation import CLEAN, Look, Part, part, photograph
from tests.core.truth import assert_exactly, at, circle, is_right, model_of, names, taught

SIZE = (560, 560)
ANGLES = (-140, 5, 62)
BLANK = shapely.box(-200, -120, 200, 120) - circle(120, 50, 25)
PLATE = Part("plate", BLANK - circle(-100, -30, 18))
VARIANTS = {
    "tab": PLATE.shape | shapely.box(0, 100, 40, 150),
    "small tab": PLATE.shape | shapely.box(0, 100, 16, 132),
    "notch": PLATE.shape - shapely.box(0, 108, 16, 130),
    "narrower bore": BLANK - circle(-100, -30, 10),
    "wider bore": BLANK - circle(-100, -30, 24),
    "further hole": PLATE.shape - circle(20, 20, 6),
}


@pytest.mark.parametrize("look", [CLEAN, Look()], ids=["clean", "usual"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_large_plate_with_one_small_difference_is_an_unknown_object(variant, look):
    for angle in ANGLES:
        result = taught(PLATE).find(photograph([at(Part(variant, VARIANTS[variant]), 280, 280, angle)], SIZE, look))
        assert names(result) == []
        assert [each.similar for each in result.unknown] == [("plate",)]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_model_with_a_tolerance_still_names_the_variant(variant):
    for angle in ANGLES:
        frame = photograph([at(Part(variant, VARIANTS[variant]), 280, 280, angle)], SIZE)
        assert_exactly(taught(PLATE, inspected=True).find(frame), [at(PLATE, 280, 280, angle)], px=0.5)


MARKED = [
    Part("notched square", shapely.box(-170, -170, 170, 170) - shapely.box(60, 162, 68, 180)),
    Part("drilled plate", shapely.box(-210, -120, 210, 120) - circle(150, 60, 4)),
    Part("notched disc", circle(0, 0, 220) - shapely.box(210, -5, 230, 5)),
    Part("slit ring", circle(0, 0, 32) - circle(0, 0, 18) - shapely.box(0, -1.5, 40, 1.5)),
]


@pytest.mark.parametrize("shape", MARKED, ids=lambda one: one.name)
def test_a_small_mark_breaks_a_symmetry_and_sets_the_angle_or_leaves_it_ambiguous(shape):
    assert model_of(shape).symmetry == 1
    for angle in range(-160, 180, 55):
        placed = at(shape, 280, 280, angle)
        result = taught(shape).find(photograph([placed], SIZE))
        (found,) = result.detections
        assert found.ambiguous or is_right(found, placed, 1, 2)


def test_parts_whose_light_and_dark_are_swapped_give_no_report_beside_them():
    cross = shapely.union_all([shapely.box(-42, -8, 42, 8), shapely.box(-25, -24, -8, 24), shapely.box(8, -24, 25, 24)])
    shape, rng = Part("cross", cross, 2), np.random.default_rng(0)
    for seed in range(4):
        placed = [at(shape, 70 + 110 * (k % 4), 70 + 110 * (k // 4), rng.uniform(0, 360)) for k in range(12)]
        frame = photograph(placed, (470, 360), Look(background=20, part=215, shadow=0), seed)
        assert names(taught(shape).find(frame)) == []


@pytest.mark.parametrize("greys", [(30, 220), (0, 255), (255, 0), (100, 140)])
@pytest.mark.parametrize("margin", [0, 20, 61])
def test_a_part_with_no_noise_and_no_blur_is_found_in_its_own_picture(greys, margin):
    picture = np.full((120, 160), greys[1], np.uint8)
    picture[30:90, 40:70] = picture[70:90, 40:120] = greys[0]
    (found,) = Recogniser([learn("angle", picture)]).find(np.pad(picture, margin, mode="edge")).detections
    assert (found.x, found.y, found.angle) == pytest.approx((79.5 + margin, 59.5 + margin, 0), abs=0.1)


@pytest.mark.parametrize("index", range(6))
def test_a_clean_part_that_lies_alone_has_a_high_confidence(index):
    shape = part(index, size=120)
    for seed, angle in enumerate(range(-170, 180, 29)):
        (found,) = taught(shape).find(photograph([at(shape, 100, 100, angle)], (200, 200), seed=seed)).detections
        assert found.confidence > 0.9
