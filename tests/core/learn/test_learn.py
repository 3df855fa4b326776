"""Tests what is learnt from a picture."""

import cv2
import numpy as np
import pytest
import shapely
from shapely import affinity

from lineament.errors import LineamentError
from lineament.learn.learn import learn
from lineament.model.model import Model
from lineament.options import MatchOptions
from lineament.recogniser import Recogniser
from lineament.records import Pose
from lineament_tools.simulation import CLEAN, Look, Part, bar, disc, nut, part, photograph, teach_picture, washer
from tests.core.truth import at, circle, gear, model_of, pasted, plate, texture


def triangle(radius):
    corners = radius * np.exp(2j * np.pi * np.arange(3) / 3)
    return Part("triangle", shapely.Polygon(np.column_stack([corners.real, corners.imag])), 3)


SHAPES = [
    *(disc(20), disc(160), washer(80, 40), bar(100, 24), bar(200, 4), bar(70, 70), bar(70, 66), nut(70)),
    *(triangle(60), gear(5), gear(7), gear(24), gear(24, missing=1), plate(0), part(1, size=120)),
    Part("eccentric", circle(0, 0, 50) - circle(4, 0, 20)),
    Part("pinned", circle(0, 0, 70) - circle(40, 0, 3)),
    Part("oval", affinity.scale(circle(0, 0, 50), 1, 0.93), 2),
]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda one: one.name)
@pytest.mark.parametrize("look", [CLEAN, Look()], ids=["clean", "photographed"])
def test_the_order_of_symmetry_is_found_however_the_part_lies(shape, look):
    pictures = [photograph([at(shape, 118.3, 124.6, angle)], (240, 240), look, angle) for angle in (0, 13, 58)]
    assert [learn("it", picture).symmetry for picture in pictures] == [shape.symmetry] * 3


@pytest.mark.parametrize("shape", [gear(18, 80), gear(40, 80), gear(60, 80), nut(120, 12)], ids=lambda one: one.name)
def test_a_gear_is_not_round(shape):
    pictures = [photograph([at(shape, 118.3, 124.6, angle)], (240, 240), CLEAN) for angle in (0, 13, 58)]
    assert [learn("it", picture).symmetry for picture in [teach_picture(shape), *pictures]] == [shape.symmetry] * 4


@pytest.mark.parametrize(
    "shape",
    [
        disc(20),
        disc(160),
        washer(80, 40),
        bar(100, 24),
        bar(200, 4),
        nut(70),
        triangle(60),
        gear(7),
        gear(24),
    ],
    ids=lambda one: one.name,
)
def test_a_symmetric_part_rotates_about_its_true_centre(shape):
    model = learn("it", photograph([at(shape, 118.3, 124.6, 13)], (240, 240), CLEAN), origin=(118.3, 124.6))
    assert abs(model.header["origin"][0]) < 0.05


@pytest.mark.parametrize(
    "size",
    [
        16,
        24,
        60,
        200,
    ],
)
def test_a_picture_of_two_intensities_is_a_silhouette(size):
    assert [model_of(part(index, size=size)).header["material"][0] for index in range(12)] == [-1] * 12


def test_a_texture_has_the_symmetry_of_its_print():
    half = texture(100, 0, 4)[:50]
    squares = texture(100, 0, 4), np.vstack([half, np.rot90(half, 2)])
    assert [learn("it", np.pad(square, 12, constant_values=250)).symmetry for square in squares] == [1, 2]


@pytest.mark.parametrize("index", range(6))
@pytest.mark.parametrize("size", [60, 200, 600])
def test_the_outline_lies_on_all_of_the_parts_edge_and_points_to_the_light(index, size):
    shape = part(index, size=size).shape
    x, y, nx, ny = model_of(part(index, size=size)).outline().T
    points, pixel = shapely.points(x, y), max(size / 100, 1)
    assert np.percentile(shapely.distance(shape.boundary, points), 75) < 0.35 * pixel  # Blur rounds small teeth.
    assert shapely.contains_xy(shape, x + pixel * nx, y + pixel * ny).mean() < 0.03
    assert (shape.boundary - shapely.multipoints(points).buffer(3 * pixel)).length < 0.03 * shape.length
    assert np.hypot(nx, ny) == pytest.approx(1, abs=0.02)


def test_nothing_is_learnt_under_a_mask_nor_from_its_border():
    picture = teach_picture(plate(2))
    mask = np.ones_like(picture)
    mask[:, 95:] = 0
    x, y, _, _ = learn("it", picture, mask=mask, origin=(69.5, 44.5)).outline().T
    assert 15 < x.max() < 25.5
    assert shapely.distance(plate(2).shape.boundary, shapely.points(x, y)).max() < 1.5


def test_a_model_survives_storage(scene):
    options, shape = MatchOptions((10, 350), (0.9, 1.1), "any", flip=True), scene.truth[0].part
    model = learn("größe/1", teach_picture(shape), origin=(3.5, -8), options=options)
    copy = Model.from_bytes(model.to_bytes())
    assert (copy.name, copy.options, copy.origin, copy.shape) == (model.name, options, (3.5, -8), model.shape)
    result = Recogniser([copy]).find(scene.image)
    assert len(result.detections) == 1
    assert result == Recogniser([model]).find(scene.image)


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 3), (8, 8), (60, 60), (300, 2)], ids=str)
@pytest.mark.parametrize("noise", [0, 2])
def test_a_picture_of_plain_background_is_not_findable(shape, noise):
    picture = np.random.default_rng(0).normal(120, noise, shape).astype(np.uint8)
    model = Model.from_bytes(learn("it", picture).to_bytes())
    assert not model.findable
    assert model.outline().shape[1] == 4


def test_a_picture_that_is_wholly_masked_is_not_findable():
    picture = teach_picture(plate(1))
    assert not learn("it", picture, mask=0 * picture).findable


@pytest.mark.parametrize("seed", range(4))
def test_any_crop_of_a_picture_can_be_learnt_and_searched_for(seed):
    rng = np.random.default_rng(seed)
    frame = photograph([at(part(seed, size=150), 80, 80)], (160, 160)) if seed % 2 else texture(160, seed, 1 + seed)
    for _ in range(40):
        (x, y), (width, height) = rng.integers(100, size=2), np.exp(rng.uniform(0, 4.1, 2)).astype(int)
        mask = (texture(60, x)[:height, :width] > 100).astype(np.uint8) if rng.random() < 0.3 else None
        options = MatchOptions(flip=rng.random() < 0.3, polarity=rng.choice(["taught", "any"]).item())
        model = learn("it", frame[y : y + height, x : x + width], mask=mask, options=options)
        for found in Recogniser([model]).find(frame).detections:
            assert model.findable
            assert np.isfinite([found.x, found.y, found.angle]).all()
            assert 0 <= found.score <= 1 and 0 <= found.visible <= 1


def test_learning_leaves_its_arrays_alone_and_takes_any_layout():
    picture = teach_picture(plate(1))
    mask, kept = np.ones_like(picture), picture.copy()
    expected = learn("it", picture, mask=mask).to_bytes()
    assert np.array_equal(picture, kept) and mask.all()
    frozen = np.frombuffer(picture.tobytes(), np.uint8).reshape(picture.shape)
    for view in (frozen, np.asfortranarray(picture), np.dstack([picture] * 2)[..., 0]):
        assert learn("it", view, mask=np.asfortranarray(mask)).to_bytes() == expected


def test_a_huge_picture_and_a_mask_of_another_size_are_refused():
    with pytest.raises(LineamentError, match="9000×2"):
        learn("it", np.zeros((2, 9000), np.uint8))
    with pytest.raises(LineamentError, match="mask"):
        learn("it", np.zeros((20, 30), np.uint8), mask=np.ones((30, 20), np.uint8))


@pytest.mark.parametrize(("stretch", "symmetry"), [(1.0, 6), (1.04, 2)])
def test_a_hexagon_that_is_a_few_pixels_too_long_is_symmetric_only_by_a_half_turn(stretch, symmetry):
    corners = np.exp(2j * np.pi * np.arange(6) / 6) * 60
    ring = shapely.Polygon(np.c_[corners.real * stretch, corners.imag])
    assert model_of(Part("ring", ring - ring.buffer(-10))).symmetry == symmetry


def test_a_silhouette_whose_edges_lie_one_pixel_from_the_border_is_learnt():
    pad = np.pad(np.full((35, 27), 255, np.uint8), 1)
    (part,) = Recogniser([learn("pad", pad)]).find(np.pad(pad, 50)).detections
    assert (part.x, part.y, part.symmetry) == pytest.approx((64, 68, 2), abs=0.1)


def test_thin_strokes_whose_edges_run_through_the_middles_of_pixels_are_a_crisp_silhouette():
    fine = np.full((280, 280), 200, np.uint8)
    for left in range(21, 240, 44):
        fine[21:261, left : left + 22] = 50
    fine[239:261, 21:263] = 50
    picture = cv2.GaussianBlur(cv2.resize(fine, (140, 140), interpolation=cv2.INTER_AREA), (0, 0), 0.8)
    assert not learn("comb", picture).appearances


@pytest.mark.parametrize(("seed", "blur_px"), [(0, 0.8), (2, 0.8), (5, 0.8), (0, 1.5), (5, 1.5)])
def test_a_soft_print_of_many_blotches_is_learnt_whole(seed, blur_px):
    picture = pasted(texture(100, seed, 4), Pose(59.5, 59.5), (120, 120), blur_px=blur_px)
    model = learn("print", picture)
    assert model.findable and not model.part_outline
